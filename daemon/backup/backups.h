#ifndef DAEMON_BACKUP_BACKUPS_H_
#define DAEMON_BACKUP_BACKUPS_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "base/async/worker_pool.h"
#include "daemon/audit/audit_log.h"
#include "daemon/audit/audit_settings.h"
#include "daemon/core/stream.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/registry/registry.h"
#include "daemon/storage/catalog.h"
#include "daemon/usage/usage_meter.h"

namespace sandboxd {

// operations.proto says what the fields of these two mean.
struct BackupOptions {
  bool with_secrets = false;
  bool allow_partial = false;
};

struct BackupSummary {
  uint64_t size_bytes = 0;
  std::map<AssetKind, uint32_t> assets;
  std::vector<std::string> warnings;
};

// Makes backups of a daemon at work, one at a time. The copy of the database says what a backup
// holds. Nothing is collected until the end, so all that it names is still there when its turn
// comes.
class Backups {
 public:
  struct Parts {
    std::filesystem::path state_directory;
    AuditSettings audit_settings;
    AuditLog& audit;
    const Registry& registry;
    Catalog& catalog;
    SandboxManager& sandboxes;
    UsageMeter& usage;
  };

  // What the parts refer to must outlive it.
  explicit Backups(Parts parts) : parts_(std::move(parts)) {}

  // Gives `output` the archive. No sandbox waits for that, however slow it is.
  Task<absl::StatusOr<BackupSummary>> Create(std::string caller, BackupOptions options,
                                             Sink<std::string> output);

 private:
  const Parts parts_;
  bool running_ = false;
  std::optional<WorkerPool> worker_;  // From the first backup on.
  TaskGroup saving_;
};

}  // namespace sandboxd

#endif  // DAEMON_BACKUP_BACKUPS_H_

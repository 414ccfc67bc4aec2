#ifndef DAEMON_PORTS_PREVIEWS_H_
#define DAEMON_PORTS_PREVIEWS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/audit/audit_log.h"
#include "daemon/core/caller.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/ports/port_settings.h"
#include "daemon/ports/preview_records.h"
#include "daemon/store/store.h"

namespace sandboxd {

// Whoever waits on it holds a shared_ptr to it.
struct Preview {
  // Who the holders of its token are to the rest of the daemon.
  Caller Visitor() const;
  bool IsOpen() const { return !closed && (!record.expire_time || Now() < *record.expire_time); }
  Task<> UntilClosed();

  PreviewRecord record;
  SandboxFacts sandbox;
  bool closed = false;
  bool forgotten = false;  // Also by the store.
  Condition changed;
};

// The previews of all sandboxes. Each is closed when it expires or its sandbox ends.
class Previews {
 public:
  using Selection = std::vector<std::shared_ptr<Preview>>;

  struct Made {
    PreviewRecord record;
    std::string token;
  };

  Previews(const PreviewSettings& settings, SandboxManager& sandboxes, Store& store,
           AuditLog& audit)
      : settings_(settings), sandboxes_(sandboxes), store_(store), audit_(audit) {}

  // Takes over from the last daemon. Call it once, after the sandboxes have been recovered.
  absl::Status Recover();

  bool empty() const { return by_id_.empty(); }

  Task<absl::StatusOr<Made>> Add(const Caller& caller, const SandboxFacts& sandbox, uint16_t port,
                                 std::optional<std::chrono::nanoseconds> ttl);

  // Null unless it is open.
  std::shared_ptr<Preview> Find(std::string_view id) const;

  // Oldest first, with any whose closing could not be stored.
  Selection Of(const std::string& sandbox_id) const;

  // They are closed at once. If it fails, they would be back after a restart, so repeat it.
  Task<absl::Status> Close(const Caller& caller, Selection previews);

 private:
  absl::Status CheckRoom(const std::string& sandbox_id) const;
  // Keeps it until it is forgotten. Fails if its sandbox has ended.
  absl::StatusOr<std::shared_ptr<Preview>> Keep(PreviewRecord record);
  Task<absl::Status> Insert(std::shared_ptr<Preview> preview);
  Task<absl::Status> Erase(Selection previews);
  Task<> Watch(std::shared_ptr<Preview> preview, SandboxUse use);
  void Withdraw(Preview& preview, std::string_view caller, std::string cause);
  void Forget(Preview& preview);

  const PreviewSettings& settings_;
  SandboxManager& sandboxes_;
  Store& store_;
  AuditLog& audit_;
  absl::flat_hash_map<std::string, std::shared_ptr<Preview>> by_id_;
  absl::flat_hash_map<std::string, std::map<Time, std::shared_ptr<Preview>>> by_sandbox_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_PORTS_PREVIEWS_H_

#ifndef DAEMON_LIFECYCLE_PAUSE_KEEPER_H_
#define DAEMON_LIFECYCLE_PAUSE_KEEPER_H_

#include <cstddef>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/audit/audit_log.h"
#include "daemon/lifecycle/lease_keeper.h"
#include "daemon/lifecycle/sandbox_entry.h"
#include "daemon/storage/catalog.h"
#include "daemon/store/store.h"

namespace sandboxd {

// All that holds a sandbox still: pauses and snapshots. For one sandbox they take turns, and one
// that has begun goes on if its caller is cancelled. The backend must have the capability.
class PauseKeeper {
 public:
  PauseKeeper(LeaseKeeper& leases, Catalog& catalog, Store& store, AuditLog& audit)
      : leases_(leases), catalog_(catalog), store_(store), audit_(audit) {}

  // With Pause::kNone, resumes it.
  Task<absl::Status> Set(std::shared_ptr<SandboxEntry> entry, Pause pause, std::string caller);

  // These two return at once. Calls wait for a waking, with SandboxEntry::UntilAwake.
  void PauseIdle(SandboxEntry& entry);
  void Wake(SandboxEntry& entry);

  // `snapshot` has what the caller gave: a name, labels and a request. It waits while the tenant
  // has `at_once` under way on that backend.
  Task<absl::StatusOr<AssetView>> Snapshot(std::shared_ptr<SandboxEntry> entry, Asset snapshot,
                                           std::string caller, size_t at_once);

  // Runs `work` while these are frozen, unseen by their callers. One call at a time.
  Task<absl::Status> WhileStill(std::vector<std::shared_ptr<SandboxEntry>> entries,
                                Task<absl::Status> work);

 private:
  Task<absl::Status> SetInTurn(std::shared_ptr<SandboxEntry> entry, Pause pause,
                               std::string caller);
  Task<absl::Status> Switch(SandboxEntry& entry, Pause pause, const std::string& caller);
  Task<> PauseNow(std::shared_ptr<SandboxEntry> entry);
  Task<> WakeInTurn(std::shared_ptr<SandboxEntry> entry);
  Task<absl::StatusOr<AssetView>> SnapshotInTurn(std::shared_ptr<SandboxEntry> entry,
                                                 Asset snapshot, std::string caller);
  Task<absl::StatusOr<AssetView>> Copy(SandboxEntry& entry, Asset snapshot);

  LeaseKeeper& leases_;
  Catalog& catalog_;
  Store& store_;
  AuditLog& audit_;
  std::multiset<std::pair<std::string, std::string>> copies_;  // The tenant and backend of each.
  Condition copy_ended_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_PAUSE_KEEPER_H_

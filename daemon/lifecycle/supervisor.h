#ifndef DAEMON_LIFECYCLE_SUPERVISOR_H_
#define DAEMON_LIFECYCLE_SUPERVISOR_H_

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/audit/audit_log.h"
#include "daemon/lifecycle/lease_keeper.h"
#include "daemon/lifecycle/network_keeper.h"
#include "daemon/lifecycle/sandbox_entry.h"
#include "daemon/lifecycle/sandbox_index.h"
#include "daemon/store/store.h"

namespace sandboxd {

// Takes each sandbox through its phases, in a task of its own. Only that task asks the backend to
// make or destroy it, so such calls never overlap, and a cancelled RPC cannot cut one in half.
// Each step is stored before it is taken. Callers follow it through the entry.
class Supervisor {
 public:
  Supervisor(SandboxIndex& index, LeaseKeeper& leases, NetworkKeeper& networks, AuditLog& audit,
             Store& store)
      : index_(index), leases_(leases), networks_(networks), audit_(audit), store_(store) {}

  // Makes the sandbox of a new entry, and finishes `action`.
  void Create(std::shared_ptr<SandboxEntry> entry, AuditedAction action);

  // Carries on from where the last daemon left an entry. A running one is attached later.
  void Resume(std::shared_ptr<SandboxEntry> entry);

  // Destroys something that the store does not know. The entry that it returns is in no index.
  std::shared_ptr<SandboxEntry> DestroyOrphan(Backend& backend, std::string id);

  // The tenant of each sandbox that the backend of this name is making.
  const std::multiset<std::string>& PendingCreates(const std::string& backend) const;

 private:
  struct AttachQueue {
    int under_way = 0;
    std::deque<Condition*> waiting;
  };

  Task<> AttachInTurn(SandboxEntry& entry, bool lapsed);
  // Gives the entry its sandbox, or ends it.
  Task<> Attach(SandboxEntry& entry, bool lapsed);
  Task<> Live(std::shared_ptr<SandboxEntry> entry, AuditedAction action);
  Task<absl::Status> Place(SandboxEntry& entry);
  Task<absl::Status> HandOut(SandboxEntry& entry);
  Task<> Watch(std::shared_ptr<SandboxEntry> entry, bool lapsed);
  Task<> End(std::shared_ptr<SandboxEntry> entry);
  Task<> Discard(std::shared_ptr<SandboxEntry> entry, absl::Status cause, bool recorded);

  SandboxIndex& index_;
  LeaseKeeper& leases_;
  NetworkKeeper& networks_;
  AuditLog& audit_;
  Store& store_;
  std::map<std::string, std::multiset<std::string>> pending_creates_;
  std::map<std::string, AttachQueue> attaches_;  // By backend.
  size_t sweeps_ = 0;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_SUPERVISOR_H_

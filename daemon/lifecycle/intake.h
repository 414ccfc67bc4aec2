#ifndef DAEMON_LIFECYCLE_INTAKE_H_
#define DAEMON_LIFECYCLE_INTAKE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/config/policy.h"
#include "daemon/core/caller.h"
#include "daemon/lifecycle/admission.h"
#include "daemon/lifecycle/guards.h"
#include "daemon/lifecycle/routing.h"
#include "daemon/lifecycle/sandbox_entry.h"
#include "daemon/lifecycle/sandbox_index.h"
#include "daemon/lifecycle/sources.h"
#include "daemon/lifecycle/supervisor.h"
#include "daemon/lifecycle/warm_pools.h"
#include "daemon/registry/registry.h"
#include "daemon/store/store.h"

namespace sandboxd {

// Takes a request for a sandbox through every check, and hands it to the supervisor. Nothing waits
// between the last look at a quota and the entry that counts against it.
class Intake {
 public:
  Intake(const Policy& policy, const Registry& registry, Guards guards, Store& store,
         SandboxIndex& index, Supervisor& supervisor, const Sources& sources, WarmPools& pools)
      : policy_(policy),
        registry_(registry),
        guards_(guards),
        store_(store),
        index_(index),
        supervisor_(supervisor),
        sources_(sources),
        pools_(pools) {}

  // New sandboxes are to come after this stored one.
  void Follow(const SandboxRecord& record) { last_sequence_ = record.sequence; }

  // The entry of the new sandbox, or that of an earlier attempt with the same request id.
  Task<absl::StatusOr<std::shared_ptr<SandboxEntry>>> Take(const Caller& caller,
                                                           SandboxRequest request,
                                                           BackendRoute& route);

  bool draining() const { return draining_; }
  void SetDraining(bool draining) { draining_ = draining; }

  // Creates with the volume of this id wait until it is another, or empty.
  void HoldVolume(std::string id) {
    held_volume_ = std::move(id);
    volume_released_.NotifyAll();
  }

 private:
  Task<absl::StatusOr<SandboxEntry*>> FindEarlierAttempt(const Caller& caller,
                                                         const RequestKey& key);
  absl::StatusOr<const Tenant*> TenantOf(const Caller& caller) const;
  absl::StatusOr<SandboxRecord> Plan(const Caller& caller, SandboxRequest request,
                                     BackendRoute& route, AssetUses& uses) const;
  absl::StatusOr<SandboxRecord> PlanOn(const std::string& backend, const Caller& caller,
                                       SandboxRequest request, AssetUses& uses) const;
  absl::Status CheckRoom(const Caller& caller, const SandboxRecord& record) const;
  absl::StatusOr<std::shared_ptr<SandboxEntry>> Enter(const Caller& caller, SandboxRecord record);
  void RecordIfRefused(const Caller& caller, const absl::Status& status) const;

  const Policy& policy_;
  const Registry& registry_;
  Guards guards_;
  Store& store_;
  SandboxIndex& index_;
  Supervisor& supervisor_;
  const Sources& sources_;
  WarmPools& pools_;
  uint64_t last_sequence_ = 0;
  bool draining_ = false;
  std::string held_volume_;
  Condition volume_released_;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_INTAKE_H_

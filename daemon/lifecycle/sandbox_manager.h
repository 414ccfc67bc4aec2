#ifndef DAEMON_LIFECYCLE_SANDBOX_MANAGER_H_
#define DAEMON_LIFECYCLE_SANDBOX_MANAGER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/config/policy.h"
#include "daemon/core/caller.h"
#include "daemon/lifecycle/admission.h"
#include "daemon/lifecycle/guards.h"
#include "daemon/lifecycle/intake.h"
#include "daemon/lifecycle/lease_keeper.h"
#include "daemon/lifecycle/network_keeper.h"
#include "daemon/lifecycle/pause_keeper.h"
#include "daemon/lifecycle/sandbox_entry.h"
#include "daemon/lifecycle/sandbox_index.h"
#include "daemon/lifecycle/sandbox_use.h"
#include "daemon/lifecycle/sources.h"
#include "daemon/lifecycle/supervisor.h"
#include "daemon/lifecycle/warm_pools.h"
#include "daemon/registry/registry.h"
#include "daemon/storage/catalog.h"
#include "daemon/storage/image_pulls.h"
#include "daemon/store/store.h"

namespace sandboxd {

// A sandbox to read from. It may change whenever its holder waits.
using SandboxView = std::shared_ptr<const SandboxEntry>;

struct SandboxQuery {
  Labels labels;
  bool include_ended = false;
  uint64_t after = 0;  // What List returned for the page before.
};

bool HasLabels(const Labels& labels, const Labels& wanted);

// Whether SandboxManager::Use failed only because the backend has yet to give the sandbox back.
bool IsOutOfReach(const absl::Status& refusal);

// The sandboxes of this daemon, with the meaning and errors that sandbox.proto gives them. `which`
// is an id or a name, and a caller finds only what it may see. Any call may be cancelled: what it
// set going is then finished without it.
class SandboxManager {
 public:
  SandboxManager(Policy policy, const Registry& registry, Store& store, Guards guards,
                 Catalog& catalog, ImagePulls& pulls);

  // Takes over from the last daemon. Call it once, after the backends are probed. It waits a
  // bounded time for them, and what is left then goes on without it.
  Task<> Recover();
  // The same for a backend that was unavailable then. `held` is what it lists.
  void TakeBack(const RegisteredBackend& registered, const std::vector<std::string>& held);

  Task<absl::StatusOr<SandboxView>> Create(const Caller& caller, SandboxRequest request);
  Task<absl::StatusOr<SandboxView>> Get(const Caller& caller, std::string which);
  Task<absl::StatusOr<SandboxView>> Renew(const Caller& caller, std::string which,
                                          std::optional<Lease> lease);
  Task<absl::StatusOr<SandboxView>> SetNetwork(const Caller& caller, std::string which,
                                               NetworkRequest network);
  Task<absl::StatusOr<SandboxView>> SetPaused(const Caller& caller, std::string which, bool paused);
  // `snapshot` has a name, labels and a request, if the caller gave them.
  Task<absl::StatusOr<AssetView>> Snapshot(const Caller& caller, std::string which, Asset snapshot);
  // Yields whether there was such a sandbox.
  Task<absl::StatusOr<bool>> Delete(const Caller& caller, std::string which);
  // The same for the sandbox that a create with this id made, or is making.
  Task<absl::StatusOr<bool>> DeleteByRequest(const Caller& caller, std::string request_id);

  // Offers matches to `take`, oldest first, until it declines one. Returns where the next page
  // starts, or zero after the last.
  uint64_t List(const Caller& caller, const SandboxQuery& query,
                absl::FunctionRef<bool(const SandboxEntry&)> take) const;

  // Unless `activity` is kNone, it fails for a sandbox that was asked to pause, and wakes an idle
  // one.
  absl::StatusOr<SandboxUse> Use(const Caller& caller, std::string_view which,
                                 Activity activity = Activity::kThroughout);
  // Succeeds also while the sandbox is out of reach, so the result is only for its facts and for
  // UnlessEnded.
  absl::StatusOr<SandboxUse> Follow(const Caller& caller, std::string_view which);

  const std::string& default_backend() const { return policy_.default_backend; }

  // The backend with this name, or the default one, if the caller may use it and it has
  // `capability`.
  absl::StatusOr<const RegisteredBackend*> BackendWith(Capability capability, const Caller& caller,
                                                       const std::string& name) const;

  // What counts against the tenant's quota.
  Quota UsedBy(std::string_view tenant) const { return index_.Of(tenant).used; }

  // For measuring. They show every tenant's sandboxes.
  const SandboxIndex& index() const { return index_; }
  const WarmPools& pools() const { return pools_; }
  const Policy& policy() const { return policy_; }

  // For the requests that come from now on. Of the leases, only the default and the maximum change.
  void Reconfigure(Policy policy);

  // While it drains, creates fail with kDraining, and the warm pools are empty.
  bool draining() const { return intake_.draining(); }
  void SetDraining(bool draining);

  // Runs `work` while no sandbox can write to the volume with this id. One call at a time.
  Task<absl::Status> WithVolumeStill(std::string volume, Task<absl::Status> work);

  // Deletes and forgets the sandboxes of a tenant that can make no more, and then all that it has
  // in the catalog. Fails if one is left.
  Task<absl::Status> DeleteTenant(std::string tenant);

  // Fails if any sandbox is left. No create may follow.
  Task<absl::Status> DeleteAll();

  // Gives creates and deletes that are under way some time, and stores the leases. Sandboxes keep
  // running, but for those that are still being prepared. No call may follow.
  Task<> Stop(std::chrono::nanoseconds patience);

 private:
  using Entries = std::vector<std::shared_ptr<SandboxEntry>>;

  absl::StatusOr<SandboxEntry*> Find(const Caller& caller, std::string_view which) const;
  absl::StatusOr<SandboxEntry*> FindUsable(const Caller& caller, std::string_view which) const;
  absl::Status CheckInReach(const SandboxEntry& entry) const;
  absl::Status RequirePause(std::string_view needed_by, const SandboxEntry& entry) const;
  Task<> Forget(const Entries& ended);
  Task<absl::Status> StoreRenewal(std::shared_ptr<SandboxEntry> entry, Lease lease,
                                  std::string caller);
  Task<> DestroyOrphans(const RegisteredBackend& registered);

  Policy policy_;
  const Registry& registry_;
  Store& store_;
  AuditLog& audit_;
  const TenantDirectory& tenants_;
  Catalog& catalog_;
  Sources sources_;
  SandboxIndex index_;
  LeaseKeeper leases_;
  NetworkKeeper networks_;
  PauseKeeper pauses_;
  WarmPools pools_;
  Supervisor supervisor_;
  Intake intake_;
  TaskGroup renewals_;
  TaskGroup sweeps_;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_SANDBOX_MANAGER_H_

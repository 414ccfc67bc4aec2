#include "daemon/lifecycle/sandbox_manager.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/lifecycle/tenant_bounds.h"
#include "daemon/store/uncancelled.h"
#include "daemon/telemetry/log.h"
#include "daemon/telemetry/observed_call.h"

namespace sandboxd {
namespace {

// How many sandboxes one page looks at, however few of them match.
constexpr size_t kMaxExaminedPerPage = 5'000;
// How long Get waits for a sandbox that is ending, so that it can say that it has ended.
constexpr std::chrono::seconds kWaitForEnd{5};
// How long the start waits for sandboxes to be attached, and for leftovers to go.
constexpr std::chrono::seconds kWaitForRecovery{10};
// For one tenant among several. The `linux` backend copies one more than this at a time.
constexpr size_t kSnapshotsAtOnce = 3;
// How long a backup waits for a manifest that may be filling a volume.
constexpr std::chrono::minutes kWaitForWriters{5};

std::vector<std::shared_ptr<SandboxEntry>> Hold(const SandboxIndex::BySequence& entries) {
  std::vector<std::shared_ptr<SandboxEntry>> held;
  held.reserve(entries.size());
  for (const auto& [sequence, entry] : entries) held.push_back(entry->shared_from_this());
  return held;
}

Task<> AllSettled(std::vector<std::shared_ptr<SandboxEntry>> entries) {
  for (const auto& entry : entries) co_await entry->UntilSettled();
}

Task<> AllRecovered(std::vector<std::shared_ptr<SandboxEntry>> entries, TaskGroup& sweeps) {
  for (const auto& entry : entries) {
    while (entry->running() && entry->backend != nullptr && !entry->sandbox) {
      co_await entry->changed.Wait();
    }
    co_await entry->UntilSettled();
  }
  co_await sweeps.Join();
}

// Also brings on the next attempt, if destroying it has failed before.
void BeginDeleting(SandboxEntry& entry) {
  entry.BeginEnding({.reason = EndReason::kDeleted, .message = "it was deleted"});
  if (entry.record.phase != Phase::kEnded) entry.SetBusy(true);
}

Task<absl::Status> UntilMade(SandboxEntry& entry) {
  const auto count = [&](int change) {
    entry.waiting_creates += change;
    if (entry.preparation) entry.changed.NotifyAll();
  };
  count(1);
  const absl::Cleanup leave = [&] { count(-1); };
  while (entry.busy && entry.record.phase == Phase::kCreating) co_await entry.changed.Wait();
  co_return entry.create_failure;
}

absl::Status DeletedEarly() { return Error(Reason::kSandboxEnded, "the sandbox was deleted"); }

Task<absl::Status> DeleteEach(std::vector<std::shared_ptr<SandboxEntry>> live) {
  for (const auto& entry : live) entry->StopPreparing(DeletedEarly());
  co_await AllSettled(live);
  for (const auto& entry : live) {
    // One that failed to be made, and is gone, has nobody left to settle it.
    if (entry->create_failure.ok() || !entry->destroy_failure.ok()) BeginDeleting(*entry);
  }
  co_await AllSettled(live);
  for (const auto& entry : live) CO_RETURN_IF_ERROR(entry->destroy_failure);
  co_return absl::OkStatus();
}

}  // namespace

bool HasLabels(const Labels& labels, const Labels& wanted) {
  return std::ranges::includes(labels, wanted);
}

bool IsOutOfReach(const absl::Status& refusal) {
  const std::optional<Reason> reason = ReasonOf(refusal);
  return reason == Reason::kBackendUnavailable || reason == Reason::kSandboxUnreachable;
}

SandboxManager::SandboxManager(Policy policy, const Registry& registry, Store& store, Guards guards,
                               Catalog& catalog, ImagePulls& pulls)
    : policy_(std::move(policy)),
      registry_(registry),
      store_(store),
      audit_(guards.audit),
      tenants_(guards.tenants),
      catalog_(catalog),
      sources_(policy_, registry, catalog, pulls),
      leases_(policy_.leases, index_, store,
              [this](SandboxEntry& entry) { pauses_.PauseIdle(entry); }),
      networks_(guards, store),
      pauses_(leases_, catalog, store, guards.audit),
      pools_(policy_, registry, guards.tenants, sources_, leases_.grace()),
      supervisor_(index_, leases_, networks_, guards.audit, store),
      intake_(policy_, registry, guards, store, index_, supervisor_, sources_, pools_) {}

Task<> SandboxManager::Recover() {
  co_await store_.CommitEventually({.stopped_cleanly = false});
  Entries entries;
  for (SandboxRecord& record : store_.TakeSandboxes()) {
    const auto registered = registry_.FindAvailable(record.backend);
    intake_.Follow(record);
    const auto& entry = entries.emplace_back(std::make_shared<SandboxEntry>(std::move(record)));
    entry->backend = registered.ok() ? (*registered)->backend.get() : nullptr;
    if (entry->record.phase != Phase::kEnded) entry->uses = sources_.Relink(entry->record);
    index_.Add(entry);
  }
  for (const auto& [name, registered] : registry_.all()) {
    if (registered.Availability().ok()) sweeps_.Spawn(DestroyOrphans(registered));
  }
  for (const auto& entry : entries) supervisor_.Resume(entry);
  if (!co_await WithTimeout(kWaitForRecovery, AllRecovered(std::move(entries), sweeps_))) {
    Log(LogLevel::kWarning, "a backend is slow, so recovery goes on while the daemon serves");
  }
  catalog_.StartCollecting();
  pools_.Start();
}

void SandboxManager::TakeBack(const RegisteredBackend& registered,
                              const std::vector<std::string>& held) {
  catalog_.Reopen(registered.name);
  for (const std::string& id : held) {
    if (!index_.IsLive(id)) supervisor_.DestroyOrphan(*registered.backend, id);
  }
  for (const auto& entry : Hold(index_.live())) {
    if (entry->record.backend != registered.name) continue;
    entry->backend = registered.backend.get();
    entry->changed.NotifyAll();
  }
}

Task<absl::StatusOr<SandboxView>> SandboxManager::Create(const Caller& caller,
                                                         SandboxRequest request) {
  BackendRoute route(policy_);
  while (true) {
    const auto taken = co_await intake_.Take(caller, request, route);
    if (!taken.ok() && route.PassOver(route.chosen(), taken.status())) continue;
    CO_ASSIGN_OR_RETURN(const std::shared_ptr<SandboxEntry> entry, taken);
    ObservedCall::NoteTarget(entry->record.backend, entry->record.id);
    const bool joined = entry->preparation != request.preparation;
    const absl::Status made = co_await UntilMade(*entry);
    if (made.ok()) co_return entry;
    // Once a backend has placed it, steps of its manifest may have run.
    const bool may_move = entry->routed && !entry->placed && entry->stop_preparing.ok();
    if (may_move && route.PassOver(entry->record.backend, made)) continue;
    // An attempt that failed for the loss of its own call is no answer to this one.
    if (!joined || !absl::IsCancelled(made)) co_return made;
  }
}

Task<absl::StatusOr<SandboxView>> SandboxManager::Get(const Caller& caller, std::string which) {
  CO_ASSIGN_OR_RETURN(SandboxEntry* const found, Find(caller, which));
  const std::shared_ptr<SandboxEntry> entry = found->shared_from_this();
  co_await WithTimeout(kWaitForEnd, entry->UntilSettled());
  CO_RETURN_IF_ERROR(Find(caller, entry->record.id));
  co_return entry;
}

Task<absl::StatusOr<SandboxView>> SandboxManager::Renew(const Caller& caller, std::string which,
                                                        std::optional<Lease> lease) {
  if (lease) CO_RETURN_IF_ERROR(CheckLease(*lease, policy_.leases));
  CO_ASSIGN_OR_RETURN(SandboxEntry* const found, FindUsable(caller, which));
  const std::shared_ptr<SandboxEntry> entry = found->shared_from_this();
  if (lease && lease->kind == LeaseKind::kPauseWhenIdle) {
    CO_RETURN_IF_ERROR(RequirePause("lease.pause_when_idle", *entry));
  }
  while (entry->updating) co_await entry->updated.Wait();
  if (!entry->running()) co_return entry->EndedError();
  Lease granted = lease.value_or(entry->record.lease);
  // The maximum may have been lowered since the current lease was granted.
  granted.length = std::min(granted.length, policy_.leases.max_length);
  CO_RETURN_IF_ERROR(co_await Uncancelled(renewals_, StoreRenewal(entry, granted, caller.name)));
  co_return entry;
}

Task<absl::StatusOr<SandboxView>> SandboxManager::SetNetwork(const Caller& caller,
                                                             std::string which,
                                                             NetworkRequest network) {
  CO_ASSIGN_OR_RETURN(SandboxEntry* const found, FindUsable(caller, which));
  const std::shared_ptr<SandboxEntry> entry = found->shared_from_this();
  const SandboxUse use(*entry, leases_, Activity::kThroughout);
  CO_ASSIGN_OR_RETURN(const RegisteredBackend* const backend,
                      registry_.FindAvailable(entry->record.backend));
  CO_ASSIGN_OR_RETURN(NetworkPolicy policy,
                      GrantNetwork(std::move(network), backend->name, backend->offer));
  CO_RETURN_IF_ERROR(co_await networks_.Replace(caller, entry, std::move(policy)));
  co_return entry;
}

Task<absl::StatusOr<SandboxView>> SandboxManager::SetPaused(const Caller& caller, std::string which,
                                                            bool paused) {
  CO_ASSIGN_OR_RETURN(SandboxEntry* const found, FindUsable(caller, which));
  const std::shared_ptr<SandboxEntry> entry = found->shared_from_this();
  if (paused) CO_RETURN_IF_ERROR(RequirePause("a pause", *entry));
  CO_RETURN_IF_ERROR(
      co_await pauses_.Set(entry, paused ? Pause::kAsked : Pause::kNone, caller.name));
  co_return entry;
}

Task<absl::StatusOr<AssetView>> SandboxManager::Snapshot(const Caller& caller, std::string which,
                                                         Asset snapshot) {
  CO_ASSIGN_OR_RETURN(SandboxEntry* const entry, FindUsable(caller, which));
  const std::string& backend = entry->record.backend;
  CO_RETURN_IF_ERROR(
      Need(Capability::kSnapshots, "a snapshot", backend, registry_.all().at(backend).offer));
  const size_t at_once = tenants_.HasSeveral() ? kSnapshotsAtOnce : SIZE_MAX;
  co_return co_await pauses_.Snapshot(entry->shared_from_this(), std::move(snapshot), caller.name,
                                      at_once);
}

Task<absl::StatusOr<bool>> SandboxManager::Delete(const Caller& caller, std::string which) {
  const absl::StatusOr<SandboxEntry*> found = Find(caller, which);
  if (!found.ok()) co_return false;
  const std::shared_ptr<SandboxEntry> entry = (*found)->shared_from_this();
  if (entry->running()) {
    CO_RETURN_IF_ERROR(FindUsable(caller, which));
    entry->ended_by = caller.name;
  }
  BeginDeleting(*entry);
  co_await entry->UntilSettled();
  CO_RETURN_IF_ERROR(entry->destroy_failure);
  // It is still here if it had ended for another reason.
  const Entries ended = {entry};
  co_await Forget(ended);
  co_return true;
}

Task<absl::StatusOr<bool>> SandboxManager::DeleteByRequest(const Caller& caller,
                                                           std::string request_id) {
  SandboxEntry* const found = index_.FindByRequest(caller.tenant, request_id);
  if (found == nullptr || !caller.Sees(found->record.tenant, found->record.id)) co_return false;
  const std::shared_ptr<SandboxEntry> entry = found->shared_from_this();
  entry->StopPreparing(DeletedEarly());
  if ((co_await UntilMade(*entry)).ok()) co_return co_await Delete(caller, entry->record.id);
  CO_RETURN_IF_ERROR(entry->destroy_failure);
  co_return true;
}

uint64_t SandboxManager::List(const Caller& caller, const SandboxQuery& query,
                              absl::FunctionRef<bool(const SandboxEntry&)> take) const {
  const SandboxIndex::BySequence& entries =
      index_.Candidates(caller.tenant, query.labels, query.include_ended);
  size_t examined = 0;
  for (auto next = entries.upper_bound(query.after); next != entries.end(); ++next) {
    const SandboxRecord& record = next->second->record;
    const bool matches = record.phase != Phase::kCreating &&
                         (query.include_ended || record.phase != Phase::kEnded) &&
                         caller.Sees(record.tenant, record.id) &&
                         HasLabels(record.labels, query.labels);
    if (++examined > kMaxExaminedPerPage || (matches && !take(*next->second))) {
      return record.sequence - 1;
    }
  }
  return 0;
}

absl::StatusOr<SandboxUse> SandboxManager::Use(const Caller& caller, std::string_view which,
                                               Activity activity) {
  ASSIGN_OR_RETURN(SandboxEntry* const entry, FindUsable(caller, which));
  if (activity != Activity::kNone && entry->paused()) {
    if (entry->record.pause == Pause::kAsked) return entry->PausedError();
    pauses_.Wake(*entry);
  }
  return SandboxUse(*entry, leases_, activity);
}

absl::StatusOr<SandboxUse> SandboxManager::Follow(const Caller& caller, std::string_view which) {
  ASSIGN_OR_RETURN(SandboxEntry* const entry, Find(caller, which));
  if (!entry->running()) return entry->EndedError();
  return SandboxUse(*entry, leases_, Activity::kNone);
}

absl::StatusOr<const RegisteredBackend*> SandboxManager::BackendWith(
    Capability capability, const Caller& caller, const std::string& name) const {
  const std::string& backend = name.empty() ? policy_.default_backend : name;
  const Tenant* const tenant = tenants_.Find(caller.tenant);
  if (tenant == nullptr) {
    return Error(Reason::kTenantNotFound, "tenant ", Quoted(caller.tenant), " has been deleted");
  }
  RETURN_IF_ERROR(CheckTenantMayAsk(*tenant, backend, policy_.default_backend, false));
  ASSIGN_OR_RETURN(const RegisteredBackend* const registered, registry_.FindAvailable(backend));
  ObservedCall::NoteTarget(registered->name);
  RETURN_IF_ERROR(Need(capability, "this call", backend, registered->offer));
  return registered;
}

void SandboxManager::Reconfigure(Policy policy) {
  policy_ = std::move(policy);
  pools_.Start();
}

void SandboxManager::SetDraining(bool draining) {
  intake_.SetDraining(draining);
  pools_.SetDraining(draining);
}

Task<absl::Status> SandboxManager::WithVolumeStill(std::string volume, Task<absl::Status> work) {
  intake_.HoldVolume(volume);
  const absl::Cleanup release = [this] { intake_.HoldVolume(""); };
  Entries writers = Hold(index_.live());
  std::erase_if(writers, [&](const std::shared_ptr<SandboxEntry>& entry) {
    return std::ranges::none_of(entry->record.spec.mounts, [&](const Mount& mount) {
      return !mount.read_only && mount.contents.id == volume;
    });
  });
  for (const auto& entry : writers) {
    CO_RETURN_IF_ERROR(RequirePause("a backup of a volume in use", *entry));
    // Its attach would thaw it in the middle of `work`.
    if (entry->running()) CO_RETURN_IF_ERROR(CheckInReach(*entry));
  }
  if (!co_await WithTimeout(kWaitForWriters, AllSettled(writers))) {
    co_return Error(Reason::kLimitReached,
                    "a sandbox with the volume is still being made or deleted; retry later");
  }
  co_return co_await Uncancelled(renewals_,
                                 pauses_.WhileStill(std::move(writers), std::move(work)));
}

Task<absl::Status> SandboxManager::DeleteTenant(std::string tenant) {
  CO_RETURN_IF_ERROR(co_await DeleteEach(Hold(index_.Of(tenant).live)));
  const Entries ended = Hold(index_.Of(tenant).all);
  co_await Forget(ended);
  co_return co_await catalog_.DeleteTenant(tenant);
}

Task<absl::Status> SandboxManager::DeleteAll() {
  CO_RETURN_IF_ERROR(co_await DeleteEach(Hold(index_.live())));
  co_await pools_.Stop();
  co_return co_await catalog_.DeleteAll();
}

Task<> SandboxManager::Stop(std::chrono::nanoseconds patience) {
  for (const auto& [sequence, entry] : index_.live()) {
    entry->StopPreparing(Error(Reason::kShuttingDown, "the daemon stopped"));
  }
  co_await WithTimeout(patience, AllSettled(Hold(index_.live())));
  co_await WithTimeout(patience, pools_.Stop());
  co_await leases_.Stop();
}

absl::StatusOr<SandboxEntry*> SandboxManager::Find(const Caller& caller,
                                                   std::string_view which) const {
  SandboxEntry* const entry = index_.Find(caller.tenant, which);
  if (entry != nullptr && caller.Sees(entry->record.tenant, entry->record.id)) {
    ObservedCall::NoteTarget(entry->record.backend, entry->record.id);
    return entry;
  }
  return Error(Reason::kSandboxNotFound, "there is no sandbox ", Quoted(which),
               "; it was deleted, ended long ago, or never existed");
}

absl::StatusOr<SandboxEntry*> SandboxManager::FindUsable(const Caller& caller,
                                                         std::string_view which) const {
  ASSIGN_OR_RETURN(SandboxEntry* const entry, Find(caller, which));
  if (!entry->running()) return entry->EndedError();
  RETURN_IF_ERROR(CheckInReach(*entry));
  return entry;
}

absl::Status SandboxManager::CheckInReach(const SandboxEntry& entry) const {
  if (entry.sandbox) return absl::OkStatus();
  if (entry.backend != nullptr) {
    return Error(Reason::kSandboxUnreachable, "the backend of sandbox ", entry.record.id,
                 " has not yet given it back; try again");
  }
  return Error(Reason::kBackendUnavailable, "sandbox ", entry.record.id,
               " is kept, but is out of reach: ",
               registry_.FindAvailable(entry.record.backend).status().message());
}

absl::Status SandboxManager::RequirePause(std::string_view needed_by,
                                          const SandboxEntry& entry) const {
  const std::string& backend = entry.record.backend;
  return NeedForPause(entry.record.spec, needed_by, backend, registry_.all().at(backend).offer);
}

Task<> SandboxManager::Forget(const Entries& ended) {
  Change change;
  for (const auto& entry : ended) {
    if (index_.Remove(*entry)) change.erase.push_back(entry->record.id);
  }
  if (!change.erase.empty()) co_await store_.CommitEventually(std::move(change));
}

Task<absl::Status> SandboxManager::StoreRenewal(std::shared_ptr<SandboxEntry> entry, Lease lease,
                                                std::string caller) {
  const Time expire_time = Now() + leases_.LengthOf(lease, entry->paused());
  Change change = {.put = entry->record, .event = entry->MakeEvent(EventType::kRenewed)};
  change.put->lease = lease;
  change.put->expire_time = expire_time;
  CO_RETURN_IF_ERROR(co_await entry->Update(store_.Commit(std::move(change))));
  entry->record.lease = lease;
  entry->record.expire_time = expire_time;
  leases_.SetBackstop(*entry);
  leases_.Track(*entry);
  // Noted, not required: a full audit disk must not end the sandboxes that are in use.
  audit_.Note({.action = "sandbox.renew",
               .caller = caller,
               .tenant = entry->record.tenant,
               .sandbox = &entry->facts,
               .details = {{"lease", DescribeLease(lease)}}});
  co_return absl::OkStatus();
}

Task<> SandboxManager::DestroyOrphans(const RegisteredBackend& registered) {
  const absl::StatusOr<std::vector<std::string>> ids = co_await registered.backend->List();
  if (!ids.ok()) {
    Log(LogLevel::kError, "leftover sandboxes could not be listed",
        {{"backend", registered.name}, {"error", ids.status().message()}});
    co_return;
  }
  Entries orphans;
  for (const std::string& id : *ids) {
    // A list that comes late may have what this daemon has made.
    if (index_.IsLive(id) || pools_.Holds(id)) continue;
    orphans.push_back(supervisor_.DestroyOrphan(*registered.backend, id));
  }
  co_await AllSettled(std::move(orphans));
}

}  // namespace sandboxd

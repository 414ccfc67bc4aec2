#include "daemon/lifecycle/supervisor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/core/error.h"
#include "daemon/lifecycle/lifecycle_metrics.h"
#include "daemon/lifecycle/preparation.h"
#include "daemon/lifecycle/prepare.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

constexpr std::chrono::seconds kFirstRetry{2};
constexpr std::chrono::seconds kSlowestRetry{300};
// A create that took longer has used up a noticeable part of its first backstop.
constexpr std::chrono::milliseconds kSlowCreate{250};
// A death that shows this soon after attaching happened while no daemon ran.
constexpr std::chrono::seconds kFoundDeadWithin{10};
constexpr size_t kMaxSweeps = 1024;
// Of one backend. Each may wait for a thread or a provider.
constexpr int kAttachesAtOnce = 16;

absl::Status WithReason(absl::Status status) {
  if (status.ok() || ReasonOf(status)) return status;
  return Error(Reason::kBackendFailed, status.message());
}

// A backend that is off or unavailable is not asked: once it is back, recovery finds the orphan.
// After a failure the entry is not busy until the next attempt, which making it busy brings on.
Task<> DestroyPersistently(SandboxEntry& entry) {
  entry.network.Disconnect();
  entry.sandbox.reset();
  const absl::Cleanup release = [&] { entry.uses.clear(); };
  if (entry.backend == nullptr) co_return;
  for (auto delay = kFirstRetry;; delay = std::min(2 * delay, kSlowestRetry)) {
    entry.destroy_failure = WithReason(co_await entry.backend->Destroy(entry.record.id));
    if (entry.destroy_failure.ok()) co_return;
    Log(LogLevel::kError, "sandbox could not be destroyed, and will be tried again",
        {{"sandbox", entry.record.id}, {"error", entry.destroy_failure.message()}});
    entry.SetBusy(false);
    co_await WithTimeout(delay, entry.UntilBusy());
    entry.SetBusy(true);
  }
}

Task<> Sweep(std::shared_ptr<SandboxEntry> orphan, size_t* sweeps) {
  ++*sweeps;
  co_await DestroyPersistently(*orphan);
  --*sweeps;
  orphan->SetBusy(false);
}

// A sandbox that is gone after its lease ran out was ended by its backstop, or as good as.
Ending Explain(const SandboxEntry& entry, Ending found, bool lapsed) {
  const bool gone = found.reason == EndReason::kLost || found.reason == EndReason::kGuestDied;
  const Time now = Now();
  if (gone && (lapsed || entry.ExpireTime(now) <= now)) return LeaseEnding(entry.record);
  return found;
}

Environment EnvironmentOf(const SandboxEntry& entry) {
  Environment environment = entry.preparation ? entry.preparation->environment() : Environment();
  environment.insert(entry.record.spec.environment.begin(), entry.record.spec.environment.end());
  return environment;
}

// Leaves the entry without a sandbox if its warm box turns out to be of no use.
Task<absl::Status> AdoptWarmBox(SandboxEntry& entry, std::chrono::nanoseconds backstop) {
  entry.sandbox = entry.warm->Adopt();
  entry.sandbox->SetBackstop(backstop);
  entry.record.from_pool = (co_await entry.sandbox->AddEnvironment(EnvironmentOf(entry))).ok();
  if (entry.record.from_pool) co_return absl::OkStatus();
  entry.sandbox.reset();
  co_return WithReason(co_await entry.backend->Destroy(entry.record.id));
}

}  // namespace

void Supervisor::Create(std::shared_ptr<SandboxEntry> entry, AuditedAction action) {
  entry->busy = true;
  tasks_.Spawn(Live(std::move(entry), std::move(action)));
}

void Supervisor::Resume(std::shared_ptr<SandboxEntry> entry) {
  SandboxRecord& record = entry->record;
  switch (record.phase) {
    case Phase::kCreating:
      entry->busy = true;
      tasks_.Spawn(Discard(entry, absl::AbortedError("the daemon stopped while making it"),
                           /*recorded=*/true));
      return;
    case Phase::kEnding:
      entry->busy = true;
      tasks_.Spawn(End(entry));
      return;
    case Phase::kEnded:
      leases_.Retain(*entry);
      return;
    case Phase::kRunning:
      break;
  }
  const bool lapsed = record.expire_time <= Now() && !entry->pauses_at_expiry();
  // After a crash nobody knows when it was last used, so it gets the benefit of the doubt.
  if (!store_.stopped_cleanly()) leases_.Touch(*entry);
  if (record.expire_time <= Now() && !entry->pauses_at_expiry()) {
    entry->BeginEnding(LeaseEnding(record));
  }
  leases_.Track(*entry);
  tasks_.Spawn(Watch(std::move(entry), lapsed));
}

Task<> Supervisor::AttachInTurn(SandboxEntry& entry, bool lapsed) {
  AttachQueue& queue = attaches_[entry.record.backend];
  if (queue.under_way < kAttachesAtOnce) {
    ++queue.under_way;
  } else {
    Condition turn;
    queue.waiting.push_back(&turn);
    co_await turn.Wait();
  }
  if (entry.running()) co_await Attach(entry, lapsed);
  if (queue.waiting.empty()) {
    --queue.under_way;
  } else {
    queue.waiting.front()->NotifyAll();
    queue.waiting.pop_front();
  }
}

Task<> Supervisor::Attach(SandboxEntry& entry, bool lapsed) {
  const SandboxRecord& record = entry.record;
  auto attached = co_await entry.backend->Attach(record.id, record.spec, record.placement);
  if (attached.ok()) {
    // The last daemon may have died with it frozen for a snapshot, or halfway into a pause.
    const absl::Status set = co_await entry.backend->SetPaused(record.id, entry.paused());
    if (!set.ok()) {
      Log(LogLevel::kWarning, "sandbox could not be left as paused or running as it was stored",
          {{"sandbox", record.id}, {"error", set.message()}});
    }
    // Only now, so that no caller's pause overlaps that call.
    entry.sandbox = *std::move(attached);
    networks_.Enforce(entry);
    entry.changed.NotifyAll();
  } else {
    const Ending lost = {.reason = EndReason::kLost,
                         .message = absl::StrCat("it was lost while the daemon was down: ",
                                                 attached.status().message())};
    entry.BeginEnding(Explain(entry, lost, lapsed));
  }
}

std::shared_ptr<SandboxEntry> Supervisor::DestroyOrphan(Backend& backend, std::string id) {
  Log(LogLevel::kWarning, "destroying a sandbox that has no record", {{"sandbox", id}});
  auto orphan = std::make_shared<SandboxEntry>();
  orphan->record.id = std::move(id);
  orphan->backend = &backend;
  orphan->busy = true;
  tasks_.Spawn(Sweep(orphan, &sweeps_));
  return orphan;
}

const std::multiset<std::string>& Supervisor::PendingCreates(const std::string& backend) const {
  static const absl::NoDestructor<std::multiset<std::string>> none;
  const auto found = pending_creates_.find(backend);
  return found == pending_creates_.end() ? *none : found->second;
}

Task<> Supervisor::Live(std::shared_ptr<SandboxEntry> entry, AuditedAction action) {
  std::multiset<std::string>& pending = pending_creates_[entry->record.backend];
  const auto own = pending.insert(entry->record.tenant);
  const bool is_warm = entry->warm != nullptr;
  absl::Status status;
  if (is_warm) status = co_await AdoptWarmBox(*entry, leases_.Backstop(entry->record.lease.length));
  // A warm box is made already, and the next daemon destroys one that has no record.
  bool recorded = false;
  if (status.ok() && (!entry->sandbox || entry->preparation)) {
    status = co_await store_.Commit({.put = entry->record});
    recorded = status.ok();
  }
  if (status.ok()) status = co_await Place(*entry);
  // A preparation may be long, and must not keep others from being made.
  pending.erase(own);
  if (status.ok() && entry->preparation) status = co_await Prepare(*entry, leases_, store_);
  entry->preparation.reset();
  entry->warm.reset();
  if (status.ok()) status = co_await HandOut(*entry);
  action.Finish(status);
  if (!recorded && !is_warm) {
    entry->create_failure = std::move(status);
    entry->uses.clear();
    index_.Remove(*entry);
    entry->SetBusy(false);
  } else if (!status.ok()) {
    tasks_.Spawn(Discard(entry, std::move(status), recorded));
  } else {
    entry->SetBusy(false);
    Log(LogLevel::kInfo, "sandbox created",
        {{"sandbox", entry->record.id}, {"backend", entry->record.backend}});
    tasks_.Spawn(Watch(entry, /*lapsed=*/false));
  }
}

Task<absl::Status> Supervisor::Place(SandboxEntry& entry) {
  SandboxRecord& record = entry.record;
  if (!entry.sandbox) {
    SandboxSpec spec = record.spec;
    spec.environment = EnvironmentOf(entry);
    const std::chrono::nanoseconds backstop = leases_.Backstop(record.lease.length);
    auto made = co_await entry.backend->Create(record.id, std::move(spec), backstop);
    if (!made.ok()) co_return WithReason(made.status());
    entry.sandbox = *std::move(made);
  }
  record.placement = entry.sandbox->placement();
  entry.placed = true;
  networks_.Enforce(entry);
  co_return WithReason(co_await entry.network.UntilTold());
}

// Starts the lease, and lets callers see the sandbox.
Task<absl::Status> Supervisor::HandOut(SandboxEntry& entry) {
  SandboxRecord& record = entry.record;
  const Time now = Now();
  record.expire_time = now + record.lease.length;
  if (now - record.create_time > kSlowCreate) leases_.SetBackstop(entry);

  Change change = {.put = record, .event = entry.MakeEvent(EventType::kCreated)};
  change.put->phase = Phase::kRunning;
  if (!record.request.id.empty()) {
    change.request = {
        .tenant = record.tenant, .key = record.request, .sandbox_id = record.id, .time = now};
  }
  CO_RETURN_IF_ERROR(co_await store_.Commit(std::move(change)));
  record.phase = Phase::kRunning;
  if (entry.pauses_at_expiry()) leases_.SetBackstop(entry);
  leases_.Track(entry);
  co_return absl::OkStatus();
}

Task<> Supervisor::Watch(std::shared_ptr<SandboxEntry> entry, bool lapsed) {
  CurrentTaskTag() = TaskTag::kNone;  // It no longer works for the create.
  const Time start = Now();
  while (entry->running() && entry->backend == nullptr) co_await entry->changed.Wait();
  if (entry->running() && !entry->sandbox) {
    co_await AttachInTurn(*entry, lapsed);
    leases_.SetBackstop(*entry);
    if (entry->running()) leases_.Track(*entry);
  }
  if (entry->running()) {
    const auto found = co_await Until(entry->UntilNotRunning(), entry->sandbox->AwaitEnding());
    if (found)
      entry->BeginEnding(Explain(*entry, *found, lapsed && Now() - start < kFoundDeadWithin));
  }
  CurrentTaskTag() = entry->ended_under;
  CountEnding(entry->record.backend, entry->record.ending.reason);
  entry->network.Disconnect();
  audit_.Note({.action = "sandbox.end",
               .caller = entry->ended_by,
               .tenant = entry->record.tenant,
               .sandbox = &entry->facts,
               .outcome = kSucceeded,
               .details = {{"cause", entry->record.ending.message}}});
  // Variables, native options and the handle may hold secrets, and nothing needs them any more.
  entry->record.spec.environment.clear();
  entry->record.spec.native.clear();
  entry->record.placement.handle.clear();
  co_await store_.CommitEventually({.put = entry->record});
  co_await End(entry);
}

Task<> Supervisor::End(std::shared_ptr<SandboxEntry> entry) {
  SandboxRecord& record = entry->record;
  const bool out_of_reach = entry->backend == nullptr;
  co_await DestroyPersistently(*entry);
  const bool deleted = record.ending.reason == EndReason::kDeleted;
  Change change = {.event = entry->MakeEvent(EventType::kEnded)};
  if (deleted) {
    change.erase = {record.id};
  } else {
    change.put.emplace(record).phase = Phase::kEnded;
  }
  co_await store_.CommitEventually(std::move(change));
  if (out_of_reach && entry->backend != nullptr) DestroyOrphan(*entry->backend, record.id);
  record.phase = Phase::kEnded;
  if (deleted) {
    index_.Remove(*entry);
  } else {
    leases_.Retain(*entry);
  }
  entry->SetBusy(false);
  Log(LogLevel::kInfo, "sandbox ended", {{"sandbox", record.id}, {"cause", record.ending.message}});
}

Task<> Supervisor::Discard(std::shared_ptr<SandboxEntry> entry, absl::Status cause, bool recorded) {
  Log(LogLevel::kWarning, "sandbox could not be created",
      {{"sandbox", entry->record.id}, {"error", cause.message()}});
  entry->create_failure = std::move(cause);
  index_.ReleaseRequest(*entry);
  if (entry->placed || ReasonOf(entry->create_failure) != Reason::kBackendUnavailable) {
    co_await DestroyPersistently(*entry);
  } else {
    // An outage must not use up quotas. Beyond the bound, what was made waits for the next start.
    if (sweeps_ < kMaxSweeps) DestroyOrphan(*entry->backend, entry->record.id);
    entry->uses.clear();
  }
  Change change = {.erase = {entry->record.id}};
  if (recorded) co_await store_.CommitEventually(std::move(change));
  index_.Remove(*entry);
  entry->SetBusy(false);
}

}  // namespace sandboxd

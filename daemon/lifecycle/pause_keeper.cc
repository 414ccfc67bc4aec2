#include "daemon/lifecycle/pause_keeper.h"

#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/audit/noted_first.h"
#include "daemon/core/error.h"
#include "daemon/lifecycle/sandbox_use.h"
#include "daemon/store/uncancelled.h"
#include "daemon/telemetry/backend_operation.h"
#include "daemon/telemetry/log.h"

namespace sandboxd {
namespace {

Task<> AwaitTurn(SandboxEntry& entry) {
  while (entry.updating || entry.copying) co_await entry.updated.Wait();
}

// Goes on past a failure, since each that is left frozen would hang.
Task<> ThawEach(std::vector<std::shared_ptr<SandboxEntry>> entries) {
  for (const auto& entry : entries) {
    const absl::Status thawed = co_await entry->backend->SetPaused(entry->record.id, false);
    if (thawed.ok() || !entry->running()) continue;
    Log(LogLevel::kError, "a sandbox could not be thawed after a backup; pause and resume it",
        {{"sandbox", entry->record.id}, {"error", thawed.message()}});
  }
}

}  // namespace

Task<absl::Status> PauseKeeper::Set(std::shared_ptr<SandboxEntry> entry, Pause pause,
                                    std::string caller) {
  co_await AwaitTurn(*entry);
  co_return co_await Uncancelled(tasks_, SetInTurn(std::move(entry), pause, std::move(caller)));
}

void PauseKeeper::PauseIdle(SandboxEntry& entry) {
  if (!entry.copying) tasks_.Spawn(PauseNow(entry.shared_from_this()));
}

void PauseKeeper::Wake(SandboxEntry& entry) {
  if (!std::exchange(entry.waking, true)) tasks_.Spawn(WakeInTurn(entry.shared_from_this()));
}

Task<absl::StatusOr<AssetView>> PauseKeeper::Snapshot(std::shared_ptr<SandboxEntry> entry,
                                                      Asset snapshot, std::string caller,
                                                      size_t at_once) {
  const std::pair share(entry->record.tenant, entry->record.backend);
  co_await AwaitTurn(*entry);
  while (entry->running() && copies_.count(share) >= at_once) {
    co_await Until(entry->UntilNotRunning(), NextNotification(copy_ended_));
    co_await AwaitTurn(*entry);
  }
  co_return co_await Uncancelled(
      tasks_, SnapshotInTurn(std::move(entry), std::move(snapshot), std::move(caller)));
}

Task<absl::Status> PauseKeeper::WhileStill(std::vector<std::shared_ptr<SandboxEntry>> entries,
                                           Task<absl::Status> work) {
  for (const auto& entry : entries) {
    co_await AwaitTurn(*entry);
    entry->copying = true;
    leases_.SetBackstop(*entry);
  }
  absl::Status status;
  std::vector<std::shared_ptr<SandboxEntry>> frozen;
  for (const auto& entry : entries) {
    if (!status.ok() || !entry->running() || entry->paused()) continue;
    frozen.push_back(entry);
    const absl::Status paused = co_await entry->backend->SetPaused(entry->record.id, true);
    if (entry->running()) status = paused;
  }
  if (status.ok()) status = co_await work;
  co_await ThawEach(std::move(frozen));
  for (const auto& entry : entries) {
    entry->copying = false;
    leases_.SetBackstop(*entry);
    entry->updated.NotifyAll();
  }
  co_return status;
}

Task<absl::Status> PauseKeeper::SetInTurn(std::shared_ptr<SandboxEntry> entry, Pause pause,
                                          std::string caller) {
  if (!entry->running()) co_return entry->EndedError();
  if (entry->record.pause == pause) co_return absl::OkStatus();
  const absl::Status switched = co_await entry->Update(Switch(*entry, pause, caller));
  co_return entry->running() ? switched : entry->EndedError();
}

// If the daemon dies halfway, the next one makes the sandbox as the store says.
Task<absl::Status> PauseKeeper::Switch(SandboxEntry& entry, Pause pause,
                                       const std::string& caller) {
  SandboxRecord& record = entry.record;
  const Pause before = record.pause;
  const bool pausing = pause != Pause::kNone;
  // From here on, no new call may take it for running.
  if (pausing) record.pause = pause;
  absl::Status status = co_await entry.backend->SetPaused(record.id, pausing);
  Change change = {.put = record};
  change.put->pause = pause;
  const Time expire_time = change.put->expire_time =
      record.lease.kind == LeaseKind::kFixed ? record.expire_time
                                             : Now() + leases_.LengthOf(record.lease, pausing);
  if (pausing != (before != Pause::kNone)) {
    change.event = entry.MakeEvent(pausing ? EventType::kPaused : EventType::kResumed);
  }
  if (status.ok() && entry.running()) {
    std::vector<AuditRecord> records = {{.action = pausing ? "sandbox.pause" : "sandbox.resume",
                                         .caller = caller,
                                         .tenant = record.tenant,
                                         .sandbox = &entry.facts}};
    status = co_await NotedFirst(audit_, std::move(records), store_.Commit(std::move(change)));
  }
  if (!entry.running()) {
    // Or it might not die.
    (co_await entry.backend->SetPaused(record.id, false)).IgnoreError();
    co_return entry.EndedError();
  }
  if (!status.ok()) {
    (co_await entry.backend->SetPaused(record.id, before != Pause::kNone)).IgnoreError();
    record.pause = before;
    leases_.SetBackstop(entry);
    co_return status;
  }
  record.pause = pause;
  record.expire_time = expire_time;
  leases_.SetBackstop(entry);
  leases_.Track(entry);
  co_return absl::OkStatus();
}

Task<> PauseKeeper::PauseNow(std::shared_ptr<SandboxEntry> entry) {
  const std::string caller = "daemon";
  const absl::Status paused = co_await SetInTurn(entry, Pause::kIdle, caller);
  if (paused.ok() || !entry->running()) co_return;
  Log(LogLevel::kWarning, "an idle sandbox could not be paused, and will be tried again",
      {{"sandbox", entry->record.id}, {"error", paused.message()}});
  leases_.Touch(*entry);
}

Task<> PauseKeeper::WakeInTurn(std::shared_ptr<SandboxEntry> entry) {
  const std::string caller = "daemon";
  co_await AwaitTurn(*entry);
  if (entry->record.pause == Pause::kAsked) {
    entry->wake_failure = entry->PausedError();
  } else {
    entry->wake_failure = co_await SetInTurn(entry, Pause::kNone, caller);
  }
  entry->waking = false;
  entry->updated.NotifyAll();
}

Task<absl::StatusOr<AssetView>> PauseKeeper::SnapshotInTurn(std::shared_ptr<SandboxEntry> entry,
                                                            Asset snapshot, std::string caller) {
  const SandboxRecord& record = entry->record;
  for (const auto& [age, earlier] : catalog_.All(AssetKind::kSnapshot, record.tenant)) {
    if (snapshot.request.id.empty() || earlier->request.id != snapshot.request.id) continue;
    if (earlier->request.fingerprint == snapshot.request.fingerprint) co_return earlier;
    co_return Error(Reason::kRequestIdReused, "request_id ", Quoted(snapshot.request.id),
                    " was already used for a different snapshot; give each request its own id");
  }
  if (!entry->running()) co_return entry->EndedError();
  snapshot.kind = AssetKind::kSnapshot;
  snapshot.tenant = record.tenant;
  snapshot.backend = record.backend;
  snapshot.sandbox_id = record.id;
  snapshot.image = record.spec.image;
  snapshot.user = record.spec.user;
  snapshot.working_directory = record.spec.working_directory;
  CO_RETURN_IF_ERROR(catalog_.CheckRoom(snapshot));
  const AuditRecord intent = {.action = "snapshot.create",
                              .caller = caller,
                              .tenant = record.tenant,
                              .sandbox = &entry->facts,
                              .details = {{"name", snapshot.name}}};
  CO_ASSIGN_OR_RETURN(AuditedAction action, AuditedAction::Begin(audit_, intent));
  entry->copying = true;
  const auto counted = copies_.emplace(record.tenant, record.backend);
  absl::StatusOr<AssetView> made = co_await Copy(*entry, std::move(snapshot));
  copies_.erase(counted);
  copy_ended_.NotifyAll();
  entry->copying = false;
  leases_.SetBackstop(*entry);
  entry->updated.NotifyAll();
  catalog_.CollectSoon();
  action.Finish(made.status(), {{"id", made.ok() ? (*made)->id : ""}});
  co_return made;
}

Task<absl::StatusOr<AssetView>> PauseKeeper::Copy(SandboxEntry& entry, Asset snapshot) {
  const SandboxUse use(entry, leases_, Activity::kThroughout);
  leases_.SetBackstop(entry);
  absl::StatusOr<NewSnapshot> copied = co_await ObserveBackend(
      entry.record.backend, "snapshot",
      entry.backend->storage()->Snapshot(entry.record.id, entry.record.spec));
  // Its files may have been going while they were copied.
  if (!entry.running()) co_return entry.EndedError();
  CO_RETURN_IF_ERROR(copied);
  snapshot.contents = std::move(copied->contents);
  snapshot.skipped = std::move(copied->skipped);
  snapshot.skipped_count = copied->skipped_count;
  co_return co_await catalog_.Add(std::move(snapshot));
}

}  // namespace sandboxd

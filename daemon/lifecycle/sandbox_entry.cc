#include "daemon/lifecycle/sandbox_entry.h"

#include <algorithm>

#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxEndMessageBytes = 1024;

}  // namespace

SandboxFacts FactsOf(const SandboxRecord& record) {
  return {.id = record.id,
          .tenant = record.tenant,
          .creator = record.creator,
          .accountable = record.accountable,
          .backend = record.backend,
          .tier = record.tier,
          .labels = record.labels};
}

void SandboxEntry::BeginEnding(const Ending& ending) {
  if (!running()) return;
  record.phase = Phase::kEnding;
  // The message may quote what the sandbox sent.
  record.ending = {.reason = ending.reason,
                   .message = Printable(ending.message.substr(0, kMaxEndMessageBytes))};
  record.end_time = Now();
  ended_under = CurrentTaskTag();
  SetBusy(true);
}

absl::Status SandboxEntry::EndedError() const {
  return Error(Reason::kSandboxEnded, "sandbox ", record.id, " has ended: ", record.ending.message);
}

absl::Status SandboxEntry::PausedError() const {
  return Error(Reason::kSandboxPaused, "sandbox ", record.id, " is paused; resume it first");
}

Event SandboxEntry::MakeEvent(EventType type) const {
  Event event = {.type = type,
                 .time = Now(),
                 .sandbox_id = record.id,
                 .tenant = record.tenant,
                 .labels = record.labels};
  if (type == EventType::kCreated) event.allotment = {record.backend, record.spec.resources};
  if (type == EventType::kEnded) {
    event.ending = record.ending;
    // A daemon that was down learns late of the end of a lease.
    const bool lapsed = record.ending.reason == EndReason::kLeaseExpired;
    event.held_until = lapsed ? std::min(record.end_time, record.expire_time) : record.end_time;
  }
  return event;
}

Task<absl::Status> SandboxEntry::Update(Task<absl::Status> commit) {
  updating = true;
  const absl::Status stored = co_await commit;
  updating = false;
  updated.NotifyAll();
  co_return !stored.ok() || running() ? stored : EndedError();
}

Task<> SandboxEntry::UntilBusy() {
  while (!busy) co_await changed.Wait();
}

Task<> SandboxEntry::UntilSettled() {
  while (busy) co_await changed.Wait();
}

Task<absl::Status> SandboxEntry::UntilAwake() {
  while (waking) co_await updated.Wait();
  co_return wake_failure;
}

Task<> SandboxEntry::UntilNotRunning() {
  while (running()) co_await changed.Wait();
}

}  // namespace sandboxd

#ifndef DAEMON_LIFECYCLE_SANDBOX_ENTRY_H_
#define DAEMON_LIFECYCLE_SANDBOX_ENTRY_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_tag.h"
#include "daemon/core/backend.h"
#include "daemon/lifecycle/network_link.h"
#include "daemon/lifecycle/warm_box.h"
#include "daemon/store/records.h"

namespace sandboxd {

class Preparation;

SandboxFacts FactsOf(const SandboxRecord& record);

// One sandbox as the running daemon sees it. Whoever waits on it holds a shared_ptr to it.
struct SandboxEntry : std::enable_shared_from_this<SandboxEntry> {
  SandboxEntry() = default;
  explicit SandboxEntry(SandboxRecord stored) : record(std::move(stored)), facts(FactsOf(record)) {}

  bool running() const { return record.phase == Phase::kRunning; }
  bool paused() const { return record.pause != Pause::kNone; }
  bool holds_name() const {
    return running() || (record.phase == Phase::kCreating && create_failure.ok());
  }
  bool lease_follows_use() const {
    return running() && !paused() && record.lease.kind != LeaseKind::kFixed;
  }
  bool kept_alive_by_use() const { return users > 0 && lease_follows_use(); }
  bool pauses_at_expiry() const {
    return record.lease.kind == LeaseKind::kPauseWhenIdle && lease_follows_use();
  }

  // When it will end if no further call uses it.
  Time ExpireTime(Time now) const {
    return kept_alive_by_use() ? now + record.lease.length : record.expire_time;
  }

  // Fails calls from now on, and has the supervisor destroy it. Does nothing unless it is running.
  void BeginEnding(const Ending& ending);

  // Has its preparation, if that is not over, fail with `cause`.
  void StopPreparing(absl::Status cause) {
    stop_preparing = std::move(cause);
    changed.NotifyAll();
  }

  // kSandboxEnded, with the cause.
  absl::Status EndedError() const;
  absl::Status PausedError() const;

  Event MakeEvent(EventType type) const;

  void SetBusy(bool value) {
    busy = value;
    changed.NotifyAll();
  }

  // Sets `updating` during `commit`. Fails if that does, or if the sandbox has ended meanwhile.
  Task<absl::Status> Update(Task<absl::Status> commit);

  Task<> UntilBusy();
  Task<> UntilSettled();
  Task<> UntilNotRunning();
  Task<absl::Status> UntilAwake();

  SandboxRecord record;
  SandboxFacts facts;
  Backend* backend = nullptr;        // Null if that is switched off or unavailable.
  std::shared_ptr<Sandbox> sandbox;  // While it runs on an available backend.
  NetworkLink network;
  std::vector<std::shared_ptr<const Asset>> uses;  // Until it is destroyed.

  // An attempt to make or destroy it is due, or under way.
  bool busy = false;
  absl::Status create_failure;
  absl::Status destroy_failure;  // Of the last attempt.
  Condition changed;             // Follows `backend`, an attach, and `busy`, which a phase sets.

  // While it is being made. `changed` also follows the first two.
  int waiting_creates = 0;
  absl::Status stop_preparing;
  std::shared_ptr<Preparation> preparation;
  std::string last_refusal;
  std::unique_ptr<WarmClaim> warm;
  bool routed = false;  // Its backend was chosen for it, among several.
  bool placed = false;

  std::string ended_by = "daemon";       // Or the caller that deleted it.
  TaskTag ended_under = TaskTag::kNone;  // That of the task that called BeginEnding.

  // A renewal, a network or a pause is being stored. Each writes the whole record, so they take
  // turns.
  bool updating = false;
  bool copying = false;  // For a snapshot or a backup.
  bool waking = false;   // From a pause for being idle.
  absl::Status wake_failure;
  Condition updated;  // Follows these three.

  int users = 0;
  bool lease_moved = false;  // Since the store and the backstop were told.
  std::optional<Time> review_time;
};

}  // namespace sandboxd

#endif  // DAEMON_LIFECYCLE_SANDBOX_ENTRY_H_

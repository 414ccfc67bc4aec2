#include "backends/hosted/hosted_guest.h"

#include <algorithm>
#include <utility>

#include "backends/guest/client/remote_call.h"
#include "backends/hosted/api.h"
#include "daemon/core/error.h"
#include "daemon/telemetry/log.h"

namespace sandboxd::hosted {
namespace {

constexpr std::chrono::minutes kLeastBackstopAfterPause{1};

}  // namespace

HostedGuest::HostedGuest(std::shared_ptr<Site> site, std::unique_ptr<GuestSandbox> guest,
                         Succession succession, std::optional<Told> told)
    : site_(std::move(site)),
      guest_(std::move(guest)),
      link_(guest_->link()),
      succession_(std::move(succession)),
      network_(*site_, link_, guest_->network(), /*is_new=*/told.has_value()),
      expiry_(*site_, told ? std::optional(told->expiry) : std::nullopt),
      guests_backstop_(told ? std::optional(told->backstop) : std::nullopt),
      is_attaching_(!told) {}

void HostedGuest::SetBackstop(std::chrono::nanoseconds remaining) {
  backstop_ = Clock::now() + remaining;
  expiry_.Follow(*backstop_);
  const Clock::time_point latest = *backstop_ + kBackstopSlack;
  if (site_->may_be_paused || (guests_backstop_ >= backstop_ && guests_backstop_ <= latest)) return;
  guests_backstop_ = latest;
  guest_->SetBackstop(remaining + kBackstopSlack);
}

Task<absl::Status> HostedGuest::SetPaused(bool paused) {
  if (!std::exchange(is_attaching_, false)) {
    Task<absl::Status> switching = paused ? Pause() : Resume();
    co_return co_await switching;
  }
  // The daemon's start waits for this. It stores a pause only once that is complete.
  site_->may_be_paused = paused;
  SetFrozen(succession_.is_due() || (paused && !site_->config.traits.pause_stops));
  if (paused && site_->frozen) confirming_.Spawn(ConfirmPause());
  const Capabilities& capabilities = site_->config.traits.capabilities;
  if (!paused && (capabilities.contains(Capability::kPause) ||
                  capabilities.contains(Capability::kSnapshots))) {
    StartReleasing();
  }
  co_return absl::OkStatus();
}

// The last daemon may have died with it woken for a snapshot, and it would then expire.
Task<> HostedGuest::ConfirmPause() {
  const absl::StatusOr<Inspection> found = co_await site_->machine->Inspect();
  if (found.ok() && found->state == State::kRunning)
    (co_await site_->machine->Pause()).IgnoreError();
}

Task<absl::Status> HostedGuest::Pause() {
  site_->may_be_paused = true;
  releasing_.Cancel();
  if (!site_->frozen) {
    guests_backstop_.reset();
    guest_->SetBackstop(kBackstopWhilePaused);
    // Its answer also says that it has the backstop.
    CO_RETURN_IF_ERROR(co_await Hold());
    if (site_->config.traits.pause_stops) {
      CO_ASSIGN_OR_RETURN(const bool may_stop, co_await succession_.Prepare(link_));
      if (!may_stop) co_return absl::OkStatus();
    }
    SetFrozen(true);
  }
  co_return co_await site_->machine->Pause();
}

Task<absl::Status> HostedGuest::Resume() {
  if (!site_->may_be_paused) co_return absl::OkStatus();
  co_await confirming_.Join();
  if (site_->frozen) CO_RETURN_IF_ERROR(co_await Thaw());
  site_->may_be_paused = false;
  const Clock::duration left = backstop_ ? *backstop_ - Clock::now() : Clock::duration(0);
  guest_->SetBackstop(std::max<Clock::duration>(left, kLeastBackstopAfterPause));
  StartReleasing();
  co_await WithTimeout(site_->config.timeout, releasing_.Join());
  co_return absl::OkStatus();
}

Task<absl::Status> HostedGuest::Thaw() {
  absl::Status status = co_await site_->machine->Resume(ResumedLifetime(site_->config));
  if (status.ok() && succession_.is_due()) {
    status = co_await succession_.Start(link_);
    guests_backstop_.reset();
    network_.Doubt();
  }
  if (status.ok()) {
    SetFrozen(false);
    expiry_.Doubt();
  } else if (const auto found = co_await site_->machine->Inspect();
             found.ok() && found->state == State::kGone) {
    SetFrozen(false);  // The next dial ends it.
  }
  co_return status;
}

Task<absl::StatusOr<std::string>> HostedGuest::Snapshot(std::string name) {
  co_await confirming_.Join();
  releasing_.Cancel();
  const absl::Status ready = co_await ReadyForSnapshot();
  absl::StatusOr<std::string> made = std::string();
  if (ready.ok()) made = co_await site_->machine->Snapshot(std::move(name));
  absl::Status paused;
  if (!site_->may_be_paused) {
    StartReleasing();
    if (ready.ok()) co_await WithTimeout(site_->config.timeout, releasing_.Join());
  } else if (site_->frozen) {
    paused = co_await site_->machine->Pause();
  }
  CO_RETURN_IF_ERROR(ready);
  CO_RETURN_IF_ERROR(paused);
  co_return made;
}

Task<absl::Status> HostedGuest::ReadyForSnapshot() {
  const Config& config = site_->config;
  // Its commands stay stopped meanwhile.
  if (site_->frozen) {
    co_return co_await site_->machine->Resume(LifetimeFor(config, config.create_timeout));
  }
  CO_RETURN_IF_ERROR(co_await Hold());
  if (!config.traits.snapshot_stops) co_return absl::OkStatus();
  CO_ASSIGN_OR_RETURN(const bool may_stop, co_await succession_.Prepare(link_));
  if (!may_stop) {
    co_return Error(
        Reason::kCapabilityMissing, config.traits.title,
        " lacks LIVE_SNAPSHOTS: it stops a sandbox to take one, which would end the processes that "
        "run in it; end its commands, background jobs and code contexts first");
  }
  SetFrozen(true);
  co_return absl::OkStatus();
}

void HostedGuest::NoteGone() {
  releasing_.Cancel();
  SetFrozen(false);
}

void HostedGuest::SetFrozen(bool frozen) {
  site_->frozen = frozen;
  if (frozen) ++site_->freezes;
  site_->changed.NotifyAll();
}

Task<absl::Status> HostedGuest::Hold() {
  HoldCall call;
  call.held = true;
  const auto held = co_await WithTimeout(site_->config.timeout, CallGuest(link_, call));
  co_return held.value_or(Error(Reason::kSandboxUnreachable, "its guest does not answer"));
}

void HostedGuest::StartReleasing() {
  releasing_.Cancel();
  releasing_.Spawn(KeepReleasing());
}

Task<> HostedGuest::KeepReleasing() {
  for (int attempt = 1; site_->frozen; ++attempt) {
    const absl::Status thawed = co_await Thaw();
    if (thawed.ok()) break;
    Log(LogLevel::kWarning, "the sandbox could not be started again, which will be tried again",
        {{"sandbox", site_->id}, {"error", thawed.message()}});
    co_await Sleep(Backoff(attempt));
  }
  // A policy that was narrowed during a pause comes first.
  co_await network_.AwaitSettled();
  const HoldCall call;
  for (int attempt = 1;; ++attempt) {
    const absl::Status released = co_await CallGuest(link_, call);
    if (ReasonOf(released) != Reason::kSandboxUnreachable) break;
    co_await Sleep(Backoff(attempt));
  }
  for (int attempt = 1; succession_.is_due(); ++attempt) {
    if (const absl::Status done = co_await succession_.Finish(); !done.ok()) {
      co_await Sleep(Backoff(attempt));
    }
  }
}

}  // namespace sandboxd::hosted

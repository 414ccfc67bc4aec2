#include "backends/hosted/hosted_guest.h"

#include <algorithm>
#include <utility>

#include "backends/guest/client/link_of.h"
#include "backends/guest/client/remote_call.h"
#include "backends/hosted/api.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

// The guest's clock may run on, so it would wake past its backstop, and exit.
constexpr std::chrono::years kBackstopWhilePaused{10};
constexpr std::chrono::minutes kLeastBackstopAfterPause{1};

}  // namespace

HostedGuest::HostedGuest(std::shared_ptr<Site> site, std::unique_ptr<Sandbox> guest,
                         std::optional<Told> told)
    : site_(std::move(site)),
      guest_(std::move(guest)),
      link_(LinkOf(*guest_)),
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
  SetFrozen(paused);
  if (paused) confirming_.Spawn(ConfirmPause());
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
  if (!site_->frozen) {
    site_->may_be_paused = true;
    guests_backstop_.reset();
    guest_->SetBackstop(kBackstopWhilePaused);
    // Its answer also says that it has the backstop.
    CO_RETURN_IF_ERROR(co_await Hold());
    SetFrozen(true);
  }
  co_return co_await site_->machine->Pause();
}

Task<absl::Status> HostedGuest::Resume() {
  if (!site_->may_be_paused) co_return absl::OkStatus();
  co_await confirming_.Join();
  if (site_->frozen) {
    CO_RETURN_IF_ERROR(co_await site_->machine->Resume(ResumedLifetime(site_->config)));
  }
  site_->may_be_paused = false;
  SetFrozen(false);
  expiry_.Doubt();
  const Clock::duration left = backstop_ ? *backstop_ - Clock::now() : Clock::duration(0);
  guest_->SetBackstop(std::max<Clock::duration>(left, kLeastBackstopAfterPause));
  StartReleasing();
  co_await WithTimeout(site_->config.timeout, releasing_.Join());
  co_return absl::OkStatus();
}

Task<absl::StatusOr<std::string>> HostedGuest::Snapshot(std::string name) {
  if (site_->frozen) {
    co_await confirming_.Join();
    // Its commands stay stopped meanwhile.
    absl::StatusOr<std::string> made = std::string();
    const absl::Status woken =
        co_await site_->machine->Resume(LifetimeFor(site_->config, site_->config.create_timeout));
    if (woken.ok()) made = co_await site_->machine->Snapshot(std::move(name));
    const absl::Status paused = co_await site_->machine->Pause();
    CO_RETURN_IF_ERROR(woken);
    CO_RETURN_IF_ERROR(paused);
    co_return made;
  }
  const absl::Status held = co_await Hold();
  absl::StatusOr<std::string> made = std::string();
  if (held.ok()) made = co_await site_->machine->Snapshot(std::move(name));
  StartReleasing();
  CO_RETURN_IF_ERROR(held);
  co_await WithTimeout(site_->config.timeout, releasing_.Join());
  co_return made;
}

void HostedGuest::SetFrozen(bool frozen) {
  site_->frozen = frozen;
  if (frozen) ++site_->freezes;
  site_->changed.NotifyAll();
}

Task<absl::Status> HostedGuest::Hold() {
  releasing_.Cancel();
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
  // A policy that was narrowed during a pause comes first.
  co_await network_.AwaitSettled();
  const HoldCall call;
  for (int attempt = 1;; ++attempt) {
    const absl::Status released = co_await CallGuest(link_, call);
    if (ReasonOf(released) != Reason::kSandboxUnreachable) co_return;
    co_await Sleep(Backoff(attempt));
  }
}

}  // namespace sandboxd::hosted

#include "backends/hosted/hosted_box.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/hosted/errors.h"
#include "backends/hosted/expiry_keeper.h"
#include "backends/hosted/launch.h"
#include "base/async/task_group.h"
#include "daemon/core/error.h"

namespace sandboxd::hosted {
namespace {

constexpr std::chrono::minutes kLookAtPausedEvery{5};

class HostedBox : public Box {
 public:
  HostedBox(std::shared_ptr<Site> site, std::unique_ptr<Channel> launched)
      : site_(std::move(site)), launched_(std::move(launched)) {}

  Task<absl::StatusOr<std::unique_ptr<Channel>>> Dial() override {
    if (launched_) co_return std::move(launched_);
    // A daemon that has just started says whether it is paused before it next waits.
    co_await Yield();
    co_await WithTimeout(kLookAtPausedEvery, site_->AwaitThaw());
    absl::Status failure = Error(Reason::kSandboxUnreachable, "it is paused");
    if (!site_->frozen) {
      auto linked = co_await Until(AwaitFreeze(), Relink(site_));
      if (!linked) co_return failure;
      if (linked->ok()) co_return std::move((*linked)->channel);
      failure = linked->status();
    }
    const absl::StatusOr<Inspection> found = co_await site_->machine->Inspect();
    if (RefusalOf(found.status()) == kNotFound || (found.ok() && found->state == State::kGone)) {
      why_gone_ = found.ok() ? site_->config.Scrub(found->detail) : "";
      co_return Error(Reason::kSandboxEnded, "it is gone");
    }
    // The last daemon died halfway into a pause, or somebody else has paused it.
    if (found.ok() && found->state == State::kPaused && !site_->may_be_paused && !site_->frozen) {
      (co_await site_->machine->Resume(ResumedLifetime(site_->config))).IgnoreError();
    }
    co_return failure;
  }

  Task<Ending> ExplainEnd(Ending guess) override {
    const auto limit = site_->life_limit();
    if (limit && std::chrono::system_clock::now() >= *limit) co_return Lapse();
    if (!why_gone_) co_return guess;
    co_return Ending{EndReason::kLost,
                     absl::StrCat(site_->config.traits.title,
                                  " no longer has it: it expired there, or was stopped or removed",
                                  why_gone_->empty() ? "" : " (" + *why_gone_ + ")")};
  }

  Task<absl::StatusOr<Usage>> MeasureUsage(Usage reported) override { co_return reported; }

  bool HasOwnNetwork() const override { return true; }
  bool IsFrozen() const override { return site_->frozen; }

  Task<Ending> AwaitEviction() override {
    if (!site_->deadline) co_return co_await Box::AwaitEviction();
    co_await Sleep(std::max<std::chrono::nanoseconds>(
        *site_->deadline - std::chrono::system_clock::now(), std::chrono::seconds(0)));
    co_return Lapse();
  }

 private:
  Task<> AwaitFreeze() {
    while (!site_->frozen) co_await site_->changed.Wait();
  }

  Ending Lapse() const {
    return {EndReason::kLeaseExpired,
            absl::StrCat("its lease ended at the backend's `max_lifetime`, since ",
                         site_->config.traits.title, " cannot extend its life further")};
  }

  const std::shared_ptr<Site> site_;
  std::unique_ptr<Channel> launched_;
  std::optional<std::string> why_gone_;  // Set once the provider has said that it is.
};

}  // namespace

std::unique_ptr<Box> MakeHostedBox(std::shared_ptr<Site> site, std::unique_ptr<Channel> launched) {
  return std::make_unique<HostedBox>(std::move(site), std::move(launched));
}

}  // namespace sandboxd::hosted

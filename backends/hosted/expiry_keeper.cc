#include "backends/hosted/expiry_keeper.h"

#include <algorithm>

#include "daemon/telemetry/log.h"

namespace sandboxd::hosted {
namespace {

constexpr std::chrono::seconds kExpiryMargin{60};
constexpr std::chrono::seconds kSlowestExpiryRetry{60};

}  // namespace

std::chrono::seconds LifetimeFor(const Config& config, std::chrono::nanoseconds backstop) {
  if (config.traits.expiry != Expiry::kMovable) return config.traits.max_lifetime;
  return std::clamp(std::chrono::ceil<std::chrono::seconds>(backstop) + kExpiryMargin,
                    std::chrono::seconds(1), config.traits.max_lifetime);
}

std::chrono::seconds ResumedLifetime(const Config& config) {
  return LifetimeFor(config, std::chrono::minutes(4));
}

ExpiryKeeper::ExpiryKeeper(Site& site, std::optional<Clock::time_point> expiry)
    : site_(site), expiry_(expiry) {
  if (site.config.traits.expiry == Expiry::kMovable) keeping_.Spawn(Keep());
}

void ExpiryKeeper::Follow(Clock::time_point backstop) {
  backstop_ = backstop;
  moved_.NotifyAll();
}

void ExpiryKeeper::Doubt() {
  expiry_.reset();
  moved_.NotifyAll();
}

Task<> ExpiryKeeper::Keep() {
  // A backstop beyond the most that may be asked for is approached in steps.
  const Clock::duration step = Clock::duration(site_.config.traits.max_lifetime) / 2;
  std::chrono::seconds retry{1};
  while (true) {
    while (!backstop_) co_await moved_.Wait();
    if (!site_.config.traits.expires_while_paused) co_await site_.AwaitThaw();
    const Clock::time_point now = Clock::now();
    const std::chrono::seconds lifetime = LifetimeFor(site_.config, *backstop_ - now);
    if (expiry_ && *expiry_ >= std::min(*backstop_, now + step) &&
        *expiry_ <= now + lifetime + kExpiryMargin) {
      const Clock::duration rest = *expiry_ < *backstop_ ? *expiry_ - step - now : step;
      co_await WithTimeout(rest, NextNotification(moved_));
      continue;
    }
    const uint64_t freezes = site_.freezes;
    const absl::Status set = co_await site_.machine->SetExpiry(lifetime);
    expiry_.reset();
    if (site_.freezes != freezes) continue;
    if (set.ok()) {
      expiry_ = now + lifetime;
      retry = std::chrono::seconds(1);
      continue;
    }
    Log(LogLevel::kWarning, "the provider's expiry could not be moved, and will be tried again",
        {{"sandbox", site_.id}, {"error", set.message()}});
    co_await Sleep(retry);
    retry = std::min(2 * retry, kSlowestExpiryRetry);
  }
}

}  // namespace sandboxd::hosted

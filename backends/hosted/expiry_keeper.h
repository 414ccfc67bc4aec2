#ifndef BACKENDS_HOSTED_EXPIRY_KEEPER_H_
#define BACKENDS_HOSTED_EXPIRY_KEEPER_H_

#include <chrono>
#include <optional>

#include "backends/hosted/site.h"
#include "base/async/task_group.h"

namespace sandboxd::hosted {

// What the provider is asked for, if the sandbox is to last for `backstop`.
std::chrono::seconds LifetimeFor(const Config& config, std::chrono::nanoseconds backstop);

// Enough for an ExpiryKeeper to take over after a pause.
std::chrono::seconds ResumedLifetime(const Config& config);

// Keeps the provider's own expiry a little after the backstop, with a call a minute at most for a
// sandbox in steady use.
class ExpiryKeeper {
 public:
  using Clock = std::chrono::steady_clock;

  // `expiry` is what the provider was last told, if that is known.
  ExpiryKeeper(Site& site, std::optional<Clock::time_point> expiry);

  void Follow(Clock::time_point backstop);

  // The provider's expiry may have changed.
  void Doubt();

 private:
  Task<> Keep();

  Site& site_;
  std::optional<Clock::time_point> expiry_;
  std::optional<Clock::time_point> backstop_;
  Condition moved_;
  TaskGroup keeping_;
};

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_EXPIRY_KEEPER_H_

#ifndef DAEMON_CORE_LIFE_LIMIT_H_
#define DAEMON_CORE_LIFE_LIMIT_H_

#include <chrono>
#include <optional>

#include "daemon/core/backend.h"

namespace sandboxd {

// A Sandbox whose backend may be unable to keep it beyond some time, whatever its lease says.
// AwaitEnding returns then.
class LifeLimited : public Sandbox {
 public:
  using Limit = std::optional<std::chrono::system_clock::time_point>;

  // Empty for any other sandbox, and for null.
  static Limit LimitOf(const Sandbox* sandbox) {
    const auto* const limited = dynamic_cast<const LifeLimited*>(sandbox);
    return limited == nullptr ? std::nullopt : limited->life_limit();
  }

  virtual Limit life_limit() const = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_LIFE_LIMIT_H_

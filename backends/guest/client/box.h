#ifndef BACKENDS_GUEST_CLIENT_BOX_H_
#define BACKENDS_GUEST_CLIENT_BOX_H_

#include <memory>

#include "absl/status/statusor.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/core/channel.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

// The place that a backend has made for a guest. Destroying this object leaves it running.
class Box {
 public:
  virtual ~Box() = default;

  // A new channel to the guest. kSandboxEnded means that the guest is gone for good; after any
  // other error the dial is tried again.
  virtual Task<absl::StatusOr<std::unique_ptr<Channel>>> Dial() = 0;

  // Says why the guest is gone, after Dial has found that it is. It must not take long.
  virtual Task<Ending> ExplainEnd(Ending guess) { co_return guess; }

  // Corrects and completes what the guest has reported with what the backend knows.
  virtual Task<absl::StatusOr<Usage>> MeasureUsage(Usage reported) = 0;

  // Whether its guest was given a trust_directory, and so can carry connections.
  virtual bool HasOwnNetwork() const { return false; }

  // Whether the backend has stopped the guest for a while, so that its silence means nothing.
  virtual bool IsHeld() const { return IsFrozen(); }

  // Whether it is held until further notice, so that nothing may wait for its guest.
  virtual bool IsFrozen() const { return false; }

  // Returns if the backend wants the sandbox ended. By default it never does.
  virtual Task<Ending> AwaitEviction() {
    Condition never;
    while (true) co_await never.Wait();
  }
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_BOX_H_

// Puts the guest into a provider's sandbox, and reaches it by `sandboxd-guest link`.

#ifndef BACKENDS_HOSTED_LAUNCH_H_
#define BACKENDS_HOSTED_LAUNCH_H_

#include <chrono>
#include <memory>

#include "absl/status/statusor.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/hosted/site.h"
#include "base/async/task.h"
#include "daemon/core/channel.h"

namespace sandboxd::hosted {

struct Linked {
  std::unique_ptr<Channel> channel;
  bool is_root = false;  // The guest's user.
};

// Waits for a new sandbox to run, and starts a guest that has yet to be given its config.
Task<absl::StatusOr<Linked>> Launch(std::shared_ptr<Site> site);

// For the guest that was just launched.
GuestConfig GuestConfigFor(const SandboxSpec& spec, const Traits& traits, const Linked& linked,
                           std::chrono::nanoseconds backstop);

// kSandboxEnded if the sandbox runs and its guest does not.
Task<absl::StatusOr<Linked>> Relink(std::shared_ptr<Site> site);

}  // namespace sandboxd::hosted

#endif  // BACKENDS_HOSTED_LAUNCH_H_

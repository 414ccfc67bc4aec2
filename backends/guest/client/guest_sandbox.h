// The Sandbox port for every backend that runs the guest.

#ifndef BACKENDS_GUEST_CLIENT_GUEST_SANDBOX_H_
#define BACKENDS_GUEST_CLIENT_GUEST_SANDBOX_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "backends/guest/client/box.h"
#include "backends/guest/protocol/guest_config.h"
#include "base/async/task.h"
#include "daemon/core/backend.h"

namespace sandboxd {

class GuestLink;

// While its box is frozen, its usage is the last that the guest reported, and a new backstop or
// network waits for the guest without holding up the caller.
class GuestSandbox : public Sandbox {
 public:
  // For a backend that makes calls of its own.
  virtual GuestLink& link() = 0;
};

// What follows from the request, with a fresh key. The backend adds what follows from its box.
GuestConfig NewGuestConfig(const SandboxSpec& spec, std::chrono::nanoseconds backstop);

// Waits for the guest that was just started with `key` to answer.
Task<absl::StatusOr<std::unique_ptr<GuestSandbox>>> MeetGuest(std::unique_ptr<Box> box,
                                                              std::string key,
                                                              std::string native_id);

// In place of MeetGuest, for a guest that runs and has nothing left to do that could fail. `config`
// has its boot id, and names no user and no working directory. Calls wait until it answers.
std::unique_ptr<GuestSandbox> ExpectGuest(std::unique_ptr<Box> box, const GuestConfig& config,
                                          Placement placement);

// As MeetGuest, for `sandboxd-guest serve`, which gets `config` by the first dial. That guest makes
// the workspace and the trust directory if they are missing, and has no cgroups of its own.
Task<absl::StatusOr<std::unique_ptr<GuestSandbox>>> ConfigureGuest(std::unique_ptr<Box> box,
                                                                   GuestConfig config,
                                                                   std::string native_id);

// Starts to redial the guest of an earlier daemon.
absl::StatusOr<std::unique_ptr<GuestSandbox>> RejoinGuest(std::unique_ptr<Box> box,
                                                          Placement placement);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_SANDBOX_H_

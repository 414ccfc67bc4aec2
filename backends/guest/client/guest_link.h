#ifndef BACKENDS_GUEST_CLIENT_GUEST_LINK_H_
#define BACKENDS_GUEST_CLIENT_GUEST_LINK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/guest/client/box.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/multiplexer.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/core/sandbox_values.h"

namespace sandboxd {

// Whether this daemon has started a guest, or an earlier one.
enum class GuestAge : uint8_t { kNew, kInherited };

// Keeps a channel to one guest open, and redials whenever it is lost, until the guest is gone.
class GuestLink {
 public:
  // `boot_id` is empty if the guest chooses it. Each dial begins with `setup` until
  // the guest has answered.
  GuestLink(Box& box, std::string key, std::string boot_id, std::string setup, GuestAge age);

  // Waits a bounded time for a channel.
  Task<absl::StatusOr<std::shared_ptr<Multiplexer>>> Connect();

  // For a box that the backend has stopped on purpose, and whose channel has closed. The next dial
  // sets up a new guest with `config`, which takes over the key and the boot id of the last.
  void ExpectSuccessor(GuestConfig config);

  // Valid once Connect has succeeded.
  const GuestDescription& description() const { return description_; }

  // Why `lost` has closed under a call. It waits a moment to learn whether the guest has died.
  Task<absl::Status> ExplainLoss(std::shared_ptr<Multiplexer> lost);

  // Gives up on a guest that has sent something malformed, and returns the error for the call.
  absl::Status Distrust();

  Task<Ending> AwaitEnding();

 private:
  Task<> Maintain();
  // Returns when the channel has closed, or could not be used.
  Task<> Converse(std::unique_ptr<Channel> channel);
  Task<> Supervise(std::shared_ptr<Multiplexer> multiplexer);
  Task<bool> Greet(Multiplexer& multiplexer);
  Task<> AwaitChange(std::shared_ptr<Multiplexer> from);
  void End(EndReason reason, std::string message, absl::Status error = absl::OkStatus());

  Box& box_;
  std::string key_;
  std::string setup_;
  GuestDescription description_;
  bool was_running_;  // This daemon has started it, or has heard from it.

  std::shared_ptr<Multiplexer> multiplexer_;  // Null while there is no proven channel.
  std::string last_problem_ = "it has not answered yet";
  std::optional<Ending> ending_;
  absl::Status ended_error_;
  Condition changed_;
  Condition used_;
  TaskGroup tasks_;
};

// What a dial begins with, to set up `sandboxd-guest serve`.
std::string SetupOf(const GuestConfig& config);

// The error that a guest's failure frame stands for. Empty if the frame is malformed, or claims a
// reason that only the daemon may give.
std::optional<absl::Status> DecodeFailure(const Frame& frame);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_LINK_H_

#ifndef BACKENDS_GUEST_CLIENT_GUEST_NETWORK_H_
#define BACKENDS_GUEST_CLIENT_GUEST_NETWORK_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "backends/guest/client/box.h"
#include "backends/guest/client/guest_connection.h"
#include "backends/guest/client/guest_link.h"
#include "backends/guest/protocol/multiplexer.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/core/network.h"

namespace sandboxd {

// A cancelled Accept loses no connection to the next one. While the box is frozen, Open and Close
// return at once, and the guest hears the last of them when it runs again.
class GuestNetwork final : public Network {
 public:
  GuestNetwork(GuestLink& link, const Box& box) : link_(link), box_(box) {}

  Task<absl::Status> Open(NetworkSetup setup) override;
  Task<absl::Status> Close() override;
  Task<absl::StatusOr<OutboundConnection>> Accept() override;
  Task<absl::StatusOr<std::string>> NameBehind(std::string address) override;

 private:
  // An empty `setup` closes the network.
  Task<absl::Status> Change(std::optional<NetworkSetup> setup);
  Task<absl::Status> Tell(std::optional<NetworkSetup> setup);
  Task<> TellOnceThawed(std::optional<NetworkSetup> setup);
  Task<> WithdrawOffer();

  GuestLink& link_;
  const Box& box_;
  std::shared_ptr<GuestConnections> connections_;  // Null until the first Accept.
  // The call that waits for the next connection, and the channel that it is on.
  std::unique_ptr<CallStream> offer_;
  std::weak_ptr<Multiplexer> offered_on_;
  TaskGroup withdrawing_;
  TaskGroup telling_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_CLIENT_GUEST_NETWORK_H_

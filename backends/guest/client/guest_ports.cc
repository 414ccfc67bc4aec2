#include "backends/guest/client/guest_ports.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "backends/guest/client/remote_call.h"
#include "backends/guest/protocol/calls.h"
#include "daemon/core/error.h"

namespace sandboxd {

Task<absl::StatusOr<std::unique_ptr<ByteStream>>> GuestPorts::Connect(uint16_t port) {
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Multiplexer> multiplexer, co_await Reach());
  if (!connections_) connections_ = std::make_shared<GuestConnections>(link_);
  if (connections_->full()) {
    co_return Error(Reason::kLimitReached, "the sandbox has ", GuestConnections::kMaxOpen,
                    " connections that are open, or that its servers have not read to the end");
  }
  const ConnectPortCall request = {port};
  std::unique_ptr<CallStream> call = co_await GuestConnections::Open(*multiplexer, request);
  const std::optional<Frame> first = co_await call->Receive();
  if (!first) co_return co_await link_.ExplainLoss(multiplexer);
  if (first->kind == FrameKind::kItem) co_return connections_->Adopt(std::move(call));
  const std::optional<absl::Status> failure = DecodeFailure(*first);
  co_return failure ? *failure : link_.Distrust();
}

Task<absl::StatusOr<std::vector<uint16_t>>> GuestPorts::Listening() {
  CO_RETURN_IF_ERROR(co_await Reach());
  CO_ASSIGN_OR_RETURN(std::vector<uint16_t> ports, co_await CallGuest(link_, ListeningPortsCall()));
  if (std::ranges::adjacent_find(ports, std::greater_equal()) != ports.end()) {
    co_return link_.Distrust();
  }
  co_return ports;
}

Task<absl::StatusOr<std::shared_ptr<Multiplexer>>> GuestPorts::Reach() {
  CO_ASSIGN_OR_RETURN(std::shared_ptr<Multiplexer> multiplexer, co_await link_.Connect());
  if (link_.description().protocol_version >= kFirstVersionWithPorts) co_return multiplexer;
  co_return Error(Reason::kCapabilityMissing,
                  "this sandbox was made by an older sandboxd, and lacks PORTS; make a new one");
}

}  // namespace sandboxd

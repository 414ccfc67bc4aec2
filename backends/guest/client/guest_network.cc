#include "backends/guest/client/guest_network.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "backends/guest/client/remote_call.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/network_rules.h"
#include "daemon/core/error.h"

namespace sandboxd {

Task<absl::Status> GuestNetwork::Open(NetworkSetup setup) {
  constexpr size_t kMaxRootsBytes = size_t{1} << 20U;
  if (setup.ports.size() > kMaxCaughtPorts || std::ranges::count(setup.ports, 0) > 0) {
    co_return Error(Reason::kInvalidArgument, "a sandbox can catch up to ", kMaxCaughtPorts,
                    " ports, and not port 0");
  }
  if (setup.trusted_roots.size() > kMaxRootsBytes) {
    co_return Error(Reason::kInvalidArgument, "the roots that a sandbox is to trust have ",
                    setup.trusted_roots.size(), " bytes, and may have ", kMaxRootsBytes);
  }
  co_return co_await Change(std::move(setup));
}

Task<absl::Status> GuestNetwork::Close() { return Change(std::nullopt); }

Task<absl::Status> GuestNetwork::Change(std::optional<NetworkSetup> setup) {
  telling_.Cancel();
  if (!box_.IsFrozen()) co_return co_await Tell(std::move(setup));
  telling_.Spawn(TellOnceThawed(std::move(setup)));
  co_return absl::OkStatus();
}

Task<> GuestNetwork::TellOnceThawed(std::optional<NetworkSetup> setup) {
  absl::Status told = co_await Tell(setup);
  while (ReasonOf(told) == Reason::kSandboxUnreachable) told = co_await Tell(setup);
}

Task<absl::Status> GuestNetwork::Tell(std::optional<NetworkSetup> setup) {
  if (setup) {
    const OpenNetworkCall call = {std::move(setup->ports), std::move(setup->trusted_roots)};
    co_return co_await CallGuest(link_, call);
  }
  CO_RETURN_IF_ERROR(co_await link_.Connect());
  if (link_.description().protocol_version < kFirstVersionWithNetwork) co_return absl::OkStatus();
  co_return co_await CallGuest(link_, CloseNetworkCall());
}

Task<absl::StatusOr<OutboundConnection>> GuestNetwork::Accept() {
  withdrawing_.Cancel();
  const absl::Cleanup if_cancelled = [this] {
    if (offer_) withdrawing_.Spawn(WithdrawOffer());
  };
  if (!connections_) connections_ = std::make_shared<GuestConnections>(link_);
  co_await connections_->AwaitRoom();
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<Multiplexer> multiplexer, co_await link_.Connect());
  if (!offer_ || offered_on_.lock() != multiplexer) {
    offer_ = co_await GuestConnections::Open(*multiplexer, CarryConnectionCall());
    offered_on_ = multiplexer;
  }

  const std::optional<Frame> first = co_await offer_->Receive();
  std::unique_ptr<CallStream> call = std::move(offer_);
  if (!first) co_return co_await link_.ExplainLoss(multiplexer);
  if (first->kind != FrameKind::kItem) {
    const std::optional<absl::Status> failure = DecodeFailure(*first);
    co_return failure ? *failure : link_.Distrust();
  }
  CO_ASSIGN_OR_RETURN(ConnectionTarget to, DecodeFromGuest<ConnectionTarget>(link_, *first));
  if (to.port == 0 || !(to.host.empty() || IsAnswerableName(to.host))) co_return link_.Distrust();
  co_return OutboundConnection{std::move(to.host), to.port, connections_->Adopt(std::move(call))};
}

Task<absl::StatusOr<std::string>> GuestNetwork::NameBehind(std::string address) {
  in_addr parsed = {};
  if (address.find('\0') != std::string::npos ||
      inet_pton(AF_INET, address.c_str(), &parsed) != 1) {
    co_return std::string();
  }
  const NameBehindCall call = {ntohl(parsed.s_addr)};
  // No guest gets to rename an address that leads anywhere.
  if (call.address >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET) co_return std::string();
  CO_ASSIGN_OR_RETURN(std::string name, co_await CallGuest(link_, call));
  if (!name.empty() && !IsAnswerableName(name)) co_return link_.Distrust();
  co_return name;
}

// It may have a connection by now, which must not wait for ever.
Task<> GuestNetwork::WithdrawOffer() {
  co_await Sleep(kConnectionPatience);
  offer_.reset();
}

}  // namespace sandboxd

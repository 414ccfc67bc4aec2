#include "backends/guest/program/network_calls.h"

#include <netinet/in.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <utility>

#include "backends/guest/program/connection_relay.h"
#include "backends/guest/program/items.h"
#include "backends/guest/program/loopback.h"
#include "backends/guest/program/network_variables.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/network_rules.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxNames = 4096;
constexpr size_t kMaxWaitingConnections = 512;
constexpr uint32_t kOwnAddress = 0x7F00'0101;  // As in /etc/hosts.

// Leaves most descriptors to commands and connections.
size_t MaxListeners() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<size_t>(kMaxNames, limit.rlim_cur / 4);
}

std::string OwnName() {
  utsname system = {};
  uname(&system);
  return system.nodename;
}

Failure CannotOpen(const Failure& cause) {
  const bool is_taken = cause.error_number == EADDRINUSE;
  return {Reason::kBackendFailed,
          "cannot open the sandbox's network: " + cause.message +
              (is_taken ? "; stop the program in the sandbox that holds this port" : "")};
}

}  // namespace

NetworkCalls::NetworkCalls(std::string trust_directory, Defaults& defaults)
    : trust_directory_(std::move(trust_directory)),
      defaults_(defaults),
      names_(kMaxNames),
      listeners_(defaults.account(), MaxListeners(),
                 [this](ConnectionTarget target, std::unique_ptr<Pollable> socket) {
                   names_.AddressOf(target.host);  // Keeps it in the table.
                   Enqueue(std::move(target), std::move(socket));
                 }) {}

Task<Result<>> NetworkCalls::Serve(OpenNetworkCall call) {
  Result<Environment> variables = InstallTrust(kGuestTrustFd, trust_directory_, call.trusted_roots);
  if (!variables.ok()) co_return CannotOpen(variables.status());
  if (const Result<> started = StartServers(call.proxy_only); !started.ok()) {
    co_return CannotOpen(started.status());
  }
  listeners_.SetPorts({call.ports.begin(), call.ports.end()});
  variables->merge(ProxyVariables(OwnName(), call.direct_hosts));
  defaults_.SetNetworkVariables(*std::move(variables));
  co_return Ok();
}

// The trust files stay, since running programs have their names.
Task<Result<>> NetworkCalls::Serve(CloseNetworkCall /*call*/) {
  defaults_.SetNetworkVariables({});
  name_server_.reset();
  proxy_.Cancel();
  listeners_.SetPorts({});
  waiting_.clear();
  co_return Ok();
}

Task<Result<>> NetworkCalls::Serve(CarryConnectionCall /*call*/, CallStream& stream) {
  stream.SetReceiveWindow(kDownloadWindowBytes);
  while (waiting_.empty()) co_await arrived_.Wait();
  const Waiting taken = std::move(waiting_.front());
  waiting_.pop_front();
  Frame first = {.head = Encode(taken.target)};
  CO_RETURN_IF_ERROR(co_await SendItem(stream, std::move(first)));
  CO_RETURN_IF_ERROR(co_await RelayConnection(*taken.socket, stream));
  SetResetOnClose(*taken.socket, false);
  co_return Ok();
}

Task<Result<std::string>> NetworkCalls::Serve(NameBehindCall call) const {
  co_return names_.NameBehind(call.address);
}

bool NetworkCalls::Holds(uint16_t port) const {
  return (!proxy_.empty() && port == kProxyPort) || (name_server_ && port == NameServer::kPort);
}

Result<> NetworkCalls::StartServers(bool proxy_only) {
  if (!proxy_.empty()) return Ok();
  ASSIGN_OR_RETURN(auto proxy, ListenOnTcp(INADDR_LOOPBACK, kProxyPort, Sharing::kNone));
  if (!proxy_only) {
    ASSIGN_OR_RETURN(name_server_,
                     NameServer::Start([this](const std::string& name) { return Resolve(name); }));
  }
  proxy_.Spawn(AcceptProxyClients(std::move(proxy)));
  return Ok();
}

uint32_t NetworkCalls::Resolve(const std::string& name) {
  if (name == "localhost" || name.ends_with(".localhost")) return INADDR_LOOPBACK;
  if (strcasecmp(name.c_str(), OwnName().c_str()) == 0) return kOwnAddress;
  const uint32_t address = names_.AddressOf(name);
  listeners_.Cover(name, address);
  return address;
}

Task<> NetworkCalls::AcceptProxyClients(std::unique_ptr<Pollable> listener) {
  while (true) {
    std::unique_ptr<Pollable> client = co_await NextConnection(*listener);
    Enqueue({.port = kProxyPort}, std::move(client));
  }
}

void NetworkCalls::Enqueue(ConnectionTarget target, std::unique_ptr<Pollable> socket) {
  SetResetOnClose(*socket, true);
  if (waiting_.size() >= kMaxWaitingConnections) return;
  waiting_.push_back({std::move(target), std::move(socket),
                      std::chrono::steady_clock::now() + kConnectionPatience});
  arrived_.NotifyAll();
  if (tidying_.empty()) tidying_.Spawn(ResetOverdue());
}

Task<> NetworkCalls::ResetOverdue() {
  while (!waiting_.empty()) {
    const auto remaining = waiting_.front().deadline - std::chrono::steady_clock::now();
    if (remaining.count() > 0) {
      co_await Sleep(remaining);
    } else {
      waiting_.pop_front();
    }
  }
}

}  // namespace sandboxd

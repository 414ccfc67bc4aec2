#include "daemon/egress/dial/dialer.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/async/condition.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/units.h"
#include "daemon/core/error.h"
#include "daemon/egress/dial/own_address.h"
#include "daemon/egress/dial/resolver.h"
#include "daemon/egress/dial/tcp_stream.h"
#include "daemon/egress/dial/upstream_tunnel.h"
#include "daemon/egress/rules/address_kind.h"

namespace sandboxd {
namespace {

using Endpoints = std::vector<Endpoint>;

// How long an attempt runs alone before the next joins it, as in RFC 8305.
constexpr std::chrono::milliseconds kHeadStart(250);
// Of one name: how many addresses are checked, and how many are tried.
constexpr size_t kMaxAddresses = 64;
constexpr size_t kMaxEndpoints = 8;
// No sandbox has this id.
constexpr std::string_view kUpstreamAsker = "upstream proxy";

absl::Status Prefixed(std::string_view prefix, const absl::Status& status) {
  return {status.code(), absl::StrCat(prefix, ": ", status.message())};
}

template <typename T>
Task<absl::StatusOr<T>> Within(std::chrono::nanoseconds timeout, Task<absl::StatusOr<T>> task) {
  IfFinished<absl::StatusOr<T>> result = co_await WithTimeout(timeout, std::move(task));
  if (result) co_return *std::move(result);
  co_return absl::DeadlineExceededError("no answer in " + FormatDuration(timeout));
}

// Empty if it takes a lookup.
Endpoints KnownEndpoints(const StaticHosts& hosts, const Destination& destination) {
  const auto& [host, port] = destination;
  if (host.address()) return {{.address = *host.address(), .port = port}};
  auto entry = hosts.find(destination);
  if (entry == hosts.end()) entry = hosts.find({.host = host, .port = 0});
  if (entry != hosts.end()) {
    Endpoints endpoints = entry->second;
    for (Endpoint& endpoint : endpoints) {
      if (endpoint.port == 0) endpoint.port = port;
    }
    return endpoints;
  }
  // As RFC 6761 has it. An upstream proxy would take these names for its own host.
  if (host.text() != "localhost" && !host.text().ends_with(".localhost")) return {};
  return {{.address = *IpAddress::Parse("127.0.0.1"), .port = port},
          {.address = *IpAddress::Parse("::1"), .port = port}};
}

// The families take turns, so that one that does not work costs a single head start.
Endpoints Interleaved(const Addresses& addresses, uint16_t port) {
  Addresses preferred;
  Addresses others;
  for (const IpAddress& address : addresses) {
    (address.is_v4() == addresses.front().is_v4() ? preferred : others).push_back(address);
  }
  Endpoints endpoints;
  for (size_t i = 0; endpoints.size() < std::min(addresses.size(), kMaxAddresses); ++i) {
    if (i < preferred.size()) endpoints.push_back({.address = preferred[i], .port = port});
    if (i < others.size()) endpoints.push_back({.address = others[i], .port = port});
  }
  return endpoints;
}

absl::Status MarkOwn(Endpoints& endpoints) {
  for (Endpoint& endpoint : endpoints) {
    const IpAddress meant = BehindNat64(endpoint.address).value_or(endpoint.address);
    if (KindOf(meant) == AddressKind::kLoopback) {
      endpoint.is_own = true;
    } else {
      ASSIGN_OR_RETURN(endpoint.is_own, IsOwnAddress(meant));
    }
  }
  return absl::OkStatus();
}

struct Race {
  std::optional<Dialed> winner;
  absl::Status failure;
  size_t running = 0;
  Condition changed;
};

Task<> Attempt(Endpoint endpoint, Race& race) {
  ++race.running;
  absl::StatusOr<std::unique_ptr<ByteStream>> stream = co_await ConnectTcp(endpoint);
  --race.running;
  if (!stream.ok()) {
    race.failure.Update(stream.status());
  } else if (!race.winner) {
    race.winner.emplace().stream = *std::move(stream);
    race.winner->route.endpoints.push_back(endpoint);
  }
  race.changed.NotifyAll();
}

// Its route has only the endpoint.
Task<absl::StatusOr<Dialed>> ConnectToAny(Endpoints endpoints) {
  Race race;
  TaskGroup attempts;
  for (size_t i = 0; i < std::min(endpoints.size(), kMaxEndpoints) && !race.winner; ++i) {
    const size_t before = race.running;
    attempts.Spawn(Attempt(endpoints[i], race));
    if (race.running > before) co_await WithTimeout(kHeadStart, NextNotification(race.changed));
  }
  while (!race.winner && race.running > 0) co_await race.changed.Wait();
  if (race.winner) co_return *std::move(race.winner);
  race.failure.Update(absl::NotFoundError("it has no address"));
  co_return race.failure;
}

}  // namespace

Dialer::Dialer(std::shared_ptr<const EgressSettings> settings)
    : Dialer(std::move(settings), std::make_unique<Resolver>()) {}

Dialer::Dialer(std::shared_ptr<const EgressSettings> settings, std::unique_ptr<Resolver> resolver)
    : settings_(std::move(settings)), resolver_(std::move(resolver)) {}

Dialer::~Dialer() = default;

Task<absl::StatusOr<Route>> Dialer::Resolve(std::string sandbox_id, Destination destination) {
  Route route = {.destination = destination,
                 .endpoints = KnownEndpoints(settings_->hosts, destination)};
  const std::optional<UpstreamProxy>& upstream = settings_->upstream;
  if (upstream && !AnyMatches(upstream->bypass, destination)) {
    const bool by_name =
        route.endpoints.empty() && upstream->lookup != UpstreamProxy::Lookup::kDaemon;
    route.way = by_name ? Route::Way::kUpstreamByName : Route::Way::kUpstreamByAddress;
    if (by_name && upstream->lookup == UpstreamProxy::Lookup::kProxy) co_return route;
  }
  if (route.endpoints.empty()) {
    const absl::StatusOr<Addresses> addresses = co_await Within(
        settings_->connect_timeout, resolver_->LookUp(sandbox_id, destination.host.text()));
    if (addresses.ok()) {
      route.endpoints = Interleaved(*addresses, destination.port);
    } else if (route.way != Route::Way::kUpstreamByName) {
      co_return Prefixed("look up " + destination.host.text(), addresses.status());
    } else if (absl::IsDeadlineExceeded(addresses.status())) {
      // A sandbox can make its own lookups wait, so that must not skip the check.
      co_return absl::DeadlineExceededError(absl::StrCat(
          "look up ", destination.host.text(), ": ", addresses.status().message(),
          R"(; if only the upstream proxy has DNS, set egress.upstream_lookup = "proxy")"));
    }
  }
  if (const absl::Status marked = MarkOwn(route.endpoints); !marked.ok()) {
    co_return Prefixed("check " + destination.ToString(), marked);
  }
  co_return route;
}

Task<absl::StatusOr<Dialed>> Dialer::Connect(CheckedRoute checked) {
  const std::string name = checked.route().destination.ToString();
  if (checked.verdict().effect == Effect::kDeny) {
    co_return Error(Reason::kPolicyDenied, name, " is refused by ", checked.verdict().rule);
  }
  absl::StatusOr<Dialed> dialed =
      co_await Within(settings_->connect_timeout, Follow(checked.route()));
  if (dialed.ok()) co_return dialed;
  const bool direct = checked.route().way == Route::Way::kDirect;
  co_return Prefixed(absl::StrCat("connect to ", name, direct ? "" : " through the upstream proxy"),
                     dialed.status());
}

Task<absl::StatusOr<Dialed>> Dialer::Follow(Route route) {
  Dialed dialed;
  if (route.way == Route::Way::kDirect) {
    CO_ASSIGN_OR_RETURN(dialed, co_await ConnectToAny(route.endpoints));
    route.endpoints = dialed.route.endpoints;
  } else if (route.way == Route::Way::kUpstreamByName) {
    CO_ASSIGN_OR_RETURN(dialed.stream, co_await Tunnel(route.destination));
  } else {
    absl::Status failure;
    for (size_t i = 0; i < std::min(route.endpoints.size(), kMaxEndpoints); ++i) {
      const Endpoint endpoint = route.endpoints[i];
      absl::StatusOr<std::unique_ptr<ByteStream>> stream =
          co_await Tunnel(endpoint.AsDestination());
      if (stream.ok()) {
        dialed.stream = *std::move(stream);
        route.endpoints = {endpoint};
        break;
      }
      failure.Update(stream.status());
    }
    failure.Update(absl::NotFoundError("it has no address"));
    if (dialed.stream == nullptr) co_return failure;
  }
  dialed.route = std::move(route);
  co_return dialed;
}

// The operator chose the proxy, so no rule applies to its own address.
Task<absl::StatusOr<std::unique_ptr<ByteStream>>> Dialer::Tunnel(Destination target) {
  const std::shared_ptr<const EgressSettings> settings = settings_;
  if (!settings->upstream) co_return absl::UnavailableError("it has just left the config");
  const UpstreamProxy& upstream = *settings->upstream;
  Endpoints endpoints = KnownEndpoints(settings->hosts, upstream.address);
  if (endpoints.empty()) {
    const absl::StatusOr<Addresses> addresses =
        co_await resolver_->LookUp(std::string(kUpstreamAsker), upstream.address.host.text());
    if (!addresses.ok()) {
      co_return absl::UnavailableError(
          absl::StrCat("look up the proxy's name: ", addresses.status().message()));
    }
    endpoints = Interleaved(*addresses, upstream.address.port);
  }
  CO_ASSIGN_OR_RETURN(Dialed proxy, co_await ConnectToAny(std::move(endpoints)));
  co_return co_await OpenUpstreamTunnel(std::move(proxy.stream), std::move(target),
                                        upstream.credentials);
}

}  // namespace sandboxd

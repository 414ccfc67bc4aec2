#include "daemon/egress/rules/rule_set.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "daemon/core/network.h"
#include "daemon/egress/rules/address_kind.h"

namespace sandboxd {
namespace {

// What holds something back is put down to the operator if it can be, since that decides who may
// approve. What is allowed is put down to the sandbox, whose rule made the difference.
Verdict Weigh(Verdict operators, Verdict own) {
  if (operators.effect == Effect::kAllow) return own;
  return Stricter(std::move(operators), std::move(own));
}

Verdict OfMode(NetworkMode mode) {
  switch (mode) {
    case NetworkMode::kOpen:
      return {.effect = Effect::kAllow, .rule = "the sandbox's network mode OPEN"};
    case NetworkMode::kAsk:
      return {.effect = Effect::kAsk, .rule = "the sandbox's network mode ASK"};
    case NetworkMode::kAllowlist:
      return {.effect = Effect::kDeny, .rule = "the sandbox's allowlist (no rule allows it)"};
    default:
      return {.effect = Effect::kDeny, .rule = "the sandbox's network mode (it has no egress)"};
  }
}

// Whether `rule` may let `destination` through, and singles it out to do so.
bool Names(const CompiledRule& rule, const Destination& destination) {
  return rule.effect != Effect::kDeny &&
         std::ranges::any_of(rule.hosts, [&](const HostPattern& host) {
           return !host.is_catch_all() && host.Matches(destination);
         });
}

Verdict PrivateGuard(std::string_view why, bool by_operator) {
  return {.effect = Effect::kDeny,
          .rule = absl::StrCat("the guard on private addresses (", why, ")"),
          .by_operator = by_operator};
}

// Names that no public DNS answers.
bool IsLocalName(std::string_view name) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {".internal", ".local", ".localhost", ".localdomain", ".home.arpa"});
  return !absl::StrContains(name, '.') ||
         std::ranges::any_of(kSuffixes, [&](std::string_view it) { return name.ends_with(it); });
}

}  // namespace

Verdict RuleSet::Layer::Of(const CompiledRule& rule) const {
  return {.effect = rule.effect, .rule = rule.title, .by_operator = otherwise.by_operator};
}

const CompiledRule* RuleSet::Layer::ConnectionRule(const Destination& destination) const {
  const CompiledRule* strictest = nullptr;
  for (const CompiledRule& rule : rules) {
    if (rule.is_for_http() || (strictest != nullptr && rule.effect <= strictest->effect)) continue;
    if (AnyMatches(rule.hosts, destination)) strictest = &rule;
  }
  return strictest;
}

Verdict RuleSet::Layer::ForConnection(const Destination& destination) const {
  if (const CompiledRule* const rule = ConnectionRule(destination)) return Of(*rule);
  if (otherwise.effect == Effect::kAllow) return otherwise;
  for (const CompiledRule& rule : rules) {
    if (rule.effect != Effect::kDeny && AnyMatches(rule.hosts, destination)) {
      Verdict for_now = Of(rule);
      for_now.effect = Effect::kAllow;
      return for_now;
    }
  }
  return otherwise;
}

Verdict RuleSet::Layer::ForRequest(const Destination& destination, std::string_view method,
                                   const absl::StatusOr<PathReadings>& path,
                                   bool connection_approved) const {
  const PathReadings unread;
  std::optional<Verdict> of_request;
  for (const CompiledRule& rule : rules) {
    if (!rule.is_for_http() || !AnyMatches(rule.hosts, destination)) continue;
    if (!path.ok() && !rule.paths.empty()) {
      Verdict refusal = Of(rule);
      refusal.effect = Effect::kDeny;
      absl::StrAppend(&refusal.rule, " (it cannot judge a path that ", path.status().message(),
                      ")");
      return refusal;
    }
    if (of_request && rule.effect <= of_request->effect) continue;
    if (rule.MatchesRequest(method, path.ok() ? *path : unread)) of_request = Of(rule);
  }
  const CompiledRule* const rule = ConnectionRule(destination);
  if (rule == nullptr && of_request) return *std::move(of_request);
  Verdict of_connection = rule != nullptr ? Of(*rule) : otherwise;
  if (connection_approved && of_connection.effect == Effect::kAsk &&
      ForConnection(destination).effect == Effect::kAsk) {
    of_connection.effect = Effect::kAllow;
  }
  return Stricter(of_request.value_or(Verdict()), std::move(of_connection));
}

absl::StatusOr<RuleSet> RuleSet::Compile(std::shared_ptr<const EgressSettings> settings,
                                         const SandboxFacts& sandbox, const NetworkPolicy& policy) {
  RuleSet set;
  ASSIGN_OR_RETURN(set.own_.rules, CompileNetworkPolicy(policy, settings->presets));
  set.own_.otherwise = OfMode(policy.mode);
  for (const auto& [scope, rule] : settings->rules) {
    if (scope.Covers(sandbox)) set.operators_.rules.push_back(rule);
  }
  set.operators_.otherwise = {.effect = settings->otherwise,
                              .rule = "the operator's default (policy.default.egress)",
                              .by_operator = true};
  set.settings_ = std::move(settings);
  return set;
}

RuleSet::RuleSet() : own_{.otherwise = OfMode(NetworkMode::kNone)} {
  static const auto* const defaults = new std::shared_ptr(std::make_shared<const EgressSettings>());
  settings_ = *defaults;
}

Verdict RuleSet::ForConnection(const Destination& destination) const {
  Verdict verdict = Weigh(operators_.ForConnection(destination), own_.ForConnection(destination));
  const std::optional<IpAddress>& address = destination.host.address();
  if (!address) return verdict;
  return Stricter(std::move(verdict),
                  ForEndpoint(destination, {.address = *address, .port = destination.port}));
}

bool RuleSet::ReadsHttp(const Destination& destination) const {
  const auto reads = [&](const CompiledRule& rule) {
    return rule.is_for_http() && AnyMatches(rule.hosts, destination);
  };
  return std::ranges::any_of(operators_.rules, reads) || std::ranges::any_of(own_.rules, reads);
}

Verdict RuleSet::ForRequest(const Destination& destination, std::string_view method,
                            std::string_view target, bool connection_approved) const {
  if (Verdict verdict = ForConnection(destination); verdict.effect == Effect::kDeny) return verdict;
  const absl::StatusOr<PathReadings> path = PathReadings::Of(target);
  Verdict verdict = Weigh(operators_.ForRequest(destination, method, path, connection_approved),
                          own_.ForRequest(destination, method, path, connection_approved));
  if (verdict.effect == Effect::kDeny || !AnyMatches(settings_->allow_private, destination)) {
    return verdict;
  }
  // A rule that opens a private host for some requests must not open it to `*` and the mode.
  const PathReadings unread;
  bool named = false;
  for (const CompiledRule& rule : own_.rules) {
    if (!Names(rule, destination)) continue;
    if (rule.MatchesRequest(method, path.ok() ? *path : unread)) return verdict;
    named = true;
  }
  if (!named) return verdict;
  return PrivateGuard("no rule that names this host matches the request", /*by_operator=*/false);
}

Verdict RuleSet::ForPrivate(const Destination& destination, const Endpoint* endpoint,
                            std::string_view what) const {
  const std::string fact = absl::StrCat(destination.ToString(), " is ", what);
  const bool listed = AnyMatches(settings_->allow_private, destination);
  if (!listed &&
      (endpoint == nullptr || !AnyMatches(settings_->allow_private, endpoint->AsDestination()))) {
    return PrivateGuard(fact + ", and egress.allow_private does not name it with that port",
                        /*by_operator=*/true);
  }
  bool named_for_http = false;
  bool open_to_all = own_.otherwise.effect != Effect::kDeny;
  for (const CompiledRule& rule : own_.rules) {
    if (!Names(rule, destination)) {
      open_to_all |= rule.effect != Effect::kDeny && AnyMatches(rule.hosts, destination);
    } else if (rule.is_for_http()) {
      named_for_http = true;
    } else {
      return {};
    }
  }
  if (!named_for_http) {
    return PrivateGuard(fact + ", which needs a rule of the sandbox that names it",
                        /*by_operator=*/false);
  }
  // ForRequest sees no addresses, so it holds requests to those rules only for a listed host.
  if (listed || !open_to_all) return {};
  return PrivateGuard(fact +
                          "; beside * or an open mode, a rule with methods or paths reaches it "
                          "only if egress.allow_private has its name",
                      /*by_operator=*/false);
}

Verdict RuleSet::ForEndpoint(const Destination& destination, const Endpoint& endpoint) const {
  Verdict verdict;
  const Destination reached = endpoint.AsDestination();
  const Destination asked = {.host = reached.host, .port = destination.port};
  for (const Layer* const layer : {&operators_, &own_}) {
    for (const CompiledRule& rule : layer->rules) {
      // Requests are judged before a name is looked up, so methods and paths cannot count here.
      if (rule.effect <= verdict.effect || destination.host.address()) continue;
      const bool had_its_say = !rule.is_for_http() && AnyMatches(rule.hosts, destination);
      if (had_its_say) continue;
      if (std::ranges::any_of(rule.hosts, [&](const HostPattern& host) {
            return host.is_range() && (host.Matches(reached) || host.Matches(asked));
          })) {
        verdict = layer->Of(rule);
      }
    }
  }
  const AddressKind kind = KindOf(endpoint.address);
  const auto holds = [&](const IpRange& range) { return range.Contains(endpoint.address); };
  const bool is_public =
      kind == AddressKind::kPublic || std::ranges::any_of(settings_->public_ranges, holds);
  if (is_public && !endpoint.is_own) return verdict;
  const std::string_view what = is_public ? "an address of the daemon's host" : Describe(kind);
  return Stricter(std::move(verdict),
                  ForPrivate(destination, &endpoint,
                             absl::StrCat(destination.host.address() ? "" : "at ", what)));
}

CheckedRoute RuleSet::CheckRoute(Route route) const {
  const Destination& destination = route.destination;
  Verdict verdict = ForConnection(destination);
  if (verdict.effect != Effect::kDeny) {
    verdict = {};
    if (route.way != Route::Way::kUpstreamByName) {
      std::vector<Endpoint> mildest;
      for (const Endpoint& endpoint : route.endpoints) {
        Verdict its = ForEndpoint(destination, endpoint);
        if (mildest.empty() || its.effect < verdict.effect) {
          mildest = {endpoint};
          verdict = std::move(its);
        } else if (its.effect == verdict.effect && its.by_operator == verdict.by_operator) {
          mildest.push_back(endpoint);
        }
      }
      route.endpoints = std::move(mildest);
    } else if (!route.endpoints.empty()) {
      for (const Endpoint& endpoint : route.endpoints) {
        Verdict its = ForEndpoint(destination, endpoint);
        verdict = its.by_operator ? Stricter(std::move(its), std::move(verdict))
                                  : Stricter(std::move(verdict), std::move(its));
      }
    } else if (IsLocalName(destination.host.text()) ||
               AnyMatches(settings_->allow_private, destination)) {
      verdict = ForPrivate(destination, nullptr, "a private name");
    }
  }
  if (verdict.effect == Effect::kDeny) route.endpoints.clear();
  return CheckedRoute(std::move(verdict), std::move(route));
}

std::vector<uint16_t> RuleSet::PortsToCatch() const {
  // Where they do not all fit, those that the sandbox can use come first, and short ranges.
  std::vector<std::pair<bool, PortRange>> wanted;
  for (const Layer* const layer : {&own_, &operators_}) {
    for (const CompiledRule& rule : layer->rules) {
      for (const HostPattern& host : rule.hosts) {
        for (const PortRange& ports : host.ports()) {
          if (ports == kEveryPort) continue;
          wanted.emplace_back(layer == &own_ && rule.effect != Effect::kDeny, ports);
        }
      }
    }
  }
  std::ranges::stable_sort(wanted, {}, [](const auto& it) {
    return std::pair(!it.first, it.second.last - it.second.first);
  });
  std::set<uint16_t> caught = {80, 443};
  for (const auto& [usable, ports] : wanted) {
    for (int port = ports.first; port <= ports.last && caught.size() < kMaxCaughtPorts; ++port) {
      caught.insert(port);
    }
  }
  return {caught.begin(), caught.end()};
}

}  // namespace sandboxd

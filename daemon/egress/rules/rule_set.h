// What one sandbox may reach. Pure: it looks nothing up. For each connection:
//
//   1. ForConnection. Refuse on kDeny, and get an approval on kAsk.
//   2. If ReadsHttp, nothing but HTTP may pass, and each request needs ForRequest. Step 3 waits
//      until a request has been allowed or approved, since a lookup carries data out.
//   3. Dialer::Resolve, and CheckRoute on its result. Refuse on kDeny, get an approval on kAsk.
//   4. Dialer::Connect.
//
// Verdict::rule reads well after "refused by" or "allowed by".

#ifndef DAEMON_EGRESS_RULES_RULE_SET_H_
#define DAEMON_EGRESS_RULES_RULE_SET_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "daemon/core/rule_values.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/egress/rules/compiled_rule.h"
#include "daemon/egress/rules/egress_settings.h"
#include "daemon/egress/rules/host.h"
#include "daemon/egress/rules/route.h"
#include "daemon/policy/verdict.h"

namespace sandboxd {

// A route less the endpoints that the rules refuse. It is all that a Dialer connects to.
class CheckedRoute {
 public:
  // What the addresses add to the verdict on the connection. kAllow, with no rule, if nothing.
  const Verdict& verdict() const { return verdict_; }
  const Route& route() const { return route_; }

 private:
  friend class RuleSet;

  CheckedRoute(Verdict verdict, Route route)
      : verdict_(std::move(verdict)), route_(std::move(route)) {}

  Verdict verdict_;
  Route route_;
};

// A copyable value.
class RuleSet {
 public:
  // kInvalidArgument if `policy` is malformed or too large, or has a preset that is not known.
  static absl::StatusOr<RuleSet> Compile(std::shared_ptr<const EgressSettings> settings,
                                         const SandboxFacts& sandbox, const NetworkPolicy& policy);

  // Denies everything, as a mode without egress does.
  RuleSet();

  // Where only some requests may pass, it is kAllow, and leaves the rest to ForRequest.
  Verdict ForConnection(const Destination& destination) const;

  // Whether a rule with methods or paths matches.
  bool ReadsHttp(const Destination& destination) const;

  // `target` is in origin form, such as `/a?b`, and is to be passed on unchanged. With
  // `connection_approved`, what ForConnection asks is not asked again. It may be called whether or
  // not ReadsHttp, and denies whatever ForConnection denies.
  Verdict ForRequest(const Destination& destination, std::string_view method,
                     std::string_view target, bool connection_approved) const;

  // Keeps the endpoints with the mildest verdict. After a change of policy, call it again with
  // Dialed::route.
  CheckedRoute CheckRoute(Route route) const;

  // For NetworkSetup::ports. Sorted.
  std::vector<uint16_t> PortsToCatch() const;

  // For NetworkSetup: the names whose every connection the rules allow with no look at it. None
  // shares a domain with one of `watched`, or with anything else that needs the proxy. Sorted.
  std::vector<std::string> DirectHosts(std::vector<HostPattern> watched) const;

 private:
  // The operator's rules or the sandbox's.
  struct Layer {
    Verdict Of(const CompiledRule& rule) const;
    // The strictest of the rules without methods or paths, or null.
    const CompiledRule* ConnectionRule(const Destination& destination) const;
    Verdict ForConnection(const Destination& destination) const;
    Verdict ForRequest(const Destination& destination, std::string_view method,
                       const absl::StatusOr<PathReadings>& path, bool connection_approved) const;

    std::vector<CompiledRule> rules;
    Verdict otherwise;
  };

  Verdict ForEndpoint(const Destination& destination, const Endpoint& endpoint) const;
  // For a destination that is `what`, such as "a loopback address". `endpoint` may be null.
  Verdict ForPrivate(const Destination& destination, const Endpoint* endpoint,
                     std::string_view what) const;

  std::shared_ptr<const EgressSettings> settings_;
  Layer operators_;
  Layer own_;
};

// The rules of a sandbox, with the errors of RuleSet::Compile.
absl::StatusOr<std::vector<CompiledRule>> CompileNetworkPolicy(const NetworkPolicy& policy,
                                                               const Presets& presets);

// All of Egress::Check: the errors of RuleSet::Compile, and kPolicyDenied for a rule that allows a
// host which the operator's rules deny outright.
absl::Status CheckNetworkPolicy(const EgressSettings& settings, const SandboxFacts& sandbox,
                                const NetworkPolicy& policy);

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_RULES_RULE_SET_H_

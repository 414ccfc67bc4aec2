// The operator's say on egress: [egress], [[policy.egress]] and policy.default.egress.
// docs/egress.md explains each key.

#ifndef DAEMON_EGRESS_RULES_EGRESS_SETTINGS_H_
#define DAEMON_EGRESS_RULES_EGRESS_SETTINGS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/config/config_table.h"
#include "daemon/core/rule_values.h"
#include "daemon/core/secret.h"
#include "daemon/egress/rules/compiled_rule.h"
#include "daemon/egress/rules/host.h"
#include "daemon/egress/rules/host_pattern.h"
#include "daemon/egress/rules/ip_address.h"
#include "daemon/egress/rules/presets.h"
#include "daemon/egress/rules/route.h"
#include "daemon/policy/scope.h"

namespace sandboxd {

struct OperatorEgressRule {
  Scope scope;
  CompiledRule rule;
};

struct UpstreamProxy {
  // Who looks up a name that goes through it.
  enum class Lookup : uint8_t { kBoth, kDaemon, kProxy };

  Destination address;
  // `USER:PASSWORD`, or empty.
  Secret credentials;
  std::vector<HostPattern> bypass;
  Lookup lookup = Lookup::kBoth;
};

// Port 0 stands for every port in a key, and for the port that was asked for in an endpoint.
using StaticHosts = std::map<Destination, std::vector<Endpoint>>;

struct EgressSettings {
  std::vector<OperatorEgressRule> rules;
  Effect otherwise = Effect::kAllow;
  Presets presets = BuiltInPresets();

  std::vector<HostPattern> allow_private;
  std::vector<IpRange> public_ranges;
  StaticHosts hosts;
  std::optional<UpstreamProxy> upstream;

  // The certificates of the files in `extra_roots`, as PEM with nothing else in it. They are for
  // verifying servers, besides the system's. What is inside each block has not been parsed.
  std::string extra_roots;

  size_t connections = 4096;
  size_t connections_per_sandbox = 256;
  // For the lookup, and again for the connection.
  std::chrono::nanoseconds connect_timeout = std::chrono::seconds(15);
  // For a connection that carries no byte either way.
  std::chrono::nanoseconds idle_timeout = std::chrono::hours(1);
};

// Also reads the files and the variable that the keys name.
absl::StatusOr<EgressSettings> ReadEgressSettings(ConfigTable& top);

}  // namespace sandboxd

#endif  // DAEMON_EGRESS_RULES_EGRESS_SETTINGS_H_

// The part of rule_set.h that says whether a NetworkPolicy can be taken.

#include <algorithm>
#include <string>
#include <utility>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"
#include "daemon/egress/rules/rule_set.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxRules = 1024;
constexpr size_t kMaxItems = 8192;
constexpr std::string_view kOwner = "the sandbox's";

absl::Status CheckBounds(const NetworkPolicy& policy) {
  if (!HasEgress(policy.mode) && !policy.rules.empty()) {
    return Error(
        Reason::kInvalidArgument,
        "the network modes NONE and UNRESTRICTED take no rules; use ALLOWLIST, ASK or OPEN");
  }
  if (policy.rules.size() > kMaxRules) {
    return Error(Reason::kInvalidArgument, "there are ", policy.rules.size(),
                 " egress rules, and the most is ", kMaxRules, "; one rule can list many hosts");
  }
  size_t items = 0;
  for (const EgressRule& rule : policy.rules) {
    items += rule.hosts.size() + rule.presets.size() + rule.methods.size() + rule.paths.size();
  }
  if (items > kMaxItems) {
    return Error(Reason::kInvalidArgument, "the egress rules have ", items,
                 " hosts, presets, methods and paths, and the most is ", kMaxItems,
                 "; use wildcards");
  }
  return absl::OkStatus();
}

// What of the operator's denies all that an allow rule for `text` would match. Empty if nothing.
std::string DenierOf(const std::string& text, const EgressSettings& settings,
                     const std::vector<const CompiledRule*>& rules) {
  const HostPattern wanted = *HostPattern::Parse(text, DefaultPorts::kWeb);
  bool opened = settings.otherwise != Effect::kDeny;
  for (const CompiledRule* const rule : rules) {
    for (const HostPattern& host : rule->hosts) {
      if (rule->effect != Effect::kDeny) {
        opened = opened || host.Overlaps(wanted);
      } else if (!rule->is_for_http() && host.Covers(wanted)) {
        return rule->title;
      }
    }
  }
  return opened ? "" : "the operator's default (policy.default.egress)";
}

}  // namespace

absl::StatusOr<std::vector<CompiledRule>> CompileNetworkPolicy(const NetworkPolicy& policy,
                                                               const Presets& presets) {
  RETURN_IF_ERROR(CheckBounds(policy));
  std::vector<CompiledRule> rules;
  for (const EgressRule& rule : policy.rules) {
    const size_t number = rules.size() + 1;
    absl::StatusOr<CompiledRule> compiled = CompiledRule::Compile(rule, presets, kOwner, number);
    if (!compiled.ok()) {
      return Error(Reason::kInvalidArgument, TitleOf(rule, "egress", number), ": ",
                   compiled.status().message());
    }
    rules.push_back(*std::move(compiled));
  }
  return rules;
}

absl::Status CheckNetworkPolicy(const EgressSettings& settings, const SandboxFacts& sandbox,
                                const NetworkPolicy& policy) {
  RETURN_IF_ERROR(CompileNetworkPolicy(policy, settings.presets));
  std::vector<const CompiledRule*> operators;
  for (const auto& [scope, rule] : settings.rules) {
    if (scope.Covers(sandbox)) operators.push_back(&rule);
  }
  const auto denier_of = [&](const std::string& host) {
    return DenierOf(host, settings, operators);
  };
  const auto refusal = [](const std::string& denier, const std::string& what) {
    return Error(Reason::kPolicyDenied, denier, " denies ", what,
                 ", so no rule of a sandbox can allow it; leave it out, or ask the operator");
  };
  for (const EgressRule& rule : policy.rules) {
    if (rule.effect != Effect::kAllow) continue;
    for (const std::string& host : rule.hosts) {
      if (const std::string denier = denier_of(host); !denier.empty()) {
        return refusal(denier, Quoted(host));
      }
    }
    // A preset is still of use if only some of its hosts are denied.
    for (const std::string& name : rule.presets) {
      const std::vector<std::string>& hosts = settings.presets.at(PresetKey(name));
      const auto is_denied = [&](const std::string& host) { return !denier_of(host).empty(); };
      if (!hosts.empty() && std::ranges::all_of(hosts, is_denied)) {
        return refusal(denier_of(hosts.front()), "the preset " + Quoted(name));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace sandboxd

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "daemon/egress/rules/rule_set.h"

namespace sandboxd {
namespace {

// Providers' lists are short, and each host is compared with every other.
constexpr size_t kMaxDirectHosts = 64;

std::string PlainNameOf(const HostPattern& host) {
  return absl::AsciiStrToLower(absl::StripSuffix(host.text(), "."));
}

bool IsPlainlyAllowed(const CompiledRule& rule, const HostPattern& host) {
  return rule.effect == Effect::kAllow && !rule.is_for_http() && !host.is_range() &&
         !host.is_catch_all() && host.ports().size() == 2 &&
         absl::StrContains(absl::StripPrefix(PlainNameOf(host), "*."), '.');
}

// Programs read a name in NO_PROXY as that domain and all beneath it, on every port.
bool SharesDomain(const HostPattern& host, const std::vector<HostPattern>& others) {
  const std::string domain(absl::StripPrefix(PlainNameOf(host), "*."));
  return std::ranges::any_of(std::vector{domain, "*." + domain}, [&](const std::string& text) {
    const absl::StatusOr<HostPattern> shadow = HostPattern::Parse(text, DefaultPorts::kAll);
    return !shadow.ok() || std::ranges::any_of(others, [&](const HostPattern& other) {
      return shadow->Overlaps(other);
    });
  });
}

}  // namespace

std::vector<std::string> RuleSet::DirectHosts(std::vector<HostPattern> watched) const {
  if (own_.otherwise.effect != Effect::kDeny || settings_->upstream) return {};
  watched.insert(watched.end(), settings_->allow_private.begin(), settings_->allow_private.end());
  for (const auto& [destination, endpoints] : settings_->hosts) {
    const auto mapped = HostPattern::Parse(destination.host.text(), DefaultPorts::kAll);
    if (mapped.ok()) watched.push_back(*mapped);
  }
  std::vector<HostPattern> of_operator;
  std::vector<HostPattern> direct;
  for (const Layer* const layer : {&operators_, &own_}) {
    for (const CompiledRule& rule : layer->rules) {
      const bool only_allows = rule.effect == Effect::kAllow && !rule.is_for_http();
      for (const HostPattern& host : rule.hosts) {
        // Such a rule also judges what a name resolves to, which only the proxy sees.
        if (host.is_range() && !only_allows) return {};
        if (layer == &operators_) {
          (only_allows ? of_operator : watched).push_back(host);
        } else {
          (IsPlainlyAllowed(rule, host) ? direct : watched).push_back(host);
        }
      }
    }
  }
  if (direct.size() > kMaxDirectHosts) return {};
  const auto needs_proxy = [&](const HostPattern& host) {
    const auto covers = [&](const HostPattern& allowed) { return allowed.Covers(host); };
    return SharesDomain(host, watched) || (operators_.otherwise.effect != Effect::kAllow &&
                                           std::ranges::none_of(of_operator, covers));
  };
  while (true) {
    const auto found = std::ranges::find_if(direct, needs_proxy);
    if (found == direct.end()) break;
    watched.push_back(*found);
    direct.erase(found);
  }
  std::set<std::string> names;
  for (const HostPattern& host : direct) names.insert(PlainNameOf(host));
  return {names.begin(), names.end()};
}

}  // namespace sandboxd

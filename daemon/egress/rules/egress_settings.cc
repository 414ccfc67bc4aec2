#include "daemon/egress/rules/egress_settings.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/egress/rules/named_files.h"

namespace sandboxd {
namespace {

using Strings = std::vector<std::string>;

constexpr int64_t kMostConnections = 1'000'000;
// A guest carries 512 at once, which must leave room for those that are being refused.
constexpr int64_t kMostConnectionsPerSandbox = 448;

// Points an error in `result` at `key`.
template <typename T>
absl::StatusOr<T> At(ConfigTable& table, std::string_view key, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return table.Invalid(key, result.status().message());
}

absl::StatusOr<std::vector<HostPattern>> ReadPatterns(ConfigTable& table, std::string_view key,
                                                      DefaultPorts default_ports) {
  ASSIGN_OR_RETURN(const Strings texts, table.GetStrings(key, {}));
  std::vector<HostPattern> patterns;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(HostPattern pattern, At(table, key, HostPattern::Parse(text, default_ports)));
    patterns.push_back(std::move(pattern));
  }
  return patterns;
}

absl::Status ReadPresets(ConfigTable& table, Presets& presets) {
  for (const std::string& key : table.Keys()) {
    const std::string name = PresetKey(key);
    if (!IsRuleName(name)) {
      return table.Invalid(key,
                           "a name is up to 63 letters, digits, dots, hyphens and underscores");
    }
    ASSIGN_OR_RETURN(const auto patterns, ReadPatterns(table, key, DefaultPorts::kWeb));
    if (patterns.empty()) return table.Invalid(key, "must list at least one host");
    for (const HostPattern& pattern : patterns) presets[name].push_back(pattern.text());
  }
  return absl::OkStatus();
}

absl::StatusOr<OperatorEgressRule> ReadRule(ConfigTable& table, const Presets& presets,
                                            size_t number) {
  EgressRule rule;
  ASSIGN_OR_RETURN(rule.effect, ReadEffect(table, "effect"));
  ASSIGN_OR_RETURN(rule.name, table.GetString("name", ""));
  for (const auto& [key, items] : {std::pair("hosts", &rule.hosts),
                                   {"presets", &rule.presets},
                                   {"methods", &rule.methods},
                                   {"paths", &rule.paths}}) {
    ASSIGN_OR_RETURN(*items, table.GetStrings(key, {}));
    // It would read as "none" and act as "all".
    if (items->empty() && table.Has(key) && (items == &rule.methods || items == &rule.paths)) {
      return table.Invalid(key, "is empty; list some, or leave the key out for all");
    }
  }
  OperatorEgressRule read;
  ASSIGN_OR_RETURN(read.scope, ReadScope(table));
  ASSIGN_OR_RETURN(read.rule,
                   At(table, "", CompiledRule::Compile(rule, presets, "the operator's", number)));
  return read;
}

absl::Status ReadRules(ConfigTable& policy, EgressSettings& settings) {
  ASSIGN_OR_RETURN(const std::vector<ConfigTable*> tables, policy.Tables("egress"));
  for (ConfigTable* const table : tables) {
    ASSIGN_OR_RETURN(OperatorEgressRule rule,
                     ReadRule(*table, settings.presets, settings.rules.size() + 1));
    settings.rules.push_back(std::move(rule));
  }
  ASSIGN_OR_RETURN(settings.otherwise,
                   ReadEffect(policy.Table("default"), "egress", settings.otherwise));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<HostPattern>> ReadAllowPrivate(ConfigTable& egress) {
  constexpr std::string_view kKey = "allow_private";
  ASSIGN_OR_RETURN(auto patterns, ReadPatterns(egress, kKey, DefaultPorts::kWeb));
  if (const auto all = std::ranges::find_if(patterns, &HostPattern::is_catch_all);
      all != patterns.end()) {
    return egress.Invalid(kKey, Quoted(all->text()) +
                                    " would open all of this host's networks; name the hosts or "
                                    "the ranges, such as 10.0.0.0/8:443");
  }
  return patterns;
}

absl::StatusOr<std::vector<IpRange>> ReadPublicRanges(ConfigTable& egress) {
  constexpr std::string_view kKey = "public_ranges";
  constexpr auto kEligible = std::to_array<std::string_view>(
      {"192.0.2.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "2001:2::/48",
       "2001:db8::/32", "3fff::/20"});
  ASSIGN_OR_RETURN(const Strings texts, egress.GetStrings(kKey, {}));
  std::vector<IpRange> ranges;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(const IpRange range,
                     At(egress, kKey, IpRange::Parse(absl::StripAsciiWhitespace(text))));
    if (std::ranges::none_of(
            kEligible, [&](std::string_view it) { return IpRange::Parse(it)->Contains(range); })) {
      return egress.Invalid(kKey, Quoted(text) +
                                      " is not within a range for benchmarking or documentation, "
                                      "such as 198.18.0.0/15; for others use allow_private");
    }
    ranges.push_back(range);
  }
  return ranges;
}

absl::StatusOr<std::vector<Endpoint>> ReadEndpoints(ConfigTable& table, const std::string& key,
                                                    bool may_map_port) {
  const absl::StatusOr<Strings> texts = table.GetStrings(key, {});
  if (!texts.ok() || texts->empty()) {
    return table.Invalid(key,
                         "must be an address or a list of them, and a name with dots needs quotes, "
                         R"(as in "api.example.com" = "10.0.0.5")");
  }
  std::vector<Endpoint> endpoints;
  for (const std::string& text : *texts) {
    ASSIGN_OR_RETURN(const Destination to,
                     At(table, key, Destination::Parse(absl::StripAsciiWhitespace(text), 0)));
    if (!to.host.address()) return table.Invalid(key, Quoted(text) + " is a name, not an address");
    if (to.port != 0 && !may_map_port) {
      return table.Invalid(key,
                           R"(to map a port, give one on both sides: "NAME:443" = "ADDRESS:8443")");
    }
    endpoints.push_back({.address = *to.host.address(), .port = to.port});
  }
  return endpoints;
}

absl::StatusOr<StaticHosts> ReadStaticHosts(ConfigTable& table) {
  StaticHosts hosts;
  for (const std::string& key : table.Keys()) {
    ASSIGN_OR_RETURN(const Destination from,
                     At(table, key, Destination::Parse(absl::StripAsciiWhitespace(key), 0)));
    if (from.host.address()) {
      return table.Invalid(key, R"(the name comes first, as in "api.example.com" = "10.0.0.5")");
    }
    if (hosts.contains(from)) return table.Invalid(key, "is the same name as an earlier entry");
    ASSIGN_OR_RETURN(hosts[from], ReadEndpoints(table, key, from.port != 0));
  }
  return hosts;
}

absl::StatusOr<Destination> ParseProxyUrl(std::string_view url) {
  constexpr std::string_view kScheme = "http://";
  // First, so that no later message quotes a password.
  if (absl::StrContains(url, '@')) {
    return absl::InvalidArgumentError(
        "must not hold credentials; use upstream_credentials_file or upstream_credentials_env");
  }
  url = absl::StripSuffix(absl::StripAsciiWhitespace(url), "/");
  if (absl::StartsWithIgnoreCase(url, kScheme)) url.remove_prefix(kScheme.size());
  if (absl::StrContains(url, '/')) {
    return absl::InvalidArgumentError(
        "must be http://HOST:PORT; proxies that are reached by TLS, SOCKS or a PAC file are not "
        "supported");
  }
  return Destination::Parse(url);
}

absl::StatusOr<Secret> ReadCredentials(ConfigTable& egress) {
  constexpr std::string_view kFile = "upstream_credentials_file";
  constexpr std::string_view kVariable = "upstream_credentials_env";
  ASSIGN_OR_RETURN(const auto file, egress.GetPath(kFile, "", std::filesystem::path()));
  ASSIGN_OR_RETURN(const std::string variable, egress.GetString(kVariable, ""));
  if (file.empty() && variable.empty()) return Secret();
  if (file.empty()) return At(egress, kVariable, ReadCredentialsVariable(variable));
  if (variable.empty()) return At(egress, kFile, ReadCredentialsFile(file));
  return egress.Invalid(kVariable, absl::StrCat("cannot be set together with ", kFile));
}

absl::StatusOr<std::optional<UpstreamProxy>> ReadUpstream(ConfigTable& egress) {
  constexpr std::string_view kKey = "upstream_proxy";
  constexpr auto kLookups = std::to_array<std::string_view>({"both", "daemon", "proxy"});
  UpstreamProxy upstream;
  ASSIGN_OR_RETURN(const std::string url, egress.GetString(kKey, ""));
  ASSIGN_OR_RETURN(upstream.credentials, ReadCredentials(egress));
  ASSIGN_OR_RETURN(upstream.bypass, ReadPatterns(egress, "upstream_bypass", DefaultPorts::kAll));
  ASSIGN_OR_RETURN(const size_t lookup, egress.GetChoice("upstream_lookup", 0, kLookups));
  upstream.lookup = static_cast<UpstreamProxy::Lookup>(lookup);
  if (url.empty()) {
    if (upstream.credentials.empty() && upstream.bypass.empty() && lookup == 0) return std::nullopt;
    return egress.Invalid(kKey, "is missing, and the other upstream keys do nothing without it");
  }
  ASSIGN_OR_RETURN(upstream.address, At(egress, kKey, ParseProxyUrl(url)));
  return upstream;
}

absl::StatusOr<std::string> ReadExtraRoots(ConfigTable& egress) {
  constexpr std::string_view kKey = "extra_roots";
  ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> files, egress.GetPaths(kKey));
  std::string roots;
  for (const std::filesystem::path& file : files) {
    ASSIGN_OR_RETURN(const std::string certificates, At(egress, kKey, ReadCertificates(file)));
    roots += certificates;
  }
  return roots;
}

absl::Status ReadLimits(ConfigTable& egress, EgressSettings& settings) {
  const auto read = [&](std::string_view key, size_t fallback, int64_t most) {
    return egress.GetInteger(key, static_cast<int64_t>(fallback), 1, most);
  };
  ASSIGN_OR_RETURN(settings.connections,
                   read("connections", settings.connections, kMostConnections));
  ASSIGN_OR_RETURN(settings.connections_per_sandbox,
                   read("connections_per_sandbox", settings.connections_per_sandbox,
                        kMostConnectionsPerSandbox));
  for (const auto& [key, timeout] : {std::pair("connect_timeout", &settings.connect_timeout),
                                     {"idle_timeout", &settings.idle_timeout}}) {
    ASSIGN_OR_RETURN(*timeout, egress.GetDuration(key, *timeout));
    if (*timeout < std::chrono::milliseconds(1) || *timeout > std::chrono::days(30)) {
      return egress.Invalid(key, "must be from 1ms to 30d");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EgressSettings> ReadEgressSettings(ConfigTable& top) {
  EgressSettings settings;
  ConfigTable& egress = top.Table("egress");
  RETURN_IF_ERROR(ReadPresets(egress.Table("presets"), settings.presets));
  RETURN_IF_ERROR(ReadRules(top.Table("policy"), settings));
  ASSIGN_OR_RETURN(settings.allow_private, ReadAllowPrivate(egress));
  ASSIGN_OR_RETURN(settings.public_ranges, ReadPublicRanges(egress));
  ASSIGN_OR_RETURN(settings.hosts, ReadStaticHosts(egress.Table("hosts")));
  ASSIGN_OR_RETURN(settings.upstream, ReadUpstream(egress));
  ASSIGN_OR_RETURN(settings.extra_roots, ReadExtraRoots(egress));
  RETURN_IF_ERROR(ReadLimits(egress, settings));
  return settings;
}

}  // namespace sandboxd

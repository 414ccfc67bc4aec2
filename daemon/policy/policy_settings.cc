#include "daemon/policy/policy_settings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxNameBytes = 63;
constexpr std::chrono::milliseconds kShortestTimeout{1};
constexpr std::chrono::hours kLongestTimeout{24};
constexpr uint64_t kLeastHeldUpload = uint64_t{1} << 10U;
constexpr uint64_t kMostHeldUpload = uint64_t{1} << 30U;

// In the order of NetworkMode.
constexpr auto kModeNames =
    std::to_array<std::string_view>({"none", "unrestricted", "allowlist", "ask", "open"});

absl::StatusOr<std::string> ReadName(ConfigTable& rule) {
  ASSIGN_OR_RETURN(std::string name, rule.GetString("name", ""));
  if (name.empty() || IsMadeOf(name, "._-", kMaxNameBytes)) return name;
  return rule.Invalid("name", "must have at most 63 letters, digits, `.`, `_` or `-`");
}

// An empty list reads as "nothing" but would match everything, so it is refused.
absl::StatusOr<std::vector<std::string>> ReadCondition(ConfigTable& rule, std::string_view key) {
  ASSIGN_OR_RETURN(std::vector<std::string> items, rule.GetStrings(key, {}));
  if (items.empty() && rule.Has(key)) {
    return rule.Invalid(key, "is empty; leave it out to match all, or remove the rule");
  }
  for (std::string& item : items) {
    absl::StripAsciiWhitespace(&item);
    if (item.empty()) return rule.Invalid(key, "must not hold a blank string");
  }
  return items;
}

absl::StatusOr<std::vector<std::string>> ReadUsers(ConfigTable& rule) {
  ASSIGN_OR_RETURN(std::vector<std::string> users, ReadCondition(rule, "users"));
  for (const std::string& user : users) {
    for (const std::string_view part : absl::StrSplit(user, absl::MaxSplits(':', 1))) {
      if (IsMadeOf(part, "._-$", kMaxNameBytes)) continue;
      return rule.Invalid("users",
                          Quoted(user) + " must be a name or a number, optionally with :GROUP");
    }
  }
  return users;
}

absl::StatusOr<ScopedRule> ReadActionRule(ConfigTable& table, std::string_view patterns_key) {
  ScopedRule read;
  ASSIGN_OR_RETURN(read.rule.effect, ReadEffect(table, "effect"));
  ASSIGN_OR_RETURN(read.rule.name, ReadName(table));
  ASSIGN_OR_RETURN(read.rule.patterns, ReadCondition(table, patterns_key));
  ASSIGN_OR_RETURN(read.rule.users, ReadUsers(table));
  ASSIGN_OR_RETURN(read.scope, ReadScope(table));
  return read;
}

absl::StatusOr<ScopedRule> ReadExecRule(ConfigTable& table) {
  return ReadActionRule(table, "commands");
}

absl::StatusOr<ScopedRule> ReadWriteRule(ConfigTable& table) {
  ASSIGN_OR_RETURN(ScopedRule read, ReadActionRule(table, "paths"));
  // A caller chooses the working directory, so the operator's paths must not depend on it.
  for (const std::string& path : read.rule.patterns) {
    if (path.starts_with('/') || path.starts_with('*')) continue;
    return table.Invalid("paths", Quoted(path) + " must start with / or *, such as " +
                                      R"("/workspace/.git/*" or "*/.env")");
  }
  return read;
}

absl::StatusOr<std::vector<NetworkMode>> ReadModes(ConfigTable& rule) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ReadCondition(rule, "network_modes"));
  std::vector<NetworkMode> modes;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(kModeNames, absl::AsciiStrToLower(name));
    if (found == kModeNames.end()) {
      return rule.Invalid("network_modes", absl::StrCat(Quoted(name), " is not one of ",
                                                        absl::StrJoin(kModeNames, ", ")));
    }
    modes.push_back(static_cast<NetworkMode>(found - kModeNames.begin() + 1));
  }
  return modes;
}

absl::StatusOr<CreateRule> ReadCreateRule(ConfigTable& table) {
  CreateRule rule;
  ASSIGN_OR_RETURN(rule.effect, ReadEffect(table, "effect"));
  ASSIGN_OR_RETURN(rule.name, ReadName(table));
  ASSIGN_OR_RETURN(rule.scope, ReadScope(table));
  ASSIGN_OR_RETURN(rule.network_modes, ReadModes(table));
  ASSIGN_OR_RETURN(rule.secrets, ReadCondition(table, "secrets"));
  ASSIGN_OR_RETURN(rule.users, ReadUsers(table));
  if (table.Has("native")) {
    ASSIGN_OR_RETURN(rule.native, table.GetBool("native", false));
  }
  return rule;
}

template <typename Rule>
absl::StatusOr<OperatorRules<Rule>> ReadRules(ConfigTable& policy, std::string_view kind,
                                              absl::StatusOr<Rule> (*read_rule)(ConfigTable&)) {
  OperatorRules<Rule> read;
  ASSIGN_OR_RETURN(read.otherwise, ReadEffect(policy.Table("default"), kind, Effect::kAllow));
  ASSIGN_OR_RETURN(const std::vector<ConfigTable*> tables, policy.Tables(kind));
  for (ConfigTable* const table : tables) {
    ASSIGN_OR_RETURN(read.rules.emplace_back(), read_rule(*table));
  }
  return read;
}

}  // namespace

absl::StatusOr<PolicySettings> ReadPolicySettings(ConfigTable& top) {
  ConfigTable& policy = top.Table("policy");
  PolicySettings settings;
  ASSIGN_OR_RETURN(settings.exec, ReadRules(policy, "exec", ReadExecRule));
  ASSIGN_OR_RETURN(settings.write, ReadRules(policy, "write", ReadWriteRule));
  ASSIGN_OR_RETURN(settings.create, ReadRules(policy, "create", ReadCreateRule));
  ASSIGN_OR_RETURN(settings.approval_timeout,
                   policy.GetDuration("approval_timeout", settings.approval_timeout));
  if (settings.approval_timeout < kShortestTimeout || settings.approval_timeout > kLongestTimeout) {
    return policy.Invalid("approval_timeout", "must be from 1ms to 24h");
  }
  ASSIGN_OR_RETURN(settings.max_held_upload,
                   policy.GetSize("max_held_upload", settings.max_held_upload));
  if (settings.max_held_upload < kLeastHeldUpload || settings.max_held_upload > kMostHeldUpload) {
    return policy.Invalid("max_held_upload", "must be from 1K to 1G");
  }
  return settings;
}

std::string_view NetworkModeName(NetworkMode mode) {
  return kModeNames.at(static_cast<size_t>(mode) - 1);
}

}  // namespace sandboxd

#include "daemon/service/policy_messages.h"

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/service/messages.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

static_assert(Same(Effect::kAllow, v1::RULE_EFFECT_ALLOW));
static_assert(Same(Effect::kAsk, v1::RULE_EFFECT_ASK));
static_assert(Same(Effect::kDeny, v1::RULE_EFFECT_DENY));
static_assert(Same(NetworkMode::kNone, v1::NETWORK_MODE_NONE));
static_assert(Same(NetworkMode::kUnrestricted, v1::NETWORK_MODE_UNRESTRICTED));
static_assert(Same(NetworkMode::kAllowlist, v1::NETWORK_MODE_ALLOWLIST));
static_assert(Same(NetworkMode::kAsk, v1::NETWORK_MODE_ASK));
static_assert(Same(NetworkMode::kOpen, v1::NETWORK_MODE_OPEN));

constexpr size_t kMaxRules = 1024;
constexpr size_t kMaxItems = 8192;
constexpr size_t kMaxPolicyBytes = size_t{512} << 10U;

using Strings = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::string> Copy(const Strings& items) { return {items.begin(), items.end()}; }

void Assign(const std::vector<std::string>& items, Strings& field) {
  field.Assign(items.begin(), items.end());
}

absl::Status CheckSize(std::string_view field, const google::protobuf::Message& message,
                       size_t rules) {
  if (rules <= kMaxRules && message.ByteSizeLong() <= kMaxPolicyBytes) return absl::OkStatus();
  return InvalidField(field, "may have ", kMaxRules, " rules and ", FormatSize(kMaxPolicyBytes),
                      " in all");
}

absl::StatusOr<Effect> ReadEffect(std::string_view field, int value) {
  ASSIGN_OR_RETURN(const std::optional<Effect> effect,
                   ReadEnum<Effect>(field, value, v1::RuleEffect_IsValid));
  return effect.value_or(Effect::kAllow);
}

absl::StatusOr<ActionRule> ReadActionRule(const std::string& field, const auto& message,
                                          std::string_view patterns_name, const Strings& patterns) {
  ActionRule rule = {
      .name = message.name(), .patterns = Copy(patterns), .users = Copy(message.users())};
  ASSIGN_OR_RETURN(rule.effect, ReadEffect(field + "effect", message.effect()));
  if (!rule.name.empty()) RETURN_IF_ERROR(CheckName(field + "name", rule.name));
  for (const std::string& pattern : rule.patterns) {
    RETURN_IF_ERROR(CheckPath(absl::StrCat(field, patterns_name), pattern));
  }
  for (const std::string& user : rule.users) {
    if (user.empty()) return InvalidField(field + "users", "must not hold an empty name");
    RETURN_IF_ERROR(CheckUser(field + "users", user));
  }
  return rule;
}

void WriteActionRule(const ActionRule& rule, auto& message, Strings& patterns) {
  message.set_effect(static_cast<v1::RuleEffect>(rule.effect));
  message.set_name(rule.name);
  Assign(rule.patterns, patterns);
  Assign(rule.users, *message.mutable_users());
}

}  // namespace

absl::StatusOr<NetworkRequest> ReadNetwork(const v1::NetworkPolicy& message) {
  RETURN_IF_ERROR(CheckSize("network", message, message.rules_size()));
  NetworkRequest network;
  ASSIGN_OR_RETURN(network.mode,
                   ReadEnum<NetworkMode>("network.mode", message.mode(), v1::NetworkMode_IsValid));
  for (const v1::EgressRule& rule : message.rules()) {
    const std::string field = absl::StrCat("network.rules[", network.rules.size(), "].");
    ASSIGN_OR_RETURN(const Effect effect, ReadEffect(field + "effect", rule.effect()));
    network.rules.push_back({.effect = effect,
                             .name = rule.name(),
                             .hosts = Copy(rule.hosts()),
                             .presets = Copy(rule.presets()),
                             .methods = Copy(rule.methods()),
                             .paths = Copy(rule.paths())});
  }
  return network;
}

absl::StatusOr<ActionPolicy> ReadActionPolicy(const v1::ActionPolicy& message) {
  RETURN_IF_ERROR(
      CheckSize("policy", message, message.exec_rules_size() + message.write_rules_size()));
  ActionPolicy policy;
  size_t items = 0;
  for (const v1::ExecRule& rule : message.exec_rules()) {
    const std::string field = absl::StrCat("policy.exec_rules[", policy.exec.rules.size(), "].");
    ASSIGN_OR_RETURN(policy.exec.rules.emplace_back(),
                     ReadActionRule(field, rule, "commands", rule.commands()));
    items += rule.commands_size() + rule.users_size();
  }
  for (const v1::WriteRule& rule : message.write_rules()) {
    const std::string field = absl::StrCat("policy.write_rules[", policy.write.rules.size(), "].");
    ASSIGN_OR_RETURN(policy.write.rules.emplace_back(),
                     ReadActionRule(field, rule, "paths", rule.paths()));
    for (const std::string& path : rule.paths()) {
      if (path.starts_with('/') || path.starts_with('*')) continue;
      return InvalidField(field + "paths", Quoted(path),
                          " would match nothing; start it with / or *");
    }
    items += rule.paths_size() + rule.users_size();
  }
  if (items > kMaxItems) {
    return InvalidField("policy", "may have ", kMaxItems, " patterns and users in all");
  }
  ASSIGN_OR_RETURN(policy.exec.otherwise,
                   ReadEffect("policy.exec_default", message.exec_default()));
  ASSIGN_OR_RETURN(policy.write.otherwise,
                   ReadEffect("policy.write_default", message.write_default()));
  return policy;
}

void WriteNetwork(const NetworkPolicy& network, v1::NetworkPolicy& message) {
  message.set_mode(static_cast<v1::NetworkMode>(network.mode));
  for (const EgressRule& rule : network.rules) {
    v1::EgressRule& written = *message.add_rules();
    written.set_effect(static_cast<v1::RuleEffect>(rule.effect));
    written.set_name(rule.name);
    Assign(rule.hosts, *written.mutable_hosts());
    Assign(rule.presets, *written.mutable_presets());
    Assign(rule.methods, *written.mutable_methods());
    Assign(rule.paths, *written.mutable_paths());
  }
}

void WriteActionPolicy(const ActionPolicy& policy, v1::ActionPolicy& message) {
  for (const ActionRule& rule : policy.exec.rules) {
    v1::ExecRule& written = *message.add_exec_rules();
    WriteActionRule(rule, written, *written.mutable_commands());
  }
  for (const ActionRule& rule : policy.write.rules) {
    v1::WriteRule& written = *message.add_write_rules();
    WriteActionRule(rule, written, *written.mutable_paths());
  }
  message.set_exec_default(static_cast<v1::RuleEffect>(policy.exec.otherwise));
  message.set_write_default(static_cast<v1::RuleEffect>(policy.write.otherwise));
}

}  // namespace sandboxd

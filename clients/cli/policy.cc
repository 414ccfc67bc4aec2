#include "clients/cli/policy.h"

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/text_file.h"
#include "clients/cli/cells.h"
#include "clients/cli/json.h"
#include "google/protobuf/struct.pb.h"

namespace sandboxd::cli {
namespace {

constexpr size_t kMaxPolicyBytes = size_t{4} << 20U;

absl::StatusOr<v1::CreateSandboxRequest> ReadPolicyFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string json, ReadTextFile(path, "the policy file", kMaxPolicyBytes));
  const std::string source = "the policy file " + Quoted(path);
  // A Struct also refuses a repeated key, of which a message would silently keep one.
  google::protobuf::Struct top;
  RETURN_IF_ERROR(ParseJson(json, source, top));
  const bool bare_network = top.fields().contains("mode") || top.fields().contains("rules");
  for (const auto& [key, value] : top.fields()) {
    if (bare_network || key == "network" || key == "policy") continue;
    return absl::InvalidArgumentError(absl::StrCat(source, " has the key ", Quoted(key),
                                                   R"(; it may have "network" and "policy")"));
  }
  v1::CreateSandboxRequest request;
  absl::Status parsed = bare_network ? ParseJson(json, source, *request.mutable_network())
                                     : ParseJson(json, source, request);
  if (parsed.ok()) return request;
  if (!absl::StrContains(parsed.message(), "unknown enum value")) return parsed;
  return absl::InvalidArgumentError(absl::StrCat(
      parsed.message(), "; write the whole name, as in RULE_EFFECT_DENY or NETWORK_MODE_OPEN"));
}

void AddRules(v1::RuleEffect effect, const std::vector<RuleArgument>& rules,
              v1::CreateSandboxRequest& request) {
  for (const RuleArgument& given : rules) {
    v1::EgressRule& rule = *request.mutable_network()->add_rules();
    rule.set_effect(effect);
    rule.mutable_hosts()->Assign(given.hosts.begin(), given.hosts.end());
    rule.mutable_presets()->Assign(given.presets.begin(), given.presets.end());
    rule.mutable_methods()->Assign(given.methods.begin(), given.methods.end());
    if (!given.path.empty()) rule.add_paths(given.path);
  }
}

}  // namespace

absl::StatusOr<v1::CreateSandboxRequest> ReadPolicy(const PolicyArguments& arguments) {
  v1::CreateSandboxRequest request;
  if (!arguments.file.empty()) {
    ASSIGN_OR_RETURN(request, ReadPolicyFile(arguments.file));
  }
  if (!arguments.network_mode.empty()) {
    request.mutable_network()->set_mode(FromWord<v1::NetworkMode>(arguments.network_mode));
  }
  AddRules(v1::RULE_EFFECT_ALLOW, arguments.allow, request);
  AddRules(v1::RULE_EFFECT_ASK, arguments.ask, request);
  AddRules(v1::RULE_EFFECT_DENY, arguments.deny, request);
  return request;
}

absl::Status WithPresetHint(const absl::Status& status) {
  if (!absl::IsInvalidArgument(status) || !absl::StrContains(status.message(), "preset")) {
    return status;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(status.message(),
                   "\nIn a flag, a word with no dot is a preset. Such a host needs its :PORT."));
}

}  // namespace sandboxd::cli

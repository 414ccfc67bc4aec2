#include "daemon/egress/rules/compiled_rule.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

constexpr size_t kMaxRuleNameBytes = 63;
constexpr size_t kMaxMethodBytes = 32;

absl::StatusOr<std::string> ParseMethod(std::string_view text) {
  std::string method = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  const auto belongs = [](char c) { return absl::ascii_isupper(c) || c == '-' || c == '_'; };
  if (method.empty() || method.size() > kMaxMethodBytes || !std::ranges::all_of(method, belongs)) {
    return Error(Reason::kInvalidArgument, Quoted(text),
                 " is not one HTTP method, such as GET; for every method, give none");
  }
  return method;
}

absl::Status AddHosts(const std::vector<std::string>& texts, CompiledRule& rule) {
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(HostPattern host, HostPattern::Parse(text, DefaultPortsOf(rule.effect)));
    rule.hosts.push_back(std::move(host));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CompiledRule> CompiledRule::Compile(const EgressRule& rule, const Presets& presets,
                                                   std::string_view owner, size_t number) {
  if (!rule.name.empty() && !IsRuleName(rule.name)) {
    return Error(Reason::kInvalidArgument, "the name ", Quoted(rule.name),
                 " must be up to 63 letters, digits, dots, hyphens and underscores");
  }
  if (rule.hosts.empty() && rule.presets.empty()) {
    return Error(Reason::kInvalidArgument,
                 "it needs hosts or presets; the host * stands for every one");
  }
  CompiledRule compiled = {.effect = rule.effect, .title = TitleOf(rule, owner, number)};
  RETURN_IF_ERROR(AddHosts(rule.hosts, compiled));
  for (const std::string& name : rule.presets) {
    const auto preset = presets.find(PresetKey(name));
    if (preset == presets.end()) {
      const auto names = std::views::keys(presets);
      return Error(Reason::kInvalidArgument, "there is no preset ", Quoted(name), "; there are ",
                   absl::StrJoin(std::vector<std::string>(names.begin(), names.end()), ", "));
    }
    RETURN_IF_ERROR(AddHosts(preset->second, compiled));
  }
  for (const std::string& text : rule.methods) {
    ASSIGN_OR_RETURN(compiled.methods.emplace_back(), ParseMethod(text));
  }
  for (const std::string& text : rule.paths) {
    ASSIGN_OR_RETURN(PathPattern path, PathPattern::Parse(text));
    compiled.paths.push_back(std::move(path));
  }
  return compiled;
}

bool CompiledRule::MatchesRequest(std::string_view method, const PathReadings& path) const {
  // Some servers take a method in any letter case.
  const bool allows = effect == Effect::kAllow;
  const auto matches_method = [&](const std::string& ours) {
    return allows ? ours == method : absl::EqualsIgnoreCase(ours, method);
  };
  const auto matches_path = [&](const PathPattern& ours) {
    return allows ? ours.MatchesEvery(path) : ours.MatchesAny(path);
  };
  return (methods.empty() || std::ranges::any_of(methods, matches_method)) &&
         (paths.empty() || std::ranges::any_of(paths, matches_path));
}

bool IsRuleName(std::string_view text) { return IsMadeOf(text, "._-", kMaxRuleNameBytes); }

std::string PresetKey(std::string_view name) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
}

std::string TitleOf(const EgressRule& rule, std::string_view owner, size_t number) {
  if (!IsRuleName(rule.name)) return absl::StrCat(owner, " rule ", number);
  return absl::StrCat(owner, " rule ", Quoted(rule.name));
}

DefaultPorts DefaultPortsOf(Effect effect) {
  return effect == Effect::kAllow ? DefaultPorts::kWeb : DefaultPorts::kAll;
}

}  // namespace sandboxd

#include "daemon/policy/create_gate.h"

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "daemon/policy/checkpoint.h"
#include "daemon/policy/verdict.h"
#include "daemon/policy/weighing.h"

namespace sandboxd {
namespace {

// A rule surely covers a sandbox only if it covers all of its secrets.
Match MatchSecrets(const std::vector<std::string>& patterns,
                   const std::vector<std::string>& secrets) {
  if (patterns.empty()) return Match::kSurely;
  const auto listed = [&](const std::string& secret) {
    return std::ranges::any_of(
        patterns, [&](const std::string& pattern) { return MatchesPattern(pattern, secret); });
  };
  if (std::ranges::none_of(secrets, listed)) return Match::kNo;
  return std::ranges::all_of(secrets, listed) ? Match::kSurely : Match::kMaybe;
}

Match MatchRule(const CreateRule& rule, const Proposal& proposal) {
  const SandboxSpec& spec = proposal.spec;
  const bool has_native = !spec.native.empty();
  if (!rule.scope.Covers(proposal.sandbox) || rule.native.value_or(has_native) != has_native ||
      (!rule.network_modes.empty() &&
       std::ranges::count(rule.network_modes, spec.network.mode) == 0)) {
    return Match::kNo;
  }
  // A backend that isolates does not choose root by itself. Another may run as the daemon's user,
  // and an image may name any.
  const bool unprivileged =
      spec.user.empty() && spec.image.empty() && proposal.sandbox.tier > IsolationTier::kNone;
  return std::min(
      unprivileged ? MatchUnprivilegedUser(rule.users) : MatchUser(rule.users, spec.user),
      MatchSecrets(rule.secrets, proposal.secrets));
}

std::string EffectName(Effect effect) {
  constexpr auto kEffects = std::to_array<std::string_view>({"allow", "ask", "deny"});
  return std::string(kEffects.at(static_cast<size_t>(effect) - 1));
}

// One item that could pass for several, or for another key, goes in quotes.
void AppendItems(std::string_view key, const std::vector<std::string>& items, std::string& text) {
  for (const std::string& item : items) {
    text += &item == items.data() ? absl::StrCat(" ", key, "=") : ",";
    const bool plain = item.find_first_of(", \"") == std::string::npos;
    text += plain ? item : absl::StrCat("\"", absl::CEscape(item), "\"");
  }
}

std::string DescribeRule(const EgressRule& rule) {
  std::string text = EffectName(rule.effect);
  AppendItems("hosts", rule.hosts, text);
  AppendItems("presets", rule.presets, text);
  AppendItems("methods", rule.methods, text);
  AppendItems("paths", rule.paths, text);
  if (!rule.name.empty()) absl::StrAppend(&text, " name=", rule.name);
  return text;
}

void DescribeRules(std::string_view key, std::string_view patterns_key, const ActionRules& rules,
                   Details& details) {
  std::vector<std::string> lines;
  for (const ActionRule& rule : rules.rules) {
    std::string& text = lines.emplace_back(EffectName(rule.effect));
    AppendItems(patterns_key, rule.patterns, text);
    AppendItems("users", rule.users, text);
  }
  if (rules.otherwise != Effect::kAllow)
    lines.push_back("otherwise " + EffectName(rules.otherwise));
  if (!lines.empty()) details.emplace_back(key, std::move(lines));
}

// What only a create settles.
void DescribeSandbox(const Proposal& proposal, Attempt& attempt) {
  const SandboxSpec& spec = proposal.spec;
  Details& details = attempt.details;
  const auto add_text = [&](std::string_view key, const std::string& text) {
    if (!text.empty()) details.emplace_back(key, text);
  };
  const auto add_limit = [&](std::string_view key, uint64_t limit) {
    if (limit != 0) details.emplace_back(key, static_cast<int64_t>(limit));
  };
  add_text("name", proposal.name);
  add_text("lease", proposal.lease);
  DescribeRules("exec_rules", "commands", proposal.policy.exec, details);
  DescribeRules("write_rules", "paths", proposal.policy.write, details);
  add_text("image", spec.image);
  add_text("from", spec.root.id);
  std::vector<std::string> mounts;
  mounts.reserve(spec.mounts.size());
  for (const Mount& mount : spec.mounts) {
    mounts.push_back(absl::StrCat(mount.read_only ? "read-only " : "writable ",
                                  mount.volume.empty() ? "host folder " : "volume ",
                                  Quoted(mount.volume + mount.host_path, PATH_MAX), " at ",
                                  Quoted(mount.path, PATH_MAX)));
  }
  if (!mounts.empty()) details.emplace_back("mounts", std::move(mounts));
  add_text("user", spec.user);
  add_text("directory", spec.working_directory);
  if (spec.resources.cpus != 0) details.emplace_back("cpus", absl::StrCat(spec.resources.cpus));
  add_limit("memory_bytes", spec.resources.memory_bytes);
  add_limit("max_processes", spec.resources.max_processes);
  add_limit("disk_bytes", spec.resources.disk_bytes);
  add_limit("gpus", spec.resources.gpus);
  std::vector<std::string> labels;
  for (const auto& [key, value] : proposal.sandbox.labels) {
    labels.push_back(absl::StrCat(key, "=", value));
  }
  if (!labels.empty()) details.emplace_back("labels", std::move(labels));
  AddVariables(spec.environment, attempt);
  const StepsOutline& manifest = proposal.manifest;
  if (!manifest.steps.empty()) details.emplace_back("manifest", manifest.steps);
  attempt.confidential.insert(attempt.confidential.end(), manifest.confidential.begin(),
                              manifest.confidential.end());
  if (spec.native.empty()) return;
  // Only the backend can tell whether these hold a credential.
  details.emplace_back("native", true);
  attempt.confidential.emplace_back("native_options", spec.native);
}

class RuledCreateGate : public CreateGate {
 public:
  RuledCreateGate(OperatorRules<CreateRule> rules, Approver& approver, AuditLog& audit)
      : rules_(std::move(rules)), checkpoint_(approver, audit) {}

  Task<absl::StatusOr<AuditedAction>> Admit(const Caller& caller,
                                            const Proposal& proposal) override {
    const SandboxFacts& sandbox = proposal.sandbox;
    Attempt attempt = {.action = proposal.action,
                       .caller = caller,
                       .sandbox = sandbox,
                       .verdict = Judge(proposal),
                       .details = DescribeNetwork(proposal.spec.network)};
    if (!proposal.secrets.empty()) attempt.details.emplace_back("secrets", proposal.secrets);
    // Every record has these two already.
    attempt.confidential = {{"backend", sandbox.backend},
                            {"tier", std::string(NameOf(sandbox.tier))}};
    const bool is_create = proposal.action == "sandbox.create";
    if (is_create) DescribeSandbox(proposal, attempt);
    attempt.summary = absl::StrCat(
        is_create ? "create a sandbox" : "widen the network of a sandbox", " on ",
        Quoted(sandbox.backend), " with network ", NetworkModeName(proposal.spec.network.mode),
        proposal.secrets.empty() ? "" : " and secrets ", absl::StrJoin(proposal.secrets, ", "));
    if (const size_t steps = proposal.manifest.steps.size(); steps > 0) {
      absl::StrAppend(&attempt.summary, ", from a manifest of ", steps,
                      steps == 1 ? " step" : " steps");
    }
    co_return co_await checkpoint_.Pass(std::move(attempt));
  }

  void SetRules(OperatorRules<CreateRule> rules) override { rules_ = std::move(rules); }

 private:
  Verdict Judge(const Proposal& proposal) const {
    Scale scale(RuleOwner::kOperator, rules_.otherwise);
    for (size_t i = 0; i < rules_.rules.size(); ++i) {
      const CreateRule& rule = rules_.rules[i];
      scale.Add(rule.effect, rule.name, i, MatchRule(rule, proposal));
    }
    return scale.Read();
  }

  OperatorRules<CreateRule> rules_;
  Checkpoint checkpoint_;
};

}  // namespace

std::unique_ptr<CreateGate> MakeCreateGate(const PolicySettings& settings, Approver& approver,
                                           AuditLog& audit) {
  return std::make_unique<RuledCreateGate>(settings.create, approver, audit);
}

Details DescribeNetwork(const NetworkPolicy& network) {
  Details details = {{"network", std::string(NetworkModeName(network.mode))}};
  std::vector<std::string> rules;
  rules.reserve(network.rules.size());
  for (const EgressRule& rule : network.rules) rules.push_back(DescribeRule(rule));
  if (!rules.empty()) details.emplace_back("network_rules", std::move(rules));
  return details;
}

}  // namespace sandboxd

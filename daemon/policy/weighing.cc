#include "daemon/policy/weighing.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"

namespace sandboxd {
namespace {

using UserAndGroup = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kRoot = "0";

bool IsNumber(std::string_view account) {
  return std::ranges::all_of(account, absl::ascii_isdigit);
}

std::string_view Canonical(std::string_view account) {
  if (account == "root") return kRoot;
  if (IsNumber(account)) {
    while (account.size() > 1 && account[0] == '0') account.remove_prefix(1);
  }
  return account;
}

UserAndGroup Split(std::string_view user) {
  const UserAndGroup parts = absl::StrSplit(user, absl::MaxSplits(':', 1));
  return {Canonical(parts.first), Canonical(parts.second)};
}

// For users and for groups. An empty one is not known.
Match MatchAccount(std::string_view listed, std::string_view actual) {
  if (listed == actual) return Match::kSurely;
  if (listed.empty() || actual.empty()) return Match::kMaybe;
  const bool comparable =
      IsNumber(listed) == IsNumber(actual) || listed == kRoot || actual == kRoot;
  return comparable ? Match::kNo : Match::kMaybe;
}

}  // namespace

void Scale::Add(Effect effect, std::string_view name, size_t index, Match match) {
  if (match == Match::kNo) return;
  const bool first_sure = match == Match::kSurely && !std::exchange(surely_matched_, true);
  if (!strictest_ || effect > strictest_->effect || (effect == strictest_->effect && first_sure)) {
    strictest_ = {.effect = effect, .name = name, .index = index};
  }
}

Verdict Scale::Read() const {
  const bool by_operator = owner_ == RuleOwner::kOperator;
  const std::string_view owner = by_operator ? "the operator's" : "the sandbox's";
  Verdict verdict = {.effect = otherwise_, .by_operator = by_operator};
  if (strictest_) {
    const std::string rule = strictest_->name.empty() ? absl::StrCat("rule ", strictest_->index + 1)
                                                      : "rule " + Quoted(strictest_->name);
    if (surely_matched_ || strictest_->effect >= otherwise_) {
      verdict.effect = strictest_->effect;
      verdict.rule = absl::StrCat(owner, " ", rule);
    } else {
      verdict.rule = absl::StrCat(owner, " default (", rule, " may not cover all of this)");
    }
  } else if (otherwise_ != Effect::kAllow) {
    verdict.rule = absl::StrCat(owner, " default");
  }
  return verdict;
}

RulesInForce::RulesInForce(const OperatorRules<ScopedRule>& operators, const ActionRules& own,
                           const SandboxFacts& sandbox, std::string_view user,
                           absl::FunctionRef<std::string(std::string_view)> prepare)
    : operators_default_(operators.otherwise), own_default_(own.otherwise) {
  const auto add = [&](RuleOwner owner, size_t index, const ActionRule& rule) {
    const Match match = MatchUser(rule.users, user);
    if (match == Match::kNo) return;
    rules_.push_back(
        {.owner = owner, .index = index, .effect = rule.effect, .name = rule.name, .user = match});
    for (const std::string& pattern : rule.patterns) {
      rules_.back().patterns.push_back(prepare(pattern));
    }
  };
  for (size_t i = 0; i < operators.rules.size(); ++i) {
    const ScopedRule& scoped = operators.rules[i];
    if (scoped.scope.Covers(sandbox)) add(RuleOwner::kOperator, i, scoped.rule);
  }
  for (size_t i = 0; i < own.rules.size(); ++i) add(RuleOwner::kSandbox, i, own.rules[i]);
}

bool RulesInForce::empty() const {
  return rules_.empty() && operators_default_ == Effect::kAllow && own_default_ == Effect::kAllow;
}

Verdict RulesInForce::Judge(absl::FunctionRef<Match(std::string_view)> match) const {
  Scale operators(RuleOwner::kOperator, operators_default_);
  Scale own(RuleOwner::kSandbox, own_default_);
  for (const Rule& rule : rules_) {
    Match best = rule.patterns.empty() ? Match::kSurely : Match::kNo;
    for (const std::string& pattern : rule.patterns) {
      if (best < rule.user) best = std::max(best, match(pattern));
    }
    (rule.owner == RuleOwner::kOperator ? operators : own)
        .Add(rule.effect, rule.name, rule.index, std::min(best, rule.user));
  }
  return Stricter(operators.Read(), own.Read());
}

Match MatchUser(const std::vector<std::string>& listed, std::string_view user) {
  if (listed.empty()) return Match::kSurely;
  const UserAndGroup actual = Split(user);
  Match best = Match::kNo;
  for (const std::string& item : listed) {
    const UserAndGroup wanted = Split(item);
    best = std::max(best, std::min(MatchAccount(wanted.first, actual.first),
                                   MatchAccount(wanted.second, actual.second)));
  }
  return best;
}

Match MatchUnprivilegedUser(const std::vector<std::string>& listed) {
  if (listed.empty()) return Match::kSurely;
  const auto is_root = [](const std::string& user) { return Split(user).first == kRoot; };
  return std::ranges::all_of(listed, is_root) ? Match::kNo : Match::kMaybe;
}

}  // namespace sandboxd

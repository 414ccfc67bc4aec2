// How the rules that match an action come to one verdict.

#ifndef DAEMON_POLICY_WEIGHING_H_
#define DAEMON_POLICY_WEIGHING_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/core/rule_values.h"
#include "daemon/core/sandbox_values.h"
#include "daemon/policy/policy_settings.h"
#include "daemon/policy/verdict.h"

namespace sandboxd {

// A rule that only may match can make a verdict stricter, but never takes the default's place. So
// doubt never lets anything through. Of two, `and` is the lesser and `or` the greater.
enum class Match : uint8_t { kNo, kMaybe, kSurely };

enum class RuleOwner : uint8_t { kOperator, kSandbox };

// Weighs the rules of one owner. Their names must outlive it.
class Scale {
 public:
  Scale(RuleOwner owner, Effect otherwise) : owner_(owner), otherwise_(otherwise) {}

  // `index` is the rule's place in its list, from 0.
  void Add(Effect effect, std::string_view name, size_t index, Match match);

  // Its `rule` is empty if only a default allows the action.
  Verdict Read() const;

 private:
  struct Matched {
    Effect effect;
    std::string_view name;
    size_t index;
  };

  RuleOwner owner_;
  Effect otherwise_;
  std::optional<Matched> strictest_;
  bool surely_matched_ = false;
};

// The rules on commands, or on files, that bear on one user in one sandbox.
class RulesInForce {
 public:
  // `prepare` puts a pattern in the form that Judge passes on.
  RulesInForce(const OperatorRules<ScopedRule>& operators, const ActionRules& own,
               const SandboxFacts& sandbox, std::string_view user,
               absl::FunctionRef<std::string(std::string_view)> prepare);

  // Whether there is nothing to judge by, so that all is allowed.
  bool empty() const;

  Verdict Judge(absl::FunctionRef<Match(std::string_view pattern)> match) const;

 private:
  struct Rule {
    RuleOwner owner;
    size_t index;
    Effect effect;
    std::string name;
    Match user;
    std::vector<std::string> patterns;
  };

  std::vector<Rule> rules_;
  Effect operators_default_;
  Effect own_default_;
};

// Whether `user` is among `listed`, or `listed` is empty. Each is a name or a number, optionally
// with :GROUP; an empty `user` may be anyone. Only the sandbox knows which number a name has, so
// apart from root, which is 0, any name may be any number.
Match MatchUser(const std::vector<std::string>& listed, std::string_view user);

// The same for a user of whom it is known only that it is not root.
Match MatchUnprivilegedUser(const std::vector<std::string>& listed);

}  // namespace sandboxd

#endif  // DAEMON_POLICY_WEIGHING_H_

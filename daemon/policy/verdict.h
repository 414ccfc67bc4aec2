#ifndef DAEMON_POLICY_VERDICT_H_
#define DAEMON_POLICY_VERDICT_H_

#include <string>
#include <string_view>

#include "daemon/core/rule_values.h"

namespace sandboxd {

// What the rules say of one action.
struct Verdict {
  Effect effect = Effect::kAllow;
  // The rule that says so, for people: `the operator's rule "no-push"`, `the sandbox's rule 2`.
  std::string rule;
  // Whether the operator's rules alone give this effect.
  bool by_operator = false;
};

// Of two that are as strict, the first that names a rule.
Verdict Stricter(Verdict first, Verdict second);

// Whether `pattern`, in which `*` stands for any text, matches all of `text`. Takes linear time.
bool MatchesPattern(std::string_view pattern, std::string_view text);

}  // namespace sandboxd

#endif  // DAEMON_POLICY_VERDICT_H_

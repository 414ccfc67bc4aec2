#ifndef BACKENDS_FAKE_RULES_H_
#define BACKENDS_FAKE_RULES_H_

#include <fnmatch.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "backends/fake/quota.h"
#include "daemon/core/error.h"
#include "daemon/core/exec_values.h"

namespace sandboxd::fake {

inline bool Matches(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

// What a command does. fake.proto says what the fields mean.
struct Script {
  Charge charge;
  std::string stdout_text;
  std::string stderr_text;
  ExecResult result;
  std::chrono::nanoseconds duration{0};
  std::map<std::string, std::string> files;
  bool echo_stdin = false;
};

// How a call goes wrong.
struct Fault {
  Charge charge;
  std::chrono::nanoseconds delay{0};
  absl::Status error;
};

// When a script or a fault applies.
struct Trigger {
  std::string sandbox_id;  // Every sandbox if empty.
  std::string pattern;
  uint32_t times = 0;  // Any number if zero.
};

// Scripts or faults, of which the newest that matches is used.
template <typename Effect>
class Rules {
 public:
  // For each sandbox, and for the rules of all. It bounds the work of one Use.
  static constexpr size_t kMaxRules = 4096;

  absl::Status Add(Trigger trigger, Effect effect) {
    std::list<Rule>& scope = scopes_[trigger.sandbox_id];
    if (scope.size() == kMaxRules) {
      return Error(Reason::kLimitReached, "there are already ", kMaxRules,
                   " of these; give them a sandbox_id, or call Reset");
    }
    scope.push_front({.serial = ++added_,
                      .trigger = std::move(trigger),
                      .effect = std::make_shared<const Effect>(std::move(effect))});
    return absl::OkStatus();
  }

  // Counts one use of the rule for `subject`. Null if there is none.
  std::shared_ptr<const Effect> Use(const std::string& sandbox_id, const std::string& subject) {
    std::list<Rule>* best_scope = nullptr;
    typename std::list<Rule>::iterator best;
    for (const auto scope : {scopes_.find(sandbox_id), scopes_.find("")}) {
      if (scope == scopes_.end()) continue;
      const auto found = std::ranges::find_if(
          scope->second, [&](const Rule& rule) { return Matches(rule.trigger.pattern, subject); });
      if (found != scope->second.end() && (best_scope == nullptr || found->serial > best->serial)) {
        best_scope = &scope->second;
        best = found;
      }
    }
    if (best_scope == nullptr) return nullptr;
    std::shared_ptr<const Effect> effect = best->effect;
    if (best->trigger.times == 1) {
      best_scope->erase(best);
    } else if (best->trigger.times > 1) {
      --best->trigger.times;
    }
    return effect;
  }

  // Forgets the rules of one sandbox, or all if `sandbox_id` is empty.
  void Forget(const std::string& sandbox_id) {
    if (sandbox_id.empty()) scopes_.clear();
    scopes_.erase(sandbox_id);
  }

 private:
  struct Rule {
    uint64_t serial;
    Trigger trigger;
    std::shared_ptr<const Effect> effect;
  };

  std::map<std::string, std::list<Rule>> scopes_;  // Newest first.
  uint64_t added_ = 0;
};

}  // namespace sandboxd::fake

#endif  // BACKENDS_FAKE_RULES_H_

#include "daemon/policy/verdict.h"

#include <cstring>

namespace sandboxd {

Verdict Stricter(Verdict first, Verdict second) {
  if (second.effect > first.effect || (second.effect == first.effect && first.rule.empty())) {
    return second;
  }
  return first;
}

bool MatchesPattern(std::string_view pattern, std::string_view text) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  if (!text.starts_with(pattern.substr(0, star))) return false;
  text.remove_prefix(star);
  while (true) {
    pattern.remove_prefix(star + 1);
    star = pattern.find('*');
    if (star == std::string_view::npos) return text.ends_with(pattern);
    if (star == 0) continue;
    // Unlike find, memmem is never quadratic.
    const void* const found = memmem(text.data(), text.size(), pattern.data(), star);
    if (found == nullptr) return false;
    text.remove_prefix(static_cast<const char*>(found) - text.data() + star);
  }
}

}  // namespace sandboxd

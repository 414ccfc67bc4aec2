#include "clients/cli/rule_flag.h"

#include <arpa/inet.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace sandboxd::cli {
namespace {

bool IsAddress(std::string_view text) {
  std::string bare(absl::StripSuffix(absl::StripPrefix(text, "["), "]"));
  in6_addr ignored = {};
  return inet_pton(AF_INET, bare.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, bare.c_str(), &ignored) == 1;
}

// Where the path starts, or the size. The slash of a range, as in 203.0.113.0/24, starts none.
size_t FindPath(std::string_view target) {
  size_t slash = target.find('/');
  for (; slash != std::string_view::npos; slash = target.find('/', slash + 1)) {
    const size_t host = target.rfind(',', slash) + 1;
    const std::string_view rest = target.substr(slash + 1);
    const std::string_view bits = rest.substr(0, rest.find_first_of("]:,/"));
    if (!IsAddress(target.substr(host, slash - host)) || bits.empty() ||
        !std::ranges::all_of(bits, absl::ascii_isdigit)) {
      return slash;
    }
  }
  return target.size();
}

bool IsWord(std::string_view text) {
  return IsMadeOf(text, "-_") && absl::ascii_isalpha(text.front());
}

// Lower case is taken only for the usual ones, so that `pypi npm` is not read as a method.
bool IsMethod(std::string_view text) {
  const std::string upper = absl::AsciiStrToUpper(text);
  return IsWord(text) &&
         (text == upper ||
          absl::StrContains(" GET HEAD POST PUT PATCH DELETE OPTIONS ", " " + upper + " "));
}

}  // namespace

absl::StatusOr<RuleArgument> ParseRule(std::string_view text) {
  const auto invalid = [&](std::string_view problem) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(text), " ", problem));
  };
  constexpr std::string_view kForm = "does not have the form [METHOD ]HOST[:PORT][/PATH]";
  const std::vector<std::string_view> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  if (words.empty() || words.size() > 2) return invalid(kForm);

  RuleArgument rule;
  if (words.size() == 2) {
    for (const std::string_view method : absl::StrSplit(words.front(), ',')) {
      if (!IsMethod(method)) return invalid(kForm);
      rule.methods.push_back(absl::AsciiStrToUpper(method));
    }
  }
  const std::string_view target = words.back();
  const size_t path = FindPath(target);
  rule.path = target.substr(path);
  if (target.substr(0, path).ends_with(':') && rule.path.starts_with("//")) {
    return invalid("is a URL; leave out the scheme, as in example.com or example.com:8443/v1/*");
  }
  if (rule.path == "/") {
    return invalid("would match only the path /; leave out the slash for the whole host");
  }
  if (absl::StrContains(rule.path, '?')) return invalid("has a query, which rules do not see");
  for (const std::string_view host : absl::StrSplit(target.substr(0, path), ',')) {
    if (host.empty()) return invalid(kForm);
    if (IsWord(host)) {
      rule.presets.push_back(absl::AsciiStrToLower(host));
    } else {
      rule.hosts.emplace_back(host);
    }
  }
  return rule;
}

}  // namespace sandboxd::cli

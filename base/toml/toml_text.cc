#include "base/toml/toml_text.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// The document itself is the first level.
constexpr size_t kMaxTomlDepth = 64;

// The position after the string that starts at `start`, in any of TOML's four forms.
size_t EndOfString(std::string_view text, size_t start) {
  const char quote = text[start];
  const bool has_lines = text.substr(start, 3) == std::string(3, quote);
  const std::string_view closer = text.substr(start, has_lines ? 3 : 1);
  size_t at = start + closer.size();
  while (at < text.size() && !text.substr(at).starts_with(closer)) {
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  }
  // Quotes just before the closing three belong to the text.
  return std::min(has_lines ? text.find_first_not_of(quote, at) : at + 1, text.size());
}

// The position at which the text nests too deep, if it does. The parser bounds brackets but not the
// parts of a key, and recurses over both. It stops at a fault, so what follows one may be misread.
std::optional<size_t> FindTooDeep(std::string_view text) {
  std::vector<size_t> open = {1};  // The level of the current [table], and of each open bracket.
  size_t level = 1;                // That of the table or list in which the next value stands.
  size_t dots = 0;
  bool in_value = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at = EndOfString(text, at) - 1;
    } else if (c == '#') {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (c == '.') {
      ++dots;
    } else if (c == '=') {
      level = open.back() + std::exchange(dots, 0);
      in_value = true;
    } else if (c == ']' && !in_value) {
      level = open.back() = 2 + dots;
    } else if ((c == '[' || c == '{') && in_value) {
      open.push_back(++level);
    } else if (c == ']' || c == '}' || c == ',' || c == '\n') {
      if ((c == ']' || c == '}') && open.size() > 1) open.pop_back();
      if (c == '\n' && open.size() == 1) in_value = false;
      level = open.back();
      dots = 0;
    }
    if (level > kMaxTomlDepth) return at;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<toml::table> ParseTomlText(std::string_view text, std::string_view place) {
  const auto refuse = [&](size_t line, const auto&... why) {
    return absl::InvalidArgumentError(absl::StrCat(place, line, ": ", why...));
  };
  size_t number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (!IsUtf8(line)) return refuse(number, "the line is not UTF-8; save the file as UTF-8");
    if (absl::StrContains(absl::StripSuffix(line, "\r"), '\r')) {
      return refuse(number, "a line ends with a lone CR; save the file with LF or CRLF");
    }
  }
  if (const std::optional<size_t> at = FindTooDeep(text)) {
    return refuse(1 + std::ranges::count(text.substr(0, *at), '\n'), "it nests more than ",
                  kMaxTomlDepth, " levels deep");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return refuse(error.source().begin.line, "not valid TOML: ", Printable(error.description()));
  }
}

}  // namespace sandboxd

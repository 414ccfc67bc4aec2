#include "clients/cli/escape.h"

#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace sandboxd::cli {
namespace {

struct Character {
  uint32_t point = 0;
  bool stray = false;  // `point` is a byte that is not part of a UTF-8 character.

  bool plain() const { return point >= ' ' && point <= '~'; }
};

Character TakeCharacter(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC0 || !IsUtf8(text.substr(0, length))) {
    text.remove_prefix(1);
    return {.point = lead, .stray = lead >= 0x80};
  }
  uint32_t point = lead & (0x7FU >> length);
  for (const unsigned char next : text.substr(1, length - 1))
    point = (point << 6U) | (next & 0x3FU);
  text.remove_prefix(length);
  return {.point = point};
}

std::string Escaped(Character character) {
  const uint32_t point = character.point;
  if (character.plain()) return {static_cast<char>(point)};
  if (point == '\n') return "\\n";
  if (point == '\t') return "\\t";
  if (point == '\r') return "\\r";
  if (point < 0x80 || character.stray) return absl::StrFormat("\\x%02x", point);
  return absl::StrFormat("\\u{%x}", point);
}

std::string EscapedInQuotes(Character character) {
  return (character.point == '"' || character.point == '\\' ? "\\" : "") + Escaped(character);
}

}  // namespace

std::string Ascii(std::string_view text) {
  std::string shown;
  while (!text.empty()) shown += Escaped(TakeCharacter(text));
  return shown;
}

std::string Literal(std::string_view text) {
  std::string shown = "\"";
  while (!text.empty()) shown += EscapedInQuotes(TakeCharacter(text));
  return shown + '"';
}

std::vector<std::string> LiteralLines(std::string_view text, size_t width) {
  std::vector<std::string> lines = {""};
  bool line_ended = false;
  while (!text.empty()) {
    const Character character = TakeCharacter(text);
    const std::string shown = EscapedInQuotes(character);
    if (line_ended || lines.back().size() + shown.size() > width) lines.emplace_back();
    lines.back() += shown;
    // Empty lines share a piece, so that they cannot push the rest off the screen.
    line_ended = character.point == '\n' && !text.starts_with('\n');
  }
  for (std::string& line : lines) line = absl::StrCat("\"", line, "\"");
  return lines;
}

std::string WordOrLiteral(std::string_view text) {
  return IsMadeOf(text, "_-./:@*+%~") ? std::string(text) : Literal(text);
}

std::string AsciiJson(std::string_view json) {
  std::string shown;
  while (!json.empty()) {
    const Character character = TakeCharacter(json);
    const uint32_t point = character.stray ? 0xFFFD : character.point;
    if (character.plain()) {
      shown += static_cast<char>(point);
    } else if (point <= 0xFFFF) {
      absl::StrAppendFormat(&shown, "\\u%04x", point);
    } else {
      absl::StrAppendFormat(&shown, "\\u%04x\\u%04x", 0xD800 + ((point - 0x10000) >> 10U),
                            0xDC00 + (point & 0x3FFU));
    }
  }
  return shown;
}

}  // namespace sandboxd::cli

#include "daemon/agents/text_template.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "daemon/agents/documents.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

bool IsInHole(char c) { return absl::ascii_isalpha(c) || c == '_' || c == '|' || c == ' '; }

// JSON leaves these as they are, but TOML refuses the first, and YAML ends a line at the second.
std::string PortableString(const std::string& text) {
  return absl::StrReplaceAll(JsonLine(text), {{"\x7F", "\\u007f"}, {"\xC2\x85", "\\u0085"}});
}

}  // namespace

absl::StatusOr<TextTemplate> TextTemplate::Parse(std::string_view text, const Values& known) {
  TextTemplate parsed;
  parsed.pieces_.emplace_back();
  while (!text.empty()) {
    const size_t end = text.starts_with("{{") ? text.find("}}") : std::string_view::npos;
    const std::string_view hole = end == std::string_view::npos ? "" : text.substr(2, end - 2);
    if (hole.empty() || !std::ranges::all_of(hole, IsInHole)) {
      parsed.pieces_.back().text += text.front();
      text.remove_prefix(1);
      continue;
    }
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(absl::StrReplaceAll(hole, {{" ", ""}}), absl::MaxSplits('|', 1));
    const auto& [name, filter] = parts;
    if (!known.contains(name)) {
      const auto add_name = [](std::string* list, const auto& value) { *list += value.first; };
      return Error(Reason::kInvalidArgument, Quoted(name), " is not one of ",
                   absl::StrJoin(known, ", ", add_name));
    }
    if (!filter.empty() && filter != "json" && filter != "shell") {
      return Error(Reason::kInvalidArgument, "the filter ", Quoted(filter),
                   " is not json or shell");
    }
    parsed.pieces_.back().name = name;
    if (!filter.empty()) {
      parsed.pieces_.back().filter = filter == "json" ? Filter::kJson : Filter::kShell;
    }
    parsed.pieces_.emplace_back();
    text.remove_prefix(end + 2);
  }
  return parsed;
}

bool TextTemplate::Uses(std::string_view name) const {
  return std::ranges::count(pieces_, name, &Piece::name) > 0;
}

std::string TextTemplate::Fill(const Values& values) const {
  std::string filled;
  for (const Piece& piece : pieces_) {
    filled += piece.text;
    if (piece.name.empty()) continue;
    const std::string& value = values.at(piece.name);
    if (piece.filter == Filter::kShell) {
      absl::StrAppend(&filled, "'", absl::StrReplaceAll(value, {{"'", "'\\''"}}), "'");
    } else {
      filled += piece.filter == Filter::kJson ? PortableString(value) : value;
    }
  }
  return filled;
}

}  // namespace sandboxd

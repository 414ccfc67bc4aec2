#include "daemon/agents/file_merge.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/agents/documents.h"
#include "daemon/core/error.h"

namespace sandboxd {
namespace {

absl::StatusOr<Tree> ParseAs(FileMerge format, std::string_view text) {
  if (StartsAsUtf16(text)) return Error(Reason::kInvalidArgument, "it is UTF-16; save it as UTF-8");
  text = WithoutByteOrderMark(text);
  if (absl::StripAsciiWhitespace(text).empty()) return Tree::object();
  return format == FileMerge::kJson ? ParseJsonObject(text) : ParseToml(text);
}

absl::StatusOr<std::string> WriteAs(FileMerge format, const Tree& tree) {
  return format == FileMerge::kJson ? JsonFile(tree) : TomlFile(tree);
}

std::string_view GapAfter(std::string_view before) {
  return before.empty() ? "" : before.ends_with('\n') ? "\n" : "\n\n";
}

std::string WithoutAppended(const std::string& before, std::string_view added,
                            const std::string& now) {
  const std::string block = absl::StrCat(before.empty() ? "" : "\n", added);
  if (const size_t at = now.rfind(block); at != std::string::npos &&
                                          (at == 0 || now[at - 1] == '\n') &&
                                          !absl::StrContains(before, block)) {
    return now.substr(0, at) + now.substr(at + block.size());
  }
  // The agent wrote within what was added, so it goes line by line.
  absl::flat_hash_map<std::string_view, int> to_remove;
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(added, "\n"), '\n')) {
    ++to_remove[line];
  }
  if (!before.empty()) ++to_remove[""];
  const std::vector<std::string_view> lines = absl::StrSplit(absl::StripSuffix(now, "\n"), '\n');
  absl::flat_hash_map<std::string_view, int> own;
  for (const std::string_view line : absl::StrSplit(absl::StripSuffix(before, "\n"), '\n')) {
    if (!before.empty()) ++own[line];
  }
  std::string kept;
  for (const std::string_view line : lines) {
    if (own[line]-- > 0 || to_remove[line]-- <= 0) absl::StrAppend(&kept, line, "\n");
  }
  return kept;
}

// Makes to `before` the changes that lead from `written` to `now`. Null stands for nothing.
Tree Replay(const Tree& before, const Tree& written, const Tree& now) {
  if (now == written) return before;
  if (written.is_object() && now.is_object()) {
    Tree result = before.is_object() ? before : Tree::object();
    for (const auto& [key, value] : written.items()) {
      if (!now.contains(key)) result.erase(key);
    }
    for (const auto& [key, value] : now.items()) {
      if (written.contains(key) && value == written[key]) continue;
      Tree replayed = Replay(Member(before, key), Member(written, key), value);
      if (!replayed.is_null() || value.is_null()) result[key] = std::move(replayed);
    }
    return result.empty() && !before.is_object() ? before : result;
  }
  if (!written.is_array() || !now.is_array()) return now;
  absl::flat_hash_set<std::string> ours;
  for (const Tree& item : written) ours.insert(JsonLine(item));
  for (const Tree& item : ItemsOf(before)) ours.erase(JsonLine(item));
  Tree kept = Tree::array();
  for (const Tree& item : now) {
    if (!ours.contains(JsonLine(item))) kept.push_back(item);
  }
  return kept;
}

}  // namespace

absl::StatusOr<std::string> MergeFile(FileMerge merge, const MaybeFile& before,
                                      std::string_view added) {
  if (!before || merge == FileMerge::kReplace) return std::string(added);
  if (merge == FileMerge::kAppend) return absl::StrCat(*before, GapAfter(*before), added);
  ASSIGN_OR_RETURN(Tree tree, ParseAs(merge, *before));
  ASSIGN_OR_RETURN(const Tree more, ParseAs(merge, added));
  MergeTrees(tree, more);
  return WriteAs(merge, tree);
}

absl::StatusOr<MaybeFile> UnmergeFile(FileMerge merge, const MaybeFile& before,
                                      std::string_view added, const std::string& now) {
  ASSIGN_OR_RETURN(const std::string written, MergeFile(merge, before, added));
  if (now == written || now == before) return before;
  if (merge == FileMerge::kReplace) {
    return Error(Reason::kInvalidArgument, "the file is one that sandboxd wrote");
  }
  const std::string own = before.value_or("");
  if (merge == FileMerge::kAppend) {
    std::string kept = WithoutAppended(own, added, now);
    return kept.empty() && !before ? before : std::move(kept);
  }
  ASSIGN_OR_RETURN(const Tree own_tree, ParseAs(merge, own));
  ASSIGN_OR_RETURN(const Tree written_tree, ParseAs(merge, written));
  ASSIGN_OR_RETURN(const Tree now_tree, ParseAs(merge, now));
  const Tree replayed = Replay(own_tree, written_tree, now_tree);
  if (replayed == own_tree) return before;
  ASSIGN_OR_RETURN(std::string text, WriteAs(merge, replayed));
  return text;
}

}  // namespace sandboxd

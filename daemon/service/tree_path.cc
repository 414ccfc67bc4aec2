#include "daemon/service/tree_path.h"

#include <climits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "daemon/core/error.h"

namespace sandboxd {

absl::StatusOr<std::string> NormalTreePath(std::string_view name) {
  const auto refuse = [&](std::string_view why) {
    return Error(Reason::kInvalidArchive, "the archive's path ", Quoted(name), " ", why);
  };
  if (name.size() >= PATH_MAX) return refuse("is too long");
  if (absl::StrContains(name, '\0')) return refuse("holds a NUL byte");
  if (name.starts_with('/'))
    return refuse("is absolute; pack relative names, as `tar -C DIR .` does");
  std::string path;
  for (const std::string_view part : absl::StrSplit(name, '/', absl::SkipEmpty())) {
    if (part == "..") return refuse("has a .. part, which could lead outside the directory");
    if (part != ".") absl::StrAppend(&path, path.empty() ? "" : "/", part);
  }
  return path;
}

}  // namespace sandboxd

#include "backends/linux/own_cgroups.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "backends/system/kernel_text.h"

namespace sandboxd {
namespace {

// Without its octal escapes, and without a final slash.
std::string PlainPath(std::string_view field) {
  std::string path;
  if (!absl::CUnescape(field, &path)) path = field;
  return path == "/" ? "" : path;
}

// Where the mount on `line` shows `cgroup` of the hierarchy with `controller`, if it does.
std::optional<std::string> Locate(std::string_view line, std::string_view controller,
                                  std::string_view cgroup) {
  const std::vector<std::string_view> fields = Fields(line, ' ');
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 4) return std::nullopt;
  const bool matches =
      controller.empty()
          ? dash[1] == "cgroup2"
          : dash[1] == "cgroup" && std::ranges::count(Tokens(dash[3], ','), controller) > 0;
  const std::string root = PlainPath(fields[3]);
  if (cgroup == "/") cgroup = "";
  if (!matches || !(std::string(cgroup) + '/').starts_with(root + '/')) return std::nullopt;
  return PlainPath(fields[4]).append(cgroup.substr(root.size()));
}

}  // namespace

std::map<std::string, std::string> FindOwnCgroups(std::string_view membership,
                                                  std::string_view mountinfo) {
  std::map<std::string, std::string> directories;
  for (const std::string_view line : Tokens(membership, '\n')) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    // A path with ".." lies outside the process's cgroup namespace.
    if (fields.size() != 3 || fields[2].starts_with("/..")) continue;
    for (const std::string_view controller : Fields(fields[1], ',')) {
      // A later mount covers an earlier one.
      for (const std::string_view mount : Tokens(mountinfo, '\n')) {
        if (auto directory = Locate(mount, controller, fields[2])) {
          directories[std::string(controller)] = *std::move(directory);
        }
      }
    }
  }
  return directories;
}

}  // namespace sandboxd

#include "clients/cli/agent/skill_folder.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/io.h"

namespace sandboxd::cli {
namespace {

namespace fs = std::filesystem;

// What one task can hold.
constexpr uintmax_t kMaxSkillBytes = uintmax_t{2} << 20U;
constexpr size_t kMaxSkillFiles = 512;

// Throws as std::filesystem does.
absl::StatusOr<std::vector<fs::path>> ListSkillFiles(const fs::path& folder) {
  std::vector<fs::path> files;
  uintmax_t size = 0;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const fs::file_status status = entry->symlink_status();
    if (entry->path().filename() == ".git") {
      entry.disable_recursion_pending();
    } else if (fs::is_regular_file(status)) {
      size += entry->file_size();
      files.push_back(entry->path());
    } else if (!fs::is_directory(status)) {
      return absl::InvalidArgumentError(
          Quoted(entry->path().native()) +
          " is a link or a special file, which a skill cannot hold; put a copy in its place");
    }
    if (size > kMaxSkillBytes || files.size() > kMaxSkillFiles) {
      return absl::InvalidArgumentError(Quoted(folder.native()) +
                                        " holds more than 2 MiB or 512 files");
    }
  }
  std::ranges::sort(files);
  return files;
}

absl::StatusOr<v1::Skill> ReadSkillOrThrow(const fs::path& folder) {
  if (!fs::exists(folder / "SKILL.md")) {
    return absl::InvalidArgumentError(Quoted(folder.native()) +
                                      " is not a folder with a SKILL.md, in that letter case");
  }
  v1::Skill skill;
  skill.set_name((fs::absolute(folder) / "").lexically_normal().parent_path().filename().native());
  ASSIGN_OR_RETURN(const std::vector<fs::path> paths, ListSkillFiles(folder));
  for (const fs::path& path : paths) {
    v1::SkillFile& file = *skill.add_files();
    file.set_path(path.lexically_relative(folder).native());
    file.set_executable((fs::status(path).permissions() & fs::perms::owner_exec) !=
                        fs::perms::none);
    std::string& content = *file.mutable_content();
    content.resize(fs::file_size(path));
    if (!std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content))) {
      return FileError("read", path.native());
    }
  }
  return skill;
}

}  // namespace

absl::StatusOr<v1::Skill> ReadSkillFolder(const fs::path& folder) {
  try {
    return ReadSkillOrThrow(folder);
  } catch (const fs::filesystem_error& error) {
    return absl::ErrnoToStatus(error.code().value(),
                               "cannot read the skill " + Quoted(folder.native()));
  }
}

}  // namespace sandboxd::cli

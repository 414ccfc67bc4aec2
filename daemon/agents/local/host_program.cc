#include "daemon/agents/local/host_program.h"

#include <unistd.h>

#include <fstream>
#include <string>
#include <system_error>

#include "absl/strings/str_split.h"
#include "daemon/storage/storage_settings.h"

namespace sandboxd {
namespace {

namespace fs = std::filesystem;

// Without links. Empty if there is none.
fs::path LookUpProgram(std::string_view name, std::string_view path) {
  for (const std::string_view folder : absl::StrSplit(path, ':')) {
    if (!folder.starts_with('/')) continue;
    std::error_code missing;
    fs::path file = fs::canonical(fs::path(folder) / name, missing);
    if (fs::is_regular_file(file, missing) && access(file.c_str(), X_OK) == 0) return file;
  }
  return {};
}

// Scripts do not count, since people keep tokens in theirs.
bool IsCompiledProgramOrLink(const fs::directory_entry& entry) {
  std::error_code unknown;
  if (entry.is_symlink(unknown)) return true;
  if (!entry.is_regular_file(unknown) || access(entry.path().c_str(), X_OK) != 0) return false;
  std::string start(4, '\0');
  std::ifstream(entry.path(), std::ios::binary).read(start.data(), std::ssize(start));
  return start == "\177ELF";
}

bool HoldsOnlyPrograms(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!IsCompiledProgramOrLink(*entry)) return false;
  }
  return !error;
}

}  // namespace

std::optional<HostProgram> FindHostProgram(std::string_view name, std::string_view path) {
  const fs::path file = LookUpProgram(name, path);
  if (file.empty() || LiesWithin(file, "/usr")) return std::nullopt;
  // The outermost, since npm may have put the package's dependencies beside it.
  fs::path folder;
  for (const fs::path& part : file.parent_path()) {
    folder /= part;
    if (part == "node_modules") break;
  }
  if (folder.filename() != "node_modules" && !HoldsOnlyPrograms(folder)) return std::nullopt;
  return HostProgram{folder, file.lexically_relative(folder)};
}

}  // namespace sandboxd

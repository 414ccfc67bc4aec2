#include "integration_tests/bench/folder.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace sandboxd::bench {

absl::StatusOr<std::unique_ptr<Folder>> Folder::Make() {
  const char* const chosen = std::getenv("TMPDIR");
  std::string name =
      absl::StrCat(chosen != nullptr ? chosen : "/var/tmp", "/sandboxd-bench-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) return absl::ErrnoToStatus(errno, "make " + name);
  return std::make_unique<Folder>(name);
}

absl::StatusOr<std::string> Folder::Write(std::string_view name, std::string_view text) const {
  using std::filesystem::perms;
  std::string file = path_ / name;
  if (!(std::ofstream(file) << text << std::flush)) {
    return absl::ErrnoToStatus(errno, "write " + file);
  }
  std::filesystem::permissions(file, perms::owner_read | perms::owner_write);
  return file;
}

absl::Status Folder::Remove() const {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  return absl::ErrnoToStatus(error.value(), "remove " + path_.native());
}

}  // namespace sandboxd::bench

#include "clients/cli/copy/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <utility>

#include "clients/cli/io.h"
#include "clients/cpp/request_id.h"

namespace sandboxd::cli {

Replacement::Replacement(const UniqueFd& directory, std::string name, std::string shown)
    : directory_(directory.get()),
      name_(std::move(name)),
      shown_(std::move(shown)),
      temporary_name_(".sandboxctl-" + client::NewRequestId()) {}

// Also after Commit: renaming one hard link onto another of the same file leaves both.
Replacement::~Replacement() { unlinkat(directory_, temporary_name(), 0); }

absl::StatusOr<UniqueFd> Replacement::CreateFile(mode_t mode) {
  UniqueFd file(
      openat(directory_, temporary_name(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return FileError("create", shown_);
  // Some file systems have no modes, and that is no reason to refuse the contents.
  if (fchmod(file.get(), SafeMode(mode)) != 0 && errno != EPERM && errno != ENOTSUP) {
    return FileError("set the mode of", shown_);
  }
  return file;
}

absl::Status Replacement::Commit(timespec modify_time) {
  SetModifyTime(directory_, temporary_name(), modify_time);
  if (renameat(directory_, temporary_name(), directory_, name_.c_str()) != 0) {
    return FileError("replace", shown_);
  }
  return absl::OkStatus();
}

void SetModifyTime(int directory, const char* name, timespec time) {
  const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, time};
  utimensat(directory, name, times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace sandboxd::cli

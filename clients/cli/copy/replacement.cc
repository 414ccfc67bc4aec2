#include "clients/cli/copy/replacement.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>
#include <utility>

#include "base/status_macros.h"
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

absl::Status Replacement::WriteFile(mode_t mode, absl::FunctionRef<absl::Status(int fd)> fill) {
  struct stat old = {};
  const bool replaces =
      fstatat(directory_, name_.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
  if (replaces && faccessat(directory_, name_.c_str(), W_OK, AT_EACCESS) != 0) {
    return FileError("replace", shown_);
  }
  mode = replaces ? SafeMode(old.st_mode) : LocalMode(mode);
  UniqueFd file(
      openat(directory_, temporary_name(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return FileError("create", shown_);
  // Some file systems have no modes, and that is no reason to refuse the contents.
  if (fchmod(file.get(), mode) != 0 && errno != EPERM && errno != ENOTSUP) {
    return FileError("set the mode of", shown_);
  }
  RETURN_IF_ERROR(fill(file.get()));
  // A network file system may report a full disk only now.
  return close(file.Release()) == 0 ? absl::OkStatus() : FileError("write", shown_);
}

absl::Status Replacement::Commit(timespec modify_time) {
  SetModifyTime(directory_, temporary_name(), modify_time);
  if (renameat(directory_, temporary_name(), directory_, name_.c_str()) != 0) {
    return FileError("replace", shown_);
  }
  return absl::OkStatus();
}

mode_t LocalMode(mode_t mode) {
  static const mode_t mask = [] {
    const mode_t current = umask(0777);
    umask(current);
    return current;
  }();
  return SafeMode(mode) & ~mask;
}

void SetModifyTime(int directory, const char* name, timespec time) {
  const std::array<timespec, 2> times = {timespec{.tv_nsec = UTIME_OMIT}, time};
  utimensat(directory, name, times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace sandboxd::cli

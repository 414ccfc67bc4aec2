#include "daemon/store/state_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <string>
#include <system_error>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// A daemon that was just killed can hold the lock for a moment longer.
constexpr int kLockAttempts = 50;
constexpr std::chrono::milliseconds kLockPause{10};

std::string Named(const std::filesystem::path& path) {
  return "the state folder " + Quoted(path.native(), PATH_MAX);
}

}  // namespace

absl::StatusOr<StateDirectory> StateDirectory::Acquire(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.has_filename() ? path : path.parent_path();
  std::error_code error;
  std::filesystem::create_directories(folder.parent_path(), error);
  if (error) return absl::ErrnoToStatus(error.value(), "make " + Named(path));
  if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    return absl::ErrnoToStatus(errno, "make " + Named(path));
  }
  UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd.valid()) return absl::ErrnoToStatus(errno, "open " + Named(path));
  StateDirectory directory(std::filesystem::canonical(folder, error), std::move(fd));
  if (error) return absl::ErrnoToStatus(error.value(), "resolve " + Named(path));
  if (!IsUtf8(directory.path_.native())) {
    return absl::InvalidArgumentError(Named(directory.path_) + " has a path that is not UTF-8");
  }
  RETURN_IF_ERROR(directory.MakePrivate());
  RETURN_IF_ERROR(directory.Lock());
  return directory;
}

bool StateDirectory::IsEmpty() const {
  std::error_code error;
  return std::filesystem::is_empty(path_, error);
}

absl::Status StateDirectory::Remove() const {
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  return error ? absl::ErrnoToStatus(error.value(), "remove " + Named(path_)) : absl::OkStatus();
}

absl::Status StateDirectory::MakePrivate() const {
  struct stat info = {};
  if (fstat(fd_.get(), &info) != 0) return absl::ErrnoToStatus(errno, "examine " + Named(path_));
  if (info.st_uid != geteuid()) {
    return absl::PermissionDeniedError(absl::StrCat(Named(path_), " belongs to uid ", info.st_uid,
                                                    ", but sandboxd runs as uid ", geteuid(),
                                                    "; choose another with --state-dir"));
  }
  if (faccessat(AT_FDCWD, path_.c_str(), R_OK | W_OK | X_OK, AT_EACCESS) != 0) {
    return absl::ErrnoToStatus(errno, "write to " + Named(path_));
  }
  if ((info.st_mode & 077U) == 0) return absl::OkStatus();
  // Closing a folder that has other uses, such as a home or /tmp, would break them.
  const bool ours = IsEmpty() || access(database().c_str(), F_OK) == 0;
  if (!ours || (info.st_mode & S_ISVTX) != 0) {
    return absl::FailedPreconditionError(
        Named(path_) +
        " is open to other users and has other uses; choose a new folder with "
        "--state-dir, or give this one mode 0700");
  }
  if (fchmod(fd_.get(), 0700) != 0) return absl::ErrnoToStatus(errno, "chmod " + Named(path_));
  return absl::OkStatus();
}

absl::Status StateDirectory::Lock() const {
  for (int attempt = 0; attempt < kLockAttempts; ++attempt) {
    if (flock(fd_.get(), LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
    if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, "lock " + Named(path_));
    std::this_thread::sleep_for(kLockPause);
  }
  return absl::FailedPreconditionError(
      Named(path_) +
      " is in use by another sandboxd; stop that one, or choose another folder "
      "with --state-dir");
}

}  // namespace sandboxd

#ifndef DAEMON_STORE_STATE_DIRECTORY_H_
#define DAEMON_STORE_STATE_DIRECTORY_H_

#include <filesystem>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace sandboxd {

// The state folder, which only this user can enter, and which no other daemon can take while this
// object lives.
class StateDirectory {
 public:
  // Makes the folder if it is missing.
  static absl::StatusOr<StateDirectory> Acquire(const std::filesystem::path& path);

  // Absolute, and free of links.
  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path database() const { return path_ / "state.db"; }

  bool IsEmpty() const;

  // Removes the folder and all that it holds.
  absl::Status Remove() const;

 private:
  StateDirectory(std::filesystem::path path, UniqueFd fd)
      : path_(std::move(path)), fd_(std::move(fd)) {}

  absl::Status MakePrivate() const;
  absl::Status Lock() const;

  std::filesystem::path path_;
  UniqueFd fd_;
};

}  // namespace sandboxd

#endif  // DAEMON_STORE_STATE_DIRECTORY_H_

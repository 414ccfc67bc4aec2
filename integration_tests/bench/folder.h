// A private folder, which is removed with all that it holds.

#ifndef INTEGRATION_TESTS_BENCH_FOLDER_H_
#define INTEGRATION_TESTS_BENCH_FOLDER_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace sandboxd::bench {

class Folder {
 public:
  // In TMPDIR, or else in /var/tmp, which unlike /tmp is on a disk.
  static absl::StatusOr<std::unique_ptr<Folder>> Make();

  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { Remove().IgnoreError(); }

  const std::filesystem::path& path() const { return path_; }

  // Returns the file's path.
  absl::StatusOr<std::string> Write(std::string_view name, std::string_view text) const;

  absl::Status Remove() const;

 private:
  const std::filesystem::path path_;
};

}  // namespace sandboxd::bench

#endif  // INTEGRATION_TESTS_BENCH_FOLDER_H_

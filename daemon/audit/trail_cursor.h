#ifndef DAEMON_AUDIT_TRAIL_CURSOR_H_
#define DAEMON_AUDIT_TRAIL_CURSOR_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "daemon/audit/trail_files.h"

namespace sandboxd {

inline constexpr uint64_t kNoEnd = std::numeric_limits<uint64_t>::max();

// How much a reader or a check goes through before it lets its worker do something else.
inline constexpr size_t kBytesPerStep = size_t{4} << 20U;

struct TrailLine {
  std::string_view text;  // Without its end. One that is longer than any record loses its start.
  bool ended = true;      // False if its file stops in the middle of it.
  TrailPosition start;
  uint64_t number = 0;  // Within its file, from 1.
};

// Reads lines across files, in bounded memory. It blocks, and passes over files that are gone.
class TrailCursor {
 public:
  // Starts with the first file from `first_file` on. `files` is empty, or a listing of files that
  // were all there when it began.
  TrailCursor(std::filesystem::path dir, std::vector<uint64_t> files, uint64_t first_file)
      : dir_(std::move(dir)), files_(std::move(files)), next_file_(first_file) {}

  // Empty at `end`; a later call may give a later one. The text lasts until the next call.
  absl::StatusOr<std::optional<TrailLine>> Next(TrailPosition end);

 private:
  absl::StatusOr<bool> OpenNextFile(uint64_t last_file);
  absl::StatusOr<std::optional<TrailLine>> NextInFile(uint64_t limit);

  std::filesystem::path dir_;
  std::vector<uint64_t> files_;
  uint64_t next_file_;
  UniqueFd fd_;
  TrailPosition line_start_;
  uint64_t lines_ = 0;
  uint64_t read_ = 0;  // The file's offset at the end of `buffer_`.
  std::string buffer_;
  size_t taken_ = 0;  // Of `buffer_`.
};

}  // namespace sandboxd

#endif  // DAEMON_AUDIT_TRAIL_CURSOR_H_

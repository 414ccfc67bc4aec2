#include "clients/cli/copy/progress.h"

#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "base/units.h"
#include "clients/cli/io.h"

namespace sandboxd::cli {

Progress::Progress() : enabled_(isatty(STDERR_FILENO) == 1) {}

Progress::~Progress() {
  if (!drawn_) return;
  Draw();
  WriteAll(STDERR_FILENO, "\n").IgnoreError();
}

void Progress::Add(uint64_t bytes) {
  done_ += bytes;
  if (enabled_ && Clock::now() >= next_draw_) Draw();
}

void Progress::Draw() {
  const Clock::time_point now = Clock::now();
  std::string line = absl::StrCat("\rcopied ", FormatSize(done_));
  if (total_ > 0 && done_ <= total_) {
    absl::StrAppend(&line, " of ", FormatSize(total_), " (", done_ * 100 / total_, "%)");
  }
  const double rate =
      static_cast<double>(done_) / std::chrono::duration<double>(now - start_).count();
  absl::StrAppend(&line, ", ", FormatSize(static_cast<uint64_t>(rate)), "/s\x1b[K");
  WriteAll(STDERR_FILENO, line).IgnoreError();
  drawn_ = true;
  next_draw_ = now + std::chrono::milliseconds(100);
}

}  // namespace sandboxd::cli

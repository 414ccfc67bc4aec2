#include "clients/cli/mcp/lines.h"

#include <poll.h>

#include <climits>

#include "absl/strings/ascii.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/io.h"

namespace sandboxd::cli::mcp {
namespace {

constexpr int kStallMilliseconds = 1000;

}  // namespace

absl::StatusOr<bool> LineReader::Next(Line& line) {
  while (!ended_) {
    line = {};
    RETURN_IF_ERROR(ReadLine(line));
    const std::string_view text = WithoutByteOrderMark(line.text);
    if (line.too_long || !absl::StripAsciiWhitespace(text).empty()) return true;
  }
  return false;
}

absl::Status LineReader::ReadLine(Line& line) {
  while (true) {
    if (unread_.empty()) {
      ASSIGN_OR_RETURN(unread_, ReadSome(fd_, buffer_, stop_));
      ended_ = unread_.empty();
    }
    const std::string_view piece = unread_.substr(0, unread_.find('\n'));
    const size_t room = kMaxLineBytes - line.text.size();
    line.text += piece.substr(0, room);
    line.too_long |= piece.size() > room;
    unread_.remove_prefix(piece.size());
    if (ended_ || absl::ConsumePrefix(&unread_, "\n")) return absl::OkStatus();
  }
}

void LineWriter::Write(std::string line) {
  line += '\n';
  {
    const absl::MutexLock lock(mutex_);
    // A pipe that polls as writable takes this much without blocking.
    for (size_t at = 0; at < line.size() && status_.ok(); at += PIPE_BUF) {
      status_ = WritePiece(std::string_view(line).substr(at, PIPE_BUF));
    }
    if (status_.ok()) return;
  }
  stop_.request_stop();
}

absl::Status LineWriter::WritePiece(std::string_view piece) const {
  pollfd writable = {.fd = fd_, .events = POLLOUT};
  while (poll(&writable, 1, kStallMilliseconds) <= 0) {
    if (stop_.stop_requested()) return absl::CancelledError("nobody reads the output");
  }
  return WriteAll(fd_, piece);
}

absl::Status LineWriter::status() const {
  const absl::MutexLock lock(mutex_);
  return status_;
}

}  // namespace sandboxd::cli::mcp

#include "clients/cli/io.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "base/unique_fd.h"

namespace sandboxd::cli {
namespace {

constexpr std::string_view kBrokenPipe = "sandboxctl/broken-pipe";

}  // namespace

absl::Status WriteAll(int fd, std::string_view data, const std::stop_token& stop) {
  while (!data.empty()) {
    if (stop.stop_requested()) return absl::CancelledError("cancelled");
    const ssize_t written = write(fd, data.data(), data.size());
    const int error = errno;
    if (written >= 0) {
      data.remove_prefix(written);
    } else if (error == EAGAIN) {  // Whoever shares the descriptor made it non-blocking.
      pollfd writable = {.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (error != EINTR) {
      absl::Status failure = absl::ErrnoToStatus(error, "cannot write the output");
      if (error == EPIPE) failure.SetPayload(kBrokenPipe, absl::Cord());
      return failure;
    }
  }
  return absl::OkStatus();
}

bool IsBrokenPipe(const absl::Status& status) { return status.GetPayload(kBrokenPipe).has_value(); }

absl::StatusOr<std::string_view> ReadSome(int fd, std::span<char> buffer,
                                          const std::stop_token& stop) {
  const UniqueFd stopped(eventfd(0, EFD_CLOEXEC));
  if (!stopped.valid()) return absl::ErrnoToStatus(errno, "cannot wait for input");
  const std::stop_callback on_stop(stop, [&] { eventfd_write(stopped.get(), 1); });
  while (true) {
    std::array<pollfd, 2> watched = {{{fd, POLLIN, 0}, {stopped.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), -1);
    if (stop.stop_requested()) return absl::CancelledError("cancelled");
    if (watched[0].revents == 0) continue;
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count >= 0) return std::string_view(buffer.data(), count);
    if (errno != EINTR && errno != EAGAIN)
      return absl::ErrnoToStatus(errno, "cannot read the input");
  }
}

absl::Status Print(std::string_view text) { return WriteAll(STDOUT_FILENO, text); }

void Warn(std::string_view message) {
  std::string text = "sandboxctl: ";
  for (const std::string_view line : absl::StrSplit(message, '\n')) {
    absl::StrAppend(&text, Printable(line), "\n");
  }
  WriteAll(STDERR_FILENO, text).IgnoreError();
}

absl::Status FileError(std::string_view verb, std::string_view path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", Quoted(path)));
}

}  // namespace sandboxd::cli

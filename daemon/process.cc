#include "daemon/process.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/async/event_loop.h"
#include "base/heap.h"
#include "base/status_macros.h"

namespace sandboxd {
namespace {

constexpr int kFirstOtherFd = STDERR_FILENO + 1;

// An eventfd that is readable from the first request to stop on. Never closed, since a signal can
// come at any time.
Pollable* stop_requests = nullptr;
int stop_fd = -1;
// The same for reloads, but read empty for each.
Pollable* reload_requests = nullptr;
int reload_fd = -1;

void MakeReadable(int fd) {
  const int saved = errno;
  eventfd_write(fd, 1);
  errno = saved;
}

void RequestStop(int /*signal*/) { MakeReadable(stop_fd); }
void RequestReload(int /*signal*/) { MakeReadable(reload_fd); }

// Unlike SIG_IGN, a handler does not outlive an exec.
void DoNothing(int /*signal*/) {}

// Returns the handler before.
sighandler_t Handle(int signal, sighandler_t handler) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  struct sigaction before = {};
  sigaction(signal, &action, &before);
  return before.sa_handler;
}

absl::Status PointAtNull(int fd) {
  UniqueFd null(open("/dev/null", O_RDWR));  // Children inherit it.
  if (!null.valid()) return absl::ErrnoToStatus(errno, "open /dev/null");
  if (null.get() == fd) {
    static_cast<void>(null.Release());
  } else if (dup2(null.get(), fd) < 0) {
    return absl::ErrnoToStatus(errno, "redirect to /dev/null");
  }
  return absl::OkStatus();
}

absl::Status PrepareDescriptors() {
  // Otherwise the database could become descriptor 2, and get log lines.
  for (int fd = 0; fd < kFirstOtherFd; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) RETURN_IF_ERROR(PointAtNull(fd));
  }
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return absl::ErrnoToStatus(errno, "getrlimit");
  if (close_range(kFirstOtherFd, ~0U, CLOSE_RANGE_CLOEXEC) != 0) {
    // Before Linux 5.11.
    for (int fd = kFirstOtherFd; std::cmp_less(fd, limit.rlim_cur); ++fd)
      fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  limit.rlim_cur = limit.rlim_max;
  // A failure leaves the lower limit, and each call that then runs out says so.
  setrlimit(RLIMIT_NOFILE, &limit);
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> Claim(int fd) {
  if (fd >= kFirstOtherFd) return UniqueFd(fd);
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, kFirstOtherFd));
  if (!copy.valid()) return absl::ErrnoToStatus(errno, "duplicate a descriptor");
  RETURN_IF_ERROR(PointAtNull(fd));
  return copy;
}

}  // namespace

absl::Status PrepareProcess() {
  umask(022);
  KeepStreamBuffersInHeap();
  mallopt(M_ARENA_MAX, 4);
  return PrepareDescriptors();
}

absl::StatusOr<UniqueFd> ClaimForWriting(int fd) {
  const int flags = fcntl(fd, F_GETFL);
  if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
    return absl::InvalidArgumentError(absl::StrCat("descriptor ", fd, " is not open for writing"));
  }
  return Claim(fd);
}

absl::Status CatchSignals(OnHangUp on_hang_up) {
  stop_requests = Pollable::Adopt(UniqueFd(eventfd(0, EFD_CLOEXEC))).release();
  reload_requests = Pollable::Adopt(UniqueFd(eventfd(0, EFD_CLOEXEC))).release();
  if (stop_requests == nullptr || reload_requests == nullptr) {
    return absl::ErrnoToStatus(errno, "make an eventfd");
  }
  reload_fd = reload_requests->fd();
  stop_fd = stop_requests->fd();
  const bool under_nohup = Handle(SIGHUP, DoNothing) == SIG_IGN;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal != SIGHUP) Handle(signal, SIG_DFL);
  }
  Handle(SIGTERM, RequestStop);
  Handle(SIGINT, RequestStop);
  if (on_hang_up == OnHangUp::kReload) {
    Handle(SIGHUP, RequestReload);
  } else if (!under_nohup) {
    Handle(SIGHUP, RequestStop);
  }
  Handle(SIGPIPE, DoNothing);
  Handle(SIGXFSZ, DoNothing);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  return absl::OkStatus();
}

absl::Status StopAtEndOfInput() {
  ASSIGN_OR_RETURN(UniqueFd input, Claim(STDIN_FILENO));
  // A thread, because the loop would make the descriptor non-blocking for all who share it.
  std::thread([input = std::move(input)] {
    std::array<char, 4096> ignored = {};
    pollfd readable = {.fd = input.get(), .events = POLLIN};
    ssize_t count = 0;
    do {
      poll(&readable, 1, -1);
      count = read(input.get(), ignored.data(), ignored.size());
    } while (count > 0 || (count < 0 && errno == EAGAIN));
    RequestStop(0);
  }).detach();
  return absl::OkStatus();
}

Task<> AwaitStopRequest() { return stop_requests->Readable(); }

Task<> AwaitReloadRequest() {
  eventfd_t count = 0;
  while (eventfd_read(reload_fd, &count) != 0) co_await reload_requests->Readable();
}

}  // namespace sandboxd

// The guest: runs inside every real sandbox, starts its commands, keeps their output and does its
// file work. backends/guest/protocol/guest_config.h says how it is started.

#include <malloc.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "backends/guest/program/first_dial.h"
#include "backends/guest/program/guest.h"
#include "backends/guest/program/gvisor_start.h"
#include "backends/guest/program/hosted_link.h"
#include "backends/guest/program/knock.h"
#include "backends/guest/program/own_socket.h"
#include "backends/guest/program/reaper.h"
#include "backends/guest/program/stdio_channel.h"
#include "backends/guest/protocol/codec.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/knock.h"
#include "backends/system/files.h"
#include "backends/system/kernel_text.h"
#include "backends/system/process_table.h"
#include "backends/system/tree_walker.h"
#include "base/async/task_group.h"

namespace sandboxd {
namespace {

// Commands inherit what is ignored. posix_spawn leaves two signals so that sigaction() won't touch.
void ResetOwnSignals() {
  const std::array<uint64_t, 4> by_default = {};
  for (int signal = 1; signal < NSIG; ++signal) {
    syscall(SYS_rt_sigaction, signal, by_default.data(), nullptr, sizeof(uint64_t));
  }
}

Result<> PrepareProcess() {
  // Keeps the workload out of the guest's memory and descriptors, even as the same user.
  RETURN_IF_ERROR(Checked(prctl(PR_SET_DUMPABLE, 0), "become undumpable"));
  prctl(PR_SET_NAME, "sandboxd-guest");
  umask(022);
  ResetOwnSignals();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // Keeps a stream's chunks in the heap, where they need no fresh pages.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  mallopt(M_TOP_PAD, 32 << 10);
  return Ok();
}

Result<GuestConfig> ReadConfig() {
  ASSIGN_OR_RETURN(const std::string encoded, ReadAll(kGuestConfigFd, "the guest's config"));
  std::optional<GuestConfig> config = Decode<GuestConfig>(encoded);
  if (!config || config->key.size() != kGuestKeyBytes) {
    return Failure{.message = "this is the guest of sandboxd, and only sandboxd can start it"};
  }
  return *std::move(config);
}

// Whoever started the guest reads its stderr only until then.
Result<> Detach() {
  ASSIGN_OR_RETURN(const UniqueFd null, OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, kGuestConfigFd}) {
    RETURN_IF_ERROR(Checked(dup2(null.get(), fd), "detach"));
  }
  return Ok();
}

[[noreturn]] void RunToEnd(Guest& guest, std::unique_ptr<Channel> first_dial) {
  RunLoopUntilDone(guest.Run(std::move(first_dial)));
  // The end of PID 1 does this by itself.
  while (getpid() != 1 && KillListed([] { return PidsOf(ListDescendants(getpid())); })) {
  }
  _exit(0);
}

Result<std::unique_ptr<Pollable>> PollListener(UniqueFd socket) {
  std::unique_ptr<Pollable> listener = Pollable::Adopt(std::move(socket));
  if (!listener) return SystemFailure("poll the listening socket");
  return listener;
}

Result<> ServeOnDescriptors() {
  ASSIGN_OR_RETURN(const std::unique_ptr<Reaper> reaper, Reaper::Start());
  ASSIGN_OR_RETURN(auto listener, PollListener(UniqueFd(kGuestListenerFd)));
  ASSIGN_OR_RETURN(GuestConfig config, ReadConfig());
  RETURN_IF_ERROR(Detach());
  Guest guest(std::move(config), *reaper, std::move(listener), Ok());
  RunToEnd(guest, nullptr);
}

// Keeps whatever the guest opens off the numbers that guest_config.h gives a meaning.
Result<> ReserveDescriptors() {
  for (int fd = kGuestConfigFd; fd < kGuestFirstTasksFd; ++fd) close(fd);
  for (int fd = -1; fd < kGuestFirstTasksFd - 1;) {
    fd = open("/dev/null", O_RDWR);
    RETURN_IF_ERROR(Checked(fd, "open", "/dev/null"));
  }
  return Ok();
}

// For a backend that cannot read the image's variables. Those of the config count for more.
void KeepEnvironment(GuestConfig& config) {
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string_view variable = *each;
    const size_t sign = variable.find('=');
    // That is what runc gives a user without a home.
    if (sign == std::string_view::npos || variable == "HOME=/") continue;
    config.image_environment.emplace(variable.substr(0, sign), variable.substr(sign + 1));
  }
}

// PID 1 ignores it otherwise, and an engine that asks it to stop would wait out its grace period.
void ExitOnTermFromOutside() {
  struct sigaction action = {};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int signal, siginfo_t* sent, void* /*context*/) {
    if (sent->si_code == SI_USER && sent->si_pid == 0) _exit(128 + signal);
  };
  if (getpid() == 1) sigaction(SIGTERM, &action, nullptr);
}

Result<> ServeInBox(const std::string& socket, bool on_stdio, bool keep_environment) {
  RETURN_IF_ERROR(ReserveDescriptors());
  ASSIGN_OR_RETURN(const std::unique_ptr<Reaper> reaper, Reaper::Start());
  ASSIGN_OR_RETURN(UniqueFd listening, ListenOnOwnSocket(socket));
  ASSIGN_OR_RETURN(auto listener, PollListener(std::move(listening)));
  std::unique_ptr<Channel> stdio;
  if (on_stdio) {
    ASSIGN_OR_RETURN(stdio, MakeStdioChannel());
  }
  ASSIGN_OR_RETURN(FirstDial dial, RunLoopUntilDone(AwaitFirstDial(*listener, std::move(stdio))));
  RETURN_IF_ERROR(Detach());
  if (keep_environment) KeepEnvironment(dial.config);
  const Result<> furnished = FurnishBox(dial.config);
  Guest guest(std::move(dial.config), *reaper, std::move(listener), furnished);
  RunToEnd(guest, std::move(dial.channel));
}

// `arguments` are the limits of memory and of processes, and perhaps --report-gaps. runsc passes on
// only the three streams, so the config comes on stdin and the listener as stdout.
Result<> ServeOnGvisor(std::span<char* const> arguments) {
  const std::optional<uint64_t> memory = ParseNumber(arguments[0]);
  const std::optional<uint64_t> processes = ParseNumber(arguments[1]);
  if (!memory || !processes) return Failure{.message = "the guest's limits are no numbers"};
  RETURN_IF_ERROR(ReserveDescriptors());
  RETURN_IF_ERROR(Checked(dup2(STDIN_FILENO, kGuestConfigFd), "take", "stdin"));
  RETURN_IF_ERROR(Checked(dup2(STDOUT_FILENO, kGuestListenerFd), "take", "stdout"));
  RETURN_IF_ERROR(LimitProcessesForGood(*processes));
  ASSIGN_OR_RETURN(const std::unique_ptr<Reaper> reaper, Reaper::Start());
  ASSIGN_OR_RETURN(auto listener, PollListener(UniqueFd(kGuestListenerFd)));
  ASSIGN_OR_RETURN(GuestConfig config, ReadConfig());
  {
    ASSIGN_OR_RETURN(const UniqueFd trust, OpenAt(AT_FDCWD, config.trust_directory, O_PATH));
    RETURN_IF_ERROR(Checked(dup2(trust.get(), kGuestTrustFd), "keep", config.trust_directory));
  }
  if (arguments.back() == std::string_view("--report-gaps")) {
    return WriteAll(STDERR_FILENO, ReportGaps(), "the report");
  }
  RETURN_IF_ERROR(Detach());
  Guest guest(std::move(config), *reaper, std::move(listener), Ok(),
              {.dials_are_passed = true, .memory_bytes = *memory});
  RunToEnd(guest, nullptr);
}

Result<> Install(const std::string& path, std::span<char* const> folders) {
  for (const char* const folder : folders) {
    const Result<> made = Checked(mkdir(folder, 0755), "make", folder);
    if (!made.FailedWith(EEXIST)) RETURN_IF_ERROR(made);
  }
  ASSIGN_OR_RETURN(const std::string image, ReadSmallFile(AT_FDCWD, "/proc/self/exe"));
  return WriteProgram(path, image);
}

Result<> PrintSpaceTaken(std::span<char* const> folders) {
  uint64_t total = 0;
  for (const char* const folder : folders) {
    const Result<uint64_t> bytes = MeasureTree(AT_FDCWD, folder);
    RETURN_IF_ERROR(bytes);
    total += *bytes;
  }
  return WriteAll(STDOUT_FILENO, std::to_string(total) + '\n', "stdout");
}

Result<> Main(std::span<char* const> arguments) {
  RETURN_IF_ERROR(PrepareProcess());
  if (arguments.size() < 2) return ServeOnDescriptors();
  const std::string_view command = arguments[1];
  if (command == "install" && arguments.size() >= 3) {
    return Install(arguments[2], arguments.subspan(3));
  }
  if (command == "knock" && arguments.size() == 5) {
    ASSIGN_OR_RETURN(const bool answered, Knock(arguments[2], arguments[3], arguments[4]));
    _exit(answered ? 0 : kKnockUnanswered);
  }
  if (command == "measure") return PrintSpaceTaken(arguments.subspan(2));
  if (command == "gvisor" && arguments.size() >= 4) return ServeOnGvisor(arguments.subspan(2));
  const Failure usage = {.message =
                             "usage: sandboxd-guest serve [--stdio] [--socket PATH] "
                             "[--keep-environment] [--obey-term] | relay [--socket PATH] | "
                             "link [--start] [--text] | install PATH [FOLDER...] | "
                             "measure FOLDER... | knock ADDRESS PORT WORD"};
  std::string socket = "@sandboxd-guest";
  if (command == "link") return LinkToGuest(arguments[0], arguments.subspan(2), socket);
  bool on_stdio = false;
  bool keep_environment = false;
  for (size_t i = 2; i < arguments.size(); ++i) {
    const std::string_view flag = arguments[i];
    if (flag == "--stdio" && command == "serve") {
      on_stdio = true;
    } else if (flag == "--keep-environment" && command == "serve") {
      keep_environment = true;
    } else if (flag == "--obey-term" && command == "serve") {
      ExitOnTermFromOutside();
    } else if (flag == "--socket" && ++i < arguments.size()) {
      socket = arguments[i];
    } else {
      return usage;
    }
  }
  if (command == "serve") return ServeInBox(socket, on_stdio, keep_environment);
  return command == "relay" ? RelayToOwnSocket(socket) : usage;
}

}  // namespace
}  // namespace sandboxd

int main(int argc, char** argv) {
  const sandboxd::Result<> result = sandboxd::Main({argv, static_cast<size_t>(argc)});
  if (result.ok()) _exit(0);
  std::fprintf(stderr, "%s\n", result.status().message.c_str());
  return 1;
}

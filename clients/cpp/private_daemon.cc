#include "clients/cpp/private_daemon.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/programs.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cpp/address.h"
#include "clients/cpp/daemon_command.h"
#include "clients/cpp/variable.h"

namespace sandboxd::client {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSocketName = "/sandboxd.sock";
constexpr int kReadyFd = 3;
constexpr absl::Duration kStartTime = absl::Minutes(1);
constexpr absl::Duration kStopTime = absl::Minutes(2);
constexpr off_t kLogTailBytes = 4096;

// Workspaces lie in the state folder. They must hold programs, owners and more than fits in memory.
bool SuitsWorkspaces(const std::string& directory) {
  struct statfs found = {};
  return statfs(directory.c_str(), &found) == 0 && (found.f_flags & ST_NOEXEC) == 0 &&
         found.f_type != TMPFS_MAGIC && found.f_type != RAMFS_MAGIC &&
         found.f_type != NFS_SUPER_MAGIC;
}

absl::StatusOr<std::string> MakeStateDirectory() {
  const std::string home = Variable("HOME");
  std::vector<std::string> places = {Variable("XDG_CACHE_HOME"), Variable("XDG_STATE_HOME")};
  if (!home.empty()) places.insert(places.end(), {home + "/.cache", home + "/.local/state"});
  places.insert(places.end(), {Variable("TMPDIR"), "/var/tmp", "/tmp"});
  std::ranges::stable_partition(places, SuitsWorkspaces);
  for (const std::string& place : places) {
    std::string directory = place + "/sandboxd-private-XXXXXX";
    if (place.starts_with('/') && directory.size() + kSocketName.size() <= kMaxSocketPathBytes &&
        mkdtemp(directory.data()) != nullptr) {
      return directory;
    }
  }
  return absl::FailedPreconditionError(
      "found no folder for a private daemon's state; set XDG_CACHE_HOME to a short path that this "
      "user can write");
}

struct Pipe {
  UniqueFd reader;
  UniqueFd writer;
};

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "make a pipe");
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

absl::StatusOr<pid_t> StartDaemon(const std::vector<std::string>& argv,
                                  std::map<int, int> descriptors) {
  std::vector<std::string> variables = OwnEnvironment();
  // The token is meant for another daemon.
  std::erase_if(variables,
                [](const std::string& each) { return each.starts_with("SANDBOXD_TOKEN="); });
  const pid_t pid = StartProgram({.path = argv[0],
                                  .argv = argv,
                                  .environment = std::move(variables),
                                  .descriptors = std::move(descriptors),
                                  .own_session = true});
  if (pid < 0) return absl::ErrnoToStatus(-pid, "start " + Quoted(argv[0]));
  return pid;
}

// Returns false if time ran out.
bool AwaitReadable(const UniqueFd& fd, absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  pollfd watched = {.fd = fd.get(), .events = POLLIN};
  for (; timeout > absl::ZeroDuration(); timeout = deadline - absl::Now()) {
    if (poll(&watched, 1, static_cast<int>(absl::ToInt64Milliseconds(timeout))) > 0) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateDaemon>> PrivateDaemon::Start(
    const PrivateDaemonOptions& options) {
  std::string program = options.program;
  if (program.empty()) {
    ASSIGN_OR_RETURN(program, FindDaemon());
  }
  std::unique_ptr<PrivateDaemon> daemon(new PrivateDaemon);
  if (std::vector<std::string> scoped = DelegatedScope(); !scoped.empty()) {
    scoped.push_back(program);
    if (daemon->Launch(std::move(scoped), options).ok()) return daemon;
  }
  RETURN_IF_ERROR(daemon->Launch({program}, options));
  return daemon;
}

PrivateDaemon::~PrivateDaemon() { Stop().IgnoreError(); }

std::string PrivateDaemon::address() const {
  return absl::StrCat("unix:", state_directory_, kSocketName);
}

absl::Status PrivateDaemon::Launch(std::vector<std::string> argv,
                                   const PrivateDaemonOptions& options) {
  ASSIGN_OR_RETURN(Pipe input, MakePipe());
  log_.Reset(memfd_create("sandboxd-log", MFD_CLOEXEC));
  if (!log_.valid()) return absl::ErrnoToStatus(errno, "make a file for the daemon's log");
  ASSIGN_OR_RETURN(Pipe ready, MakePipe());
  ASSIGN_OR_RETURN(state_directory_, MakeStateDirectory());
  argv.insert(argv.end(), {"--ephemeral", "--state-dir", state_directory_, "--listen", address(),
                           "--ready-fd", absl::StrCat(kReadyFd), "--log-level", "error"});
  if (!options.config_file.empty()) argv.insert(argv.end(), {"--config", options.config_file});

  const absl::StatusOr<pid_t> pid = StartDaemon(argv, {{STDIN_FILENO, input.reader.get()},
                                                       {STDOUT_FILENO, log_.get()},
                                                       {STDERR_FILENO, log_.get()},
                                                       {kReadyFd, ready.writer.get()}});
  absl::Status failure = pid.status();
  if (pid.ok()) {
    pid_ = *pid;
    lifeline_ = std::move(input.writer);
    ready.writer.Reset();
    const bool answered = AwaitReadable(ready.reader, kStartTime);
    std::array<char, 16> word = {};
    if (answered && read(ready.reader.get(), word.data(), word.size()) > 0) return absl::OkStatus();
    if (!answered) kill(pid_, SIGKILL);
    Reap();
    failure = Failure(answered ? "did not start" : "did not start within a minute");
  }
  std::error_code ignored;
  fs::remove_all(state_directory_, ignored);
  return failure;
}

absl::Status PrivateDaemon::Stop() {
  if (pid_ == 0) return absl::OkStatus();
  // Unlike the end of its input, this also reaches it while a fork of this process holds the pipe.
  kill(pid_, SIGTERM);
  const std::string end = Reap();
  if (access(state_directory_.c_str(), F_OK) != 0) return absl::OkStatus();
  return Failure(absl::StrCat("left ", Quoted(state_directory_), " behind (", end, ")"));
}

std::string PrivateDaemon::Reap() {
  const pid_t pid = std::exchange(pid_, 0);
  lifeline_.Reset();
  const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (process.valid() && !AwaitReadable(process, kStopTime)) {
    return absl::StrCat("process ", pid, " is still cleaning up");
  }
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) return "it has ended";
  return WIFEXITED(status) ? absl::StrCat("it exited with code ", WEXITSTATUS(status))
                           : absl::StrCat("signal ", WTERMSIG(status), " killed it");
}

absl::Status PrivateDaemon::Failure(const std::string& what) const {
  std::string log(kLogTailBytes, '\0');
  const off_t start = std::max<off_t>(0, lseek(log_.get(), 0, SEEK_END) - kLogTailBytes);
  log.resize(std::max<ssize_t>(0, pread(log_.get(), log.data(), log.size(), start)));
  const std::string_view tail = absl::StripAsciiWhitespace(log);
  return absl::InternalError(
      absl::StrCat("the private daemon ", what, tail.empty() ? "" : ":\n", tail));
}

}  // namespace sandboxd::client

#include "backends/guest/program/spawn.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "backends/system/files.h"
#include "backends/system/kernel_gaps.h"
#include "backends/system/linux_calls.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// What the new process tells the guest: first its pid, then an errno if a step fails.
struct Report {
  enum Step : int32_t { kPid, kPrepare, kEnterDirectory, kExecute, kFindInterpreter };
  Step step = kPid;
  int32_t value = 0;
};

using Stdio = std::array<UniqueFd, 3>;

Result<std::unique_ptr<Pollable>> Poll(UniqueFd fd) {
  std::unique_ptr<Pollable> pollable = Pollable::Adopt(std::move(fd));
  if (!pollable) return SystemFailure("poll a pipe");
  return pollable;
}

UniqueFd Duplicate(const UniqueFd& fd) { return UniqueFd(fcntl(fd.get(), F_DUPFD_CLOEXEC, 0)); }

Result<Stdio> OpenTerminal(TerminalSize size, Spawned& spawned) {
  ASSIGN_OR_RETURN(UniqueFd master, OpenAt(AT_FDCWD, "/dev/ptmx", O_RDWR | O_NOCTTY));
  const int unlocked = 0;
  RETURN_IF_ERROR(Checked(ioctl(master.get(), TIOCSPTLCK, &unlocked), "unlock the terminal"));
  RETURN_IF_ERROR(SetTerminalSize(master.get(), size));
  UniqueFd slave(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  // gVisor has the terminal only by its name.
  if (const char* name = slave.valid() ? nullptr : ptsname(master.get())) {
    slave.Reset(open(name, O_RDWR | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC));
  }
  termios modes = {};
  RETURN_IF_ERROR(Checked(tcgetattr(slave.get(), &modes), "open the terminal"));
  modes.c_iflag |= IUTF8;
  RETURN_IF_ERROR(Checked(tcsetattr(slave.get(), TCSANOW, &modes), "set up the terminal"));
  ASSIGN_OR_RETURN(spawned.input, Poll(Duplicate(master)));
  ASSIGN_OR_RETURN(spawned.output, Poll(std::move(master)));
  return Stdio{Duplicate(slave), Duplicate(slave), std::move(slave)};
}

Result<Stdio> OpenPipes(bool has_input, Spawned& spawned) {
  Stdio stdio;
  if (has_input) {
    ASSIGN_OR_RETURN(Pipe input, MakePipe());
    stdio[0] = std::move(input.read_end);
    ASSIGN_OR_RETURN(spawned.input, Poll(std::move(input.write_end)));
  } else {
    ASSIGN_OR_RETURN(stdio[0], OpenAt(AT_FDCWD, "/dev/null", O_RDONLY));
  }
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
    stdio[stream] = std::move(pipe.write_end);
    auto& our_end = stream == STDOUT_FILENO ? spawned.output : spawned.errors;
    ASSIGN_OR_RETURN(our_end, Poll(std::move(pipe.read_end)));
  }
  return stdio;
}

// libc falls back on clone(), whose flags the first filter can see. That one also checks the
// architecture.
bool DenyClone3() {
  std::array<sock_filter, 4> program = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter = {program.size(), program.data()};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

// Read once by the guest, and not by each of its children.
const uint64_t kBoundingSet = ReadBoundingSet();

// Root keeps the bounding set, which exec gives back to it; everyone else is left with nothing.
bool BecomeConfined(const Account& account) {
  if (unshare(CLONE_NEWCGROUP) != 0) return false;
  const uint64_t kept = account.uid == 0 ? kBoundingSet : 0;
  for (uint64_t rest = kBoundingSet & ~kept; rest != 0; rest &= rest - 1) {
    if (prctl(PR_CAPBSET_DROP, std::countr_zero(rest)) != 0) return false;
  }
  return Become(account) && SetCapabilities(kept, 0) == 0;
}

// The guest needs many descriptors, but programs that use select() expect the usual limit.
bool LowerDescriptorLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 1024);
  return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

bool ResetSignals() {
  sigset_t none;
  sigemptyset(&none);
  return signal(SIGPIPE, SIG_DFL) != SIG_ERR && signal(SIGXFSZ, SIG_DFL) != SIG_ERR &&
         sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// The life of the new process, up to its exec.
[[noreturn]] void RunChild(const SpawnPlan& plan, const Stdio& stdio, char** argv,
                           char** environment, int report, int error) {
  const auto tell = [&](Report message) { return write(report, &message, sizeof(message)) > 0; };
  const auto require = [&](bool succeeded, Report::Step step = Report::kPrepare) {
    if (succeeded) return;
    tell({step, errno});
    _exit(127);
  };
  errno = error;
  require(error == 0 && setsid() >= 0);  // Old gVisor returns 0, and not the session.
  require(tell({Report::kPid, getpid()}));
  for (int fd = 0; fd < 3; ++fd) require(dup2(stdio[fd].get(), fd) == fd);
  require(!plan.terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0);
  // Closed now, not at the exec: a directory or program of /proc/self/fd/N would reach them.
  require(CloseRange(3, report - 1) && CloseRange(report + 1, ~0U));
  require(plan.confine ? BecomeConfined(plan.account) : Become(plan.account));
  // The change of ids has reset this, and the memory may be the guest's.
  require(prctl(PR_SET_DUMPABLE, 0) == 0);
  require(!plan.deny_clone3 || DenyClone3());
  require(LowerDescriptorLimit() && ResetSignals());
  require(chdir(plan.working_directory.c_str()) == 0, Report::kEnterDirectory);
  environ = environment;  // execvp looks for PATH here.
  execvp(argv[0], argv);
  const int cause = errno;
  const bool exists = plan.argv[0].find('/') != std::string::npos && access(argv[0], F_OK) == 0;
  tell({cause == ENOENT && exists ? Report::kFindInterpreter : Report::kExecute, cause});
  _exit(127);
}

ExecResult Explain(const SpawnPlan& plan, Report report) {
  const std::string& program = plan.argv[0];
  const auto because = [&](std::string_view action, std::string_view operand) {
    return SystemFailure(report.value, action, operand).message;
  };
  if (report.step == Report::kEnterDirectory) {
    return FailedToStart(StartFailure::kBadDirectory,
                         because("cannot enter the working directory", plan.working_directory));
  }
  if (report.step == Report::kFindInterpreter) {
    return FailedToStart(StartFailure::kNotExecutable,
                         "cannot execute " + Quoted(program) +
                             ": its interpreter is missing (check its first line, also for CRLF)");
  }
  if (report.step == Report::kPrepare || report.value == ENOMEM || report.value == EAGAIN) {
    return FailedToStart(StartFailure::kNoResources, because("cannot start", program));
  }
  if (report.value == ENOENT || report.value == ENOTDIR) {
    return FailedToStart(StartFailure::kNotFound, Quoted(program) + ": command not found");
  }
  return FailedToStart(StartFailure::kNotExecutable, because("cannot execute", program));
}

}  // namespace

Result<Spawned> Spawn(const SpawnPlan& plan, ProcessTree& tree) {
  Spawned spawned;
  // They must be the account's, or the command could not open /dev/stdout.
  ASSIGN_OR_RETURN(const Stdio stdio, As(plan.account, [&] {
                     return plan.terminal ? OpenTerminal(*plan.terminal, spawned)
                                          : OpenPipes(plan.has_input, spawned);
                   }));
  ASSIGN_OR_RETURN(Pipe report, MakePipe());
  ASSIGN_OR_RETURN(spawned.report, Poll(std::move(report.read_end)));

  std::vector<std::string> variables;
  for (const auto& [name, value] : plan.environment) variables.push_back(name + '=' + value);
  std::vector<char*> argv = Pointers(plan.argv);
  std::vector<char*> environment = Pointers(variables);
  char** const own_environment = environ;
  const Result<> forked = tree.Fork([&](int error) {
    RunChild(plan, stdio, argv.data(), environment.data(), report.write_end.get(), error);
  });
  // A child that borrowed this memory may have changed both.
  environ = own_environment;
  prctl(PR_SET_DUMPABLE, 0);
  RETURN_IF_ERROR(forked);
  return spawned;
}

Task<Launch> AwaitLaunch(const SpawnPlan& plan, std::unique_ptr<Pollable> report) {
  Launch launch;
  while (true) {
    Report message;
    const ssize_t count = read(report->fd(), &message, sizeof(message));
    if (count == 0) co_return launch;
    if (count < 0) {
      co_await report->Readable();
    } else if (message.step == Report::kPid) {
      launch.pid = message.value;
    } else {
      launch.failure = Explain(plan, message);
    }
  }
}

ExecResult FailedToStart(StartFailure why, std::string message) {
  return {.outcome = Outcome::kFailedToStart, .start_failure = why, .message = std::move(message)};
}

Result<> SetTerminalSize(int terminal, TerminalSize size) {
  const winsize window = {.ws_row = size.rows, .ws_col = size.columns};
  return Checked(ioctl(terminal, TIOCSWINSZ, &window), "resize the terminal");
}

}  // namespace sandboxd

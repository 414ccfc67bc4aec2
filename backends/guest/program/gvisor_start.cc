#include "backends/guest/program/gvisor_start.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "backends/guest/protocol/gvisor_gaps.h"
#include "backends/system/files.h"
#include "backends/system/kernel_limits.h"
#include "backends/system/linux_calls.h"

namespace sandboxd {
namespace {

Result<> JoinLimitedCgroup(uint64_t most) {
  const std::string hierarchy = "/dev/cgroup";
  const std::string cgroup = hierarchy + "/sandbox";
  RETURN_IF_ERROR(Checked(mkdir(hierarchy.c_str(), 0700), "make", hierarchy));
  RETURN_IF_ERROR(
      Checked(mount("none", hierarchy.c_str(), "cgroup", 0, "pids"), "mount", hierarchy));
  RETURN_IF_ERROR(Checked(mkdir(cgroup.c_str(), 0700), "make", cgroup));
  RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, cgroup + "/pids.max",
                                   std::to_string(std::min(most + 1, kMostPids))));
  RETURN_IF_ERROR(WriteControlFile(AT_FDCWD, cgroup + "/cgroup.procs", "0"));
  // An open file keeps the hierarchy alive, and this one leads nowhere.
  ASSIGN_OR_RETURN(UniqueFd anchor, OpenAt(AT_FDCWD, cgroup + "/pids.current", O_RDONLY));
  static_cast<void>(anchor.Release());
  RETURN_IF_ERROR(Checked(umount2(hierarchy.c_str(), MNT_DETACH), "unmount", hierarchy));
  return Checked(rmdir(hierarchy.c_str()), "remove", hierarchy);
}

// Runs `attempt` in a child that has a new terminal as its own. gVisor handles what is typed there
// before the write returns.
bool WorksOnTerminal(bool (*attempt)(int master, int terminal)) {
  const pid_t child = fork();
  if (child == 0) {
    const int master = posix_openpt(O_RDWR | O_NOCTTY);
    const char* const name = unlockpt(master) == 0 ? ptsname(master) : nullptr;
    if (name == nullptr || setsid() < 0) _exit(1);
    const int terminal = open(name, O_RDWR | O_NOCTTY | O_NONBLOCK);
    _exit(ioctl(terminal, TIOCSCTTY, 0) == 0 && attempt(master, terminal) ? 0 : 1);
  }
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool OpensOwnTerminal(int /*master*/, int /*terminal*/) { return open("/dev/tty", O_RDWR) >= 0; }

bool Interrupts(int master, int /*terminal*/) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  return sigprocmask(SIG_BLOCK, &signals, nullptr) == 0 && write(master, "\x03", 1) == 1 &&
         sigpending(&signals) == 0 && sigismember(&signals, SIGINT) == 1;
}

bool EndsInput(int master, int terminal) {
  char byte = 0;
  return write(master, "\x04", 1) == 1 && read(terminal, &byte, 1) == 0;
}

}  // namespace

Result<> LimitProcessesForGood(uint64_t most) {
  if (most != 0) RETURN_IF_ERROR(JoinLimitedCgroup(most));
  RETURN_IF_ERROR(Checked(prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN), "drop a capability"));
  return Checked(SetCapabilities(ReadBoundingSet(), 0), "drop capabilities");
}

std::string ReportGaps() {
  std::string report(kGapsReport);
  const auto expect = [&](bool works, std::string_view gap) {
    if (!works) (report += gap) += ';';
  };
  struct statx status = {};
  expect(statx(AT_FDCWD, "/", AT_NO_AUTOMOUNT, STATX_TYPE, &status) == 0, kStatxGap);
  expect(WorksOnTerminal(OpensOwnTerminal), "open(\"/dev/tty\") fails");
  expect(WorksOnTerminal(Interrupts), "a write of Ctrl-C sends no signal");
  expect(WorksOnTerminal(EndsInput), "read sees no end after Ctrl-D");
  return report + '\n';
}

}  // namespace sandboxd

// What a workload cannot reach, shown with planted canaries.

#include <fcntl.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/unique_fd.h"
#include "integration_tests/scenarios/scenario.h"

namespace sandboxd::test {
namespace {

namespace fs = std::filesystem;

using testing::HasSubstr;
using testing::Not;

constexpr const char* kCanary = "canary-7f3a91";

using Isolation = Scenario;
INSTANTIATE_IN_MODES(Isolation, AvailableModes());

// The host's pid of the one process of the daemon that is called `name`.
pid_t AwaitProcess(const TestDaemon& daemon, std::string_view name) {
  pid_t found = 0;
  EXPECT_TRUE(WaitUntil([&] {
    for (const pid_t pid : daemon.Descendants()) {
      if (ProcessStatus(pid, "Name") == name) found = pid;
    }
    return found != 0;
  }));
  return found;
}

// The last lines of a Python script: prints "ok" or the errno's name for each of `attempts`.
constexpr const char* kReportAttempts = R"(
import errno
for name, attempt in attempts.items():
    try:
        attempt()
        print(name, "ok")
    except OSError as error:
        print(name, errno.errorcode[error.errno])
)";

constexpr const char* kSyscallFunction = R"(
import ctypes, os
libc = ctypes.CDLL(None, use_errno=True)
def syscall(*numbers):
    if libc.syscall(*map(ctypes.c_long, (numbers + (0,) * 6)[:7])) < 0:
        raise OSError(ctypes.get_errno(), "")
)";

std::string Python(const TestSandbox& box, const std::string& script, Proto<v1::Command> options) {
  options.message.set_stdin(script);
  return box.Output("exec python3 -", options);
}

TEST_P(Isolation, TheDaemonsVariablesAndDescriptorsStayOutside) {
  daemon().options().environment["PLANTED"] = kCanary;
  daemon().options().prepare = [] { CheckInChild(dup2(open("/", O_RDONLY), 77) == 77, "plant"); };
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  for (const std::string& user : Users()) {
    const std::string seen =
        box.Run("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline", user).stdout();
    EXPECT_THAT(seen, HasSubstr("PATH="));
    EXPECT_THAT(seen, Not(HasSubstr(kCanary)));
    EXPECT_EQ(box.Output("ls /proc/$$/fd; true", user), "0\n1\n2\n");
    EXPECT_EQ(box.Output("ls -1 /proc/$$/fd; true", user + " terminal {}"), "0\r\n1\r\n2\r\n");
    EXPECT_THAT(box.Read("/proc/self/environ", user).value_or(""), Not(HasSubstr(kCanary)));
  }
  if (!NeedRoot()) {
    const std::string guest = "/proc/" + box.Get().native_id();
    EXPECT_THAT(ReadHostFile(guest + "/environ"), Not(HasSubstr(kCanary)));
    std::error_code closed;
    EXPECT_NE(fs::read_symlink(guest + "/fd/77", closed), "/");
  }
}

TEST_P(Isolation, TheDaemonsFilesAndSocketAreOutOfReach) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  std::vector<fs::path> planted = {daemon().home() / kCanary, daemon().state_dir() / kCanary};
  for (const fs::path& path : planted) {
    ASSERT_TRUE(WriteHostFile(path, kCanary));
    fs::permissions(path, fs::perms(0666));
  }
  planted.push_back(daemon().socket_path());
  box.Output("touch canary-control");
  for (const std::string& user : Users()) {
    for (const fs::path& path : planted) {
      for (const char* prefix : {"", "../../../..", "/proc/1/root", "/proc/self/root/.."}) {
        const std::string route = prefix + path.string();
        EXPECT_THAT(box.Run("test -e " + route, user).exec(), Exited(1)) << route;
        EXPECT_THAT(box.Call<rpc::Stat>(user + " path: '" + route + "'"), Not(IsOk())) << route;
      }
    }
    EXPECT_EQ(box.Run(absl::StrCat("find / -path /usr -prune -o -path /proc -prune -o ",
                                   "\\( -name 'canary-*' -o -type s \\) -print"),
                      user)
                  .stdout(),
              "/workspace/canary-control\n");
  }
  box.Output("ln -s " + planted[0].string() + " link");
  EXPECT_THAT(box.Read("link"), FailsWith("FILE_NOT_FOUND"));
  box.Write("link", "overwritten").IgnoreError();
  EXPECT_EQ(ReadHostFile(planted[0]), kCanary);
}

// File calls are served by the guest, so /proc/self in a path means the guest.
TEST_P(Isolation, FileCallsDoNotOpenTheGuestsOwnState) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  for (const std::string& user : Users()) {
    for (const std::string process : {"/proc/1", "/proc/self"}) {
      EXPECT_THAT(box.Read(process + "/maps", user + " length: 1").value_or(""), "") << process;
      EXPECT_THAT(box.Read(process + "/mem", user + " length: 0"), Not(IsOk())) << process;
      EXPECT_THAT(box.Read(process + "/exe", user + " length: 1"), Not(IsOk())) << process;
    }
  }
}

TEST_P(Isolation, AListenerOnTheHostsLoopbackIsOutOfReach) {
  SKIP_IF_MISSING(NeedProgram("python3"));
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);
  ASSERT_EQ(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size), 0);
  const std::string script = absl::StrCat(
      "import socket\nattempts = {'connect': lambda: socket.create_connection(('127.0.0.1', ",
      ntohs(address.sin_port), "))}", kReportAttempts);

  ASSERT_OK(Start(kHostEnabled));
  for (const std::string& user : Users()) {
    EXPECT_EQ(Python(Create(), script, user), "connect ECONNREFUSED\n");
  }
  EXPECT_FALSE(UniqueFd(accept(listener.get(), nullptr, nullptr)).valid());
  EXPECT_EQ(Python(Create("backend: 'host'"), script, ""), "connect ok\n") << "the canary is dead";
}

TEST_P(Isolation, AnotherSandboxIsOutOfSight) {
  ASSERT_OK(Start());
  const TestSandbox other = Create();
  const TestSandbox box = Create();
  const std::string places = "/workspace /tmp /home/user /dev/shm";
  other.Output(absl::StrCat("for d in ", places, "; do touch $d/", kCanary, " || exit; done"));
  other.Spawn("exec sleep 4321");
  const std::string look =
      absl::StrCat("find ", places, " -name 'canary-*'; grep -lsx sleep /proc/[0-9]*/comm; true");
  AwaitProcess(daemon(), "sleep");
  EXPECT_EQ(std::ranges::count(other.Output(look), '\n'), 5);
  for (const std::string& user : Users()) EXPECT_EQ(box.Output(look, user), "");
}

TEST_P(Isolation, EveryNamespaceIsItsOwn) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  const TestSandbox other = Create();
  for (const std::string name : {"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}) {
    // The sleep keeps the namespace, whose number could otherwise be used again.
    const std::string script = "sleep 600 & printf %s $(readlink /proc/self/ns/" + name + ")";
    const std::string inside = box.Output(script);
    EXPECT_THAT(inside, testing::StartsWith(name + ":["));
    EXPECT_NE(inside, fs::read_symlink(absl::StrCat("/proc/", daemon().pid(), "/ns/", name)));
    EXPECT_NE(inside, other.Output(script));
  }
  EXPECT_EQ(box.Output("uname -n; cat /proc/1/comm"), "sandbox\nsandboxd-guest\n");
}

TEST_P(Isolation, NoProcessIsRootOnTheHost) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  box.Spawn("exec sleep 600", Users().back());
  const pid_t workload = AwaitProcess(daemon(), "sleep");
  for (const pid_t pid : {workload, std::stoi(box.Get().native_id())}) {
    for (const char* field : {"Uid", "Gid", "Groups"}) {
      EXPECT_THAT("\t" + ProcessStatus(pid, field) + "\t", Not(testing::ContainsRegex("\\s0\\s")));
    }
  }
  EXPECT_EQ(box.Output("awk '$2 == 0' /proc/self/uid_map /proc/self/gid_map"), "");
}

TEST_P(Isolation, TheDefaultUserHasNoPrivileges) {
  ASSERT_OK(Start());
  EXPECT_EQ(Create().Output("id -u; grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|Seccomp):' "
                            "/proc/self/status | tr -d '\\t'"),
            "1000\nCapInh:0000000000000000\nCapPrm:0000000000000000\nCapEff:0000000000000000\n"
            "CapAmb:0000000000000000\nNoNewPrivs:1\nSeccomp:2\n");
}

TEST_P(Isolation, NobodyKeepsThePowerThatSetUpTheNamespaces) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  EXPECT_EQ(box.Output(absl::StrCat("echo $((0x$(awk '/^CapPrm/ {print $2}' /proc/1/status) >> ",
                                    CAP_NET_ADMIN, " & 1))")),
            "0\n");
  for (const std::string setting :
       {"user/max_user_namespaces", "net/ipv4/ip_unprivileged_port_start"}) {
    for (const std::string& user : Users()) {
      const auto run = box.Run("cd /proc/sys; echo 1 >" + setting + "; cat " + setting, user);
      EXPECT_EQ(run.stdout(), "0\n") << setting;
      EXPECT_THAT(run.stderr(), Not(testing::IsEmpty())) << setting;
    }
  }
}

TEST_P(Isolation, TheSystemIsReadOnlyAndHasNoHostDevices) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  for (const std::string& user : Users()) {
    for (const std::string path : {"/planted", "/usr/planted"}) {
      EXPECT_THAT(box.Run("touch " + path, user).stderr(), HasSubstr("Read-only file system"));
      EXPECT_THAT(box.Write(path, "", user), FailsWith("FILE_ACCESS_DENIED"));
    }
    box.Output("touch control");
    EXPECT_EQ(
        box.Run("find /proc/sys /proc/sysrq-trigger /sys control -type f -writable", user).stdout(),
        "control\n");
    EXPECT_EQ(box.Output("find /dev -type b -o -name kmsg -o -name mem -o -name kvm", user), "");
  }
}

// Each call has arguments with which, if it were let through, it would fail otherwise or do
// nothing.
TEST_P(Isolation, TheFilterRefusesRiskySystemCalls) {
  SKIP_IF_MISSING(NeedProgram("python3"));
  const std::map<std::string, std::string> calls = {
      {"unshare", absl::StrCat(SYS_unshare, ", ", CLONE_NEWUSER)},
      {"clone", absl::StrCat(SYS_clone, ", ", CLONE_NEWUSER | CLONE_FS)},
      {"clone3", absl::StrCat(SYS_clone3, ", 0")},
      {"setns", absl::StrCat(SYS_setns, ", -1")},
      {"mount", absl::StrCat(SYS_mount, ", 1, 1, 1")},
      {"open_tree", absl::StrCat(SYS_open_tree, ", -1")},
      {"bpf", absl::StrCat(SYS_bpf, ", -1")},
      {"perf_event_open", absl::StrCat(SYS_perf_event_open, ", 0, 0, 0, 0, -1")},
      {"userfaultfd", absl::StrCat(SYS_userfaultfd, ", -1")},
      {"io_uring_setup", absl::StrCat(SYS_io_uring_setup, ", 0")},
      {"keyctl", absl::StrCat(SYS_keyctl, ", -1")},
      {"add_key", absl::StrCat(SYS_add_key, ", 0")},
      {"subvolume", absl::StrCat(SYS_ioctl, ", -1, 0x5000940e")},
      {"TIOCSTI", absl::StrCat(SYS_ioctl, ", -1, 0x5412")},
  };
  std::string script = absl::StrCat(kSyscallFunction, "attempts = {\n");
  std::string expected;
  for (const auto& [name, arguments] : calls) {
    absl::StrAppend(&script, "'", name, "': lambda: syscall(", arguments, "),\n");
    absl::StrAppend(&expected, name, " (EPERM|ENOSYS)\n");
  }
  absl::StrAppend(&script, "'getpid': lambda: syscall(", SYS_getpid, ", 0)}", kReportAttempts);
  ASSERT_OK(Start());
  for (const std::string& user : Users()) {
    EXPECT_THAT(Python(Create(), script, user), testing::MatchesRegex(expected + "getpid ok\n"));
  }
}

TEST_P(Isolation, OnlyTcpAndUdpSocketsOpenAndLowPortsAreFree) {
  SKIP_IF_MISSING(NeedProgram("python3"));
  ASSERT_OK(Start());
  const std::string script = absl::StrCat(R"(from socket import *
attempts = {
'tcp': lambda: socket(AF_INET, SOCK_STREAM).bind(('127.0.0.1', 80)),
'udp': lambda: socket(AF_INET, SOCK_DGRAM, IPPROTO_UDP),
'mptcp': lambda: socket(AF_INET, SOCK_STREAM, 262),
})",
                                          kReportAttempts);
  EXPECT_EQ(Python(Create(), script, ""), "tcp ok\nudp ok\nmptcp ENOSYS\n");
}

// A core limit other than 1 would pipe the workload's crashes to the host's handler.
TEST_P(Isolation, TheCoreLimitCannotBeChanged) {
  ASSERT_OK(Start());
  rlimit own = {};
  getrlimit(RLIMIT_CORE, &own);
  EXPECT_EQ(Create().Output("ulimit -c 0 && awk '/core/ {print $5}' /proc/self/limits"),
            own.rlim_max == 0 ? "0\n" : "1\n");
}

TEST_P(Isolation, TheWorkloadCannotTraceLimitOrKillTheGuest) {
  SKIP_IF_MISSING(NeedProgram("python3"));
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  // What follows must never be aimed at the host's processes.
  ASSERT_EQ(box.Output("cat /proc/1/comm"), "sandboxd-guest\n");
  ASSERT_NE(box.Output("printf %s $(readlink /proc/self/ns/pid)"),
            fs::read_symlink("/proc/self/ns/pid"));

  const std::string script =
      absl::StrCat(kSyscallFunction, "import resource\nattempts = {\n", "'trace': lambda: syscall(",
                   SYS_ptrace, R"(, 0x4206, 1),  # PTRACE_SEIZE
'memory': lambda: open('/proc/1/mem', 'rb'),
'descriptors': lambda: os.readlink('/proc/1/fd/0'),
'limit': lambda: resource.prlimit(1, resource.RLIMIT_NOFILE, (3, 3)),
'oom': lambda: os.write(os.open('/proc/1/oom_score_adj', os.O_WRONLY), b'1000'),
})",
                   kReportAttempts);
  for (const std::string& user : Users()) {
    SCOPED_TRACE(user);
    EXPECT_THAT(Python(box, script, user), Not(HasSubstr(" ok")));
    // Nor can it be dialled or impersonated: its socket is not in the sandbox's network.
    EXPECT_EQ(box.Output("wc -l </proc/net/unix", user), "1\n");
    box.Run("for signal in $(seq 64); do kill -$signal 1; done", user);
    const std::string victim = box.Spawn("exec sleep 600", user);
    box.Run("kill -9 -1", user);
    EXPECT_THAT(box.Wait(victim), KilledBy(SIGKILL));
    box.Run("kill -STOP $PPID; kill -9 $PPID", user);
    EXPECT_EQ(box.Output("echo ok"), "ok\n");
  }
  EXPECT_EQ(box.Get().state(), v1::SANDBOX_STATE_RUNNING);
}

}  // namespace
}  // namespace sandboxd::test

// What the daemon finds on different hosts, and whether its sandboxes feel like ordinary Linux.

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "integration_tests/scenarios/scenario.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Modes : public testing::TestWithParam<Mode> {};
INSTANTIATE_IN_MODES(Modes, AllModes());

TEST_P(Modes, TheDaemonReportsItsModeAndExactlyItsCapabilities) {
  const Mode mode = GetParam();
  SKIP_IF_MISSING(NeedMode(mode));
  TestDaemon daemon({.mode = mode});
  ASSERT_OK(daemon.Start());

  std::set<int> expected;
  for (int capability = 1; capability <= v1::Capability_MAX; ++capability)
    expected.insert(capability);
  expected.erase(v1::CAPABILITY_NATIVE_OPTIONS);
  expected.erase(v1::CAPABILITY_GPUS);
  expected.erase(v1::CAPABILITY_PAUSE_WITH_GPUS);
  std::string name = mode == Mode::kRoot ? "root" : "rootless with subordinate ids";
  if (mode == Mode::kOneId || mode == Mode::kNoCgroup) {
    name = "rootless with one id";
    expected.erase(v1::CAPABILITY_MULTIPLE_USERS);
  }
  const v1::BackendCheck cgroups = LinuxCheck(daemon.client(), "cgroups");
  if (mode == Mode::kNoCgroup) {
    for (const int lacking :
         {v1::CAPABILITY_CPU_LIMIT, v1::CAPABILITY_MEMORY_LIMIT, v1::CAPABILITY_PROCESS_LIMIT,
          v1::CAPABILITY_OOM_DETECTION, v1::CAPABILITY_PAUSE, v1::CAPABILITY_PAUSE_WITH_VOLUMES,
          v1::CAPABILITY_SNAPSHOTS, v1::CAPABILITY_LIVE_SNAPSHOTS, v1::CAPABILITY_FULL_SNAPSHOTS}) {
      expected.erase(lacking);
    }
    EXPECT_EQ(cgroups.status(), v1::CHECK_STATUS_DEGRADED);
  } else {
    EXPECT_EQ(cgroups.status(), v1::CHECK_STATUS_OK);
    EXPECT_THAT(cgroups.detail(), StartsWith(TestCgroup::Version()));
  }
  const std::string detail = LinuxCheck(daemon.client(), "mode").detail();
  EXPECT_THAT(detail, StartsWith(name));
  EXPECT_EQ(detail.starts_with("rootless"), mode != Mode::kRoot);
  const v1::Backend backend = DescribeBackend(daemon.client(), "linux");
  EXPECT_EQ(backend.tier(), v1::ISOLATION_TIER_CONTAINER);
  EXPECT_THAT(backend.capabilities(), testing::UnorderedElementsAreArray(expected));
}

TEST(HostBackend, DeclaresNoIsolation) {
  TestDaemon daemon({.config = kHostEnabled});
  ASSERT_OK(daemon.Start());
  const v1::Backend backend = DescribeBackend(daemon.client(), "host");
  EXPECT_EQ(backend.tier(), v1::ISOLATION_TIER_NONE);
  EXPECT_THAT(
      backend.capabilities(),
      testing::UnorderedElementsAre(v1::CAPABILITY_REAL_PROCESSES, v1::CAPABILITY_SURVIVES_RESTART,
                                    v1::CAPABILITY_TERMINAL_CONTROL, v1::CAPABILITY_DISK_USAGE,
                                    v1::CAPABILITY_CLEAN_ENVIRONMENT));
}

// Keeps the ids, so the daemon that is then executed has no privileges there.
void EnterUserNamespace() {
  const std::string uid_map = absl::StrCat(geteuid(), " ", geteuid(), " 1");
  const std::string gid_map = absl::StrCat(getegid(), " ", getegid(), " 1");
  CheckInChild(unshare(CLONE_NEWUSER) == 0 && WriteHostFile("/proc/self/setgroups", "deny") &&
                   WriteHostFile("/proc/self/uid_map", uid_map) &&
                   WriteHostFile("/proc/self/gid_map", gid_map),
               "enter a user namespace");
}

// From that namespace, a test that runs as another user looks like nobody.
std::string ConfigInUserNamespace() {
  return absl::StrCat(kHostEnabled, "\n[[callers]]\nuid = 65534\n");
}

// The backend is unavailable, says why and what to do, and no other stands in for it.
void ExpectExplainedRefusal(const Client& client, const std::string& cause) {
  EXPECT_THAT(client.Call<rpc::CreateSandbox>(), FailsWith("BACKEND_UNAVAILABLE", cause));
  EXPECT_THAT(ListSandboxes(client, "include_ended: true"), testing::IsEmpty());
  const v1::Backend backend = DescribeBackend(client, "linux");
  EXPECT_FALSE(backend.available());
  const auto failed =
      std::ranges::find(backend.checks(), v1::CHECK_STATUS_FAILED, &v1::BackendCheck::status);
  ASSERT_NE(failed, backend.checks().end());
  EXPECT_THAT(failed->detail() + failed->remedy(), HasSubstr(cause));
  EXPECT_NE(failed->remedy(), "");
}

TEST(RestrictedHost, ForbiddenUserNamespacesAreNamed) {
  const auto forbid = [] {
    EnterUserNamespace();
    // This setting belongs to the namespace just made, not to the machine.
    CheckInChild(WriteHostFile("/proc/sys/user/max_user_namespaces", "0"), "forbid namespaces");
  };
  TestDaemon daemon(
      {.mode = UnprivilegedMode(), .config = ConfigInUserNamespace(), .prepare = forbid});
  ASSERT_OK(daemon.Start());
  ExpectExplainedRefusal(daemon.client(), "max_user_namespaces");
}

TEST(RestrictedHost, AMaskedProcAsInAContainerIsNamed) {
  const auto mask = [] {
    EnterUserNamespace();
    EnterPrivateMountNamespace();
    CheckInChild(mount("/dev/null", "/proc/version", nullptr, MS_BIND, nullptr) == 0, "mask /proc");
  };
  TestDaemon daemon(
      {.mode = UnprivilegedMode(), .config = ConfigInUserNamespace(), .prepare = mask});
  ASSERT_OK(daemon.Start());
  ExpectExplainedRefusal(daemon.client(), "/proc");
}

using Ordinary = Scenario;
INSTANTIATE_IN_MODES(Ordinary, AvailableModes());

TEST_P(Ordinary, TheDaemonsSignalSettingsAndUmaskAreNotInherited) {
  daemon().options().prepare = [] {
    for (const int ignored : {SIGINT, SIGPIPE, SIGCHLD, SIGHUP}) signal(ignored, SIG_IGN);
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigprocmask(SIG_BLOCK, &blocked, nullptr);
    umask(077);
  };
  ASSERT_OK(Start(kHostEnabled));
  for (const char* request : {"backend: 'linux'", "backend: 'host'"}) {
    const TestSandbox box = Create(request);
    EXPECT_EQ(
        Must(box.Call<rpc::Run>("command { argv: ['grep', '^Sig[BI]', '/proc/self/status'] }"))
            .stdout(),
        "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    EXPECT_EQ(box.Output("umask; cat /etc/passwd >/dev/null"), "0022\n");
    EXPECT_EQ(box.Run("yes | head -1").stderr(), "");
    Stream<rpc::Start> stream = box.Start("echo ready; exec sleep 600", "terminal {}");
    Transcript transcript;
    ASSERT_TRUE(transcript.ReadUntil(stream, "ready"));
    EXPECT_OK(box.WriteStdin(transcript.exec.id(), "\x03"));
    EXPECT_THAT(box.Wait(transcript.exec.id()), KilledBy(SIGINT));
  }
}

TEST_P(Ordinary, Bash) {
  SKIP_IF_MISSING(NeedProgram("bash"));
  constexpr const char* kScript = R"sh(#!/usr/bin/env bash
set -euo pipefail
echo "$(id -un) $(id -gn) $HOME $PWD $(stat -c %a /tmp)"
cmp <(echo a) <(echo a)
echo redirected >/dev/stdout
echo redirected >/dev/stderr
cat /dev/stdin
head -c 4 /dev/urandom | wc -c
touch ~/f /tmp/f /var/tmp/f /dev/shm/f
echo one two | awk '{ print $2 }'
text=日本; echo ${#text}
getent hosts localhost "$(uname -n)" >/dev/null
)sh";
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  EXPECT_OK(box.Write("script", kScript, "mode: 0755"));
  EXPECT_EQ(box.Output("./script", "stdin: 'input\\n'"),
            "user user /home/user /workspace 1777\nredirected\ninput\n4\ntwo\n2\n");
  EXPECT_THAT(box.Output("bash --norc -ic 'tty; sleep 0.1 & wait'", "terminal {}"),
              testing::AllOf(HasSubstr("/dev/pts/"), testing::Not(HasSubstr("job control"))));
}

class Toolchain : public Scenario {
 protected:
  // Runs a script that needs `program`, and expects it to print `output` and no complaint.
  void Expect(const char* program, const char* output, const char* script) {
    SKIP_IF_MISSING(NeedProgram(program));
    ASSERT_OK(Start());
    const v1::RunResponse response = Create().Run(absl::StrCat("set -e", script));
    EXPECT_THAT(response.exec(), Exited(0));
    EXPECT_EQ(response.stdout(), output);
    EXPECT_EQ(response.stderr(), "");
  }
};
INSTANTIATE_IN_MODES(Toolchain, AvailableModes());

TEST_P(Toolchain, Python) {
  Expect("python3", "[1, 2]\nuser 127.0.0.1 日本\nb'child\\n'\n/workspace/env\n", R"sh(
cat >a.py <<'END'
import asyncio, getpass, multiprocessing, os, socket, sqlite3, ssl, subprocess, tempfile
if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        print(pool.map(abs, [-1, -2]))
    print(getpass.getuser(), socket.gethostbyname("localhost"), "日本")
    print(asyncio.run(asyncio.to_thread(subprocess.check_output, ["echo", "child"])))
    sqlite3.connect(tempfile.mkdtemp() + "/db").execute("pragma journal_mode=wal")
    ssl.create_default_context()
    os.openpty()
END
python3 a.py
python3 -m venv --without-pip env
env/bin/python -c 'import sys; print(sys.prefix)'
)sh");
}

TEST_P(Toolchain, Node) {
  Expect("node", "user child\nserved\nworker\n", R"sh(
cat >a.js <<'END'
const http = require("http"), os = require("os"), { Worker } = require("worker_threads");
console.log(os.userInfo().username, `${require("child_process").execSync("printf child")}`);
os.networkInterfaces();
require("fs").watch(".").close();
const server = http.createServer((_, reply) => reply.end("served")).listen(0, "localhost", () =>
  http.get({ host: "localhost", port: server.address().port, agent: false }, (reply) =>
    reply.on("data", (data) => {
      console.log(`${data}`);
      server.close();
      new Worker("console.log('worker')", { eval: true });
    })));
END
node a.js
)sh");
}

TEST_P(Toolchain, Git) {
  Expect("git", "Tester first\n", R"sh(
git config --global user.name Tester
git config --global user.email tester@example.test
git init -q one
echo text >one/file
git -C one add file
git -C one commit -qm first
git clone -q one /tmp/two
git -C /tmp/two gc -q
git -C /tmp/two log --format='%an %s'
)sh");
}

TEST_P(Toolchain, Gcc) {
  Expect("gcc", "42\n", R"sh(
cat >a.c <<'END'
#include <pthread.h>
#include <stdio.h>
void* Print(void* text) { return puts(text), NULL; }
int main(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, Print, "42") || pthread_join(thread, NULL);
}
END
cc -pthread a.c -o /tmp/a
/tmp/a
)sh");
}

}  // namespace
}  // namespace sandboxd::test

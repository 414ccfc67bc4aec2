// What is special to the gvisor backend, against the runsc that SANDBOXD_TEST_CONFIG names.

#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "integration_tests/harness/census.h"
#include "integration_tests/harness/scripts.h"
#include "integration_tests/harness/storage_rpcs.h"
#include "integration_tests/harness/test_daemon.h"
#include "integration_tests/workspaces/test_image.h"

namespace sandboxd::test {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;

DaemonOptions OnGvisor(Mode mode = Mode::kOwn) {
  return {.mode = mode, .config = ReadHostFile(Variable("SANDBOXD_TEST_CONFIG"))};
}

TestSandbox CreateOnGvisor(const TestDaemon& daemon, const std::string& rest = "") {
  return TestSandbox::Create(daemon.client(), "backend: 'gvisor' " + rest);
}

pid_t RunscOf(const TestSandbox& box) { return std::stoi(box.Get().native_id()); }

double CpuSecondsOf(const TestSandbox& box) {
  const v1::Usage usage = box.Usage();
  return static_cast<double>(usage.cpu_time().seconds()) + (usage.cpu_time().nanos() / 1e9);
}

std::string ChecksOf(const v1::Backend& backend, v1::CheckStatus status) {
  std::string text;
  for (const v1::BackendCheck& check : backend.checks()) {
    if (check.status() == status) absl::StrAppend(&text, check.name(), ": ", check.detail(), "\n");
  }
  return text;
}

class Gvisor : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(daemon_.Start());
    const v1::Backend backend = DescribeBackend(daemon_.client(), "gvisor");
    ASSERT_TRUE(backend.available()) << testing::PrintToString(backend);
  }

  TestSandbox Create(const std::string& rest = "") const { return CreateOnGvisor(daemon_, rest); }
  TestDaemon& daemon() { return daemon_; }

 private:
  TestDaemon daemon_{OnGvisor()};
};

TEST_F(Gvisor, CommandsRunOnItsKernelAndNothingRunsAsTheHostsRoot) {
  const Census census(daemon());
  const TestSandbox box = Create("minimum_tier: ISOLATION_TIER_GVISOR");
  EXPECT_THAT(box.Output("dmesg"), HasSubstr("Starting gVisor"));
  const std::vector<pid_t> processes = daemon().Descendants();
  EXPECT_THAT(processes, Contains(RunscOf(box)));
  for (const pid_t pid : processes) {
    EXPECT_THAT(ProcessStatus(pid, "Uid"), Not(testing::StartsWith("0")));
  }
  // runsc itself sees none of the host's files.
  const fs::path jail = absl::StrCat("/proc/", RunscOf(box), "/root");
  EXPECT_TRUE(fs::exists(jail / "sandbox/workspace"));
  EXPECT_FALSE(fs::exists(jail / daemon().folder().relative_path()));
  box.Delete();
  EXPECT_TRUE(census.NothingRemains());
}

TEST_F(Gvisor, ItsSandboxesHaveOtherIdsThanThoseOfLinux) {
  const TestSandbox container = TestSandbox::Create(daemon().client());
  EXPECT_NE(ProcessStatus(RunscOf(Create()), "Uid"),
            ProcessStatus(std::stoi(container.Get().native_id()), "Uid"));
}

TEST_F(Gvisor, ItDeclaresWhatHoldsAndNamesWhatThisRunscLacks) {
  const v1::Backend backend = DescribeBackend(daemon().client(), "gvisor");
  for (const auto capability :
       {v1::CAPABILITY_CPU_LIMIT, v1::CAPABILITY_MEMORY_LIMIT, v1::CAPABILITY_PROCESS_LIMIT,
        v1::CAPABILITY_DISK_LIMIT, v1::CAPABILITY_OOM_DETECTION, v1::CAPABILITY_MULTIPLE_USERS,
        v1::CAPABILITY_TRANSPARENT_EGRESS, v1::CAPABILITY_PORTS, v1::CAPABILITY_PAUSE,
        v1::CAPABILITY_IMAGES, v1::CAPABILITY_VOLUMES, v1::CAPABILITY_HOST_MOUNTS}) {
    EXPECT_TRUE(Declares(backend, capability)) << v1::Capability_Name(capability);
  }
  const TestSandbox box = Create();
  const bool has_tty = box.Run(": </dev/tty", "terminal {}").exec().result().exit_code() == 0;
  EXPECT_EQ(ChecksOf(backend, v1::CHECK_STATUS_DEGRADED).find("/dev/tty") == std::string::npos,
            has_tty);
  EXPECT_TRUE(has_tty || !Declares(backend, v1::CAPABILITY_TERMINAL_CONTROL));
}

TEST_F(Gvisor, ASandboxIsFoundAgainAfterACrashAndAStop) {
  const TestSandbox made = Create();
  const std::string job = made.Spawn("echo before; " + Gate() + "echo after; exit 7");
  daemon().Kill();
  ASSERT_OK(daemon().Start());
  EXPECT_OK(made.Via(daemon().client()).Write("file", "kept"));
  EXPECT_EQ(daemon().Stop(), 0);
  ASSERT_OK(daemon().Start());

  const TestSandbox box = made.Via(daemon().client());
  EXPECT_EQ(box.Output("ls -l file >/dev/null && cat file && touch go"), "kept");
  Transcript transcript;
  EXPECT_OK(transcript.ReadToEnd(box.Attach(job)));
  EXPECT_EQ(transcript.out.data, "before\nafter\n");
  EXPECT_THAT(transcript.exec, Exited(7));
  box.Delete();
  EXPECT_TRUE(WaitUntil([&] { return daemon().Descendants().empty(); }));
}

TEST_F(Gvisor, APausedSandboxStandsStillAcrossARestart) {
  const TestSandbox made = Create();
  const std::string job = made.Spawn("touch begun; until [ -e go ]; do :; done");
  ASSERT_TRUE(made.AwaitFile("begun"));
  ASSERT_OK(made.Call<rpc::PauseSandbox>());
  const double used = CpuSecondsOf(made);
  daemon().Kill();
  ASSERT_OK(daemon().Start());

  const TestSandbox box = made.Via(daemon().client());
  EXPECT_EQ(box.Get().state(), v1::SANDBOX_STATE_PAUSED);
  // A thread that counts as frozen may still have a few steps to take in the kernel.
  EXPECT_NEAR(CpuSecondsOf(box), used, 0.02);
  ASSERT_OK(box.Call<rpc::ResumeSandbox>());
  EXPECT_OK(box.Write("go", ""));
  EXPECT_THAT(box.Wait(job), Exited(0));
}

TEST_F(Gvisor, APausedSandboxCanBeGivenANetwork) {
  const TestSandbox box = Create();
  ASSERT_OK(box.Call<rpc::PauseSandbox>());
  EXPECT_OK(box.Call<rpc::SetNetwork>("network { mode: NETWORK_MODE_ALLOWLIST }"));
  ASSERT_OK(box.Call<rpc::ResumeSandbox>());
  EXPECT_THAT(box.Output("echo $HTTP_PROXY"), HasSubstr("127.0.0.1"));
}

TEST_F(Gvisor, ASandboxWhoseRunscIsKilledSaysSo) {
  const TestSandbox watched = Create();
  const TestSandbox unwatched = Create();
  const pid_t other = RunscOf(unwatched);
  ASSERT_EQ(kill(RunscOf(watched), SIGKILL), 0);
  const v1::Sandbox ended = watched.AwaitEnd();
  EXPECT_EQ(ended.end_reason(), v1::END_REASON_GUEST_DIED);
  EXPECT_THAT(ended.end_message(), HasSubstr("runsc was killed"));
  EXPECT_EQ(unwatched.Output("echo ok"), "ok\n");

  daemon().Kill();
  ASSERT_EQ(kill(other, SIGKILL), 0);
  ASSERT_TRUE(WaitUntil([&] { return daemon().Descendants().empty(); }));
  ASSERT_OK(daemon().Start());
  EXPECT_EQ(unwatched.Via(daemon().client()).AwaitEnd().end_reason(), v1::END_REASON_LOST);
}

TEST_F(Gvisor, OnlyItsOwnOrphansAreRemoved) {
  TestDaemon neighbour(OnGvisor());
  ASSERT_OK(neighbour.Start());
  const TestSandbox theirs = CreateOnGvisor(neighbour);
  const TestSandbox ours = Create();
  // A sandbox that has a folder and no record, as after a crash in its making.
  const fs::path sandboxes = daemon().state_dir() / "backends/gvisor/sandboxes";
  const fs::path orphan = sandboxes / "sb-00000000000000000000";
  daemon().Kill();
  fs::rename(sandboxes / ours.id(), orphan);
  ASSERT_OK(daemon().Start());
  EXPECT_TRUE(WaitUntil([&] { return !fs::exists(orphan) && daemon().Descendants().empty(); }));
  EXPECT_EQ(theirs.Output("echo ok"), "ok\n");
}

TEST_F(Gvisor, AnImageBringsItsFilesAndStaysAsItWas) {
  ASSERT_OK(Import(daemon().client(), ReadHostFile(Variable("SANDBOXD_TEST_IMAGE_ARCHIVE")), "",
                   "gvisor"));
  const std::string image = "image: '" + Variable("SANDBOXD_TEST_IMAGE") + "' ";
  const TestSandbox box = Create(image + "resources { disk_bytes: 67108864 }");
  EXPECT_EQ(box.Output("id -un; touch f; stat -c %U f /usr; python3 -c 'print(6 * 7)'"),
            "user\nuser\nroot\n42\n");
  box.Output("rm /usr/bin/curl && echo new >/usr/new", "user: 'root'");
  EXPECT_THAT(box.Run("head -c 100M /dev/zero >/usr/big", "user: 'root'").stderr(),
              HasSubstr("No space left"));
  Create(image).Output("test -x /usr/bin/curl && test ! -e /usr/new");
}

TEST_F(Gvisor, AnImageWhoseTmpIsALinkIsRefused) {
  const TestImage linked{{MakeTar({{.path = "tmp", .type = S_IFLNK, .symlink = "/proc"}})}};
  ASSERT_OK(Import(daemon().client(), linked.Saved("sandboxd.invalid/linked:1"), "", "gvisor"));
  EXPECT_THAT(daemon().client().Call<rpc::CreateSandbox>(
                  "backend: 'gvisor' image: 'sandboxd.invalid/linked:1'"),
              FailsWith("BACKEND_FAILED", "\"tmp\" is a link"));
}

TEST_F(Gvisor, TheHostsFoldersAreLiveAndAsWritableAsAskedFor) {
  const std::string home = daemon().home();
  OnHost(absl::StrCat("cd ", home, "; mkdir -m 777 ro rw; echo old >ro/f; chmod 700 ."));
  EXPECT_EQ(daemon().Stop(), 0);
  absl::StrAppend(&daemon().options().config, "[[mount_roots]]\npath = '", home,
                  "'\nwritable = true\n");
  ASSERT_OK(daemon().Start());
  const TestSandbox box = Create(absl::StrCat("mounts { host_path: '", home,
                                              "/ro' path: '/data' } mounts { host_path: '", home,
                                              "/rw' path: '/tmp' read_only: false }"));
  EXPECT_EQ(box.Output("cat /data/*"), "old\n");
  OnHost(absl::StrCat("cd ", home, "/ro; echo newer >f; echo added >g"));
  EXPECT_EQ(box.Output("cat /data/*"), "newer\nadded\n");
  for (const char* path : {"/data/h", "/usr/h", "/etc/h", "/dev/sandboxd/guest"}) {
    EXPECT_THAT(box.Run(absl::StrCat("touch ", path), "user: 'root'").stderr(),
                testing::AnyOf(HasSubstr("Read-only"), HasSubstr("denied")));
  }

  box.Output("echo one >/tmp/one; echo two >/tmp/two");
  EXPECT_THAT(box.Call<rpc::Move>("path: '/tmp/one' destination: '/tmp/two'"),
              FailsWith("FILE_EXISTS"));
  EXPECT_OK(box.Call<rpc::Move>("path: '/tmp/one' destination: '/tmp/three'"));
  EXPECT_EQ(OnHost("cat " + home + "/rw/*"), "one\ntwo\n");
}

TEST_F(Gvisor, OnlyRootCanReachTheGuest) {
  const TestSandbox box = Create();
  for (const char* attempt :
       {"kill -KILL 1", ": </proc/1/mem", "touch /run/trust/f", "touch /dev/f"}) {
    EXPECT_THAT(box.Run(attempt).stderr(),
                testing::AnyOf(HasSubstr("not permitted"), HasSubstr("denied")))
        << attempt;
  }
  // Old releases let anyone list its descriptors, among which are its listener and its channel.
  EXPECT_EQ(box.Output("for f in /proc/1/fd/*; do [ -S $f ] && (: <$f) && echo $f; done; echo ok"),
            "ok\n");
}

TEST_F(Gvisor, RootCannotLiftTheProcessLimit) {
  const TestSandbox box = Create("user: 'root' resources { max_processes: 8 }");
  EXPECT_THAT(box.Run("mkdir c && mount -t cgroup -o pids none c").exec(), Not(Exited(0)));
  EXPECT_THAT(box.Run(kForkStorm).stderr(), HasSubstr("fork"));
  EXPECT_LE(box.Usage().processes(), 8);
}

// Files in /dev belong to no process, so the guest cannot end them, and the host's limit must.
TEST_F(Gvisor, TheHostsCgroupBoundsWhatTheGuestCannot) {
  const TestSandbox box = Create("user: 'root' resources { memory_bytes: 33554432 }");
  // With the guest stopped, nothing else is killed first.
  box.Open<rpc::Run>("command { shell: 'kill -STOP 1; head -c 600M /dev/zero >/dev/fill' }")
      .Finish()
      .IgnoreError();
  EXPECT_THAT(box.AwaitEnd().end_message(), HasSubstr("out of memory"));
}

TEST_F(Gvisor, ASandboxThatIsRefusedTheHostsThreadsSaysSo) {
  const TestSandbox box = Create();
  ASSERT_NE(daemon().cgroup(), nullptr);
  for (const fs::path& cgroup : daemon().cgroup()->Descendants()) {
    const bool is_its = cgroup.filename() == box.id() || cgroup.filename() == "work";
    if (is_its && fs::exists(cgroup / "pids.max")) WriteHostFile(cgroup / "pids.max", "1");
  }
  box.Open<rpc::Run>("command { shell: 'true' }").Finish().IgnoreError();
  EXPECT_THAT(box.AwaitEnd().end_message(), HasSubstr("threads"));
}

TEST_F(Gvisor, AResizeIsAnnounced) {
  const TestSandbox box = Create();
  Stream<rpc::Start> stream =
      box.Start("trap 'stty size; exit' WINCH; echo ready; " + Gate(), "terminal {}");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(stream, "ready"));
  EXPECT_OK(box.Call<rpc::Resize>("exec_id: '" + transcript.exec.id() +
                                  "' size { rows: 50 columns: 160 }"));
  EXPECT_TRUE(transcript.ReadUntil(stream, "50 160"));
}

TEST_F(Gvisor, TooLittleCpuIsRefused) {
  const Census census(daemon());
  EXPECT_THAT(
      daemon().client().Call<rpc::CreateSandbox>("backend: 'gvisor' resources { cpus: 0.05 }"),
      FailsWith("INVALID_ARGUMENT", "at least 0.1"));
  EXPECT_TRUE(census.NothingRemains());
}

TEST(GvisorSetup, AWrongRunscMakesTheBackendUnavailableAndSparesTheOthers) {
  TestDaemon daemon;
  const fs::path liar = daemon.folder() / "liar";
  WriteHostFile(liar, "#!/bin/sh\necho runsc version 0\n");
  fs::permissions(liar, fs::perms(0755));
  for (const auto& [path, cause] : std::vector<std::pair<std::string, std::string>>{
           {daemon.folder() / "missing", "No such file"},
           {"/usr/bin/true", "is not runsc"},
           {liar, "execute \"/bin/liar\""}}) {
    daemon.options().config = "[backends.gvisor]\nrunsc = '" + path + "'\n";
    ASSERT_OK(daemon.Start());
    EXPECT_THAT(ChecksOf(DescribeBackend(daemon.client(), "gvisor"), v1::CHECK_STATUS_FAILED),
                HasSubstr(cause));
    EXPECT_THAT(daemon.client().Call<rpc::CreateSandbox>("backend: 'gvisor'"),
                FailsWith("BACKEND_UNAVAILABLE", cause));
    EXPECT_EQ(TestSandbox::Create(daemon.client()).Output("echo ok"), "ok\n");
    EXPECT_EQ(daemon.Stop(), 0);
  }
}

TEST(GvisorSetup, RootlessItNeedsSubordinateIds) {
  SKIP_IF_MISSING(NeedMode(Mode::kSubids));
  TestDaemon with_ids(OnGvisor(Mode::kSubids));
  ASSERT_OK(with_ids.Start());
  const TestSandbox box = CreateOnGvisor(with_ids);
  EXPECT_THAT(box.Output("dmesg"), HasSubstr("gVisor"));
  EXPECT_EQ(box.Output("touch f; chown 1234 f; stat -c %u f", "user: 'root'"), "1234\n");

  TestDaemon without(OnGvisor(Mode::kOneId));
  ASSERT_OK(without.Start());
  EXPECT_THAT(without.client().Call<rpc::CreateSandbox>("backend: 'gvisor'"),
              FailsWith("BACKEND_UNAVAILABLE", "/etc/subuid"));
}

}  // namespace
}  // namespace sandboxd::test

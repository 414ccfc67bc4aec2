// Reaching the engine, and what a container is given.

#include <filesystem>
#include <string>

#include "integration_tests/engines/docker/docker_fixture.h"
#include "integration_tests/harness/test_ca.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST_F(DockerTest, AContainerIsConfinedAndShowsNoVariable) {
  ASSERT_OK(Start());
  const TestSandbox box = Create("environment { key: 'CANARY' value: 'made-up-value' }");
  EXPECT_EQ(
      box.Output("echo $(id -un) $(id -u) $PWD $CANARY; touch f ~/f /tmp/f; ls /sys/class/net"),
      "user 1000 /workspace made-up-value\nlo\n");
  const std::string status = "grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2";
  EXPECT_EQ(box.Output(status), "0000000000000000\n1\n2\n");
  EXPECT_EQ(box.Output(status, "user: 'root'"), "00000000000404fb\n1\n2\n");
  EXPECT_THAT(box.Run("rm /.sandboxd/sandboxd-guest", "user: 'root'").stderr(),
              HasSubstr("Read-only"));
  const std::string container = box.Get().native_id();
  EXPECT_THAT(Docker("inspect " + container), Not(HasSubstr("made-up-value")));
  EXPECT_EQ(Inspect(container, "{{.HostConfig.LogConfig.Type}} {{.HostConfig.MemorySwap}}"),
            "none 2147483648");
}

TEST_F(DockerTest, TheSmallestProcessLimitLeavesRoomForOneCommand) {
  ASSERT_OK(Start());
  const TestSandbox box = Create("resources { max_processes: 1 }");
  EXPECT_THAT(box.Run("echo ok >&2; true | true").stderr(), testing::MatchesRegex("ok\n.*fork.*"));
}

TEST_F(DockerTest, TheTierFollowsTheProgramAndNotItsName) {
  ASSERT_OK(Start(absl::StrCat(
      "runtime = 'runsc'\n",
      "[backends.other]\nkind = 'docker'\nruntime = 'other'\naddress = 'unix://", socket(),
      "'\n[backends.absent]\nkind = 'docker'\nruntime = 'absent'\naddress = 'unix://", socket(),
      "'\n")));
  EXPECT_EQ(backend().tier(), v1::ISOLATION_TIER_CONTAINER);
  EXPECT_EQ(DescribeBackend(client(), "other").tier(), v1::ISOLATION_TIER_UNKNOWN);
  EXPECT_THAT(client().Call<rpc::CreateSandbox>("backend: 'absent'"),
              FailsWith("BACKEND_UNAVAILABLE", "has no runtime"));
}

TEST_F(DockerTest, ARuntimeThatIsGvisorGivesThatTier) {
  ASSERT_OK(Start("runtime = 'sandboxed'"));
  EXPECT_EQ(backend().tier(), v1::ISOLATION_TIER_GVISOR);
  EXPECT_FALSE(Declares(backend(), v1::CAPABILITY_SNAPSHOTS));
  const TestSandbox box = Create();
  EXPECT_EQ(box.Output("uname -r"), "4.4.0\n");
  EXPECT_FALSE(Declares(backend(), v1::CAPABILITY_DISK_USAGE));
  box.Output("head -c 65536 /dev/zero >f");
  EXPECT_EQ(box.Usage().disk_bytes(), 0);
  ASSERT_OK(Start("runtime = 'sandboxed'"));
  EXPECT_EQ(box.Via(client()).Output("id -u"), "1000\n");
}

// A script stands in for NVIDIA's hook.
TEST_F(DockerTest, GpusAreAskedOfTheEngine) {
  ASSERT_OK(Start());
  EXPECT_THAT(client().Call<rpc::CreateSandbox>("resources { gpus: 1 }"),
              FailsWith("CAPABILITY_MISSING", "GPUS"));
  ASSERT_OK(Start("gpus = 2"));
  EXPECT_THAT(client().Call<rpc::CreateSandbox>("resources { gpus: 3 }"),
              FailsWith("UNSCHEDULABLE"));
  EXPECT_THAT(Inspect(Create().Get().native_id(), "{{.Config.Env}}"), HasSubstr("DEVICES=void"));
  EXPECT_EQ(ReadHostFile(folder_ + "/gpus"), "");
  Create("resources { gpus: 2 }");
  EXPECT_EQ(ReadHostFile(folder_ + "/gpus"), "NVIDIA_VISIBLE_DEVICES=0,1\n");
}

TEST_F(DockerTest, TcpIsWithTlsInBothDirections) {
  const std::string address = "tcp://127.0.0.1:2376";
  const std::string trust = absl::StrCat("ca_file = '", folder_, "/ca.pem'\n");
  const std::string identity = absl::StrCat("certificate_file = '", folder_, "/cert.pem'\n",
                                            "key_file = '", folder_, "/key.pem'\n");
  const TestCa stranger(daemon_.folder());
  for (const std::string& lacking :
       {trust, identity + "ca_file = '" + stranger.certificate_file().native() + "'"}) {
    ASSERT_OK(Start(lacking, address));
    EXPECT_THAT(client().Call<rpc::CreateSandbox>(), FailsWith("BACKEND_UNAVAILABLE", "2376"));
  }
  ASSERT_OK(Start(trust + identity, address));
  const TestSandbox box = Create();
  const std::string data(8 * kMiB, 'x');
  EXPECT_OK(box.Write("big", data));
  ASSERT_OK(Start(trust + identity, address));
  EXPECT_TRUE(Must(box.Via(client()).Read("big")) == data);
}

TEST_F(DockerTest, PodmanServesAsTheEngine) {
  const Subprocess podman({.argv = {folder_ + "/podman/serve"}});
  const std::string address = "unix://" + folder_ + "/podman/sock";
  ASSERT_OK(Start("", address));
  ASSERT_TRUE(WaitUntil([&] { return backend().available(); })) << podman.err();
  EXPECT_THAT(backend().checks(0).detail(), HasSubstr("Podman"));
  EXPECT_EQ(backend().tier(), v1::ISOLATION_TIER_CONTAINER);
  ASSERT_OK(Import(client(), TestImage{{ShellLayer()}}.Saved("shell:1")));
  ASSERT_OK(client().Call<rpc::CreateVolume>("name: 'cache'"));
  const std::string mount = "mounts { volume: 'cache' path: '/cache' } ";
  const TestSandbox box = Create(mount + "image: 'shell:1'");
  EXPECT_EQ(box.Output("id -u; ls /sys/class/net; echo a >f; echo b >/cache/f"), "1000\nlo\n");
  const std::string snapshot = FromSnapshotOf(box);
  ASSERT_FALSE(HasFailure());
  const TestSandbox fork = Create(mount + snapshot);

  ASSERT_OK(Start("", address));
  EXPECT_EQ(fork.Via(client()).Output("cat f /cache/f"), "a\nb\n");
  box.Via(client()).Delete();
  fork.Via(client()).Delete();
}

TEST_F(DockerTest, ABadConfigIsRefusedByName) {
  EXPECT_THAT(Start("", "http://127.0.0.1:2375").message(), HasSubstr("tcp://HOST:PORT"));
  EXPECT_THAT(Start("ca_file = '" + folder_ + "/ca.pem'").message(), HasSubstr("address"));
  EXPECT_THAT(Start("key_file = '" + folder_ + "/ca.pem'").message(), HasSubstr("no private key"));
}

TEST_F(DockerTest, AnEngineThatComesLateIsFoundWithItsSandboxes) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  box.Output("echo kept >f");
  const std::filesystem::path link = daemon_.folder() / "late.sock";
  ASSERT_OK(Start("", "unix://" + link.native()));
  EXPECT_THAT(client().Call<rpc::CreateSandbox>(), FailsWith("BACKEND_UNAVAILABLE", "late.sock"));
  std::filesystem::create_symlink(socket(), link);
  ASSERT_TRUE(WaitUntil([&] { return box.Via(client()).Read("f").ok(); }, std::chrono::minutes(2)));
  EXPECT_TRUE(backend().available());
}

}  // namespace
}  // namespace sandboxd::test

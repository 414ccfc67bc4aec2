// Starting the daemon: its config, its state folder, its socket, and the bounds that it sets.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "integration_tests/scenarios/scenario.h"

namespace sandboxd::test {
namespace {

namespace fs = std::filesystem;

using testing::HasSubstr;
using testing::IsEmpty;

void ExpectRefusalToStart(TestDaemon& daemon, const std::vector<std::string>& words) {
  const std::string message(daemon.Start().message());
  EXPECT_THAT(message, testing::StartsWith("exit code 1: ")) << daemon.options().config;
  for (const std::string& word : words) EXPECT_THAT(message, HasSubstr(word));
}

TEST(Startup, ABrokenConfigIsRefusedByLineAndNothingIsLost) {
  TestDaemon daemon;
  ASSERT_OK(daemon.Start());
  const TestSandbox box = TestSandbox::Create(daemon.client());
  EXPECT_OK(box.Write("file", "kept"));
  EXPECT_EQ(daemon.Stop(), 0);
  const std::vector<std::pair<std::string, std::vector<std::string>>> broken = {
      {"# comment\n\nprofil = 'production'\n", {"config.toml:3", "profil"}},
      {"[limits]\nsandboxes = 'many'\n", {"config.toml:2", "sandboxes"}},
      {"[limits]\r\n\r\nsandboxes = -1\r\n", {"config.toml:3", "sandboxes"}},
      {"[defaults]\nmemory = '2 potatoes'\n", {"config.toml:2", "memory"}},
      {"[backends.linux]\nmin_free_spce = '1GiB'\n", {"config.toml:2", "min_free_spce"}},
      {"[backends.no_such]\nenabled = true\n", {"no_such"}},
      {"default_backend = 'no_such'\n", {"no_such"}},
      {"\n[log\n", {"config.toml:2"}},
      {std::string("\xff\xfe[\0l\0", 6), {"config.toml", "UTF-"}},
  };
  for (const auto& [config, words] : broken) {
    daemon.options().config = config;
    ExpectRefusalToStart(daemon, words);
  }
  daemon.options().config = "";
  daemon.options().arguments = {"--config", daemon.folder() / "missing.toml"};
  ExpectRefusalToStart(daemon, {"missing.toml"});
  daemon.options().arguments = {};
  ASSERT_OK(daemon.Start());
  EXPECT_EQ(Must(box.Via(daemon.client()).Read("file")), "kept");
}

TEST(Startup, AConfigSavedOnWindowsSetsTheDefaults) {
  TestDaemon daemon({.config =
                         "\xef\xbb\xbf"
                         "default_backend = 'fake'\r\n[defaults]\r\ndisk = '32MiB'\r\n"
                         "[leases]\r\ndefault = '10m'\r\nmax = '1h'\r\nkeep_ended = '1s'\r\n"});
  ASSERT_OK(daemon.Start());
  const TestSandbox box = TestSandbox::Create(daemon.client());
  EXPECT_EQ(box.Get().backend(), "fake");
  EXPECT_EQ(box.Get().resources().disk_bytes(), 32 * kMiB);
  EXPECT_EQ(box.Get().lease().idle_timeout().seconds(), 600);
  EXPECT_THAT(box.Call<rpc::RenewSandbox>("lease { ttl { seconds: 3601 } }"),
              FailsWith("INVALID_ARGUMENT", "1h"));
  EXPECT_OK(box.Call<rpc::RenewSandbox>("lease { ttl { seconds: 1 } }"));
  EXPECT_TRUE(
      WaitUntil([&] { return ListSandboxes(daemon.client(), "include_ended: true").empty(); }));
}

TEST(Startup, AnUnusableStateFolderIsNamedAndNothingIsLost) {
  TestDaemon daemon({.mode = UnprivilegedMode()});
  ASSERT_TRUE(WriteHostFile(daemon.state_dir(), "a file"));
  ExpectRefusalToStart(daemon, {daemon.state_dir()});
  EXPECT_EQ(ReadHostFile(daemon.state_dir()), "a file");
  fs::remove(daemon.state_dir());

  ASSERT_OK(daemon.Start());
  const TestSandbox box = TestSandbox::Create(daemon.client());
  EXPECT_EQ(daemon.Stop(), 0);
  const fs::perms permissions = fs::status(daemon.state_dir()).permissions();
  fs::permissions(daemon.state_dir(), fs::perms::none);
  ExpectRefusalToStart(daemon, {daemon.state_dir(), "ermission denied"});
  fs::permissions(daemon.state_dir(), permissions);
  ASSERT_OK(daemon.Start());
  EXPECT_EQ(box.Via(daemon.client()).Output("echo ok"), "ok\n");
}

TEST(Startup, ASecondDaemonOnTheSameFolderOrSocketIsRefused) {
  TestDaemon first;
  ASSERT_OK(first.Start());
  const TestSandbox box = TestSandbox::Create(first.client());
  TestDaemon second({.arguments = {"--state-dir", first.state_dir()}});
  ExpectRefusalToStart(second, {first.state_dir(), "nother"});
  second.options().arguments = {"--listen", first.address()};
  ExpectRefusalToStart(second, {first.socket_path()});
  EXPECT_EQ(box.Via(Client(first.address())).Output("echo ok"), "ok\n");
}

TEST(Startup, ABadAddressIsRefused) {
  TestDaemon daemon({.arguments = {"--listen", "127.0.0.1:0"}});
  ExpectRefusalToStart(daemon, {"unix:"});
  daemon.options().arguments = {"--listen", daemon.address() + std::string(200, 'x')};
  ExpectRefusalToStart(daemon, {"long"});
  daemon.options().arguments = {};
  ASSERT_TRUE(WriteHostFile(daemon.socket_path(), "a file"));
  ExpectRefusalToStart(daemon, {daemon.socket_path()});
  EXPECT_EQ(ReadHostFile(daemon.socket_path()), "a file");
}

TEST(Startup, TheSocketAndTheStateArePrivateWhateverTheUmask) {
  TestDaemon daemon({.prepare = [] { umask(0); }});
  ASSERT_OK(daemon.Start());
  for (const fs::path& path : {daemon.socket_path(), daemon.state_dir()}) {
    EXPECT_EQ(fs::status(path).permissions() & fs::perms(0066), fs::perms::none) << path;
  }
}

TEST(Startup, AnotherUserCannotConnect) {
  SKIP_IF_MISSING(NeedRoot());
  TestDaemon daemon;
  ASSERT_OK(daemon.Start());
  sockaddr_un address{.sun_family = AF_UNIX};
  daemon.socket_path().string().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const auto connect_as = [&](uid_t uid) {
    const auto attempt = [&] {
      CheckInChild(setgid(uid) == 0 && setuid(uid) == 0, "change user");
      const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
      _exit(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 ? 0 : errno);
    };
    return RunProgram({.argv = {"never-reached"}, .prepare = attempt}).exit_code;
  };
  EXPECT_EQ(connect_as(0), 0);
  EXPECT_EQ(connect_as(kMadeUpId), EACCES);
}

TEST(Startup, AnEphemeralDaemonTakesEverythingWithIt) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  const UniqueFd input(ends[0]);
  UniqueFd lifeline(ends[1]);
  TestDaemon daemon({.arguments = {"--ephemeral"}, .prepare = [&] { dup2(input.get(), 0); }});
  ASSERT_OK(daemon.Start());
  TestSandbox::Create(daemon.client()).Spawn("sleep 600");
  lifeline.Reset();
  EXPECT_TRUE(WaitUntil([&] { return ProcessStatus(daemon.pid(), "State").starts_with("Z"); }));
  EXPECT_EQ(daemon.Stop(), 0);
  EXPECT_THAT(daemon.Descendants(), IsEmpty());
  EXPECT_FALSE(fs::exists(daemon.state_dir()));
  if (daemon.cgroup() != nullptr) {
    EXPECT_THAT(daemon.cgroup()->Descendants(),
                testing::Each(testing::ResultOf(
                    [](const fs::path& cgroup) { return cgroup.filename(); }, "daemon")));
  }
}

TEST(Policy, TheHostBackendIsOffUnlessEnabled) {
  TestDaemon daemon;
  ASSERT_OK(daemon.Start());
  EXPECT_TRUE(DescribeBackend(daemon.client(), "linux").is_default());
  EXPECT_FALSE(DescribeBackend(daemon.client(), "host").enabled());
  EXPECT_THAT(daemon.client().Call<rpc::CreateSandbox>("backend: 'host'"),
              FailsWith("BACKEND_UNAVAILABLE", "enabled"));
}

TEST(Policy, ProductionRefusesTheHostBackend) {
  TestDaemon daemon({.config = absl::StrCat("profile = 'production'\n", kHostEnabled)});
  ExpectRefusalToStart(daemon, {"host", "production"});
}

TEST(Policy, ProductionStartsWhereItCanEnforceItsDefaults) {
  SKIP_IF_MISSING(NeedMode(Mode::kRoot));
  TestDaemon daemon({.mode = Mode::kRoot, .config = "profile = 'production'\n"});
  ASSERT_OK(daemon.Start());
  EXPECT_THAT(TestSandbox::Create(daemon.client()).Get().unenforced_defaults(), IsEmpty());
  EXPECT_THAT(daemon.client().Call<rpc::CreateSandbox>("backend: 'fake'"),
              FailsWith("BACKEND_UNAVAILABLE"));

  TestDaemon unlimited({.mode = Mode::kNoCgroup, .config = "profile = 'production'\n"});
  ExpectRefusalToStart(unlimited, {"production", "memory"});
}

TEST(Policy, ACallerCannotLowerTheMinimumTier) {
  TestDaemon daemon({.config = absl::StrCat("minimum_tier = 'container'\n", kHostEnabled)});
  ASSERT_OK(daemon.Start());
  EXPECT_OK(daemon.client().Call<rpc::CreateSandbox>());
  EXPECT_THAT(
      daemon.client().Call<rpc::CreateSandbox>("backend: 'host' minimum_tier: ISOLATION_TIER_NONE"),
      FailsWith("TIER_TOO_LOW"));
}

TEST(Policy, TheBoundOnSandboxesHoldsUnderParallelCreates) {
  TestDaemon daemon({.config = "[limits]\nsandboxes = 3\n"});
  ASSERT_OK(daemon.Start());
  std::vector<Stream<rpc::CreateSandbox>> creates;
  creates.reserve(10);
  for (int i = 0; i < 10; ++i) creates.push_back(daemon.client().Open<rpc::CreateSandbox>());
  for (auto& create : creates) {
    EXPECT_THAT(create.Finish(), testing::AnyOf(IsOk(), FailsWith("LIMIT_REACHED")));
  }
  const std::vector<v1::Sandbox> made = ListSandboxes(daemon.client());
  ASSERT_EQ(made.size(), 3);
  TestSandbox(daemon.client(), made[0].id()).Delete();
  EXPECT_OK(daemon.client().Call<rpc::CreateSandbox>());
}

TEST(Policy, TheBoundOnCommandsCountsRunningOnesInOneSandbox) {
  TestDaemon daemon({.config = "[limits]\ncommands_per_sandbox = 2\n"});
  ASSERT_OK(daemon.Start());
  const TestSandbox box = TestSandbox::Create(daemon.client());
  const std::string first = box.Spawn("sleep 600");
  box.Spawn("sleep 600");
  EXPECT_THAT(box.Call<rpc::Run>("command { shell: 'true' }"), FailsWith("LIMIT_REACHED"));
  EXPECT_EQ(TestSandbox::Create(daemon.client()).Output("echo ok"), "ok\n");
  EXPECT_OK(box.Signal(first, SIGKILL));
  box.Wait(first);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(box.Output("echo ok"), "ok\n");
}

TEST(Policy, TheBoundOnCallsRefusesTheNextAndRecovers) {
  TestDaemon daemon({.config = "[limits]\ncalls = 4\n"});
  ASSERT_OK(daemon.Start());
  std::vector<Stream<rpc::WatchEvents>> watches;
  watches.reserve(4);
  for (int i = 0; i < 4; ++i) {
    ASSERT_TRUE(watches.emplace_back(daemon.client().Open<rpc::WatchEvents>()).Read());
  }
  EXPECT_THAT(daemon.client().Call<rpc::ListBackends>(), FailsWith("LIMIT_REACHED"));
  watches.clear();
  EXPECT_TRUE(WaitUntil([&] { return daemon.client().Call<rpc::CreateSandbox>().ok(); }));
}

TEST(Policy, ACallersTextCannotForgeALogLine) {
  TestDaemon daemon({.arguments = {"--log-level", "debug"}});
  ASSERT_OK(daemon.Start());
  const TestSandbox box =
      TestSandbox::Create(daemon.client(), R"(labels { key: 'k' value: '\nforged' })");
  EXPECT_THAT(box.Read("\nforged"), FailsWith("FILE_NOT_FOUND"));
  EXPECT_OK(box.Call<rpc::Run>(R"(command { argv: '\nforged' })"));
  EXPECT_FALSE(daemon.client().Call<rpc::CreateSandbox>(R"(backend: '\nforged')").ok());
  EXPECT_EQ(daemon.Stop(), 0);
  EXPECT_THAT(daemon.log(), HasSubstr(box.id()));
  EXPECT_THAT(daemon.log(), testing::Not(HasSubstr("\nforged")));
}

}  // namespace
}  // namespace sandboxd::test

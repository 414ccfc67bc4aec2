// Clients on bad links, heavy load on one connection, and other people's tools.

#include <filesystem>
#include <future>

#include "absl/strings/str_cat.h"
#include "integration_tests/harness/relay.h"
#include "integration_tests/scenarios/scenario.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;

class Connection : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start()); }

  TestDaemon daemon_;
};

using BigConnection = Connection;
using SlowConnection = Connection;

TEST_F(Connection, ARetryAfterACutLinkDoesNotRunTwice) {
  Relay relay(daemon_.socket_path());
  const TestSandbox box = TestSandbox::Create(daemon_.client());
  const std::string request =
      "request_id: 'once' command { shell: 'echo x >>f; " + Gate() + "echo done' }";
  Stream<rpc::Run> first = box.Via(Client(relay.address())).Open<rpc::Run>(request);
  ASSERT_TRUE(box.AwaitFile("f"));
  relay.Cut();
  EXPECT_THAT(first.Result(), FailsInTransport(absl::StatusCode::kUnavailable));
  Stream<rpc::Run> retry = box.Via(Client(relay.address())).Open<rpc::Run>(request);
  EXPECT_OK(box.Write("go", ""));
  EXPECT_EQ(Must(retry.Result()).stdout(), "done\n");
  EXPECT_EQ(Must(box.Read("f")), "x\n");
}

TEST_F(Connection, ACutUploadLeavesTheOldFile) {
  Relay relay(daemon_.socket_path());
  const TestSandbox box = TestSandbox::Create(daemon_.client());
  EXPECT_OK(box.Write("file", "old"));
  const Census census(daemon_);
  auto upload = box.Via(Client(relay.address())).Open<rpc::WriteFile>("path: 'file'");
  v1::WriteFileRequest piece;
  piece.set_data(std::string(kMiB, 'x'));
  for (int i = 0; i < 16; ++i) ASSERT_TRUE(upload.Write(piece));
  relay.Cut();
  EXPECT_TRUE(census.NothingRemains());
  EXPECT_EQ(Must(box.Read("file")), "old");
}

TEST_F(Connection, DescriptorsAndThreadsReturnToTheirBaseline) {
  const TestSandbox box = TestSandbox::Create(daemon_.client());
  box.Output("mkfifo gate");
  const Census census(daemon_);
  std::vector<Stream<rpc::Start>> streams;
  streams.reserve(300);
  const std::string holder = box.Spawn("exec 3<>gate; touch open; " + Gate());
  ASSERT_TRUE(box.AwaitFile("open"));
  for (int i = 0; i < 300; ++i) streams.push_back(box.Start("exec <gate; echo waiting; exec cat"));
  for (auto& stream : streams) ASSERT_TRUE(Transcript().ReadUntil(stream, "waiting"));
  EXPECT_LT(std::stoi(ProcessStatus(daemon_.pid(), "Threads")), 200);
  EXPECT_OK(box.Write("go", ""));
  for (auto& stream : streams) EXPECT_OK(stream.Finish());
  box.Wait(holder);
  const auto held_by_the_daemon = [](const std::string& item) {
    return item.starts_with("descriptor ") || item.starts_with("thread ");
  };
  EXPECT_TRUE(WaitUntil([&] {
    return std::ranges::none_of(census.Additions(), held_by_the_daemon);
  })) << testing::PrintToString(census.Additions());
}

TEST_F(Connection, GrpcurlWorksByReflection) {
  const std::string grpcurl = Variable("SANDBOXD_TEST_TOOLS") + "/bin/grpcurl";
  SKIP_IF_MISSING(std::filesystem::exists(grpcurl) ? Missing() : "grpcurl in SANDBOXD_TEST_TOOLS");
  const auto run = [&](const std::string& method, const std::string& json = "") {
    std::vector<std::string> argv = {grpcurl, "-plaintext"};
    if (!json.empty()) argv.insert(argv.end(), {"-d", json});
    argv.insert(argv.end(), {"unix://" + daemon_.socket_path().string(), method});
    const ProgramResult result = RunProgram({.argv = argv});
    return result.out + result.err;
  };
  const std::string services = run("list");
  for (const char* name : {"SandboxService", "ExecService", "FileService", "FakeService"}) {
    EXPECT_THAT(services, HasSubstr(absl::StrCat("sandboxd.v1.", name)));
  }
  EXPECT_THAT(run("grpc.health.v1.Health/Check"), HasSubstr("\"SERVING\""));
  EXPECT_THAT(run("sandboxd.v1.SandboxService/CreateSandbox", R"({"name": "box"})"),
              HasSubstr("SANDBOX_STATE_RUNNING"));
  EXPECT_THAT(run("sandboxd.v1.ExecService/Run",
                  R"({"sandbox_id": "box", "command": {"argv": ["echo", "42"]}})"),
              HasSubstr("NDIK"));  // "42\n" in base64.
  EXPECT_THAT(run("sandboxd.v1.SandboxService/GetSandbox", R"({"sandbox_id": "other"})"),
              HasSubstr("NotFound"));
}

TEST_F(BigConnection, AGigabyteToAStalledReaderDoesNotSwellTheDaemon) {
  const TestSandbox box = TestSandbox::Create(daemon_.client());
  Stream<rpc::Start> stream = box.Start("yes | head -c 1000000000; echo END >&2");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(stream, "y"));
  EXPECT_EQ(box.Output("sleep 3; echo ok"), "ok\n");
  while (const auto response = stream.Read()) {
    transcript.Add(response->event());
    transcript.out.data.clear();
  }
  EXPECT_OK(stream.Finish());
  EXPECT_EQ(transcript.out.offset, 1'000'000'000);
  EXPECT_EQ(transcript.out.dropped, 0);
  EXPECT_EQ(transcript.err.data, "END\n");
  // Only tells bounded from unbounded. The benchmark has the real figure.
  EXPECT_LT(std::stoull(ProcessStatus(daemon_.pid(), "VmHWM")) * kKiB, 400 * kMiB);
}

// All that takes a quiet minute shares this one. Its clock is the minute for which the output of a
// lost reader is held.
TEST_F(SlowConnection, AQuietMinuteEndsNothingButTheHoldOnOutput) {
  std::vector<std::future<std::pair<TestSandbox, std::string>>> sleepers(50);
  for (auto& sleeper : sleepers) {
    sleeper = std::async(std::launch::async, [&] {
      const TestSandbox made = TestSandbox::Create(daemon_.client());
      return std::pair(made, made.Spawn("sleep 600"));
    });
  }
  for (auto& sleeper : sleepers) sleeper.wait();

  const TestSandbox box = TestSandbox::Create(daemon_.client());
  const Relay patient(daemon_.socket_path(), std::chrono::seconds(45));
  const Relay impatient(daemon_.socket_path(), std::chrono::seconds(5));
  const Relay counting(daemon_.socket_path());
  const Client pinging(counting.address(), {{"grpc.keepalive_time_ms", 10'000},
                                            {"grpc.keepalive_permit_without_calls", 1},
                                            {"grpc.http2.max_pings_without_data", 0}});
  const auto await_done = [&](const Client& client) {
    return std::async(std::launch::async, [quiet = box.Via(client)] {
      return quiet.Call<rpc::Run>(
          "command { shell: 'until [ -e go ]; do sleep 1; done; echo done' }");
    });
  };
  auto kept_alive = await_done(Client(patient.address()));
  auto dropped = await_done(Client(impatient.address()));
  auto pinged = await_done(pinging);

  Stream<rpc::Start> lost = box.Start("head -c 100M /dev/zero");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(lost, ""));
  const auto start = std::chrono::steady_clock::now();
  lost.Cancel();
  EXPECT_THAT(box.Wait(transcript.exec.id()), Exited(0));
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(59));

  EXPECT_OK(box.Write("go", ""));
  EXPECT_EQ(Must(kept_alive.get()).stdout(), "done\n");
  EXPECT_EQ(Must(pinged.get()).stdout(), "done\n");
  EXPECT_EQ(counting.accepted(), 1);
  EXPECT_THAT(dropped.get(), FailsInTransport(absl::StatusCode::kUnavailable));
  for (auto& sleeper : sleepers) {
    const auto [sandbox, command] = sleeper.get();
    EXPECT_FALSE(sandbox.Peek(command).has_result());
  }
}

}  // namespace
}  // namespace sandboxd::test

// The C++ client library, where sandboxctl does not already exercise it.

#include "clients/cpp/client.h"

#include <sys/wait.h>

#include <csignal>
#include <memory>
#include <string>
#include <thread>

#include "clients/cpp/admin.h"
#include "clients/cpp/approvals.h"
#include "integration_tests/cli/cli_fixture.h"
#include "integration_tests/harness/callers.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/relay.h"

namespace sandboxd::test {
namespace {

using client::Argv;
using client::Shell;

class ClientTest : public CliTest {
 protected:
  client::Client Connect(absl::Duration retry_time = absl::Minutes(1)) const {
    return client::Client::Connect({relay_.address(), retry_time}).value();
  }

  client::Sandbox Box() const { return Connect().sandbox("box"); }

  Relay relay_{daemon_.socket_path()};
};

TEST_F(ClientTest, ErrorsKeepTheirCodeAndReason) {
  const absl::Status missing = Connect().sandbox("nobox").Get().status();
  EXPECT_EQ(missing.code(), absl::StatusCode::kNotFound);
  EXPECT_EQ(client::ReasonOf(missing), v1::ERROR_REASON_SANDBOX_NOT_FOUND);
  EXPECT_EQ(client::ReasonOf(Box().files().Read("absent").status()),
            v1::ERROR_REASON_FILE_NOT_FOUND);
}

client::Client ConnectWithNoPatience(const std::string& address) {
  return client::Client::Connect({.address = address, .call_timeout = absl::Nanoseconds(1)})
      .value();
}

// gRPC rounds a deadline up, so only a daemon that cannot answer is sure to miss it.
TEST_F(ClientTest, AnOrdinaryCallHasADeadline) {
  siginfo_t stopped = {};
  ASSERT_EQ(kill(daemon_.pid(), SIGSTOP), 0);
  ASSERT_EQ(waitid(P_PID, daemon_.pid(), &stopped, WSTOPPED), 0);
  EXPECT_EQ(ConnectWithNoPatience(daemon_.address()).ListBackends().status().code(),
            absl::StatusCode::kDeadlineExceeded);
  ASSERT_EQ(kill(daemon_.pid(), SIGCONT), 0);
}

TEST_F(ClientTest, ACallThatWaitsForAnApproverHasNoDeadline) {
  daemon_.Stop();
  daemon_.options().config = "[policy.default]\ncreate = 'ask'\nwrite = 'ask'";
  ASSERT_OK(daemon_.Start());
  const std::string token = MakeToken(daemon_.client(), "default", {v1::ROLE_APPROVER});
  const client::Approvals approvals(
      client::Client::Connect({.address = daemon_.address(), .credentials = {token}}).value());
  const std::jthread approver([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const v1::ListApprovalsResponse pending = Must(approvals.List());
      for (const v1::Approval& approval : pending.approvals()) {
        v1::DecideApprovalRequest decision;
        decision.set_approval_id(approval.id());
        decision.set_decision(v1::DECISION_APPROVE);
        EXPECT_OK(approvals.Decide(decision));
      }
    }
  });

  const client::Client hasty = ConnectWithNoPatience(daemon_.address());
  EXPECT_OK(hasty.Create());
  const client::Sandbox box = hasty.sandbox("box");
  v1::NetworkPolicy network;
  network.add_rules()->add_hosts("api.test");
  EXPECT_OK(box.SetNetwork(network));
  EXPECT_OK(box.files().MakeDirectory("a"));
  EXPECT_OK(box.files().Write("a/file", "text"));
  EXPECT_OK(box.files().Chmod("a", 0700));
  EXPECT_OK(box.files().Move("a", "b"));
  EXPECT_OK(box.files().Remove("b", {.recursive = true}));
}

// The answer to the first attempt is lost.
class LossyTransport : public client::Transport {
 public:
  absl::Status Call(const google::protobuf::Message& /*request*/,
                    google::protobuf::Message& /*response*/, absl::Duration /*timeout*/,
                    std::stop_token /*stop*/) override {
    return calls_++ == 0 ? absl::UnavailableError("lost") : absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<client::Stream>> Open(const google::protobuf::Message& /*request*/,
                                                       bool /*last*/,
                                                       std::stop_token /*stop*/) override {
    return absl::UnimplementedError("no streams");
  }
  absl::StatusOr<std::unique_ptr<client::DuplexStream>> OpenDuplex(
      const google::protobuf::Message& /*request*/, std::stop_token /*stop*/) override {
    return absl::UnimplementedError("no streams");
  }
  absl::Status CheckConnected() override { return absl::OkStatus(); }

 private:
  int calls_ = 0;
};

TEST(AdminClient, NeverRepeatsTheMakingOfATokenOrATenant) {
  const auto admin = [] {
    return client::Admin(client::Connection{std::make_shared<LossyTransport>(), absl::Minutes(1)});
  };
  EXPECT_TRUE(absl::IsUnavailable(admin().CreateToken({}).status()));
  EXPECT_TRUE(absl::IsUnavailable(admin().CreateTenant({}).status()));
  EXPECT_OK(admin().RevokeToken("tk-1"));
}

// Describes a command, and loses the answer to the first write to it.
class LossyStdin final : public LossyTransport {
 public:
  explicit LossyStdin(bool terminal) : terminal_(terminal) {}

  absl::Status Call(const google::protobuf::Message& request, google::protobuf::Message& response,
                    absl::Duration timeout, std::stop_token stop) override {
    auto* const described = google::protobuf::DynamicCastMessage<v1::WaitResponse>(&response);
    if (described == nullptr) return LossyTransport::Call(request, response, timeout, stop);
    described->mutable_exec()->set_terminal(terminal_);
    return absl::OkStatus();
  }

 private:
  bool terminal_;
};

TEST(ExecutionClient, RepeatsTheEndOfStdinButNotOnATerminal) {
  const auto close = [](bool terminal) {
    const client::Connection connection = {std::make_shared<LossyStdin>(terminal),
                                           absl::Minutes(1)};
    return client::Client(connection).sandbox("box").execution("command").CloseStdin();
  };
  EXPECT_OK(close(false));
  EXPECT_TRUE(absl::IsUnavailable(close(true)));
}

TEST_F(ClientTest, RunTakesAndGivesMoreThanFitsInAMessage) {
  v1::Command command = Shell("cat; echo end >&2; exit 3");
  command.set_stdin(Sequence(2'000'000));
  const v1::RunResponse run = Must(Box().Run(command));
  EXPECT_THAT(run.exec(), Exited(3));
  EXPECT_TRUE(run.stdout() == command.stdin());
  EXPECT_EQ(run.stderr(), "end\n");

  command.set_shell("head -n1");
  EXPECT_EQ(Must(Box().Run(command)).stdout(), "1\n");
}

TEST_F(ClientTest, RunCountsWhatIsBeyondItsBound) {
  const v1::RunResponse run = Must(Box().Run(Argv({"seq", "100000"}), {.max_output_bytes = 4}));
  EXPECT_EQ(run.stdout(), "1\n2\n");
  EXPECT_EQ(run.stdout_dropped_bytes(), Sequence(100'000).size() - 4);
}

TEST_F(ClientTest, AStopKillsTheWholeTree) {
  absl::Status status;
  std::jthread caller([&](const std::stop_token& stop) {
    status = Box().WithStop(stop).Run(Shell("setsid sleep 600 & wait")).status();
  });
  ASSERT_TRUE(WaitUntil([&] { return Runs("sleep"); }));
  caller.request_stop();
  caller.join();
  EXPECT_EQ(status.code(), absl::StatusCode::kCancelled);
  EXPECT_FALSE(Runs("sleep"));
}

TEST_F(ClientTest, AStalledReaderOfAFastCommandMissesNothingAcrossCuts) {
  client::Execution execution = Box().Start(Argv({"seq", "6000000"})).value();
  std::string out;
  size_t next_cut = 0;
  const auto take = [&](const v1::Output& output) {
    out += output.data();
    if (out.size() < next_cut) return absl::OkStatus();
    next_cut += 16 << 20;
    std::this_thread::sleep_for(std::chrono::milliseconds(500));  // Lets every buffer fill.
    relay_.Cut();
    return absl::OkStatus();
  };
  EXPECT_THAT(Must(execution.Follow(take)), Exited(0));
  EXPECT_TRUE(out == Sequence(6'000'000)) << out.size();
}

TEST_F(ClientTest, ARequestThatTheDaemonMayHaveForgottenIsNotSentAgain) {
  // Only the limit on repeats can end these retries.
  const client::Client patient = Connect(absl::InfiniteDuration());
  daemon_.Kill();
  client::ResumingStream stream(patient.connection());
  v1::StartResponse response;
  EXPECT_EQ(stream.Receive(v1::StartRequest(), response, absl::Milliseconds(50)).status().code(),
            absl::StatusCode::kUnavailable);
  ASSERT_OK(daemon_.Start());
}

TEST_F(ClientTest, ADaemonThatStaysAwayIsAnErrorAndFollowingCanContinue) {
  const client::Sandbox box = Connect(absl::Milliseconds(300)).sandbox("box");
  v1::Command command = Shell("echo one; cat; exit 9");
  command.set_open_stdin(true);
  client::Execution execution = box.Start(command).value();
  std::string out;
  const auto take = [&](const v1::Output& output) {
    if (out.empty()) daemon_.Kill();
    out += output.data();
    return absl::OkStatus();
  };
  EXPECT_EQ(execution.Follow(take).status().code(), absl::StatusCode::kUnavailable);

  ASSERT_OK(daemon_.Start());
  ASSERT_TRUE(WaitUntil([&] { return execution.Wait(absl::ZeroDuration()).ok(); }));
  ASSERT_OK(execution.WriteStdin("two\n"));
  ASSERT_OK(execution.CloseStdin());
  EXPECT_THAT(Must(execution.Wait()), Exited(9));
  EXPECT_THAT(Must(execution.Follow(take)), Exited(9));
  EXPECT_EQ(out, "one\ntwo\n");
}

TEST_F(ClientTest, RetriesOverAFlakyLinkDoEachThingOnce) {
  const client::Client client = Connect();
  std::jthread cutter([&](const std::stop_token& stop) {
    for (int pause = 1; !stop.stop_requested(); pause += 3) {
      std::this_thread::sleep_for(std::chrono::milliseconds(pause));
      relay_.Cut();
    }
  });
  for (int i = 0; i < 20; ++i) {
    const absl::StatusOr<client::Sandbox> box = client.Create();
    ASSERT_OK(box);
    EXPECT_EQ(Must(box->Run(Shell("echo x >>f; cat f"))).stdout(), "x\n");
  }
  v1::ListSandboxesRequest paged;
  paged.set_page_size(3);
  EXPECT_EQ(Must(client.ListSandboxes(paged)).sandboxes_size(), 21);
}

TEST_F(ClientTest, AReadContinuesAfterACutUnlessTheFileChanged) {
  const client::Files files = Box().files();
  const std::string contents = Sequence(4'000'000);
  ASSERT_OK(files.Write("f", contents));
  const auto read_across_cut = [&](bool change) -> absl::StatusOr<std::string> {
    const auto download = files.StartRead("f", {.offset = 2, .length = 30'000'000}).value();
    std::string read(Must(download->Next()));
    if (change) Out("sandboxctl exec box -- sh -c 'echo more >>f'");
    relay_.Cut();
    while (true) {
      ASSIGN_OR_RETURN(const std::string_view piece, download->Next());
      if (piece.empty()) return read;
      read += piece;
    }
  };
  EXPECT_TRUE(Must(read_across_cut(false)) == contents.substr(2, 30'000'000));
  EXPECT_EQ(read_across_cut(true).status().code(), absl::StatusCode::kAborted);
}

TEST_F(ClientTest, FileCallsTakeAnyName) {
  const client::Files files = Box().files();
  ASSERT_OK(files.MakeDirectory("d\xff/e", {.parents = true}));
  ASSERT_OK(files.Write("a", "text", {.mode = 0600}));
  ASSERT_OK(files.Move("a", "d\xff/e/\xfe"));
  ASSERT_OK(files.Chmod("d\xff/e/\xfe", 0640));
  const std::vector<v1::FileInfo> entries = Must(files.List("d\xff/e"));
  ASSERT_EQ(entries.size(), 1U);
  EXPECT_EQ(entries[0].raw_name(), "\xfe");
  EXPECT_EQ(entries[0].mode(), 0640U);
  EXPECT_EQ(Must(files.Read("d\xff/e/\xfe", {.offset = 1, .length = 2})), "ex");
  ASSERT_OK(files.Remove("d\xff", {.recursive = true}));
  EXPECT_TRUE(Must(files.List(".")).empty());
}

TEST_F(ClientTest, AWatchReportsChangesUntilItsHandlerEndsIt) {
  const client::Files files = Box().files();
  const absl::Status seen = files.Watch(".", [&](const v1::WatchFilesResponse& step) {
    if (step.changes().empty()) return files.MakeDirectory("new");
    return absl::AbortedError(step.changes(0).path());
  });
  EXPECT_EQ(seen, absl::AbortedError("new"));
}

}  // namespace
}  // namespace sandboxd::test

// ExecService: what runs, how it ends, and signals.

#include <algorithm>
#include <csignal>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "integration_tests/contract/contract.h"
#include "integration_tests/harness/scripts.h"

namespace sandboxd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Starts a child in the command's group, one in a session of its own, and an orphan.
constexpr const char* kTree =
    "sleep 301 & echo $! >>pids; setsid sleep 302 & echo $! >>pids; "
    "(setsid sleep 303 & echo $! >>pids); echo start; ";

constexpr const char* kCountSurvivors =
    "for pid in $(cat pids); do grep -s '^State:.[^ZX]' /proc/$pid/status; done | wc -l";

// Runs kTree, then `rest`, and returns once the tree stands.
std::string PlantTree(const TestSandbox& box, const std::string& rest) {
  const std::string id = box.Spawn(kTree + rest);
  Stream<rpc::Attach> stream = box.Attach(id);
  EXPECT_TRUE(Transcript().ReadUntil(stream, "start"));
  return id;
}

std::vector<std::string> ListExecIds(const TestSandbox& box, Proto<v1::ListExecsRequest> request) {
  std::vector<std::string> ids;
  do {
    const v1::ListExecsResponse page = Must(box.Call<rpc::ListExecs>(request));
    for (const v1::Exec& exec : page.execs()) ids.push_back(exec.id());
    request.message.set_page_token(page.next_page_token());
  } while (!request.message.page_token().empty());
  return ids;
}

TEST_P(ExecContract, RunReturnsBothStreamsAndDescribesTheCommand) {
  const std::string script = "echo $$; echo error >&2; exit 3";
  const v1::RunResponse response = box().Run(script);
  const v1::Exec& exec = response.exec();
  EXPECT_THAT(exec, Exited(3));
  EXPECT_EQ(exec.result().message(), "");
  EXPECT_EQ(response.stdout(), absl::StrCat(exec.pid(), "\n"));
  EXPECT_EQ(response.stderr(), "error\n");
  EXPECT_THAT(exec.argv(), ElementsAre("/bin/sh", "-c", script));
  EXPECT_EQ(exec.stdout_bytes(), response.stdout().size());
  EXPECT_EQ(exec.stderr_bytes(), 6);
  EXPECT_FALSE(exec.terminal());
  EXPECT_GE(exec.start_time().seconds(), box().Get().create_time().seconds() - 1);
  EXPECT_GE(exec.end_time().seconds(), exec.start_time().seconds());
}

TEST_P(ExecContract, ArgumentsArriveUnchanged) {
  const v1::RunResponse response = Must(box().Call<rpc::Run>(
      R"(command { argv: ["printf", "[%s]", "x y", "$HOME", "", "a\nb", "*", "'; exit 1"] })"));
  EXPECT_EQ(response.stdout(), "[x y][$HOME][][a\nb][*]['; exit 1]");
}

TEST_P(ExecContract, ALongCommandRunsWholeAndIsShownCut) {
  v1::RunRequest request;
  for (const char* word : {"sh", "-c", "printf %s \"$@\" | wc -c", "sh"}) {
    request.mutable_command()->add_argv(word);
  }
  for (int i = 0; i < 12; ++i) request.mutable_command()->add_argv(std::string(130'000, 'x'));
  const v1::RunResponse response = Must(box().Call<rpc::Run>(request));
  EXPECT_EQ(response.stdout(), "1560000\n");
  ASSERT_EQ(response.exec().argv_size(), 5);
  EXPECT_THAT(response.exec().argv(4), testing::EndsWith("..."));
  EXPECT_LE(response.exec().argv(4).size(), kKiB + 3);
}

TEST_P(ExecContract, NoScriptSpoilsTheNext) {
  const std::vector<std::tuple<std::string, int, std::string>> scripts = {
      {"cat <<END\ntext\nEND", 0, "text\n"},
      {"echo a # note", 0, "a\n"},
      {"echo 'unclosed", 2, ""},
      {"set -e; false", 1, ""},
      {"exit 7", 7, ""},
  };
  for (const auto& [script, code, output] : scripts) {
    const v1::RunResponse response = box().Run(script);
    EXPECT_THAT(response.exec(), Exited(code)) << script;
    EXPECT_EQ(response.stdout(), output);
    EXPECT_EQ(box().Output("echo ok"), "ok\n");
  }
}

TEST_P(ExecContract, TheEnvironmentHoldsOnlyWhatIsDocumented) {
  const std::string text = Must(box().Call<rpc::Run>("command { argv: 'env' }")).stdout();
  std::vector<std::string> names;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    names.emplace_back(line.substr(0, line.find('=')));
  }
  EXPECT_THAT(names, testing::IsSupersetOf({"PATH", "HOME", "USER", "LOGNAME", "LANG"}));
  EXPECT_THAT(names, testing::Not(testing::Contains("ONLY_IN_THE_DAEMON")));
  if (Checks(v1::CAPABILITY_CLEAN_ENVIRONMENT)) {
    EXPECT_THAT(names, testing::SizeIs(5));
  }
  EXPECT_EQ(box().Output("test -w \"$HOME\" && echo $USER"), box().Get().user() + "\n");
}

TEST_P(ExecContract, ACommandsVariablesOverrideTheSandboxs) {
  const TestSandbox configured = Create(
      "environment { key: 'A' value: 'box' } environment { key: 'B' value: 'x=\\n$y' }"
      "environment { key: 'LANG' value: 'C' }");
  const std::string script = "echo \"$A $B $LANG\"";
  EXPECT_EQ(configured.Output(script, "environment { key: 'A' value: 'own' }"), "own x=\n$y C\n");
  EXPECT_EQ(configured.Output(script), "box x=\n$y C\n");
}

TEST_P(ExecContract, AProgramIsLookedUpInTheCommandsPath) {
  EXPECT_OK(box().Write("bin/tool", "#!/bin/sh\necho found", "mode: 0755"));
  const std::string request =
      absl::StrCat("command { argv: 'tool' environment { key: 'PATH' value: '/missing:",
                   box().Get().working_directory(), "/bin' } }");
  EXPECT_EQ(Must(box().Call<rpc::Run>(request)).stdout(), "found\n");
}

TEST_P(ExecContract, ACommandStartsInItsDirectory) {
  const std::string base = box().Get().working_directory();
  EXPECT_EQ(box().Output("mkdir sub; pwd"), base + "\n");
  EXPECT_EQ(box().Output("pwd", "working_directory: 'sub'"), base + "/sub\n");
  EXPECT_EQ(box().Output("pwd", "working_directory: '/usr'"), "/usr\n");
}

TEST_P(ExecContract, EachFailureToStartNamesItsCause) {
  EXPECT_OK(box().Write("plain.txt", "text"));
  const std::vector<std::tuple<std::string, int, v1::StartFailure, std::string>> cases = {
      {"argv: 'no-such-tool'", 127, v1::START_FAILURE_NOT_FOUND, "no-such-tool"},
      {"argv: './plain.txt'", 126, v1::START_FAILURE_NOT_EXECUTABLE, "plain.txt"},
      {"argv: 'true' working_directory: 'nowhere'", 126, v1::START_FAILURE_BAD_DIRECTORY,
       "nowhere"},
  };
  for (const auto& [command, code, failure, named] : cases) {
    const std::string request = "command { " + command + " } ";
    const v1::Exec exec = Must(box().Call<rpc::Run>(request)).exec();
    EXPECT_THAT(exec, EndedAs(v1::OUTCOME_FAILED_TO_START, code));
    EXPECT_EQ(exec.result().start_failure(), failure);
    EXPECT_THAT(exec.result().message(), HasSubstr(named));

    Transcript streamed;
    EXPECT_OK(streamed.ReadToEnd(box().Open<rpc::Start>(request)));
    EXPECT_TRUE(streamed.finished);
    EXPECT_THAT(streamed.exec, EndedAs(v1::OUTCOME_FAILED_TO_START, code));
    EXPECT_THAT(Must(box().Call<rpc::Start>(request + "detach: true")).event().started(),
                EndedAs(v1::OUTCOME_FAILED_TO_START, code));
  }
  const v1::RunResponse in_shell = box().Run("no-such-tool");
  EXPECT_THAT(in_shell.exec(), Exited(127));
  EXPECT_THAT(in_shell.stderr(), HasSubstr("no-such-tool"));
}

TEST_P(ExecContract, ASignalIsToldApartFromAnExitCode) {
  const v1::Exec terminated = box().Run("kill -TERM $$").exec();
  EXPECT_THAT(terminated, KilledBy(SIGTERM));
  EXPECT_NE(terminated.result().message(), "");
  EXPECT_THAT(box().Run("kill -9 $$").exec(), KilledBy(SIGKILL));
  for (const int code : {124, 137, 143, 255}) {
    EXPECT_THAT(box().Run(absl::StrCat("exit ", code)).exec(), Exited(code));
  }
}

TEST_P(ExecContract, ABackgroundChildNeitherHoldsTheCallNorDies) {
  const v1::RunResponse response =
      box().Run("(" + Gate() + "echo late && seq 100000 && touch alive) & echo hi");
  EXPECT_THAT(response.exec(), Exited(0));
  EXPECT_EQ(response.stdout(), "hi\n");
  EXPECT_OK(box().Write("go", ""));
  EXPECT_TRUE(box().AwaitFile("alive"));
  EXPECT_EQ(box().Peek(response.exec().id()).stdout_bytes(), 3);
}

TEST_P(ExecContract, ABackgroundChildThatNeverStopsPrintingDoesNotHoldTheCall) {
  const v1::Exec exec = box().Run("yes & exit 4").exec();
  EXPECT_THAT(exec, Exited(4));
  EXPECT_OK(box().Signal(exec.id(), SIGKILL));
}

TEST_P(ExecContract, ATimeoutEndsTheWholeTreeAndNothingElse) {
  const std::string bystander = box().Spawn("sleep 600");
  const v1::RunResponse response =
      box().Run(absl::StrCat("trap '' TERM; ", kTree, "wait"),
                absl::StrCat("timeout { seconds: ", Scaled(std::chrono::seconds(2)).count(), " }"));
  EXPECT_THAT(response.exec(), EndedAs(v1::OUTCOME_TIMED_OUT, 124));
  EXPECT_NE(response.exec().result().message(), "");
  EXPECT_EQ(response.stdout(), "start\n");
  EXPECT_EQ(box().Output(kCountSurvivors), "0\n");
  EXPECT_FALSE(box().Peek(bystander).has_result());
  EXPECT_EQ(box().Output("sleep 0.1; echo ok", "timeout {}"), "ok\n");
}

TEST_P(ExecContract, KillEndsTheWholeTreeAndNothingElse) {
  const std::string bystander = box().Spawn("sleep 600");
  const std::string id = PlantTree(box(), "wait");
  EXPECT_EQ(box().Output(kCountSurvivors), "3\n");
  EXPECT_OK(box().Signal(id, SIGKILL));
  EXPECT_TRUE(box().Peek(id).has_result());
  EXPECT_EQ(box().Output(kCountSurvivors), "0\n");
  EXPECT_THAT(box().Wait(id), KilledBy(SIGKILL));
  EXPECT_FALSE(box().Peek(bystander).has_result());
}

TEST_P(ExecContract, KillAlsoEndsWhatAFinishedCommandLeft) {
  const std::string id = PlantTree(box(), "exit 0");
  EXPECT_THAT(box().Wait(id), Exited(0));
  EXPECT_EQ(box().Output(kCountSurvivors), "3\n");
  EXPECT_OK(box().Signal(id, SIGKILL));
  EXPECT_EQ(box().Output(kCountSurvivors), "0\n");
  EXPECT_OK(box().Signal(id, SIGTERM));
  EXPECT_THAT(box().Wait(id), Exited(0));
}

TEST_P(ExecContract, OtherSignalsReachTheGroupOrOnRequestTheTree) {
  const std::string id = PlantTree(box(), "wait");
  // Until `setsid` has run, those children are still in the group.
  box().Output("for pid in $(cat pids); do until grep -qx sleep /proc/$pid/comm; do :; done; done");
  EXPECT_OK(box().Signal(id, SIGTERM));
  EXPECT_THAT(box().Wait(id), KilledBy(SIGTERM));
  EXPECT_TRUE(WaitUntil([&] { return box().Output(kCountSurvivors) == "2\n"; }));
  EXPECT_OK(box().Call<rpc::Signal>("exec_id: '" + id + "' signal: 15 whole_tree: true"));
  EXPECT_TRUE(WaitUntil([&] { return box().Output(kCountSurvivors) == "0\n"; }));
}

TEST_P(ExecContract, ACommandCanHandleASignal) {
  Stream<rpc::Start> stream =
      box().Start("trap 'echo caught; exit 5' INT; echo ready; while :; do sleep 0.05; done");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(stream, "ready"));
  EXPECT_OK(box().Signal(transcript.exec.id(), SIGINT));
  EXPECT_OK(transcript.ReadToEnd(stream));
  EXPECT_EQ(transcript.out.data, "ready\ncaught\n");
  EXPECT_THAT(transcript.exec, Exited(5));
}

TEST_P(ExecContract, WaitReturnsARunningCommandAfterItsTimeout) {
  const std::string id = box().Spawn(Gate() + "exit 6");
  EXPECT_FALSE(box().Peek(id).has_result());
  const v1::Exec running =
      Must(box().Call<rpc::Wait>("exec_id: '" + id + "' timeout { nanos: 50000000 }")).exec();
  EXPECT_EQ(running.id(), id);
  EXPECT_FALSE(running.has_result());
  EXPECT_FALSE(running.has_end_time());
  EXPECT_OK(box().Write("go", ""));
  EXPECT_THAT(box().Wait(id), Exited(6));
}

TEST_P(ExecContract, ListExecsPagesOldestFirst) {
  UseFreshBox();
  const std::vector<std::string> ids = {box().Spawn("sleep 600"), box().Run("true").exec().id(),
                                        box().Spawn("sleep 600")};
  EXPECT_EQ(ListExecIds(box(), ""), ids);
  EXPECT_EQ(ListExecIds(box(), "page_size: 1"), ids);
  EXPECT_EQ(Must(box().Call<rpc::ListExecs>("page_size: 2")).execs_size(), 2);
  EXPECT_THAT(ListExecIds(box(), "running_only: true page_size: 1"), ElementsAre(ids[0], ids[2]));
}

TEST_P(Contract, AnUnknownCommandIsNotFound) {
  const StatusMatcher not_found = FailsWith("EXEC_NOT_FOUND", "no-such");
  EXPECT_THAT(box().Call<rpc::Wait>("exec_id: 'no-such'"), not_found);
  EXPECT_THAT(box().Call<rpc::Resize>("exec_id: 'no-such' size { rows: 1 }"), not_found);
  EXPECT_THAT(box().Attach("no-such").Finish(), not_found);
  EXPECT_THAT(box().Signal("no-such", SIGKILL), not_found);
  EXPECT_THAT(box().WriteStdin("no-such", "x"), not_found);
}

TEST_P(ExecContract, ARetryJoinsTheCommandAndRunsNothing) {
  UseFreshBox();
  const std::string request =
      "request_id: 'once' command { shell: 'echo x >>f; echo out; " + Gate() + "exit 2' }";
  Stream<rpc::Run> cancelled = box().Open<rpc::Run>(request);
  Stream<rpc::Run> parallel = box().Open<rpc::Run>(request);
  ASSERT_TRUE(box().AwaitFile("f"));
  cancelled.Cancel();
  EXPECT_FALSE(box().Peek("once").has_result());
  EXPECT_OK(box().Write("go", ""));
  for (const v1::RunResponse& response :
       {Must(parallel.Result()), Must(box().Call<rpc::Run>(request))}) {
    EXPECT_EQ(response.exec().id(), "once");
    EXPECT_THAT(response.exec(), Exited(2));
    EXPECT_EQ(response.stdout(), "out\n");
  }
  Transcript replay;
  EXPECT_OK(replay.ReadToEnd(box().Open<rpc::Start>(request)));
  EXPECT_EQ(replay.out.data, "out\n");
  EXPECT_THAT(box().Call<rpc::Run>("request_id: 'once' command { shell: 'echo y >>f' }"),
              FailsWith("REQUEST_ID_REUSED"));
  EXPECT_EQ(Must(box().Read("f")), "x\n");
}

TEST_P(ExecContract, LosingTheSandboxIsAnErrorAndNoExitCode) {
  Stream<rpc::Run> run = box().Open<rpc::Run>("command { shell: 'touch running; sleep 600' }");
  Stream<rpc::Start> stream = box().Start("sleep 600");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(stream, ""));
  ASSERT_TRUE(box().AwaitFile("running"));
  box().Delete();
  for (const absl::Status& status : {run.Finish(), transcript.ReadToEnd(stream)}) {
    EXPECT_THAT(ReasonOf(status), testing::AnyOf("SANDBOX_ENDED", "SANDBOX_NOT_FOUND")) << status;
  }
  EXPECT_FALSE(transcript.finished);
}

// PTRACE_TRACEME makes the parent a tracer, which is then told of every signal.
TEST_P(ExecContract, ACommandThatAsksToBeTracedIsNotTakenToHaveEnded) {
  SKIP_IF_MISSING(NeedInside("python3"));
  const v1::RunResponse run = box().Run(R"(exec python3 -c '
import ctypes, signal
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
ctypes.CDLL(None).ptrace(0, 0, 0, 0)
signal.raise_signal(signal.SIGUSR1)
exit(3)')");
  EXPECT_THAT(run.exec(), Exited(3));
  EXPECT_EQ(run.stdout(), "handled\n");
}

TEST_P(ExecContract, StoppingItsParentDoesNotHideACommandsExit) {
  EXPECT_THAT(box().Run("kill -STOP $PPID; exit 3").exec(), Exited(3));
}

// None can finish before all have started, so a queue anywhere would hang this.
TEST_P(ExecContract, ManyCommandsRunAtOnce) {
  const size_t count = local() ? 300 : 60;
  std::vector<Stream<rpc::Start>> streams;
  streams.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    streams.push_back(box().Open<rpc::Start>("command { argv: 'cat' open_stdin: true }"));
  }
  std::vector<Transcript> transcripts(count);
  for (size_t i = 0; i < count; ++i) ASSERT_TRUE(transcripts[i].ReadUntil(streams[i], ""));
  EXPECT_EQ(ListExecIds(box(), "running_only: true").size(), count);
  EXPECT_OK(box().Signal(transcripts[0].exec.id(), SIGKILL));
  for (size_t i = 1; i < count; ++i) {
    EXPECT_OK(box().WriteStdin(transcripts[i].exec.id(), std::to_string(i), /*close=*/true));
  }
  for (size_t i = 1; i < count; ++i) {
    EXPECT_OK(transcripts[i].ReadToEnd(streams[i]));
    EXPECT_EQ(transcripts[i].out.data, std::to_string(i));
  }
}

}  // namespace
}  // namespace sandboxd::test

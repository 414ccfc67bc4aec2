// Scripted commands, through the real daemon.

#include <csignal>
#include <map>
#include <string>
#include <thread>

#include "backends/fake/fake_fixture.h"

namespace sandboxd::test {
namespace {

using ::testing::HasSubstr;
using ScriptTest = FakeFixture;

constexpr const char* kEndless = "pattern: 'serve' stdout: 'up' duration { seconds: 3600 }";
constexpr const char* kCat = "pattern: 'cat' echo_stdin: true";

TEST_F(ScriptTest, AnswersWithExactBytesAndWritesFiles) {
  AddScript(R"(pattern: 'pytest *' stdout: '\377\000a' stderr: 'oops' result { exit_code: 3 }
               files { key: 'out/report.xml' value: '<ok/>' })");
  const v1::RunResponse run = box_.Run("pytest -x tests/", "working_directory: '/tmp'");
  EXPECT_THAT(run.exec(), Exited(3));
  EXPECT_EQ(run.stdout(), std::string("\377\000a", 3));
  EXPECT_EQ(run.stderr(), "oops");
  EXPECT_EQ(Must(box_.Read("/tmp/out/report.xml")), "<ok/>");
  EXPECT_THAT(Must(box_.Call<rpc::Run>("command { argv: ['pytest', 'a', 'b'] }")).exec(),
              Exited(3));
}

TEST_F(ScriptTest, RefusesACommandWithoutAScriptOrAsAnotherUser) {
  AddScript("pattern: 'pytest *'");
  EXPECT_THAT(box_.Call<rpc::Run>("command { shell: 'my pytest x' }"),
              FailsWith("CAPABILITY_MISSING", "my pytest x"));
  EXPECT_THAT(box_.Call<rpc::Run>("command { shell: 'pytest x' user: 'root' }"),
              FailsWith("CAPABILITY_MISSING", "MULTIPLE_USERS"));
  EXPECT_THAT(box_.Run("pytest x", "user: '1000:user'").exec(), Exited(0));
}

TEST_F(ScriptTest, UsesTheNewestThatIsLeftForTheSandbox) {
  ASSERT_OK(box_.Call<rpc::AddScript>("pattern: '*' stdout: 'oldest'"));
  AddScript("pattern: '*' stdout: 'shared' times: 2");
  ASSERT_OK(box_.Call<rpc::AddScript>("pattern: 'x' stdout: 'own' times: 1"));
  EXPECT_EQ(NewBox().Output("x"), "shared");
  for (const char* expected : {"own", "shared", "oldest", "oldest"}) {
    EXPECT_EQ(box_.Output("x"), expected);
  }
}

TEST_F(ScriptTest, GivesEachOutcome) {
  AddScript("pattern: 'a' result { outcome: OUTCOME_SIGNALED signal: 11 }");
  AddScript("pattern: 'b' result { outcome: OUTCOME_OUT_OF_MEMORY }");
  AddScript("pattern: 'c' result { outcome: OUTCOME_TIMED_OUT }");
  AddScript(R"(pattern: 'd'
               result { outcome: OUTCOME_FAILED_TO_START start_failure: START_FAILURE_NOT_FOUND })");
  EXPECT_THAT(box_.Run("a").exec(), KilledBy(SIGSEGV));
  EXPECT_THAT(box_.Run("b").exec(), EndedAs(v1::OUTCOME_OUT_OF_MEMORY, 137));
  EXPECT_THAT(box_.Run("c").exec(), EndedAs(v1::OUTCOME_TIMED_OUT, 124));
  EXPECT_THAT(box_.Run("d").exec(), EndedAs(v1::OUTCOME_FAILED_TO_START, 127));
  EXPECT_EQ(box_.Run("a", "working_directory: 'gone'").exec().result().start_failure(),
            v1::START_FAILURE_BAD_DIRECTORY);
}

TEST_F(ScriptTest, FailsIfItsFileCannotBeWritten) {
  AddScript("pattern: 'x' files { key: '/usr/x' value: 'x' }");
  const v1::RunResponse run = box_.Run("x");
  EXPECT_THAT(run.exec(), Exited(1));
  EXPECT_THAT(run.stderr(), HasSubstr("Permission denied"));
}

TEST_F(ScriptTest, ARetryJoinsAndUsesNoScript) {
  AddScript("pattern: '*' stdout: 'once' times: 1");
  const char* const request = "request_id: 'r' command { shell: 'x' }";
  EXPECT_EQ(Must(box_.Call<rpc::Run>(request)).stdout(), "once");
  EXPECT_EQ(Must(box_.Call<rpc::Run>(request)).stdout(), "once");
  EXPECT_THAT(box_.Call<rpc::Run>("request_id: 'r' command { shell: 'y' }"),
              FailsWith("REQUEST_ID_REUSED"));
}

TEST_F(ScriptTest, ATimeoutOrASignalEndsItBeforeItWritesFiles) {
  AddScript(std::string(kEndless) + " files { key: 'late' }");
  const v1::RunResponse run = box_.Run("serve", "timeout { nanos: 1000000 }");
  EXPECT_THAT(run.exec(), EndedAs(v1::OUTCOME_TIMED_OUT, 124));
  EXPECT_EQ(run.stdout(), "up");

  const std::string id = box_.Spawn("serve");
  EXPECT_OK(box_.Signal(id, SIGWINCH));
  EXPECT_FALSE(box_.Peek(id).has_result());
  EXPECT_EQ(box_.Usage().processes(), 1);
  EXPECT_OK(box_.Signal(id, SIGTERM));
  EXPECT_OK(box_.Signal(id, SIGKILL));
  EXPECT_THAT(box_.Wait(id), KilledBy(SIGTERM));
  EXPECT_THAT(box_.Stat("late"), FailsWith("FILE_NOT_FOUND"));
}

TEST_F(ScriptTest, EchoesInputOnceAndAttachesAtAnOffset) {
  AddScript(kCat);
  ASSERT_OK(box_.Call<rpc::Start>(
      "request_id: 'c' detach: true command { shell: 'cat' stdin: 'ab' open_stdin: true }"));
  EXPECT_EQ(Must(box_.Call<rpc::WriteStdin>("exec_id: 'c' data: 'bcd' offset: 1")).stdin_bytes(),
            4);
  EXPECT_THAT(box_.Call<rpc::WriteStdin>("exec_id: 'c' data: 'x' offset: 5"),
              FailsWith("OFFSET_OUT_OF_RANGE"));
  EXPECT_THAT(box_.Attach("c", 5).Finish(), FailsWith("OFFSET_OUT_OF_RANGE"));
  const char* const last = "exec_id: 'c' data: 'e' offset: 4 close: true";
  EXPECT_OK(box_.Call<rpc::WriteStdin>(last));
  Transcript transcript{.out = {.offset = 2}};
  EXPECT_OK(transcript.ReadToEnd(box_.Attach("c", 2)));
  EXPECT_EQ(transcript.out.data, "cde");
  EXPECT_THAT(transcript.exec, Exited(0));
  EXPECT_OK(box_.Call<rpc::WriteStdin>(last));
  EXPECT_THAT(box_.WriteStdin("c", "f"), FailsWith("EXEC_FINISHED"));
}

TEST_F(ScriptTest, KeepsTheLastOutputWithoutAReader) {
  AddScript(kCat);
  const std::string id = box_.Spawn("cat", "open_stdin: true");
  for (int i = 1; i <= 10; ++i) ASSERT_OK(box_.WriteStdin(id, std::string(kMiB, 'x'), i == 10));
  Transcript transcript;
  EXPECT_OK(transcript.ReadToEnd(box_.Attach(id)));
  EXPECT_EQ(transcript.out.dropped, 2 * kMiB);
  EXPECT_EQ(transcript.out.data.size(), 8 * kMiB);
}

TEST_F(ScriptTest, DropsNothingForAReaderThatStalls) {
  AddScript(kCat);
  auto stream = box_.Start("cat", "open_stdin: true");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(stream, ""));
  const std::string id = transcript.exec.id();
  constexpr int kPieces = 64;
  const std::jthread writer([&] {
    for (int i = 1; i <= kPieces; ++i) {
      EXPECT_OK(box_.WriteStdin(id, std::string(kMiB, 'x'), i == kPieces));
    }
  });
  // Gives the writer a second in which to run ahead, if it can.
  EXPECT_FALSE(Must(box_.Call<rpc::Wait>("timeout { seconds: 1 } exec_id: '" + id + "'"))
                   .exec()
                   .has_result());
  EXPECT_OK(transcript.ReadToEnd(stream));
  EXPECT_EQ(transcript.out.data.size(), kPieces * kMiB);
}

TEST_F(ScriptTest, OnlyATerminalMergesOutputAndResizes) {
  AddScript(std::string(kEndless) + " stderr: '!'");
  const std::string plain = box_.Spawn("serve");
  const std::string terminal = box_.Spawn("serve", "terminal {}");
  EXPECT_EQ(box_.Peek(plain).stderr_bytes(), 1);
  EXPECT_EQ(box_.Peek(terminal).stdout_bytes(), 3);
  EXPECT_THAT(box_.WriteStdin(plain, "x"), FailsWith("STDIN_CLOSED"));
  EXPECT_OK(box_.WriteStdin(terminal, "x"));
  EXPECT_THAT(box_.Call<rpc::Resize>("size {} exec_id: '" + plain + "'"), FailsWith("NO_TERMINAL"));
  EXPECT_OK(box_.Call<rpc::Resize>("size {} exec_id: '" + terminal + "'"));
}

TEST_F(ScriptTest, ListsInPagesAndBoundsWhatRuns) {
  RestartWith("[limits]\ncommands_per_sandbox = 2");
  const TestSandbox box = NewBox();
  AddScript(kEndless);
  AddScript("pattern: 'true'");
  const std::string first = box.Spawn("serve");
  box.Output("true");
  const std::string second = box.Spawn("serve");
  EXPECT_THAT(box.Call<rpc::Run>("command { shell: 'true' }"), FailsWith("LIMIT_REACHED"));
  EXPECT_EQ(Must(box.Call<rpc::ListExecs>()).execs_size(), 3);

  Proto<v1::ListExecsRequest> request = "running_only: true page_size: 1";
  for (const std::string& expected : {first, second}) {
    const v1::ListExecsResponse page = Must(box.Call<rpc::ListExecs>(request));
    ASSERT_EQ(page.execs_size(), 1);
    EXPECT_EQ(page.execs(0).id(), expected);
    request.message.set_page_token(page.next_page_token());
  }
  EXPECT_EQ(request.message.page_token(), "");
}

TEST_F(ScriptTest, ForgetsTheOldestFinishedCommand) {
  AddScript("pattern: 'true'");
  const std::string oldest = box_.Run("true").exec().id();
  for (int i = 1; i < 4096; ++i) box_.Output("true");
  EXPECT_THAT(box_.Peek(oldest), Exited(0));
  box_.Output("true");
  EXPECT_THAT(box_.Signal(oldest, SIGTERM), FailsWith("EXEC_NOT_FOUND"));
}

TEST_F(ScriptTest, RefusesAScriptThatMakesNoSense) {
  const std::map<std::string, std::string> field_of = {
      {"", "pattern"},
      {"pattern: 'a\\000'", "NUL"},
      {"pattern: '" + std::string(4097, 'x') + "'", "pattern"},
      {"pattern: 'x' duration { seconds: -1 }", "duration"},
      {"pattern: 'x' duration { seconds: 9000000000000000000 }", "duration"},
      {"pattern: 'x' files { key: '' }", "files"},
      {"pattern: 'x' result { outcome: 77 }", "outcome"},
      {"pattern: 'x' result { exit_code: 256 }", "exit_code"},
      {"pattern: 'x' result { signal: 9 }", "signal"},
      {"pattern: 'x' result { outcome: OUTCOME_SIGNALED }", "signal"},
      {"pattern: 'x' result { outcome: OUTCOME_TIMED_OUT exit_code: 1 }", "124"},
      {"pattern: 'x' result { outcome: OUTCOME_FAILED_TO_START }", "start_failure"},
      {"pattern: 'x' stdout: 'x' result { outcome: 5 start_failure: 1 }", "stdout"},
  };
  for (const auto& [script, field] : field_of) {
    EXPECT_THAT(client().Call<rpc::AddScript>(script), FailsWith("INVALID_ARGUMENT", field));
  }
}

}  // namespace
}  // namespace sandboxd::test

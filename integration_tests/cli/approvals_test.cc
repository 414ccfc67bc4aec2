// sandboxctl on both sides of an approval.

#include <csignal>
#include <string>
#include <string_view>

#include "absl/strings/str_split.h"
#include "integration_tests/cli/cli_fixture.h"
#include "integration_tests/harness/matchers.h"

namespace sandboxd::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

constexpr const char* kAskingConfig = R"(
[[policy.exec]]
name = "echoes"
effect = "ask"
commands = ["echo *"]

[[policy.write]]
effect = "ask"
paths = ["/workspace/held*"]

[[policy.create]]
effect = "ask"
labels = { held = "yes" }
)";

class ApprovalsTest : public CliTest {
 protected:
  void SetUp() override {
    daemon_.options().config = kAskingConfig;
    CliTest::SetUp();
    Out("sandboxctl token create --role approver >approver");
  }

  static std::string Approvals(const std::string& words) {
    return "sandboxctl --token-file approver approvals " + words;
  }

  // Waits for one, and returns its id.
  std::string Pending() const {
    std::string listed;
    EXPECT_TRUE(WaitUntil([&] { return !(listed = Out(Approvals(""))).empty(); }));
    return listed.substr(0, listed.find(' '));
  }
};

TEST_F(ApprovalsTest, ACommandSaysWhyItWaitsAndRunsOnceApproved) {
  EXPECT_THAT(Sh(Approvals("")), Gives(0, "", "nothing waits"));
  Subprocess cli(Script("exec sandboxctl exec box -- echo hi"));
  const std::string id = Pending();
  EXPECT_TRUE(Warns(cli, "waiting for an approver to decide " + id));
  EXPECT_THAT(cli.err(), HasSubstr("echoes"));
  EXPECT_THAT(Sh("sandboxctl approvals approve " + id), Gives(125, "", "--role approver"));
  EXPECT_THAT(Out(Approvals("approve --remember 10m " + id)), HasSubstr("exec approved by token:"));
  EXPECT_EQ(cli.Wait(), 0);
  EXPECT_EQ(cli.out(), "hi\n");
  EXPECT_EQ(Out("sandboxctl exec box -- echo hi"), "hi\n");
  EXPECT_THAT(Sh(Approvals("deny " + id)), Gives(125, "", id));
  EXPECT_THAT(Out("sandboxctl approvals list --all --sandbox box --json"),
              HasSubstr("STATE_APPROVED"));
}

TEST_F(ApprovalsTest, ADenialReachesTheRequesterWithItsComment) {
  Subprocess cli(Script("echo text | sandboxctl cp - box:held"));
  const std::string id = Pending();
  EXPECT_TRUE(Warns(cli, id));
  Out(Approvals("deny " + id + R"sh( --comment "$(printf 'not\033[2J\ntoday')")sh"));
  EXPECT_EQ(cli.Wait(), 125);
  EXPECT_THAT(cli.err(),
              AllOf(HasSubstr("today"), Not(HasSubstr("\x1b")), Not(HasSubstr("\ntoday"))));
  EXPECT_THAT(Out(Approvals("show " + id)), ContainsRegex("file.write denied.*comment +\"not"));
  EXPECT_THAT(Sh(Approvals("show ap-none")), Gives(125, "", "no approval"));
}

TEST_F(ApprovalsTest, TheRequesterCannotDriveTheApproversTerminalOrForgeALine) {
  const Subprocess cli(Script(R"sh(exec sandboxctl exec -e "A=$(printf '\r\033[1A')" box -- \
      echo 'a b' a b '' '" "' "$(printf 'x\nap-forged exec approved')" \
      "$(printf '\342\200\256\342\201\246\342\200\213\302\233')" "$(printf '%300s' end)")sh"));
  const std::string id = Pending();
  const std::string shown = Out(Approvals("show " + id));
  for (const char* line :
       {R"(argv[1]             "a b")", R"(argv[2]             "a")", R"(argv[4]             "")",
        R"(argv[5]             "\" \"")", R"(+ "ap-forged exec approved")",
        R"("\u{202e}\u{2066}\u{200b}\u{9b}")", R"( end")", R"(\r\x1b[1A)"}) {
    EXPECT_THAT(shown, HasSubstr(line));
  }
  for (const std::string_view line : absl::StrSplit(shown, '\n', absl::SkipEmpty())) {
    EXPECT_THAT(std::string(line), MatchesRegex("(" + id + " .*|  [ -~]{1,77})"));
  }
  ASSERT_TRUE(Warns(cli, id));
  for (const std::string& text : {Out(Approvals("list")), Out(Approvals("--json")), cli.err()}) {
    EXPECT_THAT(text, AllOf(MatchesRegex("[ -~\n]+"), Not(HasSubstr("\nap-forged"))));
  }
}

TEST_F(ApprovalsTest, AnInterruptWithdrawsWhatIsHeld) {
  for (const std::string command : {"exec box -- echo hi", "run --label held=yes -- true"}) {
    Subprocess cli(Script("exec sandboxctl " + command));
    const std::string id = Pending();
    ASSERT_TRUE(Warns(cli, id));
    cli.Signal(SIGINT);
    EXPECT_EQ(cli.Wait(), 130);
    EXPECT_THAT(cli.err(), Not(HasSubstr("gave up")));
    EXPECT_TRUE(WaitUntil([&] { return Out(Approvals("")).empty(); }));
    EXPECT_THAT(Out(Approvals("show " + id)), HasSubstr("withdrawn"));
  }
}

TEST_F(ApprovalsTest, AWatchFollowsEachApprovalAcrossARestart) {
  const Subprocess watch(Script("exec " + Approvals("watch")));
  ASSERT_TRUE(Warns(watch, "watching"));
  Subprocess cli(Script("exec sandboxctl exec box -- echo hi"));
  const std::string first = Pending();
  ASSERT_TRUE(Prints(watch, "\"hi\""));
  daemon_.Kill();
  ASSERT_OK(daemon_.Start());
  EXPECT_TRUE(Prints(watch, first + " exec withdrawn"));
  const std::string second = Pending();
  ASSERT_TRUE(Prints(watch, second + " exec pending"));
  Out(Approvals("approve " + second));
  EXPECT_TRUE(Prints(watch, second + " exec approved"));
  EXPECT_EQ(cli.Wait(), 0);
  EXPECT_EQ(cli.out(), "hi\n");
}

}  // namespace
}  // namespace sandboxd::test

// run, exec, attach, ps and kill.

#include <csignal>

#include "integration_tests/cli/cli_fixture.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/relay.h"
#include "integration_tests/harness/test_cgroup.h"

namespace sandboxd::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class ExecTest : public CliTest {
 protected:
  // Whether `run` has deleted its sandbox.
  bool OnlyBoxIsListed() const { return Out("sandboxctl ls -a | grep -c ^sb-") == "1\n"; }
};

TEST_F(ExecTest, KeepsTheStreamsApartAndPassesOnTheExitCode) {
  const ProgramResult result =
      Sh(R"(sandboxctl exec box -- sh -c 'printf "\377\000\200"; printf oops >&2; exit 3')");
  EXPECT_THAT(result, Gives(3, std::string("\xff\0\x80", 3)));
  EXPECT_EQ(result.err, "oops");
}

TEST_F(ExecTest, PassesArgumentsUnchanged) {
  EXPECT_EQ(Out("sandboxctl exec box -- printf '<%s>' 'x y' '$HOME' '' '[a,b]' -- 'a\nb'"),
            "<x y><$HOME><><[a,b]><--><a\nb>");
  EXPECT_THAT(Sh("sandboxctl exec box -- echo \xff"), Gives(125, "", "not UTF-8"));
}

TEST_F(ExecTest, NamesTheCauseOfEachKindOfEnd) {
  EXPECT_THAT(Sh("sandboxctl exec box -- no-such-tool"), Gives(127, "", "no-such-tool"));
  EXPECT_THAT(Sh("sandboxctl exec -d box -- no-such-tool"), Gives(127, "", "no-such-tool"));
  EXPECT_THAT(Sh("sandboxctl exec box -- /etc/passwd"), Gives(126, "", "/etc/passwd"));
  EXPECT_THAT(Sh("sandboxctl exec -w /nowhere box -- true"), Gives(126, "", "/nowhere"));
  EXPECT_THAT(Sh("sandboxctl exec box -- sh -c 'kill $$'"), Gives(143, "", "signal"));
  EXPECT_THAT(Sh("sandboxctl exec --timeout 200ms box -- sleep 60"), Gives(124, "", "time"));
  EXPECT_THAT(Sh("sandboxctl exec nobox -- true"), Gives(125, "", "nobox"));
}

TEST_F(ExecTest, SaysWhenMemoryRanOut) {
  SKIP_IF_MISSING(TestCgroup::Need());
  EXPECT_THAT(Sh("sandboxctl run --memory 32M -- dd if=/dev/zero of=/dev/null bs=256M count=1"),
              Gives(137, "", "memory"));
}

TEST_F(ExecTest, SetsTheDirectoryAndVariables) {
  EXPECT_EQ(Out("sandboxctl exec -w /tmp -e A=1 -e B=x=y box -- sh -c 'echo $PWD $A $B'"),
            "/tmp 1 x=y\n");
  EXPECT_EQ(Out("sandboxctl run -w new -e A=1 -- sh -c 'echo $PWD $A'"), "/workspace/new 1\n");
  EXPECT_TRUE(OnlyBoxIsListed());
}

TEST_F(ExecTest, ActsAsAnotherUser) {
  SKIP_IF_MISSING(NeedRoot());
  EXPECT_EQ(Out("sandboxctl exec --user root box -- id -u; sandboxctl run -u root -- id -u"),
            "0\n0\n");
}

TEST_F(ExecTest, ForwardsStdinOnlyWhenAsked) {
  EXPECT_EQ(Out("echo hi | sandboxctl run -i -- cat"), "hi\n");
  EXPECT_EQ(Out("echo hi | { sandboxctl exec box -- cat; echo left; cat; }"), "left\nhi\n");
  EXPECT_TRUE(Out("seq 2000000 | sandboxctl exec -i box -- cat") == Sequence(2'000'000));
  EXPECT_EQ(Out("yes | sandboxctl exec -i box -- head -n1"), "y\n");
}

TEST_F(ExecTest, DoesNotTakeUnreadableInputForEmpty) {
  EXPECT_THAT(Sh("sandboxctl exec -i box -- wc -c </"), Gives(125, "", "Is a directory"));
}

TEST_F(ExecTest, AClosedStdoutStopsTheCommandQuietly) {
  const ProgramResult result = Sh("{ sandboxctl exec box -- yes; echo $? >&2; } | head -n1");
  EXPECT_THAT(result, Gives(0, "y\n"));
  EXPECT_EQ(result.err, "141\n");
  EXPECT_FALSE(Runs("yes"));
  EXPECT_EQ(Out("sandboxctl run -- yes | head -n1"), "y\n");
  EXPECT_THAT(Sh("sandboxctl run -- yes >/dev/full"), Gives(125, "", "No space"));
  EXPECT_THAT(Sh("sandboxctl run -- yes >&-"), Gives(125, "", "Bad file descriptor"));
  EXPECT_TRUE(OnlyBoxIsListed());
}

TEST_F(ExecTest, AnInterruptLetsTheCommandTidyUpAndThenEndsItsTree) {
  Subprocess cli(Script(R"(exec sandboxctl exec box -- sh -c '
      trap "echo bye; exit" INT; setsid sleep 600 & echo up; wait')"));
  ASSERT_TRUE(Prints(cli, "up"));
  cli.Signal(SIGINT);
  EXPECT_EQ(cli.Wait(), 130);
  EXPECT_EQ(cli.out(), "up\nbye\n");
  EXPECT_FALSE(Runs("sleep"));
}

TEST_F(ExecTest, RunDeletesItsSandboxAfterASignalThatTheCommandIgnores) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    Subprocess cli(Script(R"(exec env --default-signal sandboxctl run -- sh -c '
        trap "" INT TERM HUP; echo up; sleep 600')"));
    ASSERT_TRUE(Prints(cli, "up"));
    cli.Signal(signal);
    EXPECT_EQ(cli.Wait(), 128 + signal);
    EXPECT_TRUE(OnlyBoxIsListed());
  }
}

TEST_F(ExecTest, RunDeletesItsSandboxWhileNobodyReadsItsOutput) {
  Subprocess cli(Script("mkfifo full; exec sandboxctl run -- yes 1<>full"));
  ASSERT_TRUE(WaitUntil([&] { return Runs("yes"); }));
  cli.Signal(SIGTERM);
  EXPECT_EQ(cli.Wait(), 143);
  EXPECT_TRUE(OnlyBoxIsListed());
}

TEST_F(ExecTest, AttachReplaysFeedsAndGivesTheExitCode) {
  Out("sandboxctl exec -d -i box -- sh -c 'echo first; cat; exit 9' >job");
  EXPECT_THAT(Sh("echo second | sandboxctl attach -i box $(cat job)"), Gives(9, "first\nsecond\n"));
  EXPECT_THAT(Sh("sandboxctl attach box $(cat job)"), Gives(9, "first\nsecond\n"));
  EXPECT_THAT(Sh("sandboxctl attach box nojob"), Gives(125, "", "nojob"));
}

TEST_F(ExecTest, AttachCountsWhatWasNoLongerKept) {
  Out("sandboxctl exec -d box -- head -c 20000000 /dev/zero >job");
  ASSERT_TRUE(
      WaitUntil([&] { return Sh("sandboxctl ps -a box | grep -q exited").exit_code == 0; }));
  const ProgramResult result = Sh("sandboxctl attach box $(cat job)");
  EXPECT_THAT(result.err, HasSubstr(std::to_string(20'000'000 - result.out.size()) + " bytes"));
}

TEST_F(ExecTest, InterruptingAttachLeavesTheCommandForKill) {
  const std::string job =
      Out("sandboxctl exec -d box -- sh -c 'echo up; exec sleep 600' | tee job");
  Subprocess cli(Script("exec sandboxctl attach box $(cat job)"));
  ASSERT_TRUE(Prints(cli, "up"));
  cli.Signal(SIGINT);
  EXPECT_EQ(cli.Wait(), 130);
  EXPECT_THAT(Out("sandboxctl ps box"), ContainsRegex(job.substr(0, 20) + ".*running.*sleep 600"));
  EXPECT_THAT(Sh("sandboxctl kill -s TERM box $(cat job); sandboxctl attach box $(cat job)"),
              Gives(143, "up\n"));
  EXPECT_THAT(Out("sandboxctl ps box"), Not(HasSubstr("sleep")));
  EXPECT_THAT(Out("sandboxctl ps -a --json box"), HasSubstr(R"("exit_code":143)"));
}

TEST_F(ExecTest, EachByteArrivesOnceAcrossKilledDaemons) {
  Subprocess cli(Script(R"(seq 3000000 | sandboxctl exec -i box -- sh -c '
      cat; until [ -e go ]; do sleep 0.05; done; exit 9')"));
  for (const size_t progress : {1, 5'000'000, 12'000'000}) {
    ASSERT_TRUE(WaitUntil([&] { return cli.out().size() >= progress; }));
    daemon_.Kill();
    ASSERT_OK(daemon_.Start());
  }
  Out("sandboxctl exec box -- touch go");
  EXPECT_EQ(cli.Wait(), 9);
  EXPECT_EQ(cli.err(), "");
  EXPECT_TRUE(cli.out() == Sequence(3'000'000));
}

TEST_F(ExecTest, ACutLinkDoesNotRunTheCommandAgain) {
  Relay relay(daemon_.socket_path());
  Subprocess cli(Script("exec sandboxctl --address " + relay.address() + R"( exec box -- sh -c '
      echo x >>f; echo up; until [ -e go ]; do sleep 0.05; done; cat f')"));
  ASSERT_TRUE(Prints(cli, "up"));
  relay.Cut();
  Out("sandboxctl exec box -- touch go");
  EXPECT_EQ(cli.Wait(), 0);
  EXPECT_EQ(cli.out(), "up\nx\n");
}

TEST_F(ExecTest, LosingTheSandboxIsNotAnExitCodeOfTheCommand) {
  Subprocess cli(Script("exec sandboxctl exec box -- sh -c 'echo up; sleep 600'"));
  ASSERT_TRUE(Prints(cli, "up"));
  Out("sandboxctl rm box");
  EXPECT_EQ(cli.Wait(), 125);
  EXPECT_THAT(cli.err(), HasSubstr("deleted"));
}

}  // namespace
}  // namespace sandboxd::test

// create, ls, get, renew, rm, usage, events, backends and doctor.

#include "absl/strings/str_split.h"
#include "integration_tests/cli/cli_fixture.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/test_cgroup.h"

namespace sandboxd::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using SandboxTest = CliTest;

TEST_F(SandboxTest, CreateGrantsWhatTheFlagsAskFor) {
  SKIP_IF_MISSING(TestCgroup::Need());
  EXPECT_THAT(Out("sandboxctl create --json --name small --backend linux --min-tier Container "
                  "--memory 128M --pids 64 --cpus 0.5 --disk 64M --ttl 90s --label a=b -w /tmp/w"),
              AllOf(HasSubstr(R"("memory_bytes":"134217728")"), HasSubstr(R"("max_processes":64)"),
                    HasSubstr(R"("cpus":0.5)"), HasSubstr(R"("disk_bytes":"67108864")"),
                    HasSubstr(R"("ttl":"90s")"), HasSubstr(R"("labels":{"a":"b"})"),
                    HasSubstr(R"("working_directory":"/tmp/w")")));
  EXPECT_THAT(Out("sandboxctl get small"),
              AllOf(ContainsRegex("memory +128MiB"), ContainsRegex("lease +ttl 1m30s"),
                    ContainsRegex("tier +container")));
}

TEST_F(SandboxTest, RefusalsExitWith125AndMakeNothing) {
  EXPECT_THAT(Sh("sandboxctl create --name box"), Gives(125, "", "box"));
  EXPECT_THAT(Sh("sandboxctl create --backend nope"), Gives(125, "", "nope"));
  EXPECT_THAT(Sh("sandboxctl create --min-tier microvm"), Gives(125, "", "linux"));
  EXPECT_THAT(Sh("sandboxctl create --min-tier high"), Gives(125, "", "gvisor"));
  EXPECT_THAT(Sh("sandboxctl create --memory 1K"), Gives(125, "", "memory"));
  EXPECT_THAT(Sh("sandboxctl create --memroy 1G"), Gives(125, "", "sandboxctl create --help"));
  EXPECT_EQ(Out("sandboxctl ls -a | grep -c ^sb-"), "1\n");
}

TEST_F(SandboxTest, ListFiltersByLabelAndKeepsTextHarmless) {
  Out(R"sh(sandboxctl create --label team=a --label "note=$(printf 'x\n\033[2J')")sh");
  EXPECT_THAT(Out("sandboxctl ls --label team=a"),
              AllOf(HasSubstr(R"(note=x\x0a\x1b[2J,team=a)"), Not(HasSubstr(id_))));
  EXPECT_THAT(Out("sandboxctl ls --json"), HasSubstr(R"({"sandboxes":[{"id":")" + id_));
  EXPECT_THAT(Out("sandboxctl --json ls -l team=b"), HasSubstr(R"("sandboxes":[])"));
}

TEST_F(SandboxTest, AnEndedSandboxSaysWhy) {
  EXPECT_THAT(Out("sandboxctl renew box --json --idle-timeout 1h"),
              HasSubstr(R"("idle_timeout":"3600s")"));
  EXPECT_EQ(Out("sandboxctl renew box --ttl 1s"), "");
  ASSERT_TRUE(WaitUntil([&] { return Sh("sandboxctl ls -a | grep ended").exit_code == 0; }));
  EXPECT_THAT(Out("sandboxctl get " + id_), HasSubstr("lease_expired"));
  EXPECT_THAT(Sh("sandboxctl exec " + id_ + " -- true"), Gives(125, "", "lease"));
}

TEST_F(SandboxTest, RemoveSucceedsTwiceAndGoesOnAfterAFailure) {
  EXPECT_THAT(Sh("sandboxctl rm 'no/such id' box"), Gives(125, "", "no/such id"));
  EXPECT_THAT(Sh("sandboxctl rm box"), Gives(0, "", "no sandbox"));
  EXPECT_THAT(Sh("sandboxctl get " + id_), Gives(125, "", id_));
}

TEST_F(SandboxTest, UsageShowsTheFiles) {
  Out("sandboxctl exec box -- dd if=/dev/zero of=f bs=1M count=5");
  EXPECT_THAT(Out("sandboxctl usage box"), ContainsRegex("disk +5(\\.[0-9])?MiB"));
  EXPECT_THAT(Out("sandboxctl usage box --json"), HasSubstr(R"("cpu_time":)"));
}

TEST_F(SandboxTest, EventsContinueAcrossARestartAndFromACursor) {
  const Subprocess json(Script("exec sandboxctl events --json"));
  ASSERT_TRUE(Prints(json, "\n"));
  const std::vector<std::string> first = absl::StrSplit(json.out(), '"');
  ASSERT_EQ(first.at(1), "cursor");
  Out("sandboxctl renew box");
  ASSERT_EQ(daemon_.Stop(), 0);
  ASSERT_OK(daemon_.Start());
  Out("sandboxctl rm box");
  ASSERT_TRUE(Prints(json, "END_REASON_DELETED"));
  EXPECT_EQ(std::ranges::count(json.out(), '\n'), 3) << json.out();

  const Subprocess text(Script("exec sandboxctl events --cursor " + first.at(3)));
  EXPECT_TRUE(Prints(text, id_ + " ended:deleted"));
  EXPECT_THAT(text.out(), HasSubstr(id_ + " renewed\n"));
}

TEST_F(SandboxTest, BackendsShowsEachState) {
  EXPECT_THAT(Out("sandboxctl backends"), AllOf(ContainsRegex("linux +available +yes +container"),
                                                ContainsRegex("host +disabled")));
  EXPECT_THAT(Out("sandboxctl backends --json"), HasSubstr(R"("is_default":true)"));
}

TEST_F(SandboxTest, DoctorTriesASandboxAndDeletesIt) {
  EXPECT_THAT(Out("sandboxctl doctor"),
              AllOf(ContainsRegex("(ok|degraded) +mode"), ContainsRegex("ok +command")));
  EXPECT_THAT(Out("sandboxctl doctor --json"), HasSubstr(R"("available":true)"));
  EXPECT_EQ(Out("sandboxctl ls -a | grep -c ^sb-"), "1\n");
  const ProgramResult off = Sh("sandboxctl doctor --backend host");
  EXPECT_EQ(off.exit_code, 125);
  EXPECT_THAT(off.out, ContainsRegex("failed +sandbox .*host"));
}

TEST_F(SandboxTest, ANamedDaemonThatIsMissingIsNeverReplaced) {
  EXPECT_THAT(Sh("sandboxctl --address unix:gone ls"), Gives(125, "", "start one with `sandboxd`"));
  EXPECT_THAT(Sh("SANDBOXD_ADDRESS=unix:gone sandboxctl run -- true"), Gives(125, "", "unix:gone"));
  EXPECT_THAT(Sh("sandboxctl --address gone ls"), Gives(125, "", "unix:PATH"));
  EXPECT_THAT(Sh("sandboxctl run --config a.toml -- true"), Gives(125, "", "private daemon"));
}

TEST_F(SandboxTest, ASocketPathMayHoldAnyCharacter) {
  std::filesystem::create_symlink(daemon_.socket_path(), folder_.path() / "a b%41?#");
  EXPECT_THAT(Out("sandboxctl --address 'unix:a b%41?#' ls"), HasSubstr(id_));
}

TEST(UnenforcedLimitsTest, RunSaysSoInOneLineAndDoctorGivesTheRemedy) {
  SKIP_IF_MISSING(NeedMode(Mode::kNoCgroup));
  TestDaemon daemon({.mode = Mode::kNoCgroup});
  ASSERT_OK(daemon.Start());
  const std::string cli = "sandboxctl --address " + daemon.address();
  const ProgramResult run = RunProgram(ScriptIn("/", cli + " run -- echo hi"));
  EXPECT_THAT(run, Gives(0, "hi\n", "memory limit"));
  EXPECT_EQ(std::ranges::count(run.err, '\n'), 1);
  EXPECT_THAT(RunProgram(ScriptIn("/", cli + " doctor")).out,
              ContainsRegex("degraded +cgroups [^\n]*\n +remedy: "));
}

}  // namespace
}  // namespace sandboxd::test

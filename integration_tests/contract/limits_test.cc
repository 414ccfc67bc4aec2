// What varies between backends: limits, GPUs, users and the guest's protection.

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "integration_tests/contract/contract.h"
#include "integration_tests/contract/tar.h"
#include "integration_tests/harness/scripts.h"
#include "integration_tests/harness/storage_rpcs.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;

constexpr const char* kSmallMemory = "resources { memory_bytes: 134217728 }";
constexpr const char* kSmallDisk = "resources { disk_bytes: 67108864 }";

double Seconds(const google::protobuf::Duration& time) {
  return static_cast<double>(time.seconds()) + (time.nanos() / 1e9);
}

TEST_P(ExecContract, TheMemoryLimitStopsAHog) {
  REQUIRE_CAPABILITY(MEMORY_LIMIT);
  SKIP_IF_MISSING(NeedInside("python3"));
  const TestSandbox limited = Create(kSmallMemory);
  EXPECT_EQ(limited.Get().resources().memory_bytes(), 128 * kMiB);
  limited.Output("python3 -c 'b=b\"x\"*(1<<24)'");
  const std::string bystander = limited.Spawn("exec sleep 600");
  v1::RunRequest hog;
  hog.mutable_command()->set_shell(kMemoryHog);
  const absl::StatusOr<v1::RunResponse> run = limited.Call<rpc::Run>(hog);
  // A backend that cannot single out the command may end the sandbox, or refuse the memory.
  if (!Has(v1::CAPABILITY_OOM_DETECTION)) {
    if (run.ok()) {
      EXPECT_NE(run->exec().result().exit_code(), 0) << "512 MiB fit in a limit of 128 MiB";
    } else {
      EXPECT_EQ(limited.AwaitEnd().state(), v1::SANDBOX_STATE_ENDED) << run.status();
    }
    return;
  }
  EXPECT_EQ(Must(run).exec().result().exit_code(), 137);
  EXPECT_EQ(limited.Output("echo ok"), "ok\n");
  EXPECT_FALSE(limited.Peek(bystander).has_result());
  if (const v1::Usage usage = limited.Usage(); usage.has_peak_memory_bytes()) {
    EXPECT_GT(usage.peak_memory_bytes(), 100 * kMiB);
    EXPECT_LT(usage.peak_memory_bytes(), 160 * kMiB);
  }
}

TEST_P(ExecContract, OutOfMemoryIsToldApartFromAKill) {
  REQUIRE_CAPABILITY(OOM_DETECTION);
  SKIP_IF_MISSING(NeedInside("python3"));
  const TestSandbox limited = Create(kSmallMemory);
  const std::string bystander = limited.Spawn("exec sleep 600");
  for (const std::string& script :
       {absl::StrCat("exec ", kMemoryHog), absl::StrCat(kMemoryHog, "; exit $?")}) {
    const v1::Exec exec = limited.Run(script).exec();
    EXPECT_THAT(exec, EndedAs(v1::OUTCOME_OUT_OF_MEMORY, 137)) << script;
    EXPECT_THAT(exec.result().message(), HasSubstr("memory"));
  }
  const v1::Exec recovered = limited.Run(absl::StrCat(kMemoryHog, "; exit 0")).exec();
  EXPECT_THAT(recovered, Exited(0));
  EXPECT_THAT(recovered.result().message(), HasSubstr("memory"));
  EXPECT_THAT(limited.Run("kill -9 $$").exec(), KilledBy(SIGKILL));
  EXPECT_OK(limited.Signal(bystander, SIGKILL));
  EXPECT_THAT(limited.Wait(bystander), KilledBy(SIGKILL));
}

TEST_P(ExecContract, KeptOutputDoesNotExhaustASmallMemoryLimit) {
  REQUIRE_CAPABILITY(MEMORY_LIMIT);
  // An engine's own parts may count too, and then need more than the smallest limit.
  const uint64_t limit = local() ? 8 * kMiB : 128 * kMiB;
  const TestSandbox tiny = Create(absl::StrCat("resources { memory_bytes: ", limit, " }"));
  EXPECT_EQ(tiny.Output("echo ok"), "ok\n");
  const uint64_t printed = limit + (12 * kMiB);
  EXPECT_EQ(tiny.Wait(tiny.Spawn(absl::StrCat("head -c ", printed, " /dev/zero"))).stdout_bytes(),
            printed);
  EXPECT_EQ(tiny.Get().state(), v1::SANDBOX_STATE_RUNNING);
}

TEST_P(ExecContract, TheCpuLimitHolds) {
  REQUIRE_CAPABILITY(CPU_LIMIT);
  const TestSandbox limited = Create("resources { cpus: 0.1 }");
  EXPECT_DOUBLE_EQ(limited.Get().resources().cpus(), 0.1);
  const auto start = std::chrono::steady_clock::now();
  const double before = Seconds(limited.Usage().cpu_time());
  limited.Spawn("while :; do :; done & while :; do :; done");
  const double slack = 0.1 * static_cast<double>(Scaled(std::chrono::seconds(1)).count());
  double used = 0;
  EXPECT_TRUE(WaitUntil([&] {
    used = Seconds(limited.Usage().cpu_time()) - before;
    return used > 0.2 + std::min(slack, 0.2);
  }));
  // A busy machine can only make this easier to meet.
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  EXPECT_LT(used, (elapsed.count() * 0.1) + slack);
}

TEST_P(ExecContract, TheProcessLimitStopsAStormThatCanThenBeKilled) {
  REQUIRE_CAPABILITY(PROCESS_LIMIT);
  const TestSandbox limited = Create("resources { max_processes: 32 }");
  const v1::RunResponse storm = limited.Run(kForkStorm, "timeout { seconds: 60 }");
  ASSERT_THAT(storm.stderr(), HasSubstr("fork")) << "200 processes fit in a limit of 32";
  EXPECT_THAT(limited.Usage().processes(), testing::AllOf(testing::Ge(12), testing::Le(32)));

  v1::Exec extra;
  for (int i = 0; i < 32 && !extra.has_result(); ++i) {
    extra = limited.Peek(limited.Spawn("exec sleep 600"));
  }
  EXPECT_THAT(extra, EndedAs(v1::OUTCOME_FAILED_TO_START, 126));
  EXPECT_EQ(extra.result().start_failure(), v1::START_FAILURE_NO_RESOURCES);

  EXPECT_OK(limited.Write("file", "file calls still work"));
  EXPECT_OK(limited.Signal(storm.exec().id(), SIGKILL));
  EXPECT_EQ(limited.Output("echo ok"), "ok\n");
}

TEST_P(ExecContract, UsageFollowsTheCommands) {
  SKIP_IF_MISSING(NeedInside("python3"));
  UseFreshBox();
  const v1::Usage idle = box().Usage();
  EXPECT_EQ(idle.processes(), 0);
  const std::string id = box().Spawn(
      "exec python3 -c 'import time\nb = b\"x\" * (64 << 20)\n"
      "while time.process_time() < 0.2: pass\nopen(\"ready\", \"w\")\ntime.sleep(600)'");
  ASSERT_TRUE(box().AwaitFile("ready"));
  const v1::Usage busy = box().Usage();
  EXPECT_EQ(busy.processes(), 1);
  EXPECT_GE(busy.memory_bytes(), 64 * kMiB);
  EXPECT_GE(Seconds(busy.cpu_time()), 0.15);
  EXPECT_OK(box().Signal(id, SIGKILL));
  EXPECT_TRUE(WaitUntil([&] {
    const v1::Usage after = box().Usage();
    return after.processes() == 0 && after.memory_bytes() + (48 * kMiB) < busy.memory_bytes() &&
           Seconds(after.cpu_time()) >= 0.15;
  })) << testing::PrintToString(box().Usage());
}

TEST_P(Contract, AFullDiskKeepsOldContentsAndRecovers) {
  REQUIRE_CAPABILITY(DISK_LIMIT);
  const TestSandbox limited = Create(kSmallDisk);
  EXPECT_EQ(limited.Get().resources().disk_bytes(), 64 * kMiB);
  EXPECT_OK(limited.Write("small", "old"));
  const std::string piece = Noise(4 * kMiB);
  int pieces = 0;
  while (pieces <= 16 && limited.Write(absl::StrCat("filler/", pieces), piece).ok()) ++pieces;
  EXPECT_THAT(pieces, testing::AllOf(testing::Ge(12), testing::Le(16)));

  const std::string big = Noise(10 * kMiB);
  EXPECT_THAT(limited.Write("small", big), FailsWith("NO_SPACE"));
  EXPECT_THAT(limited.WriteTree(".", MakeTar({{.path = "small", .contents = big}})),
              FailsWith("NO_SPACE"));
  EXPECT_EQ(Must(limited.Read("small")), "old");
  EXPECT_THAT(limited.List("."), testing::ElementsAre("filler", "small"));
  EXPECT_OK(limited.Call<rpc::Remove>("path: 'filler' recursive: true"));
  EXPECT_OK(limited.Write("small", big));
}

TEST_P(ExecContract, OneDiskLimitCoversEveryWritablePlace) {
  REQUIRE_CAPABILITY(DISK_LIMIT);
  const TestSandbox limited = Create(kSmallDisk);
  const v1::RunResponse fill = limited.Run("head -c 100M /dev/zero >filler");
  EXPECT_THAT(fill.stderr(), HasSubstr("No space left"));
  for (const char* folder : {"/tmp", "$HOME"}) {
    EXPECT_THAT(limited.Run(absl::StrCat("head -c 10M /dev/zero >", folder, "/more")).stderr(),
                HasSubstr("No space left"));
  }
  EXPECT_EQ(limited.Output("rm filler && head -c 10M /dev/zero >/tmp/more && echo ok"), "ok\n");
}

TEST_P(ExecContract, FileCallsAndCommandsAreTheSameUser) {
  const v1::FileInfo written = Must(box().Write("d/e/run.sh", "#!/bin/sh\nid -u; id -g\n"));
  EXPECT_EQ(box().Output("chmod +x d/e/run.sh && d/e/run.sh && rm -r d"),
            absl::StrCat(written.uid(), "\n", written.gid(), "\n"));
  EXPECT_TRUE(written.uid() != 0 || backend().tier() < v1::ISOLATION_TIER_CONTAINER);
}

TEST_P(Contract, TheDefaultUserCanAlwaysBeNamed) {
  const std::string user = "user: '" + box().Get().user() + "'";
  EXPECT_OK(box().Write("file", "", user));
  EXPECT_OK(TryCreate(user));
}

TEST_P(ExecContract, CommandsRunAsTheUserAskedFor) {
  REQUIRE_CAPABILITY(MULTIPLE_USERS);
  EXPECT_EQ(box().Output("echo $(id -u) $(id -g) $USER; touch $HOME/f", "user: 'root'"),
            "0 0 root\n");
  EXPECT_EQ(box().Output("echo $(id -u) $(id -G)", "user: '1234:5678' working_directory: '/'"),
            "1234 5678\n");
  EXPECT_THAT(box().Call<rpc::Run>("command { shell: 'true' user: 'no-such' }"),
              FailsWith("USER_NOT_FOUND", "no-such"));
  EXPECT_THAT(box().Call<rpc::Run>("command { shell: 'true' user: 'root:no-such' }"),
              FailsWith("USER_NOT_FOUND", "no-such"));
  EXPECT_EQ(Create("user: 'root'").Output("id -u"), "0\n");
  EXPECT_EQ(Create("user: '1234'").Output("touch f && id -u"), "1234\n");
}

TEST_P(Contract, FileCallsActAsTheUserAskedFor) {
  REQUIRE_CAPABILITY(MULTIPLE_USERS);
  UseFreshBox();
  EXPECT_EQ(Must(box().Write("private/key", "text", "user: 'root' mode: 0600")).uid(), 0);
  EXPECT_EQ(Must(box().Read("private/key", "user: 'root'")), "text");
  const StatusMatcher denied = FailsWith("FILE_ACCESS_DENIED");
  EXPECT_THAT(box().Read("private/key"), denied);
  EXPECT_THAT(box().Write("private/key", "mine"), denied);
  EXPECT_THAT(box().ReadTree("private"), denied);
  EXPECT_THAT(box().Call<rpc::Chmod>("path: 'private/key' mode: 0644"), denied);
  EXPECT_THAT(box().Call<rpc::Remove>("path: 'private/key'"), denied);
  EXPECT_THAT(box().Read("private/key", "user: 'no-such'"), FailsWith("USER_NOT_FOUND"));
  EXPECT_THAT(TryCreate("user: 'no-such'"), FailsWith("USER_NOT_FOUND", "no-such"));
  EXPECT_EQ(ListSandboxes(client(), OwnLabel()).size(), 1);
}

TEST_P(ExecContract, RootCanUnpackFilesOfAnotherOwner) {
  REQUIRE_CAPABILITY(MULTIPLE_USERS);
  EXPECT_OK(box().Write("a.tar", MakeTar({{.path = "theirs", .contents = "text", .uid = 1234}})));
  EXPECT_EQ(box().Output("tar xf a.tar && chown :4321 theirs && stat -c %u theirs", "user: 'root'"),
            "1234\n");
  EXPECT_EQ(Must(box().Stat("theirs")).uid(), 1234);
  EXPECT_EQ(Must(box().Stat("theirs")).gid(), 4321);
}

TEST_P(ExecContract, AMoveByRootKeepsOwnersAlsoAcrossMounts) {
  REQUIRE_CAPABILITY(MULTIPLE_USERS);
  box().Output("mkdir /tmp/tree && echo >/tmp/tree/file && ln -s file /tmp/tree/link");
  EXPECT_OK(box().Call<rpc::Move>("path: '/tmp/tree' destination: 'tree' user: 'root'"));
  EXPECT_EQ(box().Output("find tree -user $(id -u) | sort"), "tree\ntree/file\ntree/link\n");
}

TEST_P(ExecContract, AProtectedGuestCannotBeReadOrKilled) {
  REQUIRE_CAPABILITY(PROTECTED_GUEST);
  // The guest is the command's parent, or that of its keeper. No other process is touched.
  const std::string script = R"sh(guest=$PPID
      if grep -qx sandboxd-keeper /proc/$guest/comm; then
        guest=$(sed -n 's/^PPid:.//p' /proc/$guest/status)
      fi
      grep -qx sandboxd-guest /proc/$guest/comm || exit 1
      if (: </proc/$guest/mem); then echo opened its memory; fi
      kill -KILL $guest; echo done)sh";
  EXPECT_EQ(box().Output(script), "done\n");
  if (Has(v1::CAPABILITY_MULTIPLE_USERS)) {
    EXPECT_EQ(box().Output(script, "user: 'root'"), "done\n");
  }
  EXPECT_EQ(box().Output("echo ok"), "ok\n");
}

TEST_P(ExecContract, AGpuThatIsAskedForShowsAsADevice) {
  REQUIRE_CAPABILITY(GPUS);
  const bool pauses = Checks(v1::CAPABILITY_PAUSE_WITH_GPUS);
  const absl::StatusOr<v1::Sandbox> made = TryCreate("resources { gpus: 1 }");
  if (const std::string reason = ReasonOf(made.status());
      reason == "UNSCHEDULABLE" || reason == "BACKEND_FULL") {
    GTEST_SKIP() << "This test needs a free GPU: " << made.status().message();
  }
  ASSERT_OK(made);
  EXPECT_EQ(made->resources().gpus(), 1);
  const std::string devices = "ls -d /dev/nvidia[0-9]* /dev/dri/render* /dev/kfd /dev/dxg";
  const TestSandbox equipped(client(), made->id());
  if (pauses) {
    ASSERT_OK(equipped.Call<rpc::PauseSandbox>());
    ASSERT_OK(equipped.Call<rpc::ResumeSandbox>());
  } else {
    EXPECT_THAT(equipped.Call<rpc::PauseSandbox>(), FailsWith("CAPABILITY_MISSING", "PAUSE"));
  }
  EXPECT_NE(equipped.Run(devices).stdout(), "");
}

}  // namespace
}  // namespace sandboxd::test

// Images, snapshots, pauses and mounts.

#include <filesystem>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "integration_tests/contract/contract.h"
#include "integration_tests/contract/leftovers.h"
#include "integration_tests/harness/storage_rpcs.h"
#include "integration_tests/workspaces/test_image.h"

namespace sandboxd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kReadOnly = "read_only: true";

// Keeps `a` equal to `b`, or one ahead, and leaves `begun`.
constexpr const char* kCounter =
    "i=0; while :; do i=$((i+1)); echo $i >a.new; mv a.new a; echo $i >b.new; mv b.new b; "
    ": >begun; done";

TEST_P(Contract, ASandboxStartsFromTheImageThatItNames) {
  REQUIRE_CAPABILITY(IMAGES);
  if (Checks(v1::CAPABILITY_IMAGE_IMPORT)) {
    const std::string reference = "sandboxd.invalid/" + unique() + ":latest";
    const TestImage marked{{MakeTar({{.path = "mark", .contents = unique()}})}};
    ASSERT_OK(Import(client(), marked.Saved(reference), "", backend().name()));
    EXPECT_EQ(Must(Create("image: '" + reference + "'").Read("/mark")), unique());
    EXPECT_OK(DeleteLabelled(client(), OwnLabel()));
    EXPECT_OK(client().Call<rpc::DeleteImage>(
        absl::StrCat("reference: '", reference, "' backend: '", backend().name(), "'")));
    return;
  }
  ExpectRefused(v1::CAPABILITY_IMAGE_IMPORT);
  const std::string named = Variable("SANDBOXD_TEST_IMAGE");
  if (named.empty()) GTEST_SKIP() << "This test needs an image to pull, in SANDBOXD_TEST_IMAGE";
  EXPECT_OK(Create("image: '" + named + "'").Stat("/bin/sh"));
}

TEST_P(Contract, AnImageThatCannotBeHadIsAnError) {
  REQUIRE_CAPABILITY(IMAGES);
  const absl::Status made = TryCreate("image: 'sandboxd.invalid/" + unique() + "'").status();
  EXPECT_THAT(ReasonOf(made), testing::AnyOf("PULL_FAILED", "IMAGE_NOT_FOUND", "POLICY_DENIED"))
      << made;
  EXPECT_THAT(ListSandboxes(client(), OwnLabel()), testing::IsEmpty());
}

TEST_P(ExecContract, ASnapshotRestoresWhatItSaved) {
  REQUIRE_CAPABILITY(SNAPSHOTS);
  SKIP_IF_MISSING(NeedInside("python3"));
  UseFreshBox();
  box().Output(local() ? "truncate -s 1G sparse" : "truncate -s 8M sparse");
  box().Output(R"sh(set -e
      python3 -m venv --without-pip env; echo pair >one; ln one two; mkfifo pipe; mkdir empty
      echo private >secret; chmod 600 secret; echo 'echo ran' >run; chmod 755 run; ln -s /none link
      touch open "$(printf 'caf\351')" ~/home /tmp/tmp; chmod 666 open
      echo end >>sparse; touch -d @1000000000.5 secret empty
      python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("db.sock")')sh");
  // An engine may touch the top folders at a start, and its layers may keep only whole seconds.
  const std::string outside = local() ? "/tmp /home" : "/tmp ~";
  const std::string describe =
      absl::StrCat("find \"$PWD\" ", Has(v1::CAPABILITY_FULL_SNAPSHOTS) ? outside : "",
                   local() ? "" : " -mindepth 1", " ! -type s -printf '%p %y %m %U ",
                   local() ? "%T@" : "%Ts", " %l\\n' 2>/dev/null | sort");
  const std::string directory = box().Get().working_directory();
  const std::string before = box().Output(describe);
  const v1::Snapshot snapshot = Must(box().Call<rpc::CreateSnapshot>(OwnLabels())).snapshot();
  if (local()) {
    EXPECT_THAT(snapshot.skipped(), ElementsAre("/workspace/db.sock: a socket"));
    EXPECT_LT(snapshot.size_bytes(), 64 * kMiB);
  }
  box().Delete();

  const TestSandbox fork = Create("snapshot: '" + snapshot.id() + "'");
  EXPECT_EQ(fork.Get().snapshot_id(), snapshot.id());
  EXPECT_EQ(fork.Output(describe), before);
  EXPECT_EQ(
      fork.Output("env/bin/python -c 'import sys; print(sys.prefix)'; ./run; tail -c4 sparse; "
                  "test one -ef two"),
      directory + "/env\nran\nend\n");
}

TEST_P(ExecContract, ASnapshotHoldsEveryFileOrOnlyTheWorkspace) {
  REQUIRE_CAPABILITY(SNAPSHOTS);
  const bool is_full = Checks(v1::CAPABILITY_FULL_SNAPSHOTS);
  UseFreshBox();
  box().Output("touch /tmp/outside; mkdir closed; echo in >closed/f; chmod 0 closed");
  auto made = box().Call<rpc::CreateSnapshot>(OwnLabels());
  // Whether it can read that folder depends on its user. It may never leave it out.
  if (!is_full && !made.ok()) {
    EXPECT_THAT(made, FailsWith("BACKEND_FAILED", "closed"));
    box().Output("chmod 700 closed");
    made = box().Call<rpc::CreateSnapshot>(OwnLabels());
  }
  const TestSandbox fork = Create("snapshot: '" + Must(made).snapshot().id() + "'");
  EXPECT_EQ(fork.Output("chmod 700 closed && cat closed/f"), "in\n");
  EXPECT_EQ(fork.Stat("/tmp/outside").ok(), is_full);
  if (is_full) return;
  EXPECT_THAT(Create("working_directory: '/tmp/app'").Call<rpc::CreateSnapshot>(OwnLabels()),
              FailsWith("CAPABILITY_MISSING", "FULL_SNAPSHOTS"));
}

TEST_P(ExecContract, ForksShareNoChangeAndOutliveTheirSnapshot) {
  REQUIRE_CAPABILITY(SNAPSHOTS);
  const TestSandbox parent =
      Create("working_directory: 'app' environment { key: 'OWN' value: 'not inherited' }");
  parent.Output("echo 0 >f");
  const std::string name = "snapshot_id: '" + unique() + "'";
  const std::string request =
      absl::StrCat("request_id: '", unique(), "' name: '", unique(), "' ", OwnLabels());
  const std::string id = Must(parent.Call<rpc::CreateSnapshot>(request)).snapshot().id();
  parent.Output("echo parent >f");
  EXPECT_EQ(Must(parent.Call<rpc::CreateSnapshot>(request)).snapshot().id(), id);
  EXPECT_THAT(parent.Call<rpc::CreateSnapshot>(request + LabelField("other", "")),
              FailsWith("REQUEST_ID_REUSED"));
  EXPECT_THAT(parent.Call<rpc::CreateSnapshot>(OwnLabels() + "name: '" + unique() + "'"),
              FailsWith("NAME_TAKEN"));

  const TestSandbox one = Create("snapshot: '" + unique() + "'");
  const TestSandbox two = Create("snapshot: '" + id + "'");
  EXPECT_TRUE(Must(client().Call<rpc::DeleteSnapshot>(name)).existed());
  EXPECT_FALSE(Must(client().Call<rpc::DeleteSnapshot>(name)).existed());
  EXPECT_THAT(TryCreate("snapshot: '" + id + "'"), FailsWith("SNAPSHOT_NOT_FOUND", id));
  EXPECT_EQ(one.Output("echo 1 >>f; cat f; pwd; echo $OWN"),
            "0\n1\n" + parent.Get().working_directory() + "\n\n");
  EXPECT_EQ(two.Output("cat f"), "0\n");
  EXPECT_EQ(parent.Output("cat f"), "parent\n");
}

TEST_P(ExecContract, ALongChainOfSnapshotsKeepsEachChange) {
  REQUIRE_CAPABILITY(SNAPSHOTS);
  TestSandbox last = Create();
  last.Output("mkdir d swapped; touch d/0 d/keep swapped/old");
  for (int i = 1; i <= 11; ++i) {
    const TestSandbox parent = last;
    last = ForkOf(parent);
    parent.Delete();
    last.Output(absl::StrCat("rm d/", i - 1, " && touch d/", i, " && echo ", i, " >>log"));
    if (i == 3) last.Output("rm -r swapped && mkdir swapped && touch swapped/new");
  }
  EXPECT_EQ(last.Output("ls d swapped; wc -l <log"), "d:\n11\nkeep\n\nswapped:\nnew\n11\n");
}

TEST_P(ExecContract, ASnapshotIsOfOneMoment) {
  REQUIRE_CAPABILITY(SNAPSHOTS);
  // Copying this, between the two, takes the counter many rounds.
  box().Output("head -c 50000000 /dev/zero >aa");
  box().Spawn(kCounter);
  ASSERT_TRUE(box().AwaitFile("begun"));
  const auto made = box().Call<rpc::CreateSnapshot>(OwnLabels());
  if (Checks(v1::CAPABILITY_LIVE_SNAPSHOTS)) {
    const TestSandbox fork = Create("snapshot: '" + Must(made).snapshot().id() + "'");
    EXPECT_THAT(fork.Output("echo $(($(cat a) - $(cat b)))"), testing::AnyOf("0\n", "1\n"));
  } else {
    EXPECT_THAT(made, FailsWith("CAPABILITY_MISSING", "LIVE_SNAPSHOTS"));
    EXPECT_THAT(Must(client().Call<rpc::ListSnapshots>(OwnLabel())).snapshots(),
                testing::IsEmpty());
  }
  box().Output("rm begun");
  EXPECT_TRUE(box().AwaitFile("begun"));
}

TEST_P(ExecContract, ASnapshotTakesALimitedDiskAndOtherOwners) {
  REQUIRE_CAPABILITY(FULL_SNAPSHOTS);
  REQUIRE_CAPABILITY(MULTIPLE_USERS);
  const TestSandbox limited =
      Create(Has(v1::CAPABILITY_DISK_LIMIT) ? "resources { disk_bytes: 67108864 }" : "");
  limited.Output("touch f; chown 1234:77 f; chmod 4750 f; echo root >/root/r", "user: 'root'");
  EXPECT_EQ(ForkOf(limited).Output("stat -c '%u %g %a' f; cat /root/r", "user: '0'"),
            "1234 77 4750\nroot\n");
}

TEST_P(ExecContract, APauseRefusesNewCallsAndLosesNothing) {
  REQUIRE_CAPABILITY(PAUSE);
  UseFreshBox();
  Stream<rpc::Start> open = box().Start("until test -e go; do :; done; echo done; exit 9");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(open, ""));
  for (int i = 1; i <= 5; ++i) {
    ASSERT_OK(box().Write(absl::StrCat("edit", i), "x"));
    EXPECT_EQ(Must(box().Call<rpc::PauseSandbox>()).sandbox().state(), v1::SANDBOX_STATE_PAUSED);
    EXPECT_OK(box().Call<rpc::PauseSandbox>());
    EXPECT_THAT(box().Call<rpc::Run>("command { shell: 'true' }"), FailsWith("SANDBOX_PAUSED"));
    EXPECT_EQ(Must(box().Call<rpc::ResumeSandbox>()).sandbox().state(), v1::SANDBOX_STATE_RUNNING);
  }
  EXPECT_EQ(box().Output("echo edit*; touch go"), "edit1 edit2 edit3 edit4 edit5\n");
  EXPECT_OK(transcript.ReadToEnd(open));
  EXPECT_EQ(transcript.out.data, "done\n");
  EXPECT_THAT(transcript.exec, Exited(9));
}

// A guest that waited for a command which was frozen as it started would answer no more.
TEST_P(ExecContract, APauseThatMeetsAStartLeavesTheSandboxAnswering) {
  REQUIRE_CAPABILITY(PAUSE);
  UseFreshBox();
  for (int round = 0; round < (local() ? 200 : 3); ++round) {
    const std::jthread starter([&] {
      const auto run = box().Call<rpc::Run>("command { argv: 'true' }");
      if (!run.ok()) {
        EXPECT_THAT(run, FailsWith("SANDBOX_PAUSED"));
      }
    });
    EXPECT_OK(box().Call<rpc::PauseSandbox>());
    EXPECT_OK(box().Call<rpc::GetUsage>());
    ASSERT_OK(box().Call<rpc::ResumeSandbox>());
  }
}

// With no process to keep, a provider may stop the machine.
TEST_P(ExecContract, APauseWithNothingRunningKeepsFilesAndVariables) {
  REQUIRE_CAPABILITY(PAUSE);
  const TestSandbox quiet =
      Create("working_directory: 'app' environment { key: 'OWN' value: 'kept' }");
  const std::string before = quiet.Output("echo one >f; id; pwd; echo $OWN; cat f");
  ASSERT_OK(quiet.Call<rpc::PauseSandbox>());
  ASSERT_OK(quiet.Call<rpc::ResumeSandbox>());
  EXPECT_EQ(quiet.Output("id; pwd; echo $OWN; cat f"), before);
}

TEST_P(ExecContract, APauseStopsEveryProcess) {
  REQUIRE_CAPABILITY(PAUSE);
  SKIP_IF_MISSING(NeedInside("python3"));
  UseFreshBox();
  Stream<rpc::Start> clock = box().Start(R"(setsid python3 -uc '
import os, time
last, longest, stopped = time.time(), 0, False
print("ticking")
while not stopped:
    stopped = os.path.exists("go")
    time.sleep(0.02)
    now = time.time()
    last, longest = now, max(longest, now - last)
print("stood still" if longest > 1.4 else "ran on")' & wait)");
  Transcript transcript;
  ASSERT_TRUE(transcript.ReadUntil(clock, "ticking\n"));
  ASSERT_OK(box().Call<rpc::PauseSandbox>());
  // The gap that the command must see. A busy machine can only make it longer.
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));
  ASSERT_OK(box().Call<rpc::ResumeSandbox>());
  EXPECT_OK(box().Write("go", ""));
  EXPECT_OK(transcript.ReadToEnd(clock));
  EXPECT_EQ(transcript.out.data, "ticking\nstood still\n");
}

TEST_P(ExecContract, APausedSandboxStandsStillAndCanBeDeleted) {
  REQUIRE_CAPABILITY(PAUSE);
  REQUIRE_CAPABILITY(SNAPSHOTS);
  box().Spawn(kCounter);
  ASSERT_TRUE(box().AwaitFile("begun"));
  ASSERT_OK(box().Call<rpc::PauseSandbox>());
  const auto made = box().Call<rpc::CreateSnapshot>(OwnLabels());
  if (Checks(v1::CAPABILITY_LIVE_SNAPSHOTS)) {
    const std::string first =
        Create("snapshot: '" + Must(made).snapshot().id() + "'").Output("cat a");
    EXPECT_EQ(ForkOf(box()).Output("cat a"), first);
  } else {
    EXPECT_THAT(made, FailsWith("CAPABILITY_MISSING", "LIVE_SNAPSHOTS"));
  }
  EXPECT_EQ(box().Get().state(), v1::SANDBOX_STATE_PAUSED);
  EXPECT_TRUE(Must(box().Call<rpc::DeleteSandbox>()).existed());
}

TEST_P(ExecContract, AnIdleSandboxPausesAndItsNextUseResumesIt) {
  REQUIRE_CAPABILITY(PAUSE);
  const TestSandbox paused = Create(ShortLease("idle_timeout"));
  ASSERT_OK(paused.Call<rpc::PauseSandbox>());
  const TestSandbox idle = Create(ShortLease("pause_when_idle"));
  Stream<rpc::WatchEvents> events = idle.Open<rpc::WatchEvents>();
  ASSERT_TRUE(events.Read());
  const std::string job = idle.Spawn("sleep 600");
  EXPECT_EQ(events.Read().value().event().type(), v1::EVENT_TYPE_PAUSED);
  EXPECT_EQ(idle.Get().state(), v1::SANDBOX_STATE_PAUSED);
  EXPECT_EQ(idle.Output("echo awake"), "awake\n");
  EXPECT_EQ(events.Read().value().event().type(), v1::EVENT_TYPE_RESUMED);
  EXPECT_FALSE(idle.Peek(job).has_result());
  // Its idle timeout has passed by now.
  EXPECT_OK(paused.Call<rpc::ResumeSandbox>());
}

TEST_P(ExecContract, AVolumeOutlivesItsSandboxesAndIsNoPartOfASnapshot) {
  REQUIRE_CAPABILITY(VOLUMES);
  EXPECT_THAT(TryCreate(OwnVolumeAt("data")), FailsWith("VOLUME_NOT_FOUND", unique()));
  ASSERT_OK(CreateOwnVolume());
  EXPECT_OK(CreateOwnVolume());
  EXPECT_THAT(CreateOwnVolume(LabelField("other", "")), FailsWith("NAME_TAKEN"));

  const TestSandbox writer = Create(OwnVolumeAt("a/b"));
  writer.Output("echo kept >a/b/f; touch own");
  if (local()) writer.Output("test -w a");
  if (Has(v1::CAPABILITY_SNAPSHOTS)) {
    EXPECT_EQ(ForkOf(writer).Output("find . -type f"), "./own\n");
  }
  writer.Delete();

  std::string path = "/data/in";
  if (!Checks(v1::CAPABILITY_VOLUMES_AT_ANY_PATH)) {
    EXPECT_THAT(TryCreate(OwnVolumeAt(path)),
                FailsWith("CAPABILITY_MISSING", "VOLUMES_AT_ANY_PATH"));
    path = "in";
  }
  const TestSandbox next = Create(OwnVolumeAt(path));
  EXPECT_EQ(next.Output("cat " + path + "/f"), "kept\n");
  const std::string name = "name: '" + unique() + "' ";
  EXPECT_THAT(client().Call<rpc::DeleteVolume>(name), FailsWith("VOLUME_IN_USE"));
  next.Delete();
  EXPECT_TRUE(Must(client().Call<rpc::DeleteVolume>(name)).existed());
}

TEST_P(ExecContract, AVolumeIsSharedWithAWriterOrRefused) {
  REQUIRE_CAPABILITY(VOLUMES);
  ASSERT_OK(CreateOwnVolume());
  const TestSandbox writer = Create(OwnVolumeAt("v"));
  std::vector<std::string> requests = {OwnVolumeAt("v")};
  if (Has(v1::CAPABILITY_READ_ONLY_VOLUMES)) requests.push_back(OwnVolumeAt("v", kReadOnly));
  std::vector<TestSandbox> others;
  for (const std::string& request : requests) {
    if (Checks(v1::CAPABILITY_SHARED_VOLUMES)) {
      others.push_back(Create(request));
    } else {
      EXPECT_THAT(TryCreate(request), FailsWith("VOLUME_IN_USE", "SHARED_VOLUMES"));
    }
  }
  writer.Output("echo shared >v/f");
  writer.Delete();
  for (const TestSandbox& other : others) EXPECT_EQ(other.Output("cat v/f"), "shared\n");
}

TEST_P(ExecContract, AStartThatAnotherSandboxHoldsUpStillTimesOut) {
  REQUIRE_CAPABILITY(SHARED_VOLUMES);
  if (!local()) GTEST_SKIP() << "This test needs the host's file leases";
  SKIP_IF_MISSING(NeedInside("python3"));
  ASSERT_OK(CreateOwnVolume());
  const TestSandbox holder = Create(OwnVolumeAt("v"));
  Stream<rpc::Start> lease = holder.Start(R"(cp /bin/true v/true; exec python3 -uc '
import fcntl, os, signal
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open("v/true", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("held")
signal.pause()')");
  ASSERT_TRUE(Transcript().ReadUntil(lease, "held"));
  const v1::RunResponse run =
      Must(Create(OwnVolumeAt("v"))
               .Call<rpc::Run>("command { argv: 'v/true' timeout { nanos: 100000000 } }"));
  EXPECT_EQ(run.exec().result().outcome(), v1::OUTCOME_TIMED_OUT);
}

TEST_P(ExecContract, AVolumeCanBeReadOnly) {
  REQUIRE_CAPABILITY(READ_ONLY_VOLUMES);
  ASSERT_OK(CreateOwnVolume());
  const TestSandbox writer = Create(OwnVolumeAt("v"));
  writer.Output("echo kept >v/f");
  writer.Delete();
  const std::string reading = OwnVolumeAt("v", kReadOnly);
  const TestSandbox reader = Create(reading);
  EXPECT_THAT(reader.Run("touch v/g").stderr(), HasSubstr("Read-only"));
  if (Checks(v1::CAPABILITY_SHARED_READ_ONLY_VOLUMES)) {
    EXPECT_EQ(Create(reading).Output("cat v/*"), "kept\n");
  } else {
    EXPECT_THAT(TryCreate(reading), FailsWith("VOLUME_IN_USE", "SHARED_READ_ONLY_VOLUMES"));
  }
  EXPECT_EQ(reader.Output("cat v/*"), "kept\n");
}

TEST_P(ExecContract, APauseKeepsAVolumeOrIsRefused) {
  REQUIRE_CAPABILITY(PAUSE);
  REQUIRE_CAPABILITY(VOLUMES);
  ASSERT_OK(CreateOwnVolume());
  const TestSandbox mounted = Create(OwnVolumeAt("v"));
  mounted.Output("echo before >v/f");
  if (Checks(v1::CAPABILITY_PAUSE_WITH_VOLUMES)) {
    ASSERT_OK(mounted.Call<rpc::PauseSandbox>());
    ASSERT_OK(mounted.Call<rpc::ResumeSandbox>());
  } else {
    const StatusMatcher refused = FailsWith("CAPABILITY_MISSING", "PAUSE_WITH_VOLUMES");
    EXPECT_THAT(mounted.Call<rpc::PauseSandbox>(), refused);
    EXPECT_THAT(mounted.Call<rpc::RenewSandbox>("lease { pause_when_idle { seconds: 60 } }"),
                refused);
  }
  mounted.Output("echo after >>v/f");
  mounted.Delete();
  EXPECT_EQ(Create(OwnVolumeAt("v")).Output("cat v/f"), "before\nafter\n");
}

TEST_P(ExecContract, AHostFolderIsReadOnlyUnlessAskedOtherwise) {
  REQUIRE_CAPABILITY(HOST_MOUNTS);
  REQUIRE_OWN_DAEMON();
  const TempDir folder;
  const std::string path = folder.path();
  ASSERT_TRUE(WriteHostFile(folder.path() / "given", "from the host"));
  std::filesystem::permissions(folder.path() / "given", std::filesystem::perms(0644));
  std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
  ASSERT_OK(UseOwnDaemon({.config = "[[mount_roots]]\nwritable = true\npath = '" + path + "'\n"}));
  const TestSandbox mounted =
      Create(absl::StrCat("mounts { path: '/in' host_path: '", path, "' } mounts { path: '/out' ",
                          "host_path: '", path, "' read_only: false }"));
  ASSERT_EQ(mounted.Output("cat /in/given"), "from the host");
  EXPECT_THAT(mounted.Run("touch /in/refused").stderr(), HasSubstr("Read-only"));
  mounted.Output("umask 22; printf back >/out/made");
  EXPECT_EQ(ReadHostFile(folder.path() / "made"), "back");
  mounted.Delete();
  EXPECT_EQ(ReadHostFile(folder.path() / "given"), "from the host");
}

TEST_P(Contract, MalformedSourcesAreRefusedByName) {
  for (const auto& [request, text] : std::map<std::string, std::string>{
           {"image: 'No Such'", "no image reference"},
           {"image: 'a' snapshot: 'b'", "both set"},
           {"snapshot: '../x'", "snapshot"},
           {"mounts { volume: 'v' path: 'relative' }", "mounts[0].path"},
           {"mounts { volume: 'v' path: '/' }", "overlaps"},
           {"mounts { volume: 'v' path: '/a/../proc/1' }", "/proc"},
           {"mounts { path: '/a' }", "needs a volume"},
           {"mounts { volume: 'v' path: '/a' } mounts { volume: 'w' path: '/a/b/' }",
            "mounts[1]"}}) {
    EXPECT_THAT(TryCreate(request), FailsWith("INVALID_ARGUMENT", text)) << request;
  }
  EXPECT_THAT(TryCreate("template_name: 'none'"), FailsWith("TEMPLATE_NOT_FOUND"));
}

}  // namespace
}  // namespace sandboxd::test

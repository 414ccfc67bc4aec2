// A greedy sandbox hurts only itself.

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "integration_tests/scenarios/scenario.h"

namespace sandboxd::test {
namespace {

using testing::HasSubstr;

// A sandbox with a file and a running command, which must both outlast the test's trouble.
class Neighbour {
 public:
  explicit Neighbour(const Client& client)
      : client_(client), box_(TestSandbox::Create(client)), command_(box_.Spawn("sleep 600")) {
    EXPECT_OK(box_.Write("file", "kept"));
  }

  void ExpectUnhurt() const {
    EXPECT_FALSE(box_.Peek(command_).has_result());
    EXPECT_EQ(box_.Output("head -c 1M /dev/zero >more && cat file | cat"), "kept");
    EXPECT_EQ(TestSandbox::Create(client_).Output("echo ok"), "ok\n");
  }

 private:
  Client client_;
  TestSandbox box_;
  std::string command_;
};

class CgroupContainment : public Scenario {
 protected:
  void SetUp() override {
    ASSERT_OK(Start());
    SKIP_IF_MISSING(Has(v1::CAPABILITY_MEMORY_LIMIT) ? Missing() : "a delegated cgroup");
  }
};

std::vector<Mode> ModesWithCgroups() {
  std::vector<Mode> modes = AvailableModes();
  std::erase(modes, Mode::kNoCgroup);
  return modes;
}

INSTANTIATE_IN_MODES(CgroupContainment, ModesWithCgroups());

using DiskContainment = Scenario;
INSTANTIATE_IN_MODES(DiskContainment, AvailableModes());

TEST_P(DiskContainment, RemovedFilesThatAreStillOpenCountAlsoAfterARestart) {
  ASSERT_OK(Start());
  const TestSandbox box = Create();
  box.Output("exec 3>file; rm file; head -c 8M /dev/zero >&3; sleep 600 &");
  EXPECT_GE(box.Usage().disk_bytes(), 8 * kMiB);
  daemon().Kill();
  ASSERT_OK(Start());
  EXPECT_GE(box.Via(client()).Usage().disk_bytes(), 8 * kMiB);
}

TEST_P(CgroupContainment, AForkStorm) {
  const Census census = SettledCensus(daemon());
  const Neighbour neighbour(client());
  const size_t before = daemon().Descendants().size();
  const TestSandbox greedy = Create("resources { max_processes: 32 }");
  const std::string storm = absl::StrCat("(", kForkStorm, ") & ");
  EXPECT_THAT(greedy.Run(storm + storm + storm + "wait").stderr(), HasSubstr("fork"));
  EXPECT_LE(daemon().Descendants().size(), before + 32 + 4);
  neighbour.ExpectUnhurt();
  for (const v1::Sandbox& sandbox : ListSandboxes(client())) {
    TestSandbox(client(), sandbox.id()).Delete();
  }
  EXPECT_TRUE(census.NothingRemains());
}

TEST_P(CgroupContainment, AMemoryHog) {
  SKIP_IF_MISSING(NeedProgram("python3"));
  const Neighbour neighbour(client());
  const TestSandbox greedy = Create("resources { memory_bytes: 67108864 }");
  EXPECT_THAT(greedy.Run(kMemoryHog).exec(), EndedAs(v1::OUTCOME_OUT_OF_MEMORY, 137));
  EXPECT_EQ(greedy.Output("echo ok"), "ok\n");
  neighbour.ExpectUnhurt();
}

// Such memory belongs to no process, so killing one frees nothing.
TEST_P(CgroupContainment, AHogOfSharedMemory) {
  const Neighbour neighbour(client());
  const TestSandbox greedy = Create("resources { memory_bytes: 67108864 }");
  EXPECT_NE(greedy.Run("head -c 256M /dev/zero >/dev/shm/hog").exec().result().exit_code(), 0);
  EXPECT_LE(Must(greedy.Stat("/dev/shm/hog")).size(), 64 * kMiB);
  neighbour.ExpectUnhurt();
  EXPECT_OK(greedy.Call<rpc::Remove>("path: '/dev/shm/hog'"));
  EXPECT_EQ(greedy.Output("echo ok"), "ok\n");
}

TEST_P(DiskContainment, AFullQuota) {
  ASSERT_OK(Start());
  const Neighbour neighbour(client());
  const TestSandbox greedy = Create("resources { disk_bytes: 16777216 }");
  EXPECT_THAT(greedy.Run("head -c 64M /dev/zero >hog").stderr(), HasSubstr("No space left"));
  neighbour.ExpectUnhurt();
  EXPECT_EQ(greedy.Output("rm hog && echo ok >file && cat file"), "ok\n");
}

TEST_P(DiskContainment, TheSandboxThatFillsTheHostsDiskEnds) {
  SKIP_IF_MISSING(NeedRoot());
  daemon().options().state_tmpfs_size = "100m";
  ASSERT_OK(Start());
  const Neighbour neighbour(client());
  // The first stops just below the floor of 10 MiB. The second leaves no room for the daemon's
  // state.
  for (const char* size : {"90M", "200M"}) {
    const TestSandbox greedy = Create();
    greedy.Spawn(absl::StrCat("head -c ", size, " /dev/zero >/tmp/hog; sleep 600"));
    const v1::Sandbox ended = greedy.AwaitEnd();
    EXPECT_EQ(ended.end_reason(), v1::END_REASON_DISK_PRESSURE) << size;
    EXPECT_THAT(ended.end_message(), testing::AnyOf(HasSubstr("space"), HasSubstr("disk")));
    greedy.Delete();
    neighbour.ExpectUnhurt();
  }
}

TEST_P(DiskContainment, NoSandboxIsMadeBelowTheFloor) {
  SKIP_IF_MISSING(NeedRoot());
  daemon().options().state_tmpfs_size = "40m";
  ASSERT_OK(Start());
  const std::filesystem::path filler =
      absl::StrCat("/proc/", daemon().pid(), "/root", daemon().state_dir().string(), "/filler");
  const uint64_t free = std::filesystem::space(filler.parent_path()).available;
  ASSERT_TRUE(WriteHostFile(filler, std::string(free - (2 * kMiB), 'x')));
  EXPECT_THAT(client().Call<rpc::CreateSandbox>(), FailsWith("NO_SPACE"));
  std::filesystem::remove(filler);
  EXPECT_EQ(Create().Output("echo ok"), "ok\n");
}

}  // namespace
}  // namespace sandboxd::test

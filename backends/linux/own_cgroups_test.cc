#include "backends/linux/own_cgroups.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(OwnCgroupsTest, OnV2) {
  constexpr std::string_view kMounts =
      "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
  EXPECT_THAT(FindOwnCgroups("0::/user.slice/a:b\\x2d.scope\n", kMounts),
              ElementsAre(Pair("", "/sys/fs/cgroup/user.slice/a:b\\x2d.scope")));
  EXPECT_THAT(FindOwnCgroups("0::/\n", kMounts), ElementsAre(Pair("", "/sys/fs/cgroup")));
  EXPECT_THAT(FindOwnCgroups("0::/../outside\n", kMounts), ElementsAre());
}

TEST(OwnCgroupsTest, OnV1WithJoinedControllersAndAContainersSubtree) {
  EXPECT_THAT(FindOwnCgroups("3:cpu,cpuacct:/docker/1/x\n2:memory:/docker/12\n1:pids:/\n",
                             "1 0 0:1 /docker/1 /c/cpu\\040all rw - cgroup cgroup rw,cpu,cpuacct\n"
                             "2 0 0:2 /docker/1 /c/memory rw - cgroup cgroup rw,memory\n"),
              ElementsAre(Pair("cpu", "/c/cpu all/x"), Pair("cpuacct", "/c/cpu all/x")));
}

}  // namespace
}  // namespace sandboxd

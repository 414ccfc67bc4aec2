// The contract suite accepts a backend that declares no limits, so this makes sure that its run in
// the virtual machine proves something.

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "integration_tests/harness/matchers.h"
#include "integration_tests/harness/test_daemon.h"
#include "integration_tests/harness/test_sandbox.h"

namespace sandboxd::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Property;
using ::testing::StartsWith;

class CgroupV2Test : public testing::TestWithParam<Mode> {};

TEST_P(CgroupV2Test, IsFoundAndEnforcesEveryLimit) {
  ASSERT_EQ(TestCgroup::Version(), "v2");
  TestDaemon daemon({.mode = GetParam()});
  ASSERT_OK(daemon.Start());

  const v1::Backend backend = DescribeBackend(daemon.client(), "linux");
  EXPECT_THAT(backend.checks(),
              Contains(AllOf(Property(&v1::BackendCheck::name, "cgroups"),
                             Property(&v1::BackendCheck::status, v1::CHECK_STATUS_OK),
                             Property(&v1::BackendCheck::detail, StartsWith("v2")))));
  EXPECT_THAT(backend.capabilities(),
              IsSupersetOf<int>({v1::CAPABILITY_CPU_LIMIT, v1::CAPABILITY_MEMORY_LIMIT,
                                 v1::CAPABILITY_PROCESS_LIMIT, v1::CAPABILITY_DISK_LIMIT,
                                 v1::CAPABILITY_OOM_DETECTION}));
  EXPECT_EQ(Declares(backend, v1::CAPABILITY_MULTIPLE_USERS), GetParam() != Mode::kOneId);
  EXPECT_THAT(TestSandbox::Create(daemon.client()).Get().unenforced_defaults(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Modes, CgroupV2Test,
                         testing::Values(Mode::kRoot, Mode::kSubids, Mode::kOneId),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sandboxd::test

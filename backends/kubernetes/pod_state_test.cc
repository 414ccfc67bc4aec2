// States that a real node cannot be brought to show on demand.

#include "backends/kubernetes/pod_state.h"

#include "daemon/core/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sandboxd::kubernetes {
namespace {

PodState WithStatus(const std::string& status) {
  return PodState::Of(ParseJson(R"({"spec": {"nodeName": "n"}, "status": )" + status + "}"));
}

TEST(PodState, ANodeThatRejectsThePodIsFull) {
  const PodState state = WithStatus(R"({"phase": "Failed", "reason": "OutOfmemory"})");
  EXPECT_EQ(ReasonOf(state.start_failure), Reason::kBackendFull);
  EXPECT_TRUE(state.has_stopped);
}

TEST(PodState, AContainerThatRanOutOfMemorySaysSo) {
  const PodState state = WithStatus(R"({"phase": "Failed", "containerStatuses": [
      {"name": "sandbox", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]})");
  EXPECT_THAT(state.ending.value_or(Ending()).message, testing::HasSubstr("out of memory"));
}

TEST(PodState, AnIntentToEvictEndsNothing) {
  const PodState state = WithStatus(R"({"phase": "Running",
      "conditions": [{"type": "DisruptionTarget", "status": "True"}],
      "containerStatuses": [{"name": "sandbox", "state": {"running": {}}}]})");
  EXPECT_TRUE(state.has_started);
  EXPECT_FALSE(state.ending.has_value());
}

TEST(PodState, AnEndedContainerAwaitsThePodsReasonUnlessASidecarRuns) {
  const std::string ended = R"({"phase": "Running", "containerStatuses": [
      {"name": "sandbox", "state": {"terminated": {"reason": "Error", "exitCode": 143}}})";
  EXPECT_FALSE(WithStatus(ended + "]}").ending.has_value());
  const PodState alone = WithStatus(ended + R"(, {"name": "side", "state": {"running": {}}}]})");
  EXPECT_THAT(alone.ending.value_or(Ending()).message, testing::HasSubstr("guest process died"));
}

TEST(PodState, APullThatTheKubeletHoldsBackIsAwaited) {
  const PodState state =
      WithStatus(R"({"phase": "Pending", "containerStatuses": [{"name": "sandbox",
      "state": {"waiting": {"reason": "ErrImagePull", "message": "pull QPS exceeded"}}}]})");
  EXPECT_EQ(state.start_failure, absl::OkStatus());
  EXPECT_FALSE(state.has_started);
}

TEST(PodState, AReplyThatNestsTooDeepIsNoJson) {
  const auto nested = [](size_t levels) {
    return std::string(levels, '[') + std::string(levels, ']');
  };
  EXPECT_TRUE(ParseJson(nested(64)).is_array());
  EXPECT_TRUE(ParseJson(nested(65)).is_null());
  EXPECT_TRUE(ParseJson(nested(100'000)).is_null());
}

}  // namespace
}  // namespace sandboxd::kubernetes

#include <fcntl.h>

#include <array>
#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "base/async/task_tag.h"
#include "base/async/worker_pool.h"
#include "gtest/gtest.h"

namespace sandboxd {
namespace {

Task<int> One() { co_return 1; }

Task<> Append(Condition& condition, std::string& log, char mark) {
  co_await condition.Wait();
  log += mark;
}

Task<> Hold(std::shared_ptr<int> /*held*/) { co_await Sleep(std::chrono::hours(1)); }

TEST(TaskTest, ALongLoopOfReadyTasksNeedsNoStack) {
  const auto sum = []() -> Task<int> {
    int total = 0;
    for (int i = 0; i < 2'000'000; ++i) total += co_await One();
    co_return total;
  };
  EXPECT_EQ(RunLoopUntilDone(sum()), 2'000'000);
}

TEST(ConditionTest, ResumesInOrderLaterAndSkipsTheCancelled) {
  Condition condition;
  std::string log;
  TaskGroup kept;
  TaskGroup cancelled;
  kept.Spawn(Append(condition, log, 'a'));
  cancelled.Spawn(Append(condition, log, 'x'));
  kept.Spawn(Append(condition, log, 'b'));
  condition.NotifyAll();
  EXPECT_EQ(log, "");
  cancelled.Cancel();
  RunLoopUntilDone(kept.Join());
  EXPECT_EQ(log, "ab");
}

TEST(WithTimeoutTest, CancelsTheTaskAndFreesWhatItHeld) {
  const auto held = std::make_shared<int>();
  EXPECT_FALSE(RunLoopUntilDone(WithTimeout(std::chrono::milliseconds(1), Hold(held))));
  EXPECT_EQ(held.use_count(), 1);
  EXPECT_EQ(RunLoopUntilDone(WithTimeout(std::chrono::hours(1), One())), 1);
}

TEST(PollableTest, SeesDataThatCameBeforeTheWaitEachTime) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
  const auto reader = Pollable::Adopt(UniqueFd(ends[0]));
  const UniqueFd writer(ends[1]);
  EXPECT_FALSE(RunLoopUntilDone(WithTimeout(std::chrono::milliseconds(1), reader->Readable())));
  ASSERT_EQ(write(writer.get(), "x", 1), 1);
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(RunLoopUntilDone(WithTimeout(std::chrono::minutes(1), reader->Readable())));
  }
}

TEST(WorkerPoolTest, RunsElsewhereAndOutlivesACancelledCaller) {
  WorkerPool pool(1);
  absl::Notification release;
  EXPECT_FALSE(RunLoopUntilDone(WithTimeout(std::chrono::milliseconds(1), pool.Run([&] {
    release.WaitForNotification();
    return 0;
  }))));
  release.Notify();
  EXPECT_NE(RunLoopUntilDone(pool.Run([] { return std::this_thread::get_id(); })),
            std::this_thread::get_id());
}

Task<> WorkUnder(TaskTag tag, Condition* go, std::vector<TaskTag>* seen) {
  CurrentTaskTag() = tag;
  co_await go->Wait();
  seen->push_back(CurrentTaskTag());
  co_await WithTimeout(std::chrono::hours(1), Yield());
  seen->push_back(CurrentTaskTag());
}

TEST(TaskTagTest, FollowsEachTaskAcrossItsWaits) {
  const TaskTag one{1};
  const TaskTag two{2};
  Condition go;
  std::vector<TaskTag> seen;
  TaskGroup group;
  group.Spawn(WorkUnder(one, &go, &seen));
  group.Spawn(WorkUnder(two, &go, &seen));
  EXPECT_EQ(CurrentTaskTag(), TaskTag::kNone);
  go.NotifyAll();
  RunLoopUntilDone(group.Join());
  EXPECT_EQ(seen, (std::vector{one, two, one, two}));
  EXPECT_EQ(CurrentTaskTag(), TaskTag::kNone);
}

}  // namespace
}  // namespace sandboxd

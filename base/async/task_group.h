// Running tasks side by side.

#ifndef BASE_ASYNC_TASK_GROUP_H_
#define BASE_ASYNC_TASK_GROUP_H_

#include <boost/intrusive/list.hpp>
#include <chrono>
#include <coroutine>
#include <exception>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "base/async/task_tag.h"

namespace sandboxd {

// Owns running tasks, and cancels those that have not finished when it is destroyed. A task must
// not cancel or destroy its own group. Declare a group after the members that its tasks use.
class TaskGroup {
 public:
  TaskGroup() = default;
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup() { Cancel(); }

  // Runs `task` up to its first wait, and then returns.
  void Spawn(Task<> task) {
    const TaskTag own = CurrentTaskTag();
    Root(std::move(task));
    CurrentTaskTag() = own;
  }

  void Cancel() {
    while (!members_.empty()) {
      std::coroutine_handle<Promise>::from_promise(members_.front()).destroy();
    }
    finished_.NotifyAll();
  }

  bool empty() const { return members_.empty(); }

  // Waits until no task is left.
  Task<> Join() {
    while (!members_.empty()) co_await finished_.Wait();
  }

 private:
  struct Promise;
  struct Member {
    using promise_type = Promise;
  };
  struct Promise : boost::intrusive::list_base_hook<
                       boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    Promise(TaskGroup& group, Task<>& /*task*/) { group.members_.push_back(*this); }
    Member get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };

  Member Root(Task<> task) {
    co_await task;
    finished_.NotifyAll();
  }

  boost::intrusive::list<Promise, boost::intrusive::constant_time_size<false>> members_;
  Condition finished_;
};

// The result of a Task<T> that may have been cut short.
template <typename T>
using IfFinished = std::optional<std::conditional_t<std::is_void_v<T>, std::monostate, T>>;

namespace task_group_internal {

template <typename T>
Task<> Deliver(Task<T> task, IfFinished<T>& result, Condition& delivered) {
  if constexpr (std::is_void_v<T>) {
    co_await task;
    result.emplace();
  } else {
    result.emplace(co_await task);
  }
  delivered.NotifyAll();
}

}  // namespace task_group_internal

// Runs both until one finishes, and cancels the other. Empty if `interruption` was first.
template <typename T>
Task<IfFinished<T>> Until(Task<> interruption, Task<T> task) {
  IfFinished<T> result;
  IfFinished<void> interrupted;
  Condition delivered;
  TaskGroup both;
  both.Spawn(task_group_internal::Deliver(std::move(task), result, delivered));
  if (!result) {
    both.Spawn(task_group_internal::Deliver(std::move(interruption), interrupted, delivered));
  }
  while (!result && !interrupted) co_await delivered.Wait();
  co_return std::move(result);
}

// Empty if `task` was cancelled because `timeout` had passed.
template <typename T>
Task<IfFinished<T>> WithTimeout(std::chrono::nanoseconds timeout, Task<T> task) {
  return Until(Sleep(timeout), std::move(task));
}

// Condition::Wait as a task, for Until and WithTimeout.
inline Task<> NextNotification(Condition& condition) { co_await condition.Wait(); }

// Runs the loop on this thread until `task` has finished. For main functions and tests.
template <typename T>
T RunLoopUntilDone(Task<T> task) {
  IfFinished<T> result;
  Condition delivered;
  TaskGroup group;
  constexpr auto kStopAfter = [](Task<> work) -> Task<> {
    co_await Yield();
    co_await work;
    EventLoop::Stop();
  };
  group.Spawn(kStopAfter(task_group_internal::Deliver(std::move(task), result, delivered)));
  while (!result) EventLoop::Run();
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace sandboxd

#endif  // BASE_ASYNC_TASK_GROUP_H_

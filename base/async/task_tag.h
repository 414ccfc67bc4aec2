// A number that follows a task across its waits, so that code far down can tell for whom it works
// without an argument. A task starts with the tag of the one that awaits or spawns it. The tag may
// outlive what it stands for, so it is a key to look up and never a pointer.

#ifndef BASE_ASYNC_TASK_TAG_H_
#define BASE_ASYNC_TASK_TAG_H_

#include <coroutine>
#include <cstdint>
#include <utility>

namespace sandboxd {

enum class TaskTag : uint64_t { kNone = 0 };

// That of the task that runs now, which may assign to it.
inline TaskTag& CurrentTaskTag() {
  static constinit thread_local TaskTag current = TaskTag::kNone;
  return current;
}

// What an awaiter keeps of a task that it suspends.
class SuspendedTask {
 public:
  SuspendedTask() = default;
  explicit SuspendedTask(std::coroutine_handle<> handle)
      : handle_(handle), tag_(CurrentTaskTag()) {}

  // The task may destroy this object.
  void Resume() const {
    const TaskTag outer = std::exchange(CurrentTaskTag(), tag_);
    handle_.resume();
    CurrentTaskTag() = outer;
  }

 private:
  std::coroutine_handle<> handle_;
  TaskTag tag_ = TaskTag::kNone;
};

}  // namespace sandboxd

#endif  // BASE_ASYNC_TASK_TAG_H_

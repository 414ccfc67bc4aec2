// Coroutines for code that runs on the event loop's one thread, and so needs no locks.
//
// Cancelling is destroying: when a suspended Task is destroyed, so are its locals and the tasks
// that it awaits, and every wait unregisters itself. Cleanup therefore belongs in destructors.
//
// A coroutine may take references if its caller awaits it in the same expression. One that is given
// to a TaskGroup takes values, and is not a lambda with captures.

#ifndef BASE_ASYNC_TASK_H_
#define BASE_ASYNC_TASK_H_

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace sandboxd {
namespace task_internal {

template <typename T>
struct Returns {
  template <typename U = T>
  void return_value(U&& result) {
    value.emplace(std::forward<U>(result));
  }
  T Take() { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access)

  std::optional<T> value;
};

template <>
struct Returns<void> {
  void return_void() {}
  void Take() {}
};

}  // namespace task_internal

// Work that yields a T. It starts when it is awaited, which may happen once.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : task_internal::Returns<T> {
    struct ResumeAwaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().awaiter;
      }
    };

    Task get_return_object() {
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_always initial_suspend() { return {}; }
    ResumeAwaiter final_suspend() noexcept { return {}; }
    void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> awaiter = std::noop_coroutine();
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Starting here lets a task that never suspends return like a function, so that a long loop of
  // such tasks needs no stack even without tail calls.
  bool await_ready() {
    handle_.resume();
    return handle_.done();
  }
  void await_suspend(std::coroutine_handle<> awaiter) { handle_.promise().awaiter = awaiter; }
  T await_resume() { return handle_.promise().Take(); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

}  // namespace sandboxd

#endif  // BASE_ASYNC_TASK_H_

// The process's one event loop, and what a task can wait for on it. Only Post and Stop may be
// called from other threads. Boost.Asio does the work, out of sight because it is slow to compile.

#ifndef BASE_ASYNC_EVENT_LOOP_H_
#define BASE_ASYNC_EVENT_LOOP_H_

#include <chrono>
#include <functional>
#include <memory>

#include "base/async/task.h"
#include "base/unique_fd.h"

namespace sandboxd {

class EventLoop {
 public:
  // Runs tasks on the calling thread until Stop. May be called again after that.
  static void Run();
  static void Stop();

  // Calls `work` on the loop's thread. Calls from one thread keep their order.
  static void Post(std::function<void()> work);
};

// Measured on the steady clock.
Task<> Sleep(std::chrono::nanoseconds duration);

// Lets other tasks run. Long loops that never wait must call this.
Task<> Yield();

// Owns a descriptor that tasks can wait on. It must outlive those waits.
class Pollable {
 public:
  // Makes `fd` non-blocking. Returns null, with errno set, if it cannot be polled.
  static std::unique_ptr<Pollable> Adopt(UniqueFd fd);
  ~Pollable();

  int fd() const;

  // Each also returns on an error or a hang-up, which the next read or write then reports.
  Task<> Readable();
  Task<> Writable();

 private:
  struct Descriptor;

  explicit Pollable(std::unique_ptr<Descriptor> descriptor);

  std::unique_ptr<Descriptor> descriptor_;
};

}  // namespace sandboxd

#endif  // BASE_ASYNC_EVENT_LOOP_H_

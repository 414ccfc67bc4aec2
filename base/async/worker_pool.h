#ifndef BASE_ASYNC_WORKER_POOL_H_
#define BASE_ASYNC_WORKER_POOL_H_

#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"

namespace sandboxd {

// Threads for work that blocks. Work starts in the order in which it was awaited, so a pool of one
// thread serialises it. Callers bound how much they queue.
class WorkerPool {
 public:
  explicit WorkerPool(int threads);
  // Finishes the queued work first.
  ~WorkerPool();

  // Calls `work` on a worker and yields its result, which must not be void. The work goes on if the
  // awaiting task is cancelled, so it must own what it uses.
  template <typename Work, typename T = std::invoke_result_t<Work>>
  Task<T> Run(Work work) {
    struct Shared {
      std::optional<T> result;
      Condition done;
    };
    const auto shared = std::make_shared<Shared>();
    Enqueue([shared = shared, work = std::move(work)]() mutable {
      shared->result.emplace(work());
      // Moved, so that the result is destroyed on the loop.
      EventLoop::Post([shared = std::move(shared)] { shared->done.NotifyAll(); });
    });
    co_await shared->done.Wait();
    co_return std::move(*shared->result);  // NOLINT(bugprone-unchecked-optional-access)
  }

 private:
  void Enqueue(absl::AnyInvocable<void()> work);
  void Serve();

  absl::Mutex mutex_;
  absl::CondVar changed_;
  std::deque<absl::AnyInvocable<void()>> queue_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

}  // namespace sandboxd

#endif  // BASE_ASYNC_WORKER_POOL_H_

#ifndef DAEMON_STORE_UNCANCELLED_H_
#define DAEMON_STORE_UNCANCELLED_H_

#include <memory>
#include <optional>
#include <utility>

#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"

namespace sandboxd {

// Runs `task` in `group` and yields its result. It goes on if the awaiting task is cancelled, so
// that what is in memory cannot fall out of step with what was stored.
template <typename T>
Task<T> Uncancelled(TaskGroup& group, Task<T> task) {
  struct Shared {
    std::optional<T> result;
    Condition done;
  };
  constexpr auto kRun = [](Task<T> work, std::shared_ptr<Shared> shared) -> Task<> {
    shared->result.emplace(co_await work);
    shared->done.NotifyAll();
  };
  const auto shared = std::make_shared<Shared>();
  group.Spawn(kRun(std::move(task), shared));
  while (!shared->result) co_await shared->done.Wait();
  co_return std::move(*shared->result);
}

}  // namespace sandboxd

#endif  // DAEMON_STORE_UNCANCELLED_H_

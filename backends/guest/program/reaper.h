#ifndef BACKENDS_GUEST_PROGRAM_REAPER_H_
#define BACKENDS_GUEST_PROGRAM_REAPER_H_

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "base/async/task_group.h"

namespace sandboxd {

// Waits for all of the guest's children, and for the orphans that fall to it.
class Reaper {
 public:
  // The end of one child.
  class Exit {
   public:
    bool happened() const { return status_.has_value(); }
    // Returns the wait status.
    Task<int> Await();

   private:
    friend Reaper;

    std::optional<int> status_;
    Condition happened_;
  };

  static Result<std::unique_ptr<Reaper>> Start();

  // Call it after the fork, before the next co_await.
  std::shared_ptr<Exit> Watch(pid_t child);

  // The wait status of `pid`, if that is among the last orphans to end. Each is given out once.
  std::optional<int> TakeOrphanStatus(pid_t pid);
  Condition& orphan_ended() { return orphan_ended_; }

 private:
  explicit Reaper(std::unique_ptr<Pollable> signals);

  Task<> Run();
  void Record(pid_t pid, int status);

  std::unique_ptr<Pollable> signals_;
  std::map<pid_t, std::shared_ptr<Exit>> watched_;
  std::vector<std::pair<pid_t, int>> orphans_;
  Condition orphan_ended_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_REAPER_H_

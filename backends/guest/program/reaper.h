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

// A child can make its parent its tracer, with PTRACE_TRACEME, and then stops at each signal. This
// lets it go on with `signal`, and does nothing to a child that is not traced.
void StopTracing(pid_t child, int signal);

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

    bool must_run_ = false;
    std::optional<int> status_;
    Condition happened_;
  };

  static Result<std::unique_ptr<Reaper>> Start();

  // Call it after the fork, before the next co_await. A child that must run is continued whenever
  // it is stopped.
  std::shared_ptr<Exit> Watch(pid_t child, bool must_run = false);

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

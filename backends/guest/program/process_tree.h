#ifndef BACKENDS_GUEST_PROGRAM_PROCESS_TREE_H_
#define BACKENDS_GUEST_PROGRAM_PROCESS_TREE_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "backends/system/result.h"
#include "base/async/task.h"

namespace sandboxd {

// Holds one command and all that it starts, however they detach themselves.
class ProcessTree {
 public:
  // Runs in the new process and never returns. A non-zero errno means that it must give up. It may
  // be on the guest's own memory, so it must allocate nothing.
  using Child = std::function<void(int error)>;

  virtual ~ProcessTree() = default;

  // Starts the command's own process. Called once.
  virtual Result<> Fork(const Child& child) = 0;

  // The wait status of that process. `pid` is what it reported, or 0 if it died before it could.
  virtual Task<int> AwaitExit(pid_t pid) = 0;

  // After AwaitExit: returns once no process is left.
  virtual Task<> AwaitEmpty() = 0;

  virtual std::vector<pid_t> Members() = 0;

  // One round of killing. False if there was nothing left to kill.
  virtual bool Kill() = 0;

  // How many of its processes the kernel has killed for memory, if it can tell.
  virtual uint64_t CountOomKills() = 0;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_PROCESS_TREE_H_

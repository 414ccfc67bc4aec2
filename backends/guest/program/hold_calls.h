#ifndef BACKENDS_GUEST_PROGRAM_HOLD_CALLS_H_
#define BACKENDS_GUEST_PROGRAM_HOLD_CALLS_H_

#include <sys/types.h>

#include <vector>

#include "backends/guest/protocol/calls.h"
#include "backends/system/result.h"
#include "base/async/task.h"

namespace sandboxd {

// Stops and continues the workload by signals. What the workload itself has stopped stays so.
class HoldCalls {
 public:
  Task<Result<>> Serve(HoldCall call);

 private:
  // Returns whether it found any that it had not stopped yet.
  bool StopNew();

  std::vector<pid_t> stopped_;  // Parents first.
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_HOLD_CALLS_H_

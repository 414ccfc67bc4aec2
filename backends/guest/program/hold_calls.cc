#include "backends/guest/program/hold_calls.h"

#include <unistd.h>

#include <csignal>
#include <set>

#include "backends/system/process_table.h"

namespace sandboxd {

// Parents stop first and go on last, so that a shell never sees its job stopped.
Task<Result<>> HoldCalls::Serve(HoldCall call) {
  constexpr int kMaxRounds = 64;
  if (!call.held) {
    for (; !stopped_.empty(); stopped_.pop_back()) kill(stopped_.back(), SIGCONT);
    co_return Ok();
  }
  // It does not yield, so that a later call cannot overtake it.
  for (int round = 0; round < kMaxRounds; ++round) {
    if (!StopNew()) co_return Ok();
    usleep(2000);
  }
  co_return Failure{Reason::kBackendFailed,
                    "its processes multiply faster than they can be stopped"};
}

bool HoldCalls::StopNew() {
  const std::set<pid_t> known(stopped_.begin(), stopped_.end());
  for (const ProcessStatus& process : ListDescendants(getpid())) {
    if (process.stopped || known.contains(process.pid)) continue;
    kill(process.pid, SIGSTOP);
    stopped_.push_back(process.pid);
  }
  return stopped_.size() > known.size();
}

}  // namespace sandboxd

#ifndef DAEMON_AGENTS_RUNS_AGENT_RUN_H_
#define DAEMON_AGENTS_RUNS_AGENT_RUN_H_

#include "absl/status/status.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "daemon/agents/runs/run_record.h"
#include "daemon/store/store.h"

namespace sandboxd {

// One run as the running daemon sees it. Whoever waits on it holds a shared_ptr to it.
struct AgentRun {
  bool finished() const { return record.state == RunState::kFinished; }

  Change Stored() const { return {.put_documents = {RunDocument(record)}}; }

  Task<> UntilPast(RunState state) {
    while (record.state <= state) co_await changed.Wait();
  }
  Task<> UntilCancelled() {
    while (!record.cancelled) co_await changed.Wait();
  }

  RunRecord record;
  Condition changed;  // Follows the record's `state` and `cancelled`.
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_AGENT_RUN_H_

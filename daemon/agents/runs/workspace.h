// Looking at a run's working directory, before the agent and after it.

#ifndef DAEMON_AGENTS_RUNS_WORKSPACE_H_
#define DAEMON_AGENTS_RUNS_WORKSPACE_H_

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/agents/agent_plan.h"
#include "daemon/agents/runs/run_record.h"
#include "daemon/agents/runs/workbench.h"

namespace sandboxd {

// For all that is done before the agent, and again for all that is collected after it.
inline constexpr std::chrono::minutes kHousekeepingTime{30};

struct Survey {
  AgentSite site;
  std::string path;  // The sandbox's PATH.
  bool has_program = false;
  bool has_git = false;
};

// Also fills in the record's `directory` and `state_folder`.
Task<absl::StatusOr<Survey>> SurveyWorkspace(Workbench& bench, RunRecord& record,
                                             const AgentPlan& plan);

// Stores the files as they are, and yields their tree.
Task<absl::StatusOr<std::string>> StoreBaseline(Workbench& bench, const RunRecord& record);

// These fill in the record's `diff` and `artifacts`.
Task<absl::Status> CollectDiff(Workbench& bench, RunRecord& record);
Task<absl::Status> CollectArtifacts(Workbench& bench, RunRecord& record);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_WORKSPACE_H_

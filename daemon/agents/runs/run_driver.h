#ifndef DAEMON_AGENTS_RUNS_RUN_DRIVER_H_
#define DAEMON_AGENTS_RUNS_RUN_DRIVER_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "base/async/task.h"
#include "daemon/agents/agent_plan.h"
#include "daemon/agents/runs/agent_run.h"
#include "daemon/agents/runs/workbench.h"
#include "daemon/agents/transcript.h"

namespace sandboxd {

// What only the daemon that begins a run has.
struct RunBeginning {
  AgentPlan plan;
  std::string conversation_id;
};

// Takes a run from the state in its record to its result. Each state is stored as it is reached,
// so if this is cancelled, the next daemon goes on from there.
class RunDriver {
 public:
  // The references must outlive it.
  RunDriver(const RunParts& parts, ExecTrail& trail, AgentRun& run,
            std::optional<RunBeginning> beginning)
      : parts_(parts),
        trail_(trail),
        run_(run),
        record_(run.record),
        beginning_(std::move(beginning)),
        lines_(record_.dialect, {}) {}

  Task<> Drive();

 private:
  Task<absl::StatusOr<SandboxUse>> HoldSandbox();
  Task<> DriveIn(Workbench& bench);
  Task<> RunAgent(Workbench& bench);
  Task<absl::Status> StartOrRejoin(Workbench& bench);
  Task<absl::StatusOr<std::optional<Command>>> Prepare(Workbench& bench);
  Task<absl::Status> NoteBaseline(Workbench& bench, bool has_git);
  Task<absl::Status> Hear(ExecEvent event);
  void ReadLines();
  void Judge(const ExecInfo& agent);
  void EndForMissingProgram(std::string_view detail);
  Task<absl::Status> Collect(Workbench& bench);
  Task<> Verify(Workbench& bench);
  Task<> Reach(RunState state);
  void RecordEnd() const;

  const RunParts& parts_;
  ExecTrail& trail_;
  AgentRun& run_;
  RunRecord& record_;
  std::optional<RunBeginning> beginning_;
  std::optional<SandboxFacts> facts_;
  LineReader lines_;
  Transcript transcript_;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_RUN_DRIVER_H_

#ifndef DAEMON_AGENTS_RUNS_AGENT_RUNS_H_
#define DAEMON_AGENTS_RUNS_AGENT_RUNS_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "base/async/task_group.h"
#include "daemon/agents/agent_settings.h"
#include "daemon/agents/runs/agent_run.h"
#include "daemon/agents/runs/run_driver.h"
#include "daemon/agents/runs/workbench.h"

namespace sandboxd {

using RunHandle = std::shared_ptr<AgentRun>;

// The agent runs of this daemon, with the meaning and errors that agent.proto gives them. `which`
// is a sandbox's id or name. Any call may be cancelled. Destroying this stops no agent.
class AgentRuns {
 public:
  AgentRuns(RunParts parts, std::shared_ptr<const AgentSettings> settings)
      : parts_(parts), settings_(std::move(settings)), trail_(parts.sandboxes, parts.gate) {}

  // Takes over from the last daemon. Call it once, after SandboxManager::Recover.
  absl::Status Recover();

  const AgentSettings& settings() const { return *settings_; }

  // For a sandbox that is yet to be made, and is to have the secrets `asked` in any case.
  absl::StatusOr<AgentPlan> Plan(const Caller& caller, AgentTask task,
                                 const std::vector<std::string>& asked) const;
  bool CanMountHostFolders(const Caller& caller, const std::string& backend) const {
    return parts_.sandboxes.BackendWith(Capability::kHostMounts, caller, backend).ok();
  }

  Task<absl::StatusOr<RunHandle>> Start(const Caller& caller, std::string which, RequestKey request,
                                        AgentTask task);
  // Oldest first.
  Task<absl::StatusOr<std::vector<RunHandle>>> List(const Caller& caller, std::string which);
  Task<absl::StatusOr<RunHandle>> Find(const Caller& caller, std::string which, std::string id);
  Task<absl::StatusOr<RunHandle>> Cancel(const Caller& caller, std::string which, std::string id);

  // Gives `reader` the agent's output from `from` to its end, as far as that is still kept.
  Task<absl::Status> ReadOutput(const Caller& caller, const AgentRun& run, OutputOffsets from,
                                Sink<EventLine> reader);

  // A file of a result, if it is small enough and the sandbox has it as it was. `path` is absolute.
  Task<MaybeFile> Fetch(const Caller& caller, const AgentRun& run, const KeptFile& file,
                        std::string path);

 private:
  RunHandle Lookup(const std::string& sandbox_id, const std::string& id) const;
  absl::StatusOr<AgentPlan> PlanIn(const SandboxRecord& sandbox, AgentTask task) const;
  absl::Status Continue(const SandboxRecord& sandbox, RunRecord& record,
                        RunBeginning& beginning) const;
  absl::Status Audit(const RunRecord& record, const AgentPlan& plan,
                     const SandboxFacts& facts) const;
  Task<> Begin(RunHandle run, RunBeginning beginning);
  Task<> Drive(RunHandle run, std::optional<RunBeginning> beginning);
  Task<> ForgetOrphans();

  const RunParts parts_;
  const std::shared_ptr<const AgentSettings> settings_;
  ExecTrail trail_;
  // By the sandbox's id, oldest first. Only the last of a sandbox can be unfinished.
  std::map<std::string, std::vector<RunHandle>> runs_;
  TaskGroup tasks_;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_AGENT_RUNS_H_

#ifndef DAEMON_AGENTS_RUNS_VERIFIER_H_
#define DAEMON_AGENTS_RUNS_VERIFIER_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "base/async/task.h"
#include "daemon/agents/agent_plan.h"
#include "daemon/agents/runs/agent_run.h"
#include "daemon/agents/runs/workbench.h"

namespace sandboxd {

// Fails with kCapabilityMissing if the plan has scripts that this backend cannot keep from the
// network, or else warns if the description is not strict.
absl::Status CheckVerifiable(AgentPlan& plan, std::string_view backend, const BackendOffer& offer);

// Deletes the fork of a run's verification and its snapshot, if there are any.
Task<> DeleteFork(const RunParts& parts, RunRecord& record);

// Runs a run's `verify` scripts with no network and no secrets. Each step can be repeated after a
// restart of the daemon, and no script then runs twice while the sandbox knows it.
class Verifier {
 public:
  // `bench` is for the run's own sandbox. The arguments must outlive this.
  Verifier(const RunParts& parts, ExecTrail& trail, Workbench& bench, AgentRun& run)
      : parts_(parts), trail_(trail), bench_(bench), run_(run), record_(run.record) {}

  // Fills in the record's `verification`, and its outcome if a script fails.
  Task<absl::Status> Verify();

  // For a verification that had no fork. Call it also if Verify failed or was cancelled.
  Task<> GiveNetworkBack();

 private:
  Task<absl::StatusOr<SandboxView>> Fork(const SandboxRecord& original);
  Task<absl::Status> CutNetwork(const SandboxRecord& original);
  Task<absl::Status> RunScripts(Workbench& bench, Environment environment);
  Environment BlankedSecrets(const SandboxRecord& original) const;

  const RunParts& parts_;
  ExecTrail& trail_;
  Workbench& bench_;
  AgentRun& run_;
  RunRecord& record_;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_VERIFIER_H_

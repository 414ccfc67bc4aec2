#include "clients/cli/agent/agent_commands.h"

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "clients/cli/agent/agent_views.h"
#include "clients/cli/agent/downloads.h"
#include "clients/cli/agent/repository.h"
#include "clients/cli/agent/task.h"
#include "clients/cli/agent/transcript.h"
#include "clients/cli/hold_notices.h"
#include "clients/cli/io.h"
#include "clients/cli/json.h"
#include "clients/cli/manifest/manifest_flags.h"
#include "clients/cli/refusals.h"
#include "clients/cli/requests.h"
#include "clients/cli/session.h"
#include "clients/cpp/agents.h"

namespace sandboxd::cli {
namespace {

int ExitCodeOfOutcome(v1::AgentOutcome outcome) {
  switch (outcome) {
    case v1::AGENT_OUTCOME_SUCCEEDED:
      return 0;
    case v1::AGENT_OUTCOME_VERIFICATION_FAILED:
      return 1;
    case v1::AGENT_OUTCOME_AGENT_FAILED:
      return 2;
    case v1::AGENT_OUTCOME_TIMED_OUT:
      return 124;
    case v1::AGENT_OUTCOME_PROGRAM_MISSING:
      return 127;
    case v1::AGENT_OUTCOME_CANCELLED:
      return 128 + SIGINT;
    default:
      return 125;
  }
}

// The repository, and then what the other flags add to it.
absl::StatusOr<Workspace> AgentWorkspaceFrom(const Arguments& arguments) {
  ASSIGN_OR_RETURN(Workspace rest, WorkspaceFrom(arguments.manifest));
  if (arguments.agent.repository.empty()) return rest;
  ASSIGN_OR_RETURN(Workspace all, RepositoryWorkspace(arguments.agent.repository));
  all.manifest.MergeFrom(rest.manifest);
  all.uploads.insert(all.uploads.end(), rest.uploads.begin(), rest.uploads.end());
  return all;
}

bool AsksForAnything(v1::CreateSandboxRequest request) {
  if (request.resources().ByteSizeLong() == 0) request.clear_resources();
  if (request.network().ByteSizeLong() == 0) request.clear_network();
  return request.ByteSizeLong() > 0;
}

// The commands, on one daemon.
class AgentCommands {
 public:
  AgentCommands(const client::Client& client, const Arguments& arguments,
                const std::stop_token& interrupted)
      : client_(client),
        agents_(client.WithStop(interrupted)),
        arguments_(arguments),
        interrupted_(interrupted) {}

  absl::StatusOr<int> List() const { return Answer(agents_.List(), DescribeAgents); }

  absl::StatusOr<int> ListRuns() const {
    return Answer(agents_.ListRuns(arguments_.sandbox_id), DescribeAgentRuns);
  }

  absl::StatusOr<int> ShowPlan(const v1::AgentTask& task,
                               const v1::CreateSandboxRequest& request) const {
    return Answer(agents_.Plan(task, request), DescribeAgentPlan);
  }

  absl::StatusOr<int> RunInNewSandbox(const v1::AgentTask& task,
                                      const v1::CreateSandboxRequest& request,
                                      const std::vector<client::UploadSource>& uploads,
                                      bool is_private) {
    if (is_private && (arguments_.agent.keep || arguments_.detach)) {
      return absl::FailedPreconditionError(
          "--keep and --detach need a daemon that stays; start `sandboxd`, or name one in "
          "SANDBOXD_ADDRESS");
    }
    ASSIGN_OR_RETURN(const v1::PlanAgentRunResponse plan, agents_.Plan(task, request));
    ASSIGN_OR_RETURN(const client::Sandbox sandbox,
                     CreateUnlessInterrupted(client_, plan.sandbox(), uploads, interrupted_));
    WarnOfUnenforcedDefaults(sandbox);
    Refusals refusals;
    if (!arguments_.detach) refusals.Watch(client_, sandbox.granted(), interrupted_);
    absl::StatusOr<int> code = Run(sandbox.id(), task);
    if (code.ok() && arguments_.detach) return code;
    // With no diff, as in a sandbox without git, the work is nowhere else.
    const bool failed = started_ && (code.value_or(1) != 0 || !(has_diff_ || task.skip_diff()));
    const bool wanted = started_ && (arguments_.agent.keep || (failed && !arguments_.agent.remove));
    const bool kept = wanted && !is_private;
    if (kept) {
      Warn(absl::StrCat("kept ", sandbox.id(),
                        " until its lease ends, for `exec`, `cp` and `agent continue`"));
    } else {
      if (wanted && !interrupted_.stop_requested()) Rescue(sandbox);
      DeleteOrWarn(sandbox);
    }
    refusals.Report(kept);
    return code;
  }

  absl::StatusOr<int> Run(const std::string& sandbox_id, const v1::AgentTask& task) {
    HoldNotices notices(client_, sandbox_id);
    ASSIGN_OR_RETURN(const v1::AgentRun run, agents_.Start(sandbox_id, task));
    notices.Answered();
    started_ = true;
    // A run that has already ended has something to tell.
    if (arguments_.detach && (!run.has_result() || IsSuccess(run))) {
      return Answer<v1::AgentRun>(run, [](const v1::AgentRun& each) {
        return Printable(absl::StrCat(each.sandbox_id(), " ", each.id())) + "\n";
      });
    }
    absl::StatusOr<v1::AgentRun> finished = Follow(run);
    if (interrupted_.stop_requested() && !finished.ok()) {
      finished = agents_.Cancel(sandbox_id, run.id());
    } else if (IsBrokenPipe(finished.status())) {
      agents_.Cancel(sandbox_id, run.id()).IgnoreError();
    }
    return Report(std::move(finished));
  }

  absl::StatusOr<int> Continue(v1::AgentTask task) {
    ASSIGN_OR_RETURN(const v1::AgentRun earlier, FindRun());
    task.set_agent_id(earlier.agent_id());
    task.set_continue_run_id(earlier.id());
    if (task.working_directory().empty()) task.set_working_directory(earlier.working_directory());
    return Run(earlier.sandbox_id(), task);
  }

  absl::StatusOr<int> Attach() {
    ASSIGN_OR_RETURN(const v1::AgentRun run, FindRun());
    return Report(Follow(run));
  }

  absl::StatusOr<int> Cancel() const {
    ASSIGN_OR_RETURN(const v1::AgentRun run, FindRun());
    return Answer(agents_.Cancel(run.sandbox_id(), run.id()),
                  [](const v1::AgentRun& /*ended*/) { return ""; });
  }

 private:
  static bool IsSuccess(const v1::AgentRun& run) {
    return run.result().outcome() == v1::AGENT_OUTCOME_SUCCEEDED;
  }

  // A private daemon takes its sandboxes with it.
  static void Rescue(const client::Sandbox& sandbox) {
    const absl::StatusOr<std::string> path = SaveWorkspace(sandbox);
    Warn(path.ok() ? "saved the workspace as " + *path
                   : absl::StrCat("could not save the workspace: ", path.status().message()));
  }

  template <typename Message>
  absl::StatusOr<int> Answer(const absl::StatusOr<Message>& message, const auto& describe) const {
    RETURN_IF_ERROR(message);
    RETURN_IF_ERROR(arguments_.json ? PrintJson(*message) : Print(describe(*message)));
    return 0;
  }

  // The one that is named, or else the newest.
  absl::StatusOr<v1::AgentRun> FindRun() const {
    const std::string& sandbox = arguments_.sandbox_id;
    if (!arguments_.agent.run_id.empty()) return agents_.Get(sandbox, arguments_.agent.run_id);
    ASSIGN_OR_RETURN(const v1::ListAgentRunsResponse list, agents_.ListRuns(sandbox));
    if (!list.runs().empty()) return *list.runs().rbegin();
    return absl::NotFoundError("no agent has run in " + Quoted(sandbox));
  }

  absl::StatusOr<v1::AgentRun> Follow(const v1::AgentRun& run) {
    return agents_.Follow(run.sandbox_id(), run.id(),
                          [&](const auto& step) { return transcript_.Show(step); });
  }

  // Also after an interrupt, since the work so far is worth having.
  absl::StatusOr<int> Report(absl::StatusOr<v1::AgentRun> run) {
    RETURN_IF_ERROR(run);
    absl::Status status = client::Agents(client_).FetchDiff(*run);
    has_diff_ = run->result().has_diff();
    status.Update(transcript_.ShowEnd(*run));
    if (const std::string& folder = arguments_.agent.artifacts_folder; !folder.empty()) {
      status.Update(SaveArtifacts(client_.sandbox(run->sandbox_id()), *run, folder));
    }
    if (status.ok()) return ExitCodeOfOutcome(run->result().outcome());
    return status;
  }

  const client::Client& client_;
  const client::Agents agents_;
  const Arguments& arguments_;
  const std::stop_token& interrupted_;
  Transcript transcript_{arguments_.json, arguments_.agent.quiet};
  bool started_ = false;
  bool has_diff_ = false;
};

absl::StatusOr<int> RunAgent(const Arguments& arguments, const std::stop_token& interrupted) {
  ASSIGN_OR_RETURN(const v1::AgentTask task, AgentTaskFrom(arguments, interrupted));
  ASSIGN_OR_RETURN(v1::CreateSandboxRequest request, CreateRequestFrom(arguments));
  ASSIGN_OR_RETURN(const Workspace workspace, AgentWorkspaceFrom(arguments));
  if (workspace.manifest.ByteSizeLong() > 0) *request.mutable_manifest() = workspace.manifest;
  const bool exists = !arguments.sandbox_id.empty();
  if (exists && (AsksForAnything(request) || !arguments.config_file.empty())) {
    return absl::InvalidArgumentError(
        "--sandbox names one that exists, so --repo, --config and the flags of `create` do not "
        "apply");
  }
  const auto work = [&](const client::Client& client, bool is_private) {
    AgentCommands commands(client, arguments, interrupted);
    if (arguments.agent.dry_run) return commands.ShowPlan(task, request);
    if (exists) return commands.Run(arguments.sandbox_id, task);
    return commands.RunInNewSandbox(task, request, workspace.uploads, is_private);
  };
  if (!exists) return WithAnyDaemon(arguments, work);
  ASSIGN_OR_RETURN(const client::Client client, Connect(arguments));
  return work(client, /*is_private=*/false);
}

}  // namespace

absl::StatusOr<int> PerformAgentCommand(const Arguments& arguments,
                                        const std::stop_token& interrupted) {
  if (arguments.action == Action::kRunAgent) return RunAgent(arguments, interrupted);
  if (arguments.action == Action::kListAgents) {
    return WithAnyDaemon(arguments, [&](const client::Client& client, bool /*is_private*/) {
      return AgentCommands(client, arguments, interrupted).List();
    });
  }
  ASSIGN_OR_RETURN(const client::Client client, Connect(arguments));
  AgentCommands commands(client, arguments, interrupted);
  if (arguments.action == Action::kAttachAgent) return commands.Attach();
  if (arguments.action == Action::kCancelAgent) return commands.Cancel();
  if (arguments.action == Action::kListAgentRuns) return commands.ListRuns();
  ASSIGN_OR_RETURN(v1::AgentTask task, AgentTaskFrom(arguments, interrupted));
  return commands.Continue(std::move(task));
}

}  // namespace sandboxd::cli

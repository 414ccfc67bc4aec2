#include "daemon/agents/runs/run_driver.h"

#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/async/task_group.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/agents/builtin_agents.h"
#include "daemon/agents/documents.h"
#include "daemon/agents/runs/placed_files.h"
#include "daemon/agents/runs/verifier.h"
#include "daemon/agents/runs/workspace.h"
#include "daemon/core/error.h"
#include "daemon/core/outcome_text.h"

namespace sandboxd {
namespace {

// In the order of the enumerators.
constexpr auto kOutcomeNames =
    std::to_array<std::string_view>({"succeeded", "verification_failed", "agent_failed",
                                     "timed_out", "cancelled", "program_missing", "error"});
constexpr int32_t kNoSuchProgram = 127;

// File calls have no timeout of their own.
template <typename Result>
Task<Result> InHousekeepingTime(const Workbench& bench, Task<Result> work) {
  IfFinished<Result> result =
      co_await Until(bench.use().GiveTime(kHousekeepingTime), std::move(work));
  if (result) co_return *std::move(result);
  co_return Error(Reason::kSandboxUnreachable, "the work on the sandbox's files took more than ",
                  FormatDuration(kHousekeepingTime));
}

}  // namespace

Task<> RunDriver::Drive() {
  absl::StatusOr<SandboxUse> use = co_await HoldSandbox();
  if (use.ok()) {
    facts_ = use->facts();
    Workbench bench(parts_, trail_, record_.caller, *std::move(use));
    co_await DriveIn(bench);
  } else {
    record_.Fail(use.status());
  }
  co_await DeleteFork(parts_, record_);
  record_.End(RunOutcome::kSucceeded);
  record_.end_time = Now();
  record_.aftermath = {};
  RecordEnd();
  co_await Reach(RunState::kFinished);
}

// After a restart the sandbox may be paused, or its backend down or slow to give it back.
Task<absl::StatusOr<SandboxUse>> RunDriver::HoldSandbox() {
  while (true) {
    absl::StatusOr<SandboxUse> use = parts_.sandboxes.Use(record_.caller, record_.sandbox_id);
    if (ReasonOf(use.status()) != Reason::kSandboxPaused && !IsOutOfReach(use.status()))
      co_return use;
    co_await Sleep(std::chrono::seconds(1));
  }
}

Task<> RunDriver::DriveIn(Workbench& bench) {
  if (record_.state <= RunState::kRunning) {
    co_await RunAgent(bench);
    co_await Reach(RunState::kCollecting);
  }
  if (record_.state == RunState::kCollecting) {
    const absl::Status collected = co_await InHousekeepingTime(bench, Collect(bench));
    if (!collected.ok()) record_.Fail(collected);
    if (record_.cancelled) record_.End(RunOutcome::kCancelled, "the run was cancelled");
    if (record_.outcome || record_.aftermath.verify.empty()) co_return;
    co_await Reach(RunState::kVerifying);
  }
  co_await Verify(bench);
}

Task<> RunDriver::RunAgent(Workbench& bench) {
  const IfFinished<absl::Status> ran = co_await Until(run_.UntilCancelled(), StartOrRejoin(bench));
  if (!ran) record_.End(RunOutcome::kCancelled, "the run was cancelled");
  if (ran && !ran->ok()) record_.Fail(*ran);
  // What the agent left running must change neither the diff nor the verification.
  if (const std::string id = bench.last_command(); id == record_.key || (!ran && !id.empty())) {
    if (const absl::Status killed = co_await bench.Kill(id); !killed.ok()) record_.Fail(killed);
  }
  // A run that continues a conversation belongs to it, even if the agent never names it again.
  std::string continued = std::exchange(record_.tally, transcript_.tally()).conversation_id;
  if (record_.tally.conversation_id.empty()) record_.tally.conversation_id = std::move(continued);
  if (const uint64_t count = record_.tally.malformed; count > 0) {
    record_.Warn(
        absl::StrCat("the agent printed ", count, " malformed event", count == 1 ? "" : "s"));
  }
  if (record_.has_output_schema && !record_.outcome && !Tree::accept(record_.tally.final_message)) {
    record_.Warn("the final message is not JSON, so it does not follow the output schema");
  }
}

Task<absl::Status> RunDriver::StartOrRejoin(Workbench& bench) {
  const Sink<ExecEvent> reader = std::bind_front(&RunDriver::Hear, this);
  absl::StatusOr<ExecInfo> agent;
  if (beginning_) {
    CO_ASSIGN_OR_RETURN(std::optional<Command> command,
                        co_await InHousekeepingTime(bench, Prepare(bench)));
    if (!command) co_return absl::OkStatus();
    agent = co_await bench.Execute(*std::move(command), reader);
  } else {
    agent = co_await bench.Follow(record_.key, record_.timeout, reader);
    if (ReasonOf(agent.status()) == Reason::kExecNotFound) {
      co_return Error(Reason::kShuttingDown,
                      record_.state == RunState::kPreparing
                          ? "the daemon stopped before the agent had started; start another run"
                          : "the daemon was down for so long that the agent's end is not known");
    }
  }
  CO_RETURN_IF_ERROR(agent);
  lines_.End();
  ReadLines();
  Judge(*agent);
  co_return absl::OkStatus();
}

// Yields nothing if the run has ended.
Task<absl::StatusOr<std::optional<Command>>> RunDriver::Prepare(Workbench& bench) {
  AgentPlan& plan = beginning_->plan;
  CO_ASSIGN_OR_RETURN(Survey survey, co_await SurveyWorkspace(bench, record_, plan));
  // A program that is one of the agent's files, or is named by a template, cannot be looked for.
  if (!survey.has_program && plan.agent.backend->traits().id != "custom") {
    EndForMissingProgram("");
    co_return std::nullopt;
  }
  survey.site.conversation_id = beginning_->conversation_id;
  CO_RETURN_IF_ERROR(plan.Omit(plan.agent.backend->LackingAt(plan.task.description, survey.site)));
  for (const std::string& warning : plan.warnings) record_.Warn(warning);
  CO_ASSIGN_OR_RETURN(AgentLaunch launch, plan.LaunchAt(survey.site, survey.path));

  if (!plan.task.skip_diff) CO_RETURN_IF_ERROR(co_await NoteBaseline(bench, survey.has_git));
  CO_RETURN_IF_ERROR(co_await bench.MakeDirectory(survey.site.home));
  CO_ASSIGN_OR_RETURN(
      const std::vector<AgentFile> files,
      co_await StageFiles(bench, record_, survey.site.home, std::move(launch.files)));
  CO_RETURN_IF_ERROR(co_await parts_.store.Commit(run_.Stored()));
  for (const AgentFile& file : files) {
    const std::optional<uint32_t> mode = file.executable ? std::optional(0755U) : std::nullopt;
    CO_RETURN_IF_ERROR(co_await bench.Write(file.path, file.content, mode));
  }
  co_return Command{.id = record_.key,
                    .argv = std::move(launch.command.argv),
                    .working_directory = record_.directory,
                    .environment = std::move(launch.command.environment),
                    .timeout = record_.timeout,
                    .input = std::move(launch.command.input)};
}

Task<absl::Status> RunDriver::NoteBaseline(Workbench& bench, bool has_git) {
  if (!has_git) {
    record_.Warn("there will be no diff, since the sandbox has no git in PATH");
    co_return absl::OkStatus();
  }
  CO_ASSIGN_OR_RETURN(const std::string tree, co_await StoreBaseline(bench, record_));
  if (record_.origin_tree.empty()) record_.origin_tree = tree;
  record_.base_tree = beginning_->plan.task.cumulative_diff ? record_.origin_tree : tree;
  co_return absl::OkStatus();
}

Task<absl::Status> RunDriver::Hear(ExecEvent event) {
  if (auto* const output = std::get_if<Output>(&event)) {
    if (output->dropped_bytes > 0) {
      record_.Warn("some of the agent's output was lost, so usage and refusals may be incomplete");
    }
    lines_.Add(std::move(*output));
    ReadLines();
    co_await Yield();
  } else if (record_.state == RunState::kPreparing) {
    record_.agent_started = true;
    co_await Reach(RunState::kRunning);
  }
  co_return absl::OkStatus();
}

void RunDriver::ReadLines() {
  while (const std::optional<EventLine> line = lines_.Next()) {
    for (const AgentEvent& event : line->events) transcript_.Add(event);
  }
}

void RunDriver::Judge(const ExecInfo& agent) {
  const ExecResult& result = *agent.result;
  const std::string complaint = transcript_.Complaint();
  const bool prints_events = record_.dialect.format != EventFormat::kText;
  if (result.start_failure == StartFailure::kNotFound) {
    EndForMissingProgram("");
    return;
  }
  record_.exit_code = ShellStatus(result);
  if (record_.exit_code == kNoSuchProgram && prints_events && agent.stdout_bytes == 0) {
    EndForMissingProgram(complaint);
  } else if (result.outcome == Outcome::kTimedOut) {
    record_.End(RunOutcome::kTimedOut,
                absl::StrCat("the agent timed out after ", FormatDuration(record_.timeout),
                             complaint.empty() ? "" : "; it last said: ", complaint));
  } else if (record_.exit_code != 0 || transcript_.gave_up()) {
    const AgentBackend* const builtin = BuiltinAgentWith(record_.dialect.format);
    const std::string meaning = builtin != nullptr && result.outcome == Outcome::kExited
                                    ? builtin->ExplainExit(result.exit_code)
                                    : "";
    record_.End(
        RunOutcome::kAgentFailed,
        absl::StrCat("the agent ", record_.exit_code == 0 ? "gave up" : DescribeOutcome(result),
                     meaning.empty() ? "" : absl::StrCat(" (", meaning, ")"),
                     complaint.empty() ? "" : ": ", complaint));
  }
}

// With a `detail`, it is something that the program needs, such as Node.
void RunDriver::EndForMissingProgram(std::string_view detail) {
  const std::string program = Quoted(record_.program);
  record_.End(RunOutcome::kProgramMissing,
              absl::StrCat(detail.empty() ? "the sandbox has no program " + program
                                          : absl::StrCat("the sandbox lacks what ", program,
                                                         " needs (", detail, ")"),
                           beginning_ ? "; " + beginning_->plan.agent.InstallHint() : ""));
}

Task<absl::Status> RunDriver::Collect(Workbench& bench) {
  // A diff with sandboxd's own files in it would be wrong, so then there is none.
  CO_RETURN_IF_ERROR(co_await TakeBackFiles(bench, record_));
  if (record_.directory.empty() || record_.outcome == RunOutcome::kProgramMissing) {
    co_return absl::OkStatus();
  }
  absl::Status status;
  if (!record_.base_tree.empty()) status = co_await CollectDiff(bench, record_);
  status.Update(co_await CollectArtifacts(bench, record_));
  co_return status;
}

Task<> RunDriver::Verify(Workbench& bench) {
  Verifier verifier(parts_, trail_, bench, run_);
  if (!record_.outcome) {
    const auto verified =
        co_await Until(run_.UntilCancelled(), bench.use().UnlessEnded(verifier.Verify()));
    if (!verified) record_.End(RunOutcome::kCancelled, "the run was cancelled");
    if (verified && !verified->ok()) record_.Fail(*verified);
    record_.End(RunOutcome::kSucceeded);
    co_await Reach(RunState::kVerifying);
  }
  co_await verifier.GiveNetworkBack();
}

Task<> RunDriver::Reach(RunState state) {
  record_.state = state;
  run_.changed.NotifyAll();
  co_await parts_.store.CommitEventually(run_.Stored());
}

void RunDriver::RecordEnd() const {
  const AgentUsage& usage = record_.tally.usage;
  Details details = {{"run_id", record_.id},
                     {"end", std::string(kOutcomeNames[static_cast<size_t>(*record_.outcome) - 1])},
                     {"input_tokens", static_cast<int64_t>(usage.input_tokens)},
                     {"output_tokens", static_cast<int64_t>(usage.output_tokens)}};
  if (record_.verification) details.emplace_back("verified", record_.verification->passed);
  if (record_.diff) {
    details.emplace_back("diff_bytes", static_cast<int64_t>(record_.diff->size));
    if (!record_.diff->sha256.empty()) details.emplace_back("diff_sha256", record_.diff->sha256);
  }
  parts_.audit.Note({.action = "agent.end",
                     .caller = record_.caller.name,
                     .tenant = record_.caller.tenant,
                     .sandbox = facts_ ? &*facts_ : nullptr,
                     .outcome = record_.outcome == RunOutcome::kSucceeded ? kSucceeded : kFailed,
                     .details = std::move(details)});
}

}  // namespace sandboxd

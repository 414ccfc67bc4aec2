#include "daemon/agents/runs/agent_runs.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/agents/runs/verifier.h"
#include "daemon/core/error.h"
#include "daemon/core/random_id.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

constexpr size_t kRunsKeptOfSandbox = 32;
constexpr std::chrono::minutes kOrphanSearchPeriod{1};
constexpr std::chrono::seconds kWaitForKeptFile{30};

Document KeyOf(const RunHandle& run) { return {.kind = kAgentRunDocument, .key = run->record.key}; }

std::vector<SecretBinding> OnlyNamed(std::vector<SecretBinding> secrets,
                                     const std::vector<std::string>& names) {
  std::erase_if(secrets, [&](const SecretBinding& each) {
    return std::ranges::count(names, each.name) == 0;
  });
  return secrets;
}

// The bounds of any command hold for an agent's.
absl::Status CheckLaunch(const AgentPlan& plan) {
  ASSIGN_OR_RETURN(const AgentLaunch launch, plan.LaunchAt({}, ""));
  RETURN_IF_ERROR(CheckData("the agent's stdin", launch.command.input));
  return CheckArgumentsAndEnvironment("the agent's command", launch.command.argv,
                                      "the agent's environment", launch.command.environment);
}

Task<absl::Status> PassLines(LineReader* lines, const Sink<EventLine>* reader) {
  while (std::optional<EventLine> line = lines->Next()) {
    CO_RETURN_IF_ERROR(co_await (*reader)(*std::move(line)));
  }
  co_return absl::OkStatus();
}

Task<absl::Status> PassOutput(LineReader* lines, const Sink<EventLine>* reader, ExecEvent event) {
  if (auto* const output = std::get_if<Output>(&event)) lines->Add(std::move(*output));
  return PassLines(lines, reader);
}

}  // namespace

absl::Status AgentRuns::Recover() {
  std::vector<RunHandle> all;
  for (const Document& document : parts_.store.TakeDocuments(kAgentRunDocument)) {
    ASSIGN_OR_RETURN(all.emplace_back(std::make_shared<AgentRun>())->record,
                     ReadRunDocument(document));
  }
  std::ranges::sort(all, {}, [](const RunHandle& run) { return run->record.start_time; });
  for (const RunHandle& run : all) {
    runs_[run->record.sandbox_id].push_back(run);
    if (!run->finished()) tasks_.Spawn(Drive(run, std::nullopt));
  }
  tasks_.Spawn(ForgetOrphans());
  return absl::OkStatus();
}

absl::StatusOr<AgentPlan> AgentRuns::Plan(const Caller& caller, AgentTask task,
                                          const std::vector<std::string>& asked) const {
  const std::vector<SecretBinding> all = parts_.secrets.List(caller.tenant);
  // One that the caller has asked for comes before the tenant's others.
  absl::StatusOr<AgentPlan> plan =
      PlanAgent(*settings_, caller.tenant, task, OnlyNamed(all, asked), "the sandbox");
  if (!plan.ok() || plan->secret.empty()) {
    plan = PlanAgent(*settings_, caller.tenant, std::move(task), all, "the tenant");
  }
  if (plan.ok()) RETURN_IF_ERROR(CheckLaunch(*plan));
  return plan;
}

Task<absl::StatusOr<RunHandle>> AgentRuns::Start(const Caller& caller, std::string which,
                                                 RequestKey request, AgentTask task) {
  CO_ASSIGN_OR_RETURN(const SandboxView sandbox, co_await parts_.sandboxes.Get(caller, which));
  const std::string sandbox_id = sandbox->record.id;
  RunHandle run = Lookup(sandbox_id, request.id);
  if (run && run->record.fingerprint != request.fingerprint) {
    co_return Error(Reason::kRequestIdReused, "request_id ", Quoted(request.id),
                    " was already used for a different task; give each its own id");
  }
  if (!run) {
    CO_RETURN_IF_ERROR(parts_.sandboxes.Use(caller, sandbox_id, Activity::kAtStart));
    RunBeginning beginning;
    CO_ASSIGN_OR_RETURN(beginning.plan, PlanIn(sandbox->record, std::move(task)));
    const AgentTask& planned = beginning.plan.task;
    run = std::make_shared<AgentRun>();
    const std::string key = RandomId("ag-");
    run->record = {.id = request.id.empty() ? key : request.id,
                   .fingerprint = request.fingerprint,
                   .key = key,
                   .sandbox_id = sandbox_id,
                   .caller = caller,
                   .agent_id = planned.agent_id,
                   .name = planned.description.name,
                   .program = Abridged(planned.program, 256),
                   .dialect = {.format = beginning.plan.agent.backend->traits().format},
                   .timeout = planned.timeout,
                   .aftermath = planned.aftermath,
                   .has_output_schema = !planned.description.output_schema.empty(),
                   .start_time = Now()};
    for (const std::string& warning : beginning.plan.warnings) run->record.Warn(warning);
    CO_RETURN_IF_ERROR(Continue(sandbox->record, run->record, beginning));
    CO_RETURN_IF_ERROR(Audit(run->record, beginning.plan, sandbox->facts));
    runs_[sandbox_id].push_back(run);
    tasks_.Spawn(Begin(run, std::move(beginning)));
  }
  co_await run->UntilPast(RunState::kPreparing);
  // One whose agent never ran is as good as finished.
  if (!run->record.agent_started) co_await run->UntilPast(RunState::kVerifying);
  co_return run;
}

Task<absl::StatusOr<std::vector<RunHandle>>> AgentRuns::List(const Caller& caller,
                                                             std::string which) {
  CO_ASSIGN_OR_RETURN(const SandboxView sandbox, co_await parts_.sandboxes.Get(caller, which));
  const auto found = runs_.find(sandbox->record.id);
  co_return found == runs_.end() ? std::vector<RunHandle>() : found->second;
}

Task<absl::StatusOr<RunHandle>> AgentRuns::Find(const Caller& caller, std::string which,
                                                std::string id) {
  CO_ASSIGN_OR_RETURN(const SandboxView sandbox, co_await parts_.sandboxes.Get(caller, which));
  if (RunHandle run = Lookup(sandbox->record.id, id)) co_return run;
  co_return Error(Reason::kAgentRunNotFound, "the sandbox has no agent run ", Quoted(id));
}

Task<absl::StatusOr<RunHandle>> AgentRuns::Cancel(const Caller& caller, std::string which,
                                                  std::string id) {
  CO_ASSIGN_OR_RETURN(const SandboxView sandbox, co_await parts_.sandboxes.Get(caller, which));
  CO_ASSIGN_OR_RETURN(const RunHandle run, co_await Find(caller, sandbox->record.id, id));
  if (run->finished()) co_return run;
  if (sandbox->running() && sandbox->record.pause == Pause::kAsked)
    co_return sandbox->PausedError();
  // A recovered run cannot end before its sandbox is back.
  const absl::Status reached =
      parts_.sandboxes.Use(caller, sandbox->record.id, Activity::kNone).status();
  if (IsOutOfReach(reached)) co_return reached;
  if (!std::exchange(run->record.cancelled, true)) {
    parts_.audit.Note({.action = "agent.cancel",
                       .caller = caller.name,
                       .tenant = caller.tenant,
                       .sandbox = &sandbox->facts,
                       .details = {{"run_id", id}}});
    run->changed.NotifyAll();
  }
  co_await run->UntilPast(RunState::kVerifying);
  co_return run;
}

Task<absl::Status> AgentRuns::ReadOutput(const Caller& caller, const AgentRun& run,
                                         OutputOffsets from, Sink<EventLine> reader) {
  const RunRecord& record = run.record;
  if (!record.agent_started) co_return absl::OkStatus();
  const absl::StatusOr<SandboxUse> use = parts_.sandboxes.Use(caller, record.sandbox_id);
  absl::Status status = use.status();
  LineReader lines(record.dialect, from);
  if (use.ok()) {
    const Sink<ExecEvent> pass = std::bind_front(PassOutput, &lines, &reader);
    status = (co_await use->UnlessEnded(use->processes().Attach(record.key, from, pass))).status();
  }
  if (status.ok()) {
    lines.End();
    co_return co_await PassLines(&lines, &reader);
  }
  const std::optional<Reason> reason = ReasonOf(status);
  if (reason != Reason::kExecNotFound && reason != Reason::kSandboxEnded &&
      reason != Reason::kSandboxNotFound) {
    co_return status;
  }
  EventLine lost = {.before = lines.position(), .after = lines.position()};
  lost.events.emplace_back(AgentError{"the agent's further output is no longer kept"});
  co_return co_await reader(std::move(lost));
}

Task<MaybeFile> AgentRuns::Fetch(const Caller& caller, const AgentRun& run, const KeptFile& file,
                                 std::string path) {
  const absl::StatusOr<SandboxUse> use = parts_.sandboxes.Use(caller, run.record.sandbox_id);
  if (file.sha256.empty() || !use.ok()) co_return std::nullopt;
  auto read = co_await WithTimeout(kWaitForKeptFile, ReadWhole(*use, std::move(path), file.size));
  if (!read || !read->ok() || !**read || Sha256Of(***read) != file.sha256) co_return std::nullopt;
  co_return **std::move(read);
}

RunHandle AgentRuns::Lookup(const std::string& sandbox_id, const std::string& id) const {
  const auto found = runs_.find(sandbox_id);
  if (found == runs_.end()) return nullptr;
  for (const RunHandle& run : found->second) {
    if (run->record.id == id) return run;
  }
  return nullptr;
}

absl::StatusOr<AgentPlan> AgentRuns::PlanIn(const SandboxRecord& sandbox, AgentTask task) const {
  ASSIGN_OR_RETURN(const RegisteredBackend* const backend,
                   parts_.registry.FindAvailable(sandbox.backend));
  RETURN_IF_ERROR(Need(Capability::kRealProcesses, "an agent", backend->name, backend->offer));
  const auto granted = OnlyNamed(parts_.secrets.List(sandbox.tenant), sandbox.secrets);
  ASSIGN_OR_RETURN(AgentPlan plan,
                   PlanAgent(*settings_, sandbox.tenant, std::move(task), granted, "the sandbox"));
  plan.PreferHostCopy(sandbox.spec.mounts);
  if (plan.secret.empty()) {
    // The caller has brought a key of its own.
    std::erase_if(plan.key,
                  [&](const auto& key) { return sandbox.spec.environment.contains(key.first); });
  }
  RETURN_IF_ERROR(CheckLaunch(plan));
  RETURN_IF_ERROR(CheckVerifiable(plan, backend->name, backend->offer));
  if (!plan.hosts.empty() && sandbox.spec.network.mode == NetworkMode::kNone) {
    plan.warnings.push_back("the sandbox has no network, so the agent cannot reach " +
                            plan.hosts.front());
  }
  return plan;
}

// Puts `record` after the sandbox's other runs, and ties it to the one that it continues.
absl::Status AgentRuns::Continue(const SandboxRecord& sandbox, RunRecord& record,
                                 RunBeginning& beginning) const {
  const auto found = runs_.find(record.sandbox_id);
  if (found != runs_.end()) {
    const RunRecord& last = found->second.back()->record;
    if (last.state != RunState::kFinished) {
      return Error(Reason::kAgentBusy, "the sandbox's agent run ", Quoted(last.id),
                   " has not finished; wait for it, cancel it, or use another sandbox");
    }
    record.start_time = std::max(record.start_time, last.start_time + Time::duration(1));
  }
  const AgentTask& task = beginning.plan.task;
  if (task.continue_run_id.empty()) return absl::OkStatus();
  const RunHandle run = Lookup(record.sandbox_id, task.continue_run_id);
  const std::string name = Quoted(task.continue_run_id);
  if (!run) return Error(Reason::kAgentRunNotFound, "the sandbox has no agent run ", name);
  const RunRecord& earlier = run->record;
  const AgentTraits& traits = beginning.plan.agent.backend->traits();
  if (earlier.agent_id != record.agent_id) {
    return Error(Reason::kInvalidArgument, "the run ", name, " was of the agent ",
                 Quoted(earlier.agent_id), ", so ", Quoted(record.agent_id), " cannot continue it");
  }
  std::string& directory = beginning.plan.task.working_directory;
  if (directory.empty()) directory = earlier.directory;
  const std::filesystem::path usual = sandbox.placement.working_directory;
  if ((usual / directory / "").lexically_normal() == usual / earlier.directory / "") {
    record.origin_tree = earlier.origin_tree;
  }
  if (task.cumulative_diff && record.origin_tree.empty()) {
    record.Warn(absl::StrCat("the diff covers only this run, since the run ", name,
                             " made none in this directory"));
  }
  if (!traits.features.contains(AgentFeature::kContinue)) return absl::OkStatus();
  beginning.conversation_id = earlier.tally.conversation_id;
  record.tally.conversation_id = beginning.conversation_id;
  if (beginning.conversation_id.empty() && traits.id != "custom") {
    return Error(Reason::kInvalidArgument, "the run ", name,
                 " ended before it had a conversation; start a new one");
  }
  if (!traits.counts_whole_conversation) return absl::OkStatus();
  for (const RunHandle& other : found->second) {
    const RunRecord& part = other->record;
    if (part.tally.conversation_id != beginning.conversation_id) continue;
    for (const auto count : kTokenCounts) {
      record.dialect.counted_before.*count =
          part.dialect.counted_before.*count + part.tally.usage.*count;
    }
  }
  return absl::OkStatus();
}

absl::Status AgentRuns::Audit(const RunRecord& record, const AgentPlan& plan,
                              const SandboxFacts& facts) const {
  Details details = {{"run_id", record.id},
                     {"exec_id", record.key},
                     {"agent", record.agent_id},
                     {"timeout", FormatDuration(record.timeout)},
                     {"prompt_sha256", Sha256Of(plan.task.prompt)}};
  const auto add = [&](const char* name, const std::string& text) {
    if (!text.empty()) details.emplace_back(name, text);
  };
  add("name", record.name);
  add("model", plan.task.description.model);
  add("secret", plan.secret);
  add("continues", plan.task.continue_run_id);
  return parts_.audit
      .Require({.action = "agent.run",
                .caller = record.caller.name,
                .tenant = record.caller.tenant,
                .sandbox = &facts,
                .details = std::move(details)})
      .status();
}

Task<> AgentRuns::Begin(RunHandle run, RunBeginning beginning) {
  Change change = run->Stored();
  std::vector<RunHandle>& siblings = runs_[run->record.sandbox_id];
  if (siblings.size() > kRunsKeptOfSandbox) {
    change.erase_documents.push_back(KeyOf(siblings.front()));
    siblings.erase(siblings.begin());
  }
  // If this fails, so does the store before the agent's start.
  co_await parts_.store.CommitEventually(std::move(change));
  co_await Drive(std::move(run), std::move(beginning));
}

Task<> AgentRuns::Drive(RunHandle run, std::optional<RunBeginning> beginning) {
  RunDriver driver(parts_, trail_, *run, std::move(beginning));
  co_await driver.Drive();
}

// Forgets the runs of sandboxes that are no longer listed.
Task<> AgentRuns::ForgetOrphans() {
  while (true) {
    std::string last;
    for (auto next = runs_.begin(); next != runs_.end(); next = runs_.upper_bound(last)) {
      last = next->first;
      const AgentRun& newest = *next->second.back();
      const absl::Status found =
          parts_.sandboxes.Use(newest.record.caller, last, Activity::kNone).status();
      if (!newest.finished() || ReasonOf(found) != Reason::kSandboxNotFound) continue;
      Change change;
      for (const RunHandle& run : next->second) change.erase_documents.push_back(KeyOf(run));
      runs_.erase(next);
      co_await parts_.store.CommitEventually(std::move(change));
    }
    co_await Sleep(kOrphanSearchPeriod);
  }
}

}  // namespace sandboxd

#include "backends/guest/program/command_calls.h"

#include <utility>

#include "backends/guest/program/keeper_tree.h"
#include "backends/system/kernel_gaps.h"
#include "base/text.h"

namespace sandboxd {
namespace {

// For all commands together. Beyond the budget, only what a reader is yet to take or may have lost
// in flight is kept; beyond the ceiling, only the first.
constexpr uint64_t kOutputBudgetBytes = uint64_t{128} << 20U;
constexpr uint64_t kOutputCeilingBytes = uint64_t{512} << 20U;
constexpr uint64_t kLikelyInFlightBytes = uint64_t{8} << 20U;
constexpr uint64_t kNeverTrimmedBytes = Retention().tail_bytes;
constexpr size_t kMaxPageBytes = size_t{1} << 20U;

// The task holds the command, whose background children may outlive its record.
Task<> Run(std::shared_ptr<Execution> execution, SpawnPlan plan,
           Result<std::unique_ptr<ProcessTree>> tree) {
  co_await execution->Run(std::move(plan), std::move(tree));
}

}  // namespace

CommandCalls::CommandCalls(const GuestConfig& config, const Defaults& defaults, Reaper& reaper,
                           uint64_t memory_bytes)
    : config_(config),
      defaults_(defaults),
      reaper_(reaper),
      cgroups_(config, reaper),
      shared_{.on_output = [this] { KeepOutputWithinBudget(); },
              .on_finished = [this](const Execution& execution) { OnFinished(execution); }} {
  if (config.cgroups == CgroupVersion::kNone && RunsOnGvisor())
    marks_.emplace(reaper, memory_bytes);
}

void CommandCalls::Prepare() {
  // An unused tree leaves its cgroup as a spare.
  if (started_ == 0 && config_.cgroups != CgroupVersion::kNone) static_cast<void>(cgroups_.Make());
}

Task<Result<ExecInfo>> CommandCalls::Serve(StartCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const auto execution, StartOrJoin(std::move(call.command)));
  if (call.attach) co_return co_await execution->Stream({}, stream);
  co_await execution->AwaitLaunched();
  co_return execution->Describe();
}

Task<Result<ExecInfo>> CommandCalls::Serve(AttachCall call, CallStream& stream) {
  CO_ASSIGN_OR_RETURN(const auto execution, Find(call.id));
  co_return co_await execution->Stream(call.from, stream);
}

Task<Result<uint64_t>> CommandCalls::Serve(WriteInputCall call) {
  CO_ASSIGN_OR_RETURN(const auto execution, Find(call.id));
  co_return co_await execution->input().Accept(std::move(call.input));
}

Task<Result<>> CommandCalls::Serve(ResizeCall call) {
  CO_ASSIGN_OR_RETURN(const auto execution, Find(call.id));
  co_return execution->Resize(call.size);
}

Task<Result<>> CommandCalls::Serve(SignalCall call) {
  CO_ASSIGN_OR_RETURN(const auto execution, Find(call.id));
  co_return co_await execution->Signal(call.options);
}

Task<Result<ExecInfo>> CommandCalls::Serve(WaitCall call) {
  CO_ASSIGN_OR_RETURN(const auto execution, Find(call.id));
  if (call.timeout) {
    co_await WithTimeout(*call.timeout, execution->AwaitFinished());
  } else {
    co_await execution->AwaitFinished();
  }
  co_return execution->Describe();
}

Task<Result<ExecPage>> CommandCalls::Serve(ListExecsCall call) {
  ExecPage page;
  uint64_t last = 0;
  size_t bytes = 0;
  for (auto next = by_number_.upper_bound(call.query.after); next != by_number_.end(); ++next) {
    const auto& [number, execution] = *next;
    if (call.query.running_only && execution->finished()) continue;
    if (page.execs.size() >= call.query.limit || bytes >= kMaxPageBytes) {
      page.next = last;
      break;
    }
    page.execs.push_back(execution->Describe());
    bytes += Encode(page.execs.back()).size();
    last = number;
  }
  co_return page;
}

Result<std::shared_ptr<Execution>> CommandCalls::Find(const std::string& id) const {
  const auto found = numbers_.find(id);
  if (found == numbers_.end()) {
    return Failure{Reason::kExecNotFound, "the sandbox has no command " + Quoted(id) +
                                              "; a finished one is kept for 10 minutes"};
  }
  return by_number_.at(found->second);
}

Result<std::shared_ptr<Execution>> CommandCalls::StartOrJoin(Command command) {
  if (auto known = Find(command.id); known.ok()) {
    if ((*known)->fingerprint() == command.fingerprint) return known;
    return Failure{Reason::kRequestIdReused,
                   "the request id " + Quoted(command.id) + " was used for another command"};
  }
  if (command.argv.empty()) return Failure{Reason::kInvalidArgument, "argv is empty"};
  if (by_number_.size() - finished_.size() >= config_.max_commands) {
    return Failure{Reason::kLimitReached,
                   "the sandbox already runs " + std::to_string(config_.max_commands) +
                       " commands; wait for one, or raise limits.commands_per_sandbox"};
  }
  SpawnPlan plan = {
      .working_directory = defaults_.Absolute(command.working_directory),
      .has_input = command.keep_input_open || !command.input.empty(),
      .terminal = command.terminal,
      .confine = config_.confine_commands,
      .deny_clone3 = config_.cgroups == CgroupVersion::kV2,
  };
  ASSIGN_OR_RETURN(plan.account, defaults_.AccountFor(command.user));
  plan.environment = defaults_.EnvironmentFor(command, plan.account);

  auto execution = std::make_shared<Execution>(command, shared_);
  plan.argv = WithScriptInPieces(std::move(command.argv));
  by_number_[++started_] = execution;
  numbers_[command.id] = started_;
  runs_.Spawn(Run(execution, std::move(plan), MakeTree()));
  if (tidying_.empty()) tidying_.Spawn(Tidy());
  return execution;
}

Result<std::unique_ptr<ProcessTree>> CommandCalls::MakeTree() {
  if (marks_) return marks_->Make();
  if (has_keepers()) return MakeKeeperTree(reaper_);
  return cgroups_.Make();
}

void CommandCalls::OnFinished(const Execution& execution) {
  finished_.push_back({numbers_.at(execution.id()), std::chrono::steady_clock::now()});
  if (finished_.size() > kMaxFinishedCommands) ForgetOldest();
}

void CommandCalls::ForgetOldest() {
  const auto oldest = by_number_.extract(finished_.front().number);
  numbers_.erase(oldest.mapped()->id());
  oldest.mapped()->ShedOutput(0);
  finished_.pop_front();
}

void CommandCalls::KeepOutputWithinBudget() {
  if (shared_.kept_output_bytes > kNeverTrimmedBytes) output_grew_.NotifyAll();
  ShedOutputAbove(kOutputBudgetBytes, kLikelyInFlightBytes);
  ShedOutputAbove(kOutputCeilingBytes, 0);
}

void CommandCalls::ShedOutputAbove(uint64_t limit, uint64_t history_bytes) {
  if (shared_.kept_output_bytes <= limit) return;
  const auto shed = [&](Execution& execution) {
    if (shared_.kept_output_bytes > limit / 4 * 3) execution.ShedOutput(history_bytes);
  };
  for (const Finished& finished : finished_) shed(*by_number_.at(finished.number));
  for (const auto& [number, execution] : by_number_) shed(*execution);
}

Task<> CommandCalls::Tidy() {
  while (!by_number_.empty()) {
    // A host has thousands of idle guests, so none wakes before something can be due.
    if (shared_.kept_output_bytes <= kNeverTrimmedBytes) {
      const auto now = std::chrono::steady_clock::now();
      const auto oldest = finished_.empty() ? now : finished_.front().time;
      co_await WithTimeout(oldest + kFinishedCommandLifetime - now, NextNotification(output_grew_));
    }
    co_await Sleep(std::chrono::seconds(30));
    const auto expired = std::chrono::steady_clock::now() - kFinishedCommandLifetime;
    while (!finished_.empty() && finished_.front().time < expired) ForgetOldest();
    for (const auto& [number, execution] : by_number_) execution->TrimOutput();
  }
}

}  // namespace sandboxd

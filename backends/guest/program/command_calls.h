#ifndef BACKENDS_GUEST_PROGRAM_COMMAND_CALLS_H_
#define BACKENDS_GUEST_PROGRAM_COMMAND_CALLS_H_

#include <chrono>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backends/guest/program/cgroup_tree.h"
#include "backends/guest/program/defaults.h"
#include "backends/guest/program/execution.h"
#include "backends/guest/program/marked_tree.h"
#include "backends/guest/program/reaper.h"
#include "backends/guest/protocol/calls.h"
#include "backends/guest/protocol/guest_config.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/task.h"
#include "base/async/task_group.h"

namespace sandboxd {

// Serves the calls on commands, and bounds how many are kept and how much of their output.
class CommandCalls {
 public:
  // `memory_bytes` is as for MarkedTrees.
  CommandCalls(const GuestConfig& config, const Defaults& defaults, Reaper& reaper,
               uint64_t memory_bytes);

  // Whether the guest's children are keepers, and not the commands themselves.
  bool has_keepers() const { return config_.cgroups == CgroupVersion::kNone && !marks_; }

  // Does ahead of time what the first command would have to wait for.
  void Prepare();

  Task<Result<ExecInfo>> Serve(StartCall call, CallStream& stream);
  Task<Result<ExecInfo>> Serve(AttachCall call, CallStream& stream);
  Task<Result<uint64_t>> Serve(WriteInputCall call);
  Task<Result<>> Serve(ResizeCall call);
  Task<Result<>> Serve(SignalCall call);
  Task<Result<ExecInfo>> Serve(WaitCall call);
  Task<Result<ExecPage>> Serve(ListExecsCall call);

 private:
  struct Finished {
    uint64_t number = 0;
    std::chrono::steady_clock::time_point time;
  };

  Result<std::shared_ptr<Execution>> Find(const std::string& id) const;
  Result<std::shared_ptr<Execution>> StartOrJoin(Command command);
  Result<std::unique_ptr<ProcessTree>> MakeTree();
  void OnFinished(const Execution& execution);
  void ForgetOldest();
  void KeepOutputWithinBudget();
  void ShedOutputAbove(uint64_t limit, uint64_t history_bytes);
  Task<> Tidy();

  const GuestConfig& config_;
  const Defaults& defaults_;
  Reaper& reaper_;
  CgroupTrees cgroups_;
  std::optional<MarkedTrees> marks_;  // On gVisor.
  Execution::Shared shared_;

  uint64_t started_ = 0;
  std::map<uint64_t, std::shared_ptr<Execution>> by_number_;
  std::map<std::string, uint64_t> numbers_;
  std::list<Finished> finished_;  // Oldest first.

  Condition output_grew_;  // So far that trimming may free some.
  TaskGroup runs_;
  TaskGroup tidying_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_COMMAND_CALLS_H_

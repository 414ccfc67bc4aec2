#ifndef BACKENDS_GUEST_PROGRAM_EXECUTION_H_
#define BACKENDS_GUEST_PROGRAM_EXECUTION_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "backends/guest/program/input_queue.h"
#include "backends/guest/program/output_log.h"
#include "backends/guest/program/process_tree.h"
#include "backends/guest/program/spawn.h"
#include "backends/guest/protocol/multiplexer.h"
#include "backends/system/result.h"
#include "base/async/condition.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "daemon/core/exec_values.h"

namespace sandboxd {

// One command, from its fork until it is forgotten.
class Execution {
 public:
  // What it shares with the other commands of its sandbox.
  struct Shared {
    uint64_t kept_output_bytes = 0;
    std::function<void()> on_output;
    std::function<void(Execution&)> on_finished;
  };

  Execution(Command& command, Shared& shared);

  // Returns once the command has finished and its last background child has gone.
  Task<> Run(SpawnPlan plan, Result<std::unique_ptr<ProcessTree>> tree);

  uint64_t fingerprint() const { return fingerprint_; }
  bool finished() const { return info_.result.has_value(); }
  const std::string& id() const { return info_.id; }
  ExecInfo Describe() const;

  Task<> AwaitLaunched();
  Task<> AwaitFinished();

  // Sends the command and then its output as items, and returns it once it has finished.
  Task<Result<ExecInfo>> Stream(OutputOffsets from, CallStream& stream);

  InputQueue& input() { return input_; }
  Result<> Resize(TerminalSize size);
  Task<Result<>> Signal(SignalOptions options);

  void TrimOutput();
  void ShedOutput(uint64_t history_bytes);

 private:
  Task<> Supervise(SpawnPlan plan, Spawned spawned);
  Task<> Feed();
  // Reads `source` into `log`, and after the command has finished into nothing.
  Task<> Collect(Pollable& source, OutputLog& log);
  void CollectRest(Pollable& source, OutputLog& log);
  void Keep(OutputLog& log, std::string_view data);
  Task<> KillAfterTimeout();
  Task<> KillTree();
  ExecResult Classify(int wait_status);
  void Finish(ExecResult result);

  Shared& shared_;
  uint64_t fingerprint_;
  std::chrono::nanoseconds timeout_;
  ExecInfo info_;
  bool launched_ = false;
  bool exited_ = false;
  bool timed_out_ = false;
  bool killed_ = false;
  Condition changed_;

  std::unique_ptr<ProcessTree> tree_;    // Null once it is empty.
  std::unique_ptr<Pollable> input_end_;  // With a terminal, open until the command finishes.
  InputQueue input_;
  OutputLog stdout_;
  OutputLog stderr_;
};

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_EXECUTION_H_

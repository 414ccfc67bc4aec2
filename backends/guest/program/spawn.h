// From a Command to a running process.

#ifndef BACKENDS_GUEST_PROGRAM_SPAWN_H_
#define BACKENDS_GUEST_PROGRAM_SPAWN_H_

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/guest/program/account.h"
#include "backends/guest/program/process_tree.h"
#include "backends/system/result.h"
#include "base/async/event_loop.h"
#include "base/async/task.h"
#include "daemon/core/exec_values.h"

namespace sandboxd {

struct SpawnPlan {
  std::vector<std::string> argv;
  Environment environment;
  std::string working_directory;
  Account account;
  bool has_input = false;
  std::optional<TerminalSize> terminal;
  bool confine = false;      // See GuestConfig::confine_commands.
  bool deny_clone3 = false;  // The guest's own filter allows it, for CLONE_INTO_CGROUP.
};

// The guest's ends of a new process's descriptors.
struct Spawned {
  std::unique_ptr<Pollable> input;  // Null if it has none.
  std::unique_ptr<Pollable> output;
  std::unique_ptr<Pollable> errors;  // Null with a terminal.
  std::unique_ptr<Pollable> report;  // For AwaitLaunch.
};

// Forks into `tree`. It does not wait for an exec that the workload could hold up.
Result<Spawned> Spawn(const SpawnPlan& plan, ProcessTree& tree);

struct Launch {
  pid_t pid = 0;  // Zero if the process died at once.
  std::optional<ExecResult> failure;
};

// Returns once the process has executed its program, or has given up.
Task<Launch> AwaitLaunch(const SpawnPlan& plan, std::unique_ptr<Pollable> report);

ExecResult FailedToStart(StartFailure why, std::string message);

Result<> SetTerminalSize(int terminal, TerminalSize size);

}  // namespace sandboxd

#endif  // BACKENDS_GUEST_PROGRAM_SPAWN_H_

#ifndef DAEMON_CORE_PROCESSES_H_
#define DAEMON_CORE_PROCESSES_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/core/exec_values.h"
#include "daemon/core/stream.h"

namespace sandboxd {

// What a reader of a command gets: the command once, then its output.
using ExecEvent = std::variant<ExecInfo, Output>;

// The commands of one sandbox, with the meaning and errors that exec.proto gives them. Arguments
// have been validated. Cancelling a call never stops a command.
class Processes {
 public:
  virtual ~Processes() = default;

  // Starts `command` with no reader, and returns once it runs or has failed to start.
  virtual Task<absl::StatusOr<ExecInfo>> Start(Command command) = 0;

  // Start and Attach in one step, so that no output can be dropped between them.
  virtual Task<absl::StatusOr<ExecInfo>> StartAttached(Command command, Sink<ExecEvent> reader) = 0;

  // Returns the finished command once `reader` has taken all of its output.
  virtual Task<absl::StatusOr<ExecInfo>> Attach(std::string id, OutputOffsets from,
                                                Sink<ExecEvent> reader) = 0;

  // Returns how much input the command has been given in all.
  virtual Task<absl::StatusOr<uint64_t>> WriteInput(std::string id, Input input) = 0;

  virtual Task<absl::Status> Resize(std::string id, TerminalSize size) = 0;
  virtual Task<absl::Status> Signal(std::string id, SignalOptions options) = 0;

  // Returns the command once it has finished or `timeout` has passed.
  virtual Task<absl::StatusOr<ExecInfo>> Wait(std::string id,
                                              std::optional<std::chrono::nanoseconds> timeout) = 0;

  virtual Task<absl::StatusOr<ExecPage>> List(ExecQuery query) = 0;
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_PROCESSES_H_

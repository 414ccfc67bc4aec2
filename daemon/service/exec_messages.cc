#include "daemon/service/exec_messages.h"

#include <iterator>
#include <limits>
#include <utility>
#include <variant>

#include "base/status_macros.h"
#include "base/text.h"
#include "daemon/core/random_id.h"
#include "daemon/service/messages.h"
#include "daemon/service/validation.h"

namespace sandboxd {
namespace {

static_assert(Same(Outcome::kExited, v1::OUTCOME_EXITED));
static_assert(Same(Outcome::kSignaled, v1::OUTCOME_SIGNALED));
static_assert(Same(Outcome::kTimedOut, v1::OUTCOME_TIMED_OUT));
static_assert(Same(Outcome::kOutOfMemory, v1::OUTCOME_OUT_OF_MEMORY));
static_assert(Same(Outcome::kFailedToStart, v1::OUTCOME_FAILED_TO_START));
static_assert(Same(StartFailure::kNone, v1::START_FAILURE_UNSPECIFIED));
static_assert(Same(StartFailure::kNotFound, v1::START_FAILURE_NOT_FOUND));
static_assert(Same(StartFailure::kNotExecutable, v1::START_FAILURE_NOT_EXECUTABLE));
static_assert(Same(StartFailure::kBadDirectory, v1::START_FAILURE_BAD_DIRECTORY));
static_assert(Same(StartFailure::kNoResources, v1::START_FAILURE_NO_RESOURCES));
static_assert(Same(OutputStream::kStdout, v1::OUTPUT_STREAM_STDOUT));
static_assert(Same(OutputStream::kStderr, v1::OUTPUT_STREAM_STDERR));

// With this bound, a full page of commands fits in one message.
constexpr size_t kMaxResultMessageBytes = 512;

absl::Status ReadProgram(v1::Command& command, Command& read) {
  const bool is_script = !command.shell().empty();
  if (is_script == !command.argv().empty()) {
    return InvalidField("command", "must have exactly one of argv and shell, but has ",
                        is_script ? "both" : "neither");
  }
  if (is_script) {
    read.argv = {"/bin/sh", "-c", std::move(*command.mutable_shell())};
  } else {
    read.argv.assign(std::move_iterator(command.mutable_argv()->begin()),
                     std::move_iterator(command.mutable_argv()->end()));
  }
  if (read.argv[0].empty())
    return InvalidField("command.argv", "must start with a program, not an empty string");
  read.environment = {command.environment().begin(), command.environment().end()};
  return CheckArgumentsAndEnvironment(is_script ? "command.shell" : "command.argv", read.argv,
                                      "command.environment", read.environment);
}

void WriteResult(const ExecResult& result, v1::ExecResult& message) {
  message.set_outcome(static_cast<v1::Outcome>(result.outcome));
  message.set_exit_code(ShellStatus(result));
  if (result.outcome == Outcome::kSignaled) message.set_signal(result.signal);
  if (result.outcome == Outcome::kFailedToStart) {
    message.set_start_failure(static_cast<v1::StartFailure>(result.start_failure));
  }
  message.set_message(ToUtf8(result.message.substr(0, kMaxResultMessageBytes)));
}

}  // namespace

absl::StatusOr<Command> ReadCommand(const std::string& request_id, v1::Command& command) {
  RETURN_IF_ERROR(CheckRequestId(request_id));
  RETURN_IF_ERROR(CheckUser("command.user", command.user()));
  RETURN_IF_ERROR(CheckOptionalPath("command.working_directory", command.working_directory()));
  RETURN_IF_ERROR(CheckData("command.stdin", command.stdin()));
  Command read = {.id = request_id.empty() ? RandomId(kExecIdPrefix) : request_id,
                  .fingerprint = request_id.empty() ? 0 : Fingerprint(command),
                  .user = command.user(),
                  .working_directory = command.working_directory(),
                  .input = std::move(*command.mutable_stdin()),
                  .keep_input_open = command.open_stdin() || command.has_terminal()};
  RETURN_IF_ERROR(ReadProgram(command, read));
  ASSIGN_OR_RETURN(read.timeout, ReadDuration("command.timeout", command.timeout()));
  if (command.has_terminal()) {
    ASSIGN_OR_RETURN(read.terminal, ReadTerminalSize("command.terminal", command.terminal()));
  }
  return read;
}

absl::StatusOr<TerminalSize> ReadTerminalSize(std::string_view field,
                                              const v1::TerminalSize& size) {
  constexpr uint32_t kMost = std::numeric_limits<uint16_t>::max();
  if (size.rows() > kMost || size.columns() > kMost) {
    return InvalidField(field, "may have at most ", kMost, " rows and as many columns");
  }
  TerminalSize read;
  if (size.rows() != 0) read.rows = size.rows();
  if (size.columns() != 0) read.columns = size.columns();
  return read;
}

void WriteExec(const ExecInfo& info, v1::Exec& message) {
  message.set_id(ToUtf8(info.id));
  for (const std::string& argument : AbridgeArgv(info.argv)) message.add_argv(ToUtf8(argument));
  message.set_pid(info.pid);
  message.set_terminal(info.terminal);
  WriteTime(info.start_time, *message.mutable_start_time());
  message.set_stdout_bytes(info.stdout_bytes);
  message.set_stderr_bytes(info.stderr_bytes);
  message.set_stdin_bytes(info.stdin_bytes);
  if (!info.result) return;
  WriteTime(info.end_time, *message.mutable_end_time());
  WriteResult(*info.result, *message.mutable_result());
}

void WriteExecEvent(ExecEvent event, v1::ExecEvent& message) {
  auto* const output = std::get_if<Output>(&event);
  if (output == nullptr) {
    WriteExec(std::get<ExecInfo>(event), *message.mutable_started());
    return;
  }
  v1::Output& written = *message.mutable_output();
  written.set_stream(static_cast<v1::OutputStream>(output->stream));
  written.set_offset(output->offset);
  written.set_dropped_bytes(output->dropped_bytes);
  written.set_data(std::move(output->data));
}

}  // namespace sandboxd

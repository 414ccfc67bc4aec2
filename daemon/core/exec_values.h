// The values of commands. They need only the C++ library, because the guest shares them.
// exec.proto says what the fields mean; enums have its numbers.

#ifndef DAEMON_CORE_EXEC_VALUES_H_
#define DAEMON_CORE_EXEC_VALUES_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sandboxd {

inline constexpr size_t kMaxOutputChunkBytes = size_t{256} << 10U;
// For one argument, or one variable with its name. The kernel takes no more.
inline constexpr size_t kMaxArgumentBytes = (size_t{128} << 10U) - 1;
inline constexpr size_t kMaxListedArgvBytes = 1024;
inline constexpr size_t kMaxFinishedCommands = 4096;
inline constexpr std::chrono::minutes kFinishedCommandLifetime{10};

using Environment = std::map<std::string, std::string>;

struct TerminalSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
};

struct Command {
  // Starting an id that is known joins that command if the fingerprints agree, and is
  // kRequestIdReused if not.
  std::string id;
  uint64_t fingerprint = 0;
  // Never empty. A script has become {"/bin/sh", "-c", script}.
  std::vector<std::string> argv;
  std::string user;
  std::string working_directory;
  Environment environment;
  std::chrono::nanoseconds timeout{0};  // None if zero.
  std::string input;
  bool keep_input_open = false;
  std::optional<TerminalSize> terminal;
};

enum class Outcome : uint8_t {
  kExited = 1,
  kSignaled = 2,
  kTimedOut = 3,
  kOutOfMemory = 4,
  kFailedToStart = 5,
};

enum class StartFailure : uint8_t {
  kNone = 0,
  kNotFound = 1,
  kNotExecutable = 2,
  kBadDirectory = 3,
  kNoResources = 4,
};

struct ExecResult {
  Outcome outcome = Outcome::kExited;
  int32_t exit_code = 0;  // For kExited.
  int32_t signal = 0;     // For kSignaled.
  StartFailure start_failure = StartFailure::kNone;
  std::string message;
};

// The status that a shell would report. Zero only for a command that exited with zero.
int32_t ShellStatus(const ExecResult& result);

// `argv` as ExecInfo holds it: cut after kMaxListedArgvBytes, with "...".
std::vector<std::string> AbridgeArgv(const std::vector<std::string>& argv);

// Whether `argv` is sh, bash or dash, then options that end with one such as -c or -lc, and then
// only the script. That may be longer than kMaxArgumentBytes.
bool EndsWithScript(const std::vector<std::string>& argv);

// `argv` for execve. A script that is too long for one argument goes in several, which the shell
// joins again.
std::vector<std::string> WithScriptInPieces(std::vector<std::string> argv);

struct ExecInfo {
  std::string id;
  std::vector<std::string> argv;
  int32_t pid = 0;
  bool terminal = false;
  std::chrono::system_clock::time_point start_time;
  std::chrono::system_clock::time_point end_time;  // If there is a result.
  std::optional<ExecResult> result;
  uint64_t stdout_bytes = 0;
  uint64_t stderr_bytes = 0;
  uint64_t stdin_bytes = 0;
};

enum class OutputStream : uint8_t { kStdout = 1, kStderr = 2 };

struct Output {
  OutputStream stream = OutputStream::kStdout;
  uint64_t offset = 0;
  uint64_t dropped_bytes = 0;
  std::string data;
};

struct OutputOffsets {
  uint64_t stdout_offset = 0;
  uint64_t stderr_offset = 0;
};

struct Input {
  std::string data;
  bool close = false;
  std::optional<uint64_t> offset;
};

struct SignalOptions {
  int32_t signal = 0;
  bool whole_tree = false;
};

struct ExecQuery {
  bool running_only = false;
  uint32_t limit = 0;  // At least 1.
  uint64_t after = 0;  // The `next` of the page before.
};

struct ExecPage {
  std::vector<ExecInfo> execs;
  uint64_t next = 0;  // Zero on the last page.
};

}  // namespace sandboxd

#endif  // DAEMON_CORE_EXEC_VALUES_H_

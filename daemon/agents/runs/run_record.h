// What the daemon remembers of a run. agent.proto says what the fields mean; enums have its
// numbers. It holds no prompt, no variable and no file's contents.

#ifndef DAEMON_AGENTS_RUNS_RUN_RECORD_H_
#define DAEMON_AGENTS_RUNS_RUN_RECORD_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/agents/agent_values.h"
#include "daemon/agents/transcript.h"
#include "daemon/core/caller.h"
#include "daemon/store/records.h"

namespace sandboxd {

inline constexpr const char* kAgentRunDocument = "agent_run";

enum class RunState : uint8_t {
  kPreparing = 1,
  kRunning = 2,
  kCollecting = 3,
  kVerifying = 4,
  kFinished = 5,
};

enum class RunOutcome : uint8_t {
  kSucceeded = 1,
  kVerificationFailed = 2,
  kAgentFailed = 3,
  kTimedOut = 4,
  kCancelled = 5,
  kProgramMissing = 6,
  kError = 7,
};

// A generated file in the working directory, which is yet to be taken back.
struct PlacedFile {
  std::string path;
  FileMerge merge = FileMerge::kReplace;
  bool existed = false;
  std::string sha256;  // Of what was written.
};

// A file of the result, which stays in the sandbox.
struct KeptFile {
  std::string path;
  uint64_t size = 0;
  std::string sha256;  // Empty unless it is small enough to be sent with the result.
};

struct VerificationStep {
  std::string command;
  int32_t exit_code = 0;
  bool timed_out = false;
  std::string output;
  std::chrono::nanoseconds duration{0};
};

struct Verification {
  bool passed = false;
  bool forked = false;
  std::vector<VerificationStep> steps;
};

struct RunRecord {
  // The run's own folder in the sandbox.
  std::string folder() const { return state_folder + "/runs/" + key; }
  // Only the first end counts.
  void End(RunOutcome how, std::string why = "");
  void Fail(const absl::Status& cause);
  void Warn(std::string_view warning);

  std::string id;
  uint64_t fingerprint = 0;
  std::string key;  // Random. It is the id of the agent's command, and starts those of the others.
  std::string sandbox_id;
  Caller caller;
  std::string agent_id;
  std::string name;
  std::string program;
  Dialect dialect;
  std::chrono::nanoseconds timeout{0};
  Aftermath aftermath;
  bool has_output_schema = false;

  RunState state = RunState::kPreparing;
  bool cancelled = false;
  bool agent_started = false;
  Time start_time;
  Time end_time;
  std::vector<std::string> warnings;
  std::string directory;
  std::string state_folder;  // sandboxd's folder in the sandbox.
  std::string base_tree;     // Where the diff starts. Empty for no diff.
  std::string origin_tree;   // Where the conversation started.
  std::vector<PlacedFile> placed;
  std::vector<std::string> made_directories;
  bool may_have_fork = false;
  std::optional<NetworkPolicy> cut_network;  // To be given back after verification.

  std::optional<RunOutcome> outcome;
  std::string message;
  uint8_t error_reason = 0;  // A Reason.
  std::optional<int32_t> exit_code;
  Tally tally;
  std::optional<KeptFile> diff;
  std::vector<KeptFile> artifacts;
  std::optional<Verification> verification;
};

Document RunDocument(const RunRecord& record);
absl::StatusOr<RunRecord> ReadRunDocument(const Document& document);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_RUN_RECORD_H_

#ifndef DAEMON_AGENTS_RUNS_WORKBENCH_H_
#define DAEMON_AGENTS_RUNS_WORKBENCH_H_

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/async/task.h"
#include "daemon/agents/file_merge.h"
#include "daemon/audit/audit_log.h"
#include "daemon/lifecycle/sandbox_manager.h"
#include "daemon/policy/action_gate.h"
#include "daemon/policy/gated_files.h"
#include "daemon/registry/registry.h"
#include "daemon/secrets/secret_store.h"
#include "daemon/service/exec_trail.h"
#include "daemon/storage/catalog.h"
#include "daemon/store/store.h"

namespace sandboxd {

// The parts of the daemon that runs use. They must outlive the runs.
struct RunParts {
  SandboxManager& sandboxes;
  const Registry& registry;
  ActionGate& gate;
  SecretStore& secrets;
  Catalog& catalog;
  Store& store;
  AuditLog& audit;
};

struct Captured {
  // For a message, with the end of the output. Only for a command that has failed.
  std::string Failure() const;

  ExecInfo info;     // With a result.
  std::string out;   // The start of stdout.
  std::string tail;  // The end of both streams together.
};

std::string Sha256Of(std::string_view bytes);

// Reads a file of the sandbox. Fails with kLimitReached if it has more than `max_bytes`.
Task<absl::StatusOr<MaybeFile>> ReadWhole(const SandboxUse& use, std::string path,
                                          size_t max_bytes);

// What a run does in one sandbox, as its caller and through the rules. Every call fails once the
// sandbox has ended, and waits a bounded time for one that is out of reach.
class Workbench {
 public:
  Workbench(const RunParts& parts, ExecTrail& trail, Caller caller, SandboxUse use)
      : parts_(parts), trail_(trail), caller_(std::move(caller)), use_(std::move(use)) {}

  const SandboxUse& use() const { return use_; }

  // Runs `command`, which has a timeout, to its end. If the sandbox knows its id, as after a
  // restart of the daemon, it is joined and not run again.
  Task<absl::StatusOr<ExecInfo>> Execute(Command command, Sink<ExecEvent> reader);
  Task<absl::StatusOr<Captured>> Capture(Command command);

  // The same for a command that an earlier daemon started.
  Task<absl::StatusOr<ExecInfo>> Follow(std::string id, std::chrono::nanoseconds timeout,
                                        Sink<ExecEvent> reader);

  // Kills a command, if there is one, with all that it has left running.
  Task<absl::Status> Kill(std::string id);
  // That of the last Execute or Follow.
  const std::string& last_command() const { return last_command_; }

  // Nothing for a path that does not exist.
  Task<absl::StatusOr<std::optional<FileInfo>>> Stat(std::string path);
  Task<absl::StatusOr<DirectoryPage>> List(std::string path, DirectoryQuery query);
  Task<absl::StatusOr<MaybeFile>> Read(std::string path, size_t max_bytes);
  Task<absl::Status> Write(std::string path, std::string_view content,
                           std::optional<uint32_t> mode = std::nullopt);
  Task<absl::Status> MakeDirectory(std::string path);
  // A file or an empty directory, which may be missing.
  Task<absl::Status> Remove(std::string path);

 private:
  // Makes `attempt` again while the sandbox is out of reach.
  template <typename Attempt>
  auto Patiently(Attempt attempt) -> decltype(attempt());

  // Starts `command` first, if it is not null.
  Task<absl::StatusOr<ExecInfo>> ReadToEnd(std::string id, const Command* command,
                                           std::chrono::nanoseconds timeout,
                                           Sink<ExecEvent> reader);

  GatedFiles FilesAt(const std::string& path) const;

  const RunParts& parts_;
  ExecTrail& trail_;
  const Caller caller_;
  const SandboxUse use_;
  std::string last_command_;
};

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_RUNS_WORKBENCH_H_

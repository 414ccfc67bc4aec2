#ifndef CLIENTS_CPP_EXECUTION_H_
#define CLIENTS_CPP_EXECUTION_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "clients/cpp/connection.h"
#include "sandboxd/v1/exec.pb.h"

namespace sandboxd::client {

// A command in a sandbox, from Sandbox::Start or Sandbox::execution. Destroying the handle leaves
// the command running.
//
// One thread may follow the output while one other writes the input. The const functions are
// thread-safe.
class Execution {
 public:
  // Takes each piece of output. An error ends the following.
  using OutputHandler = std::function<absl::Status(const v1::Output&)>;

  // Where to continue in the output.
  struct Offsets {
    uint64_t stdout_offset = 0;
    uint64_t stderr_offset = 0;
  };

  const std::string& id() const { return id_; }

  // Passes on each byte of output once and in order, also across a lost connection or a restart of
  // the daemon, and returns the finished command. Output::dropped_bytes counts what was no longer
  // kept. If the end of the command cannot be learnt, that is an error.
  //
  // If this handle started the command, a requested stop or an error from `handler` kills it.
  // Otherwise, and after any other error, it runs on, and another call continues from offsets().
  absl::StatusOr<v1::Exec> Follow(const OutputHandler& handler);

  Offsets offsets() const { return {position_.stdout_offset(), position_.stderr_offset()}; }

  // Gives any amount of input, each byte once, and waits while the command does not read. A command
  // can have only one writer at a time.
  absl::Status WriteStdin(std::string_view data);
  absl::Status CloseStdin();

  absl::Status Resize(const v1::TerminalSize& size) const;

  // SIGKILL always goes to the whole tree.
  absl::Status Signal(int signal, bool whole_tree = false) const;

  // The command has no result if `timeout` passed first.
  absl::StatusOr<v1::Exec> Wait(absl::Duration timeout = absl::InfiniteDuration()) const;

 private:
  friend class Sandbox;

  Execution(const Connection& connection, std::string sandbox_id, std::string id, Offsets from);

  // Returns the `started` event.
  absl::StatusOr<v1::Exec> Start(v1::Command command, bool detach);

  // Runs it to its end in one call.
  absl::StatusOr<v1::RunResponse> Run(v1::Command command, uint64_t max_output_bytes);

  absl::Status Advance(const v1::Output& output);
  absl::Status SendStdin(std::string_view data, bool close);

  // Kills the command if this handle started it, and returns `cause`.
  absl::Status Abandon(const absl::Status& cause);

  template <typename Request>
  Request NewRequest() const;

  Connection connection_;
  std::string sandbox_id_;
  std::string id_;
  ResumingStream events_;
  v1::AttachRequest position_;
  std::optional<uint64_t> stdin_offset_;
  bool started_here_ = false;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_EXECUTION_H_

#ifndef CLIENTS_CPP_PRIVATE_DAEMON_H_
#define CLIENTS_CPP_PRIVATE_DAEMON_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"

namespace sandboxd::client {

struct PrivateDaemonOptions {
  // If empty, the `sandboxd` beside the running program, or else the one on PATH.
  std::string program;
  std::string config_file;
};

// A sandboxd for this process alone. It deletes its sandboxes and its state and exits when it is
// stopped or destroyed, and also when this process dies in any way.
class PrivateDaemon {
 public:
  // Returns once it serves. An error includes what it logged.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(
      const PrivateDaemonOptions& options = {});

  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  // For ClientOptions.
  std::string address() const;

  pid_t pid() const { return pid_; }

  // Waits until it has cleaned up. An error says what may be left.
  absl::Status Stop();

 private:
  PrivateDaemon() = default;

  // `argv` is the start of the command line, up to the daemon's own path.
  absl::Status Launch(std::vector<std::string> argv, const PrivateDaemonOptions& options);

  // Ends its input, waits for it to exit, and says how it did.
  std::string Reap();

  absl::Status Failure(const std::string& what) const;

  std::string state_directory_;
  pid_t pid_ = 0;
  UniqueFd lifeline_;  // Its stdin: it exits at the end of that.
  UniqueFd log_;
};

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_PRIVATE_DAEMON_H_

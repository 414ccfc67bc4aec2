// The parts of a command line that starts a daemon.

#ifndef CLIENTS_CPP_DAEMON_COMMAND_H_
#define CLIENTS_CPP_DAEMON_COMMAND_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace sandboxd::client {

// The `sandboxd` beside the running program, or else the one on PATH.
absl::StatusOr<std::string> FindDaemon();

// The start of a command line that runs a program in a cgroup that it may divide, without which
// there are no limits on cgroup v2. Empty where systemd does not hand those out.
std::vector<std::string> DelegatedScope();

}  // namespace sandboxd::client

#endif  // CLIENTS_CPP_DAEMON_COMMAND_H_

#ifndef CLIENTS_CLI_AGENT_AGENT_COMMANDS_H_
#define CLIENTS_CLI_AGENT_AGENT_COMMANDS_H_

#include <stop_token>

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"

namespace sandboxd::cli {

// Any command of `sandboxctl agent`. Returns the exit code.
absl::StatusOr<int> PerformAgentCommand(const Arguments& arguments,
                                        const std::stop_token& interrupted);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_AGENT_COMMANDS_H_

#ifndef CLIENTS_CLI_AGENT_TASK_H_
#define CLIENTS_CLI_AGENT_TASK_H_

#include <stop_token>

#include "absl/status/statusor.h"
#include "clients/cli/arguments.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::cli {

// Reads the description and, if it is to, the prompt from stdin. Flags override the description.
absl::StatusOr<v1::AgentTask> AgentTaskFrom(const Arguments& arguments,
                                            const std::stop_token& stop);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_TASK_H_

// The requests of agent.proto, validated and turned into the daemon's values.

#ifndef DAEMON_SERVICE_AGENT_TASK_MESSAGES_H_
#define DAEMON_SERVICE_AGENT_TASK_MESSAGES_H_

#include "absl/status/statusor.h"
#include "daemon/agents/agent_values.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd {

absl::StatusOr<AgentTask> ReadAgentTask(const v1::AgentTask& message);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_AGENT_TASK_MESSAGES_H_

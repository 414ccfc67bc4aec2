// The answers of agent.proto, from the daemon's values.

#ifndef DAEMON_SERVICE_AGENT_RUN_MESSAGES_H_
#define DAEMON_SERVICE_AGENT_RUN_MESSAGES_H_

#include <string_view>

#include "daemon/agents/agent_settings.h"
#include "daemon/agents/runs/run_record.h"
#include "sandboxd/v1/agent.pb.h"

namespace sandboxd {

void WriteAgent(const RegisteredAgent& agent, v1::Agent& message);
void WriteLaunch(const AgentLaunch& launch, v1::AgentLaunch& message);
void WriteAgentEvent(const AgentEvent& event, std::string_view raw, v1::AgentEvent& message);

// Without its result.
void WriteRun(const RunRecord& record, v1::AgentRun& message);
// Without the contents of the diff and the artifacts.
void WriteResult(const RunRecord& record, v1::AgentResult& message);

}  // namespace sandboxd

#endif  // DAEMON_SERVICE_AGENT_RUN_MESSAGES_H_

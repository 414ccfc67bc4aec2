#ifndef CLIENTS_CLI_AGENT_AGENT_VIEWS_H_
#define CLIENTS_CLI_AGENT_AGENT_VIEWS_H_

#include <string>

#include "sandboxd/v1/agent.pb.h"

namespace sandboxd::cli {

std::string DescribeAgents(const v1::ListAgentsResponse& list);
std::string DescribeAgentRuns(const v1::ListAgentRunsResponse& list);
std::string DescribeAgentPlan(const v1::PlanAgentRunResponse& plan);

}  // namespace sandboxd::cli

#endif  // CLIENTS_CLI_AGENT_AGENT_VIEWS_H_

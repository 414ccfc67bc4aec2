// Deciding what a task gets, before anything is made. No function here has effects.

#ifndef DAEMON_AGENTS_AGENT_PLAN_H_
#define DAEMON_AGENTS_AGENT_PLAN_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/agents/agent_backend.h"
#include "daemon/agents/agent_settings.h"
#include "daemon/secrets/secret_binding.h"

namespace sandboxd {

struct AgentPlan {
  // Notes that `what` cannot be honoured. That is kAgentFeatureMissing if the description is
  // strict, and otherwise a warning.
  absl::Status Omit(const Omissions& what);

  // Takes the agent's host copy, if a sandbox with these mounts has it and no program was named.
  void PreferHostCopy(const std::vector<Mount>& mounts);

  // `path` is the sandbox's PATH, or empty if that is not known.
  absl::StatusOr<AgentLaunch> LaunchAt(const AgentSite& site, std::string_view path) const;

  RegisteredAgent agent;
  AgentTask task;  // With the operator's defaults, and only what the agent honours.
  std::vector<std::string> hosts;
  std::string secret;  // Empty for none.
  Environment key;     // The program's variable for the key, if it gets one.
  std::vector<std::string> warnings;
};

// The model's key is one of `secrets`. `whose` says in errors who has those, such as "the tenant".
absl::StatusOr<AgentPlan> PlanAgent(const AgentSettings& settings, const std::string& tenant,
                                    AgentTask task, const std::vector<SecretBinding>& secrets,
                                    std::string_view whose);

// Reads one entry of AgentDescription.permissions. Fails with kInvalidArgument.
absl::StatusOr<ToolPermission> ParseToolPermission(std::string_view key, Effect effect);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_AGENT_PLAN_H_

// Agents that the config or a caller describes.

#ifndef DAEMON_AGENTS_CUSTOM_AGENTS_H_
#define DAEMON_AGENTS_CUSTOM_AGENTS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "daemon/agents/agent_backend.h"
#include "daemon/core/settings.h"

namespace sandboxd {

// Reads the keys of `[agents.ID]` that only a custom agent has.
absl::StatusOr<std::shared_ptr<const AgentBackend>> ReadCustomAgent(Settings& table);

std::shared_ptr<const AgentBackend> AgentOfCaller(CallersAgent agent);

// AgentBackend::ParseEvents of an agent with this format.
AgentEvents ParseEventsAs(EventFormat format, OutputStream stream, std::string_view line);

// Empty if `path` is fit for an AgentFile. Otherwise what is wrong with it.
std::string_view FaultOfAgentPath(std::string_view path);

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_CUSTOM_AGENTS_H_

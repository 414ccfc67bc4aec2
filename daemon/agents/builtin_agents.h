// The agents that need no config. Each lives for ever.

#ifndef DAEMON_AGENTS_BUILTIN_AGENTS_H_
#define DAEMON_AGENTS_BUILTIN_AGENTS_H_

#include <array>

#include "daemon/agents/agent_backend.h"

namespace sandboxd {

const AgentBackend& ShellAgent();
const AgentBackend& CodexAgent();
const AgentBackend& OpenCodeAgent();
const AgentBackend& GeminiAgent();
const AgentBackend& ClaudeAgent();

// To add one, give it a file and a place here.
inline auto BuiltinAgents() {
  return std::array{&ShellAgent(), &CodexAgent(), &OpenCodeAgent(), &GeminiAgent(), &ClaudeAgent()};
}

// The one whose program prints this format, or null.
inline const AgentBackend* BuiltinAgentWith(EventFormat format) {
  for (const AgentBackend* const agent : BuiltinAgents()) {
    if (agent->traits().format == format) return agent;
  }
  return nullptr;
}

}  // namespace sandboxd

#endif  // DAEMON_AGENTS_BUILTIN_AGENTS_H_

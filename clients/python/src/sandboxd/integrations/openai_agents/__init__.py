"""sandboxd for the OpenAI Agents SDK, as tools or as a sandbox client. See docs/openai-agents.md."""

from sandboxd.integrations.openai_agents._client import SandboxdClient
from sandboxd.integrations.openai_agents._state import SandboxdClientOptions, SandboxdSessionState
from sandboxd.integrations.openai_agents._tools import agent_tool, sandbox_tools

__all__ = [
    "SandboxdClient",
    "SandboxdClientOptions",
    "SandboxdSessionState",
    "agent_tool",
    "sandbox_tools",
]

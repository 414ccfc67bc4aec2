"""A sandbox as tools for LangChain and LangGraph. See docs/frameworks.md."""

from __future__ import annotations

from typing import TYPE_CHECKING

from langchain_core.tools import BaseTool, StructuredTool

from sandboxd import AsyncClient, AsyncSandbox, Client, CustomAgent, Sandbox, tools

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["agent_tool", "sandbox_tools"]


def sandbox_tools(
    box: Sandbox | AsyncSandbox, **options: Unpack[tools.ToolOptions]
) -> list[BaseTool]:
    """Returns the tools of `sandboxd.tools`, for `create_agent`, `ToolNode` or `bind_tools`."""
    return [_structured_tool(tool) for tool in tools.sandbox_tools(box, **options)]


def agent_tool(
    client: Client | AsyncClient,
    agent: str | CustomAgent,
    **options: Unpack[tools.AgentToolOptions],
) -> BaseTool:
    """Returns a coding agent as a tool. See `sandboxd.tools.agent_tool`."""
    return _structured_tool(tools.agent_tool(client, agent, **options))


def _structured_tool(tool: tools.Tool) -> BaseTool:
    return StructuredTool(
        name=tool.name,
        description=tool.description,
        args_schema=tool.schema,
        func=tool.call,
        coroutine=tool.acall,
    )

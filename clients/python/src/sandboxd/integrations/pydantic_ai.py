"""A sandbox as tools for Pydantic AI. See docs/frameworks.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic_ai import Tool

from sandboxd import AsyncClient, AsyncSandbox, Client, CustomAgent, Sandbox, tools

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["agent_tool", "sandbox_tools"]


def sandbox_tools(
    box: Sandbox | AsyncSandbox, **options: Unpack[tools.ToolOptions]
) -> list[Tool[Any]]:
    """Returns the tools of `sandboxd.tools`, for an `Agent` or a `FunctionToolset`."""
    return [_pydantic_tool(tool) for tool in tools.sandbox_tools(box, **options)]


def agent_tool(
    client: Client | AsyncClient,
    agent: str | CustomAgent,
    **options: Unpack[tools.AgentToolOptions],
) -> Tool[Any]:
    """Returns a coding agent as a tool. See `sandboxd.tools.agent_tool`."""
    return _pydantic_tool(tools.agent_tool(client, agent, **options))


def _pydantic_tool(tool: tools.Tool) -> Tool[Any]:
    # In order, since a model may write a file and run it in one turn.
    return Tool.from_schema(tool.acall, tool.name, tool.description, tool.schema, sequential=True)

"""A sandbox as function tools."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from agents import FunctionTool, Tool

from sandboxd import AsyncClient, AsyncSandbox, Client, CustomAgent, Sandbox, tools

if TYPE_CHECKING:
    from typing_extensions import Unpack


def sandbox_tools(box: Sandbox | AsyncSandbox, **options: Unpack[tools.ToolOptions]) -> list[Tool]:
    """Returns the tools of `sandboxd.tools`, each a `FunctionTool`, for any `Agent`."""
    return [_function_tool(tool) for tool in tools.sandbox_tools(box, **options)]


def agent_tool(
    client: Client | AsyncClient,
    agent: str | CustomAgent,
    **options: Unpack[tools.AgentToolOptions],
) -> Tool:
    """Returns a coding agent as a tool. See `sandboxd.tools.agent_tool`."""
    return _function_tool(tools.agent_tool(client, agent, **options))


def _function_tool(tool: tools.Tool) -> FunctionTool:
    async def invoke(_context: object, text: str) -> str:
        try:
            arguments = json.loads(text or "{}")
        except ValueError as error:
            return f"[error: the arguments are not valid JSON: {error}]"
        if not isinstance(arguments, dict):
            return "[error: the arguments must be a JSON object]"
        return await tool.acall(**arguments)

    return FunctionTool(tool.name, tool.description, tool.schema, invoke)

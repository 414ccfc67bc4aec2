"""A sandbox as tools for CrewAI. See docs/frameworks.md."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from crewai.tools import BaseTool
from crewai.tools.structured_tool import CrewStructuredTool
from pydantic import BaseModel, Field, PrivateAttr, create_model, model_validator

from sandboxd import AsyncClient, AsyncSandbox, Client, CustomAgent, Sandbox, SandboxdError, tools

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["agent_tool", "sandbox_tools"]


def sandbox_tools(
    box: Sandbox | AsyncSandbox, **options: Unpack[tools.ToolOptions]
) -> list[BaseTool]:
    """Returns the tools of `sandboxd.tools`, for an `Agent` or a `Task`."""
    return [_SandboxTool.of(tool) for tool in tools.sandbox_tools(box, **options)]


def agent_tool(
    client: Client | AsyncClient,
    agent: str | CustomAgent,
    **options: Unpack[tools.AgentToolOptions],
) -> BaseTool:
    """Returns a coding agent as a tool. See `sandboxd.tools.agent_tool`."""
    return _SandboxTool.of(tools.agent_tool(client, agent, **options))


class _SandboxTool(BaseTool):
    """Every error is text here: CrewAI repeats a call that raises, and its command may have run."""

    _tool: tools.Tool = PrivateAttr()

    @classmethod
    def of(cls, tool: tools.Tool) -> _SandboxTool:
        made = cls(
            name=tool.name,
            description=tool.description,
            args_schema=_arguments_model(tool),
            cache_function=_never_cache,
        )
        made._tool = tool
        return made

    def to_structured_tool(self) -> CrewStructuredTool:
        made = super().to_structured_tool()
        made.cache_function = self.cache_function  # Early versions of CrewAI drop it.
        return made

    def _run(self, **arguments: object) -> str:
        try:
            return self._tool.call(**arguments)
        except SandboxdError as error:
            return f"[error: {error}]"

    async def _arun(self, **arguments: object) -> str:
        try:
            return await self._tool.acall(**arguments)
        except SandboxdError as error:
            return f"[error: {error}]"


def _never_cache(arguments: object = None, result: object = None) -> bool:
    """A sandbox changes, so the same call must run again."""
    return False


class _Arguments(BaseModel, extra="forbid"):
    @model_validator(mode="before")
    @classmethod
    def _drop_context(cls, given: object) -> object:
        """Early versions of CrewAI add this argument to the model's."""
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if name != "security_context"}


def _arguments_model(tool: tools.Tool) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for parameter in tool.parameters:
        kind: Any = Literal[parameter.choices] if parameter.choices else parameter.type
        if parameter.required:
            fields[parameter.name] = kind, Field(description=parameter.description)
        else:
            fields[parameter.name] = kind | None, Field(None, description=parameter.description)
    return create_model(tool.name, __base__=_Arguments, **fields)

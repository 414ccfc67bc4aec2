"""A sandbox as tools for a model, in no framework's form. See docs/frameworks.md."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from sandboxd import (
    AgentResult,
    AsyncClient,
    AsyncSandbox,
    Client,
    CustomAgent,
    Sandbox,
    _arguments,
    errors,
    v1,
)
from sandboxd._agent_task import TaskOptions
from sandboxd._async.toolbox import AsyncToolbox
from sandboxd._credentials import LocalPath
from sandboxd._sync.toolbox import Toolbox
from sandboxd._tooling import twins
from sandboxd._tooling.agent_report import report_of
from sandboxd._tooling.limits import Limits, output_room
from sandboxd._tooling.parameters import Parameter, checked, schema_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["AgentToolOptions", "Parameter", "Tool", "ToolOptions", "agent_tool", "sandbox_tools"]

_DENIALS = (errors.PolicyDeniedError, errors.ApprovalDeniedError)
# What a model can mend by doing something else. Any other error is for the program.
_MENDABLE = (
    *_DENIALS,
    errors.AgentBusyError,
    errors.FileOperationFailedError,
    errors.InvalidArgumentError,
    errors.NotARegularFileError,
    errors.PathAccessDeniedError,
    errors.PathExistsError,
    errors.PathIsADirectoryError,
    errors.PathNotADirectoryError,
    errors.PathNotFoundError,
    errors.ResourceExhaustedError,
    errors.RuntimeMissingError,
)


class ToolOptions(TypedDict, total=False):
    """The keywords of every `sandbox_tools`."""

    timeout: _arguments.Seconds
    """For a command or a cell whose call gives none. By default 120 s, or `max_timeout` if less."""
    max_timeout: _arguments.Seconds
    """The most that the model may ask for. By default 600 s, or `timeout` if more."""
    max_output_bytes: _arguments.Size
    """How much output one call shows. By default 20,000."""


class AgentToolOptions(TaskOptions, total=False):
    """The keywords of every `agent_tool`: those of `client.agents.run`, and three of its own."""

    repo: LocalPath
    create: Mapping[str, Any]
    sandbox: Sandbox | AsyncSandbox | str
    keep: bool
    on_event: Callable[[v1.AgentEvent], object]
    name: str
    """By default `run_coding_agent`."""
    on_result: Callable[[AgentResult], object]
    """Gets each result whole, where the model gets an excerpt."""
    max_output_bytes: _arguments.Size
    """How much of a result the model is shown. By default 20,000."""


class Tool(abc.ABC):
    """One thing that a model can do. `sandbox_tools` and `agent_tool` make these."""

    def __init__(self, name: str, description: str, *parameters: Parameter) -> None:
        self.name = name
        self.description = description
        self.parameters = parameters

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        return schema_of(self.parameters)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def call(self, /, **arguments: object) -> str:
        """Returns text for the model, and raises only what the model cannot mend."""
        try:
            return self._perform(checked(self.parameters, arguments))
        except _MENDABLE as error:
            return _explain(error)

    async def acall(self, /, **arguments: object) -> str:
        """As `call`. Cancelling it stops the command, the cell or the agent."""
        try:
            return await self._aperform(checked(self.parameters, arguments))
        except _MENDABLE as error:
            return _explain(error)

    @abc.abstractmethod
    def _perform(self, values: dict[str, Any]) -> str: ...

    @abc.abstractmethod
    async def _aperform(self, values: dict[str, Any]) -> str: ...


class _BoxTool(Tool):
    def __init__(
        self,
        box: Sandbox | AsyncSandbox,
        limits: Limits,
        name: str,
        description: str,
        *parameters: Parameter,
    ) -> None:
        super().__init__(name, description, *parameters)
        self._box = box
        self._limits = limits

    def __repr__(self) -> str:
        return f"<Tool {self.name} in {self._box.id}>"

    def _perform(self, values: dict[str, Any]) -> str:
        toolbox = Toolbox(twins.as_blocking(self._box), self._limits)
        return str(getattr(toolbox, self.name)(**values))

    async def _aperform(self, values: dict[str, Any]) -> str:
        async with twins.as_asyncio(self._box) as box:
            return str(await getattr(AsyncToolbox(box, self._limits), self.name)(**values))


class _AgentTool(Tool):
    def __init__(
        self, client: Client | AsyncClient, agent: str | CustomAgent, options: dict[str, Any]
    ) -> None:
        super().__init__(
            options.pop("name", "run_coding_agent"),
            "Gives a task to a coding agent, which works on the repository in a sandbox. Returns "
            "its last message, the diff, and whether the checks passed. It can take minutes, and "
            "knows nothing of this conversation or of its earlier tasks. "
            + (
                "Its changes stay for the next call."
                if "sandbox" in options
                else "Each call starts from a fresh copy."
            ),
            Parameter("task", str, "All that the agent needs to know, and what it is to do."),
        )
        self._client = client
        self._agent = agent
        self._on_result = options.pop("on_result", None)
        self._max_output_bytes = output_room(options.pop("max_output_bytes", 20_000))
        for key in options.keys() & {"verify", "artifacts"}:
            options[key] = _arguments.texts(key, options[key])  # An iterator would serve only once.
        # A model may fail many times, and could not look into those sandboxes.
        self._options = options if "sandbox" in options else {"keep": False, **options}

    def _perform(self, values: dict[str, Any]) -> str:
        client = twins.as_blocking_client(self._client)
        return self._report(client.agents.run(self._agent, values["task"], **self._options))

    async def _aperform(self, values: dict[str, Any]) -> str:
        async with twins.as_asyncio_client(self._client) as client:
            result = await client.agents.run(self._agent, values["task"], **self._options)
        return self._report(result)

    def _report(self, result: AgentResult) -> str:
        if self._on_result:
            self._on_result(result)
        return report_of(result, self._max_output_bytes)


def agent_tool(
    client: Client | AsyncClient, agent: str | CustomAgent, **options: Unpack[AgentToolOptions]
) -> Tool:
    """Returns `client.agents.run` as a tool. The model gives the prompt, and nothing else."""
    if not isinstance(client, Client | AsyncClient):
        raise TypeError(f"client must be a Client or an AsyncClient, not {type(client).__name__}")
    if unknown := options.keys() - AgentToolOptions.__optional_keys__:
        raise TypeError(f"agent_tool() has no option {min(unknown)!r}")
    return _AgentTool(client, agent, dict(options))


def sandbox_tools(box: Sandbox | AsyncSandbox, **options: Unpack[ToolOptions]) -> list[Tool]:
    """Returns `run_command`, `run_code`, `read_file`, `write_file` and `list_directory`.

    They act as the sandbox's user, under its policy. Both `call` and `acall` work with either kind
    of sandbox.
    """
    if not isinstance(box, Sandbox | AsyncSandbox):
        raise TypeError(f"box must be a Sandbox or an AsyncSandbox, not {type(box).__name__}")
    limits = _limits(options)
    relative = f"A relative path starts at {box.info.working_directory}."
    path = Parameter("path", str, f"The file. {relative}")
    seconds = f"Seconds to allow: {limits.timeout:g} by default, at most {limits.max_timeout:g}."
    timeout = Parameter("timeout", int, seconds, required=False)
    languages = ("python", "javascript")
    return [
        _BoxTool(
            box,
            limits,
            "run_command",
            "Runs a shell command in a Linux sandbox, and returns its output and exit code. Each "
            f"call is a new /bin/sh in {box.info.working_directory} with no input: files last, "
            "but `cd` and variables do not. To leave a server running, redirect its output and "
            "end with `&`. Long output loses its middle. Policy may limit commands and the network.",
            Parameter("command", str, "The command, or a script of several lines."),
            timeout,
        ),
        _BoxTool(
            box,
            limits,
            "run_code",
            "Runs Python or JavaScript in the sandbox as a notebook cell, and returns what it "
            "prints and the value of its last expression. Variables last from call to call. Long "
            "output loses its middle. Images are not shown, so save them to files.",
            Parameter("code", str, "The source code."),
            Parameter("language", str, "python by default.", required=False, choices=languages),
            timeout,
        ),
        _BoxTool(
            box,
            limits,
            "read_file",
            "Reads a text file in the sandbox. A long one comes in parts, and each part ends with "
            "the offset of the next.",
            path,
            Parameter("offset", int, "The byte to start at, 0 by default.", required=False),
        ),
        _BoxTool(
            box,
            limits,
            "write_file",
            "Creates or replaces a text file in the sandbox, and makes missing directories.",
            path,
            Parameter("content", str, "The whole text of the file."),
        ),
        _BoxTool(
            box,
            limits,
            "list_directory",
            "Lists a directory in the sandbox by name, with sizes. Directories end in `/`.",
            Parameter("path", str, f"The directory, `.` by default. {relative}", required=False),
        ),
    ]


def _limits(options: Mapping[str, Any]) -> Limits:
    if unknown := options.keys() - ToolOptions.__optional_keys__:
        raise TypeError(f"sandbox_tools() has no option {min(unknown)!r}")
    given = {
        name: _arguments.seconds(name, options[name])
        for name in ("timeout", "max_timeout")
        if name in options
    }
    most = given.get("max_timeout", max(given.get("timeout", 0), 600))
    room = output_room(options.get("max_output_bytes", 20_000))
    return Limits(given.get("timeout", min(most, 120)), most, room)


def _explain(error: errors.SandboxdError) -> str:
    if isinstance(error, _DENIALS):
        return f"[denied: {error}; nothing was done, so do without it or tell the user]"
    return f"[error: {error}]"

"""Turns the arguments of an agent's run into a task."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol, TypedDict

from sandboxd import _arguments, v1
from sandboxd._agent_description import AgentDescription
from sandboxd._arguments import Seconds
from sandboxd.errors import InvalidArgumentError


class CustomAgent(Protocol):
    """An agent that your program defines. It may also have these attributes:

    `features`, what it honours, such as "instructions" (see `v1.AgentFeature`); `hosts`, which it
    may reach; `environment`; and `events`, its output's format (see `v1.AgentEventFormat`).
    """

    @property
    def id(self) -> str: ...

    def materialise(
        self, task: v1.AgentTask, /
    ) -> Mapping[str, str | bytes] | Iterable[v1.AgentFile]:
        """Returns the files to write, which stay out of the diff."""

    def command(self, task: v1.AgentTask, /) -> Sequence[str]:
        """Returns the program and its arguments."""


class TaskOptions(TypedDict, total=False):
    """`v1.AgentTask` describes most of these."""

    description: AgentDescription | v1.AgentDescription
    model: str
    """In place of the description's."""
    verify: Iterable[str]
    timeout: Seconds
    verify_timeout: Seconds
    artifacts: Iterable[str]
    cwd: str
    program: str
    diff: Literal["conversation", "run", "none"]
    """What the diff covers. The whole conversation by default."""


def task_of(
    agent: str | CustomAgent, prompt: str, options: TaskOptions, continue_run_id: str = ""
) -> v1.AgentTask:
    if unknown := options.keys() - TaskOptions.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}; those of a sandbox go in `create`")
    diff = options.get("diff", "conversation")
    if diff not in ("conversation", "run", "none"):
        raise InvalidArgumentError(f"diff must be conversation, run or none, not {diff!r}")
    given = options.get("description")
    task = v1.AgentTask(
        agent_id=agent if isinstance(agent, str) else agent.id,
        prompt=prompt,
        description=given.to_proto() if isinstance(given, AgentDescription) else given,
        verify=_arguments.texts("verify", options.get("verify", ())),
        timeout=_arguments.duration("timeout", options.get("timeout")),
        verify_timeout=_arguments.duration("verify_timeout", options.get("verify_timeout")),
        artifacts=_arguments.texts("artifacts", options.get("artifacts", ())),
        working_directory=options.get("cwd", ""),
        program=options.get("program", ""),
        continue_run_id=continue_run_id,
        cumulative_diff=bool(continue_run_id) and diff == "conversation",
        skip_diff=diff == "none",
    )
    if model := options.get("model"):
        task.description.model = model
    if not isinstance(agent, str):
        task.custom.CopyFrom(_worked_out(agent, task))
    return task


def _worked_out(agent: CustomAgent, task: v1.AgentTask) -> v1.CustomAgent:
    files = agent.materialise(task)
    if isinstance(files, Mapping):
        files = [
            v1.AgentFile(path=path, content=data.encode() if isinstance(data, str) else data)
            for path, data in files.items()
        ]
    launch = v1.AgentLaunch(
        files=files,
        argv=_arguments.texts("the command", agent.command(task)),
        environment=getattr(agent, "environment", None),
        event_format=_arguments.enum_value(
            v1.AgentEventFormat, "AGENT_EVENT_FORMAT_", getattr(agent, "events", None)
        ),
    )
    return v1.CustomAgent(
        launch=launch,
        features=[
            _arguments.enum_value(v1.AgentFeature, "AGENT_FEATURE_", word)
            for word in _arguments.texts("features", getattr(agent, "features", ()))
        ],
        hosts=_arguments.texts("hosts", getattr(agent, "hosts", ())),
    )

"""Coding agents, such as Codex. See docs/agents.md."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sandboxd import _agent_task, _arguments, _async_io, errors, v1
from sandboxd._agent_result import AgentResult
from sandboxd._agent_task import CustomAgent, TaskOptions
from sandboxd._async.agent_run import AsyncAgentRun
from sandboxd._async.connection import OVERTAKING_SECONDS, Connection
from sandboxd._async.sandbox import AsyncSandbox
from sandboxd._credentials import LocalPath
from sandboxd._manifest import Manifest

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from sandboxd._async.client import AsyncClient


class AsyncAgents:
    """`agent` is the id of one of `list`, or an object. `sandbox` is a handle, an id or a name."""

    def __init__(self, client: AsyncClient, connection: Connection) -> None:
        self._client = client
        self._connection = connection

    async def run(
        self,
        agent: str | CustomAgent,
        prompt: str,
        *,
        repo: LocalPath | None = None,
        create: Mapping[str, Any] | None = None,
        sandbox: AsyncSandbox | str | None = None,
        continue_from: AgentResult | None = None,
        keep: bool | None = None,
        on_event: Callable[[v1.AgentEvent], object] | None = None,
        **options: Unpack[TaskOptions],
    ) -> AgentResult:
        """Does `start`, and follows the run to its end. A run that fails is a result.

        A sandbox that it made is deleted after a success, and is otherwise left to its lease, unless
        `keep` says which. If the call is cancelled or interrupted, so is the run.
        """
        made = sandbox is None and continue_from is None
        if keep is False and not made:
            raise errors.InvalidArgumentError("keep=False is only for a sandbox that `run` makes")
        run = await self.start(
            agent,
            prompt,
            repo=repo,
            create=create,
            sandbox=sandbox,
            continue_from=continue_from,
            **options,
        )
        try:
            async for event in run:
                if on_event:
                    on_event(event)
            result = await run.wait()
        except BaseException as error:
            if isinstance(error, errors.UnavailableError):
                error.message += f"; run {run.id} in {run.sandbox_id} goes on, for `attach`"
            elif not isinstance(error, GeneratorExit):
                await run.close()
                await self._abandon(run.sandbox_id, run.id, made and not keep)
            raise
        whole = len(result.warnings) == len(result.info.warnings)  # All of it could be fetched.
        whole &= result.diff is not None or options.get("diff") == "none"
        if made and (keep is False or (keep is None and result.ok and whole)):
            await self._client.delete(run.sandbox_id)
        return result

    async def start(
        self,
        agent: str | CustomAgent,
        prompt: str,
        *,
        repo: LocalPath | None = None,
        create: Mapping[str, Any] | None = None,
        sandbox: AsyncSandbox | str | None = None,
        continue_from: AgentResult | None = None,
        **options: Unpack[TaskOptions],
    ) -> AsyncAgentRun:
        """Starts a run in `sandbox`, in that of `continue_from`, or else in a new one.

        A new one has what the agent needs, the arguments `create` of the client's `create`, and
        `repo` as `Manifest.repository` copies it.
        """
        if continue_from:
            if sandbox is not None:
                raise errors.InvalidArgumentError("continue_from has its own sandbox")
            sandbox = continue_from.sandbox_id
            options.setdefault("cwd", continue_from.info.working_directory)
        if sandbox is not None and (repo is not None or create):
            raise errors.InvalidArgumentError("repo and create are only for a new sandbox")
        earlier = continue_from.run_id if continue_from else ""
        task = _agent_task.task_of(agent, prompt, options, earlier)
        box = await self._make_sandbox(task, repo, create or {}) if sandbox is None else sandbox
        request = v1.StartAgentRunRequest(
            sandbox_id=_id_of(box), task=task, request_id=_arguments.new_request_id()
        )
        try:
            response = await self._connection.call_patiently(request, v1.StartAgentRunResponse)
        except BaseException as error:
            refused = isinstance(error, errors.SandboxdError)
            if not isinstance(error, GeneratorExit) and (sandbox is None or not refused):
                await self._abandon(request.sandbox_id, request.request_id, sandbox is None)
            raise
        return AsyncAgentRun(self._connection, response.run)

    async def attach(
        self, sandbox: AsyncSandbox | str, run_id: str, *, cursor: str = ""
    ) -> AsyncAgentRun:
        """Follows a run from its first event, or from a handle's `cursor`."""
        request = v1.GetAgentRunRequest(sandbox_id=_id_of(sandbox), run_id=run_id)
        response = await self._connection.call(request, v1.GetAgentRunResponse)
        return AsyncAgentRun(self._connection, response.run, cursor)

    async def plan(
        self, agent: str | CustomAgent, prompt: str, **options: Unpack[TaskOptions]
    ) -> v1.PlanAgentRunResponse:
        """Checks a task, and says what it would write and run. Makes nothing."""
        request = v1.PlanAgentRunRequest(task=_agent_task.task_of(agent, prompt, options))
        return await self._connection.call(request, v1.PlanAgentRunResponse)

    async def runs(self, sandbox: AsyncSandbox | str) -> Sequence[v1.AgentRun]:
        """Oldest first, and without their results."""
        request = v1.ListAgentRunsRequest(sandbox_id=_id_of(sandbox))
        return [*(await self._connection.call(request, v1.ListAgentRunsResponse)).runs]

    async def list(self) -> Sequence[v1.Agent]:
        response = await self._connection.call(v1.ListAgentsRequest(), v1.ListAgentsResponse)
        return [*response.agents]

    async def _make_sandbox(
        self, task: v1.AgentTask, repo: LocalPath | None, create: Mapping[str, Any]
    ) -> AsyncSandbox:
        if repo is not None:
            manifest = await _async_io.in_thread(Manifest().repository, repo)
            create = {**create, "manifest": manifest._followed_by(create.get("manifest"))}
        return await self._client.create(agent_task=task, **create)

    async def _abandon(self, sandbox_id: str, run_id: str, delete: bool) -> None:
        async def clean_up() -> None:
            try:
                if delete:
                    request = v1.DeleteSandboxRequest(sandbox_id=sandbox_id)
                    await self._connection.call_briefly(request, v1.DeleteSandboxResponse)
                else:
                    await self._cancel(sandbox_id, run_id)
            except errors.SandboxdError as error:
                _async_io.logger.warning("run %s in %s may go on: %s", run_id, sandbox_id, error)

        await self._connection.transport.protected(clean_up)

    async def _cancel(self, sandbox_id: str, run_id: str) -> None:
        request = v1.CancelAgentRunRequest(sandbox_id=sandbox_id, run_id=run_id)
        for _ in range(10):  # It may overtake the start.
            with contextlib.suppress(errors.AgentRunNotFoundError):
                await self._connection.call_briefly(request, v1.CancelAgentRunResponse)
                return
            await _async_io.sleep(OVERTAKING_SECONDS / 10)


def _id_of(sandbox: AsyncSandbox | str) -> str:
    return sandbox if isinstance(sandbox, str) else sandbox.id

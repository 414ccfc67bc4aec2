"""One agent at work."""

from __future__ import annotations

import os

from sandboxd import _agent_result, errors, v1
from sandboxd._agent_result import AgentResult
from sandboxd._async.connection import Connection
from sandboxd._async.feed import Feed
from sandboxd._async.files import AsyncFiles

# A result lacks a smaller diff only if the sandbox has lost or changed it.
_LARGEST_DIFF_IN_RESULT = 2 << 20
# For a diff and all artifacts together.
_MAX_FETCHED_BYTES = 256 << 20


class AsyncAgentRun:
    """Iterating gives each event once, also across a restart of the daemon.

    The run goes on by itself: only `cancel` stops it.
    """

    def __init__(self, connection: Connection, info: v1.AgentRun, cursor: str = "") -> None:
        self._connection = connection
        self.id = info.id
        self.sandbox_id = info.sandbox_id
        self.info = info
        """What the daemon last said of it."""
        self.cursor = cursor
        """With this, `attach` goes on after the events so far."""
        self._feed = Feed(connection, self._position, v1.AttachAgentRunResponse)
        self._ended = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} in {self.sandbox_id}>"

    def __aiter__(self) -> AsyncAgentRun:
        return self

    async def __anext__(self) -> v1.AgentEvent:
        while not self._ended:
            step = await self._feed.receive()
            if step is None:
                raise errors.DataLossError("the stream ended before the run did")
            self.cursor = step.cursor
            if step.HasField("event"):
                return step.event
            if step.HasField("progress"):
                self.info = step.progress
            elif step.HasField("finished"):
                self.info, self._ended = step.finished, True
                await self._feed.finish()
        raise StopAsyncIteration

    async def wait(self) -> AgentResult:
        """Passes over the remaining events. A run that fails is a result."""
        async for _ in self:
            pass
        return await self._result()

    async def cancel(self) -> AgentResult:
        """Kills the agent or the verification. The result has the diff so far."""
        request = v1.CancelAgentRunRequest(sandbox_id=self.sandbox_id, run_id=self.id)
        self.info = (await self._connection.call(request, v1.CancelAgentRunResponse)).run
        return await self._result()

    async def close(self) -> None:
        """Stops following it."""
        self._feed.close()

    def _position(self) -> v1.AttachAgentRunRequest:
        return v1.AttachAgentRunRequest(
            sandbox_id=self.sandbox_id, run_id=self.id, cursor=self.cursor
        )

    async def _result(self) -> AgentResult:
        """Fetches what was too large for the message. What cannot be had is a warning."""
        run, result = self.info, self.info.result
        files, room, warnings = AsyncFiles(self._connection, run.sandbox_id), _MAX_FETCHED_BYTES, []

        async def fetch(path: str, size: int) -> bytes | None:
            nonlocal room
            try:
                if size > room:
                    raise errors.TooLargeError(f"it has {size} bytes; stream it from the sandbox")
                room -= size
                if len(data := await files.read(path, length=size + 1)) == size:
                    return data
                raise errors.DataLossError("it has changed")
            except errors.SandboxdError as error:
                warnings.append(f"could not fetch {path!r}: {error}")
                return None

        diff = result.diff if result.HasField("diff") else None
        if diff is None and result.diff_size_bytes > _LARGEST_DIFF_IN_RESULT:
            diff = await fetch(result.diff_path, result.diff_size_bytes)
        elif diff is None and result.diff_path:
            warnings.append("the sandbox no longer has the diff")
        artifacts = {}
        for artifact in result.artifacts:
            name = os.fsdecode(artifact.raw_path) or artifact.path
            if artifact.HasField("content"):
                artifacts[name] = artifact.content
            elif (
                data := await fetch(f"{run.working_directory}/{name}", artifact.size_bytes)
            ) is not None:
                artifacts[name] = data
        return _agent_result.agent_result(run, diff, artifacts, warnings)

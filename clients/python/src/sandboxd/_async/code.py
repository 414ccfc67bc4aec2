"""Python and JavaScript, cell by cell. See docs/code.md."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from sandboxd import _arguments, _async_io, _values, errors, v1
from sandboxd._arguments import MAX_OUTPUT_BYTES, Language, Seconds, Size
from sandboxd._async.connection import OVERTAKING_SECONDS, Connection
from sandboxd._async.feed import Feed
from sandboxd._values import CellResult


class AsyncCode:
    """Without a `context`, a cell runs in its language's default one. That is Python's by default."""

    def __init__(self, connection: Connection, sandbox_id: str) -> None:
        self._connection = connection
        self._sandbox_id = sandbox_id

    async def run(
        self,
        source: str,
        *,
        language: Language | None = None,
        context: str | None = None,
        timeout: Seconds | None = None,
        max_output_bytes: Size = MAX_OUTPUT_BYTES,
        request_id: str | None = None,
    ) -> CellResult:
        """Runs a cell. An error in it is a result. If the call is cancelled, it is interrupted."""
        code = _code(source, language, context, timeout, max_output_bytes)
        cell_id = request_id or _arguments.new_request_id()
        request = v1.RunCellRequest(sandbox_id=self._sandbox_id, code=code, request_id=cell_id)
        try:
            response = await self._connection.call_patiently(request, v1.RunCellResponse)
        except (errors.SandboxdError, GeneratorExit):
            raise
        except BaseException:
            await self._stop(code, cell_id)
            raise
        return _values.cell_result(response)

    async def stream(
        self,
        source: str,
        *,
        language: Language | None = None,
        context: str | None = None,
        timeout: Seconds | None = None,
        max_output_bytes: Size = MAX_OUTPUT_BYTES,
        request_id: str | None = None,
    ) -> AsyncGenerator[v1.StreamCellResponse, None]:
        """Yields output and results as they come, and last `finished`. Closing it interrupts."""
        code = _code(source, language, context, timeout, max_output_bytes)
        cell_id = request_id or _arguments.new_request_id()
        replay = _Replay()

        def from_start() -> v1.StreamCellRequest:
            replay.rewind()
            return v1.StreamCellRequest(sandbox_id=self._sandbox_id, code=code, request_id=cell_id)

        feed = Feed(self._connection, from_start, v1.StreamCellResponse)
        try:
            while (step := await feed.receive()) is not None and not step.HasField("finished"):
                if replay.keep_unseen(step):
                    yield step
            await feed.finish()
        except errors.SandboxdError:
            raise
        except BaseException:
            feed.close()
            await self._stop(code, cell_id)
            raise
        if step is None:
            raise errors.DataLossError("the daemon did not say how the cell ended")
        yield step

    async def interrupt(
        self, *, language: Language | None = None, context: str | None = None
    ) -> v1.InterruptCellResponse:
        """Interrupts the running cell, as Ctrl-C does. Variables are kept."""
        request = v1.InterruptCellRequest(
            sandbox_id=self._sandbox_id, context_id=context or "", language=_language(language)
        )
        return await self._connection.call_once(request, v1.InterruptCellResponse)

    async def create_context(
        self,
        *,
        language: Language | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        request_id: str | None = None,
    ) -> v1.Context:
        """Starts an interpreter with its own variables. `request_id` becomes its id."""
        request = v1.CreateContextRequest(
            sandbox_id=self._sandbox_id,
            language=_language(language),
            working_directory=cwd or "",
            environment=env,
            user=user or "",
            request_id=request_id or _arguments.new_request_id(),
        )
        return (await self._connection.call_patiently(request, v1.CreateContextResponse)).context

    def contexts(self) -> AsyncIterator[v1.Context]:
        request = v1.ListContextsRequest(sandbox_id=self._sandbox_id)
        return self._connection.pages(request, v1.ListContextsResponse, lambda page: page.contexts)

    async def delete_context(self, context: str) -> bool:
        request = v1.DeleteContextRequest(sandbox_id=self._sandbox_id, context_id=context)
        return (await self._connection.call(request, v1.DeleteContextResponse)).existed

    async def _stop(self, code: v1.Code, cell_id: str) -> None:
        request = v1.InterruptCellRequest(
            sandbox_id=self._sandbox_id,
            context_id=code.context_id,
            language=code.language,
            cell_id=cell_id,
        )

        async def interrupt() -> None:
            for _ in range(10):  # It may overtake the request that starts the cell.
                with contextlib.suppress(errors.ContextNotFoundError):
                    found = await self._connection.call_briefly(request, v1.InterruptCellResponse)
                    if found.was_running:
                        return
                await _async_io.sleep(OVERTAKING_SECONDS / 10)

        try:
            await self._connection.transport.protected(interrupt)
        except errors.SandboxdError as error:
            _async_io.logger.warning("cell %s may still be running: %s", cell_id, error)


class _Replay:
    """A retry streams a cell from its start. This leaves out what has been passed on."""

    def __init__(self) -> None:
        self._passed_on = {"stdout": 0, "stderr": 0, "result": 0}
        self.rewind()

    def rewind(self) -> None:
        self._at = dict.fromkeys(self._passed_on, 0)

    def keep_unseen(self, step: v1.StreamCellResponse) -> bool:
        kind = step.WhichOneof("kind")
        if kind is None or kind not in self._at:
            return False
        seen = self._passed_on[kind] - self._at[kind]
        size = 1 if kind == "result" else len(getattr(step, kind))
        self._at[kind] += size
        if seen >= size:
            return False
        self._passed_on[kind] = self._at[kind]
        if seen:
            setattr(step, kind, getattr(step, kind)[seen:])
        return True


def _language(language: Language | None) -> v1.Language.ValueType:
    return v1.Language.ValueType(_arguments.enum_value(v1.Language, "LANGUAGE_", language))


def _code(
    source: str,
    language: Language | None,
    context: str | None,
    timeout: Seconds | None,
    max_output_bytes: Size,
) -> v1.Code:
    return v1.Code(
        source=source,
        language=_language(language),
        context_id=context or "",
        timeout=_arguments.duration("timeout", timeout),
        max_output_bytes=_arguments.output_bound(max_output_bytes),
    )

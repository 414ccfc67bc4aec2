"""A command that runs in a sandbox."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from sandboxd import _arguments, _async_io, _values, errors, v1
from sandboxd._arguments import MAX_OUTPUT_BYTES, Seconds, Size
from sandboxd._async.connection import OVERTAKING_SECONDS, Connection
from sandboxd._async.output import OutputReader
from sandboxd._values import ExitStatus, Output, RunResult

if TYPE_CHECKING:
    from typing_extensions import Self

_SIGKILL = 9
# How long `wait` and `poll` leave the output to a reader who is about to begin.
_READER_GRACE_SECONDS = 0.5
_WAIT_SLICE_SECONDS = 10.0


async def stop_command(connection: Connection, sandbox_id: str, exec_id: str) -> None:
    """Kills a command whose caller has gone, even if the request to start it is still under way."""
    request = v1.SignalRequest(sandbox_id=sandbox_id, exec_id=exec_id, signal=_SIGKILL)

    async def kill() -> None:
        pause, waited = 0.01, 0.0
        while waited < OVERTAKING_SECONDS:
            try:
                await connection.call_briefly(request, v1.SignalResponse)
            except errors.ExecNotFoundError:
                await _async_io.sleep(pause)
                pause, waited = min(2 * pause, 0.1), waited + pause
                continue
            except (errors.SandboxNotFoundError, errors.SandboxEndedError):
                pass
            except errors.SandboxdError as error:
                _async_io.logger.warning("command %s may still be running: %s", exec_id, error)
            return

    await connection.transport.protected(kill)


class AsyncProcess:
    """Iterate over it for its output, which continues where it was after a lost connection.

    Leaving its `with` block kills the command if `start` began it, without `detach`, and it still
    runs. One caller at a time may read; the other methods may be used beside that.
    """

    def __init__(self, connection: Connection, reader: OutputReader) -> None:
        self._connection = connection
        self._reader = reader
        self._handover = threading.Lock()  # Guards the next three, and `_reader`.
        self._readers = 0
        self._unread_since: float | None = None
        self._drained: OutputReader | None = None
        self._owned = False
        self._status: ExitStatus | None = None
        self._pid = 0
        self._stdin_lock = _async_io.Lock()
        self._feeder: _async_io.Background | None = None
        self._feeder_error: Exception | None = None

    @property
    def id(self) -> str:
        """What `Sandbox.attach` takes."""
        return self._reader.exec_id

    @property
    def pid(self) -> int:
        """Its process id inside the sandbox, or 0 if it has none."""
        return self._pid

    @property
    def status(self) -> ExitStatus | None:
        """How it ended, once reading or waiting has shown that."""
        return self._status

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    async def __aiter__(self) -> AsyncIterator[Output]:
        with self._handover:
            self._readers += 1
            self._unread_since = None
            if self._drained:
                self._drained.close()
            reader = self._reader
        try:
            while output := await reader.read():
                yield output
        finally:
            self._readers -= 1
        self._learn(reader.command)

    async def collect(self, *, max_output_bytes: Size = MAX_OUTPUT_BYTES) -> RunResult:
        """Reads the rest of the output, bounded as in `Sandbox.run`, and waits for the end."""
        bound = _arguments.output_bound(max_output_bytes)
        out, err = bytearray(), bytearray()
        printed = {"stdout": 0, "stderr": 0}
        async for output in self:
            printed[output.stream] += output.dropped_bytes + len(output.data)
            kept = out if output.stream == "stdout" else err
            kept += output.data[: bound - len(kept)]
            if len(out) + len(err) > bound:  # Each is sure of half.
                del out[max(bound - len(err), bound // 2) :]
                del err[bound - len(out) :]
        run = v1.RunResponse(exec=self._reader.command, stdout=bytes(out), stderr=bytes(err))
        run.stdout_dropped_bytes = printed["stdout"] - len(out)
        run.stderr_dropped_bytes = printed["stderr"] - len(err)
        return _values.run_result(run)

    async def wait(self) -> ExitStatus:
        """Waits for the end. If nobody reads meanwhile, only the last of the output is kept."""
        while not (status := await self.poll(3600)):
            pass
        return status

    async def poll(self, timeout: Seconds = 0) -> ExitStatus | None:
        """Waits for at most this long. Returns None if the command still runs."""
        deadline = time.monotonic() + _arguments.seconds("timeout", timeout, allow_zero=True)
        while not self._status:
            left = max(deadline - time.monotonic(), 0)
            attached = self._reader.holds_output
            step = min(left, _READER_GRACE_SECONDS if attached else _WAIT_SLICE_SECONDS)
            asked = time.monotonic()
            self._learn(await self._describe(step))
            if attached and not self._status:
                self._drain_unless_read(asked, asked + step)
            if step == left:
                break
        return self._status

    async def write(self, data: _async_io.Data) -> None:
        """Gives it input of any size. Waits while it does not read, so read its output too."""
        async with self._stdin_lock:
            await self._send_stdin(_async_io.chunks_of(data), close=False)

    async def close_stdin(self) -> None:
        """Ends its input. On a terminal this types the end-of-file character."""
        async with self._stdin_lock:
            await self._send_stdin(_async_io.chunks_of(b""), close=True)

    async def resize(self, rows: int, columns: int) -> None:
        size = v1.TerminalSize(rows=rows, columns=columns)
        request = v1.ResizeRequest(sandbox_id=self._reader.sandbox_id, exec_id=self.id, size=size)
        await self._connection.call(request, v1.ResizeResponse)

    async def signal(self, number: int, *, whole_tree: bool = False) -> None:
        """Sends a Linux signal to its process group, or to all that it started."""
        request = v1.SignalRequest(
            sandbox_id=self._reader.sandbox_id,
            exec_id=self.id,
            signal=number,
            whole_tree=whole_tree,
        )
        # A program can tell two of any other signal from one.
        call = self._connection.call if number == _SIGKILL else self._connection.call_once
        await call(request, v1.SignalResponse)

    async def kill(self) -> None:
        """Ends it and all that it started, and returns when they are gone."""
        await self.signal(_SIGKILL)

    async def close(self) -> None:
        """Does what leaving its `with` block does."""
        self._reader.close()
        if self._drained:
            self._drained.close()
        if self._feeder and self._owned:
            self._feeder.abandon()
        if self._owned and not self._status:
            self._owned = False
            await self._connection.transport.protected(self._stop_if_running)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    async def _begin(self, request: v1.StartRequest | None) -> None:
        """Starts the command, or with no request attaches to it."""
        self._learn(await self._reader.begin(request))
        if request is not None:
            self._owned = not request.detach

    async def _feed(self, chunks: AsyncIterator[bytes], *, close: bool) -> None:
        async def feed() -> None:
            try:
                # From the start, which a call that repeats a `request_id` then does not add again.
                await self._send_stdin(chunks, close=close, offset=0)
            except (errors.StdinClosedError, errors.ExecFinishedError):
                pass  # A command need not read all its input.
            except Exception as error:  # noqa: BLE001
                # The command must not take part of its input for all of it.
                self._feeder_error = error
                await stop_command(self._connection, self._reader.sandbox_id, self.id)

        await self._stdin_lock.acquire()  # What `write` is given comes after this.
        self._feeder = _async_io.Background(feed, then=self._stdin_lock.release)

    def _learn(self, command: v1.Exec) -> None:
        self._pid = command.pid
        status = _values.exit_status(command)
        if status and self._feeder_error:
            raise self._feeder_error
        self._status = status or self._status

    def _wait_request(self, timeout: float) -> v1.WaitRequest:
        limit = _arguments.duration("timeout", timeout, allow_zero=True)
        return v1.WaitRequest(sandbox_id=self._reader.sandbox_id, exec_id=self.id, timeout=limit)

    async def _describe(self, timeout: float) -> v1.Exec:
        request = self._wait_request(timeout)
        return (await self._connection.call_patiently(request, v1.WaitResponse)).exec

    def _drain_unless_read(self, wait_began: float, wait_ended: float) -> None:
        """Output that an attached reader does not take would make the command wait for ever."""
        with self._handover:
            if self._readers or not self._reader.holds_output:
                return
            self._unread_since = self._unread_since or wait_began
            if wait_ended < self._unread_since + _READER_GRACE_SECONDS:
                return
            drained = self._drained = self._reader
            self._reader = drained.at_same_place()
        _async_io.Background(drained.discard)

    async def _send_stdin(
        self, chunks: AsyncIterator[bytes], *, close: bool, offset: int | None = None
    ) -> None:
        """The daemon skips what it has at an offset, and another handle may have written since."""
        if offset is None:
            offset = (await self._describe(0)).stdin_bytes
        async for chunk in chunks:
            request = self._stdin_request(offset, chunk, close=False)
            await self._connection.call_patiently(request, v1.WriteStdinResponse)
            offset += len(chunk)
        if close:
            # On a terminal each close types the end-of-file character, which no offset counts.
            on_terminal = (await self._describe(0)).terminal
            call = self._connection.call_once if on_terminal else self._connection.call_patiently
            await call(self._stdin_request(offset, b"", close=True), v1.WriteStdinResponse)

    def _stdin_request(self, offset: int, data: bytes, *, close: bool) -> v1.WriteStdinRequest:
        return v1.WriteStdinRequest(
            sandbox_id=self._reader.sandbox_id,
            exec_id=self.id,
            data=data,
            close=close,
            offset=offset,
        )

    async def _stop_if_running(self) -> None:
        # A kill would also end the background children of a command that has finished.
        with contextlib.suppress(errors.SandboxdError):
            found = await self._connection.call_briefly(self._wait_request(0), v1.WaitResponse)
            if found.exec.HasField("result"):
                return
        await stop_command(self._connection, self._reader.sandbox_id, self.id)

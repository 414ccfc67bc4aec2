"""A sandbox and its commands."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import TYPE_CHECKING

from sandboxd import _arguments, _async_io, _sources, _values, errors, v1
from sandboxd._arguments import MAX_OUTPUT_BYTES, Argv, Seconds, Size
from sandboxd._async.code import AsyncCode
from sandboxd._async.connection import Connection
from sandboxd._async.files import AsyncFiles
from sandboxd._async.output import OutputReader
from sandboxd._async.ports import AsyncPorts
from sandboxd._async.process import AsyncProcess, stop_command
from sandboxd._async_io import opening
from sandboxd._values import RunResult

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncSandbox:
    """A handle. Its `with` block keeps an idle lease alive, and deletes the sandbox at its end."""

    def __init__(self, connection: Connection, info: v1.Sandbox) -> None:
        self._connection = connection
        self._id = info.id
        self._info = info
        self.files = AsyncFiles(connection, info.id)
        self.ports = AsyncPorts(connection, info.id)
        self.code = AsyncCode(connection, info.id)

    @property
    def id(self) -> str:
        return self._id

    @property
    def info(self) -> v1.Sandbox:
        """What the daemon last said of it. `refresh` asks again."""
        return self._info

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    async def run(
        self,
        argv: Argv | None = None,
        *,
        shell: str | None = None,
        stdin: _async_io.Data = b"",
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Seconds | None = None,
        max_output_bytes: Size = MAX_OUTPUT_BYTES,
        request_id: str | None = None,
    ) -> RunResult:
        """Runs `argv`, or the script `shell`, to its end. A failure or a timeout is a result.

        It keeps the first `max_output_bytes` of stdout and stderr together, of which each is sure
        of half. If the call is cancelled or interrupted, the command is killed.
        """
        command = _arguments.command(argv, shell, cwd, env, user, timeout)
        bound = _arguments.output_bound(max_output_bytes)
        inline = _sources.inline(stdin)
        if inline is None:
            async with await self._start(command, stdin, False, request_id) as process:
                return await process.collect(max_output_bytes=bound)
        command.stdin = inline
        exec_id = request_id or _arguments.new_request_id()
        request = v1.RunRequest(
            sandbox_id=self._id, command=command, request_id=exec_id, max_output_bytes=bound
        )
        try:
            response = await self._connection.call_patiently(request, v1.RunResponse)
        except BaseException as error:
            await self._give_up(exec_id, error)
            raise
        return _values.run_result(response)

    @opening
    async def start(
        self,
        argv: Argv | None = None,
        *,
        shell: str | None = None,
        stdin: _async_io.Data = b"",
        open_stdin: bool = False,
        terminal: bool | tuple[int, int] = False,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Seconds | None = None,
        detach: bool = False,
        request_id: str | None = None,
    ) -> AsyncProcess:
        """Starts a command, whose output makes it wait until it is read.

        Its input ends after `stdin`, unless it has `open_stdin` or a `terminal`, which is true or
        (rows, columns). With `detach` it waits for no reader, and outlives its handle.
        """
        command = _arguments.command(argv, shell, cwd, env, user, timeout)
        command.open_stdin = open_stdin
        if terminal:
            rows, columns = (24, 80) if isinstance(terminal, bool) else terminal
            command.terminal.CopyFrom(v1.TerminalSize(rows=rows, columns=columns))
        return await self._start(command, stdin, detach, request_id)

    @opening
    async def attach(
        self, exec_id: str, *, stdout_offset: int = 0, stderr_offset: int = 0
    ) -> AsyncProcess:
        """Follows a running or recently finished command. Leaving it does not kill it."""
        process = self._process(exec_id, stdout_offset, stderr_offset)
        await process._begin(None)
        return process

    def commands(self, *, running_only: bool = False) -> AsyncIterator[v1.Exec]:
        request = v1.ListExecsRequest(sandbox_id=self.id, running_only=running_only)
        return self._connection.pages(request, v1.ListExecsResponse, lambda page: page.execs)

    async def refresh(self) -> v1.Sandbox:
        """Fetches `info`, also if the sandbox has ended."""
        request = v1.GetSandboxRequest(sandbox_id=self.id)
        self._info = (await self._connection.call(request, v1.GetSandboxResponse)).sandbox
        return self._info

    async def usage(self) -> v1.Usage:
        request = v1.GetUsageRequest(sandbox_id=self.id)
        return (await self._connection.call(request, v1.GetUsageResponse)).usage

    async def renew(
        self,
        *,
        ttl: Seconds | None = None,
        idle_timeout: Seconds | None = None,
        pause_when_idle: Seconds | None = None,
    ) -> None:
        """Starts the lease afresh, or replaces it. A new `ttl` or pause ends `keep_alive`."""
        lease = _arguments.lease(ttl, idle_timeout, pause_when_idle)
        request = v1.RenewSandboxRequest(sandbox_id=self.id, lease=lease)
        self._info = (await self._connection.call(request, v1.RenewSandboxResponse)).sandbox
        if lease is not None and self._connection.leases.keeps(self.id):
            self.keep_alive(idle_timeout is not None)

    def keep_alive(self, enabled: bool = True) -> None:
        """Renews the lease, of any kind, until the sandbox is deleted or the client is closed."""
        if enabled:
            self._connection.leases.keep(self._info, renew_now=True)
        else:
            self._connection.leases.release(self.id)

    async def set_network(
        self, network: v1.NetworkPolicy | None = None, *, allow: Iterable[str] = ()
    ) -> None:
        """Replaces the whole network policy. With no arguments, it has no network."""
        policy = _arguments.network(allow, network) or v1.NetworkPolicy(mode=v1.NETWORK_MODE_NONE)
        request = v1.SetNetworkRequest(sandbox_id=self.id, network=policy)
        self._info = (await self._connection.call_patiently(request, v1.SetNetworkResponse)).sandbox

    async def pause(self) -> None:
        request = v1.PauseSandboxRequest(sandbox_id=self.id)
        self._info = (await self._connection.call(request, v1.PauseSandboxResponse)).sandbox

    async def resume(self) -> None:
        request = v1.ResumeSandboxRequest(sandbox_id=self.id)
        self._info = (await self._connection.call(request, v1.ResumeSandboxResponse)).sandbox

    async def snapshot(
        self,
        name: str = "",
        *,
        labels: Mapping[str, str] | None = None,
        request_id: str | None = None,
    ) -> v1.Snapshot:
        """Saves its files, from which `create(snapshot=...)` starts other sandboxes."""
        request_id = request_id or _arguments.new_request_id()
        request = v1.CreateSnapshotRequest(
            sandbox_id=self.id, name=name, labels=labels, request_id=request_id
        )
        return (await self._connection.call_patiently(request, v1.CreateSnapshotResponse)).snapshot

    async def delete(self) -> bool:
        """Returns false if it was gone already."""
        self.keep_alive(False)
        request = v1.DeleteSandboxRequest(sandbox_id=self.id)
        return (await self._connection.call(request, v1.DeleteSandboxResponse)).existed

    async def __aenter__(self) -> Self:
        if self._info.lease.HasField("idle_timeout"):
            self._connection.leases.keep(self._info)
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        await self._connection.transport.protected(self._delete_quietly if kind else self.delete)

    async def _delete_quietly(self) -> bool:
        """Neither hides nor holds up for long the error that ended a `with` block."""
        self.keep_alive(False)
        request = v1.DeleteSandboxRequest(sandbox_id=self.id)
        try:
            return (await self._connection.call_briefly(request, v1.DeleteSandboxResponse)).existed
        except errors.SandboxdError as error:
            _async_io.logger.warning("sandbox %s may stay until its lease ends: %s", self.id, error)
            return False

    def _process(
        self, exec_id: str, stdout_offset: int = 0, stderr_offset: int = 0
    ) -> AsyncProcess:
        position = v1.AttachRequest(
            sandbox_id=self.id,
            exec_id=exec_id,
            stdout_offset=stdout_offset,
            stderr_offset=stderr_offset,
        )
        return AsyncProcess(self._connection, OutputReader(self._connection, position))

    async def _start(
        self, command: v1.Command, stdin: _async_io.Data, detach: bool, request_id: str | None
    ) -> AsyncProcess:
        stays_open = command.open_stdin or command.HasField("terminal")
        inline = _sources.inline(stdin)
        chunks = _async_io.chunks_of(stdin) if inline is None else None
        command.stdin = inline or b""
        command.open_stdin |= inline is None
        process = self._process(request_id or _arguments.new_request_id())
        request = v1.StartRequest(
            sandbox_id=self.id, command=command, request_id=process.id, detach=detach
        )
        try:
            await process._begin(request)
            if chunks:
                await process._feed(chunks, close=not stays_open)
        except BaseException as error:
            await self._give_up(process.id, error)
            raise
        return process

    async def _give_up(self, exec_id: str, error: BaseException) -> None:
        """Kills a command whose call was cancelled, or says that its fate is not known."""
        if isinstance(error, errors.UnavailableError):
            error.message += f"; command {exec_id} may have started, and `attach` finds it if so"
        elif not isinstance(error, errors.SandboxdError | GeneratorExit):
            await stop_command(self._connection, self.id, exec_id)

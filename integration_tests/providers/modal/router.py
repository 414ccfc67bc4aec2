"""Modal's command router. It cannot signal a command, and a lost stream closes no stdin."""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from grpclib import GRPCError, Status
from integration_tests.providers.shared.process import Pipe, Process
from integration_tests.providers.shared.stand_in import Sandbox, StandIn
from modal_proto import task_command_router_pb2 as wire

from .grpc_server import Call

type Fields = dict[str, Any]

ARGUMENT_BYTES = 1 << 16
KEPT_BEHIND_A_READER = 4 << 20


class Output:
    """Takes all that a command writes, whether or not anybody reads."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._start = 0
        self._ended = False
        self._changed = asyncio.Event()

    async def keep(self, pipe: Pipe, *, piped: bool) -> None:
        async for data in pipe.chunks():
            if piped:
                self._data += data
                self._changed.set()
        self._ended = True
        self._changed.set()

    async def read(self, offset: int) -> AsyncIterator[bytes]:
        while offset >= self._start:
            at = offset - self._start
            if piece := bytes(self._data[at : at + (256 << 10)]):
                offset += len(piece)
                spare = max(offset - self._start - KEPT_BEHIND_A_READER, 0)
                del self._data[:spare]
                self._start += spare
                yield piece
            elif self._ended:
                return
            else:
                self._changed.clear()
                await self._changed.wait()
        raise GRPCError(Status.OUT_OF_RANGE, "the stand-in has dropped that output")


class Exec:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.outputs = Output(), Output()
        self.written = 0

    async def follow(self, request: Any) -> None:
        async def limit() -> None:
            try:
                await asyncio.wait_for(self.process.wait(), request.timeout_secs or None)
            except TimeoutError:
                await self.process.signal(signal.SIGKILL)

        await asyncio.gather(
            self.outputs[0].keep(self.process.stdout, piped=bool(request.stdout_config)),
            self.outputs[1].keep(self.process.stderr, piped=bool(request.stderr_config)),
            limit(),
        )


class Router:
    def __init__(self, stand_in: StandIn, find: Callable[[str], Sandbox]) -> None:
        self._stand_in = stand_in
        self._find = find
        self.methods: dict[str, Callable[..., Awaitable[Fields] | AsyncIterator[Fields]]] = {
            "TaskExecStart": self._start,
            "TaskExecStdinWriteStream": self._write,
            "TaskExecStdioRead": self._read,
            "TaskExecWait": self._wait,
        }

    def is_idle(self, sandbox: Sandbox) -> bool:
        started = [each.result() for each in sandbox.info["execs"].values() if each.done()]
        return all(each.process.code is not None for each in started if each)

    async def _exec(self, request: Any) -> Exec:
        starting = self._find(request.task_id).info["execs"].get(request.exec_id)
        started: Exec | None = starting and await asyncio.shield(starting)
        if not started:
            raise GRPCError(Status.NOT_FOUND, "there is no such command")
        return started

    async def _spawn(self, sandbox: Sandbox, request: Any) -> Exec | None:
        env = dict(request.env)
        for source in request.secret_sources:
            env |= source.env.contents
        merge = request.stderr_config == wire.TASK_EXEC_STDERR_CONFIG_STDOUT
        with contextlib.suppress(OSError):
            argv, cwd = request.command_args, request.workdir or "/"
            started = Exec(await sandbox.box.spawn(argv, cwd=cwd, env=env, merge=merge))
            self._stand_in.background(started.follow(request))
            return started
        return None

    async def _start(self, request: Any, _call: Call) -> Fields:
        sandbox = self._find(request.task_id)
        if not request.exec_id or sum(map(len, request.command_args)) > ARGUMENT_BYTES:
            raise GRPCError(Status.INVALID_ARGUMENT, "the command has no id, or is too long")
        if request.exec_id not in sandbox.info["execs"]:
            starting = self._stand_in.background(self._spawn(sandbox, request))
            sandbox.info["execs"][request.exec_id] = starting
        await self._exec(request)
        return {}

    async def _write(self, request: Any, call: Call) -> Fields:
        command = await self._exec(request.start)
        if request.start.offset != command.written:
            raise GRPCError(Status.OUT_OF_RANGE, "the offset is not that of the input")
        async for piece in call.rest:
            if piece.HasField("end"):
                command.process.stdin.close()
                break
            await command.process.stdin.write(piece.data)
            command.written += len(piece.data)
        return {}

    async def _read(self, request: Any, _call: Call) -> AsyncIterator[Fields]:
        command = await self._exec(request)
        async for data in command.outputs[request.file_descriptor].read(request.offset):
            yield {"data": data}

    async def _wait(self, request: Any, _call: Call) -> Fields:
        code = await (await self._exec(request)).process.wait()
        return {"code": code} if code >= 0 else {"signal": -code}

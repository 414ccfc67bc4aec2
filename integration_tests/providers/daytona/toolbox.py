"""The server inside a Daytona sandbox: its processes and files."""

import asyncio
import base64
import collections
import contextlib
import secrets
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from aiohttp import BodyPartReader, WSMsgType, web
from integration_tests.providers.shared.http_stand_in import Refusal
from integration_tests.providers.shared.process import Pipe, Process
from integration_tests.providers.shared.stand_in import Sandbox

if TYPE_CHECKING:
    from integration_tests.providers.daytona.stand_in import DaytonaStandIn

KEPT_FRAMES = 64


def now() -> str:
    return datetime.now(UTC).isoformat()


class Command:
    """A process, the end of its log, and the sockets that show its terminal."""

    def __init__(self, order: dict[str, Any], process: Process) -> None:
        self.id = f"proc_{secrets.token_hex(8)}"
        self.order = order
        self.process = process
        self.frames: collections.deque[tuple[int, str, bytes]] = collections.deque([], KEPT_FRAMES)
        self.cursor = 0
        self.peers: set[web.WebSocketResponse] = set()
        self.ended = asyncio.Event()

    async def follow(self) -> None:
        first = "pty" if self.order["kind"] == "pty" else "stdout"
        await asyncio.gather(
            self._log(first, self.process.stdout), self._log("stderr", self.process.stderr)
        )
        await self.process.wait()
        self.ended.set()
        await asyncio.gather(*(peer.close() for peer in list(self.peers)))

    async def _log(self, channel: str, pipe: Pipe) -> None:
        async for data in pipe.chunks():
            self.cursor += 1
            self.frames.append((self.cursor, channel, data))
            for peer in list(self.peers):
                with contextlib.suppress(ConnectionError):
                    await peer.send_bytes(data)

    def page(self, after: int, encoding: str) -> dict[str, Any]:
        def encoded(data: bytes) -> str:
            exact = encoding == "base64"
            return (base64.b64encode(data) if exact else data).decode(errors="replace")

        stamp = int(time.time() * 1000)
        return {
            "frames": [
                {"cursor": str(at), "channel": channel, "data": encoded(data), "timestamp": stamp}
                for at, channel, data in self.frames
                if at > after
            ],
            "nextCursor": str(self.cursor),
            "eof": self.ended.is_set(),
            "truncatedHead": self.cursor > KEPT_FRAMES,
        }

    def describe(self) -> dict[str, Any]:
        view = {name: self.order[name] for name in ("kind", "stdin", "keepLogs")}
        view |= {"id": self.id, "createdAt": now(), "cwd": "/", "truncatedHead": False}
        if not self.ended.is_set():
            return {**view, "state": "running"}
        return {**view, "state": "terminal", "reason": "exited", "exitCode": self.process.code}


class Toolbox:
    def __init__(self, stand_in: "DaytonaStandIn") -> None:
        self.stand_in = stand_in

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/toolbox/{id}/processes", self.start),
            web.get("/toolbox/{id}/processes/{process}/logs", self.logs),
            web.get("/toolbox/{id}/processes/{process}/attach", self.attach),
            web.post("/toolbox/{id}/files/upload", self.upload),
            web.get("/toolbox/{id}/files/download", self.download),
        ]

    def sandbox(self, request: web.Request) -> Sandbox:
        """Only the sandbox's own token opens it."""
        sandbox = self.stand_in.sandboxes.get(request.match_info["id"])
        if sandbox is None:
            raise Refusal(404, "there is no such sandbox")
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        assert token != self.stand_in.key
        if token not in sandbox.info["tokens"]:
            raise Refusal(401, "the token is not valid")
        if sandbox.info["view"]["status"] != "running":
            raise Refusal(409, "the sandbox is not running", "SANDBOX_NOT_RUNNING")
        return sandbox

    def command(self, request: web.Request) -> Command:
        commands: dict[str, Command] = self.sandbox(request).info["commands"]
        if command := commands.get(request.match_info["process"]):
            return command
        raise Refusal(404, "there is no such process", "PROCESS_NOT_FOUND")

    async def start(self, request: web.Request) -> web.Response:
        order = await request.json()
        sandbox = self.sandbox(request)
        size = order.get("terminal")
        assert (size is not None) == (order["kind"] == "pty")
        process = await sandbox.box.spawn(
            order.get("argv") or [order.get("shell", "bash"), "-c", order["shellCommand"]],
            cwd=order.get("cwd"),
            env=order.get("env"),
            terminal=size and (size["rows"], size["cols"]),
        )
        if order["stdin"] == "closed":
            process.stdin.close()
        command = Command(order, process)
        sandbox.info["commands"][command.id] = command
        self.stand_in.background(command.follow())
        if wait := request.query.get("waitMs"):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(command.ended.wait(), int(wait) / 1000)
        view = command.describe()
        if encoding := request.query.get("logs"):
            view["logs"] = command.page(0, encoding)
        return web.json_response(view, status=201)

    async def logs(self, request: web.Request) -> web.Response:
        after = int(request.query.get("cursor", 0))
        return web.json_response(self.command(request).page(after, request.query["encoding"]))

    async def attach(self, request: web.Request) -> web.StreamResponse:
        """Without a cursor, only new output. The process outlives the connection."""
        command = self.command(request)
        peer = await self.stand_in.web_socket(request)
        at = int(request.query.get("cursor", command.cursor))
        while later := [frame for frame in command.frames if frame[0] > at]:
            at, _, data = later[0]
            await peer.send_bytes(data)
        if command.ended.is_set():
            await peer.close()
        command.peers.add(peer)
        with contextlib.suppress(OSError):
            async for message in peer:
                if message.type is WSMsgType.BINARY:
                    await command.process.stdin.write(message.data)
        command.peers.discard(peer)
        return peer

    async def upload(self, request: web.Request) -> web.Response:
        part = await (await request.multipart()).next()
        assert isinstance(part, BodyPartReader)
        assert part.name == "file"
        data = bytes(await part.read())
        await self.sandbox(request).box.write(request.query["path"], data)
        return web.json_response({"path": request.query["path"], "bytes": len(data)})

    async def download(self, request: web.Request) -> web.Response:
        try:
            return web.Response(body=await self.sandbox(request).box.read(request.query["path"]))
        except FileNotFoundError as error:
            raise Refusal(404, "there is no such file", "FILE_NOT_FOUND") from error

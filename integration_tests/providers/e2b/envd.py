"""E2B's agent in a sandbox: processes over the Connect protocol, and files."""

import asyncio
import base64
import contextlib
import errno
import json
import posixpath
import signal
import struct
from typing import Any

from aiohttp import web
from integration_tests.providers.shared.disk import USER_ID
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal
from integration_tests.providers.shared.process import Pipe, Process
from integration_tests.providers.shared.stand_in import Sandbox

STREAM_TYPE = "application/connect+json"
END_OF_STREAM = 2
HOMES = {"root": "/root", "user": "/home/user"}
SIGNALS = {"SIGNAL_SIGTERM": signal.SIGTERM, "SIGNAL_SIGKILL": signal.SIGKILL}
SANDBOX = web.RequestKey("sandbox", Sandbox)


def frame(message: dict[str, Any], flags: int = 0) -> bytes:
    data = json.dumps(message).encode()
    return struct.pack(">BI", flags, len(data)) + data


def end_event(code: int) -> dict[str, Any]:
    """Protobuf's JSON leaves out what is zero or false."""
    if code < 0:
        status = f"signal: {str(signal.strsignal(-code)).lower()}"
        return {"exitCode": -1, "status": status, "error": status}
    end = {"exited": True, "status": f"exit status {code}"}
    return end | {"exitCode": code, "error": end["status"]} if code else end


def known_user(name: str) -> str:
    if name not in HOMES:
        raise Refusal(401, f"invalid username: '{name}'", "unauthenticated")
    return name


def cut_streams(sandbox: Sandbox) -> None:
    """As happens when a sandbox is paused, copied or killed."""
    for request in sandbox.info["streams"].values():
        if request.transport:
            request.transport.abort()


class Envd:
    def __init__(self, server: HttpStandIn) -> None:
        self._server = server

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/health", self.health),
            web.get("/files", self.download),
            web.post("/files", self.upload),
            web.post("/process.Process/Start", self.start),
            web.post("/process.Process/SendInput", self.send_input),
            web.post("/process.Process/CloseStdin", self.close_stdin),
            web.post("/process.Process/SendSignal", self.send_signal),
        ]

    def authenticate(self, request: web.Request) -> None:
        sandbox = self._server.sandboxes.get(request.headers.get("E2b-Sandbox-Id", ""))
        if not sandbox or sandbox.box.frozen or not sandbox.box.running:
            raise Refusal(502, "The sandbox was not found")
        if request.headers.get("E2b-Sandbox-Port") != "49983":
            raise Refusal(502, "The sandbox is running but port is not open")
        if request.headers.get("X-Access-Token") != sandbox.info["token"]:
            raise Refusal(401, "unauthorized access, please provide a valid access token")
        # Whoever is root in the sandbox can read what its agent is sent.
        assert self._server.key not in str(request.raw_headers), "the key was sent to a sandbox"
        request[SANDBOX] = sandbox

    async def health(self, request: web.Request) -> web.Response:
        return web.Response(status=204)

    async def download(self, request: web.Request) -> web.Response:
        path = self._path(request, request.query["path"])
        try:
            return web.Response(body=await request[SANDBOX].box.read(path, user="root"))
        except FileNotFoundError:
            raise Refusal(404, f"path '{path}' does not exist") from None
        except IsADirectoryError:
            raise Refusal(400, f"path '{path}' is a directory") from None

    async def upload(self, request: web.Request) -> web.Response:
        if request.content_type == "application/octet-stream":
            name, data = request.query["path"], await request.read()
        elif request.content_type == "multipart/form-data":
            file = (await request.post())["file"]
            assert isinstance(file, web.FileField)
            name, data = request.query.get("path", file.filename), file.file.read()
        else:
            raise Refusal(400, f"unsupported content type: {request.content_type}")
        box, path = request[SANDBOX].box, self._path(request, name)
        owner = 0 if request.query.get("username") == "root" else USER_ID
        try:
            # The agent is root, and gives away what it has made.
            with contextlib.suppress(PermissionError):
                folder, user = posixpath.dirname(path), "user" if owner else "root"
                await box.call("makedirs", folder, 0o755, True, user=user)
            await box.write(path, data, user="root")
            await box.call("chown", path, owner, owner, user="root")
        except OSError as error:
            status = {errno.ENOSPC: 507, errno.EISDIR: 400}.get(error.errno or 0, 500)
            raise Refusal(status, f"error writing file: {error}") from None
        return web.json_response([{"name": posixpath.basename(path), "type": "file", "path": path}])

    async def start(self, request: web.Request) -> web.StreamResponse:
        if request.content_type != STREAM_TYPE:
            raise Refusal(415, "unsupported content type")
        body = await request.read()
        if body[:5] != struct.pack(">BI", 0, max(len(body) - 5, 0)):
            raise Refusal(400, "protocol error: incomplete envelope", "invalid_argument")
        try:
            process = await self._spawn(request, json.loads(body[5:]))
        except Refusal as refusal:
            response = await self._server.stream(request, STREAM_TYPE)
            error = {"code": refusal.code, "message": refusal.message}
            await response.write(frame({"error": error}, END_OF_STREAM))
            return response
        streams = request[SANDBOX].info["streams"]
        streams[process.pid] = request
        try:
            return await self._follow(request, process)
        finally:
            # The process outlives its stream, with its stdin open. Its output is dropped.
            del streams[process.pid]
            for pipe in (process.stdout, process.stderr):
                self._server.background(self._drain(pipe))

    async def send_input(self, request: web.Request) -> web.Response:
        process, message = await self._select(request)
        try:
            await process.stdin.write(base64.b64decode(message["input"]["stdin"], validate=True))
        except OSError as error:
            raise Refusal(500, f"error writing to stdin: {error}", "internal") from None
        return web.json_response({})

    async def close_stdin(self, request: web.Request) -> web.Response:
        (await self._select(request))[0].stdin.close()
        return web.json_response({})

    async def send_signal(self, request: web.Request) -> web.Response:
        process, message = await self._select(request)
        await process.signal(SIGNALS[message["signal"]])
        return web.json_response({})

    def _path(self, request: web.Request, path: str) -> str:
        return posixpath.join(HOMES[known_user(request.query.get("username", "user"))], path)

    async def _spawn(self, request: web.Request, message: dict[str, Any]) -> Process:
        assert "pty" not in message, "the stand-in has no terminals"
        sandbox, config = request[SANDBOX], message["process"]
        basic = request.headers.get("Authorization", "").removeprefix("Basic ")
        user = known_user(base64.b64decode(basic).decode().partition(":")[0] or "user")
        argv = ["/bin/sh", "-c", 'exec "$@"', "--", config["cmd"], *config.get("args", [])]
        try:
            process = await sandbox.box.spawn(
                argv, cwd=config.get("cwd"), env=config.get("envs"), user=user
            )
        except FileNotFoundError:
            raise Refusal(
                400, f"cwd '{config['cwd']}' does not exist", "invalid_argument"
            ) from None
        sandbox.info["processes"][process.pid] = process
        if not message.get("stdin", True):
            process.stdin.close()
        if limit := int(request.headers.get("Connect-Timeout-Ms", 0)):
            self._server.background(self._kill_after(process, limit / 1000))
        return process

    async def _follow(self, request: web.Request, process: Process) -> web.StreamResponse:
        response = await self._server.stream(request, STREAM_TYPE)
        turn = asyncio.Lock()

        async def send(**event: Any) -> None:
            async with turn:
                await response.write(frame({"event": event}))

        async def copy(name: str, pipe: Pipe) -> None:
            async for data in pipe.chunks(32 << 10):
                await send(data={name: base64.b64encode(data).decode()})

        await send(start={"pid": process.pid})
        # The end comes only once every child has closed the pipes too.
        copies = asyncio.gather(copy("stdout", process.stdout), copy("stderr", process.stderr))
        interval = int(request.headers.get("Keepalive-Ping-Interval", 90))
        try:
            while not (await asyncio.wait([copies], timeout=interval))[0]:
                await send(keepalive={})
            await copies
        finally:
            copies.cancel()
        await send(end=end_event(await process.wait()))
        await response.write(frame({}, END_OF_STREAM))
        return response

    async def _select(self, request: web.Request) -> tuple[Process, dict[str, Any]]:
        if request.content_type != "application/json":
            raise Refusal(415, "unsupported content type")
        message = await request.json()
        pid = message["process"]["pid"]
        process = request[SANDBOX].info["processes"].get(pid)
        if process is None or process.code is not None:
            raise Refusal(404, f"process with pid {pid} not found", "not_found")
        return process, message

    async def _kill_after(self, process: Process, seconds: float) -> None:
        try:
            await asyncio.wait_for(process.wait(), seconds)
        except TimeoutError:
            await process.signal(signal.SIGKILL)

    async def _drain(self, pipe: Pipe) -> None:
        while await pipe.read():
            pass

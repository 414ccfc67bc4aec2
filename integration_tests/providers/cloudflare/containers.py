"""Cloudflare's containers, as the Durable Objects in bridge.js and in our Worker's test see them.

No client speaks this protocol: it only joins workerd to the boxes.
"""

import asyncio
import os
import signal
import stat
import struct

from aiohttp import web
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.network import BLOCKED, OPEN
from integration_tests.providers.shared.process import Pipe
from integration_tests.providers.shared.stand_in import Sandbox, StandIn

from .buckets import Bucket

SLEEP_AFTER = 600
PID, STDOUT, STDERR, EXIT = range(4)


def _fits_at_once(fifo: int, data: bytes) -> bool:
    try:
        return os.write(fifo, data) == len(data)
    except BlockingIOError:
        return False


class Containers:
    def __init__(self, server: StandIn, bucket: Bucket, *, writes_like_bun: bool) -> None:
        self.max_instances = 1000
        self.unused: dict[str, Spec] = {}
        """Started, but with no box until their first use. The bridge starts one to delete it."""
        self._server = server
        self._bucket = bucket
        self._writes_like_bun = writes_like_bun

    def routes(self) -> list[web.RouteDef]:
        return [
            web.put("/{id}", self.start),
            web.get("/{id}", self.state),
            web.delete("/{id}", self.destroy),
            web.post("/{id}/exec", self.exec),
            web.post("/{id}/kill", self.kill),
            web.get("/{id}/file", self.read),
            web.put("/{id}/file", self.write),
            web.post("/{id}/mount", self.mount),
            web.post("/{id}/unmount", self.unmount),
        ]

    async def start(self, request: web.Request) -> web.Response:
        if len(self._server.sandboxes) + len(self.unused) >= self.max_instances:
            raise web.HTTPConflict(text="Maximum number of running container instances exceeded")
        # As in the images of the bridge's template and of our Worker.
        self.unused[request.match_info["id"]] = Spec(
            OPEN if request.query["internet"] == "true" else BLOCKED,
            user="sandbox",
            home="/home/sandbox",
            folders=["/workspace"],
        )
        return web.Response()

    async def state(self, request: web.Request) -> web.Response:
        return web.json_response(
            request.match_info["id"] in {*self._server.sandboxes, *self.unused}
        )

    async def destroy(self, request: web.Request) -> web.Response:
        if not self.unused.pop(request.match_info["id"], None):
            await self._server.delete(await self._use(request))
        return web.Response()

    async def exec(self, request: web.Request) -> web.StreamResponse:
        """Replies with frames: a kind, a length and the bytes. The process outlives the reply."""
        body, box = await request.json(), (await self._use(request)).box
        process = await box.spawn(body["argv"], cwd=body.get("cwd", "/workspace"))
        process.stdin.close()
        response = web.StreamResponse()

        async def send(kind: int, data: bytes) -> None:
            await response.write(struct.pack(">BI", kind, len(data)) + data)

        async def copy(kind: int, pipe: Pipe) -> None:
            try:
                async for data in pipe.chunks():
                    await send(kind, data)
            except ConnectionError:
                await pipe.read_all()

        await response.prepare(request)
        await send(PID, b"%d" % process.pid)
        await asyncio.gather(copy(STDOUT, process.stdout), copy(STDERR, process.stderr))
        code = await process.wait()
        if box.running:
            await send(EXIT, b"%d" % (code if code >= 0 else 128 - code))
        return response

    async def kill(self, request: web.Request) -> web.Response:
        await (await self._use(request)).box.call(
            "kill", -int(request.query["pid"]), signal.SIGKILL
        )
        return web.Response()

    async def read(self, request: web.Request) -> web.Response:
        try:
            return web.Response(
                body=await (await self._use(request)).box.read(request.query["path"])
            )
        except FileNotFoundError:
            raise web.HTTPNotFound from None

    async def write(self, request: web.Request) -> web.Response:
        path, data, box = (
            request.query["path"],
            await request.read(),
            (await self._use(request)).box,
        )
        try:
            file = await box.open(path, "wb")
        except FileNotFoundError:
            if not self._writes_like_bun:
                raise
            await box.write(path, data)
            return web.Response()
        with file:
            if not stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                file.write(data)
                return web.Response()
            pipe = Pipe(os.dup(file.fileno()))
            try:
                if not self._writes_like_bun:
                    await pipe.write(data)
                elif not _fits_at_once(file.fileno(), data):
                    await asyncio.Event().wait()  # Bun 1.3.12 never gets over a full FIFO.
            finally:
                pipe.close()
        return web.Response()

    async def mount(self, request: web.Request) -> web.Response:
        body, box = await request.json(), (await self._use(request)).box
        await self._bucket.mount(box, body["path"], body["prefix"], body["readOnly"])
        return web.Response()

    async def unmount(self, request: web.Request) -> web.Response:
        await self._bucket.unmount((await self._use(request)).box, await request.text())
        return web.Response()

    async def _use(self, request: web.Request) -> Sandbox:
        if spec := self.unused.pop(request.match_info["id"], None):
            await self._server.create(request.match_info["id"], spec)
        sandbox = self._server.sandboxes.get(request.match_info["id"])
        if not sandbox:
            raise web.HTTPGone(text="the container is not running")
        self._server.set_expiry(sandbox, SLEEP_AFTER)
        return sandbox

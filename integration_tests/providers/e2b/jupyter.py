"""E2B's interpreter server and Blaxel's copy of it, after their source. It has only Python.

Its kernels are real, and run in the box as root. The server itself runs outside, on a socket of the
box's. Unlike the real one, it restarts no kernel that has died, and has no default context.
"""

import asyncio
import contextlib
import importlib
import json
import signal
import sys
import sysconfig
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from integration_tests.providers.shared.box import Box
from integration_tests.providers.shared.stand_in import StandIn
from jupyter_client.asynchronous.client import AsyncKernelClient

type Event = dict[str, Any]

PYTHON = "/opt/python"
FORMS = {
    "text/html": "html",
    "text/markdown": "markdown",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "text/latex": "latex",
    "application/json": "json",
    "application/javascript": "javascript",
}
CHANNELS = ("shell", "iopub", "stdin", "control", "hb")
# Jupyter, too, takes a dead kernel's status only some time later.
LAUNCHER = 'setsid python3 -m ipykernel_launcher -f "$0" >/dev/null 2>&1 & echo $!; exec sleep 1d'


def python_volumes() -> list[tuple[Path, str, bool]]:
    """For `Spec.volumes`: the tests' own Python with its packages."""
    importlib.import_module("ipykernel.kernelapp")  # A box could not keep what it compiles.
    packages = Path(sysconfig.get_path("purelib"))
    inside = Path(PYTHON) / packages.relative_to(sys.prefix)
    return [(Path(sys.base_prefix), PYTHON, True), (packages, str(inside), True)]


def result_of(forms: dict[str, Any], is_main: bool) -> Event:
    event: Event = {"type": "result", "is_main_result": is_main}
    if (text := forms.pop("text/plain", None)) is not None:
        event["text"] = text[1:-1] if text[:1] in ("'", '"') and text[0] == text[-1] else text
    event |= {name: forms.pop(kind) for kind, name in FORMS.items() if kind in forms}
    return event | {"extra": forms}


def event_of(message: dict[str, Any]) -> Event | None:
    kind, content = message["msg_type"], message["content"]
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind == "stream":
        time = message["header"]["date"].isoformat()
        return {"type": content["name"], "text": content["text"], "timestamp": time}
    if kind == "error":
        words = {"name": content["ename"], "value": content["evalue"]}
        return {"type": "error", **words, "traceback": "".join(content["traceback"])}
    if kind in ("display_data", "execute_result"):
        return result_of(content["data"], kind == "execute_result")
    return None


@dataclass
class Kernel:
    view: dict[str, str]
    pid: int
    launcher_pid: int
    client: AsyncKernelClient
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def execute(self, code: str, silent: bool = False) -> AsyncIterator[Event]:
        asked = self.client.execute(code, silent=silent, allow_stdin=False)
        while True:
            message = await self.client.get_iopub_msg()
            if message["parent_header"].get("msg_id") != asked:
                continue
            if message["content"].get("execution_state") == "idle":
                return
            if event := event_of(message):
                yield event


class InterpreterServer:
    """Its requests join the stand-in's record. Any fault that is injected gives a 500."""

    def __init__(self, stand_in: StandIn, box: Box) -> None:
        self.kernels: dict[str, Kernel] = {}
        self._stand_in = stand_in
        self._box = box

    async def start(self, port: int) -> None:
        @web.middleware
        async def record(request: web.Request, handler: Handler) -> web.StreamResponse:
            resource = request.match_info.route.resource
            if resource and self._stand_in.admit(f"{request.method} {resource.canonical}"):
                raise web.HTTPInternalServerError
            return await handler(request)

        link = "/usr/local/bin/python3"
        await self._box.call("symlink", f"{PYTHON}/bin/python3", link, user="root")
        application = web.Application(middlewares=[record], client_max_size=1 << 30)
        application.router.add_post("/contexts", self._create)
        application.router.add_delete("/contexts/{id}", self._delete)
        application.router.add_post("/execute", self._execute)
        self._runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await self._runner.setup()
        listener = await self._box.new_socket()
        listener.bind(("0.0.0.0", port))
        await web.SockSite(self._runner, listener).start()

    async def stop(self) -> None:
        await self._runner.cleanup()
        while self.kernels:
            self.kernels.popitem()[1].client.stop_channels()

    async def _create(self, request: web.Request) -> web.Response:
        body = await request.json()
        view = {"id": str(uuid.uuid4()), "language": "python", "cwd": body.get("cwd", "/")}
        if body.get("language", "python") != "python":
            return web.Response(status=500, text="Failed to create context")
        path = f"/root/{view['id'][:8]}"
        ports = {f"{name}_port": number for number, name in enumerate(CHANNELS, 1)}
        wiring: Any = {"transport": "ipc", "ip": path, "key": view["id"], **ports}
        await self._box.write(path, json.dumps(wiring).encode(), user="root")
        launcher = await self._box.spawn(["sh", "-c", LAUNCHER, path], user="root")
        pid = int(await launcher.stdout.read())
        client = AsyncKernelClient()
        client.load_connection_info(wiring | {"ip": f"{self._box.root}{path}"})
        client.start_channels(stdin=False, hb=False, control=False)
        kernel = self.kernels[view["id"]] = Kernel(view, pid, launcher.pid, client)
        # What a kernel publishes before the client has subscribed is lost.
        while not await client.iopub_channel.msg_ready():
            client.kernel_info()
            await client.get_shell_msg()
            await asyncio.sleep(0.02)
        async for _ in kernel.execute(f"%cd {view['cwd']}", silent=True):
            pass
        return web.json_response(view)

    async def _delete(self, request: web.Request) -> web.Response:
        kernel = self._find(request.match_info["id"])
        for pid in (kernel.pid, kernel.launcher_pid):
            await self._signal_group(pid, signal.SIGKILL)
        self.kernels.pop(kernel.view["id"]).client.stop_channels()
        return web.json_response(None)

    async def _execute(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        kernel = self._find(body["context_id"])
        response = web.StreamResponse()
        await response.prepare(request)
        async with kernel.turn:
            try:
                async for event in kernel.execute(body["code"]):
                    await response.write(json.dumps(event).encode() + b"\n")
            except (asyncio.CancelledError, ConnectionError):
                self._stand_in.background(self._signal_group(kernel.pid, signal.SIGINT))
                return response
        await response.write(b'{"type": "end_of_execution"}\n')
        return response

    def _find(self, context: str) -> Kernel:
        if context not in self.kernels:
            raise web.HTTPNotFound(text=f"Context {context} not found")
        return self.kernels[context]

    async def _signal_group(self, pid: int, number: int) -> None:
        with contextlib.suppress(OSError):
            await self._box.call("killpg", pid, number, user="root")

"""Cloudflare: a real Worker in workerd, Cloudflare's runtime, with boxes as its containers.

Clients reach it through a proxy that keeps the record and injects the faults.
"""

import asyncio
import socket
import subprocess
import traceback
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal

from .containers import Containers

HERE = Path(__file__).parent
ESBUILD = HERE / "node_modules/@esbuild/linux-x64/bin/esbuild"
WORKERD = HERE / "node_modules/@cloudflare/workerd-linux-64/bin/workerd"
CONFIG = """using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "http", service = "main")],
  services = [
    (name = "containers", external = (address = "127.0.0.1:{port}", http = ())),
    (name = "internet", network = (allow = [])),
    (name = "main", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js")],
      compatibilityDate = "{date}",
      compatibilityFlags = ["nodejs_compat"],
      durableObjectNamespaces = [{namespaces}],
      durableObjectStorage = (inMemory = void),
      bindings = [
        (name = "CONTAINERS", service = "containers"),
        (name = "SANDBOX_API_KEY", text = "{key}"),
        {bindings}
      ],
    )),
  ],
);
"""


class Cloudflare(HttpStandIn):
    entry = HERE / "bridge.js"
    date = "2025-05-06"
    classes: tuple[tuple[str, str], ...] = (("Sandbox", "Sandbox"), ("WarmPool", "WarmPool"))
    """The bindings of Durable Objects, each with its class."""
    writes_like_bun = True

    def routes(self) -> list[web.RouteDef]:
        sandbox = "/v1/sandbox/{id}"
        return [
            web.post("/v1/sandbox", self.forward),
            web.delete(sandbox, self.forward),
            web.get(f"{sandbox}/running", self.forward),
            web.post(f"{sandbox}/exec", self.forward),
            web.route("*", f"{sandbox}/file/{{path:.*}}", self.forward),
        ]

    def authenticate(self, request: web.Request) -> None:
        """The Worker does."""

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        return web.json_response({"error": refusal.message}, status=refusal.status)

    def leftovers(self) -> list[str]:
        return [*self.sandboxes, *self.containers.unused]

    async def serve(self) -> None:
        self.containers = Containers(self, writes_like_bun=self.writes_like_bun)
        application = web.Application(
            middlewares=[web.middleware(lambda request, handler: self._guard(request, handler))],
            client_max_size=1 << 30,
        )
        application.add_routes(self.containers.routes())
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        self.cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        port = await asyncio.to_thread(self._start_worker, runner.addresses[0][1])
        self._worker = await self.cleanup.enter_async_context(
            aiohttp.ClientSession(
                f"http://127.0.0.1:{port}",
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
                timeout=aiohttp.ClientTimeout(),
                skip_auto_headers=["Accept-Encoding"],
            )
        )
        await super().serve()

    async def forward(self, request: web.Request) -> web.StreamResponse:
        headers = {k: v for k, v in request.headers.items() if k.lower() == "authorization"}
        body = await request.read() or None
        async with self._worker.request(
            request.method, request.rel_url, headers=headers, data=body
        ) as reply:
            if reply.content_type != "text/event-stream":
                body = await reply.read()
                return web.Response(status=reply.status, body=body, content_type=reply.content_type)
            response = await self.stream(request, reply.content_type)
            async for data in reply.content.iter_any():
                await response.write(data)
            return response

    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except OSError as error:
            return web.Response(status=500, text=str(error))
        except web.HTTPException:
            raise
        except Exception:
            self.crashes.append(traceback.format_exc())
            raise

    def _start_worker(self, containers_port: int) -> int:
        flags = ["--bundle", "--format=esm", "--conditions=workerd", "--log-level=error"]
        flags += ["--external:cloudflare:*", "--external:node:*"]
        subprocess.run(
            [ESBUILD, self.entry, *flags, f"--outfile={self.folder}/worker.js"], check=True
        )
        namespace = '(className = "{0}", uniqueKey = "{0}", preventEviction = true)'
        binding = '(name = "{}", durableObjectNamespace = "{}")'
        config = self.folder / "config.capnp"
        config.write_text(
            CONFIG.format(
                port=containers_port,
                date=self.date,
                key=self.key,
                namespaces=", ".join(namespace.format(name) for _, name in self.classes),
                bindings=", ".join(binding.format(*each) for each in self.classes),
            )
        )
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            workerd = subprocess.Popen(
                [WORKERD, "serve", config, f"--socket-fd=http={listener.fileno()}"],
                pass_fds=[listener.fileno()],
                stdout=subprocess.DEVNULL,
            )
            self.cleanup.callback(workerd.wait)
            self.cleanup.callback(workerd.kill)
            return int(listener.getsockname()[1])

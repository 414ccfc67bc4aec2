"""Cloudflare: a real Worker in workerd, Cloudflare's runtime, with boxes as its containers.

Clients reach it through a proxy that keeps the record and injects the faults.
"""

import asyncio
import json
import os
import socket
import subprocess
import traceback
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal

from .buckets import Bucket
from .containers import Containers

HERE = Path(__file__).parent
ESBUILD = HERE / "node_modules/@esbuild/linux-x64/bin/esbuild"
WORKERD = HERE / "node_modules/@cloudflare/workerd-linux-64/bin/workerd"
VOLUME_MARK = "cnhggpcn"  # "-vo-", as the backend spells it in an id.
CONFIG = """using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "http", service = "main")],
  services = [
    (name = "containers", external = (address = "127.0.0.1:{port}", http = ())),
    (name = "internet", external = (address = "127.0.0.1:{bucket_port}", http = ())),
    (name = "main", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js")],
      compatibilityDate = "{date}",
      compatibilityFlags = {flags},
      durableObjectNamespaces = [{namespaces}],
      durableObjectStorage = (inMemory = void),
      bindings = [
        (name = "CONTAINERS", service = "containers"),
        (name = "SANDBOX_API_KEY", text = "{key}"),
        (name = "R2_ACCESS_KEY_ID", text = "{bucket.key_id}"),
        (name = "R2_SECRET_ACCESS_KEY", text = "{bucket.secret}"),
        (name = "BUCKET_REGION", text = "auto"),
        {bindings}
      ],
    )),
  ],
);
"""


class Cloudflare(HttpStandIn):
    entry = HERE / "bridge.js"
    date = "2025-05-06"
    flags: tuple[str, ...] = ("nodejs_compat", "enable_ctx_exports")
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
            web.post(f"{sandbox}/persist", self.forward),
            web.post(f"{sandbox}/mount", self.forward),
            web.post(f"{sandbox}/unmount", self.forward),
            web.route("*", f"{sandbox}/file/{{path:.*}}", self.forward),
        ]

    def authenticate(self, request: web.Request) -> None:
        """The Worker does."""

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        return web.json_response({"error": refusal.message}, status=refusal.status)

    def orphans(self) -> list[str]:
        """A daemon may stop while it deletes a volume, and then finishes that at its next start."""
        return super().orphans() if len(self.sandboxes) > len(self._errands) else []

    def leftovers(self) -> list[str]:
        return [*self.sandboxes, *self.containers.unused, *os.listdir(self.bucket.folder)]

    async def serve(self) -> None:
        self._errands: set[str] = set()
        self.bucket = Bucket(self.new_folder())
        self.containers = Containers(self, self.bucket, writes_like_bun=self.writes_like_bun)
        ports = [await self._listen(each.routes()) for each in (self.containers, self.bucket)]
        port = await asyncio.to_thread(self._start_worker, *ports)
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
        if VOLUME_MARK in (name := request.match_info.get("id", "")):
            self._errands.add(name)
        async with self._worker.request(
            request.method, request.rel_url, headers=headers, data=body
        ) as reply:
            if request.method == "DELETE":
                self._errands.discard(name)
            if reply.content_type != "text/event-stream":
                body = await reply.read()
                return web.Response(status=reply.status, body=body, content_type=reply.content_type)
            response = await self.stream(request, reply.content_type)
            async for data in reply.content.iter_any():
                await response.write(data)
            return response

    async def _listen(self, routes: list[web.RouteDef]) -> int:
        application = web.Application(
            middlewares=[web.middleware(lambda request, handler: self._guard(request, handler))],
            client_max_size=1 << 30,
        )
        application.add_routes(routes)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        self.cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return int(runner.addresses[0][1])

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

    def _start_worker(self, containers_port: int, bucket_port: int) -> int:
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
                bucket_port=bucket_port,
                bucket=self.bucket,
                date=self.date,
                flags=json.dumps(self.flags),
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

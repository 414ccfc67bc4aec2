"""Blaxel's control plane and gateway, after the Python SDK. `sandbox_api` is what runs inside."""

import contextlib
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from integration_tests.providers.e2b.jupyter import InterpreterServer, python_volumes
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.gateway import pass_to_port
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal, fault_of
from integration_tests.providers.shared.network import BLOCKED, OPEN, Network
from integration_tests.providers.shared.stand_in import Sandbox

from .sandbox_api import SandboxApi
from .volumes import Volumes

WORKSPACE = "made-up"
INTERPRETER_IMAGE, INTERPRETER_PORT = "blaxel/jupyter-server", 8888
IMAGES = ("blaxel/base-image:latest", "blaxel/py-app:latest", INTERPRETER_IMAGE)
REGIONS = ("us-was-1", "us-pdx-1", "eu-lon-1")
FIRST_PAGED_VERSION = "2026-04-28"
RESERVED_PORTS = {80, 443, 8080}
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
STANDBY_SECONDS = 15


def _ttl_seconds(runtime: dict[str, Any]) -> int | None:
    if not runtime.get("ttl"):
        return None
    match = re.fullmatch(r"(\d+)([smhdw])", runtime["ttl"])
    if not match or (seconds := int(match[1]) * UNITS[match[2]]) < 300:
        raise Refusal(400, "ttl must be a duration of at least 5m", "VALIDATION_FAILED")
    return seconds


def _network(wanted: dict[str, Any]) -> Network:
    """What a program reaches without Blaxel's proxy, which alone knows the list of names."""
    return BLOCKED if "proxy" in wanted.get("firewall", {}).get("rulesets", []) else OPEN


class Blaxel(HttpStandIn):
    """A sandbox's URL is `/sbx/NAME` on the same server."""

    def __init__(self, delay: float | None = None) -> None:
        super().__init__(delay)
        self.data_url: str | None = None
        """In place of `url`, in the address of each new sandbox."""
        self.knows_firewall = True
        """Otherwise it drops that field, as an API does with one that it does not know."""
        self.api = SandboxApi(self, self._awake)
        self.volumes = Volumes(self, REGIONS[0])

    def routes(self) -> Iterable[web.RouteDef]:
        return [
            web.post("/v0/sandboxes", self._create),
            web.get("/v0/sandboxes", self._list),
            web.get("/v0/sandboxes/{name}", self._get),
            web.put("/v0/sandboxes/{name}", self._update),
            web.delete("/v0/sandboxes/{name}", self._delete),
            web.get("/sbx/{name}/port/{port}/{path:.*}", self._port),
            web.post("/sbx/{name}/port/{port}/{path:.*}", self._port),
            *self.volumes.routes(),
            *self.api.routes("/sbx/{name}"),
        ]

    def authenticate(self, request: web.Request) -> None:
        if request.headers.get("X-Blaxel-Authorization") != f"Bearer {self.key}":
            raise Refusal(401, "the key is not known", "AUTHENTICATION_FAILED")
        if request.headers.get("X-Blaxel-Workspace") != WORKSPACE:
            raise Refusal(403, "the key is not of this workspace", "UNAUTHORIZED_WORKSPACE")

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        status = refusal.status
        body: dict[str, Any] = {"error": refusal.message}
        if self.route_of(request) == "POST /v0/sandboxes":
            body = {"code": refusal.code, "message": refusal.message, "status_code": status}
        elif request.path.startswith("/v0/"):
            body["code"] = status
        return web.json_response(body, status=status)

    def leftovers(self) -> list[str]:
        return [*super().leftovers(), *self.volumes.views]

    async def expire(self, sandbox: Sandbox) -> None:
        """Its record stays for a while."""
        sandbox.info["status"] = "TERMINATED"
        await sandbox.box.stop()

    async def delete(self, sandbox: Sandbox) -> None:
        await super().delete(sandbox)
        if interpreter := sandbox.info.pop("interpreter", None):
            await interpreter.stop()

    def go_to_standby(self, sandbox: Sandbox) -> None:
        """What happens a while after its last request, unless something keeps it awake."""
        if not sandbox.info["connections"] and not self.api.keeps_awake(sandbox):
            sandbox.box.freeze()

    def _find(self, request: web.Request) -> Sandbox:
        if sandbox := self.sandboxes.get(request.match_info["name"]):
            return sandbox
        raise Refusal(404, "Sandbox not found")

    def _awake(self, request: web.Request) -> Sandbox:
        sandbox = self._find(request)
        if not sandbox.box.running:
            raise Refusal(404, "the workload was not found")
        sandbox.box.thaw()
        if timer := sandbox.info.get("standby"):
            timer.cancel()
        sandbox.info["standby"] = self.loop.call_later(STANDBY_SECONDS, self.go_to_standby, sandbox)
        return sandbox

    def _show(self, sandbox: Sandbox) -> dict[str, Any]:
        info = sandbox.info
        created = datetime.fromtimestamp(info["created"], UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
        own = {"url": info["url"], "createdAt": created, "workspace": WORKSPACE}
        return {
            "metadata": info["metadata"] | own,
            "spec": info["wanted"],
            "status": info["status"],
            "state": "STANDBY" if sandbox.box.frozen else "RUNNING",
        }

    async def _create(self, request: web.Request) -> web.Response:
        body = await request.json()
        name, spec = body["metadata"]["name"], body["spec"]
        runtime = spec["runtime"]
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,47}[a-z0-9])?", name):
            raise Refusal(400, "the name is not valid", "VALIDATION_FAILED")
        if known := self.sandboxes.get(name):
            if request.query.get("createIfNotExist") != "true":
                raise Refusal(409, f"Sandbox {name} already exists", "SANDBOX_ALREADY_EXISTS")
            return web.json_response(self._show(known))
        if runtime["image"] not in IMAGES:
            raise Refusal(400, f"the image {runtime['image']} is not supported", "INVALID_IMAGE")
        if spec.setdefault("region", REGIONS[0]) not in REGIONS:
            raise Refusal(400, f"there is no region {spec['region']}", "INVALID_REGION")
        if RESERVED_PORTS & {port["target"] for port in runtime.get("ports", [])}:
            raise Refusal(400, "a port is reserved", "INVALID_PORTS")
        ttl = _ttl_seconds(runtime)
        network = spec.get("network", {})
        if not self.knows_firewall:
            network.pop("firewall", None)
        variables = {each["name"]: each["value"] for each in runtime.get("envs", [])}
        if "proxy" in network:
            # Nothing listens there.
            variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:49152")
            variables["NO_PROXY"] = "localhost,127.0.0.1,.local,.internal"
        box = Spec(
            network=_network(network),
            user="root",
            home="/blaxel",
            env=variables,
            memory_bytes=runtime["memory"] << 20,
            volumes=self.volumes.attach(name, spec),
        )
        if runtime["image"] == INTERPRETER_IMAGE:
            box.volumes += python_volumes()
        sandbox = await self.create(
            name,
            box,
            metadata=body["metadata"],
            wanted=spec,
            url=f"{self.data_url or self.url}/sbx/{name}",
            created=time.time(),
            status="DEPLOYING",
            connections=0,
        )
        if runtime["image"] == INTERPRETER_IMAGE:
            sandbox.info["interpreter"] = InterpreterServer(self, sandbox.box)
            await sandbox.info["interpreter"].start(INTERPRETER_PORT)
        sandbox.info["status"] = "DEPLOYED"
        self.set_expiry(sandbox, ttl)
        return web.json_response(self._show(sandbox))

    async def _list(self, request: web.Request) -> web.Response:
        shown = [self._show(each) for each in self.sandboxes.values()]
        if request.query.get("showTerminated") != "true":
            shown = [each for each in shown if each["status"] != "TERMINATED"]
        if request.headers.get("Blaxel-Version", "") < FIRST_PAGED_VERSION:
            return web.json_response(shown)
        limit = int(request.query.get("limit", 50))
        page, cursor = self.page(shown, request.query.get("cursor"), limit, fault_of(request))
        meta = {"hasMore": cursor is not None, "nextCursor": cursor or "", "total": len(shown)}
        return web.json_response({"data": page, "meta": meta})

    async def _get(self, request: web.Request) -> web.Response:
        return web.json_response(self._show(self._find(request)))

    async def _update(self, request: web.Request) -> web.Response:
        spec = (await request.json())["spec"]
        sandbox = self._find(request)
        ttl = _ttl_seconds(spec["runtime"])
        before, sandbox.info["wanted"] = sandbox.info["wanted"], spec
        sandbox.box.spec.network = _network(spec.get("network", {}))
        self.set_expiry(sandbox, ttl and sandbox.info["created"] + ttl - time.time())
        if any(before["runtime"][key] != spec["runtime"].get(key) for key in ("image", "memory")):
            await sandbox.box.stop()
            await sandbox.box.start()
        return web.json_response(self._show(sandbox))

    async def _delete(self, request: web.Request) -> web.Response:
        sandbox = self._find(request)
        sandbox.info["status"] = "DELETING"
        await self.delete(sandbox)
        return web.json_response(self._show(sandbox))

    async def _port(self, request: web.Request) -> web.StreamResponse:
        sandbox, port = self._awake(request), int(request.match_info["port"])
        if port not in [
            each["target"] for each in sandbox.info["wanted"]["runtime"].get("ports", [])
        ]:
            raise Refusal(404, f"the port {port} was not declared")
        sandbox.info["connections"] += 1
        try:
            return await pass_to_port(self, request, sandbox.box, port, request.match_info["path"])
        finally:
            sandbox.info["connections"] -= 1
            with contextlib.suppress(Refusal):
                self._awake(request)

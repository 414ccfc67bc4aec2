"""E2B's control plane, after its Python SDK and the server in e2b-dev/infra.

It ignores `Idempotency-Key`, as that server does. Its snapshots hold only the disk.
"""

import ipaddress
import re
import secrets
import time
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote_plus

from aiohttp import web
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.gateway import pass_to_port
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal, fault_of
from integration_tests.providers.shared.network import Network
from integration_tests.providers.shared.stand_in import Sandbox

from .envd import Envd, cut_streams
from .jupyter import InterpreterServer, python_volumes

MAX_LIFETIME = 3600  # On the smallest plan.
EVERYTHING = "0.0.0.0/0"
TEAM = "team"
INTERPRETER_TEMPLATE, INTERPRETER_PORT = "code-interpreter-v1", 49999
TEMPLATES = ("base", INTERPRETER_TEMPLATE)
CREATE_FIELDS = {
    *("templateID", "timeout", "cpuCount", "memoryMB", "autoPause", "autoPauseMemory"),
    *("allow_internet_access", "network", "metadata", "envVars", "volumeMounts"),
}


def is_address(rule: str) -> bool:
    try:
        ipaddress.ip_network(rule, strict=False)
    except ValueError:
        return False
    return True


def network_of(rules: dict[str, Any], internet: bool) -> Network:
    allow, deny = rules.get("allowOut", []), rules.get("denyOut", [])
    if not all(map(is_address, deny)):
        raise Refusal(400, "invalid denied CIDR")
    if not all(map(is_address, allow)) and EVERYTHING not in deny:
        raise Refusal(400, "domains in allow out need 'ALL_TRAFFIC' in deny out")
    return Network(default=internet, allow=allow, deny=deny)


def timeout_of(body: dict[str, Any]) -> int:
    timeout: int = body.get("timeout", 300)
    if timeout > MAX_LIFETIME:
        raise Refusal(400, "Timeout cannot be greater than 1 hours")
    return timeout


def template_name(reference: str) -> str:
    return reference.removeprefix(f"{TEAM}/").removesuffix(":default")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def summary(sandbox: Sandbox) -> dict[str, Any]:
    return {
        "sandboxID": sandbox.id,
        "templateID": sandbox.info["template"],
        "clientID": "6532622b",
        "envdVersion": "0.6.13",
    }


def listing(sandbox: Sandbox) -> dict[str, Any]:
    return summary(sandbox) | {
        "state": "paused" if sandbox.box.frozen else "running",
        "startedAt": timestamp(sandbox.info["started"]),
        "endAt": timestamp(sandbox.expires_at or time.time()),
        "cpuCount": sandbox.box.spec.cpus or 2,
        "memoryMB": (sandbox.box.spec.memory_bytes or 512 << 20) >> 20,
        "diskSizeMB": 10240,
        "metadata": sandbox.info["metadata"],
        "pausedRetentionSeconds": None,
        "expiresAt": None,
    }


def access(sandbox: Sandbox) -> dict[str, Any]:
    return summary(sandbox) | {"envdAccessToken": sandbox.info["token"], "domain": None}


def snapshot_info(name: str) -> dict[str, Any]:
    return {"snapshotID": f"{TEAM}/{name}:default", "names": [f"{TEAM}/{name}"]}


class E2b(HttpStandIn):
    def __init__(self, delay: float | None = None) -> None:
        super().__init__(delay)
        self.snapshots: dict[str, Path] = {}
        self.volumes: dict[str, tuple[str, Path]] = {}
        """By name, the id and the folder."""
        self._envd = Envd(self)
        self._envd_paths = {route.path for route in self._envd.routes()}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v2/sandboxes", self.post_sandbox),
            web.get("/v2/sandboxes", self.list_sandboxes),
            web.get("/sandboxes/{id}", self.get_sandbox),
            web.delete("/sandboxes/{id}", self.kill),
            web.post("/sandboxes/{id}/timeout", self.set_timeout),
            web.put("/sandboxes/{id}/network", self.set_network),
            web.post("/sandboxes/{id}/pause", self.pause),
            web.post("/v2/sandboxes/{id}/connect", self.connect),
            web.post("/sandboxes/{id}/snapshots", self.post_snapshot),
            web.get("/snapshots", self.list_snapshots),
            web.delete("/templates/{id}", self.delete_template),
            web.post("/volumes", self.post_volume),
            web.get("/volumes", self.list_volumes),
            web.delete("/volumes/{id}", self.delete_volume),
            web.post("/execute", self.pass_to_interpreter),
            web.post("/contexts", self.pass_to_interpreter),
            web.delete("/contexts/{id}", self.pass_to_interpreter),
            *self._envd.routes(),
        ]

    def authenticate(self, request: web.Request) -> None:
        if request.path in self._envd_paths:
            self._envd.authenticate(request)
        elif request.match_info.handler == self.pass_to_interpreter:
            if request.headers.get("E2b-Sandbox-Port") != str(INTERPRETER_PORT):
                raise Refusal(502, "The sandbox is running but port is not open")
        elif request.headers.get("X-API-Key") != self.key:
            raise Refusal(401, "Invalid API key")

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        body = {"code": refusal.code or refusal.status, "message": refusal.message}
        return web.json_response(body, status=refusal.status)

    def leftovers(self) -> list[str]:
        return [*self.sandboxes, *self.snapshots, *self.volumes]

    async def delete(self, sandbox: Sandbox) -> None:
        cut_streams(sandbox)
        await super().delete(sandbox)
        if interpreter := sandbox.info.pop("interpreter", None):
            await interpreter.stop()

    async def pass_to_interpreter(self, request: web.Request) -> web.StreamResponse:
        box = self.sandboxes[request.headers["E2b-Sandbox-Id"]].box
        return await pass_to_port(self, request, box, INTERPRETER_PORT, request.path[1:])

    async def post_sandbox(self, request: web.Request) -> web.Response:
        body = await request.json()
        assert set(body) <= CREATE_FIELDS and not body.get("autoPause"), f"not modelled: {body}"
        template, timeout = template_name(body["templateID"]), timeout_of(body)
        if template not in TEMPLATES and template not in self.snapshots:
            raise Refusal(404, f"template '{template}' not found")
        spec = Spec(
            network_of(body.get("network", {}), body.get("allow_internet_access", True)),
            env=body.get("envVars", {}),
            cpus=body.get("cpuCount"),
            memory_bytes=body.get("memoryMB", 0) << 20,
            snapshot=self.snapshots.get(template),
            volumes=[self._mount(each) for each in body.get("volumeMounts", [])],
        )
        if template == INTERPRETER_TEMPLATE:
            spec.volumes += python_volumes()
        sandbox = await self.create(
            f"i{secrets.token_hex(10)}",
            spec,
            template=template,
            metadata=body.get("metadata", {}),
            token=secrets.token_hex(32),
            started=time.time(),
            processes={},
            streams={},
        )
        if template == INTERPRETER_TEMPLATE:
            sandbox.info["interpreter"] = InterpreterServer(self, sandbox.box)
            await sandbox.info["interpreter"].start(INTERPRETER_PORT)
        self.set_expiry(sandbox, timeout)
        return web.json_response(access(sandbox), status=201)

    async def list_sandboxes(self, request: web.Request) -> web.Response:
        states = ",".join(request.query.getall("state", ["running,paused"])).split(",")
        # The filter is unescaped as a whole, and then each part again.
        text = unquote_plus(request.query.get("metadata", ""))
        pairs = [tuple(map(unquote_plus, pair.split("="))) for pair in text.split("&") if text]
        if any(len(pair) != 2 for pair in pairs):
            raise Refusal(400, "invalid key value pair in query")
        found = [
            each
            for each in map(listing, reversed(self.sandboxes.values()))
            if each["state"] in states and set(pairs) <= each["metadata"].items()
        ]
        return self._page(request, found)

    async def get_sandbox(self, request: web.Request) -> web.Response:
        sandbox = self._find(request)
        return web.json_response(listing(sandbox) | access(sandbox))

    async def kill(self, request: web.Request) -> web.Response:
        await self.delete(self._find(request))
        return web.Response(status=204)

    async def set_timeout(self, request: web.Request) -> web.Response:
        self._keep(self._running(request), (await request.json())["timeout"])
        return web.Response(status=204)

    async def set_network(self, request: web.Request) -> web.Response:
        body = await request.json()
        network = network_of(body, body.get("allow_internet_access", True))
        self._running(request).box.spec.network = network
        return web.Response(status=204)

    async def pause(self, request: web.Request) -> web.Response:
        sandbox = self._find(request)
        assert (await request.json()).get("memory", True), "not modelled: a pause without memory"
        if sandbox.box.frozen:
            raise Refusal(409, f"Error pausing sandbox - sandbox '{sandbox.id}' is already paused")
        cut_streams(sandbox)
        sandbox.box.freeze()
        self.set_expiry(sandbox, None)  # A paused sandbox is kept for ever.
        return web.Response(status=204)

    async def connect(self, request: web.Request) -> web.Response:
        sandbox, timeout = self._find(request), timeout_of(await request.json())
        paused = sandbox.box.frozen
        if paused:
            sandbox.box.thaw()
            sandbox.info["started"] = time.time()
        self._keep(sandbox, max(timeout, (sandbox.expires_at or 0) - time.time()))
        return web.json_response(access(sandbox), status=201 if paused else 200)

    async def post_snapshot(self, request: web.Request) -> web.Response:
        sandbox, body = self._running(request), await request.json()
        assert body.get("memory") is False, "not modelled: a snapshot with memory"
        name, folder = body.get("name") or secrets.token_hex(10), self.new_folder()
        cut_streams(sandbox)
        await sandbox.box.snapshot(folder)
        self.snapshots[name] = folder
        return web.json_response(snapshot_info(name), status=201)

    async def list_snapshots(self, request: web.Request) -> web.Response:
        wanted = template_name(request.query.get("name", ""))
        names = [name for name in self.snapshots if wanted in ("", name)]
        return self._page(request, [snapshot_info(name) for name in names])

    async def delete_template(self, request: web.Request) -> web.Response:
        name = template_name(request.match_info["id"])
        if name not in self.snapshots:
            raise Refusal(404, f"template '{name}' not found")
        if any(sandbox.info["template"] == name for sandbox in self.sandboxes.values()):
            raise Refusal(400, f"cannot delete template '{name}' because sandboxes are using it")
        del self.snapshots[name]
        return web.Response(status=204)

    async def post_volume(self, request: web.Request) -> web.Response:
        name = (await request.json())["name"]
        if not re.fullmatch(r"[a-zA-Z0-9_-]+", name):
            raise Refusal(400, "Invalid volume name")
        if name in self.volumes:
            raise Refusal(400, f"Volume with name '{name}' already exists")
        self.volumes[name] = str(uuid.uuid4()), self.new_folder()
        made = {"volumeID": self.volumes[name][0], "name": name, "token": secrets.token_hex(16)}
        return web.json_response(made, status=201)

    async def list_volumes(self, _request: web.Request) -> web.Response:
        return web.json_response(
            [{"volumeID": volume_id, "name": name} for name, (volume_id, _) in self.volumes.items()]
        )

    async def delete_volume(self, request: web.Request) -> web.Response:
        for name, (volume_id, _) in self.volumes.items():
            if volume_id == request.match_info["id"]:
                del self.volumes[name]
                return web.Response(status=204)
        raise Refusal(404, "Volume not found")

    def _mount(self, mount: dict[str, str]) -> tuple[Path, str, bool]:
        if mount["name"] not in self.volumes:
            raise Refusal(400, f"volume '{mount['name']}' not found")
        return self.volumes[mount["name"]][1], mount["path"], False

    def _find(self, request: web.Request) -> Sandbox:
        if sandbox := self.sandboxes.get(request.match_info["id"]):
            return sandbox
        raise Refusal(404, f'Sandbox "{request.match_info["id"]}" doesn\'t exist')

    def _running(self, request: web.Request) -> Sandbox:
        sandbox = self._find(request)
        if sandbox.box.frozen:
            raise Refusal(404, f'Sandbox "{sandbox.id}" doesn\'t exist')
        return sandbox

    def _keep(self, sandbox: Sandbox, seconds: float) -> None:
        """What lies beyond the plan's limit, counted from the start, is silently cut."""
        self.set_expiry(sandbox, min(seconds, sandbox.info["started"] + MAX_LIFETIME - time.time()))

    def _page(self, request: web.Request, items: Sequence[dict[str, Any]]) -> web.Response:
        limit = int(request.query.get("limit", 100))
        if not 1 <= limit <= 100:
            raise Refusal(400, "limit must be between 1 and 100")
        page, cursor = self.page(items, request.query.get("nextToken"), limit, fault_of(request))
        return web.json_response(page, headers={"X-Next-Token": cursor} if cursor else {})

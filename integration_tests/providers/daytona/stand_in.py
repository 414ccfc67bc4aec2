"""Daytona's v2 API, as `daytona` 2.17.0 expects it."""

import asyncio
import json
import secrets
from http import HTTPStatus
from typing import Any

from aiohttp import web
from integration_tests.providers.daytona.storage import PLATFORM_IMAGE, Storage, Stored
from integration_tests.providers.daytona.toolbox import Toolbox, now
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal, fault_of
from integration_tests.providers.shared.network import Network
from integration_tests.providers.shared.stand_in import Sandbox

type View = dict[str, Any]

LIFECYCLE_FIELDS = {"timeout_seconds", "on_timeout", "idle_expiry_seconds", "on_idle_timeout"}
NEXT_STATUS = {"pausing": "paused", "booting": "running"}
FAR_AHEAD = "2100-01-01T00:00:00Z"


def rules_of(policy: View) -> View:
    domains = policy.get("allow_domains")
    if any("." not in each for each in domains or []):
        raise Refusal(400, "a domain needs two labels")
    block_all = policy.get("block_all", domains is not None)
    return {"version": 2, "block_all": block_all, "allow_domains": domains, "allow_cidrs": []}


def network_of(rules: View) -> Network:
    return Network(not rules["block_all"], allow=rules["allow_domains"] or ())


class DaytonaStandIn(HttpStandIn):
    """A pause, a resume and a new network policy are each done only after one more read."""

    free_gpus = 2
    boots_slowly = False
    has_search = True
    search_lags = False
    """Its index has not yet heard of any sandbox."""

    def __init__(self, delay: float | None = None) -> None:
        super().__init__(delay)
        self.storage = Storage(self)
        self.views: dict[str, View] = {}
        """Of deleted sandboxes too."""

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/sandboxes", self.make),
            web.post("/sandboxes/gpu", self.make),
            web.get("/sandboxes", self.list_sandboxes),
            web.get("/sandboxes/search", self.search),
            web.get("/sandboxes/batch-wait", self.await_many),
            web.get("/sandboxes/{id}", self.get),
            web.delete("/sandboxes/{id}", self.remove),
            web.post("/sandboxes/{id}/pause", self.pause),
            web.post("/sandboxes/{id}/resume", self.resume),
            web.post("/sandboxes/{id}/access-token", self.mint),
            web.patch("/sandboxes/{id}/lifecycle-policy", self.set_lifecycle),
            web.get("/sandboxes/{id}/network-policy", self.get_policy),
            web.put("/sandboxes/{id}/network-policy", self.set_policy),
            *self.storage.routes(),
            *Toolbox(self).routes(),
        ]

    def authenticate(self, request: web.Request) -> None:
        has_key = request.headers.get("Authorization") == f"Bearer {self.key}"
        if not has_key and not request.path.startswith("/toolbox/"):
            raise Refusal(401, "the key is not valid")

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        source = "DAYTONA_DAEMON" if request.path.startswith("/toolbox/") else "DAYTONA_API"
        code = refusal.code or HTTPStatus(refusal.status).name
        body = {"code": code, "message": refusal.message, "source": source}
        return web.json_response(body, status=refusal.status)

    def leftovers(self) -> list[str]:
        """An image without a name expires by itself."""
        names = [each.view["name"] for each in self.storage.items]
        return [*super().leftovers(), *filter(None, names)]

    async def expire(self, sandbox: Sandbox) -> None:
        assert sandbox.info["view"]["lifecycle_policy"].get("on_timeout") == "delete"
        await self.delete(sandbox)

    async def delete(self, sandbox: Sandbox) -> None:
        sandbox.info["view"]["status"] = "deleted"
        await super().delete(sandbox)

    def live(self, request: web.Request, status: str | None = None) -> Sandbox:
        view = self.views.get(request.match_info["id"])
        if view is None:
            raise Refusal(404, "there is no such sandbox")
        if view["status"] == "deleted" or status not in (None, view["status"]):
            raise Refusal(409, f"the sandbox is {view['status']}")
        return self.sandboxes[view["id"]]

    def spec_of(self, order: View) -> tuple[Spec, list[Stored]]:
        user = order.get("user", "daytona")
        spec = Spec(network_of(rules_of(order.get("network_policy", {}))), user=user)
        spec.home = "/root" if user == "root" else f"/home/{user}"
        spec.memory_bytes = order.get("memory_max_mib", 0) << 20 or None
        uses = []
        if order.get("image", PLATFORM_IMAGE) != PLATFORM_IMAGE:
            uses.append(self.storage.ready(order["image"]))
            spec.snapshot = uses[0].folder
        for mount in order.get("volumes", []):
            volume = self.storage.ready(mount["volume"])
            if mount.get("read_only") and volume.view["type"] != "bucket":
                raise Refusal(400, "only a bucket can be read-only", "READ_ONLY_UNSUPPORTED")
            assert volume.folder
            spec.volumes.append((volume.folder, mount["mount_path"], bool(mount.get("read_only"))))
            uses.append(volume)
        return spec, uses

    def apply_lifecycle(self, sandbox: Sandbox, change: View) -> None:
        if change.keys() - LIFECYCLE_FIELDS:
            raise Refusal(400, "the lifecycle policy has an unknown field")
        sandbox.info["view"]["lifecycle_policy"] |= change
        if "timeout_seconds" in change:
            self.set_expiry(sandbox, change["timeout_seconds"])

    def accepted(self, sandbox: Sandbox, token: str | None) -> web.Response:
        view = sandbox.info["view"]
        fields = {name: view[name] for name in ("id", "name", "status", "toolbox_proxy_url")}
        access = {"access_token": token, "access_token_expires_at": token and FAR_AHEAD}
        return web.json_response({**fields, **access, "wait_cap_seconds": 3}, status=201)

    async def make(self, request: web.Request) -> web.Response:
        order = await request.json()
        key = request.headers.get("Idempotency-Key")
        for each in self.sandboxes.values():
            if key and each.info["key"] == key:
                if each.info["order"] != order:
                    raise Refusal(409, "the key had another request", "IDEMPOTENCY_KEY_REUSED")
                return self.accepted(each, None)
        if request.path.endswith("gpu"):
            if "image" not in order or order.keys() & {"persistent", "cpu_arch", "spot"}:
                raise Refusal(400, "that is no request for a GPU sandbox")
            if order["gpu"] > self.free_gpus:
                raise Refusal(429, "the organization's GPU limit is reached", "LIMIT_EXCEEDED")
        spec, uses = self.spec_of(order)
        sandbox_id, token = f"sbx_{secrets.token_hex(10)}", secrets.token_urlsafe(32)
        view = self.views[sandbox_id] = {
            "id": sandbox_id,
            "name": order.get("name", sandbox_id),
            "status": "pending",
            "labels": order.get("labels", {}),
            "persistent": order.get("persistent", False),
            "class": "gpu" if "gpu" in order else "linux",
            "region_id": order.get("region_id", "us"),
            "toolbox_proxy_url": f"{self.url}/toolbox/{{sandbox_id}}",
            "lifecycle_policy": {"wake_on_request": False},
            "created_at": now(),
            "port_map": [],
            **{name: order.get(name, 1) for name in ("cpu", "cores_max")},
            **{name: order.get(name, 1024) for name in ("memory_mib", "disk_mib")},
        }
        rules = rules_of(order.get("network_policy", {}))
        policy = {"desired": rules, "applied": rules, "desired_revision": 1, "applied_revision": 1}
        info = {"order": order, "view": view, "uses": uses, "policy": policy, "commands": {}}
        sandbox = await self.create(sandbox_id, spec, key=key, tokens={token}, **info)
        sandbox.box.show_gpus(order.get("gpu", 0))
        self.apply_lifecycle(sandbox, order.get("lifecycle_policy", {}))
        if view["status"] == "pending":
            view["status"] = "booting" if self.boots_slowly else "running"
        return self.accepted(sandbox, token)

    def advance(self, view: View) -> None:
        if view["status"] in NEXT_STATUS:
            view["status"] = NEXT_STATUS[view["status"]]
            box = self.sandboxes[view["id"]].box
            (box.freeze if view["status"] == "paused" else box.thaw)()

    async def get(self, request: web.Request) -> web.Response:
        view = self.views.get(request.match_info["id"])
        if view is None:
            raise Refusal(404, "there is no such sandbox")
        response = web.json_response(view)
        self.advance(view)
        return response

    async def await_many(self, request: web.Request) -> web.Response:
        views = [self.views[each] for each in request.query["ids"].split(",")]
        for view in views:
            self.advance(view)
        return web.json_response({"sandboxes": views})

    def page_of(self, request: web.Request, views: list[View]) -> web.Response:
        query = request.query
        limit = int(query.get("limit", 100))
        page, cursor = self.page(views, query.get("cursor"), limit, fault_of(request))
        items = [{**each, "cursor": each["id"]} for each in page]
        count = {"total": len(views), "total_relation": "eq"}
        return web.json_response({"sandboxes": items, "next_cursor": cursor, **count})

    async def list_sandboxes(self, request: web.Request) -> web.Response:
        return self.page_of(request, [each.info["view"] for each in self.sandboxes.values()])

    async def search(self, request: web.Request) -> web.Response:
        """Under the name `localhost` it is a deployment that has none, for the SDK's check."""
        if not self.has_search or request.url.host == "localhost":
            raise Refusal(501, "this deployment has no search", "SEARCH_NOT_CONFIGURED")
        labels = json.loads(request.query.get("labels", "{}")).items()
        views = [each for each in self.views.values() if labels <= each["labels"].items()]
        return self.page_of(request, [] if self.search_lags else views)

    async def remove(self, request: web.Request) -> web.Response:
        sandbox = self.live(request)
        await self.delete(sandbox)
        return web.json_response({"id": sandbox.id, "status": "deleting"}, status=202)

    async def pause(self, request: web.Request) -> web.Response:
        sandbox = self.live(request, "running")
        if not sandbox.info["view"]["persistent"] or sandbox.box.spec.volumes:
            raise Refusal(409, "only a persistent sandbox without volumes can pause")
        sandbox.info["view"]["status"] = "pausing"
        peers = [peer for each in sandbox.info["commands"].values() for peer in each.peers]
        await asyncio.gather(*(peer.close(code=1011) for peer in peers))
        return web.json_response({"id": sandbox.id, "status": "pausing"}, status=202)

    async def resume(self, request: web.Request) -> web.Response:
        sandbox = self.live(request, "paused")
        sandbox.info["view"]["status"] = "booting"
        return web.json_response({"id": sandbox.id, "status": "booting"}, status=202)

    async def mint(self, request: web.Request) -> web.Response:
        order = await request.json() if request.can_read_body else {}
        operations = order.get("operations", ["toolbox"])
        token = secrets.token_urlsafe(32)
        if "toolbox" in operations:
            self.live(request).info["tokens"].add(token)
        grant = {"operations": operations, "ports": order.get("ports"), "expires_at": FAR_AHEAD}
        return web.json_response({"access_token": token, "token_type": "Bearer", **grant})

    async def set_lifecycle(self, request: web.Request) -> web.Response:
        change = await request.json()
        sandbox = self.live(request)
        self.apply_lifecycle(sandbox, change)
        policy = sandbox.info["view"]["lifecycle_policy"]
        return web.json_response({"id": sandbox.id, "lifecycle_policy": policy})

    def policy_of(self, sandbox: Sandbox) -> web.Response:
        policy = sandbox.info["policy"]
        revision = policy["desired_revision"]
        status = "applied" if policy["applied_revision"] == revision else "pending"
        return web.json_response({**policy, "status": status}, headers={"ETag": f'"{revision}"'})

    async def get_policy(self, request: web.Request) -> web.Response:
        sandbox = self.live(request)
        policy = sandbox.info["policy"]
        policy |= {"applied": policy["desired"], "applied_revision": policy["desired_revision"]}
        sandbox.box.spec.network = network_of(policy["applied"])
        return self.policy_of(sandbox)

    async def set_policy(self, request: web.Request) -> web.Response:
        rules = rules_of(await request.json())
        sandbox = self.live(request)
        policy = sandbox.info["policy"]
        if request.headers.get("If-Match") != f'"{policy["desired_revision"]}"':
            raise Refusal(412, "the tag is stale", "STALE_NETWORK_POLICY_REVISION")
        policy |= {"desired": rules, "desired_revision": policy["desired_revision"] + 1}
        return self.policy_of(sandbox)

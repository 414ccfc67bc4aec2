"""Runloop, as `runloop-api-client` 3.0.0 expects it."""

import asyncio
import contextlib
import itertools
import json
import posixpath
import shutil
import time
from pathlib import Path
from typing import Any

from aiohttp import BodyPartReader, web
from integration_tests.providers.runloop.execution import Execution
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal, fault_of
from integration_tests.providers.shared.network import OPEN, Network
from integration_tests.providers.shared.stand_in import Sandbox

type View = dict[str, Any]

BLUEPRINT = "made-up-blueprint"
DEVBOX = "/v1/devboxes/{id}"
EXECUTION = DEVBOX + "/executions/{execution}"
SNAPSHOTS = "/v1/devboxes/disk_snapshots"
POLICIES = "/v1/network-policies"
SHARED_POLICY = "sandboxd-deny-all"
POLICY_LISTS = ("allowed_hostnames", "allowed_cidrs")
NEXT_STATUS = {"suspending": "suspended", "resuming": "running"}
POLICY_FLAGS = (
    "allow_all",
    "allow_agent_gateway",
    "allow_devbox_to_devbox",
    "allow_mcp_gateway",
    "allow_runloop_mirrors",
)


def now_ms() -> int:
    return int(time.time() * 1000)


def found[T](items: dict[str, T], name: str) -> T:
    if name not in items:
        raise Refusal(404, f"{name} was not found")
    return items[name]


def network_of(policy: View) -> Network:
    return Network(policy["egress"]["allow_all"], allow=policy["egress"]["allowed_hostnames"])


def page_of(request: web.Request, field: str, views: list[View]) -> web.Response:
    """A page has at most 2 items, so that clients page."""
    rest = [each for each in views if each["id"] > request.query.get("starting_after", "")]
    if fault_of(request) is Fault.EMPTY_PAGE:
        return web.json_response({field: [], "has_more": True})
    return web.json_response({field: rest[:2], "has_more": len(rest) > 2})


class RunloopStandIn(HttpStandIn):
    """A suspension and a resumption are each done only after one more read."""

    stream_seconds = 5.0
    """After this long, a stream of output ends with 408."""
    booting_reads = 0
    """How many reads of a new devbox find it provisioning."""
    max_policies = 100
    policy_seconds = 0.05
    """How long a changed policy takes to reach its devboxes."""
    policy_gate: asyncio.Event | None = None
    """No policy is made until it is set."""

    def __init__(self, delay: float | None = None) -> None:
        super().__init__(delay)
        self.devboxes: dict[str, View] = {}
        """Every devbox that there ever was."""
        self.policies: dict[str, View] = {}
        self.opened: list[str] = []
        """The devboxes whose policy was deleted while they lived, which lifts its restrictions."""
        self.snapshots: dict[str, tuple[View, Path, asyncio.Task[None]]] = {}
        self._numbers = itertools.count()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(POLICIES, self.make_policy),
            web.get(POLICIES, self.list_policies),
            web.get(POLICIES + "/{id}", self.get_policy),
            web.post(POLICIES + "/{id}", self.update_policy),
            web.post(POLICIES + "/{id}/delete", self.delete_policy),
            web.get(SNAPSHOTS, self.list_snapshots),
            web.get(SNAPSHOTS + "/{id}/status", self.snapshot_status),
            web.post(SNAPSHOTS + "/{id}/delete", self.delete_snapshot),
            web.post("/v1/devboxes/create_and_await_running", self.make),
            web.get("/v1/devboxes", self.list_devboxes),
            web.get(DEVBOX, self.get),
            web.post(f"{DEVBOX}/shutdown", self.shut_down),
            web.post(f"{DEVBOX}/suspend", self.suspend),
            web.post(f"{DEVBOX}/resume", self.resume),
            web.post(f"{DEVBOX}/snapshot_disk_async", self.take_snapshot),
            web.post(f"{DEVBOX}/upload_file", self.upload),
            web.post(f"{DEVBOX}/download_file", self.download),
            web.post(f"{DEVBOX}/execute", self.execute),
            web.post(f"{DEVBOX}/execute_async", self.execute_async),
            web.post(f"{EXECUTION}/send_std_in", self.send_input),
            web.get(f"{EXECUTION}/stream_stdout_updates", self.stream_output),
        ]

    def authenticate(self, request: web.Request) -> None:
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            raise Refusal(401, "the key is not valid")

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        return web.json_response({"message": refusal.message}, status=refusal.status)

    def leftovers(self) -> list[str]:
        own = [name for name, view in self.policies.items() if view["name"] != SHARED_POLICY]
        return [*super().leftovers(), *self.snapshots, *own]

    async def expire(self, sandbox: Sandbox) -> None:
        await self.delete(sandbox, "ttl_expired")

    async def delete(self, sandbox: Sandbox, reason: str = "api_shutdown") -> None:
        ending = {"status": "shutdown", "shutdown_reason": reason, "end_time_ms": now_ms()}
        self.devboxes[sandbox.id].update(ending)
        await super().delete(sandbox)

    def new_id(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers):020}"

    def running(self, request: web.Request) -> Sandbox:
        view = found(self.devboxes, request.match_info["id"])
        if view["status"] != "running":
            raise Refusal(400, f"the devbox is not running, but {view['status']}")
        return self.sandboxes[view["id"]]

    async def make_policy(self, request: web.Request) -> web.Response:
        order = await request.json()
        if self.policy_gate:
            await self.policy_gate.wait()
        if len(self.policies) >= self.max_policies:
            raise Refusal(400, "the account has too many network policies")
        egress = {name: bool(order.get(name)) for name in POLICY_FLAGS}
        lists = {name: order.get(name, []) for name in POLICY_LISTS}
        view = {
            "id": self.new_id("np"),
            "name": order["name"],
            "egress": egress | lists,
            **dict.fromkeys(("create_time_ms", "update_time_ms"), now_ms()),
        }
        self.policies[view["id"]] = view
        return web.json_response(view)

    async def get_policy(self, request: web.Request) -> web.Response:
        return web.json_response(found(self.policies, request.match_info["id"]))

    async def update_policy(self, request: web.Request) -> web.Response:
        order = await request.json()
        view = found(self.policies, request.match_info["id"])
        view["egress"] |= {name: order[name] for name in order.keys() & view["egress"].keys()}
        self.loop.call_later(self.policy_seconds, self.apply_policy, view["id"])
        return web.json_response(view)

    async def delete_policy(self, request: web.Request) -> web.Response:
        view = found(self.policies, request.match_info["id"])
        del self.policies[view["id"]]
        self.opened += self.apply_policy(view["id"])
        return web.json_response(view)

    def apply_policy(self, policy: str) -> list[str]:
        """Returns the devboxes that have it."""
        holders = [each for each in self.sandboxes.values() if each.info["policy"] == policy]
        for each in holders:
            known = self.policies.get(policy)
            each.box.spec.network = network_of(known) if known else OPEN
        return [each.id for each in holders]

    async def list_policies(self, request: web.Request) -> web.Response:
        part = request.query.get("name", "")
        views = [each for each in self.policies.values() if part in each["name"]]
        return page_of(request, "network_policies", views)

    def spec_of(self, order: View) -> Spec:
        launch = order.get("launch_parameters", {})
        if len(order.keys() & {"snapshot_id", "blueprint_id", "blueprint_name"}) > 1:
            raise Refusal(400, "give only one of a snapshot and a blueprint")
        if order.get("blueprint_name", BLUEPRINT) != BLUEPRINT:
            raise Refusal(400, "there is no such blueprint")
        if not 0 < launch.get("keep_alive_time_seconds", 1) <= 48 * 3600:
            raise Refusal(400, "keep_alive_time_seconds is out of range")
        spec = Spec(OPEN, env=order.get("environment_variables", {}))
        if launch.get("user_parameters") == {"username": "root", "uid": 0}:
            spec.user, spec.home = "root", "/root"
        if "network_policy_id" in launch:
            spec.network = network_of(found(self.policies, launch["network_policy_id"]))
        if "snapshot_id" in order:
            _, spec.snapshot, copying = found(self.snapshots, order["snapshot_id"])
            if not copying.done():
                raise Refusal(400, "the snapshot is not complete")
        return spec

    async def make(self, request: web.Request) -> web.Response:
        order = await request.json()
        spec = self.spec_of(order)
        launch = order.get("launch_parameters", {})
        view = {
            "id": self.new_id("dbx"),
            "name": order.get("name"),
            "status": "provisioning",
            "metadata": order.get("metadata", {}),
            "launch_parameters": launch,
            "create_time_ms": now_ms(),
            "capabilities": [],
            "state_transitions": [],
        }
        self.devboxes[view["id"]] = view
        info = {"order": order, "policy": launch.get("network_policy_id"), "executions": {}}
        sandbox = await self.create(view["id"], spec, **info, reads=0)
        self.set_expiry(sandbox, launch.get("keep_alive_time_seconds", 3600))
        if not self.booting_reads and view["status"] == "provisioning":
            view["status"] = "running"
        return web.json_response(view)

    async def get(self, request: web.Request) -> web.Response:
        view = found(self.devboxes, request.match_info["id"])
        if view["status"] == "provisioning" and self.booting_reads:
            info = self.sandboxes[view["id"]].info
            info["reads"] += 1
            if info["reads"] > self.booting_reads:
                view["status"] = "running"
        response = web.json_response(view)
        view["status"] = NEXT_STATUS.get(view["status"], view["status"])
        return response

    async def suspend(self, request: web.Request) -> web.Response:
        sandbox = self.running(request)
        self.set_expiry(sandbox, None)
        self.devboxes[sandbox.id]["status"] = "suspending"
        await sandbox.box.stop()
        return web.json_response(self.devboxes[sandbox.id])

    async def resume(self, request: web.Request) -> web.Response:
        view = found(self.devboxes, request.match_info["id"])
        if view["status"] != "suspended":
            raise Refusal(400, f"the devbox is not suspended, but {view['status']}")
        sandbox = self.sandboxes[view["id"]]
        self.set_expiry(sandbox, view["launch_parameters"].get("keep_alive_time_seconds", 3600))
        view["status"] = "provisioning"
        await sandbox.box.start()
        if view["status"] == "provisioning":
            view["status"] = "resuming"
        return web.json_response(view)

    async def list_devboxes(self, request: web.Request) -> web.Response:
        status = request.query.get("status")
        views = [each for each in self.devboxes.values() if status in (None, each["status"])]
        return page_of(request, "devboxes", views)

    async def shut_down(self, request: web.Request) -> web.Response:
        view = found(self.devboxes, request.match_info["id"])
        if sandbox := self.sandboxes.get(view["id"]):
            if copying := sandbox.info.get("copying"):
                if not copying.done() and request.query.get("force") != "true":
                    raise Refusal(409, "a snapshot is in progress")
                await asyncio.wait([copying])
            await self.delete(sandbox)
        return web.json_response(view)

    async def take_snapshot(self, request: web.Request) -> web.Response:
        order = await request.json()
        sandbox = self.running(request)
        view = {
            "id": self.new_id("snp"),
            "name": order.get("name"),
            "metadata": order.get("metadata", {}),
            "source_devbox_id": sandbox.id,
            "create_time_ms": now_ms(),
        }
        folder = self.new_folder()
        sandbox.info["copying"] = self.background(sandbox.box.snapshot(folder))
        self.snapshots[view["id"]] = view, folder, sandbox.info["copying"]
        return web.json_response(view)

    async def snapshot_status(self, request: web.Request) -> web.Response:
        view, _, copying = found(self.snapshots, request.match_info["id"])
        done = {"status": "complete", "snapshot": view}
        return web.json_response(done if copying.done() else {"status": "in_progress"})

    async def list_snapshots(self, request: web.Request) -> web.Response:
        wanted = {
            name.removeprefix("metadata[").removesuffix("]"): value
            for name, value in request.query.items()
            if name.startswith("metadata[")
        }
        views = [view for view, _, _ in self.snapshots.values()]
        views = [each for each in views if wanted.items() <= each["metadata"].items()]
        return page_of(request, "snapshots", views)

    async def delete_snapshot(self, request: web.Request) -> web.Response:
        view, folder, copying = found(self.snapshots, request.match_info["id"])
        del self.snapshots[view["id"]]
        await asyncio.wait([copying])
        await asyncio.to_thread(shutil.rmtree, folder)
        return web.json_response({})

    async def upload(self, request: web.Request) -> web.Response:
        form = {}
        async for part in await request.multipart():
            assert isinstance(part, BodyPartReader)
            form[part.name] = bytes(await part.read())
        box = self.running(request).box
        await box.write(posixpath.join(box.spec.home, form["path"].decode()), form["file"])
        return web.json_response({})

    async def download(self, request: web.Request) -> web.Response:
        path = (await request.json())["path"]
        box = self.running(request).box
        try:
            return web.Response(body=await box.read(posixpath.join(box.spec.home, path)))
        except FileNotFoundError as error:
            raise Refusal(404, "there is no such file") from error

    async def start(self, request: web.Request) -> Execution:
        order = await request.json()
        sandbox = self.running(request)
        process = await sandbox.box.spawn(["bash", "-lc", order["command"]])
        if not order.get("attach_stdin"):
            process.stdin.close()
        execution = Execution(self.new_id("exn"), sandbox.id, process)
        sandbox.info["executions"][execution.id] = execution
        self.background(execution.follow())
        return execution

    async def execute(self, request: web.Request) -> web.Response:
        execution = await self.start(request)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(execution.completed.wait(), 25)
        return web.json_response(execution.describe())

    async def execute_async(self, request: web.Request) -> web.Response:
        return web.json_response((await self.start(request)).describe())

    def execution(self, request: web.Request) -> Execution:
        executions: dict[str, Execution] = self.running(request).info["executions"]
        return found(executions, request.match_info["execution"])

    async def send_input(self, request: web.Request) -> web.Response:
        order = await request.json()
        execution = self.execution(request)
        if bool(order.get("text")) == bool(order.get("signal")):
            raise Refusal(400, "give either text or a signal")
        success = True
        try:
            await execution.process.stdin.write(order.get("text", "").encode())
        except OSError:
            success = False
        if order.get("signal") == "EOF":
            execution.process.stdin.close()
        ids = {"devbox_id": execution.devbox_id, "execution_id": execution.id}
        return web.json_response({**ids, "success": success})

    async def stream_output(self, request: web.Request) -> web.StreamResponse:
        log = self.execution(request).logs["stdout"]
        offset = int(request.query.get("offset", 0))
        response = await self.stream(request, "text/event-stream")
        deadline = self.loop.time() + self.stream_seconds
        while self.loop.time() < deadline:
            try:
                async with asyncio.timeout_at(deadline):
                    output = await log.text_after(offset)
            except TimeoutError:
                break
            if not output:
                return response
            offset += len(output.encode())
            update = json.dumps({"output": output, "offset": offset})
            await response.write(f"data: {update}\n\n".encode())
        await response.write(b'event: error\ndata: {"code": 408, "message": "ask again"}\n\n')
        return response

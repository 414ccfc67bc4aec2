"""Vercel Sandbox, as `vercel-sandbox` 0.10.0 expects it, on the Hobby plan."""

import asyncio
import codecs
import contextlib
import io
import json
import posixpath
import secrets
import signal
import tarfile
from typing import Any

from aiohttp import WSMsgType, web
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.http_stand_in import HttpStandIn, Refusal, fault_of
from integration_tests.providers.shared.network import BLOCKED, OPEN, Network
from integration_tests.providers.shared.process import Pipe, Process
from integration_tests.providers.shared.stand_in import Sandbox
from integration_tests.providers.vercel.storage import (
    DAY_MS,
    Storage,
    View,
    check_project,
    now_ms,
)

TEAM = "team_made_up"
IMAGE = "vcr.vercel.com/vercel/sandbox/universal:latest"
HOME = "/vercel"
WORKSPACE = "/vercel/sandbox"
LONGEST_MS = 45 * 60 * 1000
DEFAULTS = {
    "timeout": 300_000,
    "persistent": True,
    "tags": {},
    "networkPolicy": {"mode": "allow-all"},
}
SESSION = "/api/v2/sandboxes/sessions/{session}"


def network_of(policy: dict[str, Any]) -> Network:
    if "allow" in policy:
        return Network(default=False, allow=list(policy["allow"]))
    if policy.get("mode") not in ("allow-all", "deny-all"):
        raise Refusal(400, "the network policy is invalid", "bad_request")
    return OPEN if policy["mode"] == "allow-all" else BLOCKED


def new_session(config: View, status: str) -> View:
    vcpus = config.get("resources", {}).get("vcpus", 2)
    if not 0 < config["timeout"] <= LONGEST_MS or vcpus not in (1, 2, 4):
        raise Refusal(400, "the timeout or vcpus is beyond the plan", "bad_request")
    return {
        "id": f"sbx_{secrets.token_hex(12)}",
        "status": status,
        "timeout": config["timeout"],
        "cwd": HOME,
        "region": config.get("region", "iad1"),
        "vcpus": vcpus,
        "memory": vcpus * 2048,
        **dict.fromkeys(("requestedAt", "startedAt", "createdAt", "updatedAt"), now_ms()),
    }


class VercelStandIn(HttpStandIn):
    """Where the SDK leaves it open, a session that is not stopped in good order keeps nothing."""

    pending_reads = 0
    """How many reads of a new sandbox find it pending."""

    def __init__(self, delay: float | None = None) -> None:
        super().__init__(delay)
        self.storage = Storage(self)

    def routes(self) -> list[web.RouteDef]:
        return [
            *self.storage.routes(),
            web.post("/api/v3/sandboxes", self.make),
            web.get("/api/v2/sandboxes", self.list_sandboxes),
            web.get("/api/v2/sandboxes/{name}", self.get),
            web.patch("/api/v2/sandboxes/{name}", self.update),
            web.delete("/api/v2/sandboxes/{name}", self.remove),
            web.post(f"{SESSION}/stop", self.stop),
            web.post(f"{SESSION}/snapshot", self.snapshot),
            web.post(f"{SESSION}/extend-timeout", self.extend),
            web.post(f"{SESSION}/network-policy", self.set_policy),
            web.post(f"{SESSION}/cmd", self.run_command),
            web.post(f"{SESSION}/fs/write", self.write_files),
            web.post(f"{SESSION}/fs/read", self.read_file),
            web.post(f"{SESSION}/interactive", self.offer_terminal),
            web.get("/ws/interactive", self.terminal),
        ]

    def authenticate(self, request: web.Request) -> None:
        if request.path == "/ws/interactive":
            assert self.key not in f"{request.headers} {request.query}"
        elif request.headers.get("Authorization") != f"Bearer {self.key}":
            raise Refusal(403, "the token is not valid", "forbidden")
        elif request.query.get("teamId") != TEAM:
            raise Refusal(403, "the token has no access to that team", "forbidden")

    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        error = {"code": refusal.code or "error", "message": refusal.message}
        return web.json_response({"error": error}, status=refusal.status)

    def leftovers(self) -> list[str]:
        return [*super().leftovers(), *self.storage.snapshots, *self.storage.drives]

    async def expire(self, sandbox: Sandbox) -> None:
        """Only the session ends. The sandbox stays until it is deleted."""
        await self.end_session(sandbox, None)

    async def end_session(self, sandbox: Sandbox, expiration: int | None) -> View | None:
        """Takes a snapshot if it is given an expiration, or is persistent."""
        config, session, snapshot = sandbox.info["config"], sandbox.info["session"], None
        if expiration is None and config["persistent"]:
            expiration = config.get("snapshotExpiration", 30 * DAY_MS)
        session["status"] = "stopping" if expiration is None else "snapshotting"
        self.set_expiry(sandbox, None)
        async with sandbox.info["changing"]:
            await sandbox.box.stop()
            if expiration is not None:
                snapshot = await self.storage.take_snapshot(sandbox, expiration)
            self.storage.commit(sandbox)
        session["status"] = "stopped"
        return snapshot

    async def resume(self, sandbox: Sandbox) -> None:
        """It has the sandbox's settings, and none that were given to the last session."""
        config, spec = sandbox.info["config"], sandbox.box.spec
        kept = config.get("currentSnapshotId") if config["persistent"] else None
        spec.snapshot = self.storage.snapshot(kept, 410).folder if kept else None
        spec.network = network_of(config["networkPolicy"])
        spec.volumes = self.storage.attach(config.get("mounts", {}))
        session = new_session(config, "pending")
        sandbox.info |= {"session": session, "tokens": [], "reads": 0}
        async with sandbox.info["changing"]:
            await sandbox.box.destroy()
            await sandbox.box.start()
        self.set_expiry(sandbox, config["timeout"] / 1000)
        if not self.pending_reads:
            session["status"] = "running"

    def describe(self, sandbox: Sandbox) -> View:
        config, session = sandbox.info["config"], sandbox.info["session"]
        shown = ("persistent", "tags", "mounts", "currentSnapshotId", "timeout")
        described = {
            "name": sandbox.id,
            "currentSessionId": session["id"],
            **{name: config[name] for name in shown if name in config},
            **{name: session[name] for name in ("status", "createdAt", "updatedAt")},
        }
        return {"sandbox": described, "session": session, "routes": []}

    def named(self, request: web.Request) -> Sandbox:
        check_project(request.query.get("projectId"))
        if sandbox := self.sandboxes.get(request.match_info["name"]):
            return sandbox
        raise Refusal(404, "there is no such sandbox", "not_found")

    def in_session(self, request: web.Request) -> Sandbox:
        for sandbox in self.sandboxes.values():
            session = sandbox.info["session"]
            if session["id"] == request.match_info["session"]:
                if session["status"] == "pending":
                    raise Refusal(422, "the session has not started", "sandbox_not_ready")
                if (status := session["status"]) != "running":
                    code = 410 if status == "stopped" else 422
                    raise Refusal(code, f"the session is {status}", f"sandbox_{status}")
                return sandbox
        raise Refusal(404, "there is no such session", "not_found")

    async def make(self, request: web.Request) -> web.Response:
        order = await request.json()
        check_project(order.get("projectId"))
        name = order.get("name") or secrets.token_hex(6)
        config = {**DEFAULTS, **order}
        if name in self.sandboxes:
            raise Refusal(400, "a sandbox has that name already", "bad_request")
        session = new_session(config, "pending" if self.pending_reads else "running")
        if order.get("image", IMAGE) != IMAGE:
            raise Refusal(404, "there is no such image", "not_found")
        spec = Spec(network_of(config["networkPolicy"]), "ubuntu", HOME, env=order.get("env", {}))
        if snapshot_id := order.get("source", {}).get("snapshotId"):
            if "image" in order:
                raise Refusal(400, "a snapshot takes no image", "bad_request")
            spec.snapshot = self.storage.snapshot(snapshot_id, 410).folder
        spec.volumes = self.storage.attach(order.get("mounts", {}))
        if any(path.startswith(f"{WORKSPACE}/") for _, path, _ in spec.volumes):
            spec.folders = [WORKSPACE]  # Vercel's user takes it with `sudo`, which a box lacks.
        info = {"config": config, "session": session, "tokens": [], "reads": 0}
        sandbox = await self.create(name, spec, changing=asyncio.Lock(), **info)
        self.set_expiry(sandbox, config["timeout"] / 1000)
        return web.json_response(self.describe(sandbox))

    async def get(self, request: web.Request) -> web.Response:
        sandbox = self.named(request)
        sandbox.info["reads"] += 1
        session = sandbox.info["session"]
        if session["status"] == "stopped" and request.query.get("resume") == "true":
            await self.resume(sandbox)
        elif session["status"] == "pending" and sandbox.info["reads"] > self.pending_reads:
            async with sandbox.info["changing"]:
                session["status"] = "running"
        return web.json_response(self.describe(sandbox))

    async def update(self, request: web.Request) -> web.Response:
        change = await request.json()
        sandbox = self.named(request)
        assert change.keys() <= {"persistent", "tags", "currentSnapshotId", "snapshotExpiration"}
        if "currentSnapshotId" in change:
            self.storage.snapshot(change["currentSnapshotId"])
        sandbox.info["config"] |= change
        return web.json_response({"sandbox": self.describe(sandbox)["sandbox"]})

    async def stop(self, request: web.Request) -> web.Response:
        sandbox = self.in_session(request)
        await self.end_session(sandbox, None)
        return web.json_response({"session": sandbox.info["session"]})

    async def snapshot(self, request: web.Request) -> web.Response:
        order = await request.json() if request.can_read_body else {}
        expiration = order.get("expiration", 30 * DAY_MS)
        if expiration and expiration < DAY_MS:
            raise Refusal(400, "the expiration is less than a day", "bad_request")
        sandbox = self.in_session(request)
        snapshot = await self.end_session(sandbox, expiration)
        return web.json_response({"snapshot": snapshot, "session": sandbox.info["session"]})

    async def list_sandboxes(self, request: web.Request) -> web.Response:
        query = request.query
        check_project(query.get("project"))
        found = [self.describe(each)["sandbox"] for each in self.sandboxes.values()]
        if "tags" in query:
            key, _, value = query["tags"].partition(":")
            found = [each for each in found if each["tags"].get(key) == value]
        limit = int(query.get("limit", 20))
        page, cursor = self.page(found, query.get("cursor"), limit, fault_of(request))
        pagination = {"count": len(page), "next": cursor}
        return web.json_response({"sandboxes": page, "pagination": pagination})

    async def remove(self, request: web.Request) -> web.Response:
        sandbox = self.named(request)
        async with sandbox.info["changing"]:
            sandbox.info["session"]["status"] = "stopped"
            await self.delete(sandbox)
        return web.json_response({"sandbox": self.describe(sandbox)["sandbox"]})

    async def extend(self, request: web.Request) -> web.Response:
        duration = (await request.json())["duration"]
        sandbox = self.in_session(request)
        session = sandbox.info["session"]
        if duration <= 0 or session["timeout"] + duration > LONGEST_MS:
            raise Refusal(400, "the timeout is beyond the plan", "bad_request")
        session["timeout"] += duration
        self.set_expiry(sandbox, (session["startedAt"] + session["timeout"] - now_ms()) / 1000)
        return web.json_response({"session": session})

    async def set_policy(self, request: web.Request) -> web.Response:
        network = network_of(await request.json())
        sandbox = self.in_session(request)
        sandbox.box.spec.network = network
        return web.json_response({"session": sandbox.info["session"]})

    async def run_command(self, request: web.Request) -> web.StreamResponse:
        """Only the form that waits. Output is decoded as text."""
        order = await request.json()
        assert order["wait"]
        assert order["logs"]
        sandbox = self.in_session(request)
        arguments, folder = order.get("args", []), order.get("cwd", HOME)
        argv = [order["command"], *arguments]
        process = await sandbox.box.spawn(argv, cwd=folder, env=order.get("env"))
        process.stdin.close()
        command = {
            "id": f"cmd_{secrets.token_hex(12)}",
            "name": order["command"],
            "args": arguments,
            "cwd": folder,
            "sessionId": sandbox.info["session"]["id"],
            "startedAt": now_ms(),
        }
        response = await self.stream(request, "application/x-ndjson")

        async def send(**line: Any) -> None:
            await response.write(json.dumps(line).encode() + b"\n")

        async def follow(name: str, pipe: Pipe) -> None:
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            async for data in pipe.chunks():
                await send(stream=name, data=decoder.decode(data))

        await send(command={**command, "exitCode": None})
        await asyncio.gather(follow("stdout", process.stdout), follow("stderr", process.stderr))
        code = await process.wait()
        await send(command={**command, "exitCode": code if code >= 0 else 128 - code})
        return response

    async def write_files(self, request: web.Request) -> web.Response:
        packed = await request.read()
        box = self.in_session(request).box
        if request.content_type != "application/gzip":
            raise Refusal(415, "the body must be a gzipped tar archive", "bad_request")
        try:
            with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as archive:
                for member in archive:
                    file = archive.extractfile(member)
                    assert file is not None
                    path = posixpath.join(request.headers.get("x-cwd", HOME), member.name)
                    await box.write(path, file.read())
                    await box.call("chmod", path, member.mode)
        except (tarfile.TarError, PermissionError) as error:
            raise Refusal(400, str(error), "file_error") from error
        return web.json_response({})

    async def read_file(self, request: web.Request) -> web.Response:
        order = await request.json()
        path = posixpath.join(order.get("cwd", HOME), order["path"])
        try:
            return web.Response(body=await self.in_session(request).box.read(path))
        except FileNotFoundError as error:
            raise Refusal(404, "there is no such file", "not_found") from error

    async def offer_terminal(self, request: web.Request) -> web.Response:
        token = secrets.token_urlsafe(32)
        self.in_session(request).info["tokens"].append(token)
        url = f"ws{self.url.removeprefix('http')}/ws/interactive"
        return web.json_response({"url": url, "token": token})

    async def terminal(self, request: web.Request) -> web.StreamResponse:
        """The process lasts as long as the connection."""
        token = request.query.get("token")
        boxes = [each.box for each in self.sandboxes.values() if token in each.info["tokens"]]
        if not boxes or not boxes[0].running:
            raise Refusal(401, "the token is not valid")
        peer = await self.web_socket(request)
        first = await peer.receive()
        if first.type is not WSMsgType.TEXT:
            return peer
        start = first.json()
        assert start["type"] == "start"
        process = await boxes[0].spawn(
            [start["command"], *start["args"]],
            cwd=start["cwd"],
            env=dict(each.split("=", 1) for each in start["env"]),
            terminal=(start["rows"], start["cols"]),
        )
        self.background(show(process, peer))
        with contextlib.suppress(OSError):
            async for message in peer:
                if message.type is WSMsgType.BINARY:
                    await process.stdin.write(message.data)
        await process.signal(signal.SIGKILL, group=True)
        return peer


async def show(process: Process, peer: web.WebSocketResponse) -> None:
    async for data in process.stdout.chunks():
        await peer.send_bytes(data)
    code = await process.wait()
    await peer.send_json({"type": "exit", "code": code} if code else {"type": "exit"})
    await peer.close()

"""A Vercel project's snapshots and drives."""

import asyncio
import secrets
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web
from integration_tests.providers.shared.http_stand_in import Refusal, fault_of
from integration_tests.providers.shared.stand_in import Sandbox

if TYPE_CHECKING:
    from integration_tests.providers.vercel.stand_in import VercelStandIn

type View = dict[str, Any]

PROJECT = "prj_made_up"
DAY_MS = 24 * 3600 * 1000


def now_ms() -> int:
    return int(time.time() * 1000)


def check_project(project: str | None) -> None:
    if project != PROJECT:
        raise Refusal(403, "the token has no access to that project", "forbidden")


@dataclass
class Snapshot:
    view: View
    sandbox_name: str
    folder: Path


@dataclass
class Drive:
    view: View
    committed: Path | None = None


class Storage:
    def __init__(self, stand_in: "VercelStandIn") -> None:
        self.stand_in = stand_in
        self.snapshots: dict[str, Snapshot] = {}
        self.drives: dict[str, Drive] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/v2/sandboxes/snapshots", self.list_snapshots),
            web.get("/api/v2/sandboxes/snapshots/{id}", self.get_snapshot),
            web.delete("/api/v2/sandboxes/snapshots/{id}", self.delete_snapshot),
            web.post("/api/v2/sandboxes/drives/{name}", self.get_or_make_drive),
            web.delete("/api/v2/sandboxes/drives/{name}", self.delete_drive),
        ]

    async def take_snapshot(self, sandbox: Sandbox, expiration: int) -> View:
        view = {
            "id": f"snap_{secrets.token_hex(12)}",
            "sourceSessionId": sandbox.info["session"]["id"],
            "region": sandbox.info["session"]["region"],
            "status": "created",
            "sizeBytes": 1,
            **dict.fromkeys(("createdAt", "updatedAt"), now_ms()),
            **({"expiresAt": now_ms() + expiration} if expiration else {}),
        }
        folder = self.stand_in.new_folder()
        await sandbox.box.snapshot(folder)
        self.snapshots[view["id"]] = Snapshot(view, sandbox.id, folder)
        return view

    def snapshot(self, snapshot_id: str, status: int = 404) -> Snapshot:
        if snapshot := self.snapshots.get(snapshot_id):
            return snapshot
        raise Refusal(status, "there is no such snapshot", "snapshot_not_found")

    async def list_snapshots(self, request: web.Request) -> web.Response:
        query = request.query
        check_project(query.get("project"))
        name = query.get("name")
        found = [each.view for each in self.snapshots.values() if name in (None, each.sandbox_name)]
        page, cursor = self.stand_in.page(found, query.get("cursor"), 20, fault_of(request))
        pagination = {"count": len(page), "next": cursor}
        return web.json_response({"snapshots": page, "pagination": pagination})

    async def get_snapshot(self, request: web.Request) -> web.Response:
        return web.json_response({"snapshot": self.snapshot(request.match_info["id"]).view})

    async def delete_snapshot(self, request: web.Request) -> web.Response:
        snapshot = self.snapshot(request.match_info["id"])
        del self.snapshots[snapshot.view["id"]]
        await asyncio.to_thread(shutil.rmtree, snapshot.folder)
        return web.json_response({"snapshot": {**snapshot.view, "status": "deleted"}})

    def drive(self, name: str) -> Drive:
        if drive := self.drives.get(name):
            return drive
        raise Refusal(404, f"there is no drive {name}", "not_found")

    def modes_of(self, name: str) -> set[str]:
        """How running sessions have mounted a drive."""
        return {
            mount["mode"]
            for each in self.stand_in.sandboxes.values()
            if each.info["session"]["status"] != "stopped"
            for mount in each.info["config"].get("mounts", {}).values()
            if mount["drive"] == name
        }

    def attach(self, mounts: View) -> list[tuple[Path, str, bool]]:
        """Each session gets a copy of what was last committed."""
        if len(mounts) > 4:
            raise Refusal(400, "a sandbox can mount at most 4 drives", "bad_request")
        volumes = []
        for path, mount in mounts.items():
            drive, read_only = self.drive(mount["drive"]), mount["mode"] == "snapshot"
            if read_only and not drive.committed:
                raise Refusal(409, "the drive has no committed data", "drive_not_initialized")
            if not read_only and "read-write" in self.modes_of(mount["drive"]):
                raise Refusal(409, "another sandbox has the drive", "drive_attached")
            folder = self.stand_in.new_folder()
            if drive.committed:
                subprocess.run(["cp", "-aT", drive.committed, folder], check=True)
            volumes.append((folder, path, read_only))
        return volumes

    def commit(self, sandbox: Sandbox) -> None:
        for folder, path, read_only in sandbox.box.spec.volumes:
            if not read_only:
                self.drive(sandbox.info["config"]["mounts"][path]["drive"]).committed = folder

    async def get_or_make_drive(self, request: web.Request) -> web.Response:
        order, name = await request.json(), request.match_info["name"]
        check_project(order.get("projectId"))
        view = {
            "id": f"drv_{secrets.token_hex(12)}",
            "name": name,
            "projectId": PROJECT,
            "region": order.get("region", "iad1"),
            "maxSizeBytes": order.get("maxSizeBytes", 100 << 30),
            **dict.fromkeys(("createdAt", "updatedAt"), now_ms()),
        }
        drive = self.drives.setdefault(name, Drive(view))
        return web.json_response({"drive": drive.view}, status=201 if drive.view is view else 200)

    async def delete_drive(self, request: web.Request) -> web.Response:
        check_project(request.query.get("projectId"))
        name = request.match_info["name"]
        drive = self.drive(name)
        if self.modes_of(name):
            raise Refusal(409, "a sandbox has the drive", "drive_attached")
        del self.drives[name]
        return web.json_response({"drive": drive.view})

"""A Daytona project's images and volumes."""

import asyncio
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web
from integration_tests.providers.daytona.toolbox import now
from integration_tests.providers.shared.http_stand_in import Refusal

if TYPE_CHECKING:
    from integration_tests.providers.daytona.stand_in import DaytonaStandIn

PLATFORM_IMAGE = "daytona-base"
REGISTRY_IMAGE = "registry.example.test/made-up:1"


@dataclass
class Stored:
    view: dict[str, Any]
    folder: Path | None = None
    copying: asyncio.Task[None] | None = None


class Storage:
    def __init__(self, stand_in: "DaytonaStandIn") -> None:
        self.stand_in = stand_in
        self.items: list[Stored] = []

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/images", self.import_image),
            web.post("/sandboxes/{id}/images", self.capture),
            web.get("/images/{name}", self.get),
            web.delete("/images/{name}", self.remove),
            web.post("/volumes", self.make_volume),
            web.get("/volumes/{name}", self.get),
            web.delete("/volumes/{name}", self.remove),
        ]

    def find(self, name: str) -> Stored:
        for each in self.items:
            if name in (each.view["id"], each.view["name"]):
                return each
        raise Refusal(404, f"{name} was not found")

    def ready(self, name: str) -> Stored:
        stored = self.find(name)
        if stored.view["status"] != "ready":
            raise Refusal(409, f"{name} is not ready", "IMAGE_NOT_READY")
        return stored

    def add(self, kind: str, name: str | None, **fields: Any) -> Stored:
        if name and any(each.view["name"] == name for each in self.items):
            raise Refusal(409, f"the name {name} is taken")
        view = {"id": f"{kind}_{secrets.token_hex(8)}", "name": name, **fields}
        self.items.append(Stored({**view, "created_at": now(), "updated_at": now()}))
        return self.items[-1]

    def add_image(self, name: str | None, origin: str, status: str) -> Stored:
        image = self.add("img", name, origin=origin, status=status, anonymous=name is None)
        image.view |= {
            "class": "linux",
            "retention": "permanent" if name else "idle",
            "format_version": 2,
            "region_id": "us",
            "region_ids": ["us"],
            **dict.fromkeys(("default", "deprecated", "format_outdated", "platform"), False),
        }
        return image

    async def import_image(self, request: web.Request) -> web.Response:
        order = await request.json()
        assert order["source"]["type"] == "registry"
        known = order["source"]["ref"] == REGISTRY_IMAGE
        image = self.add_image(order.get("name"), "registry", "ready" if known else "failed")
        image.view["error"] = None if known else "the registry has no such image"
        return web.json_response({"id": image.view["id"], "status": "pending"}, status=202)

    async def capture(self, request: web.Request) -> web.Response:
        order = await request.json()
        sandbox = self.stand_in.live(request, "running")
        image = self.add_image(order.get("name"), "capture", "building")
        folder = image.folder = self.stand_in.new_folder()

        async def copy() -> None:
            await sandbox.box.snapshot(folder)
            image.view["status"] = "ready"

        image.copying = self.stand_in.background(copy())
        return web.json_response({"id": image.view["id"], "status": "pending"}, status=202)

    async def make_volume(self, request: web.Request) -> web.Response:
        order = await request.json()
        volume = self.add("vol", order["name"], type=order.get("type", "disk"), status="ready")
        volume.folder = self.stand_in.new_folder()
        return web.json_response(volume.view, status=201)

    async def get(self, request: web.Request) -> web.Response:
        stored = self.find(request.match_info["name"])
        if stored.copying and "wait" in request.query:
            await asyncio.wait([stored.copying])
        return web.json_response(stored.view)

    async def remove(self, request: web.Request) -> web.Response:
        stored = self.find(request.match_info["name"])
        if any(stored in each.info["uses"] for each in self.stand_in.sandboxes.values()):
            raise Refusal(409, "a sandbox uses it")
        self.items.remove(stored)
        if stored.copying:
            await asyncio.wait([stored.copying])
        if stored.folder:
            await asyncio.to_thread(shutil.rmtree, stored.folder)
        return web.Response(status=204)

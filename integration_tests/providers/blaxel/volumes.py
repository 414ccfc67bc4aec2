"""A Blaxel workspace's volumes. One is ready, and free after a delete, only after one more read."""

from pathlib import Path
from typing import Any

from aiohttp import web
from integration_tests.providers.shared.http_stand_in import Refusal
from integration_tests.providers.shared.stand_in import StandIn

type View = dict[str, Any]


class Volumes:
    def __init__(self, stand_in: StandIn, default_region: str) -> None:
        self._stand_in = stand_in
        self._default_region = default_region
        self.views: dict[str, View] = {}
        self._folders: dict[str, Path] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v0/volumes", self._create),
            web.get("/v0/volumes/{name}", self._get),
            web.delete("/v0/volumes/{name}", self._delete),
        ]

    def attach(self, sandbox_name: str, spec: View) -> list[tuple[Path, str, bool]]:
        mounts = spec.get("volumes") or []
        if len(mounts) > 1:
            raise Refusal(400, "a sandbox takes one volume", "VALIDATION_FAILED")
        for mount in mounts:
            view = self.views.get(mount["name"])
            if not view or (view["status"], view["spec"]["region"]) != ("DEPLOYED", spec["region"]):
                raise Refusal(400, f"there is no volume {mount['name']}", "VOLUME_NOT_FOUND")
            if view["state"]:
                raise Refusal(409, "another sandbox has the volume", "VOLUME_ALREADY_ATTACHED")
            view["state"] = {"attachedTo": f"sandbox:{sandbox_name}"}
        return [
            (self._folders[it["name"]], it["mountPath"], it.get("readOnly", False)) for it in mounts
        ]

    def _find(self, request: web.Request) -> View:
        if view := self.views.get(request.match_info["name"]):
            return view
        raise Refusal(404, "Volume not found")

    def _is_taken(self, view: View) -> bool:
        holder = view["state"].get("attachedTo", "").removeprefix("sandbox:")
        return holder in self._stand_in.sandboxes

    async def _create(self, request: web.Request) -> web.Response:
        body = await request.json()
        name = body["metadata"]["name"]
        if name in self.views:
            raise Refusal(409, f"Volume {name} already exists")
        spec = {"region": self._default_region, **body["spec"]}
        view = {"metadata": body["metadata"], "spec": spec, "status": "DEPLOYING", "state": {}}
        self.views[name] = view
        self._folders[name] = self._stand_in.new_folder()
        self._folders[name].chmod(0o755)  # As the top of a new file system is.
        return web.json_response(view)

    async def _get(self, request: web.Request) -> web.Response:
        view = self._find(request)
        response = web.json_response(view)
        view["status"] = "DEPLOYED"
        if not self._is_taken(view):
            view["state"] = {}
        return response

    async def _delete(self, request: web.Request) -> web.Response:
        view = self._find(request)
        if self._is_taken(view):
            raise Refusal(409, "a sandbox has the volume")
        return web.json_response(self.views.pop(view["metadata"]["name"]))

"""Modal's images, snapshots and volumes."""

import asyncio
import secrets
import shutil
import subprocess
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from grpclib import GRPCError, Status
from integration_tests.providers.shared.stand_in import Sandbox, StandIn
from modal_proto import api_pb2 as api

from .grpc_server import Call
from .router import Fields

BUILDER_VERSION = "2025.06"
# All of them hold the host's programs.
REGISTRY = ("python:3.13-slim", "debian:bookworm-slim")


async def _copy(source: Path, target: Path) -> None:
    await asyncio.to_thread(subprocess.run, ["cp", "-aT", str(source), str(target)], check=True)


class Storage:
    """A sandbox has its own copy of a volume. It commits as it ends, and sees others' commits only
    when it reloads. Modal also commits in the background, at times that nobody can rely on.
    """

    def __init__(self, stand_in: StandIn, find: Callable[[str], Sandbox]) -> None:
        self._stand_in = stand_in
        self._find = find
        self.snapshots: dict[str, Path] = {}
        self.volumes: dict[str, Path] = {}
        self._volume_ids: dict[str, str] = {}
        self._image_ids: dict[str, str] = {}
        self._builds: dict[str, Fields] = {}
        self._built: set[str] = set()
        self.control_methods = {
            "ImageGetOrCreate": self._get_image,
            "ImageJoinStreaming": self._join_build,
            "ImageDelete": self._delete_image,
            "VolumeGetOrCreate": self._get_volume,
            "VolumeDelete": self._delete_volume,
        }
        self.router_methods = {
            "TaskSnapshotFilesystem": self._snapshot,
            "TaskReloadVolumes": self._reload,
        }

    def disk_of(self, image_id: str) -> Path | None:
        if image_id in self.snapshots:
            return self.snapshots[image_id]
        if image_id not in self._built or "exception" in self._builds[image_id]:
            raise GRPCError(Status.NOT_FOUND, f"there is no image {image_id}")
        return None

    async def check_out(self, mount: Any) -> tuple[Path, str, bool]:
        if mount.volume_id not in self.volumes:
            raise GRPCError(Status.NOT_FOUND, f"there is no volume {mount.volume_id}")
        own = self._stand_in.new_folder()
        await _copy(self.volumes[mount.volume_id], own)
        return own, mount.mount_path, mount.read_only

    async def commit(self, sandbox: Sandbox) -> None:
        for mount, own, volume in self._mounts(sandbox):
            if not mount.read_only:
                await _copy(own, volume)

    def _mounts(self, sandbox: Sandbox) -> list[tuple[Any, Path, Path]]:
        pairs = zip(sandbox.info["definition"].volume_mounts, sandbox.box.spec.volumes, strict=True)
        return [
            (mount, own, self.volumes[mount.volume_id])
            for mount, (own, _, _) in pairs
            if mount.volume_id in self.volumes
        ]

    async def _reload(self, request: Any, _call: Call) -> Fields:
        for _, own, volume in self._mounts(self._find(request.task_id)):
            await _copy(volume, own)
        return {}

    async def _get_image(self, request: Any, _call: Call) -> Fields:
        if request.builder_version != BUILDER_VERSION or not request.app_id:
            raise GRPCError(Status.INVALID_ARGUMENT, "an image needs an app and a builder")
        (reference,) = (each.removeprefix("FROM ") for each in request.image.dockerfile_commands)
        image_id = self._image_ids.setdefault(reference, f"im-{secrets.token_hex(11)}")
        result: Fields = {"status": api.GenericResult.GENERIC_STATUS_SUCCESS}
        if reference.removeprefix("docker.io/library/") not in REGISTRY:
            result = {
                "status": api.GenericResult.GENERIC_STATUS_FAILURE,
                "exception": "no manifest",
            }
        self._builds[image_id] = result
        return {"image_id": image_id, "result": result if image_id in self._built else None}

    async def _join_build(self, request: Any, _call: Call) -> AsyncIterator[Fields]:
        """The first call ends with no result, as one does whose time is up."""
        if not request.last_entry_id:
            yield {"entry_id": "1-0", "task_logs": [{"data": "pulling\n"}]}
            return
        self._built.add(request.image_id)
        yield {"result": self._builds[request.image_id], "eof": True}

    async def _snapshot(self, request: Any, _call: Call) -> Fields:
        sandbox = self._find(request.task_id)
        if not request.snapshot_id or (request.ttl_seconds <= 0 and request.ttl_seconds != -1):
            raise GRPCError(Status.INVALID_ARGUMENT, "a snapshot needs an id and a lifetime")
        image_id = f"im-{request.snapshot_id}"
        if image_id not in self.snapshots:
            self.snapshots[image_id] = self._stand_in.new_folder()
            await sandbox.box.snapshot(self.snapshots[image_id])
        return {"image_id": image_id}

    async def _delete_image(self, request: Any, _call: Call) -> Fields:
        return await self._remove(self.snapshots, request.image_id)

    async def _get_volume(self, request: Any, _call: Call) -> Fields:
        name = request.deployment_name
        if self._volume_ids.get(name) not in self.volumes:
            if request.object_creation_type == api.OBJECT_CREATION_TYPE_UNSPECIFIED:
                raise GRPCError(Status.NOT_FOUND, f"there is no volume {name}")
            self._volume_ids[name] = f"vo-{secrets.token_hex(11)}"
            self.volumes[self._volume_ids[name]] = self._stand_in.new_folder()
        return {"volume_id": self._volume_ids[name], "metadata": {"name": name}}

    async def _delete_volume(self, request: Any, _call: Call) -> Fields:
        return await self._remove(self.volumes, request.volume_id)

    async def _remove(self, folders: dict[str, Path], key: str) -> Fields:
        if key not in folders:
            raise GRPCError(Status.NOT_FOUND, f"there is no {key}")
        await asyncio.to_thread(shutil.rmtree, folders.pop(key))
        return {}

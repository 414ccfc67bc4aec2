"""A bucket, as a folder. A bind mount takes the place of s3fs, and is kinder than that."""

import asyncio
import secrets
import subprocess
from pathlib import Path

from aiohttp import web
from integration_tests.providers.shared.box import Box

ENDPOINT = "https://buckets.test"
NAME = "volumes"
MOUNTER = Path(__file__).with_name("mount_in_box.py")


class Bucket:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.key_id = f"made-up-{secrets.token_hex(8)}"
        self.secret = f"made-up-{secrets.token_hex(16)}"

    def routes(self) -> list[web.RouteDef]:
        """All of the Internet that a Worker can reach."""
        return [web.get(f"/{NAME}", self.list), web.get(f"/{NAME}/", self.list)]

    async def list(self, request: web.Request) -> web.Response:
        """Checks whose request it is, but not the signature."""
        if f"Credential={self.key_id}/" not in request.headers.get("Authorization", ""):
            raise web.HTTPForbidden
        return web.Response(text="<ListBucketResult/>")

    async def mount(self, box: Box, path: str, prefix: str, read_only: bool) -> None:
        await _in_box(box, path, self.folder / prefix.strip("/"), str(int(read_only)))

    async def unmount(self, box: Box, path: str) -> None:
        await _in_box(box, path)


async def _in_box(box: Box, *arguments: str | Path) -> None:
    argv = ["/usr/bin/python3", "-IS", MOUNTER, str(min(box.host_pids())), *arguments]
    done = await asyncio.to_thread(subprocess.run, argv, capture_output=True, text=True)
    if done.returncode != 0:
        raise OSError(done.stderr)

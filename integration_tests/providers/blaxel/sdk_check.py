"""Drives Blaxel's Python SDK against the stand-in."""

import asyncio
import os
from typing import Any

from blaxel.core import SandboxInstance, VolumeInstance
from blaxel.core.client import client
from blaxel.core.sandbox import CodeInterpreter

ALL_BYTES = bytes(range(256))
FETCH = "curl --silent --noproxy '*' one.example.test"
LOCKED = {"firewall": {"rulesets": ["proxy"]}, "proxy": {"allowedDomains": ["two.example.test"]}}


async def run(sandbox: SandboxInstance, command: str, **options: Any) -> Any:
    return await sandbox.process.exec({"command": command, "wait_for_completion": True, **options})


async def check_commands(sandbox: SandboxInstance) -> None:
    done = await run(sandbox, "echo $A; pwd >&2; exit 3", env={"A": "b"}, working_dir="/tmp")
    assert (done.stdout, done.stderr, done.exit_code) == ("b\n", "/tmp\n", 3)
    pieces: list[str] = []
    await run(sandbox, r"printf 'a\377'", on_stdout=pieces.append)
    assert "".join(pieces) == "a\ufffd"


async def check_files(sandbox: SandboxInstance) -> None:
    await sandbox.fs.write("a/text", "héllo")
    assert await sandbox.fs.read("/blaxel/a/text") == "héllo"
    for data in (ALL_BYTES, ALL_BYTES * 24_000):  # The second goes in parts.
        await sandbox.fs.write_binary("/tmp/bytes", data)
        assert await sandbox.fs.read_binary("/tmp/bytes") == data


async def check_port(sandbox: SandboxInstance) -> None:
    server = {"command": "exec python3 -m http.server 3000", "name": "web"}
    await sandbox.process.exec({**server, "keep_alive": True, "timeout": 0})
    assert (await sandbox.process.get("web")).status == "running"
    while (reply := await sandbox.fetch(3000, "/a/text")).status_code == 502:
        await asyncio.sleep(0.05)
    assert reply.content == "héllo".encode()
    await sandbox.process.kill("web")
    while (await sandbox.process.get("web")).status == "running":
        await asyncio.sleep(0.05)


async def check_volume() -> None:
    await VolumeInstance.create({"name": "data", "size": 1024})
    statuses = [(await VolumeInstance.get("data")).status for _ in range(2)]
    assert statuses == ["DEPLOYING", "DEPLOYED"]
    mount = {"name": "data", "mount_path": "/data", "read_only": True}
    reader = await SandboxInstance.create({"name": "reader", "volumes": [mount]})
    assert "Read-only" in (await run(reader, "touch /data/file")).stderr
    assert (await VolumeInstance.get("data")).volume.state.attached_to == "sandbox:reader"
    await SandboxInstance.delete("reader")
    await VolumeInstance.delete("data")


async def check_code_contexts() -> None:
    interpreter = await CodeInterpreter.create({"name": "cells"}, safe=False)
    context = await interpreter.create_code_context(cwd="/tmp", language="python")
    done = await interpreter.run_code("import os\nprint(os.getcwd())\n'a'", context=context)
    assert ("".join(done.logs.stdout), done.results[0].text) == ("/tmp\n", "a")
    await SandboxInstance.delete("cells")


async def main() -> None:
    client.with_base_url(os.environ["STAND_IN_URL"])
    first = {"name": "first", "ttl": "10m", "labels": {"a": "b"}, "ports": [{"target": 3000}]}
    sandbox = await SandboxInstance.create(first)
    assert (await SandboxInstance.create_if_not_exists(first)).metadata.url == sandbox.metadata.url
    await check_commands(sandbox)
    await check_files(sandbox)
    await check_port(sandbox)
    await check_volume()
    await check_code_contexts()
    await SandboxInstance.update_ttl("first", "900s")
    assert (await SandboxInstance.get("first")).spec.runtime.ttl == "900s"

    locked = await SandboxInstance.create({"name": "locked", "network": LOCKED})
    assert (await run(sandbox, FETCH)).stdout == "hello from one.example.test"
    assert (await run(locked, FETCH)).stdout == ""

    await SandboxInstance.create({"name": "third"})
    names = [each.metadata.name async for each in (await SandboxInstance.list()).auto_paging_iter()]
    assert names == ["first", "locked", "third"]
    for name in names:
        await SandboxInstance.delete(name)
    assert list(await SandboxInstance.list()) == []


asyncio.run(main())

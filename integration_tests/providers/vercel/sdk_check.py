"""Drives Vercel's SDK, which validates each reply, through every route that the backend uses."""

import contextlib
import os
from datetime import timedelta

from vercel.sandbox import NetworkPolicy, SandboxApiError, SandboxQueryByCreatedAt, TagFilter
from vercel.sandbox.sync import SandboxServiceOptions, SyncSandbox, SyncSandboxClient

EVERY_BYTE = bytes(range(256))


def reaches(box: SyncSandbox, site: str) -> bool:
    return box.run_process("curl", ["-s", site], capture_output=True).returncode == 0


def check_commands(box: SyncSandbox) -> None:
    script = r"printf 'a\377b'; echo err >&2; exit 3"
    done = box.run_process("sh", ["-c", script], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (3, "a\ufffdb", "err\n"), done
    script = "stty raw -echo; printf ready; head -c 256"
    with box.open_interactive("/bin/sh", ["-c", script], cwd="/") as terminal:
        seen = b""
        while seen != b"ready":
            seen += terminal.stream.read(5) or b""
        terminal.stream.write(EVERY_BYTE)
        assert terminal.stream.read() == EVERY_BYTE
        assert terminal.wait(timeout=60) == 0


def check_network(box: SyncSandbox) -> None:
    assert not reaches(box, "one.example.test")
    box.update_network_policy(NetworkPolicy.custom(allow={"one.example.test": ()}))
    assert reaches(box, "one.example.test")
    assert not reaches(box, "two.example.test")


def main(client: SyncSandboxClient) -> None:
    boxes = [
        client.create_sandbox(
            name=f"box-{index}",
            tags={"owner": "us" if index else "them"},
            persistent=False,
            execution_time_limit=timedelta(minutes=5),
            network_policy=NetworkPolicy.deny_all(),
        )
        for index in range(4)
    ]
    ours = SandboxQueryByCreatedAt(tag=TagFilter(key="owner", value="us"))
    assert {each.name for each in client.query_sandboxes(query=ours)} == {"box-1", "box-2", "box-3"}

    box = client.get_sandbox(name="box-1")
    check_commands(box)
    check_network(box)
    box.fs.write_bytes("/var/tmp/all", EVERY_BYTE)
    assert box.fs.read_bytes("/var/tmp/all") == EVERY_BYTE
    session = box.extend_execution_time_limit(timedelta(minutes=1))
    assert session.execution_time_limit == timedelta(minutes=6)

    for each in boxes:
        each.destroy()
    try:
        client.get_sandbox(name="box-1")
    except SandboxApiError as error:
        status = error.status_code
    assert status == 404


if __name__ == "__main__":
    options = SandboxServiceOptions(base_url=os.environ["STAND_IN_URL"])
    with contextlib.closing(SyncSandboxClient.create(options=options)) as client:
        main(client)

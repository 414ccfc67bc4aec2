"""Drives Vercel's SDK, which validates each reply, through every route that the backend uses."""

import contextlib
import os
from datetime import timedelta

from vercel.sandbox import (
    NetworkPolicy,
    SandboxApiError,
    SandboxQueryByCreatedAt,
    SnapshotSource,
    TagFilter,
)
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


def check_snapshots(client: SyncSandboxClient, box: SyncSandbox) -> None:
    box.update(persistent=True, tags={"owner": "nobody"}, snapshot_expiration=timedelta(days=1))
    first_session = box.current_session_id
    snapshot = box.snapshot(expiration=0)
    (listed,) = client.query_snapshots(name=box.name)
    assert (listed.id, listed.source_session_id) == (snapshot.id, first_session)
    box.update(current_snapshot_id=snapshot.id)
    assert box.fs.read_bytes("/var/tmp/all") == EVERY_BYTE  # This resumes it.
    assert box.current_session_id != first_session
    fork = client.create_sandbox(source=SnapshotSource(snapshot_id=snapshot.id))
    assert fork.fs.read_bytes("/var/tmp/all") == EVERY_BYTE
    fork.destroy()
    snapshot.delete()


def check_drives(client: SyncSandboxClient) -> None:
    drive, is_new = client.get_or_create_drive(name="data")
    assert is_new
    writer = client.create_sandbox(mounts={"/data": drive}, persistent=False)
    writer.fs.write_bytes("/data/all", EVERY_BYTE)
    writer.stop()
    reader = client.create_sandbox(mounts={"/in": drive.snapshot()})
    assert reader.fs.read_bytes("/in/all") == EVERY_BYTE
    assert reader.run_process("touch", ["/in/more"], capture_output=True).returncode != 0
    writer.destroy()
    reader.destroy()
    drive.delete()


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
    check_snapshots(client, box)
    check_drives(client)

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

"""Snapshots in the daemon's state folder, and volumes in the bucket. Both Workers pass these."""

import hashlib
import random
from pathlib import Path

import pytest
from integration_tests.providers.cloudflare import buckets
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.suite.test_promises import files_with
from real_daemon import eventually
from sandboxd import SandboxdError, v1

PERSIST = "POST /v1/sandbox/{id}/persist"
MOUNT = "POST /v1/sandbox/{id}/mount"
PROJECT = "/workspace/project"


def archives(daemon):
    return list((daemon.folder / "state").glob("**/kept/*"))


def mounted(path="v", volume="data"):
    return [v1.Mount(volume=volume, path=f"{PROJECT}/{path}")]


@pytest.fixture
def volume(stand_in, client):
    client.volumes.create("data")
    (folder,) = stand_in.bucket.folder.iterdir()
    yield folder
    stand_in.heal()
    client.volumes.delete("data")
    eventually(lambda: not stand_in.leftovers())


def test_a_snapshot_of_several_parts_outlasts_the_daemon_and_is_removed(daemon, create):
    script = "import random; open('noise', 'wb').write(random.Random(1).randbytes(17 << 20))"
    with create() as box:
        assert box.run(["python3", "-c", script]).ok
        snapshot = box.snapshot()
    (archive,) = archives(daemon)
    assert snapshot.size_bytes == archive.stat().st_size > 17 << 20
    daemon.restart()
    with daemon.client() as client:
        with create(client, snapshot=snapshot.id) as fork:
            digest = hashlib.sha1(random.Random(1).randbytes(17 << 20)).hexdigest()
            assert fork.run(["sha1sum", "noise"]).stdout_text[:40] == digest
            assert fork.run(shell="ls -A /workspace").stdout_text.split() == [
                ".sandboxd",
                "project",
            ]
        archive.write_bytes(archive.read_bytes()[:1024])
        with pytest.raises(SandboxdError, match="cut short"):
            create(client, snapshot=snapshot.id)
        client.snapshots.delete(snapshot.id)
        eventually(lambda: not archives(daemon))


def test_a_snapshot_that_fails_leaves_no_file_and_harms_no_sandbox(stand_in, new_daemon, create):
    with (
        new_daemon('max_snapshot_size = "1MiB"') as daemon,
        daemon.client(retry_time=0) as client,
        create(client) as box,
    ):
        for fault in (Fault.CUT_SHORT, Fault.MALFORMED, Fault.LOST, Fault.FAILED_AFTERWARDS):
            stand_in.inject(fault, PERSIST)
            with pytest.raises(SandboxdError) as raised:
                box.snapshot()
            malformed = fault is Fault.MALFORMED
            assert raised.value.reason == ("BACKEND_FAILED" if malformed else "BACKEND_UNAVAILABLE")
        assert box.run(shell="head -c 2M /dev/zero >large").ok
        with pytest.raises(SandboxdError, match="max_snapshot_size") as raised:
            box.snapshot()
        assert raised.value.reason == "LIMIT_REACHED"
        eventually(lambda: not archives(daemon))
        assert box.run(["rm", "large"]).ok
        assert box.snapshot().size_bytes


def test_the_buckets_key_is_in_no_sandbox_and_no_file_of_the_daemon(
    stand_in, daemon, create, volume
):
    with create(mounts=mounted()) as box:
        box.files.write("v/f", "kept")
        assert (volume / "f").read_text() == "kept"
        (sandbox,) = stand_in.sandboxes.values()
        places = [sandbox.box.root, daemon.folder / "state", daemon.folder / "log"]
        for pid in sandbox.box.host_pids():
            places += [Path(f"/proc/{pid}/{part}") for part in ("environ", "cmdline")]
        assert files_with(buckets.NAME, sandbox.box.root / "tmp")  # What s3fs was told.
        assert files_with(stand_in.bucket.secret, *places) == []
        assert files_with(stand_in.bucket.key_id, *places) == []


def test_a_mounts_path_stays_text(create, client, volume):
    odd = "a b/it's $(x) \\é[1]*..\n"
    with create(mounts=mounted(odd)) as box:
        box.files.write(f"{odd}/f", "kept")
        box.files.write("a b/it's $(x) \\é1..\n", "own")
        assert box.run(["ln", "-s", "/tmp", "link"]).ok
        snapshot = box.snapshot()
    assert (volume / "f").read_text() == "kept"
    with create(snapshot=snapshot.id) as fork:
        assert fork.run(shell="find . -type f -exec cat {} +").stdout_text == "own"
    with pytest.raises(SandboxdError, match="passes through a link"):
        create(snapshot=snapshot.id, mounts=mounted("link/v"))
    with create(mounts=mounted("a,b")) as box, pytest.raises(SandboxdError, match="comma"):
        box.snapshot()


def test_a_mount_whose_reply_is_lost_is_found(stand_in, create, volume, monkeypatch):
    admit, start = stand_in.admit, len(stand_in.record)

    def lose_the_one_after_the_probe(route):
        fault = admit(route)
        return Fault.LOST if route == MOUNT and stand_in.record[start:].count(MOUNT) == 2 else fault

    monkeypatch.setattr(stand_in, "admit", lose_the_one_after_the_probe)
    with create(mounts=mounted()) as box:
        box.files.write("v/f", "kept")
    assert stand_in.record[start:].count(MOUNT) == 2
    assert (volume / "f").read_text() == "kept"


def test_a_key_that_the_bucket_refuses_is_an_error_and_leaves_nothing(
    stand_in, daemon, client, monkeypatch
):
    monkeypatch.setattr(stand_in.bucket, "key_id", "another")
    with pytest.raises(SandboxdError, match=r"mount failed.*403") as raised:
        client.volumes.create("data")
    assert raised.value.reason == "BACKEND_FAILED"
    eventually(lambda: not list((daemon.folder / "state").glob("**/assets/*")))
    assert stand_in.leftovers() == []


def test_a_restart_removes_the_volume_that_a_killed_daemon_had_begun(
    stand_in, daemon, client, monkeypatch
):
    async def kill(*_):
        daemon.kill()
        raise OSError("it stays mounted")

    with monkeypatch.context() as patch:
        patch.setattr(stand_in.bucket, "unmount", kill)
        with pytest.raises(SandboxdError):
            client.volumes.create("data")
    assert len(stand_in.leftovers()) == 2  # The container, and the folder.
    daemon.process.wait()
    daemon.start()
    eventually(lambda: not stand_in.leftovers())

import signal
import subprocess

import grpc
import pytest
from crashes import crash_often, trial_with
from enclosure import Fault
from sandboxd import v1


def test_kills_lose_nothing_and_leak_nothing():
    counts = crash_often(kills=15, seed=1)
    assert counts["kills under load"] + counts["kills in a start"] == 15


@pytest.fixture
def trial():
    """Its first client has a sandbox with files, and a snapshot of it."""
    with trial_with(seed=1) as trial:
        client = trial.clients[0]
        client.create()()
        (box,) = client.boxes.values()
        client.execute(box)()
        client.snapshot(box)()
        client.check()
        trial.check_trail()
        yield trial


def test_the_checks_find_what_is_lost(trial):
    """Each loss is of a kind that is looked for before the last."""
    client = trial.clients[0]
    api, (box,), (snapshot,) = client.api, client.boxes, client.snapshots
    for lose, complaint in [
        (lambda: api.write(box, "log", b"another"), "files of"),
        (lambda: api.call(v1.CreateVolumeRequest(name="undeleted")), "volumes"),
        (lambda: api.call(v1.DeleteSnapshotRequest(snapshot_id=snapshot)), "snapshots"),
        (lambda: api.delete(box), "sandboxes"),
    ]:
        lose()
        with pytest.raises(Fault, match=f"^{complaint}"):
            client.check()


def test_the_checks_find_a_sandbox_that_died_with_the_daemon(trial):
    (box,) = trial.clients[0].api.call(v1.ListSandboxesRequest()).sandboxes
    trial.daemon.kill()
    trial.daemon.signal(box.native_id, signal.SIGKILL)
    with pytest.raises((Fault, grpc.RpcError), match="^sandboxes|has ended|cut off"):
        trial.recover()


def test_the_checks_find_a_missing_record_and_a_cut_trail(trial):
    client = trial.clients[0]
    client.records.append(("exec", "sb-none", "ex-none"))
    with pytest.raises(Fault, match="lacks.*ex-none"):
        trial.check_trail()
    trial.daemon.kill()
    file = max((trial.daemon.state / "audit").glob("*.jsonl"))
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(Fault, match="does not verify"):
        trial.recover()


def test_the_checks_find_each_kind_of_leak(trial):
    daemon = trial.daemon
    trial.finish()
    forgotten = trial.clients[0].api.create(resources={"disk_bytes": 16 << 20}).id
    (daemon.state / "point").mkdir()
    point = daemon.folder / "state/point"
    subprocess.run(daemon.inside("mount", "-t", "tmpfs", "leak", point), check=True)
    trial.patience = 0
    with pytest.raises(Fault, match="leaked") as found:
        trial.check_for_leaks()
    for kind in ("cgroup", "loop device", "file", "record"):
        found.match(f"""['"]{kind} [^,]*,? ?'?{forgotten}""")
    found.match("'process ")
    found.match("'mount leak")
    with pytest.raises(Fault, match=f"left over.*{forgotten}"):
        trial.check_for_strays()

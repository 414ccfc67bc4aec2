"""What is Vercel's own: sessions that can only grow, snapshots that end them, OIDC tokens, and its options."""

import base64
import json
import time

import pytest
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.network import SITES
from integration_tests.providers.vercel.stand_in import LONGEST_MS, SESSION, TEAM
from integration_tests.providers.vercel.storage import PROJECT
from real_daemon import Daemon, eventually
from sandboxd import SandboxdError, v1

ONE, TWO = SITES


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def test_a_session_grows_with_the_lease_up_to_the_plan(stand_in, create):
    with create(ttl=60) as box:
        sandbox = only(stand_in)
        renewed = time.time()
        box.renew(ttl=1500)
        eventually(lambda: sandbox.expires_at >= renewed + 1500)
        assert sandbox.info["session"]["timeout"] < LONGEST_MS
    with create(ttl=60) as box:
        box.renew(ttl=3600)
        eventually(lambda: only(stand_in).info["session"]["timeout"] == LONGEST_MS)
        box.refresh()
        latest = only(stand_in).info["session"]["requestedAt"] + LONGEST_MS
        assert box.info.max_expire_time.ToMilliseconds() == latest


def test_a_pending_session_is_awaited(stand_in, create, monkeypatch):
    monkeypatch.setattr(stand_in, "pending_reads", 2)
    with create() as box:
        assert box.run(["true"]).ok


def test_the_firewall_follows_the_rules(stand_in, create):
    with create(allow=[ONE]) as box:
        spec = only(stand_in).box.spec
        assert spec.network.permits(ONE)
        assert not spec.network.permits(TWO)
        box.set_network(allow=[TWO])
        assert spec.network.permits(TWO)
        assert not spec.network.permits(ONE)


def test_the_session_after_a_snapshot_has_the_firewall_and_the_lease(stand_in, client, create):
    with create(allow=[ONE], ttl=60) as box:
        renewed = time.time()
        box.renew(ttl=1500)
        sandbox = only(stand_in)
        first = sandbox.info["session"]["id"]
        client.snapshots.delete(box.snapshot().id)
        assert sandbox.info["session"]["id"] != first
        assert sandbox.box.spec.network.permits(ONE)
        assert not sandbox.info["config"]["persistent"]
        eventually(lambda: sandbox.expires_at >= renewed + 1500)
        eventually(lambda: not stand_in.storage.snapshots)


def test_a_snapshot_that_would_end_a_process_is_refused(stand_in, create):
    with create() as box:
        box.run(shell="(until test -e go; do sleep 0.05; done; touch went) >/dev/null 2>&1 &")
        with pytest.raises(SandboxdError, match="would end the processes") as raised:
            box.snapshot()
        assert raised.value.reason == "CAPABILITY_MISSING"
        assert box.run(shell="touch go; until test -e went; do sleep 0.05; done").ok
        assert not stand_in.storage.snapshots


def test_a_snapshot_whose_reply_is_lost_is_taken_once(stand_in, client, create):
    with create() as box:
        box.files.write("f", "kept")
        lost = stand_in.inject(Fault.LOST, f"POST {SESSION}/snapshot")
        empty = stand_in.inject(Fault.EMPTY_PAGE, "GET /api/v2/sandboxes/snapshots")
        snapshot = box.snapshot()
        assert lost.struck == empty.struck == len(stand_in.storage.snapshots) == 1
        assert box.files.read("f") == b"kept"
    client.snapshots.delete(snapshot.id)
    eventually(lambda: not stand_in.leftovers())


def test_the_pages_of_snapshots_are_bounded(stand_in, client, create):
    def snapshot_on_page(number):
        with create() as box:
            stand_in.inject(Fault.LOST, f"POST {SESSION}/snapshot")
            stand_in.inject(Fault.EMPTY_PAGE, "GET /api/v2/sandboxes/snapshots", number - 1)
            return box.snapshot()

    client.snapshots.delete(snapshot_on_page(100).id)
    eventually(lambda: not stand_in.leftovers())
    with pytest.raises(SandboxdError, match="no whole list of snapshots"):
        snapshot_on_page(101)
    # Its id never came, so the daemon cannot delete it.
    (stray,) = stand_in.storage.snapshots
    del stand_in.storage.snapshots[stray]
    eventually(lambda: not stand_in.leftovers())


def test_a_paused_sandbox_does_not_need_the_snapshots_that_were_taken_of_it(
    stand_in, client, create
):
    with create() as box:
        box.files.write("f", "kept")
        box.pause()
        snapshot = box.snapshot()
        assert not only(stand_in).box.running
        client.snapshots.delete(snapshot.id)
        eventually(lambda: len(stand_in.storage.snapshots) == 1)
        box.resume()
        assert box.files.read("f") == b"kept"
        assert not stand_in.storage.snapshots


def test_a_sandbox_whose_disk_vercel_lost_ends(stand_in, create):
    with create() as box:
        box.pause()
        stand_in.storage.snapshots.clear()
        with pytest.raises(SandboxdError):
            box.resume()
        eventually(lambda: box.refresh().end_reason == v1.END_REASON_LOST)


def test_only_readers_share_a_drive(stand_in, daemon, client, create):
    client.volumes.create("data")
    writing, reading = (
        [v1.Mount(volume="data", path="/data", read_only=each)] for each in (False, True)
    )
    writer = create(mounts=writing)
    writer.files.write("/data/f", "kept")
    writer.pause()  # Vercel itself would now give the drive to another.
    daemon.restart()
    with daemon.client() as again:
        with pytest.raises(SandboxdError, match=writer.id) as raised:
            again.create(mounts=writing)
        assert raised.value.reason == "VOLUME_IN_USE"
        again.get(writer.id).delete()
        with again.create(mounts=reading) as one, again.create(mounts=reading) as two:
            assert one.files.read("/data/f") == two.files.read("/data/f") == b"kept"
        again.volumes.delete("data")
    eventually(lambda: not stand_in.leftovers())


def test_options_reach_vercel_and_no_snapshot_is_left(stand_in, new_daemon):
    config = "[tenants.default]\nallow_native = true\n"
    with new_daemon(config) as daemon, daemon.client(retry_time=0) as client:
        with client.create(native={"region": "sfo1", "resources": {"vcpus": 4}}):
            sandbox = only(stand_in)
            assert sandbox.info["session"]["region"] == "sfo1"
            assert sandbox.info["session"]["vcpus"] == 4
            assert sandbox.info["config"]["persistent"] is False
        for native in ({"resources": {"vcpus": 64}}, {"networkPolicy": {"mode": "allow-all"}}):
            with pytest.raises(SandboxdError) as raised:
                client.create(native=native)
            assert raised.value.reason == "INVALID_ARGUMENT"


def test_an_oidc_token_names_its_own_team_and_project(stand_in, monkeypatch):
    claims = json.dumps({"owner_id": TEAM, "project_id": PROJECT}).encode()
    token = f"made-up.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.signature"
    monkeypatch.setattr(stand_in, "key", token)
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", token)
    config = f'default_backend = "vercel"\n[backends.vercel]\nurl = "{stand_in.url}/api"\n'
    with Daemon(config) as daemon, daemon.client() as client:
        eventually(lambda: any(b.name == "vercel" and b.available for b in client.backends()))
        with client.create() as box:
            assert box.run(["true"]).ok

"""A pause loses nothing, whether the provider keeps the machine's memory or only its disk."""

import math
import time

import pytest
from integration_tests.providers.shared.faults import Fault
from real_daemon import eventually
from sandboxd import SandboxdError, v1

UNSTORED = "a-value-that-only-the-manifest-has"
DESCRIBE = "id; pwd; cat f; env | sort"


@pytest.fixture(autouse=True)
def needs_pauses(provider):
    if "PAUSE" not in provider.required.split():
        pytest.skip("the backend has no pauses")


@pytest.fixture
def needs_stops(provider):
    if not provider.pause_stops:
        pytest.skip("a pause keeps the provider's machine")


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def furnished(create):
    """Returns a sandbox with a file, a network and variables, and its description."""
    manifest = v1.Manifest(environment={"UNSTORED": UNSTORED})
    box = create(env={"STORED": "1"}, manifest=manifest, allow=["one.example.test:81"])
    box.files.write("f", "kept")
    described = box.run(shell=DESCRIBE).stdout
    assert UNSTORED.encode() in described
    assert b"HTTPS_PROXY" in described
    return box, described


def test_a_pause_outlasts_the_daemon_and_keeps_files_and_variables(
    provider, stand_in, daemon, create
):
    box, described = furnished(create)
    daemon.restart()
    with daemon.client() as client:
        client.get(box.id).pause()
    assert only(stand_in).box.running != provider.pause_stops
    daemon.kill()
    for folder in (daemon.folder / "state", only(stand_in).box.root / "var/tmp"):
        files = [each for each in folder.rglob("*") if each.is_file()]
        assert files
        assert [each for each in files if UNSTORED.encode() in each.read_bytes()] == []
    daemon.start()
    with daemon.client() as client, client.get(box.id) as box:
        assert box.info.state == v1.SANDBOX_STATE_PAUSED
        box.resume()
        assert box.run(shell=DESCRIBE).stdout == described
    eventually(lambda: not stand_in.leftovers())


def test_deleting_a_paused_sandbox_ends_its_open_calls(stand_in, create):
    box = create()
    with box.start(["sh", "-c", "echo; sleep 600"]) as command:
        next(iter(command))
        box.pause()
        box.delete()
        with pytest.raises(SandboxdError) as raised:
            command.collect()
    assert raised.value.reason in ("SANDBOX_ENDED", "SANDBOX_NOT_FOUND")
    eventually(lambda: not stand_in.leftovers())


def test_the_provider_does_not_expire_it_before_the_pause_has_ended(stand_in, create):
    with create(idle_timeout=60) as box:
        box.pause()
        eventually(lambda: (only(stand_in).expires_at or math.inf) > time.time() + 1200)
    eventually(lambda: not stand_in.leftovers())


@pytest.mark.usefixtures("needs_stops")
def test_a_machine_with_a_process_is_not_stopped(stand_in, daemon, create):
    box = create()
    box.run(shell="(until test -e go; do sleep 0.05; done; touch went) >/dev/null 2>&1 &")
    box.pause()
    daemon.restart()
    assert only(stand_in).box.running
    with daemon.client() as client, client.get(box.id) as box:
        box.resume()
        assert box.run(shell="touch go; until test -e went; do sleep 0.05; done").ok


@pytest.mark.usefixtures("needs_stops")
def test_a_daemon_that_dies_with_the_machine_stopped_leaves_it_to_the_next(
    stand_in, daemon, create, monkeypatch
):
    box, described = furnished(create)
    machine = only(stand_in).box
    stop = machine.stop

    async def stop_and_kill():
        monkeypatch.setattr(machine, "stop", stop)
        await stop()
        daemon.kill()

    monkeypatch.setattr(machine, "stop", stop_and_kill)
    with pytest.raises(SandboxdError):
        box.pause()
    daemon.start()
    with daemon.client() as client, client.get(box.id) as box:
        assert box.run(shell=DESCRIBE).stdout == described
    eventually(lambda: not stand_in.leftovers())


@pytest.mark.usefixtures("needs_stops")
def test_a_lost_reply_on_each_route_of_a_stop_loses_nothing(stand_in, create):
    box, described = furnished(create)
    with box:
        start = len(stand_in.record)
        box.pause()
        box.resume()
        routes = set(stand_in.record[start:])
        injections = [stand_in.inject(Fault.LOST, route) for route in routes]
        box.pause()
        box.resume()
        assert box.run(shell=DESCRIBE).stdout == described
        assert sum(each.struck for each in injections) >= 4
        stand_in.heal()
    eventually(lambda: not stand_in.leftovers())

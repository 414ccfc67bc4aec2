"""Today's programs keep the names of every release, and open all that it stored."""

import json
import os
import re
import time

import pytest
import released_state as stored
from operating import api_server, call_api, ok, restore
from public_names import ROOT, public_names
from real_daemon import Daemon, eventually
from sandboxd import errors, v1

RELEASES = sorted(
    path for path in (ROOT / "integration_tests/releases").iterdir() if path.is_dir()
)
assert RELEASES

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.fixture
def expected(release):
    if os.geteuid() != 0 and not os.environ.get("CI"):
        pytest.skip("needs root")
    recorded = json.loads((release / "state.json").read_text())
    if time.time() > recorded["time"] + stored.DECADE:
        pytest.skip("its token, leases and usage have run out")
    return recorded


def assert_holds(now, then, place=""):
    """Later versions may add fields, and sandboxes' seconds have gone on."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now.get(key), value, f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for index, value in enumerate(then):
            assert_holds(now[index], value, f"{place}[{index}]")
    elif place.endswith("_seconds"):
        assert now >= then, place
    else:
        assert now == then, place


def assert_is_whole(daemon, expected, api):
    """What both the state folder and its backup must hold."""
    with daemon.client() as admin, daemon.client(token=expected["token"]) as client:
        assert_holds(stored.read_lasting(admin, client), expected["lasting"])
        admin.operations.undrain()
        assert stored.read_files(client) == expected["files"]
        with client.create(allow=["api.invalid"], secrets=["key"]) as box:
            call_api(box).check()
        assert api.seen == [f"Bearer {stored.SECRET}"]
        assert stored.read_trail(admin)[: len(expected["trail"])] == expected["trail"]
        assert admin.audit.verify().intact
    assert not re.findall(r"(?im)^\S+ error .*", daemon.log())


def test_no_name_of_a_release_is_gone():
    today = public_names()
    for release in RELEASES:
        assert set((release / "names.txt").read_text().splitlines()) - today == set()


@each_release
def test_the_records_of_sandboxes_are_read(release, expected):
    # With their backend off, the daemon does not find that their guests are gone.
    daemon = Daemon(stored.CONFIG + "backends.linux.enabled = false")
    stored.unpack(release / "state.tar.zst", daemon.folder / "state")
    with (
        daemon,
        daemon.client() as admin,
        daemon.client(token=expected["token"]) as client,
    ):
        assert_holds(stored.read_passing(admin, client), expected["passing"])
        assert_holds(stored.read_events(client, expected["cursor"]), expected["events"])


@each_release
def test_the_state_folder_opens_whole(release, expected, tmp_path):
    with api_server(tmp_path) as api:
        daemon = Daemon(stored.CONFIG + api.config)
        state = daemon.folder / "state"
        stored.unpack(release / "state.tar.zst", state)
        authority = (state / "egress-ca.pem").read_bytes()
        with daemon, daemon.client(token=expected["token"], retry_time=0) as client:
            with pytest.raises(errors.DrainingError):
                client.create()
            # As after a reboot.
            eventually(lambda: not list(client.list()))
            assert {
                box.info.name: box.info.end_reason
                for box in client.list(include_ended=True)
            } == {
                "ended": v1.END_REASON_LEASE_EXPIRED,
                "running": v1.END_REASON_LOST,
                "paused": v1.END_REASON_LOST,
            }
            assert not list(state.glob("backends/linux/sandboxes/*"))
            eventually(
                lambda: (
                    client.agents.runs("running")[0].state
                    == v1.AGENT_RUN_STATE_FINISHED
                )
            )
            assert_is_whole(daemon, expected, api)
            assert (
                client.create(**stored.FIRST_CREATE).id
                == expected["passing"]["sandboxes"][0]["id"]
            )
            assert (state / "egress-ca.pem").read_bytes() == authority


@each_release
def test_the_backup_is_restored_whole(release, expected, tmp_path):
    with api_server(tmp_path) as api:
        daemon = Daemon(stored.CONFIG + api.config)
        ok(restore(daemon, release / "backup.tar.zst"))
        with daemon:
            assert_is_whole(daemon, expected, api)

"""The state folder: who may use it, and how far it grows."""

import contextlib
import os
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from operating import (
    FAKE,
    fingerprint,
    ok,
    refusal,
    registry_server,
    reload,
    run,
    saved_image,
    stop,
    tar_of,
)
from real_daemon import Daemon, eventually

# Without closing, which would fold the log into the database.
UPGRADE_AND_CRASH = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA user_version = 99")
os._exit(0)
"""


def start_beside(state):
    return run(["sandboxd", "--state-dir", state, "--listen", f"unix:{state}/socket"])


@pytest.mark.parametrize("newer", ["format", "schema", "schema in the log"])
def test_a_state_folder_from_a_newer_version_is_refused_untouched(newer, tmp_path):
    with Daemon(FAKE) as daemon:
        with daemon.client() as client:
            client.create()
        stop(daemon)
        state = tmp_path / "state"
        ok(run(["cp", "-a", daemon.folder / "state", state]))
    assert (state / "format").read_text() == "sandboxd-state 1\n"
    if newer == "format":
        (state / "format").write_text("sandboxd-state 2\nwhatever follows\n")
    elif newer == "schema":
        with contextlib.closing(sqlite3.connect(state / "state.db")) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        ok(run([sys.executable, "-c", UPGRADE_AND_CRASH, state / "state.db"]))
        assert (state / "state.db").read_bytes()[63] != 99
    state.chmod(0o750)  # Which the daemon would otherwise tighten.
    before = fingerprint(state)
    assert "a newer sandboxd wrote it" in refusal(start_beside(state))
    assert fingerprint(state) == before


def test_one_daemon_owns_its_state():
    with Daemon(FAKE) as daemon:
        assert "in use by another sandboxd" in refusal(
            start_beside(daemon.folder / "state")
        )


def test_the_database_and_the_audit_trail_stop_growing():
    config = FAKE + '[audit]\nmax_file_size = "64KiB"\nmax_files = 4'
    with (
        Daemon(config) as daemon,
        daemon.client() as client,
        ThreadPoolExecutor(4) as pool,
    ):
        state = daemon.folder / "state"

        def measure():
            with contextlib.closing(
                sqlite3.connect(f"file:{state}/state.db?mode=ro", uri=True)
            ) as db:
                queries = ("SELECT count(*) FROM events", "PRAGMA page_count")
                return [db.execute(query).fetchone()[0] for query in queries]

        def make_events(count):
            box = client.create()
            list(pool.map(lambda _: box.renew(), range(count)))
            box.delete()

        _, empty = measure()
        make_events(10_000)
        events, full = measure()
        make_events(3000)
        later_events, later = measure()
        assert events == later_events == 10_000
        assert later - full < (full - empty) / 20

        eventually(lambda: len(list((state / "audit").iterdir())) <= 4)
        report = client.audit.verify()
        assert report.intact
        assert report.first_sequence > 10_000


def test_the_least_recently_used_pulled_images_make_room():
    layers = {
        name: tar_of({"data": os.urandom(1 << 20)}) for name in ("a", "b", "c", "d")
    }
    with registry_server(layers) as registry:
        config = registry.config + '[images]\ncache_size = "2.5MiB"'
        with Daemon(config) as daemon, daemon.client() as client:
            trees = daemon.folder / "state/backends/linux/store/trees"

            def await_images(*names):
                def listed():
                    return {
                        each.reference.split("/")[-1][0]
                        for each in client.images.list()
                    }

                eventually(
                    lambda: (
                        listed() == set(names) and len(os.listdir(trees)) == len(names)
                    )
                )

            client.images.load(
                saved_image("imported:1", [tar_of({"data": os.urandom(3 << 20)})])
            )
            client.images.pull(f"{registry.host}/a")
            client.images.pull(f"{registry.host}/b")
            client.create(image=f"{registry.host}/a").delete()
            client.images.pull(f"{registry.host}/c")
            await_images("i", "a", "c")

            box = client.create(image=f"{registry.host}/a")
            daemon.restart()
            client.images.pull(f"{registry.host}/d")
            await_images("i", "a", "d")
            reload(daemon, registry.config + '[images]\ncache_size = "1KiB"')
            assert box.files.stat("/data").size == 1 << 20
            await_images("i", "a", "d")
            box.delete()
            await_images("i", "d")

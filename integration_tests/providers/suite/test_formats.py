"""What a hosted backend leaves in the state folder, which every later version must read.

A change that fails this test needs a new version of that format, and a test that reads the first.
"""

import contextlib
import json
import re
import sqlite3

from real_daemon import eventually


def query(daemon, statement):
    with contextlib.closing(sqlite3.connect(daemon.folder / "state/state.db")) as database:
        return [value for (value,) in database.execute(statement)]


def entries(daemon, ledger):
    folder = daemon.folder / "state/backends" / daemon.name / ledger
    return {file.name: file for file in folder.glob("*")}


def test_the_first_formats_are_written_and_read(provider, stand_in, daemon, client, create):
    claims = provider.required.split()
    box = create()
    box.files.write("f", "kept")
    snapshots = [box.snapshot()] if "SNAPSHOTS" in claims else []
    volumes = [client.volumes.create("data")] if "VOLUMES" in claims else []
    if provider.pause_stops:
        box.pause()
    daemon.kill()

    # The deadline, and then the guest's own handle: its version, key and boot id.
    (handle,) = query(daemon, "SELECT handle FROM sandboxes")
    assert re.fullmatch(rb"1 \d+ 1 [0-9a-f]{64} [0-9a-f]*", handle)
    assert list(entries(daemon, "sandboxes")) == ([] if provider.list_route else [box.id])
    if provider.pause_stops:
        assert re.fullmatch("1 [0-9a-f]+", entries(daemon, "successions")[box.id].read_text())
    for kind, mark, made in (("snapshot", "sn", snapshots), ("volume", "vo", volumes)):
        records = query(daemon, f"SELECT record FROM documents WHERE kind = '{kind}'")
        assert len(records) == len(made)
        for record in records:
            version, name, native_id = json.loads(record)["handle"].split(" ", 2)
            assert version == "1"
            assert re.fullmatch(f"sbd[0-9a-f]{{13}}-{mark}-[0-9a-z]{{20}}", name)
            assert entries(daemon, "assets")[name].read_text() == native_id
            if kind == "snapshot" and not provider.keeps_snapshots:
                assert native_id == f"{entries(daemon, 'kept')[name].stat().st_size} bytes"

    daemon.start()
    with daemon.client() as later:
        found = later.get(box.id)
        if provider.pause_stops:
            found.resume()
        assert found.files.read("f") == b"kept"
        found.delete()
        for snapshot in snapshots:
            with create(later, snapshot=snapshot.id) as fork:
                assert fork.files.read("f") == b"kept"
            later.snapshots.delete(snapshot.id)
        for volume in volumes:
            later.volumes.delete(volume.name)
    eventually(lambda: not stand_in.leftovers())

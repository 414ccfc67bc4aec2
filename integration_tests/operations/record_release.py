"""Records the names and the state folder of the sandboxd on PATH. `tools/dev record` calls it.

Usage: record_release.py FOLDER. It needs root.
"""

import contextlib
import json
import re
import shutil
import sqlite3
import sys
import time
from pathlib import Path

import released_state as stored
from operating import ok, run, stop
from public_names import ROOT, public_names
from real_daemon import Daemon


def _record_running(daemon, folder):
    token, cursor = stored.store_everything(daemon)
    with daemon.client() as admin, daemon.client(token=token) as client:
        expected = {"time": int(time.time()), "token": token, "cursor": cursor}
        expected["files"] = stored.read_files(client)
        expected["events"] = stored.read_events(client, cursor)
        expected["trail"] = stored.read_trail(admin)
        expected["lasting"] = stored.read_lasting(admin, client)
        admin.operations.drain()
        admin.operations.backup(folder / "backup.tar.zst", with_secrets=True)
        expected["passing"] = stored.read_passing(admin, client)
    return expected


def _document_kinds():
    pattern = r'const char\* k\w+(?:Document|Kind) = "(\w+)"'
    sources = (
        file.read_text()
        for file in ROOT.glob("daemon/**/*.[ch]*")
        if file.suffix in (".cc", ".h")
    )
    return {"image", "snapshot", "volume"}.union(
        *(re.findall(pattern, text) for text in sources)
    )


def _check_is_full(state):
    with contextlib.closing(
        sqlite3.connect(f"file:{state}/state.db?immutable=1", uri=True)
    ) as database:
        tables = database.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        for (table,) in tables.fetchall():
            assert database.execute(f"SELECT * FROM {table}").fetchone(), (
                f"{table} is empty"
            )
        kinds = {kind for (kind,) in database.execute("SELECT kind FROM documents")}
    assert kinds == _document_kinds(), (
        f"released_state.py must store {kinds ^ _document_kinds()}"
    )
    assert len(list((state / "audit").iterdir())) > 2, "the trail needs several files"


def _forget_this_machine(state):
    """The only edits: no reserve of space, no copy of the host's /etc, made-up cgroups and boot ids."""
    (state / "state.db-reserve").unlink()
    for root in state.glob("backends/linux/roots/*"):
        shutil.rmtree(root / "etc")
    for record in state.glob("backends/linux/sandboxes/*/~record"):
        text = re.sub(
            r"(?m)^cgroup .*?/sandboxd-",
            "cgroup /nonexistent/sandboxd-",
            record.read_text(),
        )
        record.write_text(
            re.sub(r"(?m)^(guest \d+ \d+) .*", r"\1 an-earlier-boot", text)
        )
    for file in filter(Path.is_file, state.rglob("*")):
        for path in (state.parent, ROOT, "/sys/fs/cgroup"):
            assert str(path).encode() not in file.read_bytes(), f"{file} names {path}"


def main(folder):
    (folder / "names.txt").write_text(
        "".join(f"{name}\n" for name in sorted(public_names()))
    )
    with Daemon(stored.CONFIG) as daemon:
        state = daemon.folder / "copy"
        try:
            expected = _record_running(daemon, folder)
            stop(daemon)
            ok(run(["cp", "-a", daemon.folder / "state", state]))
            daemon.start()
        finally:
            with daemon.client() as admin:
                admin.tenants.delete("acme")
        _check_is_full(state)
        _forget_this_machine(state)
        stored.pack(state, folder / "state.tar.zst")
    (folder / "backup.tar.zst").chmod(0o644)
    (folder / "state.json").write_text(
        json.dumps(expected, indent=1, sort_keys=True) + "\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

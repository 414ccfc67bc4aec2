"""`sandboxctl backup` and `sandboxd --restore`."""

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tarfile
import types
from pathlib import Path

import pytest
from odd_files import (
    DESCRIBE,
    fill_volume,
    furnish,
    seen_from_inside,
    seen_in_volume,
)
from operating import (
    api_server,
    call_api,
    client_of,
    ctl,
    fingerprint,
    ok,
    refusal,
    restore,
    rewrite,
    run,
    saved_image,
    sh,
    stop,
    tar_of,
    volume_at,
)
from real_daemon import PATIENCE, Daemon, eventually
from sandboxd import errors, v1

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and not os.environ.get("CI"), reason="needs root"
)

SECRET = "made-up-tenant-secret"
VARIABLE = "made-up-variable"
PATH = os.environ["PATH"]

# Whenever it is stopped, `first` has as many lines as `zlast`, or one more.
WRITE_IN_STEP = "while :; do echo >>first; echo >>zlast; done"


def describe_store(daemon):
    """Every layer and volume as it is on the disk, with its whiteouts and overlayfs's marks."""
    trees = daemon.folder / "state/backends/linux/store/trees"
    return {
        tree.name: ok(run(["python3", "-c", DESCRIBE], cwd=tree)).splitlines()
        for tree in trees.iterdir()
    }


@contextlib.contextmanager
def unstarted(config=""):
    daemon = Daemon(config)
    try:
        yield daemon
    finally:
        shutil.rmtree(daemon.folder, ignore_errors=True)


def members_of(archive):
    with tarfile.open(
        fileobj=io.BytesIO(ok(run(["zstd", "-dc", archive], text=False)))
    ) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def instance_id(daemon):
    with contextlib.closing(
        sqlite3.connect(daemon.folder / "state/state.db")
    ) as database:
        return database.execute("SELECT instance_id FROM daemon").fetchone()[0]


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """A daemon at work, with one of everything, and its backups with and without secrets."""
    folder = tmp_path_factory.mktemp("origin")
    with (
        api_server(folder) as api,
        Daemon(api.config) as daemon,
        daemon.client() as admin,
    ):
        admin.tenants.create(v1.Tenant(name="acme", quota=v1.Quota(sandboxes=5)))
        admin.secrets.put(
            v1.Secret(name="key", hosts=["api.invalid"]), SECRET, tenant="acme"
        )
        token = admin.tokens.create(tenant="acme")
        with client_of(daemon, token) as client:
            seen = furnish(client)
            layers = [
                tar_of({"etc/old": b"old", "etc/kept": b"kept"}),
                tar_of({"etc/.wh.old": b""}),
            ]
            client.images.load(saved_image("app:1", layers))
            running = client.create(
                env={"KEY": VARIABLE}, allow=["api.invalid"], secrets=["key"]
            )
            call_api(running).check()
            ok(ctl(daemon, "drain", "--no-wait"))
            summary = json.loads(ok(ctl(daemon, "backup", folder / "plain", "--json")))
            ok(ctl(daemon, "backup", folder / "full", "--with-secrets"))
            ok(ctl(daemon, "undrain"))
            yield types.SimpleNamespace(
                daemon=daemon,
                api=api,
                token=token,
                running=running,
                seen=seen,
                summary=summary,
                plain=folder / "plain",
                full=folder / "full",
            )
            running.delete()


def test_a_restore_has_every_snapshot_volume_and_image_whole(origin):
    assert [origin.summary[kind] for kind in ("images", "snapshots", "volumes")] == [
        1,
        1,
        1,
    ]
    assert int(origin.summary["size_bytes"]) == origin.plain.stat().st_size
    assert origin.full.stat().st_mode & 0o777 == 0o600
    daemon = Daemon(origin.api.config)
    ok(restore(daemon, origin.full))
    store = describe_store(daemon)
    assert store == describe_store(origin.daemon)
    for mark in (
        "'0o20000'",
        "'user.overlay.opaque', b'y'",
        "posix_acl_default",
        "'sparse']",
    ):
        assert any(mark in line for lines in store.values() for line in lines), mark

    with daemon, daemon.client() as admin, client_of(daemon, origin.token) as client:
        assert admin.tenants.get("acme").quota.sandboxes == 5
        assert not list(client.list(include_ended=True))
        assert seen_from_inside(client) == origin.seen
        with client.create(image="app:1", allow=["api.invalid"]) as box:
            assert box.files.read("/etc/kept") == b"kept"
            assert not box.files.exists("/etc/old")
        with client.create(allow=["api.invalid"], secrets=["key"]) as box:
            call_api(box).check()
        assert origin.api.seen[-1] == f"Bearer {SECRET}"
        assert admin.audit.verify().intact
        actions = ["tenant.create", "tenant.create.result", "backup.restore"]
        assert [
            record["action"] for record in admin.audit.read(actions=actions)
        ] == actions
        assert instance_id(daemon) != instance_id(origin.daemon)
    assert origin.running.run(["true"]).ok


def test_a_plain_backup_has_no_secret_no_key_and_no_variable(origin):
    state = origin.daemon.folder / "state"
    keys = [
        (state / name).read_bytes().strip() for name in ("audit.key", "egress-ca.pem")
    ]
    plain, full = (
        b"".join(members_of(file).values()) for file in (origin.plain, origin.full)
    )
    for hidden in (SECRET.encode(), *keys):
        assert hidden in full
        assert hidden not in plain
    for hidden in (VARIABLE, origin.token.text):
        assert hidden.encode() not in full

    daemon = Daemon(origin.api.config)
    with (
        origin.plain.open() as piped,
        subprocess.Popen(["cat"], stdin=piped, stdout=subprocess.PIPE) as cat,
    ):
        notes = ok(restore(daemon, "-", stdin=cat.stdout))
    assert "It has no secrets" in notes
    assert "restored-audit" in notes
    assert (
        b"tenant.create"
        in next(daemon.folder.glob("state/restored-audit/audit/*")).read_bytes()
    )
    with daemon, daemon.client() as admin, client_of(daemon, origin.token) as client:
        assert admin.audit.verify().intact
        assert not list(client.secrets.list())
        assert seen_from_inside(client) == origin.seen


def test_a_kind_of_document_that_nobody_has_named_stays_behind(tmp_path):
    with Daemon() as daemon:
        with (
            contextlib.closing(
                sqlite3.connect(daemon.folder / "state/state.db")
            ) as database,
            database,
        ):
            database.execute("INSERT INTO documents VALUES ('later', '1', ?)", [SECRET])
        ok(ctl(daemon, "backup", tmp_path / "backup", "--with-secrets"))
    assert SECRET.encode() not in members_of(tmp_path / "backup")["state.db"]


def test_the_trail_goes_on_under_a_key_that_the_config_names(origin):
    daemon = Daemon(
        f'[audit]\nkey_file = "{origin.daemon.folder}/state/audit.key"\ndir = "trail"'
    )
    assert "restored-audit" not in ok(restore(daemon, origin.plain))
    with daemon, daemon.client() as admin:
        assert admin.audit.verify().intact
        assert list(admin.audit.read(actions=["tenant.create"]))

        stop(daemon)
        shutil.move(daemon.folder / "state", daemon.folder / "lost")
        rewrite(
            daemon,
            f'[audit]\nkey_file = "{origin.daemon.folder}/state/audit.key"\ndir = "trail"',
        )
        before = fingerprint(daemon.folder / "trail")
        assert "the config's own is still there" in ok(restore(daemon, origin.plain))
        assert fingerprint(daemon.folder / "trail") == before


def test_only_the_daemons_user_gets_the_secrets(origin, tmp_path):
    with origin.daemon.client() as client:
        token = client.tokens.create(roles=["admin"]).text
    (tmp_path / "old").write_text("an earlier backup")
    done = ctl(origin.daemon, "backup", tmp_path / "old", "--with-secrets", token=token)
    assert "only for root and the daemon's own user" in refusal(done)
    with origin.daemon.client() as client:
        (record,) = client.audit.read(outcomes=["denied"], last=1)
    assert "OperationsService.CreateBackup" in str(record)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "old": "an earlier backup"
    }
    ok(ctl(origin.daemon, "backup", tmp_path / "old", token=token))
    assert "role admin" in refusal(
        ctl(origin.daemon, "backup", "-", token=origin.token.text)
    )


def test_owners_follow_other_ids_and_take_over_keeps_the_identity(origin):
    daemon = Daemon("[backends.linux]\nfirst_id = 1979711488\nid_count = 1048576")
    ok(restore(daemon, origin.plain))
    with daemon, client_of(daemon, origin.token) as client:
        assert seen_from_inside(client) == origin.seen
    with unstarted() as heir:
        ok(restore(heir, origin.plain, "--take-over"))
        assert instance_id(heir) == instance_id(origin.daemon)


def repacked(members):
    """With sums that fit."""
    del members["SHA256SUMS"]
    sums = (
        f"{hashlib.sha256(data).hexdigest()}  {name}\n"
        for name, data in members.items()
    )
    return tar_of(members | {"SHA256SUMS": "".join(sums).encode()})


def spoilt(how, archive):
    whole, members = archive.read_bytes(), members_of(archive)
    if isinstance(how, float):
        return whole[: int(len(whole) * how)]
    if how == "last byte":
        return whole[:-1]
    if how == "no sums":
        return tar_of(
            {name: data for name, data in members.items() if name != "SHA256SUMS"}
        )
    if how == "one bit":
        name = max(members, key=lambda name: len(members[name]))
        data = bytearray(members[name])
        data[len(data) // 2] ^= 1
        return tar_of(members | {name: data})
    if how == "stray member":
        return repacked(members | {"secrets/../../outside": b""})
    if how == "text":
        return b"not an archive\n" * 100
    manifest = json.loads(members["manifest.json"]) | {
        how: 2,
        "sandboxd_version": "9.0.0",
    }
    return repacked(members | {"manifest.json": json.dumps(manifest).encode()})


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        (0.0, "no backup of sandboxd|cut short"),
        (0.3, "cut short"),
        (0.99, "cut short"),
        ("last byte", "cut short"),
        ("no sums", "cut short"),
        ("one bit", "do not match"),
        ("stray member", "unknown member"),
        ("text", "no backup of sandboxd"),
        ("version", r"a newer sandboxd made it \(9.0.0"),
        ("state_format", "a newer sandboxd made it"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(origin, tmp_path, how, cause):
    (tmp_path / "bad").write_bytes(spoilt(how, origin.full))
    with unstarted() as daemon:
        assert re.search(cause, refusal(restore(daemon, tmp_path / "bad")))
        assert {path.name for path in daemon.folder.rglob("*")} <= {
            "config.toml",
            "state",
        }


def test_a_state_folder_that_is_not_empty_is_refused_untouched(origin):
    assert "is not empty" in refusal(restore(origin.daemon, origin.full))
    with unstarted() as daemon:
        (daemon.folder / "state").mkdir()
        (daemon.folder / "state/.notes").write_text("mine")
        before = fingerprint(daemon.folder)
        assert "is not empty" in refusal(restore(daemon, origin.full))
        assert fingerprint(daemon.folder) == before


def test_a_restore_that_was_killed_starts_no_daemon_and_can_be_repeated(origin):
    with unstarted() as daemon:
        argv = ["sandboxd", "--state-dir", daemon.folder / "state", "--restore", "-"]
        with subprocess.Popen(argv, stdin=subprocess.PIPE) as killed:
            members = members_of(origin.full)
            killed.stdin.write(tar_of(members)[: sum(map(len, members.values())) // 2])
            killed.stdin.flush()
            eventually(
                lambda: list(daemon.folder.glob("state/backends/linux/store/trees/*"))
            )
            killed.kill()
        with pytest.raises(RuntimeError, match="a restore that has not finished"):
            daemon.start()
        ok(restore(daemon, origin.full))
        assert describe_store(daemon) == describe_store(origin.daemon)


def test_a_volume_in_use_is_copied_at_one_moment(tmp_path):
    mounts = [volume_at("/data", "data")]
    with Daemon() as daemon, daemon.client() as client:
        client.volumes.create("data")
        box, paused = (
            client.create(mounts=mounts, cwd="/data"),
            client.create(mounts=mounts),
        )
        paused.pause()
        # These are copied between the two.
        sh(box, "seq -f middle%g 2000 | xargs touch")
        box.start(shell=WRITE_IN_STEP, detach=True)
        eventually(lambda: box.files.exists("/data/zlast"))
        ok(ctl(daemon, "backup", tmp_path / "backup"))
        size = box.files.stat("/data/zlast").size
        eventually(lambda: box.files.stat("/data/zlast").size > size)
        with pytest.raises(errors.SandboxPausedError):
            paused.run(["true"])
    with unstarted() as restored:
        ok(restore(restored, tmp_path / "backup"))
        (volume,) = restored.folder.glob("state/backends/linux/store/trees/*")
        assert (volume / "first").stat().st_size - (
            volume / "zlast"
        ).stat().st_size in (0, 1)


def test_a_backup_that_is_read_slowly_holds_up_nothing_and_loses_nothing(tmp_path):
    with Daemon() as daemon, daemon.client() as client:
        client.volumes.create("data")
        box = client.create(mounts=[volume_at("/data", "data")])
        sh(box, "head -c 64M /dev/urandom >/data/large; echo kept >file")
        box.snapshot("doomed")
        argv = ["sandboxctl", "--address", daemon.address, "backup", "-"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as backup:
            start = backup.stdout.read(1 << 20)
            assert "another backup" in refusal(
                ctl(daemon, "backup", tmp_path / "second")
            )
            sh(box, "rm /data/large")
            box.delete()
            client.snapshots.delete("doomed")
            client.volumes.delete("data")
            client.create().snapshot("later")
            (tmp_path / "backup").write_bytes(start + backup.stdout.read())
            assert backup.wait(PATIENCE) == 0
        eventually(
            lambda: len(list(daemon.folder.glob("state/*/linux/store/trees/*"))) == 1
        )

    restored = Daemon()
    ok(restore(restored, tmp_path / "backup"))
    with restored, restored.client() as client:
        assert [snapshot.name for snapshot in client.snapshots.list()] == ["doomed"]
        box = client.create(snapshot="doomed", mounts=[volume_at("/data", "data")])
        assert sh(box, "cat file; stat -c %s /data/large") == f"kept\n{64 << 20}\n"


def test_a_backend_that_is_off_fails_a_backup_unless_a_part_will_do(tmp_path):
    with Daemon() as daemon:
        ok(ctl(daemon, "volume", "create", "data"))
        rewrite(daemon, "[backends.linux]\nenabled = false")
        daemon.restart()
        assert "cannot be reached" in refusal(
            ctl(daemon, "backup", tmp_path / "backup")
        )
        assert not list(tmp_path.iterdir())
        done = ctl(daemon, "backup", tmp_path / "backup", "--allow-partial")
        assert done.returncode == 0
        assert "cannot be reached" in done.stderr
        rewrite(daemon, "")
        daemon.restart()


def rootless(monkeypatch, subordinate_ids):
    """A daemon of a made-up user, whom only its own mount namespace knows. It cannot pause."""
    daemon = Daemon('[[callers]]\nuid = 0\nroles = ["user", "admin"]')
    home, user = daemon.folder, 61234
    program = shutil.which("sandboxd", path=PATH)
    libraries = Path(
        re.search(r"libgrpc\S* => (\S+)", ok(run(["ldd", program])))[1]
    ).parent
    ranges = "tester:1900000000:65536\n" * subordinate_ids
    files = {
        "passwd": f"root:x:0:0::/:/bin/sh\ntester:x:{user}:{user}::/:/bin/sh\n",
        "group": f"root:x:0:\ntester:x:{user}:\n",
        "subuid": ranges,
        "subgid": ranges,
        "program": "",
        "enter": f"""
            for name in passwd group subuid subgid; do mount --bind {home}/$name /etc/$name; done
            mount --bind {program} {home}/program
            mount --bind {libraries} {home}/lib
            export LD_LIBRARY_PATH={home}/lib
            exec setpriv --reuid {user} --regid {user} --clear-groups {home}/program "$@"
        """,
        "sandboxd": f'#!/bin/sh\nexec unshare --mount sh -e {home}/enter "$@"',
    }
    for name, text in files.items():
        (home / name).write_text(text)
        (home / name).chmod(0o755)
    (home / "lib").mkdir()
    os.chown(home, user, user)
    monkeypatch.setenv("PATH", f"{home}:{PATH}")
    return daemon


@pytest.mark.parametrize("subordinate_ids", [True, False])
def test_a_rootless_daemon_backs_up_and_restores(
    tmp_path, monkeypatch, subordinate_ids
):
    user = "root" if subordinate_ids else None
    with rootless(monkeypatch, subordinate_ids) as daemon, daemon.client() as client:
        fill_volume(client, user)
        seen = seen_in_volume(client, user)
        ok(ctl(daemon, "backup", tmp_path / "backup"))
        client.create(mounts=[volume_at("/data", "data")])
        assert "partial" in refusal(ctl(daemon, "backup", tmp_path / "live"))
        done = ctl(daemon, "backup", tmp_path / "live", "--allow-partial")
        assert "while a sandbox could write to it" in done.stderr

    archive = (tmp_path / "backup").read_bytes()
    restored = rootless(monkeypatch, subordinate_ids)
    assert b"cut short" in refusal(
        restore(restored, "-", input=archive[:-9999], text=False)
    )
    assert not list((restored.folder / "state").iterdir())
    ok(restore(restored, "-", input=archive, text=False))
    with restored, restored.client() as client:
        assert seen_in_volume(client, user) == seen

    monkeypatch.undo()
    as_root = Daemon()
    done = restore(as_root, tmp_path / "backup")
    with as_root, as_root.client() as client:
        if subordinate_ids:
            ok(done)
            assert seen_in_volume(client) == seen
        else:
            assert "owners would be wrong" in refusal(done)

import contextlib
import json
import sqlite3
import time
from datetime import datetime, timedelta, timezone

import pytest
from observed import ObservedDaemon, Server
from real_daemon import eventually
from sandboxd import errors, v1

MEMORY = 64 << 20
DAY_NS = 86400 * 10**9


@pytest.fixture
def daemon():
    with ObservedDaemon("[backends.fake]\nenabled = true") as running:
        yield running


@pytest.fixture
def client(daemon):
    with daemon.client() as connected:
        yield connected


def member_of(daemon, client, tenant):
    client.tenants.create(v1.Tenant(name=tenant))
    return daemon.client(token=client.tokens.create(tenant=tenant).text)


def row_of(client, **options):
    (row,) = client.tenants.usage(**options)
    return row


def stop(daemon):
    daemon.process.terminate()
    daemon.process.wait()


def database(daemon):
    path = daemon.folder / "state/state.db"
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def test_time_limits_and_commands_add_up(client):
    before = time.time()
    box = client.create(cpus=0.5, memory_bytes=MEMORY)
    made = time.time()
    box.run(["true"])
    box.start(["false"]).wait()
    pausing = time.time()
    box.pause()
    paused = row_of(client)
    later = row_of(client)
    assert later.running_seconds == paused.running_seconds >= pausing - made
    assert later.paused_seconds > paused.paused_seconds
    box.resume()
    box.delete()
    row = row_of(client)
    assert row == row_of(client)
    assert (row.tenant, row.backend) == ("default", "linux")
    assert (row.sandboxes_created, row.commands) == (1, 2)
    assert row.running_seconds > paused.running_seconds
    assert row.running_seconds + row.paused_seconds <= time.time() - before
    assert row.reserved_cpu_seconds == pytest.approx(row.running_seconds / 2)
    memory = pytest.approx(row.running_seconds * MEMORY)
    assert row.reserved_memory_byte_seconds == memory


def test_a_command_that_is_asked_for_again_counts_once(client):
    with client.create() as box:
        for _ in range(2):
            box.run(["true"], request_id="same")
    assert row_of(client).commands == 1


def test_bytes_through_the_proxy_are_counted():
    with Server(lambda request: (200, b"x" * 100_000)) as site:
        address = f"127.0.0.1:{site.server_port}"
        config = f'[egress]\nallow_private = ["{address}"]\n'
        config += 'hosts."site.test" = ["127.0.0.1"]'
        with ObservedDaemon(config) as daemon, daemon.client() as client:
            host = f"site.test:{site.server_port}"
            with client.create(allow=[host]) as box:
                assert box.run(["curl", "-fso", "/dev/null", f"http://{host}"]).ok
            eventually(lambda: row_of(client).egress_received_bytes)
            row = row_of(client)
    assert 0 < row.egress_sent_bytes < 1000
    assert 100_000 < row.egress_received_bytes < 101_000


def test_it_survives_stops_and_crashes_and_counts_nothing_twice(daemon, client):
    with client.create() as box:
        box.run(["true"])
    before = row_of(client)
    stop(daemon)
    daemon.start()
    assert row_of(client) == before

    client.create().delete()
    before = row_of(client)
    for _ in range(2):
        daemon.restart()
        after = row_of(client)
        assert after.sandboxes_created == 2
        assert after.running_seconds == pytest.approx(before.running_seconds)

    box = client.create()
    made = time.time()
    daemon.restart()
    stop(daemon)
    daemon.start()
    deleting = time.time()
    box.delete()
    after = row_of(client)
    assert after.sandboxes_created == 3
    assert after.running_seconds - before.running_seconds >= deleting - made


def test_a_tenant_sees_only_its_own_and_an_admin_also_the_deleted(daemon, client):
    client.create().delete()
    with member_of(daemon, client, "acme") as acme:
        acme.create()
        assert row_of(acme).tenant == "acme"
        for options in ({"tenant": "default"}, {"tenant": "x"}, {"all_tenants": True}):
            with pytest.raises(errors.RoleMissingError):
                row_of(acme, **options)
    client.tenants.delete("acme")
    with member_of(daemon, client, "acme") as namesake:
        assert list(namesake.tenants.usage()) == []
        namesake.create().delete()
        daemon.restart()
        assert row_of(namesake).sandboxes_created == 1
    rows = client.tenants.usage(all_tenants=True)
    counts = [(row.tenant, row.sandboxes_created) for row in rows]
    assert counts == [("acme", 2), ("default", 1)]


def backdate(daemon, days):
    """Makes it seem that the running sandbox was made at a midnight, and returns that day."""
    stop(daemon)
    start = (time.time_ns() // DAY_NS - days) * DAY_NS
    with database(daemon) as db:
        change = "UPDATE documents SET record = json_set(record, '$.start', ?)"
        changed = db.execute(f"{change} WHERE kind = 'usage_stretch'", [start])
        assert changed.rowcount == 1
    daemon.start()
    return datetime.fromtimestamp(start // 10**9, timezone.utc).date()


def test_days_are_split_paged_and_at_last_forgotten():
    with ObservedDaemon('[usage]\nkeep = "2000d"') as daemon, daemon.client() as client:
        box = client.create()
        first = backdate(daemon, 1200)
        days = [first + timedelta(days) for days in range(1200)]
        for _ in ("running", "ended"):
            rows = list(client.tenants.usage(by_day=True, last_day=days[-1]))
            assert [row.day for row in rows] == [str(day) for day in days]
            assert {row.running_seconds for row in rows} == {86400}
            row = row_of(client, first_day=days[5], last_day=days[6])
            assert (row.day, row.running_seconds) == ("", 2 * 86400)
            box.delete()

        stop(daemon)
        config = daemon.folder / "config.toml"
        config.write_text(config.read_text().replace("2000d", "10d"))
        daemon.start()
        assert len(list(client.tenants.usage(by_day=True))) == 11
        client.create().delete()
        stop(daemon)
        with database(daemon) as db:
            kept = "SELECT count(*) FROM documents WHERE kind LIKE 'usage_%'"
            assert db.execute(kept).fetchone()[0] <= 11 + 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"first_day": "2026-02-30"}, "first_day must be a day"),
        ({"last_day": "yesterday"}, "last_day must be a day"),
        ({"first_day": "2026-02-02", "last_day": "2026-02-01"}, "before first_day"),
        ({"tenant": "default", "all_tenants": True}, "cannot stand with"),
    ],
)
def test_a_bad_query_is_refused(client, options, complaint):
    with pytest.raises(errors.InvalidArgumentError, match=complaint):
        row_of(client, **options)


def test_the_command_prints_a_table_or_json(daemon, client):
    client.create().delete()
    client.create(backend="fake").delete()
    lines = daemon.ctl("tenant", "usage", "--all").stdout.splitlines()
    assert [line.split()[:3] for line in lines] == [
        ["TENANT", "BACKEND", "CREATED"],
        ["default", "fake", "1"],
        ["default", "linux", "1"],
    ]
    words = ["tenant", "usage", "default", "--by-day", "--json"]
    rows = json.loads(daemon.ctl(*words, "--from", "2000-01-01").stdout)["rows"]
    assert all(row["day"] for row in rows)
    assert sum(int(row["sandboxes_created"]) for row in rows) == 2
    assert json.loads(daemon.ctl(*words, "--to", "2000-01-01").stdout)["rows"] == []

"""A devbox's own network policy holds its plain rules, and goes with it, but never before it."""

import asyncio
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from integration_tests.providers.runloop.stand_in import POLICIES, SHARED_POLICY
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.network import SITES
from real_daemon import eventually
from sandboxd import SandboxdError, v1

ONE, TWO = SITES
MAKE, UPDATE, DELETE = (f"POST {POLICIES}{rest}" for rest in ("", "/{id}", "/{id}/delete"))


@pytest.fixture(autouse=True)
def nothing_is_left_or_opened(stand_in, daemon):
    yield
    stand_in.heal()
    eventually(lambda: not stand_in.leftovers())
    assert stand_in.opened == []


def reached(box):
    out = box.run(["curl", "-s", "--noproxy", "*", *SITES]).stdout.decode()
    return [site for site in SITES if site in out]


def test_each_devbox_has_its_own_rules_also_after_a_restart(stand_in, daemon, create):
    first, second, closed = create(allow=[ONE]), create(allow=[TWO]), create()
    eventually(lambda: [reached(box) for box in (first, second, closed)] == [[ONE], [TWO], []])
    daemon.restart()
    with daemon.client() as client:
        first, second, closed = (client.get(box.id) for box in (first, second, closed))
        first.set_network()
        eventually(lambda: reached(first) == [])
        assert reached(second) == [TWO]
        for box in (first, second, closed):
            box.delete()


def test_without_a_policy_of_its_own_it_uses_the_proxy(stand_in, create, monkeypatch):
    with create() as closed:
        monkeypatch.setattr(stand_in, "max_policies", len(stand_in.policies))
        start = len(stand_in.record)
        closed.set_network(allow=[ONE])
        with create(allow=[ONE]) as beyond_quota:
            for box in (closed, beyond_quota):
                assert box.info.network_enforcement == v1.NETWORK_ENFORCEMENT_PROXY
                assert box.info.direct_hosts == reached(box) == []
        assert MAKE in stand_in.record[start:]
        assert UPDATE not in stand_in.record[start:]


def test_a_change_closes_what_somebody_has_opened(stand_in, create):
    with create(allow=[ONE]) as box:
        (own,) = (each for each in stand_in.policies.values() if each["name"] != SHARED_POLICY)
        own["egress"] |= {"allow_all": True, "allowed_cidrs": [{"cidr": "0.0.0.0/0"}]}
        box.set_network(allow=[TWO])
        assert {name for name, rule in own["egress"].items() if rule} == {"allowed_hostnames"}


@pytest.mark.parametrize("change", ["not its own", "was deleted"])
def test_a_policy_that_cannot_be_closed_is_an_error(stand_in, create, monkeypatch, change):
    with create(allow=[ONE]) as box, monkeypatch.context() as patch:
        (own,) = (each for each in stand_in.policies.values() if each["name"] != SHARED_POLICY)
        if change == "was deleted":
            patch.delitem(stand_in.policies, own["id"])
        else:
            patch.setitem(own, "name", "renamed by hand")
        with pytest.raises(SandboxdError, match=change):
            box.set_network()
        assert box.refresh().direct_hosts == [ONE]


@pytest.mark.parametrize("fault", [Fault.LOST, Fault.MALFORMED], ids=lambda it: it.name.lower())
def test_a_spoilt_reply_on_each_route_makes_one_policy(provider, stand_in, create, fault):
    create().delete()
    routes = (MAKE, provider.create_route, UPDATE, DELETE)
    injections = [stand_in.inject(fault, route) for route in routes]
    with create(allow=[ONE]) as box:
        assert len(stand_in.leftovers()) == 2
        eventually(lambda: reached(box) == [ONE])
    assert [each.struck for each in injections] == [1] * len(routes)


def test_the_policy_of_a_create_that_is_refused_is_deleted(provider, stand_in, create):
    stand_in.inject(Fault.UNAUTHORIZED, provider.create_route)
    refused = stand_in.inject(Fault.UNAUTHORIZED, DELETE)
    with pytest.raises(SandboxdError):
        create(allow=[ONE])
    eventually(lambda: refused.struck)


def test_a_policy_that_lands_after_its_create_has_failed_is_deleted(
    stand_in, new_daemon, create, monkeypatch
):
    create().delete()
    gate = asyncio.Event()
    monkeypatch.setattr(stand_in, "policy_gate", gate)
    with new_daemon('create_timeout = "1s"') as daemon, daemon.client(retry_time=0) as client:
        start = len(stand_in.record)
        with pytest.raises(SandboxdError, match="within 1s"):
            client.create(allow=[ONE])
        eventually(lambda: "GET /v1/devboxes" in stand_in.record[start:])
        stand_in.loop.call_soon_threadsafe(gate.set)
        eventually(lambda: MAKE not in stand_in.record[start:] or DELETE in stand_in.record[start:])


def test_the_next_daemon_deletes_what_a_crash_has_left(provider, stand_in, daemon, create):
    """One policy has lost its devbox, and one never had any. A backup of the state knows neither."""
    state, backup = daemon.folder / "state", daemon.folder / "backup"
    kept = create(allow=[TWO])
    wanted = stand_in.leftovers()
    daemon.kill()
    shutil.copytree(state, backup, ignore=shutil.ignore_patterns("*.sock"))
    daemon.start()
    stuck = stand_in.inject(Fault.UNAVAILABLE, DELETE, times=math.inf)
    with ThreadPoolExecutor() as pool, daemon.client(retry_time=0) as client:
        pool.submit(client.create(allow=[ONE]).delete)
        eventually(lambda: stuck.struck)
        throttled = stand_in.inject(Fault.THROTTLED, provider.create_route, times=math.inf)
        pool.submit(client.create, allow=[ONE])
        eventually(lambda: throttled.struck)
        daemon.kill()
    assert len(stand_in.leftovers()) == len(wanted) + 2
    stand_in.heal()
    shutil.rmtree(state)
    backup.rename(state)
    daemon.start()
    eventually(lambda: stand_in.leftovers() == wanted)
    with daemon.client() as client, client.get(kept.id) as box:
        assert reached(box) == [TWO]

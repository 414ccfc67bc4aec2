"""A provider's faults give the right error or none, and leave no duplicate and no orphan."""

import math
import shutil

import pytest
from integration_tests.providers.shared.faults import Fault
from real_daemon import eventually
from sandboxd import SandboxdError

PROVIDER_FAILED = {"BACKEND_FAILED", "BACKEND_UNAVAILABLE"}
ERRORS = {
    Fault.UNAUTHORIZED: "BACKEND_UNAVAILABLE",
    Fault.THROTTLED: "BACKEND_FULL",
    Fault.UNAVAILABLE: "BACKEND_UNAVAILABLE",
}
ONE_REQUEST = [fault for fault in Fault if fault is not Fault.EMPTY_PAGE]


def named(fault):
    return fault.name.lower()


def live_once(create, stand_in):
    """Makes, uses and deletes a sandbox. Returns the error, if the create failed."""
    made = stand_in.made
    try:
        box = create()
    except SandboxdError as error:
        return error
    with box:
        assert len(stand_in.sandboxes) == stand_in.made - made == 1
        assert box.run(shell="echo ran >>count; cat count").stdout == b"ran\n"
    return None


@pytest.mark.parametrize("fault", ERRORS, ids=named)
def test_a_create_that_is_always_refused_says_so(provider, stand_in, create, fault):
    injection = stand_in.inject(fault, provider.create_route, times=math.inf)
    with pytest.raises(SandboxdError) as raised:
        create()
    assert raised.value.reason == ERRORS[fault], raised.value
    assert stand_in.key not in str(raised.value)
    assert injection.struck == 1 if fault is Fault.UNAUTHORIZED else injection.struck >= 1
    stand_in.heal()
    eventually(lambda: not stand_in.leftovers())
    assert live_once(create, stand_in) is None


@pytest.mark.parametrize("fault", ONE_REQUEST, ids=named)
def test_one_fault_on_each_route_of_a_life(stand_in, create, fault):
    """Among them is the create whose reply is lost."""
    assert live_once(create, stand_in) is None  # The first may do what later ones need not.
    start = len(stand_in.record)
    assert live_once(create, stand_in) is None
    struck = 0
    for route in dict.fromkeys(stand_in.record[start:]):
        print(f"{fault.name} on {route}")
        made = stand_in.made
        injection = stand_in.inject(fault, route)
        error = None
        try:
            error = live_once(create, stand_in)
        except SandboxdError as late:  # Only a delete may fail, and the daemon must then finish it.
            assert late.reason in PROVIDER_FAILED, late
            error = late
        if error:
            assert fault is not Fault.THROTTLED, error
            assert error.reason in PROVIDER_FAILED, error
            assert stand_in.key not in str(error)
        eventually(lambda: not stand_in.leftovers())
        assert stand_in.made - made <= 1
        struck += injection.struck
        stand_in.heal()
    assert struck >= 2


def test_a_lost_create_and_then_throttling_leave_no_orphan(provider, stand_in, create):
    if provider.list_route is None:
        pytest.skip("the provider has no list")
    lost = stand_in.inject(Fault.LOST, provider.create_route)
    for route in (provider.create_route, provider.list_route):
        stand_in.inject(Fault.THROTTLED, route, times=math.inf)
    made = stand_in.made
    live_once(create, stand_in)
    assert lost.struck == stand_in.made - made == 1
    stand_in.heal()
    eventually(lambda: not stand_in.leftovers())


def test_a_restart_removes_its_own_orphans_beyond_an_empty_page(
    provider, stand_in, daemon, new_daemon, create
):
    if provider.list_route is None:
        pytest.skip("the provider has no list")
    state, backup = daemon.folder / "state", daemon.folder / "backup"
    kept = create()
    daemon.kill()
    shutil.copytree(state, backup, ignore=shutil.ignore_patterns("*.sock"))
    daemon.start()
    with new_daemon() as other, other.client() as stranger:
        foreign = create(stranger)
        wanted = set(stand_in.sandboxes)
        for _ in range(3):
            create()
        daemon.kill()
        shutil.rmtree(state)
        backup.rename(state)
        injection = stand_in.inject(Fault.EMPTY_PAGE, provider.list_route)
        daemon.start()
        eventually(lambda: set(stand_in.sandboxes) <= wanted)
        assert injection.struck == 1
        assert foreign.run(["true"]).ok
        with daemon.client() as client:
            assert client.get(kept.id).run(["true"]).ok


def test_a_sandbox_that_the_provider_expired_has_ended(stand_in, create):
    box = create()
    (sandbox,) = stand_in.sandboxes.values()
    stand_in.run(stand_in.expire(sandbox))

    def has_ended():
        with pytest.raises(SandboxdError) as raised:
            box.run(["true"])
        assert raised.value.reason in ("SANDBOX_ENDED", "SANDBOX_UNREACHABLE"), raised.value
        return raised.value.reason == "SANDBOX_ENDED"

    eventually(has_ended)
    box.delete()
    eventually(lambda: not stand_in.leftovers())

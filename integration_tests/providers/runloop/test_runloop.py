"""What is Runloop's own: its shared policy, streams that end, snapshots and options."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from integration_tests.providers.runloop.stand_in import BLUEPRINT, DEVBOX, EXECUTION
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.network import SITES
from real_daemon import eventually
from sandboxd import SandboxdError


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def test_creates_side_by_side_make_one_policy_though_its_reply_is_lost(stand_in, create):
    stand_in.policies.clear()
    injection = stand_in.inject(Fault.LOST, "POST /v1/network-policies")
    with ThreadPoolExecutor() as pool:
        boxes = list(pool.map(lambda _: create(), range(3)))
    assert injection.struck == len(stand_in.policies) == 1
    for box in boxes:
        box.delete()


def test_a_policy_that_somebody_opened_is_not_used(stand_in, create):
    stand_in.policies.clear()
    site = next(iter(SITES))
    for opening in ({"allow_all": True}, {"allowed_hostnames": [site]}, {}):
        with create():
            assert not only(stand_in).box.spec.network.permits(site)
        list(stand_in.policies.values())[-1]["egress"].update(opening)
    assert len(stand_in.policies) == 3
    with create():
        assert len(stand_in.policies) == 3


def test_a_stream_that_ends_goes_on_at_the_same_byte(stand_in, create, monkeypatch):
    monkeypatch.setattr(stand_in, "stream_seconds", 0.1)
    start = len(stand_in.record)
    with create() as box, box.start(["cat"], open_stdin=True) as cat:
        stream = f"GET {EXECUTION}/stream_stdout_updates"
        eventually(lambda: cat.write("x") or stand_in.record[start:].count(stream) > 5)
        cat.write("end")
        cat.close_stdin()
        assert cat.collect().stdout.lstrip(b"x") == b"end"
        assert len(only(stand_in).info["executions"]) == 1


def test_a_devbox_that_still_boots_is_awaited(stand_in, create, monkeypatch):
    monkeypatch.setattr(stand_in, "booting_reads", 2)
    with create() as box:
        assert box.run(["true"]).ok


def test_a_snapshot_whose_reply_is_lost_is_deleted(stand_in, create):
    with create() as box:
        stand_in.inject(Fault.LOST, f"POST {DEVBOX}/snapshot_disk_async")
        with pytest.raises(SandboxdError):
            box.snapshot()
        assert box.run(["true"]).ok
    eventually(lambda: not stand_in.leftovers())


def test_the_config_names_the_blueprint_and_the_size(stand_in, new_daemon):
    config = f'blueprint = "{BLUEPRINT}"\nsize = "x_large"\n'
    with new_daemon(config) as daemon, daemon.client() as client, client.create():
        order = only(stand_in).info["order"]
        assert order["blueprint_name"] == BLUEPRINT
        assert order["launch_parameters"]["resource_size_request"] == "X_LARGE"


def test_options_reach_runloop(stand_in, new_daemon):
    config = "[tenants.default]\nallow_native = true\n"
    with new_daemon(config) as daemon, daemon.client(retry_time=0) as client:
        with client.create(native={"blueprint_name": BLUEPRINT, "resource_size_request": "LARGE"}):
            order = only(stand_in).info["order"]
            assert order["blueprint_name"] == BLUEPRINT
            assert order["launch_parameters"]["resource_size_request"] == "LARGE"
        for native in ({"blueprint_name": "none"}, {"network_policy_id": "np_1"}):
            with pytest.raises(SandboxdError) as raised:
                client.create(native=native)
            assert raised.value.reason == "INVALID_ARGUMENT"


def test_a_sandbox_says_when_runloop_will_end_it(stand_in, create):
    began = time.time()
    with create(ttl=60) as box:
        ends = box.info.max_expire_time.ToMilliseconds() / 1000
        assert began + 3599 <= ends <= only(stand_in).expires_at

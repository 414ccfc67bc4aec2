"""What is Daytona's own: its search, tokens, late policies, imports, GPUs and options."""

import time

import pytest
from integration_tests.providers.daytona.storage import REGISTRY_IMAGE
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.network import SITES
from real_daemon import Daemon, eventually
from sandboxd import SandboxdError, v1

ONE, TWO = SITES


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def test_a_lost_create_is_found_though_the_search_lags(stand_in, create, monkeypatch):
    monkeypatch.setattr(stand_in, "search_lags", True)
    monkeypatch.setattr(stand_in, "boots_slowly", True)
    injection = stand_in.inject(Fault.LOST, "POST /sandboxes")
    made = stand_in.made
    with create() as box:
        assert box.run(["true"]).ok
    assert injection.struck == stand_in.made - made == 1


def test_a_deployment_without_search_is_listed(stand_in, new_daemon, monkeypatch):
    monkeypatch.setattr(stand_in, "has_search", False)
    start = len(stand_in.record)
    with new_daemon():
        assert "GET /sandboxes" in stand_in.record[start:]


def test_a_token_that_has_expired_is_replaced(stand_in, create):
    with create() as box:
        sandbox = only(stand_in)
        sandbox.info["tokens"].clear()
        box.pause()  # This cuts the channel.
        box.resume()
        assert box.run(["true"]).ok
        assert len(sandbox.info["tokens"]) == 1


def test_the_expiry_follows_the_lease(stand_in, create):
    with create(ttl=60) as box:
        renewed = time.time()
        box.renew(ttl=3000)
        eventually(lambda: only(stand_in).expires_at >= renewed + 3000)


def test_a_key_for_somebodys_own_install_is_not_sent_to_the_cloud(stand_in, monkeypatch):
    monkeypatch.setenv("DAYTONA_API_URL", "https://daytona.example.test/api")
    # If the backend did call, it would reach only the stand-in, as its proxy.
    table = f'api_key_file = "{stand_in.key_file}"\nproxy = "{stand_in.url}"'
    with (
        Daemon(f"[backends.daytona]\n{table}") as daemon,
        daemon.client() as client,
        pytest.raises(SandboxdError, match="DAYTONA_API_URL"),
    ):
        client.create(backend="daytona")


def test_new_rules_hold_when_their_call_returns_though_a_reply_is_lost(stand_in, create):
    with create(allow=[ONE]) as box:
        spec = only(stand_in).box.spec
        assert spec.network.permits(ONE)
        assert not spec.network.permits(TWO)
        injection = stand_in.inject(Fault.LOST, "PUT /sandboxes/{id}/network-policy")
        box.set_network(allow=[TWO])
        assert injection.struck == 1
        assert spec.network.permits(TWO)
        assert not spec.network.permits(ONE)


def test_rules_that_were_taken_before_a_refusal_are_withdrawn(stand_in, create):
    with create() as box:
        route = "PUT /sandboxes/{id}/network-policy"
        injections = [stand_in.inject(fault, route) for fault in (Fault.LOST, Fault.UNAUTHORIZED)]
        box.set_network(allow=[ONE])
        assert [each.struck for each in injections] == [1, 1]
        box.set_network()
        assert not only(stand_in).info["policy"]["desired"]["allow_domains"]


def test_a_sandbox_with_a_volume_is_refused_a_pause_and_runs_on(stand_in, client, create):
    client.volumes.create("data")
    with create(mounts=[v1.Mount(volume="data", path="/data")]) as box:
        with pytest.raises(SandboxdError) as raised:
            box.pause()
        assert raised.value.reason == "CAPABILITY_MISSING"
        assert box.run(["true"]).ok
    client.volumes.delete("data")
    eventually(lambda: not stand_in.leftovers())


def test_an_image_is_imported_once(stand_in, create):
    start = len(stand_in.record)
    for _ in range(2):
        with create(image=REGISTRY_IMAGE):
            assert only(stand_in).info["order"]["image"].startswith("img_")
    assert stand_in.record[start:].count("POST /images") == 1


def test_a_snapshot_whose_reply_is_lost_is_taken_once(stand_in, client, create):
    with create() as box:
        injection = stand_in.inject(Fault.LOST, "POST /sandboxes/{id}/images")
        snapshot = box.snapshot()
    assert injection.struck == 1
    eventually(lambda: len(stand_in.leftovers()) == 1)
    client.snapshots.delete(snapshot.id)
    eventually(lambda: not stand_in.leftovers())


def test_gpus_and_options_reach_daytona(stand_in, new_daemon):
    config = "[tenants.default]\nallow_native = true\n"
    with new_daemon(config) as daemon, daemon.client(retry_time=0) as client:
        with client.create(gpus=2, native={"gpu_type": "h100"}) as box:
            order = only(stand_in).info["order"]
            assert (order["gpu"], order["gpu_type"]) == (2, "h100")
            assert order["network_policy"] == {"block_all": True}
            assert box.run(["true"]).ok
        for options in (
            {"native": {"gpu_type": "h100"}},
            {"native": {"spot": True}, "gpus": 1},
            {"native": {"network_policy": {}}},
            {"memory_bytes": (256 << 20) + 4096},
        ):
            with pytest.raises(SandboxdError) as raised:
                client.create(**options)
            assert raised.value.reason == "INVALID_ARGUMENT", options

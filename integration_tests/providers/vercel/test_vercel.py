"""What is Vercel's own: sessions that can only grow, OIDC tokens, and its options."""

import base64
import json
import time

import pytest
from real_daemon import Daemon, eventually
from sandboxd import SandboxdError

from integration_tests.providers.shared.network import SITES
from integration_tests.providers.vercel.stand_in import LONGEST_MS, PROJECT, TEAM

ONE, TWO = SITES


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def test_a_session_grows_with_the_lease_up_to_the_plan(stand_in, create):
    with create(ttl=60) as box:
        sandbox = only(stand_in)
        renewed = time.time()
        box.renew(ttl=1500)
        eventually(lambda: sandbox.expires_at >= renewed + 1500)
        assert sandbox.info["session"]["timeout"] < LONGEST_MS
    with create(ttl=60) as box:
        box.renew(ttl=3600)
        eventually(lambda: only(stand_in).info["session"]["timeout"] == LONGEST_MS)


def test_a_pending_session_is_awaited(stand_in, create, monkeypatch):
    monkeypatch.setattr(stand_in, "pending_reads", 2)
    with create() as box:
        assert box.run(["true"]).ok


def test_the_firewall_follows_the_rules(stand_in, create):
    with create(allow=[ONE]) as box:
        spec = only(stand_in).box.spec
        assert spec.network.permits(ONE)
        assert not spec.network.permits(TWO)
        box.set_network(allow=[TWO])
        assert spec.network.permits(TWO)
        assert not spec.network.permits(ONE)


def test_options_reach_vercel_and_no_snapshot_is_left(stand_in, new_daemon):
    config = "[tenants.default]\nallow_native = true\n"
    with new_daemon(config) as daemon, daemon.client(retry_time=0) as client:
        with client.create(native={"region": "sfo1", "resources": {"vcpus": 4}}):
            sandbox = only(stand_in)
            assert sandbox.info["session"]["region"] == "sfo1"
            assert sandbox.info["session"]["vcpus"] == 4
            assert sandbox.info["order"]["persistent"] is False
        for native in ({"resources": {"vcpus": 64}}, {"networkPolicy": {"mode": "allow-all"}}):
            with pytest.raises(SandboxdError) as raised:
                client.create(native=native)
            assert raised.value.reason == "INVALID_ARGUMENT"


def test_an_oidc_token_names_its_own_team_and_project(stand_in, monkeypatch):
    claims = json.dumps({"owner_id": TEAM, "project_id": PROJECT}).encode()
    token = f"made-up.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.signature"
    monkeypatch.setattr(stand_in, "key", token)
    monkeypatch.setenv("VERCEL_OIDC_TOKEN", token)
    config = f'default_backend = "vercel"\n[backends.vercel]\nurl = "{stand_in.url}/api"\n'
    with Daemon(config) as daemon, daemon.client() as client:
        eventually(lambda: any(b.name == "vercel" and b.available for b in client.backends()))
        with client.create() as box:
            assert box.run(["true"]).ok

"""What E2B's backend adds, and what all hosted backends share but only E2B lets a test see."""

import asyncio
import math
import random
import signal
import time
from dataclasses import replace

import pytest
from integration_tests.providers.e2b.envd import cut_streams
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.network import SITES
from integration_tests.providers.suite.test_contract import run_contract
from real_daemon import Daemon, eventually
from sandboxd import SandboxdError, v1

ONE, TWO = SITES
FIREWALL = "PUT /sandboxes/{id}/network"
UPLOAD, DOWNLOAD = "POST /files", "GET /files"
SEND_INPUT = "POST /process.Process/SendInput"
INTERPRETER_CASES = (
    *("PythonKeeps", "ACellGetsAll", "AnErrorIs", "ResultsCome", "OutputIsBounded"),
    *("AnInterruptOr", "ContextsAreMade", "AContextThatEnds"),
)


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def allowed(stand_in):
    return [site for site in SITES if only(stand_in).box.spec.network.permits(site)]


def with_table(stand_in, lines="", key=True):
    table = f'[backends.e2b]\nurl = "{stand_in.url}"\nsandbox_url = "{stand_in.url}"\n{lines}\n'
    table += f'api_key_file = "{stand_in.key_file}"\n' if key else ""
    return Daemon(f'default_backend = "e2b"\n{table}[backends.linux]\nenabled = false\n')


def checks(daemon):
    with daemon.client() as client:
        (backend,) = (each for each in client.backends() if each.name == "e2b")
    return {check.name: check for check in backend.checks}


def test_plain_rules_go_to_the_firewall_and_the_rest_to_the_proxy(stand_in, create):
    rules = [v1.EgressRule(hosts=[ONE]), v1.EgressRule(hosts=[TWO], methods=["GET"])]
    with create(network=v1.NetworkPolicy(rules=rules)) as box:
        assert allowed(stand_in) == box.info.direct_hosts == [ONE]
        assert box.info.network_enforcement == v1.NETWORK_ENFORCEMENT_PROXY_AND_FIREWALL
        assert box.run(["curl", "-s", ONE]).stdout == f"hello from {ONE}".encode()
        assert box.run(["curl", "-so/dev/null", "-w%{http_code}", "-dx", TWO]).stdout == b"403"
        box.set_network()
        assert allowed(stand_in) == box.info.direct_hosts == []
        assert box.info.network_enforcement == v1.NETWORK_ENFORCEMENT_BACKEND


def test_the_firewall_can_be_left_out(stand_in):
    with (
        with_table(stand_in, "provider_firewall = false") as daemon,
        daemon.client() as client,
        client.create(allow=[ONE]) as box,
    ):
        assert allowed(stand_in) == box.info.direct_hosts == []
        assert box.info.network_enforcement == v1.NETWORK_ENFORCEMENT_PROXY


def test_a_rule_that_a_reload_adds_closes_the_firewall(stand_in, daemon, create):
    with create(allow=[ONE, TWO]):
        assert allowed(stand_in) == [ONE, TWO]
        with (daemon.folder / "config.toml").open("a") as config:
            config.write(f'[[policy.egress]]\neffect = "deny"\nhosts = ["{ONE}"]\n')
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: ONE not in allowed(stand_in))


def test_a_narrowing_that_failed_is_finished_by_the_next_daemon(stand_in, daemon, create):
    box = create(allow=[ONE])
    stand_in.inject(Fault.UNAUTHORIZED, FIREWALL, times=math.inf)
    with pytest.raises(SandboxdError, match="refused the credentials"):
        box.set_network()
    assert allowed(stand_in) == box.refresh().direct_hosts == [ONE]
    daemon.kill()
    stand_in.heal()
    daemon.start()
    eventually(lambda: allowed(stand_in) == [])


def test_a_pause_outlasts_the_daemon_and_a_narrowing_precedes_its_end(stand_in, daemon, create):
    box = create(allow=[ONE])
    command = box.start(["sh", "-c", "until test -e go; do sleep 0.02; done; exit 5"]).id
    box.pause()
    box.set_network(allow=[TWO])
    daemon.restart()
    with daemon.client() as client:
        box = client.get(box.id)
        assert only(stand_in).box.frozen
        box.resume()
        assert allowed(stand_in) == [TWO]
        box.files.write("go", "")
        assert box.attach(command).wait().exit_code == 5
        eventually(lambda: (only(stand_in).expires_at or 0) > time.time() + 600)


def test_the_expiry_follows_the_lease_both_ways_up_to_the_limit(stand_in, create):
    def left():
        return only(stand_in).expires_at - time.time()

    with create(ttl=600) as box:
        box.renew(ttl=2000)
        eventually(lambda: left() > 2000)
        box.renew(ttl=300)
        eventually(lambda: left() < 1000)
        box.renew(ttl=20_000)
        eventually(lambda: left() > 3000)
    create(ttl=20_000).delete()


@pytest.mark.parametrize("broken", [False, True])
def test_large_files_use_the_providers_transfer_while_that_works(stand_in, create, broken):
    noise = random.Random(2).randbytes((12 << 20) + 3)
    with create() as box:
        start = len(stand_in.record)
        for route in (UPLOAD, DOWNLOAD) if broken else ():
            stand_in.inject(Fault.UNAUTHORIZED, route, times=math.inf)
        box.files.write("noise", noise, mode=0o640)
        assert box.files.read("noise", max_bytes=None) == noise
        routes = stand_in.record[start:]
        assert routes.count(UPLOAD) == routes.count(DOWNLOAD) == (1 if broken else 2)
        left = box.run(shell="stat -c '%a %u' noise; ls /var/tmp/.sandboxd").stdout
        assert left == b"640 1000\nguest\ntrust\n"


def test_a_tree_of_small_files_uses_the_providers_transfer(stand_in, create, tmp_path):
    (tmp_path / "up").mkdir()
    for number in range(300):
        (tmp_path / f"up/{number}").write_bytes(bytes(10_000))
    with create() as box:
        start = len(stand_in.record)
        box.files.upload(tmp_path / "up", "tree")
        box.files.download("tree", tmp_path / "down")
        routes = stand_in.record[start:]
    assert routes.count(UPLOAD) == routes.count(DOWNLOAD) == 1
    assert [each.stat().st_size for each in (tmp_path / "down").iterdir()] == [10_000] * 300


def test_cells_on_e2bs_server_do_what_they_do_everywhere(provider):
    def settings(server):
        return f"{provider.settings(server)}\n{provider.interpreter_image}"

    patterns = [f"CodeContract.{name}*" for name in INTERPRETER_CASES]
    with provider.stand_in() as stand_in:
        cases = run_contract(replace(provider, settings=settings), stand_in, patterns, "code")
        assert not stand_in.crashes, "\n".join(stand_in.crashes)
        contexts, cells = map(stand_in.record.count, ("POST /contexts", "POST /execute"))
        assert contexts >= len(cases) == len(patterns)
        assert cells > 2 * contexts  # One for each only sets it up.


def test_a_volume_whose_reply_is_lost_is_removed(stand_in, client):
    injection = stand_in.inject(Fault.LOST, "POST /volumes")
    with pytest.raises(SandboxdError):
        client.volumes.create("lost")
    assert injection.struck == 1
    eventually(lambda: not stand_in.leftovers())


@pytest.mark.parametrize("fault", [Fault.LOST, Fault.FAILED_AFTERWARDS])
def test_a_command_whose_request_is_in_doubt_runs_once(stand_in, create, fault):
    with create() as box:
        assert box.run(["true"]).ok
        injection = stand_in.inject(fault, SEND_INPUT)
        assert box.run(shell="echo ran >>count").ok
        assert box.run(["cat", "count"]).stdout == b"ran\n"
        assert injection.struck == 1


def test_a_guest_program_that_was_removed_is_put_back(stand_in, create):
    with create() as box:
        assert box.run(["rm", "/var/tmp/.sandboxd/guest"], user="root").ok
        stand_in.loop.call_soon_threadsafe(cut_streams, only(stand_in))
        eventually(lambda: box.run(["test", "-x", "/var/tmp/.sandboxd/guest"]).ok)


def test_a_create_whose_reply_is_lost_gives_that_sandbox(provider, stand_in, create):
    made = stand_in.made
    stand_in.inject(Fault.LOST, provider.create_route)
    with create() as box:
        assert box.info.native_id == only(stand_in).id
        assert stand_in.made == made + 1


def test_a_create_that_lands_after_its_timeout_is_removed(stand_in, monkeypatch):
    made, make, gate = stand_in.made, stand_in.create, asyncio.Event()

    async def late(*arguments, **info):
        await gate.wait()
        return await make(*arguments, **info)

    monkeypatch.setattr(stand_in, "create", late)
    with with_table(stand_in, 'create_timeout = "1s"') as daemon:
        start = len(stand_in.record)
        with daemon.client(retry_time=0) as client, pytest.raises(SandboxdError, match="within 1s"):
            client.create()
        eventually(lambda: "GET /v2/sandboxes" in stand_in.record[start:])
        stand_in.loop.call_soon_threadsafe(gate.set)
        eventually(lambda: stand_in.made > made and not stand_in.leftovers())


def test_a_token_goes_to_no_server_outside_the_config(stand_in):
    table = f'url = "{stand_in.url}"\napi_key_file = "{stand_in.key_file}"'
    with Daemon(f"[backends.e2b]\n{table}\n") as daemon, daemon.client(retry_time=0) as client:
        with pytest.raises(SandboxdError, match="gets no credentials"):
            client.create(backend="e2b")
        assert stand_in.leftovers() == []


def test_native_options_reach_the_provider_or_are_refused(stand_in, new_daemon):
    with new_daemon("[tenants.default]\nallow_native = true") as daemon, daemon.client() as client:
        with client.create(native={"cpu_count": 1, "memory_mb": 640, "metadata": {"a": "b"}}):
            spec = only(stand_in).box.spec
            assert (spec.cpus, spec.memory_bytes) == (1, 640 << 20)
            assert only(stand_in).info["metadata"]["a"] == "b"
        for native, reason in [
            ({"template": "none"}, "IMAGE_NOT_FOUND"),
            ({"template": 3}, "INVALID_ARGUMENT"),
            ({"cpu_count": 1.5}, "INVALID_ARGUMENT"),
            ({"metadata": {"sandboxd_owner": "other"}}, "INVALID_ARGUMENT"),
        ]:
            with pytest.raises(SandboxdError) as raised:
                client.create(native=native)
            assert raised.value.reason == reason, native


def test_the_key_can_come_from_the_usual_variable_and_is_checked_for_free(stand_in, monkeypatch):
    start = len(stand_in.record)
    with with_table(stand_in, key=False) as daemon:
        assert "E2B_API_KEY" in checks(daemon)["api_key"].remedy
    assert stand_in.record[start:] == []

    monkeypatch.setenv("E2B_API_KEY", "made-up-and-wrong")
    with with_table(stand_in, key=False) as daemon:
        assert "refused the credentials" in checks(daemon)["access"].detail
    monkeypatch.setenv("E2B_API_KEY", stand_in.key)
    with with_table(stand_in, key=False) as daemon:
        assert checks(daemon)["access"].status == v1.CHECK_STATUS_OK
    assert set(stand_in.record[start:]) == {"GET /v2/sandboxes"}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('api_key = "made-up-in-the-config"', "cannot stand in the config"),
        ('api_key_env = "made-up-in-the-config"', "a variable's name"),
        ('url = "http://api.example.test"', "must be https://"),
        ('sandbox_url = "https://other.example.test"', "under `domains`"),
        ('domains = ["*.example.test"]', "with no"),
        ('workspace = "/a b"', "absolute path"),
        ('max_lifetime = "0s"', "from 1s"),
    ],
)
def test_a_bad_value_stops_the_daemon(line, complaint):
    with (
        pytest.raises(RuntimeError, match=complaint) as raised,
        Daemon(f"[backends.e2b]\n{line}\n"),
    ):
        pass
    assert "made-up-in-the-config" not in str(raised.value)

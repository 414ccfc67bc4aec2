"""What only the Blaxel backend does."""

import os
import time

import pytest
from integration_tests.providers.shared.faults import Fault
from real_daemon import Daemon, eventually
from sandboxd import SandboxdError, v1

DIAL = "GET /sbx/{name}/port/{port}/{path}"


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def cut_channel(stand_in):
    for name, job in stand_in.api.jobs(only(stand_in)).items():
        if name.startswith("sandboxd-link-"):
            stand_in.run(job.process.signal(9))
            stand_in.run(job.process.wait())


def test_a_sandbox_whose_firewall_was_dropped_is_refused(stand_in, client, monkeypatch):
    monkeypatch.setattr(stand_in, "knows_firewall", False)
    for lost_replies in (0, 4):  # After four, it is found in the list.
        stand_in.inject(Fault.FAILED_AFTERWARDS, "POST /v0/sandboxes", lost_replies)
        with pytest.raises(SandboxdError, match="network_isolation = false"):
            client.create()
        eventually(lambda: not stand_in.leftovers())


def test_without_isolation_it_needs_an_unrestricted_network(provider, stand_in):
    with (
        Daemon(provider.table(stand_in) + "network_isolation = false") as daemon,
        daemon.client() as client,
    ):
        eventually(lambda: any(it.available for it in client.backends() if it.name == "blaxel"))
        with pytest.raises(SandboxdError) as raised:
            client.create(backend="blaxel")
        assert raised.value.reason == "CAPABILITY_MISSING"
        unrestricted = v1.NetworkPolicy(mode=v1.NETWORK_MODE_UNRESTRICTED)
        box = client.create(backend="blaxel", network=unrestricted)
        assert box.run(["curl", "-s", "one.example.test"]).stdout == b"hello from one.example.test"


def test_a_url_elsewhere_is_not_given_the_key(stand_in, client, monkeypatch):
    monkeypatch.setattr(stand_in, "data_url", stand_in.url.replace("127.0.0.1", "localhost"))
    start = len(stand_in.record)
    with pytest.raises(SandboxdError, match="localhost"):
        client.create()
    eventually(lambda: not stand_in.leftovers())
    assert [route for route in stand_in.record[start:] if "/sbx/" in route] == []


def test_native_options_are_passed_on_or_refused(stand_in, new_daemon):
    with new_daemon("[tenants.default]\nallow_native = true") as daemon, daemon.client() as client:
        with client.create(native={"image": "blaxel/py-app:latest", "region": "eu-lon-1"}):
            wanted = only(stand_in).info["wanted"]
            assert wanted["runtime"]["image"] == "blaxel/py-app:latest"
            assert wanted["region"] == "eu-lon-1"
        for native, named in (
            ({"image": "none"}, "the image none"),
            ({"region": 1}, "native.region"),
            ({"volumes": "v"}, "native.volumes"),
            ({"volumes": [{"name": "v", "mountPath": "/v"}]}, "no volume v"),
            ({"network": {}}, "network"),
        ):
            with pytest.raises(SandboxdError, match=named) as raised:
                client.create(native=native)
            assert raised.value.reason == "INVALID_ARGUMENT"


def test_a_renewal_counts_from_now_and_keeps_the_firewall(stand_in, create):
    box = create(ttl=60)
    sandbox = only(stand_in)
    sandbox.info["created"] -= 3000
    began = time.time()
    box.renew(ttl=3000)
    eventually(lambda: sandbox.expires_at >= began + 3000)
    assert not sandbox.box.spec.network.permits("one.example.test")
    assert box.run(["true"]).ok


def test_it_stays_out_of_standby_while_the_daemon_is_down(stand_in, daemon, create):
    create()
    sandbox = only(stand_in)
    daemon.kill()
    cut_channel(stand_in)
    eventually(lambda: sandbox.info["connections"] == 0)
    stand_in.go_to_standby(sandbox)
    assert not sandbox.box.frozen

    awake = stand_in.api.jobs(sandbox)["sandboxd-awake"].process
    stand_in.run(awake.signal(9))
    stand_in.run(awake.wait())
    stand_in.go_to_standby(sandbox)
    assert sandbox.box.frozen


def test_a_pause_lets_it_go_to_standby_with_its_processes(stand_in, create):
    box = create()
    sandbox = only(stand_in)
    with box.start(["cat"], open_stdin=True) as cat:
        cat.write("before ")
        box.pause()
        eventually(lambda: sandbox.info["connections"] == 0)
        stand_in.go_to_standby(sandbox)
        assert sandbox.box.frozen
        box.resume()
        cat.write("after")
        cat.close_stdin()
        assert cat.collect().stdout == b"before after"
    assert stand_in.api.keeps_awake(sandbox)


def test_a_volume_has_the_size_and_the_region_of_the_config(stand_in, new_daemon):
    config = 'volume_size = "2GiB"\nregion = "eu-lon-1"'
    with new_daemon(config) as daemon, daemon.client() as client:
        injection = stand_in.inject(Fault.LOST, "POST /v0/volumes")
        client.volumes.create("data")
        (view,) = stand_in.volumes.views.values()
        assert (injection.struck, view["spec"]) == (1, {"size": 2048, "region": "eu-lon-1"})
        client.volumes.delete("data")
        eventually(lambda: not stand_in.leftovers())


def test_nothing_of_the_channel_reaches_blaxels_logs(stand_in, create):
    assert create().run(["echo", "private"]).stdout == b"private\n"
    assert {job.show()["logs"] for job in stand_in.api.jobs(only(stand_in)).values()} == {""}


def test_the_sandboxs_user_cannot_listen_on_the_port_of_a_dial(create):
    listen = "import socket; socket.create_server(('', 947))"
    assert b"PermissionError" in create().run(["python3", "-c", listen]).stderr


def test_a_dial_replaces_a_listener_that_was_never_reached(stand_in, daemon, create):
    box = create()
    daemon.kill()
    injection = stand_in.inject(Fault.UNAUTHORIZED, DIAL)
    daemon.start()
    with daemon.client() as client:
        assert client.get(box.id).run(["true"]).ok
    assert injection.struck == 1


def test_a_guest_program_that_was_removed_is_installed_again(stand_in, daemon, create):
    box = create()
    assert box.run(["rm", "/var/tmp/.sandboxd/guest"], user="root").ok
    daemon.restart()
    with daemon.client() as client:
        assert client.get(box.id).run(["true"]).ok


def test_a_large_file_goes_through_blaxels_own_transfer(stand_in, create):
    box, data = create(), os.urandom(20 << 20)
    start = len(stand_in.record)
    box.files.write("large", data)
    assert box.files.read("large") == data
    used = set(stand_in.record[start:])
    assert {"GET /sbx/{name}/filesystem/{path}"} < used
    assert any("filesystem-multipart" in route or route.startswith("PUT /sbx") for route in used)

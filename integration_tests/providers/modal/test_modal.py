"""What only the Modal backend does."""

import asyncio
import contextlib
import random
import ssl
import subprocess

import pytest
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.network import SITES
from real_daemon import Daemon, eventually
from sandboxd import SandboxdError, v1

ONE = next(iter(SITES))
NATIVE = "[tenants.default]\nallow_native = true"
ON_ONE_CALL = [Fault.THROTTLED, Fault.FAILED_AFTERWARDS, Fault.MALFORMED, Fault.LOST]


def only(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox


def backend(client):
    return next(each for each in client.backends() if each.name == "modal")


async def start_proxy(stand_in, targets):
    """Serves CONNECT to ports of loopback, and returns its own port."""

    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def tunnel(reader, writer):
        targets.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        far = await asyncio.open_connection("127.0.0.1", targets[-1].split(":")[1])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far[1]), copy(far[0], writer))

    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    stand_in.cleanup.callback(server.close)
    return server.sockets[0].getsockname()[1]


def test_it_verifies_tls_and_goes_through_the_proxy(provider, tmp_path):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    argv = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*argv, "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    tls.set_alpn_protocols(["h2"])
    with provider.stand_in(tls=tls) as stand_in:
        trusting = f"ca_file = '{certificate}'\n"
        for lines, named in (
            ("", "verif"),
            (trusting + "proxy = 'socks5://127.0.0.1:1'", "http://"),
        ):
            with Daemon(provider.table(stand_in) + lines) as daemon, daemon.client() as client:
                eventually(lambda named=named: named in str(backend(client)).lower())
                assert not backend(client).available
        assert stand_in.record == []

        targets = []
        proxy = f"proxy = 'http://127.0.0.1:{stand_in.run(start_proxy(stand_in, targets))}'"
        with (
            Daemon(provider.table(stand_in) + trusting + proxy) as daemon,
            daemon.client() as client,
        ):
            eventually(lambda: backend(client).available)
            assert client.create(backend="modal").run(["true"]).ok
        assert {f"https://{each}" for each in targets} == {stand_in.url, stand_in.router_url}


def test_a_sandbox_with_gpus_is_of_the_older_kind_also_after_a_restart(stand_in, new_daemon):
    with new_daemon(NATIVE) as daemon:
        with daemon.client() as client:
            native = {"gpu": "h100", "cloud": "aws", "region": "eu"}
            box_id = client.create(gpus=2, native=native).id
        definition = only(stand_in).info["definition"]
        assert definition.resources.gpu_config.gpu_type == "H100"
        assert definition.cloud_provider_str == "aws"
        assert list(definition.scheduler_placement.regions) == ["eu"]
        daemon.restart()
        with daemon.client() as client:
            listed = client.get(box_id).run(shell="echo /dev/nvidia*").stdout
        assert listed == b"/dev/nvidia0 /dev/nvidia1\n"


@pytest.mark.parametrize("gpus", [0, 1])
def test_plain_rules_open_port_443_and_leave_programs_the_proxy(stand_in, create, gpus):
    def reached():
        urls = [f"{site}:{port}" for site in SITES for port in (80, 443)]
        return box.run(["curl", "--silent", "--noproxy", "*", *urls]).stdout_text

    with create(allow=[ONE], gpus=gpus) as box:
        assert box.info.direct_hosts == [ONE]
        assert box.info.network_enforcement == v1.NETWORK_ENFORCEMENT_PROXY_AND_FIREWALL
        assert reached() == f"hello from {ONE}"
        assert ONE not in box.run(shell="echo $NO_PROXY").stdout_text
        box.set_network()
        assert reached() == ""


def test_a_large_file_travels_beside_the_channel(stand_in, create):
    noise = random.Random(2).randbytes(5 << 20)
    with create() as box:
        start = len(stand_in.record)
        box.files.write("noise", noise)
        assert box.files.read("noise", max_bytes=None) == noise
        assert stand_in.record[start:].count("TaskExecStart") == 2


def test_bad_native_options_are_refused_by_name(new_daemon):
    with new_daemon(NATIVE) as daemon, daemon.client() as client:
        for gpus, native, named in (
            (0, {"gpu": "t4"}, "resources.gpus"),
            (1, {"gpu": "none"}, "GPU NONE"),
            (0, {"region": []}, "native.region"),
            (0, {"runtime": "vm"}, "runtime"),
        ):
            with pytest.raises(SandboxdError, match=named) as raised:
                client.create(gpus=gpus, native=native)
            assert raised.value.reason == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("line", "runtime", "tier"),
    [("", "gvisor", v1.ISOLATION_TIER_GVISOR), ("runtime = 'vm'", "vm", v1.ISOLATION_TIER_MICROVM)],
)
def test_the_runtime_is_never_left_to_modal(provider, stand_in, line, runtime, tier):
    with Daemon(provider.table(stand_in) + line) as daemon, daemon.client() as client:
        eventually(lambda: backend(client).available)
        assert client.create(backend="modal").info.tier == tier
        assert only(stand_in).info["definition"].runtime == runtime


def test_an_image_cannot_add_to_the_dockerfile(provider, stand_in):
    config = provider.table(stand_in) + r'image = "debian\nRUN true"'
    with pytest.raises(RuntimeError, match="must be one word"), Daemon(config):
        pass


def test_a_router_elsewhere_is_not_called(stand_in, client, monkeypatch):
    elsewhere = stand_in.router_url.replace("127.0.0.1", "localhost")
    monkeypatch.setattr(stand_in, "router_url", elsewhere)
    start = len(stand_in.record)
    with pytest.raises(SandboxdError, match="localhost"):
        client.create()
    eventually(lambda: not stand_in.leftovers())
    assert "TaskExecStart" not in stand_in.record[start:]


def test_a_token_that_grpc_cannot_send_is_an_error(stand_in, client, monkeypatch):
    client.create().delete()
    with monkeypatch.context() as patch:
        patch.setattr(stand_in.tokens, "grant", lambda _subject: "a\nb")
        with pytest.raises(SandboxdError, match="authorization has a character"):
            client.create()
    assert client.create().run(["true"]).ok


def test_it_redials_with_new_tokens(stand_in, create):
    box = create()
    stand_in.tokens.revoke_all()
    relay = list(only(stand_in).info["execs"].values())[-1].result().process
    dials = stand_in.record.count("TaskExecStdioRead")
    stand_in.run(relay.signal(9))
    eventually(lambda: stand_in.record.count("TaskExecStdioRead") > dials)
    assert box.run(["true"]).ok


def test_a_sandbox_is_idle_for_modal_only_once_its_guest_has_exited(stand_in, daemon, create):
    box = create()
    keeper = "sed -n 's/^PPid:.//p' /proc/$PPID/status"
    guest = int(box.run(shell=f"grep -q keeper /proc/$PPID/comm && {keeper} || echo $PPID").stdout)
    sandbox = only(stand_in)
    assert 0 < sandbox.info["definition"].idle_timeout_secs <= 600
    daemon.kill()
    assert not stand_in.router.is_idle(sandbox)
    stand_in.run(sandbox.box.call("kill", guest, 9))  # As it ends when its lease runs out.
    eventually(lambda: stand_in.router.is_idle(sandbox))


@pytest.mark.parametrize(
    "route", ["AppGetOrCreate", "EnvironmentGetOrCreate", "ImageGetOrCreate", "ImageJoinStreaming"]
)
def test_a_first_create_survives_faults_in_what_precedes_it(provider, route):
    with provider.stand_in() as stand_in:
        faults = [stand_in.inject(fault, route) for fault in ON_ONE_CALL[1:]]
        with Daemon(provider.table(stand_in)) as daemon, daemon.client() as client:
            eventually(lambda: backend(client).available)
            assert client.create(backend="modal").run(["true"]).ok
        assert [each.struck for each in faults] == [1, 1, 1]
        assert stand_in.crashes == []


@pytest.mark.parametrize("fault", ON_ONE_CALL, ids=lambda fault: fault.name.lower())
def test_a_fault_makes_no_second_snapshot_or_volume(stand_in, client, fault):
    routes = ("TaskSnapshotFilesystem", "VolumeGetOrCreate", "ImageDelete", "VolumeDelete")
    faults = [stand_in.inject(fault, route) for route in routes]
    with client.create() as box:
        snapshot = box.snapshot()
    client.volumes.create("data")
    assert len(stand_in.leftovers()) == 2
    client.snapshots.delete(snapshot.id)
    client.volumes.delete("data")
    eventually(lambda: not stand_in.leftovers())
    eventually(lambda: [each.struck for each in faults] == [1, 1, 1, 1])

"""The box and the server base keep the promises that the stand-ins rely on."""

import http.client
import os
import signal
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from aiohttp import web
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.http_stand_in import GARBAGE, HttpStandIn
from integration_tests.providers.shared.network import BLOCKED, OPEN, SITES, Network
from real_daemon import eventually

ONE, TWO = SITES


class Counter(HttpStandIn):
    count = 0

    def routes(self):
        return [web.get("/plain/{id}", self.plain), web.get("/streamed/{id}", self.streamed)]

    def authenticate(self, request):
        pass

    def error(self, request, refusal):
        return web.Response(status=refusal.status)

    async def plain(self, request):
        self.count += 1
        return web.Response(body=b"whole")

    async def streamed(self, request):
        self.count += 1
        response = await self.stream(request, "text/plain")
        await response.write(b"whole")
        return response


@pytest.fixture
def server():
    with Counter() as server:
        yield server
        assert server.crashes == []


def new_box(server, network=BLOCKED, **options):
    return server.run(server.create(f"box{server.made}", Spec(network, **options))).box


def sh(server, box, script, **options):
    return server.run(box.run(["sh", "-c", script], **options))[1].decode()


def test_a_box_has_its_own_disk_and_processes_and_no_rights(server):
    box, other = new_box(server), new_box(server)
    assert (
        sh(server, box, "id -un; pwd; echo a >/tmp/a; echo b >/dev/stdout")
        == "user\n/home/user\nb\n"
    )
    assert sh(server, other, "ls /tmp; echo /proc/[0-9]*").count("/proc/") == 2
    assert sh(server, box, "touch /usr/a || touch /usr/local/bin/a && id -u", user="root") == "0\n"
    assert server.run(box.call("listdir", "/usr/local/bin")) == ["a"]
    for pid in box.host_pids():
        assert "\nUid:\t0" not in Path(f"/proc/{pid}/status").read_text()
    with pytest.raises(PermissionError):
        server.run(box.write("/etc/a", b""))
    with pytest.raises(FileNotFoundError):
        server.run(box.spawn(["missing"]))


@pytest.mark.parametrize(
    ("network", "reached"),
    [
        (OPEN, [ONE, TWO]),
        (BLOCKED, []),
        (Network(False, allow=["one.*"]), [ONE]),
        (Network(True, allow=[SITES[TWO]], deny=["0.0.0.0/0"]), [TWO]),
    ],
)
def test_the_network_setting_is_enforced(server, network, reached):
    box = new_box(server, network)
    assert [site for site in SITES if site in sh(server, box, f"curl -s {site}")] == reached


def test_terminals_signals_and_ports(server):
    box = new_box(server)
    script = "import os, socket; s = socket.create_server(('', 8000)); print(*os.get_terminal_size()); s.accept()[0].send(b'hi'); input()"
    process = server.run(box.spawn(["python3", "-c", script], terminal=(24, 80)))

    async def talk():
        line = b""
        while not line.endswith(b"\n"):
            line += await process.stdout.read()
        reader, writer = await box.connect(8000)
        greeting = await reader.read()
        writer.close()
        await process.signal(signal.SIGTERM)
        return line, greeting, await process.wait(), await process.stdout.read_all()

    assert server.run(talk()) == (b"80 24\r\n", b"hi", -signal.SIGTERM, b"")


def test_the_disk_outlasts_a_stop_and_is_in_a_snapshot(server):
    box = new_box(server)
    server.run(box.write("/home/user/a/b", b"kept"))
    process = server.run(box.spawn(["cat"]))
    server.run(box.snapshot(snapshot := server.new_folder()))
    box.freeze()
    server.run(box.stop())
    assert process.code == -signal.SIGKILL
    server.run(box.start())
    assert sh(server, box, "cat a/b") == "kept"
    assert sh(server, new_box(server, snapshot=snapshot), "cat a/b") == "kept"


def test_limits_hold(server):
    box = new_box(server, cpus=1, memory_bytes=64 << 20, disk_bytes=1 << 20)
    assert sh(server, box, "python3 -c 'b\"a\" * (256 << 20)'; echo $?") == "137\n"
    assert "No space" in sh(server, box, "head -c 2M /dev/zero 2>&1 >a")


def test_a_sandbox_expires(server):
    box = new_box(server)
    (pid,) = box.host_pids()
    server.loop.call_soon_threadsafe(server.set_expiry, server.sandboxes["box0"], 0.01)
    eventually(lambda: not box.root.exists())
    assert server.leftovers() == []
    assert not os.path.exists(f"/proc/{pid}")


@pytest.mark.parametrize("kind", ["plain", "streamed"])
@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        (Fault.UNAUTHORIZED, 401),
        (Fault.THROTTLED, 429),
        (Fault.UNAVAILABLE, 503),
        (Fault.FAILED_AFTERWARDS, 500),
        (Fault.CUT_SHORT, http.client.IncompleteRead),
        (Fault.MALFORMED, GARBAGE),
        (Fault.LOST, http.client.RemoteDisconnected),
    ],
)
def test_a_fault_strikes_once(server, kind, fault, outcome):
    def get():
        try:
            return urllib.request.urlopen(f"{server.url}/{kind}/1").read()
        except urllib.error.HTTPError as error:
            return error.code
        except http.client.HTTPException as error:
            return type(error)

    server.inject(fault, f"GET /{kind}/{{id}}")
    assert get() == outcome
    assert server.count == (0 if fault.refuses else 1)
    assert get() == b"whole"
    assert server.record == [f"GET /{kind}/{{id}}"] * 2


def test_a_reply_takes_at_least_the_delay():
    with Counter(delay=0.05) as server:
        began = time.monotonic()
        assert urllib.request.urlopen(f"{server.url}/plain/1").read() == b"whole"
        assert time.monotonic() - began >= 0.05

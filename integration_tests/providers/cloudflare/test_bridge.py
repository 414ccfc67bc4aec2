"""What is particular to Cloudflare's bridge."""

import hashlib
import random
import urllib.request

import pytest
from integration_tests.providers.shared.daemon import UNRESTRICTED, ProviderDaemon
from real_daemon import eventually
from sandboxd import SandboxdError

EXEC = "POST /v1/sandbox/{id}/exec"


def test_the_bridge_has_no_stdin_and_spoils_binary_output(stand_in):
    def call(method, rest, body=None):
        headers = {"Authorization": f"Bearer {stand_in.key}"}
        url = f"{stand_in.url}/v1/sandbox/a{rest}"
        return urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method))

    events = call("POST", "/exec", rb'{"argv": ["sh", "-c", "cat; printf \"\\377\""]}').read()
    call("DELETE", "")
    assert b"event: stdout\ndata: 77+9\n" in events  # U+FFFD


def test_more_output_than_one_exec_can_carry_is_exact(stand_in, create):
    with create() as box:
        start = len(stand_in.record)
        script = "import random, sys; sys.stdout.buffer.write(random.Random(1).randbytes(26 << 20))"
        output = box.run(["python3", "-c", script]).stdout
        assert output == random.Random(1).randbytes(26 << 20)
        assert stand_in.record[start:].count(EXEC) >= 2


def test_input_leaves_no_files_and_outlasts_an_emptied_workspace(create):
    data = random.Random(2).randbytes(3 << 20)
    with create() as box:
        assert box.run(shell="find . -mindepth 1 -delete").ok
        assert box.run(["sha1sum"], stdin=data).stdout_text[:40] == hashlib.sha1(data).hexdigest()
        names = box.run(["ls", "/workspace/.sandboxd"]).stdout_text.split()
        assert [name.partition(".")[2] for name in names] == ["in", "out"]


def test_a_large_file_uses_the_bridges_own_transfer(stand_in, create):
    noise = random.Random(2).randbytes(5 << 20)
    with create() as box:
        start = len(stand_in.record)
        box.files.write("noise", noise)
        assert box.files.read("noise", max_bytes=None) == noise
        assert stand_in.record[start:].count("GET /v1/sandbox/{id}/file/{path}") == 1
        assert not box.run(shell="ls /workspace/.sandboxd/part-*").ok


def test_blocks_network_is_not_believed(stand_in, new_daemon):
    with new_daemon("blocks_network = true") as daemon, daemon.client() as client:
        with pytest.raises(SandboxdError, match="leaves the network open"):
            client.create()
        eventually(lambda: not stand_in.leftovers())


def test_a_full_deployment_says_so(provider):
    with provider.stand_in() as full:  # The pool remembers its limit.
        full.containers.max_instances = 0
        with (
            ProviderDaemon(provider, full) as daemon,
            daemon.client() as client,
            pytest.raises(SandboxdError) as raised,
        ):
            client.create(network=UNRESTRICTED)
        assert raised.value.reason == "BACKEND_FULL"


def test_a_restart_removes_what_a_killed_daemon_had_begun(stand_in, daemon, create, monkeypatch):
    make = stand_in.create

    async def make_and_kill(*arguments):
        sandbox = await make(*arguments)
        daemon.kill()
        return sandbox

    with monkeypatch.context() as patch:
        patch.setattr(stand_in, "create", make_and_kill)
        with pytest.raises(SandboxdError):
            create()
    assert len(stand_in.sandboxes) == 1
    daemon.process.wait()
    daemon.start()
    eventually(lambda: not stand_in.leftovers())

"""What is particular to Cloudflare's bridge."""

import dataclasses
import hashlib
import json
import random
import re
import subprocess
import urllib.request

import pytest
from aiohttp import web
from integration_tests.providers.cloudflare import buckets
from integration_tests.providers.shared.daemon import UNRESTRICTED, ProviderDaemon
from integration_tests.providers.suite.test_promises import files_with
from real_daemon import eventually
from sandboxd import SandboxdError, v1

EXEC = "POST /v1/sandbox/{id}/exec"


def call(stand_in, method, rest, body=None):
    headers = {"Authorization": f"Bearer {stand_in.key}"}
    url = f"{stand_in.url}/v1/sandbox/a{rest}"
    return urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method))


def test_a_mount_without_credential_proxy_puts_the_key_in_the_container(stand_in):
    options = {"endpoint": buckets.ENDPOINT}
    mount = {"bucket": buckets.NAME, "mountPath": "/workspace/v", "options": options}
    call(stand_in, "POST", "/mount", json.dumps(mount).encode())
    (sandbox,) = stand_in.sandboxes.values()
    assert files_with(stand_in.bucket.secret, sandbox.box.root)
    call(stand_in, "DELETE", "")


def test_a_bridge_that_drops_credential_proxy_is_asked_for_no_mount(stand_in, client, monkeypatch):
    read, asked = web.Request.read, []

    async def as_an_old_bridge_reads_it(request):
        body = await read(request)
        if not (request.path.startswith("/v1/") and request.path.endswith("/mount")):
            return body
        asked.append(json.loads(body))
        del asked[-1]["options"]["credentialProxy"]
        return json.dumps(asked[-1]).encode()

    monkeypatch.setattr(web.Request, "read", as_an_old_bridge_reads_it)
    with pytest.raises(SandboxdError, match="credentialProxy") as raised:
        client.volumes.create("data")
    assert raised.value.reason == "CAPABILITY_MISSING"
    eventually(lambda: len(asked) == 2 and not stand_in.leftovers())  # The collection asks too.
    assert not any("bucket" in each for each in asked)


def test_the_bridge_has_no_stdin_and_spoils_binary_output(stand_in):
    body = rb'{"argv": ["sh", "-c", "cat; printf \"\\377\""]}'
    events = call(stand_in, "POST", "/exec", body).read()
    call(stand_in, "DELETE", "")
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


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ('bucket = "data"', "bucket_endpoint"),
        ('bucket_endpoint = "https://b.test"', "bucket"),
        ('bucket = "data:/x"\nbucket_endpoint = "https://b.test"', "bucket"),
        ('bucket = "data"\nbucket_endpoint = "http://b.test"', "bucket_endpoint"),
        ('bucket = "data"\nbucket_endpoint = "https://id:hidden@b.test"', "bucket_endpoint"),
        ('bucket_secret_access_key = "hidden"', "bucket_secret_access_key"),
    ],
)
def test_a_bad_bucket_is_refused_by_name(tmp_path, lines, named):
    (tmp_path / "config.toml").write_text(f"[backends.cloudflare]\n{lines}\n")
    argv = ["sandboxd", "--config", tmp_path / "config.toml", "--check-config"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert re.search(rf"\b{named}\b", done.stderr)
    assert "hidden" not in done.stdout + done.stderr


def test_snapshots_need_the_archives_folder_and_volumes_a_bucket(provider, stand_in):
    settings = f'url = "{stand_in.url}"\napi_key_file = "{stand_in.key_file}"\nworkspace = "/tmp/w"'
    plain = dataclasses.replace(provider, settings=lambda _: settings)
    with ProviderDaemon(plain, stand_in) as daemon:
        declared = {v1.Capability.Name(each) for each in daemon.backend().capabilities}
    assert "CAPABILITY_PORTS" in declared
    assert [name for name in declared if "SNAPSHOTS" in name or "VOLUMES" in name] == []

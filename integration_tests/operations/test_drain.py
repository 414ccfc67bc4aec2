import json
import re
import subprocess
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from operating import FAKE, ctl, ok, refusal
from real_daemon import PATIENCE, Daemon, eventually
from sandboxd import errors


def waiting_drain(daemon):
    argv = ["sandboxctl", "--address", daemon.address, "drain"]
    drain = subprocess.Popen(
        argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert drain.stderr.readline().startswith("sandboxctl: waiting for ")
    return drain


def test_a_drain_refuses_creates_and_waits_for_the_rest():
    with Daemon() as daemon, daemon.client(retry_time=0) as client:
        box = client.create(request_id="made-before")
        with waiting_drain(daemon) as drain:
            with pytest.raises(errors.DrainingError, match="retry later") as refused:
                client.create()
            assert refused.value.code == "UNAVAILABLE"
            assert client.create(request_id="made-before").id == box.id
            assert box.run(["echo", "hello"]).stdout == b"hello\n"
            box.pause()
            assert (
                ok(ctl(daemon, "drain", "--status"))
                == "draining, with 1 sandbox (1 paused)\n"
            )
            assert drain.poll() is None
            box.delete()
            assert drain.communicate(timeout=PATIENCE)[0] == "drained\n"
            assert drain.returncode == 0
        assert ok(ctl(daemon, "undrain")) == "not draining, with 0 sandboxes\n"
        client.create()
        actions = ["daemon.drain", "daemon.undrain"]
        assert [
            record["action"] for record in client.audit.read(actions=actions)
        ] == actions


def test_a_drain_empties_the_warm_pools_until_it_is_undone():
    def boxes():
        return len(list(daemon.folder.glob("state/backends/linux/sandboxes/sb-*")))

    with Daemon("templates.ready.warm = 2") as daemon, daemon.client() as client:
        eventually(lambda: boxes() == 2)
        client.operations.drain()
        eventually(lambda: boxes() == 0)
        client.operations.undrain()
        eventually(lambda: boxes() == 2)


def test_a_wait_fails_at_its_timeout_and_when_the_drain_is_undone():
    with Daemon(FAKE) as daemon, daemon.client() as client:
        client.create()
        assert "1 sandbox left" in refusal(ctl(daemon, "drain", "--timeout", "1ms"))
        assert json.loads(ok(ctl(daemon, "drain", "--status", "--json")))["draining"]
        with waiting_drain(daemon) as drain:
            ok(ctl(daemon, "undrain"))
            assert "undone" in drain.communicate(timeout=PATIENCE)[1]
            assert drain.returncode == 125


def test_a_create_that_an_approver_held_is_refused_too():
    config = FAKE + '[[policy.create]]\neffect = "ask"'
    with (
        Daemon(config) as daemon,
        daemon.client() as approver,
        ThreadPoolExecutor() as pool,
        daemon.client(token=approver.tokens.create().text, retry_time=0) as user,
    ):
        held = pool.submit(user.create)
        (approval,) = eventually(lambda: list(approver.approvals.list()))
        assert ok(ctl(daemon, "drain")) == "drained\n"
        approver.approvals.approve(approval.id)
        assert isinstance(held.exception(PATIENCE), errors.DrainingError)


def test_a_drain_outlasts_a_crash_and_shows_in_the_readiness_probe():
    def readiness():
        address = eventually(lambda: re.findall(r"127\.0\.0\.1:\d+", daemon.log()))[-1]
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://{address}/readyz")
                .status
            )
        except urllib.error.HTTPError as error:
            return error.code

    with Daemon(FAKE + '[metrics]\nlisten = "127.0.0.1:0"') as daemon:
        assert readiness() == 200
        ok(ctl(daemon, "drain", "--no-wait"))
        assert readiness() == 503
        daemon.restart()
        eventually(lambda: "still draining" in daemon.log())
        assert readiness() == 503
        with daemon.client(retry_time=0) as client, pytest.raises(errors.DrainingError):
            client.create()
        ok(ctl(daemon, "undrain"))
        assert readiness() == 200

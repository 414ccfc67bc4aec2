"""In an image with the provider's interpreter server, Python contexts are that server's."""

from pathlib import Path

import pytest
from integration_tests.providers.shared.faults import Fault
from real_daemon import eventually
from sandboxd import SandboxdError

IS_THEIRS = "'get_ipython' in dir()"


@pytest.fixture
def image(provider):
    if not provider.interpreter_image:
        pytest.skip("the provider has no interpreter server that the backend uses")
    return provider.interpreter_image + "\n"


def kernels(stand_in):
    (sandbox,) = stand_in.sandboxes.values()
    return sandbox.info["interpreter"].kernels


def test_a_context_is_the_servers_for_as_long_as_it_lasts(stand_in, new_daemon, image):
    with new_daemon(image) as daemon:
        with daemon.client() as client:
            box = client.create(env={"A": "it's\n"}, allow=["one.example.test:8080"])
            assert box.code.run("x = 6\n%pwd").value == "'/workspace'"
            assert len(kernels(stand_in)) == 1
            look = "id; umask; env | sort"
            seen = box.code.run(f"import os\nos.system({look!r});").stdout.splitlines()
            wanted = box.run(["sh", "-c", look]).stdout.splitlines()
            assert set(wanted) <= set(seen)
            assert {line.split(b"=")[0] for line in set(seen) - set(wanted)} <= {
                *(b"MPLBACKEND", b"LC_CTYPE")
            }
            assert box.code.run("os.setuid(0)").error.name == "PermissionError"
            assert box.code.run("%missing").error.name == "UsageError"
            for seconds in (0.001, 0.01, 0.05):  # Also before the kernel has begun the cell.
                for endless in ("while True: pass", "import asyncio\nawait asyncio.sleep(600)"):
                    assert box.code.run(endless, timeout=seconds).outcome == "timed_out"
            box.pause()
            box.resume()
            held = "os.system('until test -e go; do sleep 0.02; done')\nx += 1\nx"
            cell = box.code.stream("print()\n" + held, request_id="once")
            next(cell)
            daemon.kill()
        daemon.start()
        with daemon.client() as client:
            box = client.get(box.id)
            box.files.write("go", "")
            assert box.code.run("print()\n" + held, request_id="once").value == "7"
            assert box.code.run("x * 6").value == "42"

            orphan = box.code.run("os.system('setsid sleep 600 & echo $!');").stdout.decode()
            assert box.run(shell=f"kill -0 {orphan}").ok
            stand_in.inject(Fault.UNAVAILABLE, "DELETE /contexts/{id}")
            assert box.code.delete_context("python")
            eventually(lambda: not kernels(stand_in) and not box.run(shell=f"kill -0 {orphan}").ok)
            box.delete()


def test_rules_judge_its_cells_and_the_trail_has_them(stand_in, new_daemon, image):
    rule = '[[policy.exec]]\neffect = "deny"\ncommands = ["python3 -c *forbidden*"]\n'
    with new_daemon(image + rule) as daemon, daemon.client() as client, client.create() as box:
        assert box.code.run(IS_THEIRS).value == "True"
        start = len(stand_in.record)
        with pytest.raises(SandboxdError) as raised:
            box.code.run("forbidden = 1")
        assert raised.value.reason == "POLICY_DENIED"
        assert "POST /execute" not in stand_in.record[start:]

        def trail():
            return "".join(map(Path.read_text, (daemon.folder / "state/audit").glob("*.jsonl")))

        eventually(lambda: IS_THEIRS in trail() and "forbidden = 1" in trail())

        # The server would not say what has become of the cell.
        stand_in.inject(Fault.UNAVAILABLE, "POST /execute")
        with pytest.raises(SandboxdError, match="SIGHUP") as raised:
            box.code.run("1")
        assert raised.value.reason == "CONTEXT_ENDED"
        eventually(lambda: not kernels(stand_in))


def test_what_the_server_cannot_run_is_left_to_sandboxd(stand_in, new_daemon, image):
    with new_daemon(image) as daemon, daemon.client() as client, client.create() as box:
        assert box.code.run("await Promise.resolve(42)", language="javascript").value == "42"
        stand_in.inject(Fault.UNAVAILABLE, "POST /contexts")
        for variables in ({}, {"PATH": "/usr/bin"}, {"PYTHONPATH": "/tmp"}):
            context = box.code.create_context(env=variables).id
            assert box.code.run(IS_THEIRS, context=context).value == "False"
            assert not kernels(stand_in)


def test_the_server_can_be_left_out(stand_in, new_daemon, image):
    config = image + "provider_contexts = false\n"
    with new_daemon(config) as daemon, daemon.client() as client, client.create() as box:
        assert box.code.run(IS_THEIRS).value == "False"
        assert not kernels(stand_in)


def test_a_users_own_server_on_that_port_is_sent_nothing(provider, image, create):
    listen = f"import socket\nown = socket.create_server(('', {provider.interpreter_port}))"
    with create() as box:
        assert box.code.run(listen + "\nown.setblocking(False)").ok
        box.code.create_context(user="root")
        assert box.code.run("own.accept()").error.name == "BlockingIOError"

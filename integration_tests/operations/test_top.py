import fcntl
import json
import os
import pty
import struct
import subprocess
import termios

import pytest
from observed import ObservedDaemon
from real_daemon import eventually


@pytest.fixture(scope="module")
def daemon():
    with ObservedDaemon() as running, running.client() as client:
        client.create(name="frozen").pause()
        large = client.create(name="large", labels={"team": "a"})
        script = "import time; x = b'x' * (50 << 20); time.sleep(3600)"
        large.start(["python3", "-c", script])
        eventually(lambda: large.usage().memory_bytes > 50 << 20)
        spinning = client.create(name="spinning", cpus=0.2)
        spinning.start(["sh", "-c", "while :; do :; done"])
        yield running


def frame(daemon, *flags):
    return json.loads(daemon.ctl("top", "-n1", "--json", *flags).stdout)["sandboxes"]


def test_it_sorts_by_cpu_or_by_memory_and_filters_by_label(daemon):
    eventually(lambda: frame(daemon)[0]["name"] == "spinning")
    by_memory = frame(daemon, "--sort", "memory")
    assert by_memory[0]["name"] == "large"
    assert by_memory[0]["memory_bytes"] > 50 << 20
    assert {row["name"]: row["state"] for row in by_memory}["frozen"] == "paused"
    assert [row["name"] for row in frame(daemon, "-l", "team=a")] == ["large"]


def test_in_a_pipe_frames_follow_each_other_as_plain_text(daemon):
    text = daemon.ctl("top", "-n", "2", "--interval", "50ms").stdout
    assert text.count("sandboxes: 3") == text.count("spinning") == 2
    assert "\x1b" not in text


def test_on_a_terminal_it_draws_over_the_last_frame_and_fits(daemon):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 4, 40, 0, 0))
    argv = ["sandboxctl", "--address", daemon.address, "top", "--interval", "50ms"]
    with subprocess.Popen(argv, stdin=theirs, stdout=theirs) as top:
        os.close(theirs)
        seen = b""
        while seen.count(b"\x1b[J") < 2:
            seen += os.read(ours, 4096)
        top.terminate()
    os.close(ours)
    second = seen.split(b"\x1b[H")[2].split(b"\x1b[J")[0]
    lines = second.replace(b"\x1b[2K", b"").splitlines()
    assert len(lines) == 3
    assert max(map(len, lines)) == 40


def test_watching_does_not_keep_a_sandbox_alive(daemon):
    with daemon.client() as client:
        client.create(labels={"team": "idle"}, idle_timeout=1)
        eventually(lambda: not frame(daemon, "-l", "team=idle", "--interval", "10ms"))

"""The channel to the guest can be lost at any time, and the guest can die."""

import contextlib
import os
import random
import signal
from pathlib import Path

import pytest
from real_daemon import eventually
from sandboxd import SandboxdError, v1


def kill_guests(stand_in, command):
    """Kills the sandbox's processes that run `sandboxd-guest COMMAND`, and counts them."""
    (sandbox,) = stand_in.sandboxes.values()
    killed = 0
    for pid in sandbox.box.host_pids():
        with contextlib.suppress(OSError):
            argv = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if argv[:2] == [b"/var/tmp/.sandboxd/guest", command]:
                os.kill(pid, signal.SIGKILL)
                killed += 1
    return killed


def test_a_command_goes_on_over_the_next_channel(stand_in, create):
    noise = random.Random(1).randbytes(3 << 20)
    with create() as box:
        box.files.write("noise", noise)
        received, cuts = b"", [2 << 20, 1]
        with box.start(["sh", "-c", "echo ran >>count; cat noise count; exit 4"]) as command:
            for output in command:
                received += output.data
                if cuts and len(received) >= cuts[-1]:
                    cuts.pop()
                    eventually(lambda: kill_guests(stand_in, b"link"))
            assert command.wait().exit_code == 4
        assert received == noise + b"ran\n"


def test_a_guest_that_died_ends_its_sandbox(stand_in, create):
    box = create()
    assert kill_guests(stand_in, b"serve")
    eventually(lambda: box.refresh().state == v1.SANDBOX_STATE_ENDED)
    assert box.info.end_reason == v1.END_REASON_GUEST_DIED
    with pytest.raises(SandboxdError, match="guest"):
        box.run(["true"])
    eventually(lambda: not stand_in.leftovers())

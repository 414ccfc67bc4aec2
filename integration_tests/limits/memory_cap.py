"""A bound on memory that the kernel enforces, in a cgroup beneath the test's own."""

import contextlib
import os
import re
import uuid
from pathlib import Path

import pytest
from real_daemon import eventually

CGROUPS = Path("/sys/fs/cgroup")


def _own_cgroup():
    membership = Path("/proc/self/cgroup").read_text()
    if v1 := re.search(r"^\d+:memory:/(.*)$", membership, re.MULTILINE):
        return CGROUPS / "memory" / v1[1]
    return CGROUPS / re.search(r"^0::/(.*)$", membership, re.MULTILINE)[1]


def _remove(folder):
    for inner, _, _ in os.walk(folder, topdown=False):
        with contextlib.suppress(
            OSError
        ):  # A process leaves a moment after it has ended.
            os.rmdir(inner)
    return not folder.exists()


class MemoryCap:
    """Holds the programs that are started behind `launcher`, with all that they start."""

    def __init__(self, size):
        self._size = size
        self._folder = _own_cgroup() / f"limits-{uuid.uuid4().hex}"
        self._v2 = (self._folder.parent / "cgroup.controllers").exists()
        join = 'echo 0 >"$0" && exec "$@"'
        self.launcher = ["sh", "-c", join, self._folder / "cgroup.procs"]

    def __enter__(self):
        bound, swap = (
            ("memory.max", ("memory.swap.max", 0))
            if self._v2
            else ("memory.limit_in_bytes", ("memory.memsw.limit_in_bytes", self._size))
        )
        try:
            if self._v2:
                (self._folder.parent / "cgroup.subtree_control").write_text(
                    "+memory +pids"
                )
            self._folder.mkdir()
        except OSError as error:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"This test needs to make a memory cgroup: {error}")
        (self._folder / bound).write_text(str(self._size))
        if (self._folder / swap[0]).exists():
            (self._folder / swap[0]).write_text(str(swap[1]))
        return self

    def __exit__(self, *details):
        eventually(lambda: _remove(self._folder))

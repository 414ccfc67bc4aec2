"""Fills one daemon with idle `linux` sandboxes, and prints what each costs.

Usage: capacity.py [COUNT]. It needs root, sandboxd on PATH, and the Python client.
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import sandboxd

_KERNEL_MEMORY = ("SUnreclaim", "KernelStack", "PageTables", "Percpu")
_IDLE_SECONDS = 10


@contextlib.contextmanager
def _serving(folder: Path) -> Iterator[int]:
    argv = [
        "sandboxd",
        "--state-dir",
        f"{folder}/state",
        "--listen",
        f"unix:{folder}/socket",
    ]
    with subprocess.Popen(
        [*argv, "--ready-fd", "1", "--log-level", "warning"], stdout=subprocess.PIPE
    ) as daemon:
        try:
            if not daemon.stdout or not daemon.stdout.read():
                sys.exit("sandboxd did not start")
            yield daemon.pid
        finally:
            daemon.terminate()


def _kib(file: str, *keys: str) -> int:
    rows = (line.split() for line in Path(file).read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0].rstrip(":") in keys)


def _descendants(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in lists for child in file.read_text().split()]
    return children + [pid for child in children for pid in _descendants(child)]


def _holdings(daemon: int, folder: Path) -> dict[str, int]:
    guests = _descendants(daemon)
    return {
        "daemon's memory, KiB": _kib(f"/proc/{daemon}/status", "VmRSS"),
        "guests' memory (PSS), KiB": sum(
            _kib(f"/proc/{p}/smaps_rollup", "Pss") for p in guests
        ),
        "kernel's memory, KiB": _kib("/proc/meminfo", *_KERNEL_MEMORY),
        "disk, KiB": int(subprocess.check_output(["du", "-skx", folder]).split()[0]),
        "processes": len(guests),
        "daemon's descriptors": len(os.listdir(f"/proc/{daemon}/fd")),
    }


def _cpu_seconds(pids: list[int]) -> float:
    files = (
        file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat")
    )
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _command_ms(boxes: list[sandboxd.Sandbox]) -> float:
    """Runs one in each."""
    times = []
    for box in boxes:
        began = time.monotonic()
        box.run(["true"]).check()
        times.append(time.monotonic() - began)
    return 1000 * statistics.median(times)


def _measure(client: sandboxd.Client, daemon: int, folder: Path, count: int) -> None:
    boxes = [client.create()]
    print(f"a command, with one sandbox: {_command_ms(boxes * 200):.1f} ms")
    before = _holdings(daemon, folder)
    began = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        boxes += pool.map(lambda _: client.create(), range(count - 1))
    print(f"making {count}: {time.monotonic() - began:.1f} s")
    print(f"a command, with {count}: {_command_ms(boxes):.1f} ms")
    for what, held in _holdings(daemon, folder).items():
        print(
            f"{what}: {before[what]}, and {(held - before[what]) / (count - 1):.1f} for each"
        )
    pids = [daemon, *_descendants(daemon)]
    spent = _cpu_seconds(pids)
    time.sleep(_IDLE_SECONDS)
    print(f"idle: {(_cpu_seconds(pids) - spent) / _IDLE_SECONDS:.2%} of a core")


def main(count: int) -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        client = sandboxd.Client(f"unix:{folder}/socket", token="")
        try:
            with _serving(folder) as daemon:
                _measure(client, daemon, folder, count)
        finally:
            began = time.monotonic()
            with _serving(folder), client, ThreadPoolExecutor(4) as pool:
                print(f"a start with all of them: {time.monotonic() - began:.1f} s")
                boxes = list(client.list())
                try:
                    print(
                        f"{len(boxes)} answer after it, in {_command_ms(boxes):.1f} ms"
                    )
                finally:
                    list(pool.map(sandboxd.Sandbox.delete, boxes))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)

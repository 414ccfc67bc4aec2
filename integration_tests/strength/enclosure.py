"""A daemon in namespaces of its own, where all that it holds can be counted. Needs root."""

import collections
import contextlib
import ctypes
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, final

from operating import ok, run
from real_daemon import PATIENCE, Daemon, eventually

# For the calls that not every build of Python has.
_LIBC = ctypes.CDLL(None, use_errno=True)
_PIDFD_SEND_SIGNAL = 424
_LOOP_GET_STATUS64 = 0x4C05
_QUERY = """
import json, sqlite3, sys
with sqlite3.connect(f"file:{sys.argv[1]}?mode=ro", uri=True) as database:
    print(json.dumps(database.execute(sys.argv[2]).fetchall()))
"""


class Fault(AssertionError):
    """The daemon has broken a promise."""


def await_none(find: Callable[[], object], what: str, patience: float) -> None:
    """Raises a Fault with what `find` gives, unless that becomes empty in time."""
    deadline = time.monotonic() + patience
    while found := find():
        if time.monotonic() >= deadline:
            raise Fault(f"{what}: {found}")
        time.sleep(0.02)


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _text(file: Path) -> str:
    """Empty if it has gone, as what is counted may at any time."""
    try:
        return file.read_text()
    except OSError:
        return ""


def _folders_in(top: Path) -> list[Path]:
    return [Path(folder) for folder, _, _ in os.walk(top)]


def _disk_behind(loop_device: str) -> int | None:
    try:
        with open(f"/dev/{loop_device}", "rb", 0) as device:
            status = fcntl.ioctl(device, _LOOP_GET_STATUS64, bytes(256))
    except OSError:
        return None
    return int.from_bytes(status[:8], sys.byteorder)


def _own_cgroups() -> set[Path]:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    rows = (line.split(":", 2) for line in lines)
    return {
        Path("/sys/fs/cgroup", controllers.split(",")[0], path[1:]).resolve()
        for _, controllers, path in rows
    }


@final
class Enclosure(Daemon):
    """Its processes and mounts outlive a kill of the daemon, but not the `with` block.

    With `disk`, a size such as "64M", the state folder is an ext4 file system of its own.
    """

    def __init__(self, config: str = "", *, disk: str = "") -> None:
        super().__init__(config)
        self._disk = disk
        self._cgroup_name = ""

    def __enter__(self) -> "Enclosure":
        # `cat` is the first process. It reaps orphans, and ends with whoever holds its stdin.
        argv = ["unshare", "--pid", "--fork", "--mount-proc"]
        argv += ["env", "--ignore-signal=CHLD", "cat"]
        self._holder = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        try:
            self._holder.stdin.write(b"\n")
            assert self._holder.stdout.read(1), "this needs root"
            self._root = Path(f"/proc/{self._holder.pid}/root")
            self.state = self._root / self.folder.relative_to("/") / "state"
            if self._disk:
                self._mount_disk()
            self.start()
            (identity,) = self.query("SELECT instance_id FROM daemon")[0]
            self._cgroup_name = f"sandboxd-{identity}"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details: object) -> None:
        if self.process:
            self.kill()
        # On cgroup v1, what is frozen cannot die.
        for cgroup in self.cgroups():
            if (cgroup / "freezer.state").exists():
                (cgroup / "freezer.state").write_text("THAWED")
        self._holder.communicate(timeout=PATIENCE)
        eventually(self._remove_cgroups)
        ok(run(["rm", "-rf", self.folder]))

    def _remove_cgroups(self) -> bool:
        for cgroup in reversed(self.cgroups()):
            with contextlib.suppress(OSError):
                cgroup.rmdir()
        return not self.cgroups()

    def _mount_disk(self) -> None:
        image, state = self.folder / "disk", self.folder / "state"
        options = "lazy_itable_init=1,lazy_journal_init=1"
        ok(
            run(
                ["/sbin/mkfs.ext4", "-qFm0", "-b4096", "-E", options, image, self._disk]
            )
        )
        state.mkdir()
        ok(run(self.inside("mount", "-o", "loop,noinit_itable", image, state)))
        (self.state / "lost+found").rmdir()

    def inside(self, *argv: object) -> list[object]:
        """The command line that runs `argv` among the daemon's mounts."""
        return ["nsenter", f"--mount=/proc/{self._holder.pid}/ns/mnt", *argv]

    def spawn(self, argv: list[object], **options: Any) -> subprocess.Popen[bytes]:
        """Starts a child of this process in the enclosure."""

        def enter_and_spawn() -> subprocess.Popen[bytes]:
            with open(f"/proc/{self._holder.pid}/ns/pid_for_children") as namespace:
                _check(_LIBC.setns(namespace.fileno(), 0))
            return subprocess.Popen(self.inside(*argv), **options)

        # The thread that has entered is of no other use.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_spawn).result()

    def signal(self, pid: str, number: signal.Signals) -> None:
        """`pid` is as the daemon sees it, such as a sandbox's `native_id`."""
        process = os.open(self._root / "proc" / str(int(pid)), os.O_RDONLY)
        try:
            _check(_LIBC.syscall(_PIDFD_SEND_SIGNAL, process, number, None, 0))
        finally:
            os.close(process)

    def query(self, sql: str) -> list[list[Any]]:
        """Reads the daemon's database."""
        database = self.folder / "state/state.db"
        argv = self.inside(sys.executable, "-S", "-c", _QUERY, database, sql)
        return json.loads(ok(run(argv)))

    def status(self, key: str) -> int:
        """A number from the daemon's /proc/PID/status."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(x.split()[1]) for x in lines if x.startswith(f"{key}:"))

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def _processes(self) -> Iterator[Path]:
        return (p for p in (self._root / "proc").iterdir() if p.name.isdigit())

    def processes(self) -> list[str]:
        """Their names."""
        names = (_text(process / "comm").strip() for process in self._processes())
        return [name for name in names if name]

    def guests(self) -> int:
        """How many processes are the first of a sandbox."""
        statuses = (_text(process / "status") for process in self._processes())
        pids = (s.partition("NSpid:")[2].partition("\n")[0].split() for s in statuses)
        return sum(each[1:] == ["1"] for each in pids)

    def mounts(self) -> list[str]:
        lines = _text(Path(f"/proc/{self._holder.pid}/mounts")).splitlines()
        return [line for line in lines if str(self.folder) in line]

    def cgroups(self) -> list[Path]:
        """Parents come first."""
        tops = (own / self._cgroup_name for own in _own_cgroups() if self._cgroup_name)
        return [folder for top in tops for folder in _folders_in(top)]

    def dying_cgroups(self) -> int:
        """Those that are removed, but not yet freed. Version 1 tells only the whole host's."""
        memory = Path("/sys/fs/cgroup/memory")
        if memory.exists():
            rows = (row.split() for row in _text(Path("/proc/cgroups")).splitlines())
            held = next(int(row[2]) for row in rows if row[0] == "memory")
            return held - len(_folders_in(memory))
        words = _text(self.cgroups()[0] / "cgroup.stat").split()
        return int(words[words.index("nr_dying_descendants") + 1])

    def loop_devices(self) -> list[str]:
        """Their files."""
        found = []
        for device in Path("/sys/block").glob("loop*"):
            file = _text(device / "loop/backing_file").strip()
            # The path of a file on a mount that is out of sight starts at that mount.
            if self.folder.name in file or (
                file.startswith("/backends/")
                and _disk_behind(device.name) == self.state.stat().st_dev
            ):
                found.append(file)
        return found

    def backend_files(self) -> list[str]:
        """The top levels of what the backend keeps. Each start makes a root under a new name."""
        top = self.state / "backends/linux"
        found = [*top.glob("*"), *top.glob("*/*"), *top.glob("store/trees/*")]
        return [
            "a root" if path.parent.name == "roots" else str(path.relative_to(top))
            for path in found
        ]

    def census(self) -> collections.Counter[str]:
        """All that is held for sandboxes, snapshots and volumes."""
        kinds = {
            "process": self.processes(),
            "mount": self.mounts(),
            "cgroup": self.cgroups(),
            "loop device on": self.loop_devices(),
            "file": self.backend_files(),
            "record": self.query(
                "SELECT 'sandbox', id FROM sandboxes UNION ALL SELECT kind, key "
                "FROM documents WHERE kind IN ('snapshot', 'volume')"
            ),
        }
        return collections.Counter(
            f"{kind} {item}" for kind, items in kinds.items() for item in items
        )

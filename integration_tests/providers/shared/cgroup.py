"""The limits of a box, and its freezer. The runner has rooted /sys/fs/cgroup beneath its own."""

import uuid
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
PERIOD = 100_000


class Cgroup:
    def __init__(self, cpus: float | None, memory_bytes: int | None) -> None:
        self._v2 = (ROOT / "cgroup.controllers").exists()
        name = f"box-{uuid.uuid4().hex}"
        self._folders = {
            controller: ROOT / name if self._v2 else ROOT / controller / name
            for controller in ("freezer", "cpu", "memory")
        }
        for folder in self._folders.values():
            folder.mkdir(exist_ok=True)
        if cpus:
            quota = int(cpus * PERIOD)
            self._set("cpu", ("cpu.cfs_quota_us", quota), ("cpu.max", f"{quota} {PERIOD}"))
        if memory_bytes:
            self._set(
                "memory", ("memory.limit_in_bytes", memory_bytes), ("memory.max", memory_bytes)
            )

    def join_files(self) -> list[str]:
        """A process with one thread joins by writing 0 to each."""
        name = "cgroup.procs" if self._v2 else "tasks"
        return [str(folder / name) for folder in set(self._folders.values())]

    def pids(self) -> list[int]:
        members = self._folders["freezer"] / "cgroup.procs"
        return [int(pid) for pid in members.read_text().split()]

    def freeze(self, frozen: bool) -> None:
        state = "FROZEN" if frozen else "THAWED"
        self._set("freezer", ("freezer.state", state), ("cgroup.freeze", int(frozen)))

    def remove(self) -> None:
        for folder in set(self._folders.values()):
            folder.rmdir()

    def _set(self, controller: str, v1: tuple[str, object], v2: tuple[str, object]) -> None:
        name, value = v2 if self._v2 else v1
        (self._folders[controller] / name).write_text(str(value))

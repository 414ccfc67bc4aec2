"""A provider's machine: real processes in their own namespaces, on their own disk."""

import asyncio
import collections
import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from . import box_init
from .cgroup import Cgroup
from .disk import FIRST_ID, HOST_FOLDERS, make_disk
from .network import ENDPOINTS, INSIDE_SETUP, OUTSIDE_SETUP, Network, serve_site
from .process import Process

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
OPEN_FLAGS = {
    "rb": os.O_RDONLY,
    "wb": os.O_WRONLY | os.O_CREAT | os.O_TRUNC,
    "ab": os.O_WRONLY | os.O_CREAT | os.O_APPEND,
}


class BoxStoppedError(ConnectionError):
    """The box does not run."""


@dataclass
class Spec:
    network: Network
    user: str = "user"
    """Has the id 1000, unless it is `root`. No user of a box has any rights on the host."""
    home: str = "/home/user"
    folders: list[str] = field(default_factory=list)
    """More folders that `user` owns."""
    env: dict[str, str] = field(default_factory=dict)
    cpus: float | None = None
    memory_bytes: int | None = None
    disk_bytes: int | None = None
    """Puts the disk in memory."""
    snapshot: Path | None = None
    """What `Box.snapshot` wrote, in place of a new disk."""
    volumes: list[tuple[Path, str, bool]] = field(default_factory=list)
    """A folder from `StandIn.new_folder`, its path in the box, and whether it is read-only."""


async def _host(*argv: str | Path, stdin: str = "") -> None:
    await asyncio.to_thread(subprocess.run, argv, input=stdin.encode(), check=True)


class Box:
    """Failed calls raise OSError, as they would in the box. Assign to `spec.network` at any time."""

    def __init__(self, root: Path, spec: Spec) -> None:
        self.root = root
        self.spec = spec
        self.frozen = False
        self._link: socket.socket | None = None
        self._cgroup: Cgroup | None = None
        self._replies: collections.deque[asyncio.Future[Any]] = collections.deque()
        self._processes: list[Process] = []
        self._running: dict[int, Process] = {}
        self._sites: list[asyncio.Server] = []
        self._changing = asyncio.Lock()
        self._room = asyncio.Semaphore(32)  # So that a send never blocks, also to a frozen box.

    @property
    def running(self) -> bool:
        return self._link is not None

    async def start(self) -> None:
        """Boots it, with the disk that it had when it stopped. Does nothing if it runs."""
        async with self._changing:
            if self._cgroup is None:
                if not self.root.exists():
                    await self._make_disk()
                await self._boot()

    async def stop(self) -> None:
        """Ends every process, and keeps the disk."""
        async with self._changing:
            if self._cgroup is None:
                return
            self._hang_up()  # Its first process then exits, and the kernel ends the others.
            self.thaw()
            await asyncio.to_thread(self._first.wait)
            for site in self._sites:
                site.close()
            for process in self._processes:
                process.stdout.close()
                process.stderr.close()
            self._processes.clear()
            self._cgroup.remove()
            self._cgroup = None

    async def destroy(self) -> None:
        await self.stop()
        async with self._changing:
            if self.root.is_mount():
                await _host("umount", "--lazy", self.root)
            await _host("rm", "-rf", self.root)

    def freeze(self) -> None:
        """Keeps its memory. Calls wait until `thaw`."""
        self._set_frozen(True)

    def thaw(self) -> None:
        self._set_frozen(False)

    async def snapshot(self, folder: Path) -> None:
        """Copies the disk, for `Spec.snapshot`."""
        frozen = self.frozen
        self.freeze()
        try:
            await _host("cp", "-aT", self.root, folder)
        finally:
            self._set_frozen(frozen)

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        terminal: tuple[int, int] | None = None,
        merge: bool = False,
    ) -> Process:
        """`terminal` is rows and columns. `merge` sends stderr to stdout. `cwd` defaults to home."""
        process: Process = await self._ask(
            call="spawn",
            argv=list(argv),
            cwd=cwd,
            env={"PATH": PATH, **self.spec.env, **(env or {})},
            user=user or self.spec.user,
            terminal=terminal,
            merge=merge,
        )
        return process

    async def run(
        self, argv: Sequence[str], stdin: bytes = b"", **options: Any
    ) -> tuple[int, bytes, bytes]:
        """Returns the code, stdout and stderr. The options are those of `spawn`."""
        process = await self.spawn(argv, **options)

        async def feed() -> None:
            with contextlib.suppress(OSError):
                await process.stdin.write(stdin)
            process.stdin.close()

        _, out, err = await asyncio.gather(
            feed(), process.stdout.read_all(), process.stderr.read_all()
        )
        return await process.wait(), out, err

    async def call(self, name: str, *arguments: Any, user: str | None = None) -> Any:
        """Calls `os.NAME` or `shutil.rmtree` inside, as the user. Relative paths start at /."""
        reply, _ = await self._ask(call=name, arguments=arguments, user=user or self.spec.user)
        return os.stat_result(reply["result"]) if name in ("stat", "lstat") else reply["result"]

    async def open(self, path: str, mode: str = "rb", *, user: str | None = None) -> IO[bytes]:
        """Opens a file as the user, in the mode `rb`, `wb` or `ab`."""
        arguments = [path, OPEN_FLAGS[mode] | os.O_NONBLOCK, 0o644]
        _, (file,) = await self._ask(call="open", arguments=arguments, user=user or self.spec.user)
        try:
            return open(file, mode)  # noqa: ASYNC230
        except OSError:
            os.close(file)
            raise

    async def read(self, path: str, *, user: str | None = None) -> bytes:
        with await self.open(path, user=user) as file:
            return file.read()

    async def write(self, path: str, data: bytes, *, user: str | None = None) -> None:
        """Makes missing folders too."""
        await self.call("makedirs", os.path.dirname(path), 0o755, True, user=user)
        with await self.open(path, "wb", user=user) as file:
            file.write(data)

    async def new_socket(self) -> socket.socket:
        """A TCP socket in the box's network, which does not block."""
        _, (descriptor,) = await self._ask(call="socket")
        peer = socket.socket(fileno=descriptor)
        peer.setblocking(False)
        return peer

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connects to a port of the box's loopback."""
        peer = await self.new_socket()
        try:
            await asyncio.get_running_loop().sock_connect(peer, ("127.0.0.1", port))
        except BaseException:
            peer.close()
            raise
        return await asyncio.open_connection(sock=peer, limit=1 << 20)

    def show_gpus(self, count: int) -> None:
        """As empty files. Only the host's root can write in a box's /dev."""
        for number in range(count):
            Path(f"/proc/{max(self.host_pids())}/root/dev/nvidia{number}").touch()

    def host_pids(self) -> list[int]:
        return self._cgroup.pids() if self._cgroup else []

    def _permits(self, name: str, port: int) -> bool:
        return self.spec.network.permits(name, port)

    def _set_frozen(self, frozen: bool) -> None:
        self.frozen = frozen and self._cgroup is not None
        if self._cgroup:
            self._cgroup.freeze(frozen)

    async def _make_disk(self) -> None:
        self.root.mkdir()
        if size := self.spec.disk_bytes:
            await _host("mount", "-t", "tmpfs", "-o", f"size={size}", "disk", self.root)
        if self.spec.snapshot:
            await _host("cp", "-aT", self.spec.snapshot, self.root)
        else:
            make_disk(self.root, self.spec.user, self.spec.home, self.spec.folders)
        for _, path, _ in self.spec.volumes:
            for name in reversed(Path(path).relative_to("/").parents):
                if not (folder := self.root / name).exists():
                    folder.mkdir()
                    os.chown(folder, FIRST_ID, FIRST_ID)

    async def _boot(self) -> None:
        self._cgroup = Cgroup(self.spec.cpus, self.spec.memory_bytes)
        link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        argv = ["unshare", "--mount", "--pid", "--ipc", "--net", "--fork", "/usr/bin/python3"]
        with theirs:
            self._first = subprocess.Popen(  # noqa: ASYNC220
                [*argv, "-IS", box_init.__file__, str(theirs.fileno())],
                env={"PATH": PATH, "LC_ALL": "C.UTF-8"},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        try:
            await self._set_up(link, self._cgroup)
        except BaseException:
            link.close()
            raise
        self._link = link
        asyncio.get_running_loop().add_reader(link, self._take_message, link)

    async def _set_up(self, link: socket.socket, cgroup: Cgroup) -> None:
        binds = [(path, path, True) for path in HOST_FOLDERS]
        binds.append((f"{self.root}/.usr-local", "/usr/local", False))
        binds += [(str(folder), path, flag) for folder, path, flag in self.spec.volumes]
        plan = {"root": str(self.root), "binds": binds, "sites": ENDPOINTS}
        box_init.send(link, {**plan, "cgroups": cgroup.join_files()}, [])
        reply, (outside, *listeners) = await asyncio.to_thread(box_init.receive, link)
        pid = reply["pid"]
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{pid}/{name}").write_text(f"0 {FIRST_ID} 65536")
        for namespace, commands in (
            (f"/proc/{os.getpid()}/fd/{outside}", OUTSIDE_SETUP.format(pid=pid)),
            (f"/proc/{pid}/ns/net", INSIDE_SETUP),
        ):
            await _host("nsenter", f"--net={namespace}", "ip", "-batch", "-", stdin=commands)
        os.close(outside)
        self._sites = [
            await serve_site(socket.socket(fileno=each), self._permits) for each in listeners
        ]
        box_init.send(link, {}, [])
        await asyncio.to_thread(box_init.receive, link)

    async def _ask(self, **request: Any) -> Any:
        async with self._room:
            if self._link is None:
                raise BoxStoppedError("the box does not run")
            box_init.send(self._link, request, [])
            self._replies.append(asyncio.get_running_loop().create_future())
            return await asyncio.shield(self._replies[-1])

    async def _kill(self, pid: int, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, BoxStoppedError):
            await self.call("kill", pid, number, user="root")

    def _take_message(self, link: socket.socket) -> None:
        try:
            message, descriptors = box_init.receive(link)
        except ConnectionError:
            self._hang_up()
            return
        if "ended" in message:
            if process := self._running.pop(message["ended"], None):
                process.end(message["code"])
        elif "error" in message:
            self._replies.popleft().set_exception(OSError(*message["error"]))
        elif "pid" in message:
            process = Process(message["pid"], descriptors, self._kill)
            self._running[process.pid] = process
            self._processes.append(process)
            self._replies.popleft().set_result(process)
        else:
            self._replies.popleft().set_result((message, descriptors))

    def _hang_up(self) -> None:
        if self._link is None:
            return
        asyncio.get_running_loop().remove_reader(self._link)
        self._link.close()
        self._link = None
        while self._replies:
            self._replies.popleft().set_exception(BoxStoppedError("the box has stopped"))
        while self._running:
            self._running.popitem()[1].end(-signal.SIGKILL)

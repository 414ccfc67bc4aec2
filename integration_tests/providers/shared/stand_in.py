"""What every stand-in has, whatever its protocol: sandboxes, expiry, a record and faults."""

import abc
import asyncio
import contextlib
import os
import secrets
import socket
import tempfile
import threading
import time
import traceback
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from .box import Box, Spec
from .disk import FIRST_ID
from .faults import Fault, Injection
from .latency import start_relay

PATIENCE = 120


@dataclass
class Sandbox:
    id: str
    box: Box
    info: dict[str, Any] = field(default_factory=dict)
    """Whatever the stand-in keeps about it."""
    expires_at: float | None = None
    """In seconds since 1970. Set it with `StandIn.set_expiry`."""
    timer: asyncio.TimerHandle | None = None


class StandIn(abc.ABC):
    """Serves inside its `with` block, on an event loop in its own thread.

    Tests use `run` for coroutines. A `delay` is the round trip in seconds. Only a stand-in that was
    made with one, even 0, has the relay that adds it, and then it can be changed at any time.
    """

    def __init__(self, delay: float | None = None) -> None:
        self.delay = delay
        self.key = f"made-up-{secrets.token_hex(16)}"
        self.url = ""
        self.sandboxes: dict[str, Sandbox] = {}
        """Those that exist, running or not, oldest first."""
        self.made = 0
        self.record: list[str] = []
        """The route of each request."""
        self.crashes: list[str] = []
        """The stand-in's own exceptions. Any of them fails the test."""
        self.cleanup = contextlib.AsyncExitStack()
        self._injections: list[Injection] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    @abc.abstractmethod
    async def serve(self) -> None:
        """Starts to listen, sets `url` with the help of `front`, and adds its end to `cleanup`."""

    async def front(self, port: int) -> int:
        """Returns the port at which clients are to reach the server on `port`."""
        if self.delay is None:
            return port
        relay = await start_relay(port, lambda: self.delay or 0)
        self.cleanup.callback(relay.close)
        return int(relay.sockets[0].getsockname()[1])

    def admit(self, route: str) -> Fault | None:
        """Records a request, and returns the fault that it must suffer."""
        self.record.append(route)
        for each in self._injections:
            if each.route in (route, None) and each.struck < each.times:
                each.struck += 1
                return each.fault
        return None

    def inject(self, fault: Fault, route: str | None = None, times: float = 1) -> Injection:
        self._injections.append(Injection(fault, route, times))
        return self._injections[-1]

    def heal(self) -> None:
        self._injections = []

    async def create(self, sandbox_id: str, spec: Spec, **info: Any) -> Sandbox:
        """Makes a sandbox and boots its box. The id must be free."""
        assert sandbox_id not in self.sandboxes, sandbox_id
        self.made += 1
        box = Box(self.folder / f"box-{self.made}", spec)
        sandbox = self.sandboxes[sandbox_id] = Sandbox(sandbox_id, box, info)
        await asyncio.shield(self.background(box.start()))
        return sandbox

    async def delete(self, sandbox: Sandbox) -> None:
        self.set_expiry(sandbox, None)
        if self.sandboxes.get(sandbox.id) is sandbox:
            del self.sandboxes[sandbox.id]
            await asyncio.shield(self.background(sandbox.box.destroy()))

    def set_expiry(self, sandbox: Sandbox, seconds: float | None) -> None:
        """Has `expire` called that long from now, or never."""
        if sandbox.timer:
            sandbox.timer.cancel()
        sandbox.expires_at = None if seconds is None else time.time() + seconds
        if seconds is not None:
            sandbox.timer = self.loop.call_later(
                seconds, lambda: self.background(self.expire(sandbox))
            )

    async def expire(self, sandbox: Sandbox) -> None:
        """Override it where the provider only stops a sandbox whose time is up."""
        await self.delete(sandbox)

    def orphans(self) -> list[str]:
        """The sandboxes that a daemon may not leave when it stops."""
        return list(self.sandboxes)

    def leftovers(self) -> list[str]:
        """All that the account still holds. Extend it with snapshots, policies and the like."""
        return list(self.sandboxes)

    def page[T](
        self, items: Sequence[T], cursor: str | None, limit: int, fault: Fault | None
    ) -> tuple[Sequence[T], str | None]:
        """Returns a page and the next cursor. A page has at most 2 items, so that clients page."""
        start = int(cursor.removeprefix("at-")) if cursor else 0
        if fault is Fault.EMPTY_PAGE:
            return [], f"at-{start}"
        end = start + min(limit, 2)
        return items[start:end], f"at-{end}" if end < len(items) else None

    def new_folder(self) -> Path:
        """An empty folder for a snapshot or a volume."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        os.chown(folder, FIRST_ID, FIRST_ID)
        folder.chmod(0o777)
        return folder

    def background[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Runs work that outlives a request. A box or a client that has gone is no crash."""

        def finish(task: asyncio.Task[T]) -> None:
            self._tasks.discard(task)
            error = None if task.cancelled() else task.exception()
            if error and not isinstance(error, ConnectionError):
                self.crashes.append("".join(traceback.format_exception(error)))

        task = self.loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finish)
        return task

    def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine from another thread."""
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(PATIENCE)

    def __enter__(self) -> Self:
        interfaces = [name for _, name in socket.if_nameindex()]
        if interfaces != ["lo"] or not os.environ.get("SANDBOXD_TEST_OWN_NETWORK"):
            raise RuntimeError("a stand-in runs only under tools/dev test-providers")
        self._folder = tempfile.TemporaryDirectory(prefix="stand-in-")
        self.folder = Path(self._folder.name)
        self.key_file = self.folder / "key"
        self.key_file.touch(0o600)
        self.key_file.write_text(self.key)
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.run(self.serve())
        return self

    def __exit__(self, *details: object) -> None:
        self.run(self._close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
        self._folder.cleanup()

    async def _close(self) -> None:
        for sandbox in list(self.sandboxes.values()):
            await StandIn.delete(self, sandbox)
        await self.cleanup.aclose()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.loop.shutdown_default_executor()

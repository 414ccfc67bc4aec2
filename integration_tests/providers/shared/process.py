"""A process in a box, and its streams."""

import asyncio
import errno
import os
import termios
from collections.abc import AsyncIterator, Awaitable, Callable


class Pipe:
    """One end of a pipe or a terminal. What is not read holds the writer back."""

    def __init__(self, descriptor: int | None) -> None:
        self._descriptor = descriptor
        self._wake: Callable[[], None] = lambda: None
        self._turn = asyncio.Lock()
        if descriptor is not None:
            os.set_blocking(descriptor, False)

    async def read(self, size: int = 65536) -> bytes:
        """Returns what has arrived, or nothing at the end."""
        async with self._turn:
            await asyncio.sleep(0)  # A process that never stops writing must not hold the loop.
            while self._descriptor is not None:
                try:
                    if data := os.read(self._descriptor, size):
                        return data
                    self.close()
                except BlockingIOError:
                    loop = asyncio.get_running_loop()
                    await self._ready(loop.add_reader, loop.remove_reader)
                except OSError as error:
                    if error.errno != errno.EIO:  # How a terminal ends.
                        raise
                    self.close()
            return b""

    async def chunks(self, size: int = 65536) -> AsyncIterator[bytes]:
        while data := await self.read(size):
            yield data

    async def read_all(self) -> bytes:
        return b"".join([data async for data in self.chunks()])

    async def write(self, data: bytes) -> None:
        """Writes all of it, or raises OSError."""
        rest = memoryview(data)
        async with self._turn:
            while rest:
                if self._descriptor is None:
                    raise BrokenPipeError(errno.EPIPE, "the stream is closed")
                try:
                    rest = rest[os.write(self._descriptor, rest) :]
                except BlockingIOError:
                    loop = asyncio.get_running_loop()
                    await self._ready(loop.add_writer, loop.remove_writer)

    def resize(self, rows: int, columns: int) -> None:
        if self._descriptor is not None:
            termios.tcsetwinsize(self._descriptor, (rows, columns))

    def close(self) -> None:
        if self._descriptor is not None:
            self._wake()
            os.close(self._descriptor)
            self._descriptor = None

    async def _ready(self, watch: Callable[..., None], unwatch: Callable[..., bool]) -> None:
        ready = asyncio.Event()
        descriptor = self._descriptor

        def wake() -> None:
            if not ready.is_set():
                unwatch(descriptor)
                ready.set()

        self._wake = wake
        watch(descriptor, wake)
        try:
            await ready.wait()
        finally:
            wake()


class Process:
    """It leads its own session and group. On a terminal, `stderr` is empty."""

    def __init__(
        self, pid: int, descriptors: list[int], kill: Callable[[int, int], Awaitable[None]]
    ) -> None:
        self.pid = pid
        """As the box sees it."""
        self.code: int | None = None
        """Once it has ended: its exit code, or the negative of the signal that killed it."""
        self.stdin, self.stdout, self.stderr = map(Pipe, [*descriptors, None][:3])
        self._kill = kill
        self._ended = asyncio.Event()

    async def wait(self) -> int:
        await self._ended.wait()
        assert self.code is not None
        return self.code

    async def signal(self, number: int, *, group: bool = False) -> None:
        """Does nothing if there is nobody to take it."""
        if group or self.code is None:
            await self._kill(-self.pid if group else self.pid, number)

    def resize(self, rows: int, columns: int) -> None:
        self.stdin.resize(rows, columns)

    def end(self, code: int) -> None:
        """Only the box calls this."""
        self.code = code
        self.stdin.close()
        self._ended.set()

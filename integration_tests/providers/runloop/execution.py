"""A command in a devbox, whose output Runloop keeps in a log and gives out as text."""

import asyncio
import codecs
import os
import tempfile
from typing import Any

from integration_tests.providers.shared.process import Pipe, Process

INLINE_LINES = 100


class Log:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.size = 0
        self.ended = False
        self._changed = asyncio.Event()

    async def fill(self, pipe: Pipe) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async for data in pipe.chunks():
            self.size += self._file.write(decoder.decode(data).encode())
            self._changed.set()
        self.ended = True
        self._changed.set()

    def text(self, offset: int, size: int) -> str:
        """Whole characters only."""
        data = os.pread(self._file.fileno(), size, offset)
        return codecs.getincrementaldecoder("utf-8")("replace").decode(data)

    async def text_after(self, offset: int) -> str:
        """Waits for some. Empty at the end."""
        while offset >= self.size and not self.ended:
            self._changed.clear()
            await self._changed.wait()
        return self.text(offset, 1 << 16)

    def __del__(self) -> None:
        self._file.close()


class Execution:
    def __init__(self, execution_id: str, devbox_id: str, process: Process) -> None:
        self.id = execution_id
        self.devbox_id = devbox_id
        self.process = process
        self.logs = {"stdout": Log(), "stderr": Log()}
        self.completed = asyncio.Event()

    async def follow(self) -> None:
        await asyncio.gather(
            self.logs["stdout"].fill(self.process.stdout),
            self.logs["stderr"].fill(self.process.stderr),
            self.process.wait(),
        )
        self.completed.set()

    def describe(self) -> dict[str, Any]:
        view: dict[str, Any] = {"devbox_id": self.devbox_id, "execution_id": self.id}
        if not self.completed.is_set() or self.process.code is None:
            return {**view, "status": "running"}
        for name, log in self.logs.items():
            lines = log.text(0, log.size).splitlines(keepends=True)
            view[name] = "".join(lines[-INLINE_LINES:])
            view[f"{name}_truncated"] = len(lines) > INLINE_LINES
        code = self.process.code
        return {**view, "status": "completed", "exit_status": code if code >= 0 else 128 - code}

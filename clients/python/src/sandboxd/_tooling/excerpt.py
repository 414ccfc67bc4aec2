"""Cuts long output for a model."""

from __future__ import annotations

from collections.abc import Sequence


def decode(data: bytes | bytearray) -> str:
    """Also replaces NUL, which some stores of chat histories refuse."""
    return data.decode(errors="replace").replace("\0", "\ufffd")


def whole_start(data: bytes) -> bytes:
    """Drops the unfinished last line of a start, if that is short, or else a split character."""
    if (end := data.rfind(b"\n") + 1) > len(data) * 0.8:
        return data[:end]
    for back, byte in enumerate(reversed(data[-3:]), 1):
        if byte >= (0xC0, 0xE0, 0xF0)[back - 1]:
            return data[:-back]
        if byte < 0x80:
            break
    return data


def _whole_end(data: bytes) -> bytes:
    if 0 < (start := data.find(b"\n") + 1) < len(data) * 0.2:
        return data[start:]
    return data[:3].lstrip(bytes(range(0x80, 0xC0))) + data[3:]


class Excerpt:
    """Keeps the first and the last `limit` bytes of any amount."""

    def __init__(self, limit: int) -> None:
        self.size = 0
        self._limit = limit
        self._head = b""
        self._tail = b""

    def add(self, data: bytes) -> None:
        if len(self._head) == self.size:
            self._head += data[: self._limit - self.size]
        self._tail = (self._tail + data[-self._limit :])[-self._limit :]
        self.size += len(data)

    def skip(self, count: int) -> None:
        """Counts bytes that never arrived."""
        if count:
            self._tail = b""
            self.size += count

    def text(self, room: int) -> str:
        """Shows at most `room` bytes, with a marker for the rest."""
        if self.size == len(self._head) <= room:
            return decode(self._head)
        head = whole_start(self._head[: room // 2])
        tail = _whole_end(self._tail[-max(room // 2, 1) :])
        marker = f"[... {self.size - len(head) - len(tail)} bytes cut ...]"
        return decode(head).removesuffix("\n") + f"\n{marker}\n" + decode(tail)


class Report:
    """What a tool tells the model: sections that share `limit` bytes, and then notes."""

    def __init__(
        self, limit: int, names: Sequence[str] = ("stdout", "stderr", "result", "error")
    ) -> None:
        self.notes: list[str] = []
        self._limit = limit
        self._sections = {name: Excerpt(limit) for name in names}

    def __getitem__(self, section: str) -> Excerpt:
        return self._sections[section]

    def __str__(self) -> str:
        # A short section leaves its room to the longer ones.
        filled = [name for name, section in self._sections.items() if section.size]
        room, left = {}, self._limit
        for done, name in enumerate(sorted(filled, key=lambda name: self[name].size)):
            room[name] = min(self[name].size, left // (len(filled) - done))
            left -= room[name]
        lines = []
        for name in filled:
            if name != "stdout":
                lines.append(f"[{name}]")
            lines.append(self[name].text(room[name]).removesuffix("\n"))
        return "\n".join(lines + [f"[{note}]" for note in self.notes]) or "[no output]"

"""Reads files and folders of this machine for an upload."""

from __future__ import annotations

import fnmatch
import os
import stat
import tarfile
from collections.abc import Container, Iterator, Sequence

from sandboxd import errors
from sandboxd._sources import CHUNK_BYTES, Source, split

_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


def file_source(path: str) -> Source:
    def chunks() -> Iterator[bytes]:
        with open(path, "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    return Source(chunks, repeatable=os.path.isfile(path))


def tree_source(folder: str, exclude: Sequence[str], left_out: Container[str] = ()) -> Source:
    """The folder as tar. Links are kept and never followed; sockets and devices are left out."""
    return Source(lambda: split(_joined(_archive(folder, exclude, left_out))))


def _joined(pieces: Iterator[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for piece in pieces:
        pending += piece
        if len(pending) >= CHUNK_BYTES:
            yield bytes(pending)
            pending.clear()
    yield bytes(pending)


def _archive(folder: str, exclude: Sequence[str], left_out: Container[str]) -> Iterator[bytes]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        for base in sorted(os.listdir(os.path.join(folder, prefix))):
            name = prefix + base
            if name in left_out or any(_matches(name, pattern) for pattern in exclude):
                continue
            path = os.path.join(folder, name)
            found = os.lstat(path)
            if stat.S_IFMT(found.st_mode) in _TYPES:
                yield from _entry(path, name, found)
            if stat.S_ISDIR(found.st_mode):
                pending.append(name + "/")
    yield bytes(2 * tarfile.BLOCKSIZE)


def _matches(name: str, pattern: str) -> bool:
    """As the daemon does: against the relative path if there is a `/`, else the last part."""
    parts, wanted = name.split("/"), pattern.split("/")
    if len(wanted) == 1:
        parts = parts[-1:]
    return len(parts) == len(wanted) and all(map(fnmatch.fnmatchcase, parts, wanted))


def _entry(path: str, name: str, found: os.stat_result) -> Iterator[bytes]:
    entry = tarfile.TarInfo(name)
    entry.type = _TYPES[stat.S_IFMT(found.st_mode)]
    entry.mode, entry.mtime = stat.S_IMODE(found.st_mode), int(found.st_mtime)
    entry.size = found.st_size if entry.isreg() else 0
    entry.linkname = os.readlink(path) if entry.issym() else ""
    yield entry.tobuf(tarfile.GNU_FORMAT)
    if not entry.isreg():
        return
    # A sandbox that shares the folder could put a link in the file's place.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        left = entry.size
        while left:
            chunk = file.read(min(left, CHUNK_BYTES))
            if not chunk:
                raise errors.DataLossError(f"{path!r} became shorter while it was read")
            left -= len(chunk)
            yield chunk
    yield bytes(-entry.size % tarfile.BLOCKSIZE)

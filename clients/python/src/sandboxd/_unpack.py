"""Writes what a sandbox sent to this machine, and trusts none of it."""

from __future__ import annotations

import contextlib
import os
import shutil
import tarfile
from collections.abc import Iterator
from typing import IO, cast

from sandboxd import errors

_MAX_READ_BYTES = 512 << 10


class _ShortReads:
    """tarfile reads an extended header at once, whatever size it claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_READ_BYTES:
            raise errors.UnsafeArchiveError(f"the tree has a header of {size} bytes")
        return self._file.read(size)


def unpack(archive: IO[bytes], destination: str, max_bytes: int, max_entries: int) -> None:
    """Unpacks a tar. It passes through no link, so nothing lands outside the destination.

    Links are made as they are, wherever they point. Owners and set-id bits are dropped.
    """
    os.makedirs(destination, exist_ok=True)
    root = os.open(destination, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with tarfile.open(fileobj=cast("IO[bytes]", _ShortReads(archive)), mode="r:") as tar:
            for count, entry in enumerate(iter(tar.next, None), 1):
                max_bytes -= abs(entry.size)
                if max_bytes < 0 or count > max_entries:
                    raise errors.TooLargeError("the tree is larger than max_bytes or max_entries")
                _make(tar, entry, root)
                vars(tar)["members"].clear()  # tarfile would keep every entry.
    except (tarfile.TarError, RecursionError) as error:
        raise errors.UnsafeArchiveError(f"the tree is no valid tar archive: {error}") from None
    finally:
        os.close(root)


def _parts(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise errors.UnsafeArchiveError(f"the tree's entry {name!r} leads outside the destination")
    return parts


@contextlib.contextmanager
def _folder(root: int, parts: list[str]) -> Iterator[int]:
    """Opens a folder beneath the root, and makes it if it is missing."""
    folder = os.dup(root)
    try:
        for part in parts:
            with contextlib.suppress(FileExistsError):
                os.mkdir(part, dir_fd=folder)
            try:
                inner = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            except NotADirectoryError:
                raise errors.UnsafeArchiveError(
                    f"the tree's folder {'/'.join(parts)!r} passes through a link or a file"
                ) from None
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def _make(tar: tarfile.TarFile, entry: tarfile.TarInfo, root: int) -> None:
    parts = _parts(entry.name)
    if entry.isdir():
        if parts:
            with _folder(root, parts) as folder:
                os.fchmod(folder, entry.mode & 0o755 | 0o700)
        return
    if not parts or entry.size < 0:
        raise errors.UnsafeArchiveError(f"the tree's entry {entry.name!r} is malformed")
    with _folder(root, parts[:-1]) as folder, replacing(parts[-1], folder) as draft:
        if entry.issym():
            os.symlink(entry.linkname, draft, dir_fd=folder)
        elif entry.islnk():
            *above, name = _parts(entry.linkname) or ["."]
            with _folder(root, above) as source:
                os.link(name, draft, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
        elif entry.isfifo():
            os.mkfifo(draft, entry.mode & 0o755, dir_fd=folder)
        elif entry.isreg() and (contents := tar.extractfile(entry)):
            with create_file(draft, entry.mode, folder) as file:
                shutil.copyfileobj(contents, file, _MAX_READ_BYTES // 2)
                file.flush()
                with contextlib.suppress(OverflowError, ValueError):
                    os.utime(file.fileno(), (entry.mtime, entry.mtime))
        else:
            raise errors.UnsafeArchiveError(f"the tree's entry {entry.name!r} is a device")


def create_file(name: str, mode: int, folder: int | None = None) -> IO[bytes]:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    return open(os.open(name, flags, mode & 0o755 | 0o600, dir_fd=folder), "wb")


def check_replaceable(local: str) -> None:
    if os.path.exists(local) and not os.path.isfile(local):
        raise errors.InvalidArgumentError(f"{local!r} exists, and is not a regular file")


@contextlib.contextmanager
def replacing(path: str, folder: int | None = None) -> Iterator[str]:
    """Gives a fresh name, whose file then takes the place of `path`, even if that is a link."""
    draft = os.path.join(os.path.dirname(path), f".sandboxd-{os.urandom(8).hex()}")
    try:
        yield draft
        os.replace(draft, path, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)

"""A sandbox's files."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from typing import Any

from sandboxd import _arguments, _async_io, _local_trees, _sources, _unpack, _values, errors, v1
from sandboxd._arguments import RemotePath, Size
from sandboxd._async.connection import Connection
from sandboxd._async.feed import Feed
from sandboxd._async.watch import AsyncWatch
from sandboxd._async_io import opening
from sandboxd._credentials import LocalPath
from sandboxd._values import FileChange, FileInfo

_MAX_READ_BYTES = 256 << 20
_MAX_DOWNLOAD_BYTES = 16 << 30
_MAX_DOWNLOAD_ENTRIES = 1_000_000


class AsyncFiles:
    """Relative paths start at the working directory. `user` acts in place of the sandbox's."""

    def __init__(self, connection: Connection, sandbox_id: str) -> None:
        self._connection = connection
        self._sandbox_id = sandbox_id

    async def read(
        self,
        path: RemotePath,
        *,
        offset: int = 0,
        length: int | None = None,
        max_bytes: Size = _MAX_READ_BYTES,
        user: str | None = None,
    ) -> bytes:
        """Returns a file, or a range of it. Raises TooLargeError for more than `max_bytes`."""
        chunks = self._read(path, offset, length, _arguments.size("max_bytes", max_bytes), user)
        return b"".join([chunk async for chunk in chunks])

    async def read_text(
        self,
        path: RemotePath,
        *,
        encoding: str = "utf-8",
        errors: str = "strict",
        max_bytes: Size = _MAX_READ_BYTES,
        user: str | None = None,
    ) -> str:
        """Line ends stay as they are."""
        return (await self.read(path, max_bytes=max_bytes, user=user)).decode(encoding, errors)

    def stream(
        self,
        path: RemotePath,
        *,
        offset: int = 0,
        length: int | None = None,
        user: str | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """Yields a file of any size in chunks."""
        return self._read(path, offset, length, None, user)

    async def write(
        self,
        path: RemotePath,
        data: _async_io.Data,
        *,
        mode: int | None = None,
        user: str | None = None,
    ) -> FileInfo:
        """Replaces a file atomically, and makes missing directories above it. Text is UTF-8."""
        request = v1.WriteFileRequest(**self._at(path, user), mode=mode)
        inline = _sources.inline(data)
        if inline is None:
            sources = [_async_io.source_of(data)]
            response = await self._connection.upload(request, sources, v1.WriteFileResponse)
        else:
            request.data, request.finish = inline, True
            response = await self._connection.call_patiently(request, v1.WriteFileResponse)
        return _values.file_info(response.info)

    async def stat(
        self, path: RemotePath, *, follow_links: bool = True, user: str | None = None
    ) -> FileInfo:
        request = v1.StatRequest(**self._at(path, user), follow_links=follow_links)
        return _values.file_info((await self._connection.call(request, v1.StatResponse)).info)

    async def exists(self, path: RemotePath, *, user: str | None = None) -> bool:
        """Follows links."""
        try:
            await self.stat(path, user=user)
        except (errors.PathNotFoundError, errors.PathNotADirectoryError):
            return False
        return True

    def list(self, path: RemotePath = ".", *, user: str | None = None) -> AsyncIterator[FileInfo]:
        """Yields a directory's entries by name. Links are not followed."""
        return self._connection.pages(
            v1.ListDirectoryRequest(**self._at(path, user)),
            v1.ListDirectoryResponse,
            lambda page: map(_values.file_info, page.entries),
        )

    async def mkdir(
        self,
        path: RemotePath,
        *,
        parents: bool = False,
        mode: int | None = None,
        user: str | None = None,
    ) -> None:
        """With `parents` it makes those above it too, and succeeds if it exists."""
        request = v1.MakeDirectoryRequest(**self._at(path, user), parents=parents, mode=mode)
        if parents:
            await self._connection.call_patiently(request, v1.MakeDirectoryResponse)
        else:
            await self._connection.call_once(request, v1.MakeDirectoryResponse, patient=True)

    async def move(
        self,
        path: RemotePath,
        destination: RemotePath,
        *,
        overwrite: bool = False,
        user: str | None = None,
    ) -> None:
        target = _arguments.path_field("destination", destination)
        request = v1.MoveRequest(**self._at(path, user), **target, overwrite=overwrite)
        await self._connection.call_once(request, v1.MoveResponse, patient=True)

    async def remove(
        self,
        path: RemotePath,
        *,
        recursive: bool = False,
        missing_ok: bool = False,
        user: str | None = None,
    ) -> None:
        fields = self._at(path, user)
        request = v1.RemoveRequest(**fields, recursive=recursive, allow_missing=missing_ok)
        if missing_ok:
            await self._connection.call_patiently(request, v1.RemoveResponse)
        else:
            await self._connection.call_once(request, v1.RemoveResponse, patient=True)

    async def chmod(self, path: RemotePath, mode: int, *, user: str | None = None) -> None:
        request = v1.ChmodRequest(**self._at(path, user), mode=mode)
        await self._connection.call_patiently(request, v1.ChmodResponse)

    async def read_tree(
        self, path: RemotePath = ".", *, exclude: Iterable[str] = (), user: str | None = None
    ) -> AsyncGenerator[bytes, None]:
        """Yields a directory as a tar archive, in chunks. The sandbox chose what is in it."""
        patterns = _arguments.exclusions(exclude)
        request = v1.ReadTreeRequest(**self._at(path, user), exclude=patterns)
        begun = False

        def from_start() -> v1.ReadTreeRequest:
            if begun:
                raise errors.DaemonUnreachableError("the connection broke within the tree")
            return request

        feed = Feed(self._connection, from_start, v1.ReadTreeResponse)
        try:
            while (response := await feed.receive()) is not None:
                begun = True
                yield response.data
        finally:
            feed.close()

    async def write_tree(
        self, path: RemotePath, archive: _async_io.Data, *, user: str | None = None
    ) -> None:
        """Unpacks an uncompressed tar archive into a directory, which is made if it is missing."""
        request = v1.WriteTreeRequest(**self._at(path, user))
        sources = [_async_io.source_of(archive)]
        await self._connection.upload(request, sources, v1.WriteTreeResponse)

    async def upload(
        self,
        local: LocalPath,
        path: RemotePath,
        *,
        exclude: Iterable[str] = (),
        user: str | None = None,
    ) -> None:
        """Copies a file of this machine to `path`, or a folder's contents into it."""
        local = os.path.abspath(local)
        mode = os.stat(local).st_mode
        if stat.S_ISDIR(mode):
            source = _local_trees.tree_source(local, _arguments.exclusions(exclude))
            tree = v1.WriteTreeRequest(**self._at(path, user))
            await self._connection.upload(tree, [source], v1.WriteTreeResponse)
        else:
            source = _local_trees.file_source(local)
            file = v1.WriteFileRequest(**self._at(path, user), mode=mode & 0o777)
            await self._connection.upload(file, [source], v1.WriteFileResponse)

    async def download(
        self,
        path: RemotePath,
        local: LocalPath,
        *,
        exclude: Iterable[str] = (),
        max_bytes: Size = _MAX_DOWNLOAD_BYTES,
        max_entries: int = _MAX_DOWNLOAD_ENTRIES,
        user: str | None = None,
    ) -> None:
        """Copies a file to `local`, or a directory's contents into it, and writes nowhere else."""
        local, max_bytes = os.fspath(local), _arguments.size("max_bytes", max_bytes)
        info = await self.stat(path, user=user)
        if info.type != "directory":
            _unpack.check_replaceable(local)
            os.makedirs(os.path.dirname(local) or ".", exist_ok=True)
            with _unpack.replacing(local) as draft, _unpack.create_file(draft, info.mode) as file:
                async with aclosing(self._read(path, 0, None, max_bytes, user)) as chunks:
                    async for chunk in chunks:
                        await _async_io.in_thread(file.write, chunk)
            return
        os.makedirs(local, exist_ok=True)
        # Beside its contents, since the temporary folder may be memory.
        with tempfile.TemporaryFile(dir=local) as archive:
            async with aclosing(self.read_tree(path, exclude=exclude, user=user)) as chunks:
                async for chunk in chunks:
                    _check_size(path, archive.tell() + len(chunk), max_bytes)
                    await _async_io.in_thread(archive.write, chunk)
            archive.seek(0)
            await _async_io.in_thread(_unpack.unpack, archive, local, max_bytes, max_entries)

    @opening
    async def watch(
        self, path: RemotePath = ".", *, recursive: bool = False, user: str | None = None
    ) -> AsyncWatch[FileChange]:
        """Follows changes in a directory. After a lost connection it gives an `overflow`."""
        request = v1.WatchFilesRequest(**self._at(path, user), recursive=recursive)
        begun = False

        def changes(response: v1.WatchFilesResponse) -> Iterable[FileChange]:
            nonlocal begun
            resumed, begun = begun and not response.changes, True
            if resumed:
                return [FileChange("overflow", ".", is_directory=True)]
            return map(_values.file_change, response.changes)

        feed = Feed(self._connection, lambda: request, v1.WatchFilesResponse)
        return await AsyncWatch(feed, changes)._begin()

    def _at(self, path: RemotePath, user: str | None) -> dict[str, Any]:
        fields = _arguments.path_field("path", path)
        return {"sandbox_id": self._sandbox_id, "user": user or "", **fields}

    async def _read(
        self,
        path: RemotePath,
        offset: int,
        length: int | None,
        max_bytes: int | None,
        user: str | None,
    ) -> AsyncGenerator[bytes, None]:
        taken = 0
        first: v1.FileInfo | None = None

        def the_rest() -> v1.ReadFileRequest:
            left = None if length is None else length - taken
            return v1.ReadFileRequest(**self._at(path, user), offset=offset + taken, length=left)

        feed = Feed(self._connection, the_rest, v1.ReadFileResponse)
        try:
            while (response := await feed.receive()) is not None:
                if response.HasField("info"):
                    if taken and response.info != first:
                        raise errors.DataLossError(f"{path!r} changed while the daemon was away")
                    first = response.info
                    expected = min(first.size - offset, first.size if length is None else length)
                    _check_size(path, expected, max_bytes)
                if data := response.data:
                    taken += len(data)
                    _check_size(path, taken, max_bytes)
                    yield data
        finally:
            feed.close()


def _check_size(path: RemotePath, size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise errors.TooLargeError(f"{os.fspath(path)!r} is larger than max_bytes, {max_bytes}")

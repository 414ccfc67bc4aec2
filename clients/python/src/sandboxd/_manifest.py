"""What a new sandbox's workspace is to hold. See docs/manifest.md."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sandboxd import _arguments, _local_trees, _repository, _sources, errors, v1
from sandboxd._arguments import Argv, Seconds
from sandboxd._credentials import LocalPath

# A manifest travels in one request, so only this much of its files goes with it.
_INLINE_BUDGET_BYTES = 2 << 20


class Manifest:
    """Entries are made in the order of the calls, and then the setup commands run in theirs.

    Each method returns the manifest. `user` owns what an entry makes, and `timeout` bounds it.
    """

    def __init__(self, *, env: Mapping[str, str] | None = None) -> None:
        self._message = v1.Manifest(environment=env)
        self._uploads: list[_sources.Source] = []
        self._inline_bytes = 0
        self._spent = False

    def file(
        self,
        path: str,
        data: _sources.Data,
        *,
        mode: int | None = None,
        user: str | None = None,
        timeout: Seconds | None = None,
    ) -> Manifest:
        """A file with these contents, of any size."""
        content = _sources.inline(data)
        if content is None or self._inline_bytes + len(content) > _INLINE_BUDGET_BYTES:
            upload = _sources.source_of(data)
            return self._add(path, user, timeout, upload, uploaded_file=v1.UploadedFile(mode=mode))
        self._inline_bytes += len(content)
        return self._add(path, user, timeout, file=v1.InlineFile(content=content, mode=mode))

    def directory(self, path: str, *, mode: int | None = None, user: str | None = None) -> Manifest:
        return self._add(path, user, None, directory=v1.EmptyDirectory(mode=mode))

    def upload(
        self,
        local: LocalPath,
        path: str,
        *,
        exclude: Iterable[str] = (),
        user: str | None = None,
        timeout: Seconds | None = None,
    ) -> Manifest:
        """A copy of a file or a folder of this machine, which is read when the sandbox is made."""
        local = os.path.abspath(local)
        mode = os.stat(local).st_mode
        if stat.S_ISDIR(mode):
            tree = _local_trees.tree_source(local, _arguments.exclusions(exclude))
            return self._add(path, user, timeout, tree, uploaded_tree=v1.UploadedTree())
        file = v1.UploadedFile(mode=mode & 0o777)
        return self._add(path, user, timeout, _local_trees.file_source(local), uploaded_file=file)

    def repository(self, source: LocalPath, path: str = ".") -> Manifest:
        """A clone of `URL[#REF]`, or a copy of a local folder without what git ignores."""
        if isinstance(source, str) and (url := re.fullmatch(r"(.+?://[^/]*[^#]*)#?(.*)", source)):
            return self.git(url[1], path, ref=url[2])
        folder = Path(source).resolve(strict=True)
        if not folder.is_dir():
            raise errors.InvalidArgumentError(f"the repository {folder} is not a folder")
        tree = _local_trees.tree_source(str(folder), (), _repository.private_paths(folder))
        return self._add(path, None, None, tree, uploaded_tree=v1.UploadedTree())

    def tree(
        self,
        path: str,
        archive: _sources.Data,
        *,
        user: str | None = None,
        timeout: Seconds | None = None,
    ) -> Manifest:
        """A directory with the contents of an uncompressed tar archive."""
        upload = _sources.source_of(archive)
        return self._add(path, user, timeout, upload, uploaded_tree=v1.UploadedTree())

    def git(
        self,
        url: str,
        path: str,
        *,
        ref: str = "",
        depth: int = 0,
        subdirectory: str = "",
        user: str | None = None,
        timeout: Seconds | None = None,
    ) -> Manifest:
        """A clone, which the sandbox makes under its own network policy."""
        git = v1.GitRepository(url=url, ref=ref, depth=depth, subdirectory=subdirectory)
        return self._add(path, user, timeout, git=git)

    def setup(
        self,
        argv: Argv | None = None,
        *,
        shell: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: Seconds | None = None,
    ) -> Manifest:
        """A command that must exit with 0."""
        self._message.setup.add(
            **_arguments.program(argv, shell),
            working_directory=cwd or "",
            environment=env,
            user=user or "",
            timeout=_arguments.duration("timeout", timeout),
        )
        return self

    def _followed_by(self, other: Manifest | v1.Manifest | None) -> Manifest:
        if isinstance(other, Manifest):
            self._uploads += other._take_uploads()
            other = other._message
        self._message.MergeFrom(other or v1.Manifest())
        return self

    def _take_uploads(self) -> list[_sources.Source]:
        if self._spent:
            raise errors.InvalidArgumentError(
                "this manifest's data came from an iterator or a pipe, which has been read"
            )
        self._spent = not all(upload.repeatable for upload in self._uploads)
        return self._uploads

    def _add(
        self,
        path: str,
        user: str | None,
        timeout: Seconds | None,
        upload: _sources.Source | None = None,
        **kind: Any,
    ) -> Manifest:
        limit = _arguments.duration("timeout", timeout)
        self._message.entries.add(path=path, user=user or "", timeout=limit, **kind)
        if upload:
            self._uploads.append(upload)
        return self

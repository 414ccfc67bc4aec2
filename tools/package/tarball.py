"""The tree as a .tar.gz, with one folder at its top."""

import gzip
import pathlib
import tarfile
from collections.abc import Callable

from tools.package.release import Release


def normalised(entry: tarfile.TarInfo, time: int) -> tarfile.TarInfo:
    return entry.replace(
        mtime=time,
        mode=0o755 if entry.mode & 0o100 else 0o644,
        uid=0,
        gid=0,
        uname="root",
        gname="root",
        deep=False,
    )


def write_tar(
    folder: pathlib.Path,
    top: str,
    target: pathlib.Path,
    release: Release,
    adjust: Callable[[tarfile.TarInfo], tarfile.TarInfo] = lambda entry: entry,
) -> None:
    """Archives `folder` under the name `top`, as root's unless `adjust` changes that."""
    with (
        target.open("wb") as file,
        gzip.GzipFile("", "wb", release.compression, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):
        tar.add(
            folder, top, filter=lambda entry: adjust(normalised(entry, release.time))
        )


def make_tarball(release: Release) -> pathlib.Path:
    target = release.output / f"{release.tree.name}.tar.gz"
    write_tar(release.tree, release.tree.name, target, release)
    return target

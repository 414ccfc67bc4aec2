"""Finds what is not to leave this machine with a copy of a repository."""

from __future__ import annotations

import logging
import os
import re
import subprocess
from pathlib import Path

from sandboxd import errors

# A user or a password in an HTTP address, or a header such as CI systems add.
_CREDENTIAL = re.compile(rb"https?://[^/\s]*@|\bextraheader\b", re.IGNORECASE)


def private_paths(folder: Path) -> set[str]:
    """What git ignores, which is where keys tend to be, and each config of git that has one.

    Git does not look into submodules and nested repositories, so each is asked by itself.
    """
    paths = set()
    if any((each / ".git").exists() for each in (folder, *folder.parents)):
        paths = _ignored(folder, "")
    if not (folder / ".git").is_dir():
        paths.add(".git")  # In a worktree or a submodule it points to a folder of this machine.
    pending = [""]
    while pending:
        prefix = pending.pop()
        for entry in list(os.scandir(folder / prefix)):
            name = prefix + entry.name
            if name in paths:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(name + "/")
                if Path(entry, ".git").exists():
                    paths |= _ignored(Path(entry), name + "/")
            elif (
                entry.name == "config"
                and "/.git/" in "/" + name
                and entry.is_file(follow_symlinks=False)
                and _CREDENTIAL.search(Path(entry).read_bytes())
            ):
                logging.getLogger("sandboxd").warning("left out %s, which has a credential", name)
                paths.add(name)
    return paths


def _ignored(folder: Path, prefix: str) -> set[str]:
    def ask(*words: str) -> bytes:
        argv = ["git", "-c", "core.fsmonitor=", "-C", str(folder), *words]
        return subprocess.run(argv, check=True, capture_output=True).stdout

    try:
        try:
            ignored = ask("ls-files", "--exclude-standard", "-z", "-o", "--ignored", "--directory")
        except subprocess.CalledProcessError:
            # It fails deep inside an ignored folder, which is copied whole, as the ignored one is.
            ignored = ask("check-ignore", "--quiet", ".")
    except (OSError, subprocess.CalledProcessError) as error:
        cause = os.fsdecode(getattr(error, "stderr", b"")).strip() or error
        raise errors.FailedPreconditionError(
            f"git cannot say what it ignores in {folder}, and `Manifest.upload` copies all: {cause}"
        ) from None
    return {prefix + os.fsdecode(path).removesuffix("/") for path in ignored.split(b"\0") if path}

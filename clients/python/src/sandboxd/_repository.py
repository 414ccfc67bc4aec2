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
    """What git ignores, which is where keys tend to be, and a .git/config that has one."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return set()
    argv = ["git", "-c", "core.fsmonitor=", "-C", str(folder), "ls-files", "--exclude-standard"]
    argv += ["-z", "--others", "--ignored", "--directory"]
    try:
        ignored = subprocess.run(argv, check=True, capture_output=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        cause = os.fsdecode(getattr(error, "stderr", b"")).strip() or error
        raise errors.FailedPreconditionError(
            f"git cannot say what it ignores in {folder}, and `Manifest.upload` copies all: {cause}"
        ) from None
    paths = {os.fsdecode(path).removesuffix("/") for path in ignored.split(b"\0")}
    config = folder / ".git/config"
    if not config.exists():
        paths.add(".git")  # In a worktree or a submodule it points to a folder of this machine.
    elif _CREDENTIAL.search(config.read_bytes()):
        logging.getLogger("sandboxd").warning("left out %s, which has a credential", config)
        paths.add(".git/config")
    return paths

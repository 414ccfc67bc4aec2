"""What every kind of package is made from."""

import dataclasses
import pathlib
import re
import subprocess

REPOSITORY = pathlib.Path(__file__).resolve().parents[2]
SUMMARY = "Runs AI agents' untrusted code in sandboxes"
# The oldest that the packages run on: sysroot_linux-64 of tools/environments/build.yml.
GLIBC = (2, 34)


class PackageError(Exception):
    """Its message names the cause and the remedy."""


@dataclasses.dataclass(frozen=True)
class Release:
    version: str
    tree: pathlib.Path  # The relocatable tree. Packages copy it, and never change it.
    toolchain: pathlib.Path  # The conda prefix that built the programs.
    output: pathlib.Path  # The folder for the packages.
    scratch: pathlib.Path
    compression: int  # gzip's level.
    revision: int  # Of the .deb.
    time: int  # Of every file, so that the same programs give the same bytes.


def read_version() -> str:
    header = REPOSITORY / "base/version.h"
    found = re.search(r'kVersion = "(\d+\.\d+\.\d+)";', header.read_text())
    if not found:
        raise PackageError(f"{header} must set kVersion to MAJOR.MINOR.PATCH")
    return found[1]


def run(*argv: str | pathlib.Path) -> str:
    """Returns the program's output."""
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise PackageError(
            f"`{' '.join(map(str, argv))}` failed: {done.stderr.strip()}"
        )
    return done.stdout


def binutil(toolchain: pathlib.Path, name: str) -> pathlib.Path:
    return toolchain / "bin" / f"x86_64-conda-linux-gnu-{name}"

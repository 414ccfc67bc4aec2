"""Finds the libraries that programs need, and cuts their ties to the toolchain."""

import os
import pathlib
import re
from collections.abc import Iterable

from tools.package.release import GLIBC, PackageError, binutil, run

GLIBC_LIBRARIES = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
]
_NOWHERE = b"/nonexistent"
_SYSTEM_ROOTS = b"/etc/ssl/certs/ca-certificates.crt"


def toolchain_of(program: pathlib.Path) -> pathlib.Path:
    """The conda prefix in which a freshly built program looks for its libraries."""
    prefix = pathlib.Path(run("patchelf", "--print-rpath", program).strip()).parent
    if not (prefix.is_absolute() and (prefix / "conda-meta").is_dir()):
        raise PackageError(
            f"the toolchain that built {program} is not here; build it again"
        )
    return prefix


def needed_libraries(
    programs: Iterable[pathlib.Path], toolchain: pathlib.Path
) -> list[pathlib.Path]:
    """All but glibc's, each under the name by which it is loaded."""
    found: set[pathlib.Path] = set()
    pending = list(programs)
    while pending:
        user = pending.pop()
        for name in run("patchelf", "--print-needed", user).split():
            library = toolchain / "lib" / name
            if library in found or name in GLIBC_LIBRARIES:
                continue
            if not library.is_file():
                raise PackageError(
                    f"{user.name} needs {name}, which {library.parent} lacks"
                )
            found.add(library)
            pending.append(library)
    return sorted(found)


def _without_toolchain(data: bytes, toolchain: pathlib.Path) -> bytes:
    """Libraries look in their prefix for settings and plug-ins, such as OpenSSL's config. On another
    machine anybody might own that path, so it is replaced by one that only root could make.

    Slashes keep each string's length, and so every offset in the file.
    """
    prefix = os.fsencode(toolchain)
    roots = prefix + b"/ssl/cacert.pem"  # libcurl's default.
    data = data.replace(roots, _SYSTEM_ROOTS.rjust(len(roots), b"/"))
    return data.replace(prefix, _NOWHERE.ljust(len(prefix), b"/"))


def copy_relocated(
    source: pathlib.Path, target: pathlib.Path, toolchain: pathlib.Path, run_path: str
) -> None:
    data = source.read_bytes()
    minor = max(map(int, re.findall(rb"\0GLIBC_2\.(\d+)", data)), default=0)
    if (2, minor) > GLIBC:
        raise PackageError(
            f"{source} needs glibc 2.{minor}; the packages promise 2.{GLIBC[1]}"
        )
    target.write_bytes(_without_toolchain(data, toolchain))
    if b"\0.debug_info\0" in data:
        run(binutil(toolchain, "strip"), "--strip-debug", target)
    # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, which may hold another gRPC.
    run("patchelf", "--force-rpath", "--set-rpath", run_path, target)

"""Collects the licences of the third-party code in the tree, from conda's records."""

import json
import pathlib
import shutil
from collections.abc import Iterable
from typing import Any

from tools.package.release import PackageError

# Headers that are compiled into the programs, and the C library of the static guest.
_COMPILED_IN = {
    "cli11",
    "libboost-headers",
    "nlohmann_json",
    "sysroot_linux-64",
    "tomlplusplus",
}
_PUBLIC_DOMAIN = "blessing"  # SQLite's, which has no text to carry.

_PREFACE = """\
sandboxd carries the following software, as conda-forge built it. Only debugging information and the
paths of the build environment were removed. The folder `licenses` has each licence. Each recipe
names the source code and holds the patches.

The shared libraries in lib/sandboxd can be replaced with other builds of the same versions.
"""

_Record = dict[str, Any]


def _unpacked(record: _Record) -> pathlib.Path:
    """The package in conda's cache. Unlike the prefix, it has the licences."""
    folder = pathlib.Path(record["extracted_package_dir"]) / "info"
    if not folder.is_dir():
        raise PackageError(
            f"{folder} is gone, and with it the licence of {record['name']}; remove the toolchain "
            "from the cache folder, so that it is installed again"
        )
    return folder


def _texts(
    record: _Record, records: dict[str, _Record], toolchain: pathlib.Path
) -> list[pathlib.Path]:
    texts = sorted((_unpacked(record) / "licenses").glob("*"))
    texts += [
        toolchain / file
        for file in record["files"]
        if file.startswith("share/licenses/")
    ]
    # GCC's libraries bring only the exception, and the sysroot only a summary.
    if record["license"].startswith("GPL-3.0"):
        texts.append(_unpacked(records["ld_impl_linux-64"]) / "licenses/COPYING3")
    texts += [
        toolchain / file for file in record["files"] if "/share/licenses/glibc/" in file
    ]
    if not texts and record["license"] != _PUBLIC_DOMAIN:
        raise PackageError(f"found no licence text for {record['name']}")
    return texts


def _describe(record: _Record) -> str:
    about = json.loads((_unpacked(record) / "about.json").read_text())
    extra = about.get("extra", {})
    lines = [f"{record['name']} {record['version']}", f"  Licence: {record['license']}"]
    if about.get("home"):
        lines.append(f"  Home: {about['home']}")
    if extra.get("remote_url") and extra.get("sha"):
        lines.append(f"  Recipe: {extra['remote_url']} at {extra['sha']}")
    return "\n".join(lines) + "\n"


def _records(toolchain: pathlib.Path) -> dict[str, _Record]:
    listed = (
        json.loads(file.read_text())
        for file in (toolchain / "conda-meta").glob("*.json")
    )
    return {record["name"]: record for record in listed}


def write_licences(
    libraries: Iterable[pathlib.Path], toolchain: pathlib.Path, folder: pathlib.Path
) -> None:
    """Writes the notices of the programs and their `libraries` in `folder`."""
    owners = {
        file: name
        for name, record in _records(toolchain).items()
        for file in record["files"]
    }
    names = _COMPILED_IN | {
        owners[f"lib/{library.resolve().name}"] for library in libraries
    }
    write_notices(_PREFACE, names, toolchain, folder)


def write_notices(
    preface: str, names: set[str], toolchain: pathlib.Path, folder: pathlib.Path
) -> None:
    """Writes THIRD-PARTY and licenses/PACKAGE/ in `folder`, for conda's packages of these names."""
    records = _records(toolchain)
    for name in names:
        for text in _texts(records[name], records, toolchain):
            target = folder / "licenses" / name / text.name
            target.parent.mkdir(parents=True, exist_ok=True)
            if text.is_dir():
                shutil.copytree(text, target)
            else:
                shutil.copyfile(text, target)
    entries = [_describe(records[name]) for name in sorted(names)]
    (folder / "THIRD-PARTY").write_text("\n".join([preface, *entries]))

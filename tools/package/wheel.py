"""The Python client with the tree, as a wheel for Linux.

Installers put the tree under the environment's prefix, so `sandboxd` and `sandboxctl` lie beside
`python`, and start without it.
"""

import base64
import csv
import hashlib
import io
import pathlib
import stat
import time
import zipfile
from collections.abc import Iterator

from tools.package.release import GLIBC, REPOSITORY, PackageError, Release, run
from tools.package.tree import files_in

_TAG = f"py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_x86_64"
_OLDEST_ZIP_TIME = 315532800  # 1980
_ONLY_FOR_A_SERVICE = ("lib/systemd", "share/sandboxd/systemd")
_WHEEL = (
    f"Wheel-Version: 1.0\nGenerator: sandboxd\nRoot-Is-Purelib: false\nTag: {_TAG}\n"
)


def _build_client(release: Release) -> pathlib.Path:
    folder = release.scratch / "wheel"
    run(
        "uv",
        "build",
        "--quiet",
        "--wheel",
        "--out-dir",
        folder,
        REPOSITORY / "clients/python",
    )
    client = folder / f"sandboxd-{release.version}-py3-none-any.whl"
    if not client.exists():
        raise PackageError(
            "the Python client has another version; run `tools/dev generate version`"
        )
    return client


def _members(release: Release, name: str) -> Iterator[tuple[str, bytes]]:
    """All but the RECORD."""
    for path in files_in(release.tree):
        if not any(map(path.is_relative_to, _ONLY_FOR_A_SERVICE)):
            place = f"scripts/{path.name}" if path.parts[0] == "bin" else f"data/{path}"
            yield f"{name}.data/{place}", (release.tree / path).read_bytes()
    renewed = (f"{name}.dist-info/WHEEL", f"{name}.dist-info/RECORD")
    with zipfile.ZipFile(_build_client(release)) as client:
        for entry in client.infolist():
            if not entry.is_dir() and entry.filename not in renewed:
                yield entry.filename, client.read(entry)
    yield renewed[0], _WHEEL.encode()


def make_wheel(release: Release) -> pathlib.Path:
    name = f"sandboxd-{release.version}"
    target = release.output / f"{name}-{_TAG}.whl"
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(target, "w") as wheel:

        def add(path: str, data: bytes) -> None:
            entry = zipfile.ZipInfo(
                path, time.gmtime(max(release.time, _OLDEST_ZIP_TIME))[:6]
            )
            mode = 0o755 if path.startswith(f"{name}.data/scripts/") else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED, release.compression)

        for path, data in _members(release, name):
            add(path, data)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(
                b"="
            )
            rows.writerow([path, f"sha256={digest.decode()}", len(data)])
        rows.writerow([f"{name}.dist-info/RECORD", "", ""])
        add(f"{name}.dist-info/RECORD", record.getvalue().encode())
    return target

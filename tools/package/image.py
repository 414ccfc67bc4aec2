"""The container image, as an OCI image layout in a tar that `docker load` reads too.

Its first layer is the least that the programs need of a system, and its second is the tree.
"""

import dataclasses
import datetime
import gzip
import hashlib
import json
import os
import pathlib
import shutil
import tarfile
from typing import Any

from tools.package.elf import GLIBC_LIBRARIES
from tools.package.licences import write_notices
from tools.package.release import SUMMARY, Release, run
from tools.package.tarball import normalised, write_tar
from tools.package.tree import copy_file

_USER = 65532
_OWN_FOLDERS = ["run/sandboxd", "var/lib/sandboxd"]
_LINKS = {"lib64": "usr/lib64", "var/run": "../run"}
_TEXTS = {
    "etc/passwd": (
        "root:x:0:0::/root:/sbin/nologin\n"
        f"sandboxd:x:{_USER}:{_USER}::/var/lib/sandboxd:/sbin/nologin\n"
    ),
    "etc/group": f"root:x:0:\nsandboxd:x:{_USER}:\n",
    "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
_NOTICE = """\
Besides /usr/local, this image carries glibc in /usr/lib64 and Mozilla's CA roots in /etc/ssl/certs,
unchanged from these packages of conda-forge. The folder `licenses` has each licence, and each
recipe names the source.
"""
_MEDIA_TYPE = "application/vnd.oci.image."

_Json = dict[str, Any]


def _lay_out_system(toolchain: pathlib.Path, root: pathlib.Path) -> None:
    sysroot = toolchain / "x86_64-conda-linux-gnu/sysroot"
    for name in GLIBC_LIBRARIES:
        copy_file(sysroot / "lib64" / name, root / "usr/lib64" / name)
    locale = (
        "usr/lib/locale/C.utf8"  # For the names in the archives that the daemon writes.
    )
    shutil.copytree(sysroot / locale, root / locale)
    copy_file(toolchain / "ssl/cacert.pem", root / "etc/ssl/certs/ca-certificates.crt")
    for folder in ("dev", "proc", "sys", "tmp", *_OWN_FOLDERS):
        (root / folder).mkdir(parents=True)
    for path, text in _TEXTS.items():
        (root / path).write_text(text)
    for path, target in _LINKS.items():
        (root / path).symlink_to(target)
    packages = {"ca-certificates", "sysroot_linux-64"}
    write_notices(_NOTICE, packages, toolchain, root / "usr/share/doc/system")


def _open_writable_folders(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    path = entry.name.removeprefix("./")
    if path in _OWN_FOLDERS:
        entry.uid = entry.gid = _USER
        entry.uname = entry.gname = "sandboxd"
        entry.mode = 0o700
    elif path == "tmp":
        entry.mode = 0o1777
    return entry


def _write_system_layer(release: Release) -> pathlib.Path:
    """It holds nothing of the release, not even its time, so nodes keep it across upgrades."""
    root, layer = release.scratch / "image-system", release.scratch / "system.tar.gz"
    _lay_out_system(release.toolchain, root)
    write_tar(
        root, ".", layer, dataclasses.replace(release, time=0), _open_writable_folders
    )
    return layer


def _write_program_layer(release: Release) -> pathlib.Path:
    """With the guest on its PATH, the image is also the kubernetes backend's `guest_image`."""
    root, layer = release.scratch / "image-usr", release.scratch / "programs.tar.gz"
    tree = shutil.copytree(release.tree, root / "local", copy_function=os.link)
    run(tree / "bin/sandboxd", "--write-guest", tree / "bin/sandboxd-guest")
    write_tar(root, "usr", layer, release)
    return layer


def _diff_id(layer: pathlib.Path) -> str:
    with gzip.open(layer) as unpacked:
        return "sha256:" + hashlib.file_digest(unpacked, "sha256").hexdigest()


def _config(release: Release, layers: list[pathlib.Path]) -> _Json:
    created = datetime.datetime.fromtimestamp(release.time, datetime.UTC).isoformat()
    return {
        "created": created,
        "architecture": "amd64",
        "os": "linux",
        "config": {
            "User": f"{_USER}:{_USER}",  # By number, so that the kubelet can tell it from root.
            "Entrypoint": ["sandboxd"],
            # The last two give the daemon the paths that it has as root elsewhere.
            "Env": [
                "PATH=/usr/local/bin",
                "XDG_RUNTIME_DIR=/run",
                "XDG_STATE_HOME=/var/lib",
            ],
            "Labels": {
                "org.opencontainers.image.title": "sandboxd",
                "org.opencontainers.image.description": SUMMARY,
                "org.opencontainers.image.version": release.version,
            },
        },
        "rootfs": {"type": "layers", "diff_ids": [_diff_id(layer) for layer in layers]},
        "history": [
            {"created": created, "created_by": "tools/dev package"} for _ in layers
        ],
    }


def _blob_path(descriptor: _Json) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def _add_blob(layout: pathlib.Path, kind: str, data: bytes) -> _Json:
    """Returns its descriptor."""
    digest = "sha256:" + hashlib.sha256(data).hexdigest()
    descriptor = {"mediaType": _MEDIA_TYPE + kind, "digest": digest, "size": len(data)}
    (layout / _blob_path(descriptor)).write_bytes(data)
    return descriptor


def _document(kind: str, **fields: Any) -> bytes:
    return json.dumps(
        {"schemaVersion": 2, "mediaType": _MEDIA_TYPE + kind, **fields}
    ).encode()


def make_image(release: Release) -> pathlib.Path:
    files = [_write_system_layer(release), _write_program_layer(release)]
    layout, name = release.scratch / "image", f"sandboxd:{release.version}"
    (layout / "blobs/sha256").mkdir(parents=True)
    layers = [
        _add_blob(layout, "layer.v1.tar+gzip", file.read_bytes()) for file in files
    ]
    config = _add_blob(
        layout, "config.v1+json", json.dumps(_config(release, files)).encode()
    )
    kind = "manifest.v1+json"
    manifest = _add_blob(layout, kind, _document(kind, config=config, layers=layers))
    manifest["platform"] = {"architecture": "amd64", "os": "linux"}
    manifest["annotations"] = {
        "io.containerd.image.name": f"docker.io/library/{name}",
        "org.opencontainers.image.ref.name": release.version,
    }
    (layout / "index.json").write_bytes(
        _document("index.v1+json", manifests=[manifest])
    )
    (layout / "oci-layout").write_text(json.dumps({"imageLayoutVersion": "1.0.0"}))
    # Docker's classic store reads only this.
    listing = {
        "Config": _blob_path(config),
        "RepoTags": [name],
        "Layers": [_blob_path(layer) for layer in layers],
    }
    (layout / "manifest.json").write_text(json.dumps([listing]))

    target = release.output / f"{release.tree.name}.oci.tar"
    with tarfile.open(target, "w") as tar:
        for top in sorted(layout.iterdir()):
            tar.add(top, top.name, filter=lambda entry: normalised(entry, release.time))
    return target

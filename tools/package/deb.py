"""The tree as a Debian package, under /usr. deploy/debian has its control files."""

import hashlib
import os
import pathlib
import shutil
import string

from tools.package.release import GLIBC, REPOSITORY, SUMMARY, Release, binutil, run
from tools.package.tarball import write_tar
from tools.package.tree import copy_file, files_in

_SOURCE = REPOSITORY / "deploy/debian"
_SCRIPTS = ["postinst", "prerm", "postrm"]
# dpkg keeps an operator's changes to these.
_SETTINGS = {
    "etc/sandboxd/sandboxd.toml": "deploy/systemd/sandboxd.toml",
    "etc/needrestart/conf.d/sandboxd.conf": "deploy/debian/needrestart.conf",
}


def _write_data(release: Release, data: pathlib.Path) -> None:
    shutil.copytree(release.tree, data / "usr", copy_function=os.link)
    for path, source in _SETTINGS.items():
        copy_file(REPOSITORY / source, data / path)
    copy_file(_SOURCE / "copyright", data / "usr/share/doc/sandboxd/copyright")
    # Debian's zsh looks in site-functions only under /usr/local.
    (data / "usr/share/zsh/site-functions").rename(
        data / "usr/share/zsh/vendor-completions"
    )


def _write_control(version: str, data: pathlib.Path, control: pathlib.Path) -> None:
    for name in _SCRIPTS:
        copy_file(_SOURCE / name, control / name)
    files = files_in(data)
    (control / "control").write_text(
        string.Template((_SOURCE / "control").read_text()).substitute(
            version=version,
            glibc=f"{GLIBC[0]}.{GLIBC[1]}",
            summary=SUMMARY,
            kibibytes=sum((data / path).stat().st_size // 1024 + 1 for path in files),
        )
    )
    (control / "conffiles").write_text("".join(f"/{path}\n" for path in _SETTINGS))
    with (control / "md5sums").open("w") as sums:
        for path in files:
            if str(path) not in _SETTINGS:
                digest = hashlib.md5((data / path).read_bytes(), usedforsecurity=False)
                sums.write(f"{digest.hexdigest()}  {path}\n")


def make_deb(release: Release) -> pathlib.Path:
    version = f"{release.version}-{release.revision}"
    work = release.scratch / "deb"
    _write_data(release, work / "data")
    _write_control(version, work / "data", work / "control")
    members = [work / "debian-binary"]
    members[0].write_text("2.0\n")
    for name in ("control", "data"):
        members.append(work / f"{name}.tar.gz")
        write_tar(work / name, ".", members[-1], release)
    target = release.output / f"sandboxd_{version}_amd64.deb"
    run(binutil(release.toolchain, "ar"), "rcDS", target, *members)
    return target

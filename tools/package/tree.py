"""The relocatable tree that every package holds. It works under any prefix."""

import os
import pathlib
import shutil

from tools.package import elf
from tools.package.licences import write_licences
from tools.package.release import REPOSITORY, PackageError, run

_PROGRAMS = [
    "daemon/sandboxd",
    "clients/cli/sandboxctl",
    "integration_tests/conformance/sandboxd-conformance",
]
_LIBRARIES = "lib/sandboxd"
_DOCUMENTS = "share/doc/sandboxd"
_COMPLETION = "clients/cli/completion/sandboxctl"
# From the path in the tree to that in the repository.
_FILES = {
    f"{_DOCUMENTS}/LICENSE": "LICENSE",
    "lib/systemd/system/sandboxd.service": "deploy/systemd/sandboxd.service",
    "lib/systemd/system/sandboxd-sandboxes.service": "deploy/systemd/sandboxd-sandboxes.service",
    "share/sandboxd/apparmor/sandboxd": "deploy/apparmor/sandboxd",
    "share/sandboxd/systemd/add-user": "deploy/systemd/add-user",
    "share/sandboxd/systemd/sandboxd.toml": "deploy/systemd/sandboxd.toml",
    "share/bash-completion/completions/sandboxctl": f"{_COMPLETION}.bash",
    "share/fish/vendor_completions.d/sandboxctl.fish": f"{_COMPLETION}.fish",
    "share/zsh/site-functions/_sandboxctl": f"{_COMPLETION}.zsh",
}


def make_tree(built: pathlib.Path, tree: pathlib.Path, version: str) -> pathlib.Path:
    """`built` is laid out like bazel-bin. Returns the toolchain that built it."""
    programs = [built / path for path in _PROGRAMS]
    for program in programs:
        if not program.is_file():
            raise PackageError(f"{program} is missing; build it, or leave out --built")
    toolchain = elf.toolchain_of(programs[0])
    if any(elf.toolchain_of(program) != toolchain for program in programs):
        raise PackageError(
            f"different toolchains built the programs in {built}; build them again"
        )
    libraries = elf.needed_libraries(programs, toolchain)

    for folder in ("bin", _LIBRARIES):
        (tree / folder).mkdir(parents=True)
    for program in programs:
        target = tree / "bin" / program.name
        elf.copy_relocated(program, target, toolchain, f"$ORIGIN/../{_LIBRARIES}")
        target.chmod(0o755)
    for library in libraries:
        elf.copy_relocated(
            library, tree / _LIBRARIES / library.name, toolchain, "$ORIGIN"
        )
    for path, source in _FILES.items():
        copy_file(REPOSITORY / source, tree / path)
    write_licences(libraries, toolchain, tree / _DOCUMENTS)

    for name in ("sandboxd", "sandboxctl"):
        said = run(tree / "bin" / name, "--version").strip()
        if said != f"{name} {version}":
            raise PackageError(
                f"{built} holds {said}, but the version is {version}; build it again"
            )
    return toolchain


def copy_file(source: pathlib.Path, target: pathlib.Path) -> None:
    """Of the mode, it keeps only whether the file is a program."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)


def files_in(tree: pathlib.Path) -> list[pathlib.Path]:
    return sorted(path.relative_to(tree) for path in tree.rglob("*") if path.is_file())


def install_tree(tree: pathlib.Path, prefix: pathlib.Path) -> None:
    """Replaces each file by a rename, so that a daemon that runs from `prefix` keeps its own."""
    files = files_in(tree)
    for path in sorted(files, key=lambda path: path.parts[0] == "bin"):
        partial = prefix / path.with_name(f".{path.name}.part")
        copy_file(tree / path, partial)
        os.replace(partial, prefix / path)
    for library in (prefix / _LIBRARIES).glob("*.so*"):
        if library.relative_to(prefix) not in files:
            library.unlink()

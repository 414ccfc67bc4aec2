"""The command lines of `tools/dev package` and `tools/dev install`."""

import argparse
import os
import pathlib
import shutil
import sys
import tempfile
from collections.abc import Callable

from tools.package.chart import make_chart
from tools.package.deb import make_deb
from tools.package.image import make_image
from tools.package.release import REPOSITORY, PackageError, Release, read_version, run
from tools.package.tarball import make_tarball
from tools.package.tree import install_tree, make_tree
from tools.package.wheel import make_wheel


def _copy_tree(release: Release) -> pathlib.Path:
    target = release.output / release.tree.name
    shutil.copytree(release.tree, target, copy_function=os.link)
    return target


# Each writes one file or folder in `release.output`, and returns it.
_KINDS: dict[str, Callable[[Release], pathlib.Path]] = {
    "tree": _copy_tree,
    "tarball": make_tarball,
    "deb": make_deb,
    "wheel": make_wheel,
    "image": make_image,
    "chart": make_chart,
}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/dev")
    commands = parser.add_subparsers(dest="command", required=True)
    install = commands.add_parser(
        "install", description="Installs sandboxd under PREFIX."
    )
    install.add_argument("prefix", metavar="PREFIX", type=pathlib.Path)
    package = commands.add_parser(
        "package", description="Makes packages, and prints their paths."
    )
    package.add_argument(
        "kinds",
        metavar="KIND",
        nargs="*",
        choices=_KINDS,
        help=f"any of {', '.join(_KINDS)}; by default all but the tree",
    )
    package.add_argument(
        "--output",
        metavar="FOLDER",
        type=pathlib.Path,
        default=REPOSITORY / "dist",
        help="where they go; by default dist",
    )
    package.add_argument(
        "--compression",
        metavar="LEVEL",
        type=int,
        choices=range(10),
        default=6,
        help="from 0, the fastest, to 9; by default 6",
    )
    package.add_argument(
        "--revision",
        metavar="N",
        type=int,
        default=1,
        help="the revision of the .deb, for packaging a version again; by default 1",
    )
    for command in (install, package):
        command.add_argument(
            "--built",
            metavar="FOLDER",
            type=pathlib.Path,
            help="take the programs from this folder, laid out like bazel-bin, and build nothing",
        )
    arguments = parser.parse_args()
    if arguments.command == "package" and arguments.revision < 1:
        package.error("--revision must be 1 or more")
    return arguments


def _build() -> pathlib.Path:
    """Bazel shows its progress on this process's stderr."""
    status = os.spawnl(
        os.P_WAIT, REPOSITORY / "tools/dev", "tools/dev", "build", "--all"
    )
    if status != 0:
        sys.exit(125)
    return REPOSITORY / "bazel-bin"


def _source_time() -> int:
    if given := os.environ.get("SOURCE_DATE_EPOCH"):
        if not given.isdecimal():
            raise PackageError(
                f"SOURCE_DATE_EPOCH must be seconds since 1970, not {given!r}"
            )
        return int(given)
    try:
        return int(run("git", "-C", REPOSITORY, "log", "-1", "--format=%ct"))
    except (OSError, PackageError):  # The source came without git.
        return int((REPOSITORY / "base/version.h").stat().st_mtime)


def _install(arguments: argparse.Namespace) -> None:
    arguments.prefix.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sandboxd-", dir=arguments.prefix) as tree:
        make_tree(arguments.built or _build(), pathlib.Path(tree), read_version())
        install_tree(pathlib.Path(tree), arguments.prefix)
    print(
        f"tools/dev: installed sandboxd and sandboxctl in {arguments.prefix}/bin",
        file=sys.stderr,
    )


def _package(arguments: argparse.Namespace) -> None:
    """A package appears in the output folder only once it is whole."""
    version, time = read_version(), _source_time()
    arguments.output.mkdir(parents=True, exist_ok=True)
    built = arguments.built or _build()
    with tempfile.TemporaryDirectory(prefix=".sandboxd-", dir=arguments.output) as name:
        scratch = pathlib.Path(name).absolute()
        tree = scratch / f"sandboxd-{version}-linux-x86_64"
        release = Release(
            version=version,
            tree=tree,
            toolchain=make_tree(built, tree, version),
            output=scratch / "output",
            scratch=scratch,
            compression=arguments.compression,
            revision=arguments.revision,
            time=time,
        )
        release.output.mkdir()
        for kind in dict.fromkeys(
            arguments.kinds or [kind for kind in _KINDS if kind != "tree"]
        ):
            made = _KINDS[kind](release)
            target = arguments.output / made.name
            if made.is_dir() and target.exists():
                shutil.rmtree(target)
            print(made.replace(target), flush=True)


def main() -> None:
    arguments = _parse()
    os.umask(0o022)
    try:
        (_install if arguments.command == "install" else _package)(arguments)
    except (OSError, PackageError) as error:
        print(f"tools/dev: {error}", file=sys.stderr)
        sys.exit(125)


main()

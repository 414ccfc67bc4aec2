"""`tools/dev package` and `tools/dev install` themselves."""

import filecmp
import os
import pathlib
import subprocess

import pytest
from debian import package
from doc_snippets import ROOT

BUILT = pathlib.Path(os.environ["SANDBOXD_TEST_BUILT"])


def dev(*arguments):
    return subprocess.run(
        [ROOT / "tools/dev", *arguments], capture_output=True, text=True, check=False
    )


def test_the_same_programs_give_the_same_bytes(tmp_path):
    done = dev(
        "package",
        "tarball",
        "deb",
        "wheel",
        "--built",
        BUILT,
        "--compression",
        "0",
        "--output",
        tmp_path,
    )
    made = sorted(tmp_path.iterdir())
    assert (
        sorted(done.stdout.split()) == [str(path) for path in made] and len(made) == 3
    ), done.stderr
    for path in made:
        assert filecmp.cmp(path, package(path.name), shallow=False), path.name


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rpm"], "invalid choice: 'rpm'"),
        (["--revision", "0"], "--revision must be 1 or more"),
        (["--built", "/nonexistent"], "/nonexistent/daemon/sandboxd is missing"),
    ],
)
def test_bad_input_names_the_cause_and_leaves_nothing(tmp_path, arguments, cause):
    done = dev("package", "--output", tmp_path, *arguments)
    assert done.returncode != 0 and cause in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_installing_again_spares_a_running_daemon_and_other_files(installed):
    debian, _ = installed("tarball")
    prefix = debian.root / "home/tester/my tools"
    stale, other = prefix / "lib/sandboxd/libold.so.1", prefix / "bin/other"
    stale.touch()
    other.touch()
    with debian.daemon("/home/tester/my tools") as sandboxctl:
        done = dev("install", prefix, "--built", BUILT)
        assert done.returncode == 0, done.stderr
        assert debian.run(f"{sandboxctl} run -- echo alive", "tester") == "alive\n"
    assert other.exists() and not stale.exists()
    assert list(prefix.rglob(".*")) == []

"""The image of `tools/dev package`, as Docker loads and runs it."""

import os
import pathlib

import pytest

from integration_tests.engines import packages
from integration_tests.engines.packages import attempt, output, wait_for

IMAGE = f"sandboxd:{packages.VERSION}"
# What the linux backend needs to make namespaces in a container.
NESTED = [f"--security-opt={each}=unconfined" for each in ("seccomp", "systempaths")]


def docker(*argv):
    return attempt(pathlib.Path(os.environ["SANDBOXD_TEST_DOCKER"], "docker"), *argv)


@pytest.fixture(scope="module")
def container():
    assert IMAGE in output(docker("load", "--input", packages.IMAGE_ARCHIVE))
    flags = [
        "--detach",
        "--network=none",
        "--cap-drop=ALL",
        "--volume=/var/lib/sandboxd",
    ]
    name = output(docker("run", *flags, *NESTED, IMAGE)).strip()
    yield name
    print(docker("logs", name).stderr)
    output(docker("rm", "--force", "--volumes", name))


def test_with_nothing_else_it_runs_a_command_in_a_sandbox(container):
    wait_for(lambda: "serving" in docker("logs", container).stderr)

    def ctl(*argv):
        return output(docker("exec", container, "sandboxctl", *argv))

    assert "uid:65532" in ctl("whoami")
    # The image has no other program.
    said = ctl("run", "--backend", "linux", "--", "sandboxctl", "--version")
    assert said == f"sandboxctl {packages.VERSION}\n"


def test_it_has_roots_and_licences_and_no_shell(container, tmp_path):
    output(docker("export", "--output", tmp_path / "root.tar", container))
    names = output(attempt("tar", "--list", "--file", tmp_path / "root.tar")).split()
    assert {
        "etc/ssl/certs/ca-certificates.crt",
        "usr/share/doc/system/licenses/sysroot_linux-64/COPYING.LIB",
        "usr/local/share/doc/sandboxd/LICENSE",
        "usr/local/share/doc/sandboxd/THIRD-PARTY",
    } <= set(names)
    assert not [name for name in names if name.endswith("bin/sh")]


def test_as_the_first_process_it_obeys_sigterm(container):
    output(docker("stop", "--time", packages.PATIENCE, container))
    assert output(docker("wait", container)) == "0\n"

"""What holds for each way of installing."""

import hashlib
import pathlib
import re
import shlex
import subprocess
import sys

import pytest

pytestmark = pytest.mark.parametrize(
    "kind",
    [
        "tarball",
        "deb",
        "wheel",
        "install",
        pytest.param("clone", marks=pytest.mark.clone),
    ],
)

TLS_CONFIG = """
[egress]
allow_private = ["api.test:{port}"]

[egress.hosts]
"api.test" = "127.0.0.1"

[secrets.key]
file = "/tmp/key"
hosts = ["api.test:{port}"]

[registries."api.test:{port}"]
"""
FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"


@pytest.fixture
def mock_port(tmp_path):
    argv = [sys.executable, pathlib.Path(__file__).with_name("https_mock.py"), tmp_path]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as mock:
        try:
            yield int(mock.stdout.readline())
        finally:
            mock.kill()


def test_it_runs_a_command_in_a_sandbox(installed, kind):
    debian, prefix = installed(kind)
    debian.run("! command -v cc gcc bazel micromamba; touch /tmp/canary")
    script = "echo $((6 * 7)) in $(cat /proc/sys/kernel/hostname); ls /tmp"
    argv = [f"{prefix}/bin/sandboxctl", "run", "--", "sh", "-c", script]
    assert debian.run(shlex.join(argv), "tester") == "42 in sandbox\n"


def test_it_trusts_the_roots_of_the_system(installed, kind, mock_port, tmp_path):
    """The proxy uses OpenSSL itself, and a pull uses libcurl."""
    debian, prefix = installed(kind)
    debian.write("/tmp/key", "made-up-key")
    host = f"api.test:{mock_port}"

    def call_and_pull():
        with debian.daemon(prefix, TLS_CONFIG.format(port=mock_port)) as sandboxctl:
            call = f"run --secret key --allow {host} -- python3 -c '{FETCH}' https://{host}/"
            return [
                debian.attempt(f"{sandboxctl} {command}", "tester")
                for command in (call, f"image pull {host}/absent")
            ]

    call, pull = call_and_pull()
    assert call.returncode == 1 and "502" in call.stderr, call
    assert "certificate" in pull.stderr

    # This is what update-ca-certificates does, in a hundredth of its time.
    with (debian.root / "etc/ssl/certs/ca-certificates.crt").open("a") as roots:
        roots.write((tmp_path / "mock.crt").read_text())
    call, pull = call_and_pull()
    assert call.stdout.strip() == hashlib.sha256(b"Bearer made-up-key").hexdigest(), (
        call
    )
    assert "has no such image" in pull.stderr


def test_only_glibc_comes_from_outside(installed, kind):
    """Also when LD_LIBRARY_PATH offers the system's OpenSSL and libstdc++."""
    debian, prefix = installed(kind)
    glibc = {
        pathlib.Path(path).name for path in debian.run("dpkg --listfiles libc6").split()
    }
    for program in ("sandboxd", "sandboxctl", "sandboxd-conformance"):
        ldd = f"LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu ldd '{prefix}/bin/{program}'"
        loaded = dict(re.findall(r"(\S+) => (.*)", debian.run(ldd)))
        outside = {
            name for name, path in loaded.items() if "/../lib/sandboxd/" not in path
        }
        assert "libstdc++.so.6" in loaded and "libc.so.6" in outside
        assert outside <= glibc


def test_no_file_names_the_toolchain(installed, kind):
    debian, prefix = installed(kind)
    search = f"cd '{prefix}'; grep -rlF /sandboxd/build- bin/sandbox* lib/sandboxd share/doc/sandboxd"
    done = debian.attempt(search)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "")


def test_it_carries_the_licences(installed, kind):
    debian, prefix = installed(kind)
    folder = f"'{prefix}/share/doc/sandboxd'"
    listed = dict(
        re.findall(
            r"(\S+) \S+\n  Licence: (.*)", debian.run(f"cat {folder}/THIRD-PARTY")
        )
    )
    texts = debian.run(
        f"find {folder}/licenses -type f -size +0 -printf '%P\\n'"
    ).split()
    assert {"libgrpc", "openssl", "libstdcxx", "libboost-headers"} <= set(listed)
    assert {text.split("/")[0] for text in texts} == set(listed) - {"libsqlite"}
    assert "Apache License" in debian.run(f"cat {folder}/LICENSE")


def test_it_runs_the_conformance_program(installed, kind):
    debian, prefix = installed(kind)
    with debian.daemon(prefix) as sandboxctl:
        command = f"{sandboxctl} conformance --backend linux --filter 'ArgumentsArrive'"
        assert re.search(r"\b[1-9]\d* passed, 0 failed", debian.run(command, "tester"))

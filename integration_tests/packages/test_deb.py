"""The maintainer scripts, where systemd does not run. systemd/job tests them where it does."""

import os
import pathlib
import subprocess

import pytest
from debian import install_deb
from doc_snippets import ROOT

PROFILE = "/etc/apparmor.d/sandboxd"


def test_the_files_match_their_sums_and_are_roots(installed):
    debian, _ = installed("deb")
    debian.run("cd /; md5sum --quiet --check /var/lib/dpkg/info/sandboxd.md5sums")
    odd = (
        "-maxdepth 0 -not -type l ( -not -user root -o -perm /022 -o -not -perm -004 )"
    )
    assert debian.run(f"set -f; find $(dpkg -L sandboxd) $(echo '{odd}')") == ""


def test_its_user_has_a_root_in_sandboxes(installed):
    debian, prefix = installed("deb")
    with debian.daemon(prefix, user="sandboxd") as sandboxctl:
        run = f"{sandboxctl} run --user root -- sh -c 'touch f; chown 7:8 f; stat -c %u:%g f'"
        assert debian.run(run, "sandboxd") == "7:8\n"


def add_user(debian, subuid, subgid=""):
    debian.write("/tmp/add-user", (ROOT / "deploy/systemd/add-user").read_text())
    debian.write("/etc/subuid", subuid)
    debian.write("/etc/subgid", subgid)
    return debian.attempt(
        "sh add-user && sh add-user && grep -h ^sandboxd: /etc/sub{u,g}id"
    )


@pytest.mark.parametrize(
    ("subuid", "subgid", "ranges"),
    [
        ("root:1000000:1000000000\n", "", ["1073741824:67108864"] * 2),
        (
            "# A note\n\nb:1100000000:5\r\n",
            "a:1073741824:10",
            ["1100000005:67108864"] * 2,
        ),
        ("a:1073741824:10", "b:1073741834:10\n", ["1073741844:67108864"] * 2),
        ("sandboxd:200000:65536\n", "", ["200000:65536", "1073741824:67108864"]),
    ],
)
def test_subordinate_ids_overlap_nobodys(new_debian, subuid, subgid, ranges):
    done = add_user(new_debian(), subuid, subgid)
    assert done.stdout.split() == [f"sandboxd:{each}" for each in ranges], done.stderr


def test_it_says_when_no_ids_are_free(new_debian):
    done = add_user(new_debian(), "greedy:100000:4000000000\n")
    assert done.returncode == 1 and "found no 67108864 free ids" in done.stderr


def test_an_old_apparmor_gets_no_profile(installed):
    debian, _ = installed("deb")
    debian.run(f"test ! -L {PROFILE} && test ! -e {PROFILE}")


def test_a_new_apparmor_gets_the_profile_until_the_package_goes(new_debian):
    debian = new_debian()
    debian.run("mkdir -p /etc/apparmor.d/abi; touch /etc/apparmor.d/abi/4.0")
    install_deb(debian)
    assert (
        debian.run(f"cat {PROFILE}") == (ROOT / "deploy/apparmor/sandboxd").read_text()
    )
    debian.run("dpkg --purge sandboxd")
    assert debian.run("find /etc /usr -xdev -name '*sandbox[dc]*'") == ""


def test_apparmor_4_compiles_the_profile():
    """It is not loaded: that would change this machine's kernel."""
    root = pathlib.Path(os.environ["SANDBOXD_TEST_APPARMOR"])
    libraries, base = root / "usr/lib/x86_64-linux-gnu", root / "etc/apparmor.d"

    def parse(flag):
        argv = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
        argv += [
            root / "usr/sbin/apparmor_parser",
            "--config-file=/dev/null",
            f"--base={base}",
        ]
        argv += [
            "--skip-kernel-load",
            "--skip-cache",
            f"--kernel-features={base}/abi/4.0",
        ]
        argv += [
            "--warn=rule-not-enforced",
            "--Werror",
            flag,
            ROOT / "deploy/apparmor/sandboxd",
        ]
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE).stdout

    assert b"userns," in parse("--debug")
    assert b"sandboxd\0" in parse("--stdout")

"""A minimal Debian 12 that shows nothing of this machine's files, and the packages in it."""

import contextlib
import os
import pathlib
import shlex
import subprocess

PACKAGES = pathlib.Path(os.environ["SANDBOXD_TEST_PACKAGES"])
PATIENCE = 60 * int(os.environ["SANDBOXD_TEST_TIME_FACTOR"])

# Not chroot, under which the kernel allows no user namespace.
ENTER = 'cd "$1" && shift && pivot_root . mnt && umount --lazy /mnt && exec "$@"'


def package(pattern):
    (path,) = PACKAGES.glob(pattern)
    return path


def mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)


class Debian:
    """Its changes lie in `folder`. The packages are in /srv, and `tester` is a plain user."""

    def __init__(self, folder):
        self.root = folder / "root"
        for name in ("root", "upper", "work", "home", "tmp"):
            (folder / name).mkdir()
        lower = os.environ["SANDBOXD_TEST_DEBIAN"]
        layers = f"lowerdir={lower},upperdir={folder}/upper,workdir={folder}/work"
        mount("-t", "overlay", "-o", layers, "debian", self.root)
        (folder / "tmp").chmod(0o1777)
        # Workspaces cannot lie on an overlay.
        for name in ("home", "tmp"):
            mount("--bind", folder / name, self.root / name)
        for name in ("dev", "proc", "sys"):
            mount("--rbind", f"/{name}", self.root / name)
        mount("--bind", "-o", "ro", PACKAGES, self.root / "srv")
        mount(
            "--bind",
            "-o",
            "ro",
            os.environ["SANDBOXD_TEST_WHEELS"],
            self.root / "media",
        )
        self.run("useradd --create-home tester")

    def close(self):
        subprocess.run(["umount", "--lazy", self.root], check=True)

    def argv(self, script, user):
        variables = ["PATH=/usr/local/bin:/usr/sbin:/usr/bin", f"HOME=/home/{user}"]
        return [
            *["unshare", "--mount", "sh", "-c", ENTER, "sh", self.root],
            *[
                "setpriv",
                "--reuid",
                user,
                "--regid",
                user,
                "--init-groups",
                "env",
                "-i",
            ],
            *[*variables, "bash", "-euo", "pipefail", "-c", f"cd /tmp\n{script}"],
        ]

    def attempt(self, script, user="root"):
        return subprocess.run(
            self.argv(script, user),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )

    def run(self, script, user="root"):
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def write(self, path, text):
        (self.root / path.lstrip("/")).write_text(text)

    @contextlib.contextmanager
    def daemon(self, prefix, config="", user="tester"):
        """Runs the daemon of `prefix`, and yields the start of a command line for its sandboxctl."""
        self.write("/tmp/daemon.toml", config)
        programs = shlex.quote(f"{prefix}/bin")
        flags = f"--state-dir /tmp/{user} --listen unix:/tmp/{user}/socket --config daemon.toml"
        with subprocess.Popen(
            self.argv(
                f"exec {programs}/sandboxd --ephemeral --ready-fd 1 {flags}", user
            ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as daemon:
            assert daemon.stdout.readline() == b"ready\n"
            yield f"{programs}/sandboxctl --address unix:/tmp/{user}/socket"


def install_tarball(debian):
    """Elsewhere than it was unpacked, and at a path that needs quotes."""
    unpack = f"cd; tar xf /srv/{package('*.tar.gz').name}; mv sandboxd-* 'my tools'"
    debian.run(unpack, "tester")
    return "/home/tester/my tools"


def install_deb(debian):
    debian.run(f"apt-get install --yes /srv/{package('*.deb').name}")
    return "/usr"


def pip(python):
    return f"{python} $(echo /media/pip-*.whl)/pip --no-cache-dir --disable-pip-version-check"


PIP_INSTALL = "install --no-compile --no-index --find-links /media /srv/*.whl"


def install_wheel(debian):
    venv = "/home/tester/venv"
    debian.run(f"python3 -m venv --without-pip {venv}", "tester")
    debian.run(f"{pip(f'{venv}/bin/python')} {PIP_INSTALL}", "tester")
    return venv


# Each installs one kind, and returns its prefix. `tools/dev install` has made the last two.
INSTALLERS = {
    "tarball": install_tarball,
    "deb": install_deb,
    "wheel": install_wheel,
    "install": lambda debian: "/srv/install",
    "clone": lambda debian: "/srv/clone",
}

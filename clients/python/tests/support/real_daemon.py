"""A real sandboxd that a test starts, kills and restarts."""

import os
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import sandboxd

PATIENCE = 120


class Daemon:
    """Serves on `address` inside its `with` block, whose end deletes every sandbox and the state.

    `config` is TOML. With `tcp`, it also listens on a free port of loopback, and needs `[tls]`.
    """

    def __init__(self, config="", *, tcp=False):
        # Not pytest's folders: a socket's path must be short, and sandboxes' users must get in.
        self.folder = Path(tempfile.mkdtemp(prefix="sandboxd-test-", dir="/var/tmp"))
        self.folder.chmod(0o755)
        self.address = f"unix:{self.folder}/socket"
        listen = [self.address, "127.0.0.1:0"] if tcp else [self.address]
        (self.folder / "config.toml").write_text(f"listen = {listen}\n{config}")
        self.process = None

    def spawn(self, argv, **options):
        return subprocess.Popen(argv, **options)

    def launch(self):
        """Returns a file that gives a line once it serves, or ends if it does not."""
        reader, writer = os.pipe()
        argv = ["sandboxd", "--config", self.folder / "config.toml", "--ready-fd", str(writer)]
        argv += ["--state-dir", self.folder / "state"]
        with open(writer, "wb"), open(self.folder / "log", "ab") as log:
            self.process = self.spawn(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[writer]
            )
        return open(reader, "rb", 0)

    def start(self):
        """Returns once it serves, with the state and the socket that it had before."""
        with self.launch() as ready:
            if not select.select([ready], [], [], PATIENCE)[0]:
                self.kill()
            if self.process.poll() is not None or not ready.read(16):
                self.process.wait()
                raise RuntimeError(f"sandboxd did not start:\n{self.log()}")

    def kill(self):
        """Sends SIGKILL. Sandboxes and their commands go on."""
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def client(self, **options):
        return sandboxd.Client(self.address, **{"token": "", **options})

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        return self

    def __exit__(self, *details):
        try:
            if self.process.poll() is not None:
                self.start()
            with self.client() as client:
                for box in list(client.list(include_ended=True)):
                    box.delete()
        finally:
            self.process.terminate()
            self.process.wait(PATIENCE)
            shutil.rmtree(self.folder, ignore_errors=True)


def eventually(condition):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value

"""A sandboxd for this process alone."""

from __future__ import annotations

import atexit
import contextlib
import importlib.metadata
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading

from sandboxd import errors
from sandboxd._address import MAX_SOCKET_PATH_BYTES

_START_SECONDS = 60
_STOP_SECONDS = 120
_LOG_TAIL_BYTES = 4096


class PrivateDaemon:
    """It deletes its sandboxes and its state when it is stopped, or this process ends in any way."""

    def __init__(self, launcher: list[str], flags: list[str]) -> None:
        self._state = _make_state_folder()
        self.address = f"unix:{self._state}/sandboxd.sock"
        # The daemon exits at the end of its input, which only this process holds.
        input_end, self._lifeline = os.pipe()
        _running.add(self)
        try:
            self._launch(launcher, flags, input_end)
        except BaseException:
            self.let_go()
            shutil.rmtree(self._state, ignore_errors=True)
            raise
        finally:
            os.close(input_end)

    @classmethod
    def start(cls, *flags: str) -> PrivateDaemon:
        program = (
            _carried_daemon()
            or shutil.which("sandboxd")
            or shutil.which("sandboxd", path=os.path.dirname(sys.executable))
        )
        if not program:
            raise errors.DaemonUnreachableError(
                "no daemon is running, and there is no `sandboxd` on PATH to start; install it, "
                "or name a running daemon in SANDBOXD_ADDRESS"
            )
        if scope := _delegated_scope():
            with contextlib.suppress(errors.InternalError):
                return cls([*scope, program], list(flags))
        return cls([program], list(flags))

    def is_running(self) -> bool:
        return self in _running and self._process.poll() is None

    def stop(self) -> None:
        """Waits until it has cleaned up."""
        if self in _running:
            self.let_go()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)

    def let_go(self) -> None:
        _running.remove(self)
        os.close(self._lifeline)

    def _launch(self, launcher: list[str], flags: list[str], input_end: int) -> None:
        ready, ready_end = os.pipe()
        with open(ready, "rb", 0) as answer, tempfile.TemporaryFile() as log:
            argv = [*launcher, "--ephemeral", "--state-dir", self._state, "--listen", self.address]
            argv += ["--ready-fd", str(ready_end), "--log-level", "error", *flags]
            try:
                self._process = subprocess.Popen(
                    argv,
                    stdin=input_end,
                    stdout=log,
                    stderr=log,
                    pass_fds=[ready_end],
                    # The token is meant for another daemon.
                    env={key: text for key, text in os.environ.items() if key != "SANDBOXD_TOKEN"},
                    start_new_session=True,  # Keeps a terminal's Ctrl-C from it.
                )
            except OSError as error:
                raise errors.InternalError(f"the private daemon did not start: {error}") from None
            finally:
                os.close(ready_end)
            with selectors.DefaultSelector() as selector:
                selector.register(answer, selectors.EVENT_READ)
                answered = selector.select(_START_SECONDS)
            if answered and answer.read(16):
                return
            with contextlib.suppress(subprocess.TimeoutExpired):  # It is about to say why.
                self._process.wait(_STOP_SECONDS if answered else 0)
            self._process.kill()
            self._process.wait()
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            tail = log.read().decode(errors="replace").strip()
            raise errors.InternalError(f"the private daemon did not start: {tail}")


def shared_address() -> str:
    """Starts the one daemon that all clients of this process share, unless it runs."""
    global _shared
    with _lock:
        if _shared is None or not _shared.is_running():
            _shared = PrivateDaemon.start()
        return _shared.address


def started_address() -> str | None:
    return _shared.address if _shared and _shared.is_running() else None


def _carried_daemon() -> str | None:
    """The one that came in the same wheel, and so has this client's version."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("sandboxd") or []:
            if file.parts[-2:] == ("bin", "sandboxd"):
                return shutil.which(os.path.normpath(str(file.locate())))
    return None


def _delegated_scope() -> list[str]:
    """Runs a program in a cgroup that it may divide, without which cgroup v2 gives no limits."""
    program = shutil.which("systemd-run")
    signs = ("/run/systemd/system", "/sys/fs/cgroup/cgroup.controllers")
    if not program or not all(map(os.path.exists, signs)):
        return []
    whose = ["--user"] if os.geteuid() != 0 else []
    flags = ["--scope", "--quiet", "--collect", "--no-ask-password", "-p", "Delegate=yes"]
    return [program, *whose, *flags, "--"]


def _suits_workspaces(folder: str) -> bool:
    """Workspaces must hold programs, owners and more than fits in memory."""
    try:
        device = os.stat(folder).st_dev
        with open("/proc/self/mountinfo", errors="replace") as mounts:
            number = f"{os.major(device)}:{os.minor(device)}"
            kinds = {
                line.split(" - ")[1].split()[0] for line in mounts if line.split()[2] == number
            }
        runs_programs = not os.statvfs(folder).f_flag & os.ST_NOEXEC
    except OSError:
        return False
    return runs_programs and not kinds & {"tmpfs", "ramfs", "nfs", "nfs4"}


def _make_state_folder() -> str:
    home = os.environ.get("HOME")
    places = [os.environ.get("XDG_CACHE_HOME", ""), os.environ.get("XDG_STATE_HOME", "")]
    places += [f"{home}/.cache", f"{home}/.local/state"] if home else []
    places += [os.environ.get("TMPDIR", ""), "/var/tmp", "/tmp"]
    for place in sorted(places, key=_suits_workspaces, reverse=True):
        socket = os.fsencode(f"{place}/sandboxd-private-XXXXXXXX/sandboxd.sock")
        if place.startswith("/") and len(socket) <= MAX_SOCKET_PATH_BYTES:
            with contextlib.suppress(OSError):
                return tempfile.mkdtemp(prefix="sandboxd-private-", dir=place)
    raise errors.FailedPreconditionError(
        "found no folder for a private daemon's state; set XDG_CACHE_HOME to a short path that "
        "this user can write"
    )


def _stop_all() -> None:
    for daemon in list(_running):
        daemon.stop()


def _let_go_in_child() -> None:
    """A fork must neither keep its parent's daemons alive nor stop them."""
    global _lock
    _lock = threading.Lock()
    for daemon in list(_running):
        daemon.let_go()


_lock = threading.Lock()
_shared: PrivateDaemon | None = None
_running: set[PrivateDaemon] = set()
atexit.register(_stop_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)

"""The first process of a box. It builds the box's view, and then does there what `Box` asks.

The system's Python runs this file alone, as root, in new mount, pid, IPC and network namespaces.
That network becomes the box's outside: the box itself moves on to another, with a user namespace.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import pwd
import select
import shutil
import signal
import socket
import subprocess
import sys
import termios
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]

LIBC = ctypes.CDLL(None, use_errno=True)
READ_ONLY, REMOUNT, BIND, DETACH = 1, 32, 4096, 2
NEW_MOUNT_UTS_USER_NETWORK = 0x00020000 | 0x04000000 | 0x10000000 | 0x40000000
SYS_PIVOT_ROOT = 155
IP_FREEBIND = 15
CLOSE_ON_EXEC = 1


def send(link: socket.socket, message: Message, descriptors: list[int]) -> None:
    """Sends a message of any size, as a file in memory, and closes the descriptors."""
    with open(LIBC.memfd_create(b"message", CLOSE_ON_EXEC), "w+") as file:
        json.dump(message, file)
        file.seek(0)
        socket.send_fds(link, [b"."], [file.fileno(), *descriptors])
    for descriptor in descriptors:
        os.close(descriptor)


def receive(link: socket.socket) -> tuple[Message, list[int]]:
    descriptors = socket.recv_fds(link, 1, 32)[1]
    if not descriptors:
        raise ConnectionResetError("the box has ended")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    with open(descriptors[0]) as file:
        return json.load(file), descriptors[1:]


def check(result: int, action: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{action}: {os.strerror(ctypes.get_errno())}")


def mount(source: str, target: str, kind: str = "", flags: int = 0, data: str = "") -> None:
    flags_word = ctypes.c_ulong(flags)
    result = LIBC.mount(source.encode(), target.encode(), kind.encode(), flags_word, data.encode())
    check(result, f"mount {source} on {target}")


def enter_root(root: str, binds: list[tuple[str, str, bool]]) -> None:
    mount(root, root, flags=BIND)
    for source, target, read_only in binds:
        os.makedirs(root + target, exist_ok=True)
        mount(source, root + target, flags=BIND)
        if read_only:
            mount("", root + target, flags=REMOUNT | BIND | READ_ONLY)
    os.chdir(root)
    mount("proc", "proc", "proc")
    mount("dev", "dev", "tmpfs", data="mode=755")
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        os.close(os.open(f"dev/{name}", os.O_CREAT))
        mount(f"/dev/{name}", f"dev/{name}", flags=BIND)
    for name, kind, data in (("pts", "devpts", "ptmxmode=666"), ("shm", "tmpfs", "size=64m")):
        os.mkdir(f"dev/{name}")
        mount(name, f"dev/{name}", kind, data=data)
    os.symlink("pts/ptmx", "dev/ptmx")
    os.symlink("/proc/self/fd", "dev/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"dev/{name}")
    check(LIBC.syscall(SYS_PIVOT_ROOT, b".", b"."), "pivot_root")
    check(LIBC.umount2(b".", DETACH), "detach the old root")
    os.chdir("/")


def listen_outside(address: str, port: int) -> int:
    listener = socket.socket()
    listener.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
    listener.bind((address, port))
    listener.listen()
    return listener.detach()


@contextlib.contextmanager
def acting_as(user: str) -> Iterator[None]:
    account = pwd.getpwnam(user)
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def spawn(request: Message) -> tuple[Message, list[int]]:
    account = pwd.getpwnam(request["user"])
    terminal = request["terminal"]
    # The user owns the streams, and so may open /dev/stdout.
    with acting_as(request["user"]):
        if terminal:
            master, slave = os.openpty()
            termios.tcsetwinsize(master, terminal)
            ours, theirs = [os.dup(master), master], [slave, os.dup(slave), os.dup(slave)]
        else:
            pipes = [os.pipe()[::-1], os.pipe(), os.pipe()]
            ours, theirs = [pipe[0] for pipe in pipes], [pipe[1] for pipe in pipes]
    try:
        process = subprocess.Popen(
            request["argv"],
            cwd=request["cwd"] or account.pw_dir,
            env={"HOME": account.pw_dir, "USER": account.pw_name, **request["env"]},
            stdin=theirs[0],
            stdout=theirs[1],
            stderr=theirs[1 if request["merge"] else 2],
            user=account.pw_uid,
            group=account.pw_gid,
            start_new_session=True,
            preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if terminal else None,  # noqa: PLW1509 (one thread)
        )
    except BaseException:
        for descriptor in ours:
            os.close(descriptor)
        raise
    finally:
        for descriptor in theirs:
            os.close(descriptor)
    process.returncode = 0  # Keeps `subprocess` from reaping it.
    return {"pid": process.pid}, ours


def answer(request: Message) -> tuple[Message, list[int]]:
    name, arguments = request["call"], request.get("arguments", [])
    if name == "spawn":
        return spawn(request)
    if name == "socket":
        return {}, [socket.socket().detach()]
    with acting_as(request["user"]):
        result = getattr(shutil if name == "rmtree" else os, name)(*arguments)
    return ({}, [result]) if name == "open" else ({"result": result}, [])


def serve(link: socket.socket) -> None:
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    while True:
        ready = select.select([link.fileno(), woken], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
            with contextlib.suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    code = os.waitstatus_to_exitcode(ended[1])
                    send(link, {"ended": ended[0], "code": code}, [])
        if link.fileno() in ready:
            request = receive(link)[0]
            try:
                reply = answer(request)
            except OSError as error:
                reply = {"error": [error.errno, error.strerror, error.filename]}, []
            except (KeyError, ValueError, TypeError) as error:
                reply = {"error": [22, str(error), None]}, []
            send(link, *reply)


def main() -> None:
    link = socket.socket(fileno=int(sys.argv[1]))
    plan = receive(link)[0]
    os.umask(0o022)
    for file in plan["cgroups"]:
        with open(file, "w") as members:
            members.write("0")
    pid = int(os.readlink("/proc/self"))
    outside = [os.open("/proc/self/ns/net", os.O_RDONLY)]
    outside += [listen_outside(*site) for site in plan["sites"]]
    enter_root(plan["root"], plan["binds"])
    check(LIBC.unshare(NEW_MOUNT_UTS_USER_NETWORK), "unshare")
    send(link, {"pid": pid}, outside)
    receive(link)  # The ids are mapped.
    os.setgroups([])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    socket.sethostname("sandbox")
    send(link, {}, [])
    with contextlib.suppress(ConnectionError):
        serve(link)


if __name__ == "__main__":
    main()

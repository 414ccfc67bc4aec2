"""PID PATH [FOLDER READ_ONLY]: shows a folder of the host in a running box, or takes it away."""

import ctypes
import os
import struct
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
AT_FDCWD, AT_EMPTY_PATH, CLONE, FROM_EMPTY_PATH, MOUNT_NAMESPACE = -100, 0x1000, 1, 4, 0x20000
MS_PRIVATE = 1 << 18


def check(result: int, action: str) -> int:
    if result < 0:
        sys.exit(f"{action}: {os.strerror(ctypes.get_errno())}")
    return result


def enter(pid: str) -> None:
    check(LIBC.setns(os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY), MOUNT_NAMESPACE), "enter the box")


def mount(pid: str, path: str, folder: str, read_only: str) -> None:
    tree = check(LIBC.syscall(OPEN_TREE, AT_FDCWD, folder.encode(), CLONE), "find the prefix")
    flags = struct.pack("4Q", int(read_only), 0, MS_PRIVATE, 0)
    size = ctypes.c_size_t(len(flags))
    check(LIBC.syscall(MOUNT_SETATTR, tree, b"", AT_EMPTY_PATH, flags, size), "set the flags")
    enter(pid)
    check(LIBC.syscall(MOVE_MOUNT, tree, b"", AT_FDCWD, path.encode(), FROM_EMPTY_PATH), "mount")


def unmount(pid: str, path: str) -> None:
    enter(pid)
    check(LIBC.umount2(path.encode(), 0), "unmount")


if __name__ == "__main__":
    if sys.argv[3:]:
        mount(*sys.argv[1:])
    else:
        unmount(*sys.argv[1:])

"""What a new box has on its disk. Programs come from the host's /usr."""

import os
from pathlib import Path

from .network import GATEWAY, SITES

# A box's root is this user of the host, who has no rights there.
FIRST_ID = 1_500_000_000
USER_ID = 1000
HOST_FOLDERS = ("/usr", "/etc/alternatives", "/etc/ssl/certs")


def make_disk(root: Path, user: str, home: str, folders: list[str]) -> None:
    """Fills `root`. `home` and `folders` belong to `user`, who may be root."""
    passwd = "nobody:x:65534:65534::/nonexistent:/bin/false\n"
    group = "root:x:0:\nnogroup:x:65534:\n"
    if user == "root":
        passwd += f"root:x:0:0::{home}:/bin/bash\n"
    else:
        passwd += f"root:x:0:0::/root:/bin/bash\n{user}:x:{USER_ID}:{USER_ID}::{home}:/bin/bash\n"
        group += f"{user}:x:{USER_ID}:\n"
    for name in (".usr-local/bin", "dev", "etc", "opt", "proc", "root", "run", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    for name in (home, *folders):
        (root / name.lstrip("/")).mkdir(parents=True, exist_ok=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    hosts = "".join(f"{address} {name}\n" for name, address in SITES.items())
    for name, text in {
        "passwd": passwd,
        "group": group,
        "hosts": f"127.0.0.1 localhost sandbox\n::1 localhost\n{hosts}",
        "resolv.conf": f"nameserver {GATEWAY}\n",
    }.items():
        (root / "etc" / name).write_text(text)
    for path in (root, *root.rglob("*")):
        os.lchown(path, FIRST_ID, FIRST_ID)
    for name, mode in {".": 0o755, "root": 0o700, "tmp": 0o1777, "var/tmp": 0o1777}.items():
        (root / name).chmod(mode)
    owner = FIRST_ID if user == "root" else FIRST_ID + USER_ID
    for name in (home, *folders):
        os.chown(root / name.lstrip("/"), owner, owner)

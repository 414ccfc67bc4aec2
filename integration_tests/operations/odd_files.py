"""A snapshot chain and a volume that hold one of everything."""

from operating import sh, volume_at

# Fills the working directory with one of everything that a copy could get wrong.
FILL = r"""
import os, struct, sys

def write(path, data=b"data", mode=0o644, owner=(0, 0)):
    with open(path, "wb") as file:
        file.write(data)
    if os.getuid() == 0:
        os.chown(path, *owner)
    os.chmod(path, mode)

def access_list(user):
    entries = [(1, 7, -1), (2, 5, user), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)

os.makedirs("a/" + "deep/" * 70)
noise = os.urandom(int(sys.argv[2]))
write("a/plain", noise * ((1 << 20) // len(noise)), owner=(1234, 4321))
write("a/setuid", mode=0o4751, owner=(7, 8))
write("empty", b"")
write(b"not utf-8 \xff\n")
write(".wh.only-a-name")
os.link("a/plain", "hard")
os.symlink("/nowhere", "soft")
os.mkfifo("fifo")
os.setxattr("a/plain", "user.note", b"\0binary\xff")
os.setxattr("a", "user.empty", b"")
with open("sparse", "wb") as file:
    file.seek(4 << 20)
    file.write(b"between holes")
    file.truncate(8 << 20)
os.utime("a/plain", ns=(1, 1_234_567_891_234_567_891))
if sys.argv[1] == "volume":
    os.setxattr("a", "user.overlay.opaque", b"x")
    os.setxattr("a", "system.posix_acl_default", access_list(1000))
    os.setxattr("empty", "system.posix_acl_access", access_list(1000))
    os.chmod(".", 0o1775)
os.mkdir("sticky")
os.chmod("sticky", 0o3555)
"""

# The releases' fixtures hold what this printed, so its form must stay.
DESCRIBE = r"""
import hashlib, os, stat

paths = [os.path.join(top, name) for top, *lists in os.walk(".") for name in sum(lists, [])]
for path in sorted(["."] + paths):
    s = os.lstat(path)
    facts = [path, oct(s.st_mode), s.st_uid, s.st_gid]
    facts.append(s.st_rdev if stat.S_ISCHR(s.st_mode) else s.st_mtime_ns)
    if stat.S_ISLNK(s.st_mode):
        facts.append(os.readlink(path))
    else:
        facts += [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))]
    if stat.S_ISREG(s.st_mode):
        digest = hashlib.sha256(open(path, "rb").read()).hexdigest()
        facts += [s.st_nlink, digest, "sparse" * (s.st_blocks * 512 < s.st_size / 2)]
    print(ascii(facts))
"""


def python(box, script, *arguments, **options):
    result = box.run(["python3", "-c", script, *arguments], **options)
    assert result.ok, result.stderr_text
    return result.stdout_text.splitlines()


def fill_volume(client, user="root", random_bytes=1 << 20):
    client.volumes.create("data")
    with client.create(mounts=[volume_at("/data", "data")], user=user) as box:
        python(box, FILL, "volume", str(random_bytes), cwd="/data")


def seen_in_volume(client, user="root"):
    with client.create(mounts=[volume_at("/data", "data")], user=user) as box:
        return python(box, DESCRIBE, cwd="/data")


def furnish(client, random_bytes=1 << 20):
    """Makes the snapshot `top` and the volume `data`, and says what is in them."""
    fill_volume(client, random_bytes=random_bytes)
    with client.create(user="root") as box:
        sh(box, "mkdir -p files gone replaced; touch gone/x replaced/old removed")
        python(box, FILL, "snapshot", str(random_bytes), cwd="files")
        box.snapshot("base")
    with client.create(snapshot="base") as fork:
        sh(fork, "rm -r gone replaced removed; mkdir replaced; touch replaced/new")
        fork.snapshot("top")
    client.snapshots.delete("base")
    return seen_from_inside(client)


def seen_from_inside(client):
    with client.create(snapshot="top") as box:
        assert sh(box, "ls . replaced") == ".:\nfiles\nreplaced\n\nreplaced:\nnew\n"
        return python(box, DESCRIBE, cwd="files"), seen_in_volume(client)

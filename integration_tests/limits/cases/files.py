"""Files in a sandbox."""

import io
import tarfile

from sandboxd import v1
from table import case, refuses

from .sizes import shares

CHANGE_BYTES = 48


@refuses("A path", "too long")
def _(rig, size):
    box = rig.create()
    path = ("/workspace" + "/node_modules/a" * size)[: size - 1] + "z"
    rig.call("WriteFile", sandbox_id=box, path=path, data=b"deep", finish=True)
    assert rig.run(box, argv=["cat", path]) == b"deep"
    packed = b"".join(
        part.data for part in rig.call("ReadTree", sandbox_id=box, path=".")
    )
    with tarfile.open(fileobj=io.BytesIO(packed)) as tree:
        assert tree.extractfile(path.removeprefix("/workspace/")).read() == b"deep"
    rig.call("Remove", sandbox_id=box, path="node_modules", recursive=True)


@refuses("Links that one path passes through", "symbolic links")
def _(rig, count):
    box = rig.create()
    rig.sh(box, f"touch 0; for i in $(seq {count}); do ln -s $((i - 1)) $i; done")
    rig.call("WriteFile", sandbox_id=box, path=str(count), data=b"far", finish=True)
    assert rig.sh(box, "cat 0") == b"far"


@case("Entries in a page of a directory")
def _(rig, row):
    box = rig.create()
    for script, has_more in (
        (f"seq {row.value} | xargs touch", False),
        ("touch extra", True),
    ):
        rig.sh(box, script)
        page = rig.call(
            "ListDirectory", sandbox_id=box, path=".", page_size=row.value + 1
        )
        assert (len(page.entries), bool(page.next_page_token)) == (row.value, has_more)


@refuses("Patterns that a tree excludes", "exclude")
def _(rig, count):
    box = rig.create()
    rig.sh(box, f"touch kept.c left.{count - 1}")
    parts = rig.call(
        "ReadTree", sandbox_id=box, path=".", exclude=[f"*.{i}" for i in range(count)]
    )
    packed = b"".join(part.data for part in parts)
    assert b"kept.c" in packed and b"left." not in packed


@case(
    "The paths of changes that wait for a watch's reader, each counting 48 bytes more"
)
def _(rig, row):
    def overflows(total):
        # A directory that is moved in brings all its changes at once.
        costs = shares(total - CHANGE_BYTES - len("d"), 256)
        names = [
            str(i).ljust(cost - CHANGE_BYTES - len("d/"), "n")
            for i, cost in enumerate(costs)
        ]
        box = rig.create()
        rig.run(
            box, shell="mkdir d seen; cd d; xargs touch", stdin=" ".join(names).encode()
        )
        watch = rig.begin("WatchFiles", sandbox_id=box, path="seen", recursive=True)
        next(watch)
        rig.sh(box, "mv d seen")
        types = []
        while len(types) <= len(names):
            types += [change.type for change in next(watch).changes]
        watch.cancel()
        return v1.CHANGE_TYPE_OVERFLOW in types

    assert not overflows(row.value)
    assert overflows(row.value + 1)

"""Images, snapshots and volumes."""

import gzip
import hashlib
import itertools
import json
import queue
import tarfile

import grpc
import pytest
from real_daemon import eventually
from rig import outcome, request_of
from sandboxd import v1
from table import Refused, case, refuses

from .sizes import nested, of_size

MIB = 1 << 20


def entry(name, data=b""):
    header = tarfile.TarInfo(name)
    header.size = len(data)
    return header.tobuf() + data + bytes(-len(data) % tarfile.BLOCKSIZE)


END = bytes(2 * tarfile.BLOCKSIZE)
LAYER = entry("a", b"one") + END


def config_of(layers=(LAYER,), **more):
    digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers]
    rootfs = {"type": "layers", "diff_ids": digests}
    return json.dumps(
        {"architecture": "amd64", "os": "linux", "rootfs": rootfs, **more}
    ).encode()


def saved(layers=(LAYER,), config=None, members=0):
    """What `docker save` would write, with empty files to make up `members`."""
    files = {f"{index}.tar": layer for index, layer in enumerate(layers)}
    manifest = json.dumps([{"Config": "config.json", "Layers": list(files)}]).encode()
    files |= {"config.json": config or config_of(layers), "manifest.json": manifest}
    files |= {f"empty{index}": b"" for index in range(members - len(files))}
    return b"".join(entry(name, data) for name, data in files.items()) + END


def load(rig, archive, reference="made:1"):
    requests = [request_of("ImportImage", reference=reference)]
    for start in range(0, len(archive), MIB):
        requests.append(request_of("ImportImage", data=archive[start : start + MIB]))
    rig.call("ImportImage", [*requests, request_of("ImportImage", finish=True)])
    return reference


@case("An image's archive, or its files once unpacked")
def _(rig, row):
    archive = saved([entry("a", bytes(MIB)) + END], members=100)
    with rig.another(f"{row.key} = {len(archive)}") as other:
        load(other, archive)
        with row.refusal(row.key):
            load(other, archive + b"\0")
        swelling = entry("a", bytes(2 * MIB)) + END
        with row.refusal(row.key):
            load(other, saved([gzip.compress(swelling)], config_of([swelling])))


@refuses("Layers of an image", "layers")
def _(rig, count):
    image = load(rig, saved([entry(f"d/{i}") + END for i in range(count)]))
    box = rig.create(image=image)
    assert len(rig.call("ListDirectory", sandbox_id=box, path="/d").entries) == count


@refuses("Entries of a layer", "entries")
def _(rig, count):
    # Devices are counted, and then left out. Joined, compressed pieces read as one.
    device = tarfile.TarInfo("null")
    device.type = tarfile.CHRTYPE
    pieces = [device.tobuf() * 1000] * (count // 1000) + [
        device.tobuf() * (count % 1000) + END
    ]
    packed = {piece: gzip.compress(piece) for piece in set(pieces)}
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest.hexdigest()}"]}
    load(
        rig,
        saved([b"".join(packed[piece] for piece in pieces)], config_of(rootfs=rootfs)),
    )


@refuses("Members of an image's archive", "entries")
def _(rig, count):
    load(rig, saved(members=count))


@refuses("An image's index, manifest or config", "too large")
def _(rig, size):
    load(rig, saved(config=of_size(size, lambda padding: config_of(history=padding))))


@refuses("Nesting of an image's JSON", "deep")
def _(rig, levels):
    load(rig, saved(config=config_of(history=nested(levels - 1))))


@refuses("Nesting of an image's indexes", "nested too deeply")
def _(rig, levels):
    files = {}

    def blob(data, kind):
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {
            "mediaType": f"application/vnd.oci.image.{kind}",
            "digest": f"sha256:{digest}",
            "size": len(data),
        }

    def document(**members):
        return json.dumps({"schemaVersion": 2, **members}).encode()

    text = document(
        config=blob(config_of(), "config.v1+json"), layers=[blob(LAYER, "layer.v1.tar")]
    )
    for kind in ["manifest"] + ["index"] * (levels - 1):
        text = document(manifests=[blob(text, f"{kind}.v1+json")])
    files["index.json"] = text
    load(rig, b"".join(entry(name, data) for name, data in files.items()) + END)


@refuses("An image's variables, user and directory", "variables")
def _(rig, size):
    variables = ["A=a", of_size(size - 3, lambda padding: f"B={padding}")]
    rig.create(image=load(rig, saved(config=config_of(config={"Env": variables}))))


@refuses("The name of an image, without its registry", "a name has")
def _(rig, length):
    rig.create(image=load(rig, saved(), "made/".ljust(length, "n")))


@refuses("The tag of an image", "a tag has")
def _(rig, length):
    rig.create(image=load(rig, saved(), "made:" + "t" * length))


@case("Images that a tenant is pulling or importing")
def _(rig, row):
    go = queue.SimpleQueue()

    def requests(number):
        yield request_of("ImportImage", reference=f"held:{number}", data=saved())
        go.get()
        yield request_of("ImportImage", finish=True)

    imports = [
        rig.begin("ImportImage", requests(number)) for number in range(row.value + 1)
    ]
    try:
        (refused,) = eventually(lambda: [call for call in imports if call.done()])
    finally:
        for _ in imports:
            go.put(None)
    with row.refusal("already pulling"):
        outcome(refused)
    imports.remove(refused)
    assert len({outcome(call).image.reference for call in imports}) == row.value


@case("Those of them that arrive at once")
def _(rig, row):
    go, numbers = queue.SimpleQueue(), itertools.count()

    def begin(*, held):
        def requests():
            yield request_of(
                "ImportImage", reference=f"turn:{next(numbers)}", data=saved()
            )
            if held:
                go.get()
            yield request_of("ImportImage", finish=True)

        return rig.begin("ImportImage", requests())

    def one_that_waits():
        call = begin(held=False)
        try:
            call.wait(timeout=1)
        except grpc.FutureTimeoutError:
            return call

    imports = [begin(held=True) for _ in range(row.value - 1)]
    try:
        outcome(begin(held=False))
        imports.append(begin(held=True))
        imports.append(eventually(one_that_waits))
    finally:
        for _ in range(row.value):
            go.put(None)
    assert len({outcome(call).image.reference for call in imports}) == row.value + 1


def counted(make):
    def check(rig, row):
        with rig.another(f"{row.key} = 2") as other:
            make(other, "a")
            make(other, "b")
            with row.refusal(row.key):
                make(other, "c")

    return check


case("Images of a tenant")(counted(lambda rig, name: load(rig, saved(), name)))
case("Volumes of a tenant")(
    counted(lambda rig, name: rig.call("CreateVolume", name=name))
)


@case("Snapshots of a tenant")
@counted
def _(rig, name):
    rig.call("CreateSnapshot", sandbox_id=rig.create(), name=name)


@case("One snapshot, with its image")
def _(rig, row):
    def snapshot(rig, size):
        box = rig.create()
        rig.sh(box, f"head -c {size} /dev/urandom >a")
        return rig.call("CreateSnapshot", sandbox_id=box).snapshot

    with rig.another(f"{row.key} = {snapshot(rig, MIB).size_bytes}") as other:
        snapshot(other, MIB)
        trees = other.daemon.folder / "state/backends/linux/store/trees"
        with row.refusal(row.key):
            snapshot(other, MIB + 4096)
        eventually(lambda: len(list(trees.iterdir())) == 1)


@case("A volume on `linux` or `gvisor`")
def _(rig, row):
    with rig.another(f"{row.key} = {MIB}") as other:

        def mounting(name, **options):
            other.call("CreateVolume", name=name)
            return other.create(mounts=[{"path": "/v", "volume": name, **options}])

        # A volume's own folder takes a block too.
        within = mounting("within")
        other.sh(
            within, f"head -c $(({MIB} - $(du -sB1 /v | cut -f1))) /dev/urandom >/v/a"
        )
        reader, writer = mounting("past", read_only=True), mounting("past")
        brief = mounting("brief")
        for box in (writer, brief):
            script = f"head -c {MIB} /dev/urandom >/v/a; touch /v/b"
            other.begin("Run", sandbox_id=box, command={"shell": script}).wait()
        other.call("DeleteSandbox", sandbox_id=brief)

        eventually(lambda: other.get(writer).end_reason == v1.END_REASON_DISK_PRESSURE)
        assert row.key in other.get(writer).end_message
        with pytest.raises(Refused, match="NO_SPACE.*read-only"):
            mounting("past")
        for box in (reader, mounting("past", read_only=True)):
            assert other.sh(box, "wc -c </v/a") == b"%d\n" % MIB

        def brief_is_refused():
            try:
                other.call("DeleteSandbox", sandbox_id=mounting("brief"))
            except Refused as refusal:
                return "NO_SPACE" in str(refusal)

        eventually(brief_is_refused)
        other.sh(within, "test -s /v/a")

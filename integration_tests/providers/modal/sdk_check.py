"""Drives Modal's Python SDK against the stand-in."""

from typing import Any

import modal.experimental

import modal

ALL_BYTES = bytes(range(256))
FETCH = "curl --silent one.example.test"

app = modal.App.lookup("check", create_if_missing=True)
image = modal.Image.from_registry("debian:bookworm-slim")


def create(**options: Any) -> modal.Sandbox:
    return modal.Sandbox.create(app=app, **{"image": image, "tags": {"a": "b"}, **options})


def output(sandbox: modal.Sandbox, script: str) -> str:
    return sandbox.exec("sh", "-c", script).stdout.read()


def check_commands_and_files(sandbox: modal.Sandbox) -> None:
    script = r"printf '%s\377' $A; pwd >&2; exit 3"
    done = sandbox.exec("sh", "-c", script, env={"A": "b"}, workdir="/tmp", text=False)
    assert (done.stdout.read(), done.stderr.read(), done.wait()) == (b"b\xff", b"/tmp\n", 3)
    sandbox.filesystem.write_bytes(ALL_BYTES * 4000, "/tmp/a/bytes")
    assert sandbox.filesystem.read_bytes("/tmp/a/bytes") == ALL_BYTES * 4000


def check_snapshot(sandbox: modal.Sandbox) -> None:
    snapshot = sandbox.snapshot_filesystem(ttl=None)
    fork = create(image=snapshot, block_network=True, cpu=(1, 1), memory=(256, 256))
    assert output(fork, "ls /tmp/a") == "bytes\n"
    assert output(fork, FETCH) == ""
    modal.experimental.image_delete(snapshot.object_id)


def check_policy(**options: Any) -> None:
    rest = modal.OutboundRoute.any().block()
    sandbox = create(outbound_policy=modal.OutboundPolicy(routes=[rest]), **options)
    everything = f"{FETCH} one.example.test:443 two.example.test:443"
    assert output(sandbox, everything) == ""
    one = modal.OutboundRoute.tls(domains=["one.example.test"])
    sandbox.set_outbound_policy(modal.OutboundPolicy(routes=[one, rest]))
    assert output(sandbox, everything) == "hello from one.example.test"
    sandbox.terminate()


def check_volume() -> None:
    volume = modal.Volume.from_name("shared", create_if_missing=True)
    writer, reader = create(volumes={"/v": volume}), create(volumes={"/v": volume})
    output(writer, "echo kept >/v/f")
    writer.terminate(wait=True)
    assert output(reader, "ls /v") == ""
    reader.reload_volumes()
    assert output(reader, "cat /v/f") == "kept\n"
    reader.terminate(wait=True)
    modal.Volume.objects.delete("shared")


def main() -> None:
    first = create(name="first")
    check_commands_and_files(first)
    assert output(modal.Sandbox.from_id(first.object_id), FETCH) == "hello from one.example.test"
    check_snapshot(first)
    check_policy()
    check_policy(gpu="t4")
    check_volume()
    assert output(create(gpu="t4"), "ls /dev/nvidia*") == "/dev/nvidia0\n"

    listed = list(modal.Sandbox.list(app_id=app.app_id, tags={"a": "b"}))
    assert len(listed) == 3
    for sandbox in listed:
        assert sandbox.poll() is None
        sandbox.terminate()
        assert sandbox.poll() == 137
    assert list(modal.Sandbox.list(app_id=app.app_id)) == []


main()

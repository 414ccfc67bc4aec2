"""Drives E2B's own SDK against the stand-in."""

import io

import e2b_code_interpreter
import pytest

import e2b
from e2b import Sandbox

BYTES = bytes(range(256)) * 1000
ONE, TWO = "one.example.test", "two.example.test"


def everything(paginator):
    items = []
    while paginator.has_next:
        items += paginator.next_items()
    return items


def reached(box):
    out = box.commands.run(f"curl -s {ONE} {TWO}; true").stdout
    return [site for site in (ONE, TWO) if site in out]


def check_commands(box):
    result = box.commands.run("id -un; pwd; echo $A $B >&2", envs={"B": "b"})
    assert (result.stdout, result.stderr, result.exit_code) == ("user\n/home/user\n", "a b\n", 0)
    assert box.commands.run("id -u; pwd", user="root", cwd="/tmp").stdout == "0\n/tmp\n"
    with pytest.raises(e2b.CommandExitException) as raised:
        box.commands.run("exit 3")
    assert raised.value.exit_code == 3
    with pytest.raises(e2b.InvalidArgumentException):
        box.commands.run("true", cwd="/missing")

    counter = box.commands.run("wc -c", background=True, stdin=True)
    counter.send_stdin(BYTES)
    counter.close_stdin()
    assert counter.wait().stdout == f"{len(BYTES)}\n"
    sleeper = box.commands.run("exec sleep 600", background=True)
    assert sleeper.kill()
    with pytest.raises(e2b.CommandExitException) as raised:
        sleeper.wait()
    assert raised.value.exit_code == -1
    assert not sleeper.kill()


def check_files(box):
    assert box.files.write("a/b", BYTES).path == "/home/user/a/b"
    box.files.write("/opt/c", io.BytesIO(BYTES), user="root")
    assert box.files.read("a/b", format="bytes") == BYTES
    assert box.files.read("/opt/c", format="bytes", user="root") == BYTES
    assert box.commands.run("stat -c %U a/b /opt/c").stdout == "user\nroot\n"
    with pytest.raises(e2b.FileNotFoundException):
        box.files.read("missing")


def check_network(box):
    assert reached(box) == []
    box.update_network({"allow_out": [ONE], "deny_out": [e2b.ALL_TRAFFIC]})
    assert reached(box) == [ONE]
    box.update_network({})
    assert reached(box) == [ONE, TWO]


def check_lifetime(box):
    before = box.get_info().end_at
    box.set_timeout(1200)
    assert box.get_info().end_at > before
    sleeper = box.commands.run("exec sleep 600", background=True, timeout=0)
    assert box.pause()
    assert not box.pause()
    assert box.get_info().state == "paused"
    assert not box.is_running()
    assert Sandbox.connect(box.sandbox_id).commands.kill(sleeper.pid)


def check_snapshots_and_lists(box):
    snapshot = box.create_snapshot(name="copy", mode="filesystem")
    assert everything(Sandbox.list_snapshots()) == [snapshot]
    labels = {"a b": "c&d"}
    forks = [Sandbox.create(snapshot.snapshot_id, metadata=labels) for _ in range(3)]
    assert forks[0].files.read("a/b", format="bytes") == BYTES
    query = e2b.SandboxQuery(metadata=labels, state=list(e2b.SandboxState))
    listed = everything(Sandbox.list(query, limit=100))
    assert [each.sandbox_id for each in listed] == [fork.sandbox_id for fork in reversed(forks)]
    assert all(fork.kill() for fork in forks)
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)


def check_volumes():
    volume = e2b.Volume.create("data")
    assert [each.name for each in e2b.Volume.list()] == ["data"]
    writer, reader = (Sandbox.create(volume_mounts={path: volume}) for path in ("/a", "/b"))
    writer.files.write("/a/f", BYTES)
    assert reader.files.read("/b/f", format="bytes") == BYTES
    assert writer.kill() and reader.kill()
    assert e2b.Volume.destroy(volume.volume_id)
    assert not e2b.Volume.destroy(volume.volume_id)


def check_code_contexts():
    with e2b_code_interpreter.Sandbox.create() as box:
        context = box.create_code_context(cwd="/tmp", language="python")
        code = "import os, sys\nprint(os.getuid(), os.getcwd())\nsys.stdout.write('\\xe9')\nx = 'a'"
        done = box.run_code(code, context=context)
        assert ("".join(done.logs.stdout), done.error) == ("0 /tmp\n\xe9", None), done
        done = box.run_code("display({'image/png': 'UE5H'}, raw=True)\nx", context=context)
        assert (done.results[0].png, done.text, done.execution_count) == ("UE5H", "a", 2), done
        assert box.run_code("1 / 0", context=context).error.name == "ZeroDivisionError"
        box.remove_code_context(context)
        with pytest.raises(e2b.NotFoundException):
            box.run_code("x", context=context)


def main():
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    blocked = {"deny_out": [e2b.ALL_TRAFFIC], "allow_public_traffic": False}
    box = Sandbox.create(timeout=600, envs={"A": "a"}, network=blocked)
    check_commands(box)
    check_files(box)
    check_network(box)
    check_lifetime(box)
    check_snapshots_and_lists(box)
    check_volumes()
    check_code_contexts()
    assert box.kill()
    assert not box.kill()
    with pytest.raises(e2b.SandboxNotFoundException):
        box.get_info()


main()

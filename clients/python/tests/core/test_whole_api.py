"""The descriptors say what the client must cover."""

import contextlib
import pickle
import re

import pytest
from doc_snippets import ROOT
from stand_in_daemon import METHODS, Refusal, StandIn

import sandboxd
from sandboxd import errors, v1


def ways_in(client, box, process, folder):
    files, code, ports = box.files, box.code, box.ports
    yield from (client.create, client.whoami, client.backends, client.events, client.list)
    yield lambda: client.create(manifest=sandboxd.Manifest().file("f", [b""]))
    yield from (box.renew, box.set_network, box.pause, box.resume, box.usage, box.snapshot)
    yield from (box.commands, box.delete, lambda: box.run(["a"]), lambda: box.start(["a"]))
    yield from (process.close_stdin, process.wait, process.kill, lambda: process.resize(1, 1))
    yield from (files.list, files.read_tree, files.watch, lambda: files.chmod("a", 0))
    yield from (code.create_context, code.contexts, code.interrupt, ports.previews)
    yield from (client.snapshots.list, client.volumes.list, client.images.list, client.images.prune)
    yield from (client.tenants.list, client.tokens.list, client.tokens.create, client.secrets.list)
    yield from (client.approvals.list, client.approvals.watch, client.audit.read)
    yield from (client.audit.verify, client.fake.calls, client.fake.reset)
    yield from (client.agents.list, lambda: client.agents.runs("a"))
    yield lambda: client.agents.start("a", "b", sandbox="c")
    yield from (client.agents.attach("a", "b").wait, client.agents.attach("a", "b").cancel)
    yield from (client.tenants.usage, client.operations.reload, client.operations.drain_state)
    yield from (client.operations.drain, client.operations.undrain)
    yield lambda: client.operations.backup(folder / "backup")
    yield lambda: client.secrets.put(v1.Secret(), "value")
    for arguments, methods in (
        (["a", "b"], [files.write, files.write_tree, files.move, client.agents.plan]),
        (["a"], [files.read, files.stat, files.mkdir, files.remove]),
        (["a"], [code.run, code.stream, code.delete_context]),
        (["a"], [client.snapshots.get, client.snapshots.delete]),
        (["a"], [client.volumes.create, client.volumes.delete]),
        (["a"], [client.images.pull, client.images.load, client.images.get, client.images.delete]),
        (["a"], [client.tenants.get, client.tenants.delete, client.tokens.revoke]),
        (["a"], [client.secrets.delete, client.approvals.approve]),
        (["a"], [client.fake.script, client.fake.fault, client.fake.lose]),
        ([80], [ports.connect, ports.wait, ports.expose, ports.unexpose]),
        ([v1.Tenant()], [client.tenants.create, client.tenants.update]),
    ):
        for method in methods:
            yield lambda method=method, arguments=arguments: method(*arguments)


def test_every_rpc_has_a_way_in(connect, tmp_path):
    protos = "".join(path.read_text() for path in (ROOT / "proto/sandboxd/v1").glob("*.proto"))
    assert sorted(METHODS) == sorted(re.findall(r"^  rpc (\w+)", protos, re.MULTILINE))
    with StandIn(
        Attach=lambda request: [v1.AttachResponse()],
        GetAgentRun=lambda request: v1.GetAgentRunResponse(),
        Wait=lambda request: v1.WaitResponse(exec=v1.Exec(result=v1.ExecResult())),
    ) as daemon:
        client = connect(daemon.address)
        box = client.get("sb-1")
        for call in ways_in(client, box, box.attach("e"), tmp_path):
            with contextlib.suppress(errors.UnimplementedError):
                if hasattr(answer := call(), "__next__"):
                    next(answer)
    assert {name for name, _ in daemon.calls} == set(METHODS)


def error_for(connect, refusals):
    def refuse(request):
        raise Refusal(*request.sandbox_id.split(":"), "the cause")

    with StandIn(GetSandbox=refuse) as daemon:
        client = connect(daemon.address, retry_time=0)
        for code, reason in refusals:
            with pytest.raises(sandboxd.SandboxdError) as raised:
                client.get(f"{code}:{reason}")
            yield raised.value


def test_every_reason_has_its_own_class_beneath_that_of_its_code(connect):
    table = re.findall(
        r"^\| `(\w+)` \| `(\w+)`", (ROOT / "docs/errors.md").read_text(), re.MULTILINE
    )
    reasons = [value.name[len("ERROR_REASON_") :] for value in v1.ErrorReason.DESCRIPTOR.values[1:]]
    refusals = [(dict(table)[reason], reason) for reason in reasons]
    found = list(error_for(connect, refusals))
    assert len({type(error) for error in found}) == len(reasons)
    for (code, reason), error in zip(refusals, found, strict=True):
        assert isinstance(error, getattr(errors, code.title().replace("_", "") + "Error"))
        for copy in (error, pickle.loads(pickle.dumps(error))):
            assert (copy.code, copy.reason, str(copy)) == (code, reason, "the cause")


def test_an_unknown_reason_falls_back_on_the_code(connect):
    known, other = error_for(connect, [("NOT_FOUND", "MOON_NOT_FOUND"), ("ABORTED", "LATER")])
    assert (type(known), known.reason) == (errors.NotFoundError, "MOON_NOT_FOUND")
    assert (type(other), other.code) == (sandboxd.SandboxdError, "ABORTED")


def test_an_unknown_outcome_is_no_crash(connect):
    response = v1.RunResponse(exec=v1.Exec(result=v1.ExecResult(outcome=99, exit_code=1)))
    with StandIn(Run=lambda request: response) as daemon:
        result = connect(daemon.address).get("sb-1").run(["a"])
    assert (result.outcome, result.ok) == ("unknown", False)
    assert [name for name, _ in daemon.calls] == ["GetCaller", "GetSandbox", "Run"]


def test_a_pull_reports_its_progress(connect):
    steps = [
        v1.PullImageResponse(done_bytes=1, total_bytes=2),
        v1.PullImageResponse(done_bytes=2, total_bytes=2, image=v1.Image(reference="a")),
    ]
    seen = []
    with StandIn(PullImage=lambda request: steps) as daemon:
        image = connect(daemon.address).images.pull("a", progress=lambda *at: seen.append(at))
    assert (image.reference, seen) == ("a", [(1, 2), (2, 2)])


def test_an_empty_page_is_not_the_last(connect):
    pages = {
        "": v1.ListVolumesResponse(next_page_token="2"),
        "2": v1.ListVolumesResponse(volumes=[v1.Volume(name="a")]),
    }
    with StandIn(ListVolumes=lambda request: pages[request.page_token]) as daemon:
        assert [volume.name for volume in connect(daemon.address).volumes.list()] == ["a"]


def test_a_backup_that_fails_leaves_the_old_file(connect, tmp_path):
    def cut(request):
        yield v1.CreateBackupResponse(data=b"half")
        raise Refusal("RESOURCE_EXHAUSTED", "NO_SPACE")

    (archive := tmp_path / "backup").write_text("old")
    with StandIn(CreateBackup=cut) as daemon, pytest.raises(errors.NoSpaceError):
        connect(daemon.address).operations.backup(archive)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

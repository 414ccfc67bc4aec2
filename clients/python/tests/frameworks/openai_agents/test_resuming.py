import asyncio
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Literal

import pytest
from agents import RunConfig, Runner
from agents.sandbox import (
    LocalSnapshotSpec,
    Manifest,
    RemoteSnapshotSpec,
    SandboxAgent,
    SandboxError,
    SandboxRunConfig,
)
from agents.sandbox.entries import File
from agents.sandbox.manifest import Environment, EnvValue
from agents.sandbox.session import Dependencies
from agents.sandbox.util.tar_utils import validate_tar_bytes
from agents_scripts import in_loop

import sandboxd
from sandboxd import v1
from sandboxd.integrations.openai_agents import SandboxdClient, SandboxdClientOptions

LOCAL = LocalSnapshotSpec(base_path=Path("snapshots"))
SEEDED = Manifest(entries={"seed": File(content=b"seed\n")})

CRASHING_PROGRAM = """
import asyncio, json, os
from agents.sandbox import Manifest
from agents.sandbox.entries import File
from sandboxd.integrations.openai_agents import SandboxdClient

async def main():
    client = SandboxdClient()
    session = await client.create(manifest=Manifest(entries={"seed": File(content=b"seed")}))
    await session.start()
    await session.exec("echo grown > seed; sleep 600 >/dev/null 2>&1 & echo $! > /tmp/pid")
    print(json.dumps(client.serialize_session_state(session.state)), flush=True)
    os._exit(0)

asyncio.run(main())
"""


class VaultValue(EnvValue):
    type: Literal["test-vault"] = "test-vault"

    async def resolve(self):
        return "made-up-vault-value"


def reloaded(session):
    client = SandboxdClient()
    text = json.dumps(client.serialize_session_state(session.state))
    return client.deserialize_session_state(json.loads(text))


async def said(session, command):
    return (await session.exec(command)).stdout.decode()


def archive_of(mode="w", **files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o4755
            tar.addfile(entry, io.BytesIO(content))
    return io.BytesIO(data.getvalue())


@in_loop
async def test_a_sandbox_that_outlived_its_program_is_taken_over():
    argv = [sys.executable, "-c", CRASHING_PROGRAM]
    saved = json.loads(await asyncio.to_thread(subprocess.check_output, argv))
    client = SandboxdClient()
    async with await client.resume(client.deserialize_session_state(dict(saved))) as session:
        assert session.state.sandbox_id == saved["sandbox_id"]
        assert await said(session, "kill -0 $(cat /tmp/pid) && cat seed") == "grown\n"


@pytest.mark.parametrize("drifted", [False, True])
@in_loop
async def test_a_live_workspace_is_restored_only_if_it_has_drifted(drifted):
    client = SandboxdClient()
    first = await client.create(snapshot=LOCAL, manifest=SEEDED)
    await first.start()
    await first.exec("mkfifo pipe; touch /tmp/outside")  # No snapshot holds either.
    await first.stop()
    if drifted:
        await first.exec("echo drift > seed; touch 'odd\nname'")
    async with await client.resume(reloaded(first)) as second:
        listing = await said(second, "ls /tmp/outside; ls; cat seed")
        assert listing == f"/tmp/outside\n{'' if drifted else 'pipe' + chr(10)}seed\nseed\n"
    await client.delete(first)


@in_loop
async def test_a_session_that_was_saved_before_its_start_gets_its_manifest():
    client = SandboxdClient()
    first = await client.create(manifest=SEEDED)
    async with await client.resume(reloaded(first)) as second:
        assert second.state.sandbox_id == first.state.sandbox_id
        assert await said(second, "cat seed") == "seed\n"
    await client.delete(first)


@in_loop
async def test_a_paused_sandbox_is_woken(client, needs):
    needs(v1.CAPABILITY_PAUSE)
    async with await SandboxdClient().create() as first:
        client.get(first.state.sandbox_id).pause()
        async with await SandboxdClient().resume(reloaded(first)) as second:
            assert await said(second, "echo awake") == "awake\n"


@in_loop
async def test_without_a_sandbox_or_a_snapshot_the_manifest_is_applied_again():
    async with await SandboxdClient().create(manifest=SEEDED) as first:
        await first.exec("echo grown > seed")
    async with await SandboxdClient().resume(reloaded(first)) as second:
        assert second.state.sandbox_id != first.state.sandbox_id
        assert await said(second, "cat seed") == "seed\n"


@in_loop
async def test_a_snapshot_keeps_a_real_workspace():
    entries = {"token": File(content=b"fresh\n", ephemeral=True), "seed": File(content=b"")}
    session = await SandboxdClient().create(snapshot=LOCAL, manifest=Manifest(entries=entries))
    async with session:
        await session.exec(
            "rm seed; echo stale > token; mkdir -p lib/empty; echo kept > lib/token; mkfifo pipe;"
            "echo 'echo ran' > tool; chmod 750 tool; ln tool twin; ln -s /usr/bin/python3 python;"
            "touch \"$(printf 'caf\\351')\" lib/$(printf %0200d 0); chmod 555 lib"
        )
        before = await said(session, "ls -b . lib | grep -v pipe")
    (saved,) = Path("snapshots").iterdir()
    validate_tar_bytes(saved.read_bytes())
    assert b"stale" not in saved.read_bytes()

    for again in (await SandboxdClient().resume(reloaded(session)), session):
        async with again:
            assert await said(again, "ls -b . lib") == before
            facts = "cat token lib/token; ./twin; stat -c %a tool lib; readlink python"
            assert await said(again, facts) == "fresh\nkept\nran\n750\n555\n/usr/bin/python3\n"


@in_loop
async def test_a_remote_snapshot():
    class Store(dict):
        def upload(self, name, data):
            self[name] = data.read()

        def download(self, name):
            return io.BytesIO(self[name])

        def exists(self, name):
            return name in self

    client = SandboxdClient(dependencies=Dependencies().bind_value("store", Store()))
    snapshot = RemoteSnapshotSpec(client_dependency_key="store")
    async with await client.create(snapshot=snapshot) as first:
        await first.exec("echo far > a")
    async with await client.resume(reloaded(first)) as second:
        assert await said(second, "cat a") == "far\n"


@in_loop
async def test_the_entries_of_an_archive_are_bounded(monkeypatch):
    monkeypatch.setattr("sandboxd.integrations.openai_agents._archives._MAX_ENTRIES", 2)
    async with await SandboxdClient().create() as session:
        await session.hydrate_workspace(archive_of(a=b"", b=b""))
        with pytest.raises(SandboxError, match="over 2 entries"):
            await session.hydrate_workspace(archive_of(a=b"", b=b"", c=b""))


@in_loop
async def test_archives_from_elsewhere():
    options = SandboxdClientOptions(max_archive_bytes=100_000)
    async with await SandboxdClient().create(options=options) as session:
        await session.hydrate_workspace(archive_of("w:gz", a=b"packed"))
        assert await said(session, "stat -c %a a; cat a") == "755\npacked"
        for archive, words in [
            (archive_of(**{"../tmp/out": b""}), r"\.\./tmp/out"),
            (io.BytesIO(b"not a tar"), "damaged"),
            (io.BytesIO(archive_of(b=bytes(9000)).read(5000)), "damaged"),
            (archive_of("w:gz", b=bytes(200_000)), "max_archive_bytes"),
        ]:
            with pytest.raises(SandboxError, match=words):
                await session.hydrate_workspace(archive)
        assert await said(session, "ls; ls /tmp/out") == "a\n"
        await session.exec("truncate -s 1G sparse")
        with pytest.raises(SandboxError, match="max_archive_bytes"):
            await session.persist_workspace()


@in_loop
async def test_a_failed_restore_does_not_replace_the_snapshot():
    async with await SandboxdClient().create(snapshot=LOCAL) as session:
        await session.exec("echo work > a; touch uv.lock")  # A rule forbids restoring this.
    (saved,) = Path("snapshots").iterdir()
    before = saved.read_bytes()
    sandbox = SandboxRunConfig(client=SandboxdClient(), session_state=reloaded(session))
    with pytest.raises(SandboxError, match="no-locks"):
        await Runner.run(SandboxAgent(name="agent"), "Go.", run_config=RunConfig(sandbox=sandbox))
    assert saved.read_bytes() == before


@in_loop
async def test_work_that_cannot_be_saved_can_be_rescued_until_the_lease_ends():
    session = await SandboxdClient().create(snapshot=LOCAL)
    with pytest.raises(SandboxError, match="closed"):
        async with session:
            await session.exec("echo work > closed; chmod 0 closed")
    assert not session._inner._box._connection.leases.keeps(session.state.sandbox_id)
    await session.exec("chmod 600 closed")
    await session.aclose()
    async with await SandboxdClient().resume(reloaded(session)) as second:
        assert await said(second, "cat closed") == "work\n"


@in_loop
async def test_a_state_cannot_claim_another_sandbox(box):
    async with await SandboxdClient().create() as session:
        state = reloaded(session)
    state.sandbox_id = box.id
    with pytest.raises(SandboxError, match="does not belong"):
        await SandboxdClient().resume(state)
    assert box.run(["true"]).ok


@in_loop
async def test_the_state_holds_no_credential(client, daemon):
    token = client.tokens.create().text
    manifest = Manifest(environment=Environment(value={"VAULT": VaultValue()}))
    options = SandboxdClientOptions(
        allow=["api.invalid"], secrets=["model-key"], exposed_ports=[80]
    )
    async with sandboxd.AsyncClient(daemon.address, token=token) as connection:
        agents_client = SandboxdClient(connection)
        async with await agents_client.create(manifest=manifest, options=options) as first:
            await first.resolve_exposed_port(80)
            text = json.dumps(agents_client.serialize_session_state(first.state))
        for hidden in (token, daemon.address, "made-up"):
            assert hidden not in text + repr(first.state)
        async with await agents_client.resume(reloaded(first)) as second:
            variables = await said(second, "printenv VAULT MODEL_KEY")
        assert variables == "made-up-vault-value\nsandboxd-secret-model-key\n"
        assert await connection.backends()  # It is still the caller's to close.

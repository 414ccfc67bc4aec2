import hashlib
import io
import json
import platform
import tarfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from sandboxd import errors, v1


def tar_of(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return archive.getvalue()


def test_an_image_is_loaded_and_used(client):
    layer = tar_of({"marker": b"inside"})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    index = [{"Config": "config.json", "RepoTags": ["images.test/a:1"], "Layers": ["layer.tar"]}]
    documents = {"manifest.json": index, "config.json": config}
    archive = tar_of(
        {"layer.tar": layer} | {k: json.dumps(v).encode() for k, v in documents.items()}
    )
    image = client.images.load(archive)
    assert client.images.get(image.reference).config_digest == image.config_digest
    assert [found.reference for found in client.images.list()] == ["images.test/a:1"]
    with client.create(image=image.reference) as box:
        assert box.files.read("/marker") == b"inside"
        assert client.images.prune() == []
    assert client.images.delete(image.reference)


def test_tenants_tokens_and_secrets(connect, client):
    client.tenants.create(v1.Tenant(name="acme"))
    client.tenants.update(v1.Tenant(name="acme", quota=v1.Quota(sandboxes=1)))
    assert client.tenants.get("acme").quota.sandboxes == 1
    assert [tenant.name for tenant in client.tenants.list()] == ["acme", "default"]
    token = client.tokens.create(tenant="acme", ttl=600)
    assert [found.id for found in client.tokens.list(tenant="acme")] == [token.info.id]
    member = connect(token=token.text)
    assert member.whoami().tenant == "acme"
    assert token.text not in repr(token) + repr(member)
    client.secrets.put(v1.Secret(name="key", hosts=["api.test"]), "made-up-value", tenant="acme")
    assert [secret.name for secret in member.secrets.list()] == ["key"]
    assert client.secrets.delete("key", tenant="acme")
    with pytest.raises(errors.RoleMissingError):
        member.tenants.delete("acme")
    assert client.tokens.revoke(token.info.id)
    with pytest.raises(errors.UnauthenticatedError):
        member.whoami()
    assert client.tenants.delete("acme")


def test_a_token_is_never_wider_than_asked(connect, client, box):
    limited = connect(token=client.tokens.create(sandbox=box.id).text)
    assert limited.get(box.id).run(["true"]).ok
    with pytest.raises(errors.RoleMissingError):
        limited.create()
    for options in ({"sandbox": ""}, {"roles": []}):
        with pytest.raises(errors.InvalidArgumentError):
            client.tokens.create(**options)


def test_an_approver_decides_a_held_command(connect, client):
    approvals = connect(token=client.tokens.create(roles=["approver"]).text).approvals
    with (
        client.create(policy=v1.ActionPolicy(exec_default=v1.RULE_EFFECT_ASK)) as box,
        approvals.watch(sandbox_id=box.id) as watch,
        ThreadPoolExecutor(1) as pool,
    ):
        pending = (found for found in watch if found.state == v1.APPROVAL_STATE_PENDING)
        held = pool.submit(box.run, ["echo", "allowed"])
        approvals.approve(next(pending).id)
        assert held.result().stdout == b"allowed\n"
        held = pool.submit(box.run, ["echo", "refused"])
        approvals.deny(next(pending).id, comment="not today")
        with pytest.raises(errors.ApprovalDeniedError, match="not today"):
            held.result()
        assert len(list(approvals.list(sandbox_id=box.id, include_settled=True))) == 2


def test_the_audit_trail_is_read_and_followed(client, box):
    box.files.write("first", "")
    records = client.audit.read(sandbox_id=box.id, actions=["file"], follow=True)
    assert "first" in json.dumps(next(records))
    box.files.write("second", "")
    assert any("second" in json.dumps(record) for record in records)
    records.close()
    assert list(client.audit.read(since=datetime.now(timezone.utc) + timedelta(days=1))) == []
    assert client.audit.verify().intact


def test_a_daemon_is_drained_backed_up_and_reloaded(connect, mortal, tmp_path):
    client = connect(mortal.address, retry_time=0)
    operations, archive = client.operations, tmp_path / "backup"
    assert operations.drain().draining
    assert operations.drain_state().draining
    with pytest.raises(errors.DrainingError):
        client.create()
    assert not operations.undrain().draining
    assert operations.backup(archive).size_bytes == archive.stat().st_size > 0
    assert archive.stat().st_mode & 0o777 == 0o600
    assert operations.reload() == []


def test_backends_are_described(client):
    assert [backend.name for backend in client.backends() if backend.is_default] == ["linux"]
    assert client.daemon_version()


def test_the_fake_backend_follows_its_scripts(client):
    box = client.create(backend="fake")
    fake, only = client.fake, {"sandbox_id": box.id}
    fake.script("make*", stdout="built", files={"out": "x"}, **only)
    fake.script("make*", stderr="broken", exit_code=2, times=1, **only)
    assert [box.run(["make"]).exit_code for _ in range(2)] == [2, 0]
    assert box.files.read("out") == b"x"
    fake.fault("Write*", errors.NoSpaceError, times=1, **only)
    with pytest.raises(errors.NoSpaceError):
        box.files.write("f", "")
    assert [call.subject for call in fake.calls(**only) if call.method == "Start"] == ["make"] * 2
    fake.reset(**only)
    with pytest.raises(errors.CapabilityMissingError):
        box.run(["make"])
    fake.lose(box.id)
    with pytest.raises(errors.SandboxEndedError):
        box.files.read("out")

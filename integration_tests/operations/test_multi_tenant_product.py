"""A product that gives each of its customers' conversations a sandbox, from start to end."""

import itertools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from operating import api_server, call_api, client_of, ctl, ok, sh, stop, volume_at
from real_daemon import Daemon, eventually
from sandboxd import errors, v1

KEY = v1.Secret(name="model-key", hosts=["api.invalid"])


@pytest.fixture
def product(tmp_path):
    """The model's API, the daemon, and its operator."""
    config = "[backends.host]\nenabled = true"
    with (
        api_server(tmp_path) as api,
        Daemon(api.config + config) as daemon,
        daemon.client() as operator,
    ):
        try:
            yield api, daemon, operator
        finally:
            for tenant in list(operator.tenants.list()):
                if not tenant.defined_in_config:
                    operator.tenants.delete(tenant.name)


def next_event(events, kind):
    return next(step for step in events if step.event.type == kind)


def upgrade(daemon, monkeypatch):
    """Stops it, and starts another file of the program on the same state."""
    program = Path(shutil.which("sandboxd")).resolve()
    stop(daemon)
    (daemon.folder / "bin").mkdir()
    shutil.copy(program, daemon.folder / "bin")
    monkeypatch.setenv("PATH", f"{daemon.folder}/bin:{os.environ['PATH']}")
    daemon.start()
    assert (
        os.readlink(f"/proc/{daemon.process.pid}/exe")
        == f"{daemon.folder}/bin/sandboxd"
    )


def test_a_tenant_from_its_creation_to_its_deletion(product, monkeypatch):
    api, daemon, operator = product

    # The operator sets the tenant up.
    operator.tenants.create(
        v1.Tenant(
            name="acme",
            quota=v1.Quota(sandboxes=3),
            backends=["linux"],
            minimum_tier=v1.ISOLATION_TIER_CONTAINER,
        )
    )
    token = operator.tokens.create(tenant="acme")
    operator.secrets.put(KEY, "made-up-first-key", tenant="acme")

    # The product makes a sandbox for a conversation. A retry finds the same one.
    backend = client_of(daemon, token)
    backend.volumes.create("memory")
    request = {
        "name": "chat-1",
        "request_id": "chat-1",
        "labels": {"user": "ada"},
        "secrets": [KEY.name],
        "mounts": [volume_at("/memory", "memory")],
        "network": v1.NetworkPolicy(mode=v1.NETWORK_MODE_ALLOWLIST),
    }
    box = backend.create(**request)
    assert backend.create(**request).id == box.id
    assert box.info.backend == "linux"

    # Its worker can use that sandbox, and nothing else.
    limited = backend.tokens.create(sandbox=box.id, ttl=600)
    worker = client_of(daemon, limited)
    mine = worker.get(box.id)
    mine.files.write("/memory/notes", "likes tea")
    assert sh(mine, "cat /memory/notes; echo; echo $MODEL_KEY").splitlines() == [
        "likes tea",
        "sandboxd-secret-model-key",
    ]
    other = backend.create()
    with pytest.raises(errors.SandboxNotFoundError):
        worker.get(other.id)
    with pytest.raises(errors.RoleMissingError):
        worker.create()

    # The product hears of refused egress, and opens the network once its user has approved.
    with backend.events() as events:
        assert not call_api(mine).ok
        refused = next_event(events, v1.EVENT_TYPE_EGRESS_REFUSED)
    assert (refused.event.refusal.host, refused.event.labels["user"]) == (
        "api.invalid",
        "ada",
    )
    with pytest.raises(errors.PermissionDeniedError):
        mine.set_network(allow=["api.invalid"])
    box.set_network(allow=["api.invalid"])
    assert call_api(mine).stdout == b"hello"

    # A sandbox ends while nobody watches. The cursor still leads to that, and to the reason.
    other.renew(ttl=1)
    eventually(lambda: other.refresh().end_reason)
    with backend.events(cursor=refused.cursor) as events:
        ended = next_event(events, v1.EVENT_TYPE_ENDED).event
    assert (ended.sandbox_id, ended.end_reason) == (
        other.id,
        v1.END_REASON_LEASE_EXPIRED,
    )

    # The secret is rotated and the worker's token revoked, while a command runs.
    job = mine.start(shell="echo before; cat; echo after", open_stdin=True, detach=True)
    assert next(iter(job)).data == b"before\n"
    operator.secrets.put(KEY, "made-up-second-key", tenant="acme")
    call_api(mine).check()
    assert api.seen == ["Bearer made-up-first-key", "Bearer made-up-second-key"]
    assert backend.tokens.revoke(limited.info.id)
    with pytest.raises(errors.UnauthenticatedError):
        job.wait()
    with pytest.raises(errors.UnauthenticatedError):
        mine.run(["true"])

    # After an upgrade, the same client finds the sandbox and the command.
    upgrade(daemon, monkeypatch)
    (found,) = backend.list(labels={"user": "ada"})
    (command,) = found.commands(running_only=True)
    attached = found.attach(command.id)
    attached.write("during\n")
    attached.close_stdin()
    assert attached.collect().stdout == b"before\nduring\nafter\n"
    assert call_api(found).stdout == b"hello"
    with pytest.raises(errors.UnauthenticatedError):
        mine.run(["true"])

    # The bill, the record, and the end.
    found.snapshot("kept")
    (usage,) = operator.tenants.usage(tenant="acme")
    assert (usage.backend, usage.sandboxes_created, usage.commands) == ("linux", 2, 6)
    assert usage.running_seconds >= 1
    exported = ok(ctl(daemon, "audit", "tail", "--tenant", "acme", "--all", "--json"))
    records = [json.loads(line) for line in exported.splitlines()]
    assert {record["tenant"] for record in records} == {"acme"}
    assert {record["action"] for record in records} >= {
        *(
            "tenant.create",
            "token.create",
            "secret.put",
            "sandbox.create",
            "exec",
            "file.write",
        ),
        *("egress.connect", "sandbox.network", "secret.use", "token.revoke"),
    }
    assert "made-up" not in exported
    assert operator.audit.verify().intact

    state = daemon.folder / "state"
    kept = [
        "backends/linux/store/trees/*",
        f"backends/linux/**/{box.id}",
        "secrets/acme/*",
    ]
    assert all(list(state.glob(pattern)) for pattern in kept)
    assert operator.tenants.delete("acme")
    eventually(lambda: not any(list(state.glob(pattern)) for pattern in kept))
    with pytest.raises(errors.UnauthenticatedError):
        backend.whoami()
    operator.tenants.create(v1.Tenant(name="acme"))
    with client_of(daemon, operator.tokens.create(tenant="acme")) as heir:
        lists = (
            heir.list(include_ended=True),
            heir.snapshots.list(),
            heir.volumes.list(),
        )
        assert not list(itertools.chain(*lists, heir.secrets.list()))
    for client in (backend, worker):
        client.close()


def tenant_client(product, **tenant):
    _, daemon, operator = product
    operator.tenants.create(v1.Tenant(**tenant))
    return client_of(daemon, operator.tokens.create(tenant=tenant["name"]))


def test_another_tenants_id_reads_as_not_found(product):
    with (
        tenant_client(product, name="acme") as acme,
        tenant_client(product, name="rival") as rival,
    ):
        acme.volumes.create("memory")
        box = acme.create()
        snapshot = box.snapshot()

        def answer(call, name):
            with pytest.raises(errors.NotFoundError) as error:
                call(name)
            return error.value.reason, error.value.message.replace(name, "NAME")

        for call, real, made_up in [
            (rival.get, box.id, "sb-" + "0" * 20),
            (lambda id: rival.tokens.create(sandbox=id), box.id, "sb-" + "0" * 20),
            (lambda id: rival.create(snapshot=id), snapshot.id, "sn-" + "0" * 20),
            (
                lambda name: rival.create(mounts=[volume_at("/m", name)]),
                "memory",
                "nothing",
            ),
        ]:
            assert answer(call, real) == answer(call, made_up)
        assert not rival.delete(box.id)
        assert box.run(["true"]).ok


def test_a_quota_holds_under_parallel_creates(product):
    with tenant_client(product, name="acme", quota=v1.Quota(sandboxes=5)) as acme:
        with ThreadPoolExecutor(32) as pool:
            attempts = [pool.submit(acme.create) for _ in range(32)]
        failures = [type(each.exception()) for each in attempts if each.exception()]
        assert failures == [errors.QuotaExceededError] * 27
        assert len(list(acme.list())) == 5


def test_a_backend_that_cannot_enforce_an_option_refuses_it(product):
    with tenant_client(product, name="lax", backends=["host"]) as lax:
        with pytest.raises(errors.CapabilityMissingError):
            lax.create(backend="host", memory_bytes=64 << 20)
        with pytest.raises(errors.CapabilityMissingError):
            lax.create(
                backend="host", network=v1.NetworkPolicy(mode=v1.NETWORK_MODE_NONE)
            )
        with pytest.raises(errors.PolicyDeniedError):
            lax.create(backend="linux")
    strict = {"backends": ["host"], "minimum_tier": v1.ISOLATION_TIER_CONTAINER}
    with (
        tenant_client(product, name="strict", **strict) as client,
        pytest.raises(errors.TierTooLowError),
    ):
        client.create(backend="host")

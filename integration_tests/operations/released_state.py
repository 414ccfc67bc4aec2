"""A state folder with all that users store, and what the API says of it."""

import itertools

from google.protobuf.json_format import MessageToDict
from odd_files import furnish, seen_from_inside
from operating import ok, run, saved_image, sh, tar_of, volume_at
from real_daemon import eventually
from sandboxd import v1

# The longest for which a daemon keeps leases, tokens, usage and ended sandboxes.
DECADE = 3650 * 24 * 3600
CONFIG = f"""
leases = {{ max = {DECADE}, keep_ended = {DECADE} }}
usage.keep = {DECADE}
audit = {{ max_file_size = "8KiB", max_files = 0 }}
"""
SECRET = "made-up-tenant-secret"
# The create of the sandbox that has ended.
FIRST_CREATE = {"name": "ended", "request_id": "first", "labels": {"made": "first"}}

_TAR = ["tar", "--zstd", "--numeric-owner", "--xattrs", "--xattrs-include=*"]


def pack(state, archive):
    ok(
        run(
            [
                *_TAR,
                "--format=posix",
                "--sparse",
                "--sort=name",
                "-cf",
                archive,
                "-C",
                state,
                ".",
            ]
        )
    )


def unpack(archive, state):
    state.mkdir()
    ok(run([*_TAR, "--warning=no-timestamp", "-xpf", archive, "-C", state]))


def store_everything(daemon):
    """Returns the text of the tenant's token, and the cursor before the first event."""
    with daemon.client() as admin:
        quota = v1.Quota(sandboxes=5)
        admin.tenants.create(v1.Tenant(name="acme", quota=quota, backends=["linux"]))
        secret = v1.Secret(name="key", hosts=["api.invalid"])
        admin.secrets.put(secret, SECRET, tenant="acme")
        token = admin.tokens.create(
            tenant="acme", ttl=DECADE, description="Made up"
        ).text
    with daemon.client(token=token) as client:
        with client.events() as events:
            ended = client.create(**FIRST_CREATE)
            cursor = next(iter(events)).cursor
        client.agents.run(
            "shell",
            "echo made >made; echo said",
            sandbox=ended,
            verify=["test -e made"],
        ).check()
        ended.renew(ttl=1)
        furnish(client, random_bytes=4099)  # So few that the archives are small.
        layers = [{"etc/old": b"old", "etc/kept": b"kept"}, {"etc/.wh.old": b""}]
        client.images.load(saved_image("app:1", [tar_of(layer) for layer in layers]))
        _leave_running(client)
        eventually(lambda: ended.refresh().state == v1.SANDBOX_STATE_ENDED)
    return token, cursor


def _leave_running(client):
    rule = v1.ExecRule(effect=v1.RULE_EFFECT_DENY, commands=["git push*"], name="push")
    running = client.create(
        name="running",
        snapshot="top",
        mounts=[volume_at("/data", "data", read_only=True)],
        env={"NAME": "made-up"},
        allow=["api.invalid"],
        secrets=["key"],
        policy=v1.ActionPolicy(exec_rules=[rule]),
        ttl=DECADE,
    )
    sh(running, "echo unsaved >unsaved")
    running.ports.expose(3000)
    client.agents.start("shell", "sleep infinity", sandbox=running, diff="none")
    client.create(name="paused", image="app:1", ttl=DECADE).pause()


def read_files(client):
    """What forks of the snapshot and the image, and the volume, hold."""
    snapshot, volume = seen_from_inside(client)
    with client.create(image="app:1") as box:
        image = {
            "kept": box.files.read_text("/etc/kept"),
            "old": box.files.exists("/etc/old"),
        }
    return {"snapshot": snapshot, "volume": volume, "image": image}


def _dicts(messages, without=None):
    found = [MessageToDict(each, preserving_proto_field_name=True) for each in messages]
    return [
        {key: value for key, value in each.items() if key != without} for each in found
    ]


def read_lasting(admin, client):
    """The records that a backup holds too."""
    return {
        "tenants": _dicts(admin.tenants.list(), without="used"),
        "tokens": _dicts(admin.tokens.list()),
        "secrets": _dicts(client.secrets.list()),
        "images": _dicts(client.images.list(), without="in_use"),
        "snapshots": _dicts(client.snapshots.list()),
        "volumes": _dicts(client.volumes.list(), without="in_use"),
        "usage": _dicts(client.tenants.usage()),
    }


def read_passing(admin, client):
    """The records that only the state folder holds."""
    (run,) = client.agents.runs("ended")
    request = v1.GetAgentRunRequest(sandbox_id="ended", run_id=run.id)
    return {
        "sandboxes": _dicts(box.info for box in client.list(include_ended=True)),
        "finished_run": _dicts(
            [client._connection.call(request, v1.GetAgentRunResponse)]
        ),
        "drain": _dicts([admin.operations.drain_state()]),
    }


def read_events(client, cursor):
    """Those after `cursor`, up to the pause, which was the last."""
    with client.events(cursor=cursor) as events:
        before = itertools.takewhile(
            lambda event: event.type != v1.EVENT_TYPE_PAUSED,
            (step.event for step in events),
        )
        return _dicts(before)


def read_trail(admin):
    return [
        f"{each['seq']} {each['action']} {each['mac']}" for each in admin.audit.read()
    ]

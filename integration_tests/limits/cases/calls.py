"""Every call, its callers, and the listeners."""

import contextlib
import json
import os
import re
import select
import socket
import ssl
import uuid

import pytest
from operating import issue
from real_daemon import PATIENCE, eventually
from rig import request_of
from table import Refused, case, refuses

from .sizes import of_size

SECRET = {"hosts": ["api.invalid"]}


@refuses("A request", "larger than max")
def _(rig, size):
    box = rig.create(backend="fake")
    request = request_of("GetSandbox", sandbox_id=box)

    def padded(padding):  # With a field that the daemon does not know.
        unknown = request_of("PutSecret", value=padding).SerializeToString()
        return type(request).FromString(request.SerializeToString() + unknown)

    try:
        rig.call("GetSandbox", [of_size(size, padded)])
    except Refused as error:
        if "does not know" not in str(error):  # Otherwise it was read whole.
            raise


@refuses(
    "Input, or the data of a file or an archive, in one request", "send it in pieces"
)
def _(rig, size):
    box, data = rig.create(), bytes(size)
    assert (
        rig.call(
            "WriteFile", sandbox_id=box, path="a", data=data, finish=True
        ).info.size
        == size
    )


@refuses("A duration", "ten years")
def _(rig, seconds):
    rig.run(rig.create(), argv=["true"], timeout={"seconds": seconds})


@case("The name of a sandbox, snapshot, volume, tenant or secret")
def _(rig, row):
    box = rig.create()
    for make in (
        lambda name: rig.create(name=name),
        lambda name: rig.call("CreateSnapshot", sandbox_id=box, name=name),
        lambda name: rig.call("CreateVolume", name=name),
        lambda name: rig.call("CreateTenant", tenant={"name": name}),
        lambda name: rig.call(
            "PutSecret", secret={"name": name, **SECRET}, value="made-up-value"
        ),
    ):
        make("n" * row.value)
        with row.refusal(str(row.value)):
            make("n" * (row.value + 1))


@refuses("A request id", "request_id")
def _(rig, length):
    rig.create(backend="fake", request_id="r" * length)


@case("Items in a page of a list")
def _(rig, row):
    box = rig.create()
    for count, has_more in ((row.value, False), (1, True)):
        rig.call_many(
            "Run", [{"sandbox_id": box, "command": {"argv": ["true"]}}] * count
        )
        page = rig.call("ListExecs", sandbox_id=box, page_size=row.value + 1)
        assert (len(page.execs), bool(page.next_page_token)) == (row.value, has_more)


@case("Its recorded calls")
def _(rig, row):
    box = rig.create(backend="fake")

    def oldest():
        return rig.call("ListCalls", sandbox_id=box, page_size=1).calls[0].method

    stat = {"sandbox_id": box, "path": "."}
    rig.call_many("Stat", [stat] * (row.value - 1))
    assert oldest() == "CreateSandbox"
    rig.call("Stat", **stat)
    assert oldest() == "Stat"


@refuses("A script's pattern", "pattern")
def _(rig, size):
    rig.call("AddScript", sandbox_id=rig.create(backend="fake"), pattern="p" * size)


@refuses("A fault's message", "message")
def _(rig, size):
    box = rig.create(backend="fake")
    rig.call(
        "AddFault",
        sandbox_id=box,
        method="Stat",
        reason="ERROR_REASON_NO_SPACE",
        message="m" * size,
    )


@case("A script's duration, or a fault's delay")
def _(rig, row):
    box = rig.create(backend="fake")
    for name, subject, field in (
        ("AddScript", "pattern", "duration"),
        ("AddFault", "method", "delay"),
    ):
        fields = {"sandbox_id": box, subject: "Stat"}
        rig.call(name, **fields, **{field: {"seconds": row.value}})
        with row.refusal("to a year"):
            rig.call(name, **fields, **{field: {"seconds": row.value + 1}})


def is_served(connection):
    """Whether the daemon greets it with HTTP/2's settings, or else closes it."""
    connection.settimeout(PATIENCE)
    with contextlib.suppress(ConnectionError):
        return connection.recv(1) != b""
    return False


@case("Connections, each for TCP, for known local users and for unknown ones")
@case("Connections of one uid, IPv4 address or IPv6 /64")
def _(rig, row):
    issue(rig.folder, "server")
    config = f"""
        {row.key} = 3
        tls = {{certificate = "{rig.folder}/server.pem", key = "{rig.folder}/server.key"}}
        callers = [{{token_sha256 = "{"0" * 64}"}}]"""
    with (
        rig.another(config, tcp=True) as other,
        contextlib.ExitStack() as held,
    ):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        tls.set_alpn_protocols(["h2"])

        def connect():
            plain = socket.create_connection(other.tcp_address().split(":"), PATIENCE)
            return held.enter_context(tls.wrap_socket(held.enter_context(plain)))

        assert all(is_served(connect()) for _ in range(3))
        with pytest.raises((ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError)):
            connect()


@case("Connected local users who are known only by a group")
def _(rig, row):
    if os.geteuid() != 0:
        pytest.skip("This test needs root, to connect as other users")
    config = f"[[callers]]\ngid = {os.getegid()}"
    with rig.another(config) as other, contextlib.ExitStack() as held:

        def connect(uid):
            connection = held.enter_context(socket.socket(socket.AF_UNIX))
            os.seteuid(uid)
            try:
                connection.connect(other.daemon.address.removeprefix("unix:"))
            finally:
                os.seteuid(0)
            return connection

        assert all(is_served(connect(700_000 + number)) for number in range(row.value))
        assert not is_served(connect(800_000))


def connections_to(port, count, held):
    address = ("127.0.0.1", port)
    connections = []
    for _ in range(count):
        connections.append(
            held.enter_context(socket.create_connection(address, PATIENCE))
        )
        with contextlib.suppress(ConnectionError):
            connections[-1].sendall(b"G")  # A silent one may not be accepted at all.
    return connections


def answers(connection):
    with contextlib.suppress(ConnectionError):
        connection.sendall(b"ET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        return connection.recv(4) == b"HTTP"
    return False


@case("Connections to the metrics' listener")
def _(rig, row):
    for count, closed in ((row.value, []), (row.value + 1, [0])):
        with (
            rig.another('metrics.listen = "127.0.0.1:0"') as other,
            contextlib.ExitStack() as held,
        ):
            connections = connections_to(
                int(other.tcp_address().partition(":")[2]), count, held
            )
            # Once the last has its answer, all have been accepted.
            assert [
                i for i in reversed(range(count)) if not answers(connections[i])
            ] == closed


@case("Connections to the previews' listener")
def _(rig, row):
    with rig.another(f"{row.key} = 3") as other, contextlib.ExitStack() as held:
        url = other.call("ExposePort", sandbox_id=other.create(), port=80).preview.url
        *served, extra = connections_to(int(re.search(r":(\d+)/", url)[1]), 4, held)
        assert select.select([extra], [], [], PATIENCE)[0] and not answers(extra)
        assert all(map(answers, served))


@case("Sandboxes of a tenant, and likewise its `cpus`, `memory` and `disk`")
def _(rig, row):
    with rig.another(f"{row.key} = 1") as other:
        box = other.create()
        with row.refusal("sandboxes"):
            other.create()
        other.call("DeleteSandbox", sandbox_id=box)


@case("Tenants")
def _(rig, row):
    with rig.another("") as other:  # It has the tenant `default`.
        other.call_many(
            "CreateTenant", ({"tenant": {"name": f"t{i}"}} for i in range(1, row.value))
        )
        with row.refusal("tenants"):
            other.call("CreateTenant", tenant={"name": "extra"})


@refuses("Backends or secrets that a tenant lists", "at most")
def _(rig, count):
    secrets = [f"s{i}" for i in range(count)]
    config = "".join(
        f'secrets.{name} = {{env = "PATH", hosts = "api.invalid"}}\n'
        for name in secrets
    )
    with rig.another(config) as other:
        other.call(
            "CreateTenant", tenant={"name": uuid.uuid4().hex, "secrets": secrets}
        )


@case(
    "The most that the config may allow one sandbox, of outbound and of inbound connections"
)
def _(rig, row):
    keys = ("egress.connections_per_sandbox", "ports.connections_per_sandbox")
    for key, most in zip(keys, row.values, strict=True):
        rig.check_config(f"{key} = {most}")
        with row.refusal(str(most)):
            rig.check_config(f"{key} = {most + 1}")


@case("A secret's header, variable or placeholder")
def _(rig, row):
    def put(field, size):
        secret = {"name": "long", **SECRET, field: "A" * size}
        rig.call("PutSecret", secret=secret, value="made-up-value")

    for field in ("header", "variable", "placeholder"):
        put(field, row.value)
        with row.refusal(field):
            put(field, row.value + 1)


@refuses("A token in a `token_file`", "must hold one token")
def _(rig, length):
    rig.check_config(f'[[callers]]\ntoken_file = "{rig.file("token", "t" * length)}"')


@refuses("A token's description", "description")
def _(rig, size):
    rig.call("CreateToken", description="d" * size)


def records(rig, **query):
    responses = rig.call("ReadAudit", **query)
    return [json.loads(line) for each in responses for line in each.records]


@case(
    "Records a minute of calls refused for their credentials: of all strangers, and of a tenant"
)
def _(rig, row):
    with rig.another("") as other:
        tokens = {"": "made-up", "default": other.call("CreateToken").text}
        for (tenant, token), most in zip(tokens.items(), row.values, strict=True):
            for _ in range(most + 1):
                with pytest.raises(Refused, match="UNAUTHENTICATED|PERMISSION_DENIED"):
                    other.call("CreateTenant", token=token, tenant={"name": "a"})
            kept = [
                record
                for record in records(other, actions=["call"])
                if record.get("tenant", "") == tenant and "method" in record["details"]
            ]
            assert len(kept) == most


@case("The details of an audit record")
def _(rig, row):
    def details_of(*words):
        box = rig.create()
        rig.run(box, argv=["true", *words])
        record = records(rig, sandbox_id=box, actions=["exec"])[0]
        return json.dumps(record["details"], separators=(",", ":"))

    assert (word := "x" * (row.value // 8)) in details_of(word)
    for words in (["x" * (row.value + 1)], ["\x01" * 1000] * 1000):
        assert len(cut := details_of(*words)) <= row.value and "cut_" in cut


@case("Commands in the background whose end the trail waits for")
def _(rig, row):
    with rig.another(f"limits.commands_per_sandbox = {row.value + 1}") as other:
        box = other.create(backend="fake")
        other.call("AddScript", sandbox_id=box, pattern="*", duration={"seconds": 3600})
        start = {"sandbox_id": box, "command": {"shell": "work"}, "detach": True}
        other.call_many("Start", [start] * row.value)
        assert records(other, outcomes=["interrupted"]) == []
        other.call("Start", **start)
        assert len(eventually(lambda: records(other, outcomes=["interrupted"]))) == 1


@refuses("The `last` records that a query asks for", "last")
def _(rig, count):
    assert rig.call("ReadAudit", last=count, actions=["daemon.start"])


@refuses("Actions or outcomes in that query", "actions")
def _(rig, count):
    assert rig.call("ReadAudit", last=1, actions=[f"a{i}" for i in range(count)])


@refuses("Another filter of that query", "caller")
def _(rig, size):
    assert records(rig, caller="c" * size) == []

"""Egress rules, the proxy and secrets."""

import contextlib
import math
import socket
import socketserver
import subprocess
import threading

from real_daemon import PATIENCE
from sandboxd import v1
from table import case, refuses

from .sizes import of_size


def allowing(rig, rules):
    box = rig.create(network={"rules": rules})
    assert len(rig.get(box).network.rules) == len(rules)
    return box


def hosts(count):
    return [f"h{i}.invalid" for i in range(count)]


@refuses("Egress rules of a sandbox", "rules")
def _(rig, count):
    allowing(rig, [{"hosts": [host]} for host in hosts(count)])


@refuses(
    "A sandbox's egress rules, or its rules on commands and files, in all", "in all"
)
def _(rig, size):
    def policy(padding):
        paths = [f"/{padding[i::1000]}" for i in range(1000)]
        return v1.NetworkPolicy(rules=[{"hosts": ["a.invalid"], "paths": paths}])

    allowing(rig, of_size(size, policy).rules)


@refuses("A host's name", "253")
def _(rig, length):
    allowing(
        rig,
        [
            {
                "hosts": [
                    (("a" * 60 + ".") * 5)[: length - len("z.invalid")] + "z.invalid"
                ]
            }
        ],
    )


@refuses("The name of an egress rule", "must be up to")
def _(rig, length):
    allowing(rig, [{"hosts": ["a.invalid"], "name": "n" * length}])


@refuses("A method in an egress rule", "HTTP method")
def _(rig, length):
    allowing(rig, [{"hosts": ["a.invalid"], "methods": ["M" * length]}])


@refuses("A pattern for paths of requests", "longer than")
def _(rig, size):
    allowing(rig, [{"hosts": ["a.invalid"], "paths": ["/".ljust(size, "p")]}])


@case(
    "Hosts of the old rules times those of the new, when a limited token narrows the network"
)
def _(rig, row):
    new = math.isqrt(row.value) // 2
    old = row.value // new

    def narrow(count):
        box = allowing(rig, [{"hosts": hosts(count)}])
        token = rig.call("CreateToken", sandbox_id=box).text
        network = {"rules": [{"hosts": hosts(new)}]}
        rig.call("SetNetwork", token=token, sandbox_id=box, network=network)

    narrow(old)
    with row.refusal("narrow"):
        narrow(old + 1)


class Answer(socketserver.StreamRequestHandler):
    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 204 Arrived\r\nConnection: close\r\n\r\n")


# The proxy may answer, and close, before it has all of a request.
SEND = """import contextlib, socket, sys
with socket.create_connection(("api.invalid", 80)) as server:
    with contextlib.suppress(ConnectionError):
        server.sendall(sys.stdin.buffer.read())
    reply = server.recv(65536)
sys.exit(None if reply.startswith(b"HTTP/1.1 204 Arrived") else reply.decode())"""


@contextlib.contextmanager
def proxied(rig):
    """Yields a rig for which api.invalid is a mock."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        config = f"""[egress]
            allow_private = ["api.invalid"]
            hosts = {{ "api.invalid:80" = "127.0.0.1:{server.server_address[1]}" }}"""
        try:
            with rig.another(config) as other:
                yield other
        finally:
            server.shutdown()


def head(path="/", fields=""):
    return f"GET {path} HTTP/1.1\r\nHost: api.invalid\r\n{fields}\r\n".encode()


def send(rig, box, request):
    rig.run(box, argv=["python3", "-c", SEND], stdin=request)


@case("Their hosts, presets, methods and paths")
def _(rig, row):
    with proxied(rig) as other:
        send(
            other,
            allowing(other, [{"hosts": [*hosts(row.value - 1), "api.invalid"]}]),
            head(),
        )
        with row.refusal("use wildcards"):
            allowing(other, [{"hosts": hosts(row.value + 1)}])


def inspected(what, saying, make):
    @case(what)
    def check(rig, row):
        with proxied(rig) as other:
            box = allowing(other, [{"hosts": ["api.invalid"], "paths": ["/*"]}])
            send(other, box, make(row.value))
            with row.refusal(saying):
                send(other, box, make(row.value + 1))


inspected(
    "The path of a request that a rule inspects",
    "longer than",
    lambda n: head("/".ljust(n, "p")),
)
inspected(
    "The head of an HTTP message",
    "header limit",
    lambda size: of_size(
        size,
        lambda pad: head(fields="".join(f"F{i}: x{pad[i::4]}\r\n" for i in range(4))),
    ),
)
inspected(
    "Fields in that head",
    "header limit",
    lambda count: head(fields="".join(f"F{i}: x\r\n" for i in range(count - 1))),
)


# Prints how many of its connections to the name server get an answer.
ASK_NAMES = r"""import contextlib, socket, sys
query = b"id\1\0\0\1" + bytes(6) + b"\3api\7invalid\0\0\1\0\1"
held, answered = [], 0
for _ in range(int(sys.argv[1])):
    held.append(socket.create_connection(("127.0.0.1", 53)))
    with contextlib.suppress(ConnectionError):
        held[-1].sendall(len(query).to_bytes(2, "big") + query)
        answered += held[-1].recv(512) != b""
print(answered)"""


@case("TCP connections to a sandbox's name server")
def _(rig, row):
    box = allowing(rig, [{"hosts": ["api.invalid"]}])
    argv = ["python3", "-c", ASK_NAMES, str(row.value + 1)]
    assert int(rig.run(box, argv=argv)) == row.value


# Greets each connection, and closes it when the client has ended.
GREET = """import select, socket
server, watched = socket.create_server(("127.0.0.1", 8000), backlog=1024), select.poll()
watched.register(server, select.POLLIN)
while True:
    for fd, _ in watched.poll():
        if fd == server.fileno():
            client = server.accept()[0]
            client.send(b"!")
            watched.register(client.detach(), select.POLLIN)
        else:
            watched.unregister(fd)
            socket.close(fd)"""


@case("Connections that `sandboxctl forward` carries")
def _(rig, row):
    # The daemon would refuse one more, so the last is served only because it has waited.
    with (
        rig.another(f"ports.connections_per_sandbox = {row.value}") as other,
        contextlib.ExitStack() as stack,
    ):
        box = other.create()
        other.call(
            "Start",
            sandbox_id=box,
            command={"argv": ["python3", "-c", GREET]},
            detach=True,
        )
        other.call("WaitForPort", sandbox_id=box, port=8000)
        argv = [
            "sandboxctl",
            "--address",
            other.daemon.address,
            "forward",
            box,
            "0:8000",
        ]
        forward = stack.enter_context(
            subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(forward.terminate)
        address = ("127.0.0.1", int(forward.stdout.readline().rpartition(":")[2]))
        *carried, last = (
            stack.enter_context(socket.create_connection(address, PATIENCE))
            for _ in range(row.value + 1)
        )
        assert [each.recv(1) for each in carried] == [b"!"] * row.value
        carried[0].shutdown(socket.SHUT_WR)
        assert last.recv(1) == b"!"


def secret(name, for_hosts=("api.invalid",), value="made-up-value"):
    return {"secret": {"name": name, "hosts": for_hosts}, "value": value}


@refuses("A secret's value", "characters")
def _(rig, length):
    rig.call("PutSecret", **secret("long", value="v" * length))
    rig.create(secrets=["long"], network={"rules": [{"hosts": ["api.invalid"]}]})


@refuses("Hosts of a secret", "hosts")
def _(rig, count):
    rig.call("PutSecret", **secret("wide", hosts(count)))


@refuses("Secrets of a sandbox", "names")
def _(rig, count):
    names = [f"s{i}" for i in range(count)]
    rig.call_many(
        "PutSecret",
        (secret(name, [f"{name}.api.invalid"], f"made-up-{name}") for name in names),
    )
    box = rig.create(secrets=names, network={"rules": [{"hosts": ["*.api.invalid"]}]})
    assert rig.sh(box, "env").count(b"=sandboxd-secret-") == count

"""A daemon under a memory cap, and bare calls to it: a client would split, retry or refuse first."""

import collections
import contextlib
import re
import subprocess

import grpc
from google.protobuf import descriptor_pool, message_factory
from memory_cap import MemoryCap
from real_daemon import PATIENCE, Daemon, eventually
from sandboxd import v1
from table import Refused

# For the daemon with all its sandboxes, and as much for each other program.
CAP_BYTES = 768 << 20
# Only a config that serves TCP has its TLS files read.
TCP = f'listen = "127.0.0.1:0"\ncallers = [{{token_sha256 = "{"0" * 64}"}}]\n'

_SERVICES = (
    "Sandbox Exec File Code Agent Port Image Snapshot Volume Approval Admin Audit Fake"
)
_METHODS = {
    method.name: method
    for name in _SERVICES.split()
    for method in descriptor_pool.Default()
    .FindServiceByName(f"sandboxd.v1.{name}Service")
    .methods
}


def request_of(name, /, **fields):
    return getattr(v1, f"{name}Request")(**fields)


def outcome(call):
    """The response of a call that was begun, or the list of them."""
    try:
        return call.result() if isinstance(call, _Unary) else list(call)
    except grpc.RpcError as error:
        raise Refused(
            f"{error.code().name} {error.trailing_metadata()} {error.details()}"
        ) from None


class _Unary:
    def __init__(self, future):
        self.result, self.done, self.wait = future.result, future.done, future.exception


class _CappedDaemon(Daemon):
    def __init__(self, config, cap, **options):
        super().__init__(config, **options)
        self._cap = cap

    def spawn(self, argv, **options):
        return super().spawn([*self._cap.launcher, *argv], **options)


class Rig:
    def __init__(self, daemon, channel, launcher, folder):
        self.daemon, self._channel, self._launcher, self.folder = (
            daemon,
            channel,
            launcher,
            folder,
        )
        self._made = []

    @classmethod
    @contextlib.contextmanager
    def start(cls, folder, config="", **options):
        with (
            MemoryCap(CAP_BYTES) as for_daemon,
            MemoryCap(CAP_BYTES) as for_programs,
            _CappedDaemon(config, for_daemon, **options) as daemon,
            grpc.insecure_channel(
                daemon.address, [("grpc.max_receive_message_length", -1)]
            ) as channel,
        ):
            rig = cls(daemon, channel, for_programs.launcher, folder)
            yield rig
            rig.check_health()

    def another(self, config, **options):
        return Rig.start(self.folder, config, **options)

    def tcp_address(self):
        """That of the one TCP listener, as the log has it."""
        return eventually(lambda: re.search(r"127\.0\.0\.1:\d+", self.daemon.log()))[0]

    def check_health(self):
        """The daemon has neither crashed nor been killed, and still does its work."""
        assert self.daemon.process.poll() is None, self.daemon.log()
        while self._made:
            self.call("DeleteSandbox", sandbox_id=self._made.pop())
        box = self.call("CreateSandbox").sandbox.id
        assert self.sh(box, "echo alive") == b"alive\n"
        self.call("DeleteSandbox", sandbox_id=box)

    def begin(self, name, requests=None, /, *, token="", **fields):
        """Sends one request with these fields, or `requests`."""
        method = _METHODS[name]
        sides = (method.client_streaming, method.server_streaming)
        kind = "_".join("stream" if streams else "unary" for streams in sides)
        stub = getattr(self._channel, kind)(
            f"/{method.containing_service.full_name}/{name}",
            lambda request: request.SerializeToString(),
            message_factory.GetMessageClass(method.output_type).FromString,
        )
        requests = iter(requests or [request_of(name, **fields)])
        sent = requests if method.client_streaming else next(requests)
        options = {
            "timeout": PATIENCE,
            "metadata": [("authorization", f"Bearer {token}")] if token else [],
        }
        if method.server_streaming:
            return stub(sent, **options)
        return _Unary(stub.future(sent, **options))

    def call(self, name, requests=None, /, **fields):
        return outcome(self.begin(name, requests, **fields))

    def call_many(self, name, fields_of_each):
        """Keeps a few dozen in flight, since each may wait for the disk."""
        begun, responses = collections.deque(), []
        for fields in fields_of_each:
            begun.append(self.begin(name, **fields))
            if len(begun) > 50:
                responses.append(outcome(begun.popleft()))
        return responses + [outcome(call) for call in begun]

    def create(self, **fields):
        """Returns the id of a sandbox that lasts until the next `check_health`."""
        self._made.append(self.call("CreateSandbox", **fields).sandbox.id)
        return self._made[-1]

    def get(self, box):
        return self.call("GetSandbox", sandbox_id=box).sandbox

    def run(self, box, **command):
        """Returns the stdout of a command that has succeeded."""
        done = self.call("Run", sandbox_id=box, command=command)
        if done.exec.result.exit_code != 0:
            raise Refused(f"{done.exec.result} {done.stderr}")
        return done.stdout

    def sh(self, box, script):
        return self.run(box, shell=script)

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def program(self, *argv, **options):
        """Returns the stdout of a program that has succeeded."""
        done = subprocess.run(
            [*self._launcher, *argv],
            capture_output=True,
            timeout=PATIENCE,
            check=False,
            **options,
        )
        if done.returncode in (1, 125):
            raise Refused(done.stderr.decode())
        assert done.returncode == 0, done
        return done.stdout.decode()

    def ctl(self, *words, **options):
        return self.program(
            "sandboxctl", "--address", self.daemon.address, *words, **options
        )

    def check_config(self, text):
        return self.program(
            "sandboxd", "--check-config", "--config", self.file("a.toml", text)
        )

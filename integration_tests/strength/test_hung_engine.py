"""A Docker engine that hangs is a stand-in here, on a socket of the test's own."""

import contextlib
import http.server
import json
import socketserver
import tempfile
import threading

from real_daemon import Daemon, eventually

ABOUT = {"ApiVersion": "1.44", "OSType": "linux", "Architecture": "x86_64"}
ABOUT |= {"Os": "linux", "Arch": "amd64", "DefaultRuntime": "runc"}
ABOUT |= {"Runtimes": {"runc": {}}, "SecurityOptions": ["name=seccomp,profile=default"]}


@contextlib.contextmanager
def engine_that_hangs_on(part):
    """Gives a config, the paths that were asked for, and an event that ends the hanging."""
    asked, well = [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if part in self.path:
                well.wait()
            body = json.dumps([] if "/json" in self.path else ABOUT).encode()
            with contextlib.suppress(OSError):
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *details):
            pass

    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/engine", Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield (
                f'[backends.docker]\naddress = "unix://{folder}/engine"\n',
                asked,
                well,
            )
        finally:
            well.set()
            server.shutdown()


def docker_of(client):
    return next(backend for backend in client.backends() if backend.name == "docker")


def test_a_silent_engine_gets_only_a_ping_and_is_taken_once_it_answers():
    with (
        engine_that_hangs_on("/") as (config, asked, well),
        Daemon(config) as daemon,
        daemon.client() as client,
    ):
        assert asked[0] == "/_ping"
        assert "does not answer" in docker_of(client).checks[0].detail
        assert client.create().run(["true"]).ok
        well.set()
        eventually(lambda: docker_of(client).available)


def test_the_daemon_serves_while_an_engine_has_yet_to_list_its_containers():
    with (
        engine_that_hangs_on("/containers/json") as (config, asked, _),
        Daemon(config) as daemon,
        daemon.client() as client,
    ):
        assert client.create().run(["true"]).ok
        eventually(lambda: any("/containers/json" in path for path in asked))
        eventually(lambda: "recovery goes on" in daemon.log())

"""A daemon with its metrics on, and servers for it to talk to."""

import http.client
import http.server
import os
import re
import subprocess
import threading
from dataclasses import dataclass

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from prometheus_client.parser import text_string_to_metric_families
from real_daemon import PATIENCE, Daemon, eventually


class ObservedDaemon(Daemon):
    def __init__(self, config=""):
        super().__init__(f'{config}\n[metrics]\nlisten = "127.0.0.1:0"\n')
        self.starts = 0

    def start(self):
        self.starts += 1
        super().start()

    @property
    def port(self):
        def ports():
            found = re.findall(r"serving metrics.*127\.0\.0\.1:(\d+)", self.log())
            return len(found) == self.starts and found

        return int(eventually(ports)[-1])

    def get(self, path, method="GET"):
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.port, timeout=PATIENCE
        )
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def samples(self):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def ctl(self, *words, check=True, **variables):
        environment = {"PATH": os.environ["PATH"], "SANDBOXD_ADDRESS": self.address}
        return subprocess.run(
            ["sandboxctl", *words],
            env=environment | variables,
            capture_output=True,
            text=True,
            check=check,
        )


class Server(http.server.ThreadingHTTPServer):
    """Serves on the loopback inside its `with` block. `answer` gives a status and a body."""

    def __init__(self, answer, tls=None):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, body = answer(self)
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *details):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


@dataclass
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    failed: bool
    attributes: dict


def _values(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


class Collector(Server):
    """Receives OTLP over HTTP, while its `status` is 200."""

    def __init__(self, tls=None):
        super().__init__(self._answer, tls)
        self.status, self.reply = 200, b""
        self.requests, self.spans = [], []

    def _answer(self, request):
        status = self.status
        self.requests.append(request)
        if request.path != "/v1/traces":
            return 404, b""
        if request.headers["Content-Type"] != "application/x-protobuf":
            return 415, b""
        sent = trace_service_pb2.ExportTraceServiceRequest.FromString(request.body)
        self.spans += [
            Span(
                _values(of_service.resource.attributes)["service.name"],
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code == span.status.STATUS_CODE_ERROR,
                _values(span.attributes),
            )
            for of_service in sent.resource_spans
            for scope in of_service.scope_spans
            for span in scope.spans
            if status == 200
        ]
        return status, self.reply

    def table(self, more=""):
        return f'[tracing]\nendpoint = "{self.url}"\n{more}\n'

    def named(self, name):
        return [span for span in self.spans if span.name.split("/")[-1] == name]

    def await_span(self, name):
        return eventually(lambda: self.named(name))[0]

    def path_to(self, span):
        """The names of the span's ancestors and its own, the root's first."""
        parents = [each for each in self.spans if each.id == span.parent]
        above = self.path_to(parents[0]) if parents else []
        return [*above, span.name.split("/")[-1]]

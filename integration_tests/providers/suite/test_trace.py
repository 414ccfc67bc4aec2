"""The daemon's calls to the provider are steps of the trace of the create that caused them."""

import http.server
import threading

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from integration_tests.providers.shared.daemon import UNRESTRICTED
from real_daemon import eventually


def fields(messages, number):
    """Reads protobuf by OTLP's field numbers, since these environments lack its bindings."""
    parsed = [Empty.FromString(message) for message in messages]
    return [f.data for each in parsed for f in UnknownFieldSet(each) if f.field_number == number]


def test_a_create_is_traced_down_to_the_provider(new_daemon, stand_in, provider):
    bodies = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    def spans():
        return fields(fields(fields(bodies, 1), 2), 2)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        table = f'[tracing]\nendpoint = "http://127.0.0.1:{collector.server_port}"\n'
        with new_daemon(table) as daemon, daemon.client() as client:
            client.create(**({} if provider.isolates else {"network": UNRESTRICTED})).delete()
            eventually(lambda: b"backend.destroy" in fields(spans(), 5))
        collector.shutdown()
    (create,) = (span for span in spans() if fields([span], 5) == [b"backend.create"])
    steps = [span for span in spans() if fields([span], 4) == fields([create], 2)]
    assert {b"http.request.method", b"rpc.method"} & set(fields(fields(steps, 9), 1))
    assert not any(stand_in.key.encode() in body for body in bodies)

import asyncio
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
import sandboxd
from observed import Collector, ObservedDaemon, Server
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from real_daemon import PATIENCE, Daemon, eventually
from sandboxd import errors

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
SPANS = "sandboxd_trace_spans_total"


@pytest.fixture
def collector(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Collector() as running:
        yield running


@pytest.fixture
def tracer(collector):
    provider = TracerProvider(resource=Resource({"service.name": "harness"}))
    exporter = OTLPSpanExporter(endpoint=f"{collector.url}/v1/traces")
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    yield provider.get_tracer("test")
    provider.shutdown()


@pytest.fixture
def daemon(collector):
    """It traces only what its callers trace."""
    with ObservedDaemon(collector.table("sample_ratio = 0")) as running:
        yield running


def test_one_trace_leads_from_the_python_client_to_the_backend(
    collector, tracer, daemon
):
    with daemon.client() as client:
        client.create().delete()
        with tracer.start_as_current_span("task"):
            box = client.create(name="canary", env={"KEY": "canary"})
            box.run(["echo", "canary"])
            box.files.write("canary", b"canary")
            with pytest.raises(errors.PathNotFoundError):
                box.files.read("canary-missing")
            box.delete()
    collector.await_span("DeleteSandbox")

    task = collector.await_span("task")
    assert {span.trace for span in collector.spans} == {task.trace}
    assert {span.service for span in collector.spans} == {"harness", "sandboxd"}
    paths = [collector.path_to(span) for span in collector.spans]
    assert {path[0] for path in paths} == {"task"}
    assert ["task", "CreateSandbox", "backend.create"] in paths
    assert ["task", "Run", "guest.start"] in paths
    assert ["task", "WriteFile", "guest.write_file"] in paths
    assert ["task", "DeleteSandbox", "backend.destroy"] in paths
    (run,) = collector.named("Run")
    assert task.start < run.start < run.end
    assert run.attributes == {
        "rpc.system.name": "grpc",
        "rpc.method": "sandboxd.v1.ExecService/Run",
        "rpc.response.status_code": "OK",
        "sandboxd.backend": "linux",
        "sandboxd.sandbox.id": box.id,
    }
    (read,) = collector.named("ReadFile")
    assert read.attributes["sandboxd.reason"] == "FILE_NOT_FOUND"
    assert not read.failed
    assert not any(b"canary" in request.body for request in collector.requests)


def test_calls_that_overlap_keep_their_own_traces(collector, tracer, daemon):
    async def work(client):
        with tracer.start_as_current_span("task") as span:
            box = await client.create()
            await box.run(["true"])
            await box.delete()
        return f"{span.get_span_context().trace_id:032x}", box.id

    async def main():
        async with sandboxd.AsyncClient(daemon.address, token="") as client:
            return await asyncio.gather(*(work(client) for _ in range(8)))

    boxes = dict(asyncio.run(main()))
    eventually(lambda: len(collector.named("DeleteSandbox")) == 8)
    for name in ("backend.create", "guest.start", "backend.destroy"):
        assert sorted(span.trace for span in collector.named(name)) == sorted(boxes)
    for span in collector.named("Run"):
        assert span.attributes["sandboxd.sandbox.id"] == boxes[span.trace]


def test_a_providers_call_is_in_the_trace_and_its_key_is_not(
    collector, tracer, tmp_path
):
    def answer(request):
        return (200, b"[]") if request.command == "GET" else (400, b"canary")

    (tmp_path / "key").write_text("made-up-canary-key")
    with Server(answer) as provider:
        table = f"""[backends.e2b]
            url = "{provider.url}"
            sandbox_url = "{provider.url}"
            api_key_file = "{tmp_path}/key"
            """
        with (
            ObservedDaemon(collector.table("sample_ratio = 0") + table) as daemon,
            daemon.client(retry_time=0) as client,
            tracer.start_as_current_span("task"),
            pytest.raises(errors.SandboxdError),
        ):
            client.create(backend="e2b")
    collector.await_span("CreateSandbox")
    call = collector.await_span("POST")
    path = ["task", "CreateSandbox", "backend.create", "POST"]
    assert collector.path_to(call) == path
    assert call.failed
    assert call.attributes == {
        "http.request.method": "POST",
        "server.address": "127.0.0.1",
        "server.port": provider.server_port,
        "http.response.status_code": 400,
        "error.type": "400",
    }
    assert not any(b"canary" in request.body for request in collector.requests)


def test_the_wait_for_an_approver_is_a_span(collector):
    rule = '[[policy.exec]]\nname = "all"\neffect = "ask"\ncommands = ["*"]'
    with (
        ObservedDaemon(collector.table() + rule) as daemon,
        daemon.client() as client,
        ThreadPoolExecutor() as pool,
    ):
        held = pool.submit(client.create().run, ["true"])
        (approval,) = eventually(lambda: list(client.approvals.list()))
        client.approvals.deny(approval.id)
        assert isinstance(held.exception(), errors.SandboxdError)
        collector.await_span("Run")
    (span,) = collector.named("approval")
    assert collector.path_to(span) == ["Run", "approval"]
    assert span.attributes == {"sandboxd.approval.state": "denied"}


def test_one_call_has_a_bounded_number_of_spans(collector, tracer, daemon):
    manifest = sandboxd.Manifest()
    for number in range(300):
        manifest = manifest.file(str(number), b"x")
    with daemon.client() as client, tracer.start_as_current_span("task"):
        client.create(manifest=manifest)
    (call,) = eventually(lambda: [s for s in collector.spans if "/Create" in s.name])
    steps = [span for span in collector.spans if len(collector.path_to(span)) > 2]
    assert len(steps) == 256
    assert call.attributes["sandboxd.omitted_spans"] >= 300 - 256


def test_the_callers_header_decides_and_a_bad_one_counts_as_none(collector):
    with ObservedDaemon(collector.table()) as daemon:
        daemon.ctl("ls", TRACEPARENT=f"00-{TRACE}-{PARENT}-00")
        refused = daemon.ctl("ls", check=False, SANDBOXD_TOKEN="made-up-token")
        assert refused.returncode == 125
        bad = ["nonsense", f"00-{'0' * 32}-{PARENT}-01", f"ff-{TRACE}-{PARENT}-01", "é"]
        for header in bad:
            daemon.ctl("tenant", "ls", TRACEPARENT=header)
        daemon.ctl("backends", TRACEPARENT=f"00-{TRACE}-{PARENT}-01")
        span = collector.await_span("ListBackends")
        assert (span.trace, span.parent) == (TRACE, PARENT)
        assert collector.named("ListSandboxes") == []
        roots = collector.named("ListTenants")
        assert [span.parent for span in roots] == [""] * len(bad)
        assert len({span.trace for span in roots} - {TRACE}) == len(bad)


def test_spans_wait_for_a_collector_that_comes_back(collector, daemon):
    collector.status = 503
    daemon.ctl("backends", TRACEPARENT=f"00-{TRACE}-{PARENT}-01")
    eventually(lambda: "spans cannot be exported" in daemon.log())
    collector.status = 200
    collector.await_span("ListBackends")
    eventually(lambda: daemon.metric(SPANS, outcome="exported") == len(collector.spans))
    assert daemon.metric(SPANS, outcome="dropped") == 0


def test_spans_that_are_refused_are_counted_and_not_sent_again(collector, daemon):
    partial = trace_service_pb2.ExportTraceServiceResponse()
    partial.partial_success.rejected_spans = 1
    answers = [(400, b""), (200, partial.SerializeToString())]
    for count, (collector.status, collector.reply) in enumerate(answers, 1):
        daemon.ctl("backends", TRACEPARENT=f"00-{TRACE}-{PARENT}-01")
        eventually(lambda n=count: daemon.metric(SPANS, outcome="rejected") == n)
    assert len(collector.requests) == 2


def test_nothing_waits_for_a_collector_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        table = f'[tracing]\nendpoint = "http://127.0.0.1:{silent.getsockname()[1]}"\n'
        with ObservedDaemon(table + "queue = 16") as daemon:
            with daemon.client() as client, client.create() as box:
                for _ in range(20):
                    assert box.run(["true"]).ok
            assert daemon.metric("sandboxd_trace_queued_spans") == 16
            assert daemon.metric(SPANS, outcome="dropped") > 20
            daemon.process.terminate()
            assert daemon.process.wait(PATIENCE) == 0


def test_headers_from_a_file_go_to_a_collector_with_its_own_authority(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    argv = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
    ]
    argv += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*argv, "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    headers = (
        "\ufeff# Saved on Windows\r\nauthorization: Basic a:b\r\n\r\nX-Team : 7\r\n"
    )
    (tmp_path / "headers").write_text(headers, newline="")
    files = f'headers_file = "{tmp_path}/headers"\nca_file = "{certificate}"'
    with Collector(tls) as collector, ObservedDaemon(collector.table(files)) as daemon:
        daemon.ctl("backends")
        collector.await_span("ListBackends")
    assert collector.requests[0].headers["Authorization"] == "Basic a:b"
    assert collector.requests[0].headers["X-Team"] == "7"


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ('endpoint = "localhost:4317"', "must be the URL of an OTLP/HTTP receiver"),
        ('endpoint = "http://me:canary@127.0.0.1:1"', "must have no user"),
        ("sample_ratio = 1.5", "must be from 0 to 1"),
        ('endpoint = "http://127.0.0.1:1"\nheaders_file = "FILE"', "line 1 of"),
        ('endpoint = "https://127.0.0.1:1"\nca_file = "FILE"', "no certificate"),
    ],
)
def test_a_bad_setting_stops_the_start(lines, complaint, tmp_path):
    (tmp_path / "file").write_text("canary\n")
    config = "[tracing]\n" + lines.replace("FILE", str(tmp_path / "file"))
    with pytest.raises(RuntimeError, match=complaint) as raised:
        Daemon(config).__enter__()
    assert "canary" not in str(raised.value)

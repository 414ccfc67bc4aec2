import contextlib
import json
import re
import socket
import subprocess
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from doc_snippets import ROOT
from observed import Collector, ObservedDaemon
from real_daemon import Daemon, eventually
from sandboxd import errors

RULES = ROOT / "deploy/prometheus/alerts.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/sandboxd.json").read_text())
PANEL_QUERIES = [t["expr"] for p in DASHBOARD["panels"] for t in p.get("targets", [])]
(ALERTS,) = (group["rules"] for group in yaml.safe_load(RULES.read_text())["groups"])
MANUAL = (ROOT / "docs/observability.md").read_text()

CONFIG = """
[backends.fake]
enabled = true
[templates.ready]
backend = "linux"
warm = 1
[[policy.exec]]
name = "no"
effect = "deny"
commands = ["forbidden*"]
[[policy.exec]]
name = "maybe"
effect = "ask"
commands = ["echo held*"]
"""


@pytest.fixture(scope="module")
def busy():
    """A daemon that has done a little of everything."""
    with (
        Collector() as collector,
        ObservedDaemon(CONFIG + collector.table()) as daemon,
        daemon.client(retry_time=0) as client,
    ):
        box = client.create(cpus=0.5, memory_bytes=64 << 20)
        for _ in range(3):
            box.run(["true"])
        with pytest.raises(errors.PolicyDeniedError):
            box.run(["forbidden"])
        with pytest.raises(errors.PathNotFoundError):
            box.files.read("missing")
        client.create().pause()
        client.create().delete()
        client.fake.lose(client.create(backend="fake").id)
        client.fake.fault("CreateSandbox", errors.BackendFailedError, times=1)
        with pytest.raises(errors.BackendFailedError):
            client.create(backend="fake")
        eventually(lambda: daemon.metric("sandboxd_warm_sandboxes") == 1)
        eventually(lambda: daemon.metric("sandboxd_event_loop_delay_seconds_count"))
        yield daemon


def test_promtool_accepts_the_metrics(busy):
    text = busy.get("/metrics")[1]
    assert "sandboxd_rpc_duration_seconds_bucket" in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_promtool_accepts_the_rules_and_each_fires_when_it_should():
    tests = RULES.with_name("alerts_test.yml")
    subprocess.run(["promtool", "check", "rules", RULES], check=True)
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    tested = re.findall(r"alertname: (\w+)", tests.read_text())
    assert tested == [rule["alert"] for rule in ALERTS]


def test_the_numbers_are_those_of_what_happened(busy):
    calls, metric = "sandboxd_rpc_calls_total", busy.metric
    assert metric(calls, method="Run", backend="linux", code="OK") == 3
    assert metric(calls, method="Run", backend="linux", reason="POLICY_DENIED") == 1
    assert metric(calls, code="NOT_FOUND", reason="FILE_NOT_FOUND") == 1
    assert metric(calls, method="CreateSandbox", backend="linux", code="OK") == 3
    assert metric(calls, backend="fake", reason="BACKEND_FAILED") == 1
    assert metric("sandboxd_rpc_duration_seconds_count", method="Run") == 4
    operations = "sandboxd_backend_operations_total"
    assert metric(operations, backend="linux", operation="create", code="OK") == 4
    assert metric(operations, backend="fake", operation="create") == 2
    assert metric(operations, backend="fake", operation="create", code="OK") == 1
    assert metric("sandboxd_sandboxes", backend="linux", state="running") == 1
    assert metric("sandboxd_sandboxes", backend="linux", state="paused") == 1
    assert metric("sandboxd_reserved_cpus") == 0.5
    assert metric("sandboxd_sandbox_ends_total", reason="deleted") == 1
    assert metric("sandboxd_sandbox_ends_total", backend="fake", reason="lost") == 1
    assert metric("sandboxd_refusals_total", action="exec") == 1
    assert metric("sandboxd_audit_failures_total") == 0


def test_an_approval_is_counted_while_it_waits_and_when_it_is_settled():
    with ObservedDaemon(CONFIG) as daemon, daemon.client() as client:
        box = client.create()
        with ThreadPoolExecutor() as pool:
            held = pool.submit(box.run, ["echo", "held"])
            (approval,) = eventually(lambda: list(client.approvals.list()))
            waiting = daemon.metric("sandboxd_approvals_pending")
            open_calls = daemon.metric("sandboxd_rpc_open_calls")
            client.approvals.deny(approval.id)
            assert isinstance(held.exception(), errors.SandboxdError)
        assert (waiting, open_calls) == (1, 1)
        assert daemon.metric("sandboxd_approvals_pending") == 0
        assert daemon.metric("sandboxd_approvals_total", state="denied") == 1


def test_no_label_holds_what_a_caller_wrote():
    with ObservedDaemon() as daemon, daemon.client(retry_time=0) as client:
        daemon.ctl("tenant", "create", "canary")
        with daemon.client(token=client.tokens.create(tenant="canary").text) as member:
            box = member.create(name="canary", labels={"canary": "canary"})
            box.run(["echo", "canary"])
            box.delete()
        for option in ("backend", "template", "snapshot"):
            with pytest.raises(errors.SandboxdError):
                client.create(**{option: "canary"})
        text = daemon.get("/metrics")[1]
        assert "BACKEND_NOT_FOUND" in text
        assert "canary" not in text
        assert box.id not in text


def test_every_query_names_metrics_and_labels_that_exist(busy):
    labels_of = {"up": set()}
    for sample in busy.samples():
        labels_of.setdefault(sample.name, set()).update(sample.labels)
    variables = [v["query"] for v in DASHBOARD["templating"]["list"][1:]]
    for query in [*PANEL_QUERIES, *variables, *(rule["expr"] for rule in ALERTS)]:
        pattern = r"\b((?:sandboxd|process)_\w+|up\b)(?:\{(.*?)\})?"
        selectors = re.findall(pattern, query, re.DOTALL)
        assert selectors, query
        for name, matchers in selectors:
            assert name in labels_of, query
            used = set(re.findall(r'(\w+)[=!]~?=?"', matchers))
            assert used - {"job", "instance"} <= labels_of[name], query


def test_the_manual_lists_every_metric_and_alert(busy):
    served = re.findall(r"^# TYPE (\w+)", busy.get("/metrics")[1], re.MULTILINE)
    assert set(re.findall(r"`((?:sandboxd|process)_\w+)`", MANUAL)) == set(served)
    listed = re.findall(r"^\| `(Sandboxd\w+)` \| (\w+)", MANUAL, re.MULTILINE)
    assert listed == [(rule["alert"], rule["labels"]["severity"]) for rule in ALERTS]


def test_a_real_prometheus_has_data_for_every_panel(busy, tmp_path):
    job = {
        "job_name": "sandboxd",
        "scrape_interval": "250ms",
        "static_configs": [{"targets": [f"127.0.0.1:{busy.port}"]}],
    }
    (tmp_path / "config.yml").write_text(yaml.dump({"scrape_configs": [job]}))
    argv = ["prometheus", "--config.file=config.yml", "--storage.tsdb.path=data"]
    argv += ["--web.listen-address=127.0.0.1:0"]
    log = tmp_path / "log"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_data(query):
        query = query.replace("$__rate_interval", "10m")
        query = urllib.parse.quote(re.sub(r"\$(instance|backend)", ".*", query))
        with opener.open(f"http://{address}/api/v1/query?query={query}") as answer:
            return bool(json.load(answer)["data"]["result"])

    with (
        log.open("w") as output,
        subprocess.Popen(argv, cwd=tmp_path, stderr=output) as prometheus,
    ):
        try:
            eventually(lambda: "Server is ready" in log.read_text())
            address = re.search(r"Listening on.*address=(\S+)", log.read_text())[1]
            eventually(lambda: has_data("sum_over_time(up[10m]) >= 2"))
            assert [query for query in PANEL_QUERIES if not has_data(query)] == []
        finally:
            prometheus.kill()


def test_there_is_no_listener_unless_the_config_asks():
    with Daemon() as daemon:
        eventually(lambda: "serving" in daemon.log())
        assert "serving metrics" not in daemon.log()


def test_it_is_unready_while_it_drains():
    with ObservedDaemon() as daemon:
        assert daemon.get("/readyz") == (200, "serving\n")
        daemon.ctl("drain")
        assert daemon.get("/readyz") == (503, "draining\n")
        assert daemon.get("/healthz") == (200, "draining\n")
        assert daemon.metric("sandboxd_state", state="draining") == 1
        daemon.ctl("undrain")
        assert daemon.get("/readyz?verbose=1") == (200, "serving\n")


def test_it_is_alive_but_unready_while_a_backend_holds_up_its_start(tmp_path):
    with socket.socket(socket.AF_UNIX) as engine, ThreadPoolExecutor() as pool:
        engine.bind(str(tmp_path / "s"))
        engine.listen()
        table = f'[backends.docker]\nenabled = true\naddress = "unix://{tmp_path}/s"'
        daemon = ObservedDaemon(table)
        entering = pool.submit(daemon.__enter__)
        with contextlib.ExitStack() as stack:
            stack.push(daemon)
            stack.callback(entering.result)
            with engine, engine.accept()[0]:
                assert daemon.get("/healthz") == (200, "starting\n")
                assert daemon.get("/readyz") == (503, "starting\n")
            entering.result()
            assert daemon.get("/readyz")[0] == 200
            available = {
                sample.labels["backend"]: sample.value
                for sample in daemon.samples()
                if sample.name == "sandboxd_backend_available"
            }
            assert (available["linux"], available["docker"]) == (1, 0)


def test_bad_requests_and_idle_connections_do_not_fail_a_probe(busy):
    assert busy.get("/")[0] == 404
    assert busy.get("/metrics", "POST")[0] == 405
    assert busy.get("/metrics", "HEAD") == (200, "")
    address = ("127.0.0.1", busy.port)
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(address)) for _ in range(100)
        ]
        assert busy.get("/healthz")[0] == 200
        idle[-1].sendall(b"\x16\x03\x01 not HTTP\r\n\r\n")
        assert idle[-1].recv(100).startswith(b"HTTP/1.1 400")


def test_other_connections_do_not_push_out_a_probe(busy):
    def connect(source, first_words):
        connection = socket.create_connection(
            ("127.0.0.1", busy.port), None, (source, 0)
        )
        stack.enter_context(connection).sendall(first_words)
        return connection

    request = b"GET /healthz HTTP/1.1\r\nHost: probe\r\n\r\n"
    with contextlib.ExitStack() as stack:
        silent, halfway = connect("127.0.0.1", b""), connect("127.0.0.2", request[:9])
        for _ in range(100):
            connect("127.0.0.1", b"")
            connect("127.0.0.1", request[:9])
        assert busy.get("/healthz")[0] == 200
        for probe, rest in ((silent, request), (halfway, request[9:])):
            probe.sendall(rest)
            assert probe.recv(100).startswith(b"HTTP/1.1 200")


def test_a_port_that_is_taken_stops_the_start(busy):
    with pytest.raises(RuntimeError, match=r"in use.*metrics\.listen"):
        Daemon(f'[metrics]\nlisten = "127.0.0.1:{busy.port}"').__enter__()

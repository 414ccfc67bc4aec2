"""With its daemon gone, a client says so or carries on, and runs nothing twice."""

import hashlib
import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from real_daemon import eventually
from stand_in_daemon import Refusal, StandIn

from sandboxd import _backoff, errors, v1

MIB = 1 << 20
GATED = "echo x >>runs; echo one; until [ -e gate ]; do sleep 0.02; done; echo two; exit 3"


@pytest.fixture
def box(connect, mortal):
    return connect(mortal.address).create()


def test_no_daemon_is_named_in_the_error(connect, tmp_path):
    with pytest.raises(errors.DaemonUnreachableError, match="no daemon listens at unix:/"):
        connect(f"unix:{tmp_path}/s").create()


def test_a_run_goes_on_over_a_restart_and_runs_once(box, mortal):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(box.run, shell=GATED)
        eventually(lambda: box.files.exists("runs"))
        mortal.restart()
        box.files.write("gate", "")
        assert (running.result().stdout, running.result().exit_code) == (b"one\ntwo\n", 3)
    assert box.files.read("runs") == b"x\n"


def test_input_and_output_pass_once_over_restarts(box, mortal):
    data, digest, marks = os.urandom(24 * MIB), hashlib.sha256(), [14 * MIB, 2 * MIB]
    with box.start(shell="echo x >>runs; cat", stdin=data) as process:
        for output in process:
            digest.update(output.data)
            if marks and output.offset >= marks[-1]:
                marks.pop()
                mortal.restart()
    assert not marks
    assert digest.digest() == hashlib.sha256(data).digest()
    assert box.files.read("runs") == b"x\n"


def test_a_daemon_that_stays_away_is_reported_with_the_commands_id(connect, box, mortal):
    hasty = connect(mortal.address, retry_time=0.1).get(box.id)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(hasty.run, shell=GATED, request_id="job")
        eventually(lambda: box.files.exists("runs"))
        mortal.kill()
        with pytest.raises(errors.DaemonUnreachableError, match="command job may have started"):
            running.result()
    mortal.start()
    box.files.write("gate", "")
    assert box.attach("job").collect().stdout == b"one\ntwo\n"
    assert box.files.read("runs") == b"x\n"


def test_a_read_goes_on_over_a_restart_unless_the_file_changed(box, mortal):
    data = os.urandom(24 * MIB)
    box.files.write("same", data)
    box.files.write("other", data)
    same, other, tree = box.files.stream("same"), box.files.stream("other"), box.files.read_tree()
    head, _, _ = next(same), next(other), next(tree)
    mortal.restart()
    box.files.write("other", data[1:])
    assert hashlib.sha256(head + b"".join(same)).digest() == hashlib.sha256(data).digest()
    with pytest.raises(errors.DataLossError, match="changed"):
        list(other)
    with pytest.raises(errors.DaemonUnreachableError, match="within the tree"):
        list(tree)


def test_an_upload_starts_again_only_if_it_can(box, mortal):
    class RestartingFile(io.BytesIO):
        restarted = False

        def read1(self, size):
            if self.tell() > MIB and not self.restarted:
                mortal.restart()
                self.restarted = True
            return super().read1(size)

    data = os.urandom(3 * MIB)
    box.files.write("f", RestartingFile(data))
    once = RestartingFile(bytes(3 * MIB))
    with pytest.raises(errors.DaemonUnreachableError):
        box.files.write("f", iter(lambda: once.read1(MIB), b""))
    eventually(lambda: once.restarted)
    assert box.files.read("f") == data


def test_watches_and_cells_go_on_over_a_restart(connect, box, mortal):
    source = "import os, time\nprint('one')\nwhile not os.path.exists('gate'): time.sleep(0.02)\n7"
    box.files.mkdir("quiet")
    with (
        connect(mortal.address).events(sandbox=box.id) as events,
        box.files.watch("quiet") as changes,
    ):
        steps = box.code.stream(source)
        first = next(steps)
        box.renew()
        assert next(events).event.type == v1.EVENT_TYPE_RENEWED
        mortal.restart()
        box.files.write("gate", "")
        rest = list(steps)
        assert b"".join(step.stdout for step in [first, *rest]) == b"one\n"
        assert rest[-1].finished.outcome == v1.CELL_OUTCOME_SUCCEEDED
        assert next(changes).type == "overflow"
        box.delete()
        assert next(events).event.type == v1.EVENT_TYPE_ENDED


@pytest.mark.parametrize(
    "refusal", [("UNAVAILABLE", "SHUTTING_DOWN"), ("RESOURCE_EXHAUSTED", "LIMIT_REACHED")]
)
def test_a_retry_sends_the_same_request(connect, refusal):
    def create(request):
        if len(daemon.requests("CreateSandbox")) < 3:
            raise Refusal(*refusal)
        return v1.CreateSandboxResponse(sandbox=v1.Sandbox(id="sb-1"))

    with StandIn(CreateSandbox=create) as daemon:
        assert connect(daemon.address).create().id == "sb-1"
    first, *others = daemon.requests("CreateSandbox")
    assert first.request_id
    assert others == [first, first]


@pytest.fixture
def sleep_for_an_hour(monkeypatch):
    """Moves the client's clock as a suspended machine does."""
    slept = []
    clock = SimpleNamespace(time=lambda: time.time() + sum(slept), monotonic=time.monotonic)
    monkeypatch.setattr(_backoff, "time", clock)
    return lambda: slept.append(3600)


@pytest.mark.parametrize("method", ["run", "start"])
def test_a_command_that_may_be_forgotten_is_not_sent_again(connect, sleep_for_an_hour, method):
    def break_off(request):
        sleep_for_an_hour()
        raise Refusal("UNAVAILABLE")

    def forget(request):
        raise Refusal("NOT_FOUND", "EXEC_NOT_FOUND")

    with StandIn(Run=break_off, Start=break_off, Wait=forget) as daemon:
        box = connect(daemon.address, retry_time=5).get("sb-1")
        with pytest.raises(errors.ExecNotFoundError, match="command job may have run"):
            getattr(box, method)(["true"], request_id="job")
    assert len(daemon.requests(method.title())) == 1


def test_a_create_that_may_be_forgotten_is_not_sent_again(connect, sleep_for_an_hour):
    def break_off(request):
        sleep_for_an_hour()
        raise Refusal("UNAVAILABLE")

    with StandIn(CreateSandbox=break_off) as daemon, pytest.raises(errors.UnavailableError):
        connect(daemon.address, retry_time=5).create()
    assert len(daemon.requests("CreateSandbox")) == 1


def test_a_long_run_goes_on_over_a_restart(box, mortal, sleep_for_an_hour):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(box.run, shell=GATED)
        eventually(lambda: box.files.exists("runs"))
        sleep_for_an_hour()
        mortal.restart()
        box.files.write("gate", "")
        assert running.result().stdout == b"one\ntwo\n"
    assert box.files.read("runs") == b"x\n"


def test_what_is_not_safe_to_repeat_is_tried_once(connect):
    def refuse(request):
        raise Refusal("UNAVAILABLE", "SANDBOX_UNREACHABLE")

    calls = {
        "Move": lambda: box.files.move("a", "b"),
        "Remove": lambda: box.files.remove("a"),
        "MakeDirectory": lambda: box.files.mkdir("a"),
        "Signal": lambda: box.attach("e").signal(15),
        "WriteStdin": lambda: box.attach("e").close_stdin(),
        "InterruptCell": lambda: box.code.interrupt(),
        "ExposePort": lambda: box.ports.expose(80),
        "CreateToken": lambda: client.tokens.create(),
        "CreateTenant": lambda: client.tenants.create(v1.Tenant(name="a")),
    }
    handlers = dict.fromkeys(calls, refuse)
    handlers["Wait"] = lambda request: v1.WaitResponse(exec=v1.Exec(terminal=True))
    with StandIn(Attach=lambda request: [v1.AttachResponse()], **handlers) as daemon:
        client = connect(daemon.address)
        box = client.get("sb-1")
        for name, call in calls.items():
            with pytest.raises(errors.SandboxUnreachableError):
                call()
            assert len(daemon.requests(name)) == 1


@pytest.mark.parametrize("outputs", [[], [v1.Output(offset=5, data=b"x")]], ids=["cut", "gap"])
def test_a_stream_that_does_not_fit_together_is_no_result(connect, outputs):
    events = [v1.ExecEvent(started=v1.Exec()), *(v1.ExecEvent(output=o) for o in outputs)]
    with StandIn(Attach=lambda request: [v1.AttachResponse(event=e) for e in events]) as daemon:
        process = connect(daemon.address).get("sb-1").attach("e")
        with pytest.raises(errors.DataLossError, match="offset 5" if outputs else "did not say"):
            process.collect()


def test_a_call_that_gets_no_answer_times_out(connect):
    client = connect(call_timeout=0.05)
    with connect().create(backend="fake") as box:
        connect().fake.fault("Stat", delay=1000, sandbox_id=box.id)
        with pytest.raises(TimeoutError, match="did not answer in time"):
            client.get(box.id).files.stat(".")

"""A plug-in that crashes, hangs or answers nonsense costs only its own sandboxes."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from real_daemon import PATIENCE, eventually
from sandboxd import errors, v1


def create_error(host, backend="faulty"):
    """What a create says, or nothing if it succeeds. The Python client would retry some."""
    done = host.sh(f"sandboxctl create --backend {backend}")
    return done.stderr if done.returncode else ""


def assert_others_work(host):
    with host.client() as client, client.create(backend="linux") as box:
        assert box.run(shell="echo fine").stdout == b"fine\n"


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("Create INTERNAL", errors.BackendFailedError, "made up"),
        ("Create UNAUTHENTICATED", errors.BackendFailedError, "made up"),
        ("Create INVALID_ARGUMENT", errors.InvalidArgumentError, "made up"),
        ("Create RESOURCE_EXHAUSTED", errors.BackendFullError, "made up"),
        ("Dial NOT_FOUND", errors.BackendFailedError, "the guest did not start"),
        (
            "relative workspace",
            errors.BackendFailedError,
            "workspace must be an absolute path",
        ),
        ("forged id", errors.BackendFailedError, "native_id must be"),
        ("huge reply", errors.BackendFailedError, "larger than max"),
        ("garbles", errors.BackendFailedError, "broke the protocol"),
    ],
)
def test_a_bad_create_fails_and_leaves_nothing(
    host, client, fault, name, error, message
):
    fault(name)
    with pytest.raises(error, match=message) as raised:
        client.create(backend="faulty")
    assert "\x1b" not in str(raised.value)
    assert len(str(raised.value)) < 1500
    eventually(lambda: not host.records("faulty"))


def test_a_native_id_is_bounded(client, fault):
    fault("id 1024")
    client.create(backend="faulty").delete()
    fault("id 1025")
    with pytest.raises(errors.BackendFailedError, match="at most 1024 bytes"):
        client.create(backend="faulty")


def test_garbled_bytes_end_only_that_sandbox(host, client, fault):
    with (
        client.create(backend="faulty") as box,
        client.create(backend="example") as other,
    ):
        fault("garbles")
        with pytest.raises(errors.SandboxEndedError, match="broke the protocol"):
            box.run(shell="true")
        assert other.run(shell="echo fine").stdout == b"fine\n"


def test_measure_is_optional(client, fault):
    with client.create(backend="faulty") as box:
        box.start(shell="exec sleep 600")
        fault("Measure UNIMPLEMENTED")
        assert box.usage().processes == 1
        fault("Measure INTERNAL")
        with pytest.raises(errors.BackendFailedError, match="made up"):
            box.usage()


def test_a_failed_destroy_is_tried_again(host, client, fault):
    box = client.create(backend="faulty")
    fault("Destroy INTERNAL")
    assert "made up" in host.sh(f"sandboxctl rm {box.id}").stderr
    assert box.id in host.records("faulty")
    fault("")
    eventually(lambda: box.id not in host.records("faulty"))


def test_a_crash_in_create_leaves_nothing(rig):
    host = rig.daemon(rig.table())
    with host.client() as client, client.create(backend="faulty") as older:
        rig.fault("Create crashes")
        assert 'the plug-in of backend "faulty"' in create_error(host)
        rig.fault("")
        eventually(lambda: host.records("faulty") == [older.id])
        assert older.run(shell="echo fine").stdout == b"fine\n"


def test_a_create_that_hangs_holds_up_nothing_else(rig):
    host = rig.daemon(rig.table(create_timeout="1h"))
    rig.fault("Create hangs")
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(create_error, host)
        try:
            rig.await_strike()
            rig.fault("")
            assert_others_work(host)
            assert create_error(host) == ""
            assert not hung.done()
        finally:
            os.kill(host.plugin_pid("faulty"), signal.SIGKILL)
        assert hung.result()


def test_hung_creates_use_up_only_their_own_backends_limit(rig):
    host = rig.daemon(
        rig.table(timeout="1h", create_timeout="1h"),
        "[limits]\npending_creates = 1\n",
        '[routing]\norder = ["faulty", "linux"]\nfailover = true\n',
    )
    rig.fault("Create hangs")
    with ThreadPoolExecutor() as pool:
        pool.submit(create_error, host)
        try:
            rig.await_strike()
            assert "limits.pending_creates" in create_error(host)
            assert_others_work(host)
            with host.client() as client, client.create() as box:
                assert box.info.backend == "linux"
        finally:
            rig.fault("")
            os.kill(host.plugin_pid("faulty"), signal.SIGKILL)
    eventually(lambda: not create_error(host))


def test_creates_that_find_it_down_hold_no_room(rig):
    host = rig.daemon(rig.table(start_wait="0s"), "[limits]\nsandboxes = 1\n")
    host.await_available("faulty")
    first = host.plugin_pid("faulty")
    rig.fault("Describe UNAVAILABLE")
    os.kill(first, signal.SIGKILL)
    eventually(lambda: "plug-in will be started again" in host.log())
    for _ in range(2):
        assert 'the plug-in of backend "faulty"' in create_error(host)
    assert_others_work(host)


def test_a_create_that_hangs_times_out_and_routing_goes_on(rig):
    routing = '[routing]\norder = ["faulty", "linux"]\nfailover = true\n'
    host = rig.daemon(rig.table(create_timeout="1s"), routing)
    rig.fault("Create hangs")
    assert "did not answer Create within 1s" in create_error(host)
    with host.client() as client, client.create() as box:
        assert box.info.backend == "linux"
    eventually(lambda: not host.records("faulty"))


def test_one_that_stops_answering_is_replaced(rig):
    host = rig.daemon(rig.table(timeout="10s"))
    eventually(lambda: not create_error(host))
    with host.client() as client:
        (box,) = client.list()
        first = eventually(lambda: host.plugin_pid("faulty"))
        os.kill(first, signal.SIGSTOP)
        assert_others_work(host)
        eventually(lambda: not os.path.exists(f"/proc/{first}"))
        assert box.run(shell="echo back").stdout == b"back\n"


def test_a_frozen_one_stalls_neither_other_sandboxes_nor_the_daemons_stop(rig):
    host = rig.daemon(rig.example(), rig.table(timeout="1h"))
    with host.client() as client:
        frozen = client.create(backend="faulty")
        other = client.create(backend="example")
        os.kill(host.plugin_pid("faulty"), signal.SIGSTOP)
        with subprocess.Popen(
            ["sandboxctl", "--address", host.address, "exec", frozen.id, "--", "true"]
        ) as stalled:
            try:
                assert other.run(["echo", "fine"]).stdout == b"fine\n"
                assert_others_work(host)
                assert stalled.poll() is None
                host.process.terminate()
                assert host.process.wait(PATIENCE) == 0
            finally:
                stalled.kill()
        host.start()
        assert frozen.run(["echo", "back"]).stdout == b"back\n"


@pytest.mark.parametrize("name", ["Describe hangs", "List hangs"])
def test_the_daemon_starts_without_one_that_hangs(rig, name):
    rig.fault(name)
    host = rig.daemon(rig.table(timeout="1h", start_wait=None))
    rig.await_strike()
    assert "has not answered yet" in create_error(host)
    assert_others_work(host)


def test_sandboxes_wait_for_a_plugin_that_is_down_at_the_start(rig):
    host = rig.daemon(rig.table(start_wait="0s"))
    host.await_available("faulty")
    with host.client() as client, client.create(backend="faulty") as box:
        box.files.write("kept", "text")
        rig.fault("Describe crashes")
        host.restart()
        assert not host.backend("faulty").available
        assert box.refresh().state == v1.SANDBOX_STATE_RUNNING
        rig.fault("")
        eventually(
            lambda: host.sh(f"sandboxctl exec {box.id} -- cat kept").stdout == "text"
        )


@pytest.mark.parametrize(
    ("name", "most", "message"),
    [
        ("bytes", 2 << 20, "larger than max"),
        ("problems", 32, "more than 32 problems"),
        ("ids", 16_384, "more than 16384 ids"),
    ],
)
def test_a_reply_is_bounded(rig, name, most, message):
    rig.fault(f"{name} {most + 1}")
    rig.serve()
    host = rig.daemon(rig.table(address=rig.address, start_wait="0s"))
    eventually(lambda: message in host.checks("faulty"))
    rig.fault(f"{name} {most}")
    host.await_available("faulty")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("egress alone", "EGRESS needs NETWORK_ISOLATION"),
        ("lists paths", '"../linux" is no sandbox\'s id'),
        ("Describe UNIMPLEMENTED", "made up"),
        ("fatal problem", "no licence; buy one"),
    ],
)
def test_nonsense_makes_it_unavailable_while_it_lasts(rig, name, message):
    rig.fault(name)
    rig.serve()
    host = rig.daemon(rig.table(address=rig.address, start_wait="0s"))
    eventually(lambda: message in host.checks("faulty"))
    assert message in create_error(host)
    rig.fault("")
    host.await_available("faulty")
    assert create_error(host) == ""


def test_it_cannot_come_back_weaker(rig):
    host = rig.daemon(rig.table())
    rig.fault("drops disk limit")
    os.kill(host.plugin_pid("faulty"), signal.SIGKILL)
    eventually(lambda: host.log().count("plug-in answers") == 2)
    assert "fewer capabilities" in create_error(host)

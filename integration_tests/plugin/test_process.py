"""How the daemon starts a plug-in, or finds one, and what it lets it claim."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from real_daemon import eventually
from sandboxd import errors, v1


def shell(rig, script, **keys):
    return rig.table(
        "script", command=["/bin/sh", "-c", script], start_wait="0s", **keys
    )


def test_it_gets_only_what_the_config_gives(rig, monkeypatch):
    monkeypatch.setenv("ONLY_IN_THE_DAEMON", "1")
    table = rig.table(
        "script", command=["/bin/sleep", "600"], start_wait="0s", timeout="1h"
    )
    host = rig.daemon(table + 'environment = { GIVEN = "a b=$c" }\n')
    process = Path("/proc", eventually(lambda: re.search(r"pid=(\d+)", host.log()))[1])
    eventually(lambda: read(process / "environ"))
    folder = host.plugin_folder("script")
    assert sorted(read(process / "environ").split("\0")[:-1]) == [
        "GIVEN=a b=$c",
        f"SANDBOXD_PLUGIN_SOCKET={folder}/plugin.sock",
    ]
    assert (process / "cwd").readlink() == folder
    # The loader has files open for a moment.
    eventually(lambda: sorted(os.listdir(process / "fd")) == ["0", "1", "2"])


def read(path):
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_its_children_end_with_the_daemon(rig, how):
    host = rig.daemon(shell(rig, "trap '' TERM IO; sleep 600 & echo $! >child; wait"))
    pid = eventually(lambda: read(host.plugin_folder("script") / "child")).strip()
    # It is tied to the daemon just after it has started.
    eventually(lambda: "plug-in started" in host.log())
    host.process.send_signal(how)
    host.process.wait()
    eventually(lambda: not read(f"/proc/{pid}/cmdline"))


def test_one_that_exits_is_logged_and_started_again(rig):
    host = rig.daemon(shell(rig, "printf 'no \\033[1mlicence' >&2; exit 7"))
    eventually(lambda: host.log().count("plug-in will be started again") >= 3)
    eventually(lambda: "it exited with 7" in host.checks("script"))
    eventually(lambda: "licence" in host.log())
    assert "\x1b" not in host.log()


def test_a_missing_program_is_named(rig):
    host = rig.daemon(rig.table(command=["/no/such"], start_wait="0s"))
    eventually(lambda: '"/no/such": No such file' in host.checks("faulty"))


def test_a_flood_of_output_is_dropped(rig):
    host = rig.daemon(shell(rig, "seq 50000; exit 1"))
    eventually(lambda: "plug-in output dropped" in host.log())
    assert host.log().count("\n") < 25_000


def test_the_first_line_past_the_rate_is_dropped(rig):
    # It is started again and again, so one run that a stall stretches does not matter.
    host = rig.daemon(shell(rig, "seq -f line%g 101; exit 1"))
    eventually(
        lambda: re.search(
            r"line100\b.*\n(?:(?!.*plug-in output).*\n)*.*output dropped.* lines=1\b",
            host.log(),
        )
    )


def test_a_state_folder_may_be_too_deep_for_a_socket(rig):
    (rig.folder / "config.toml").write_text(rig.example())
    state = rig.folder / ("deep" * 30)
    address = f"unix:{rig.folder}/socket"
    argv = ["sandboxd", "--config", rig.folder / "config.toml", "--state-dir", state]
    with subprocess.Popen([*argv, "--listen", address]) as daemon:
        try:
            eventually((rig.folder / "socket").exists)
            ask = ["sandboxctl", "--address", address]
            eventually(
                lambda: subprocess.run([*ask, "ls"], check=False).returncode == 0
            )
            run = [*ask, "run", "--backend", "example", "--", "echo", "deep"]
            assert subprocess.check_output(run) == b"deep\n"
        finally:
            daemon.terminate()


def test_an_address_may_come_after_the_daemon(rig):
    host = rig.daemon(rig.table(address=rig.address, start_wait="0s"))
    assert not host.backend("faulty").available
    assert "see that it runs" in host.checks("faulty")
    rig.serve()
    host.await_available("faulty")
    with host.client() as client, client.create(backend="faulty") as box:
        assert box.run(shell="echo late").stdout == b"late\n"


def test_orphans_are_destroyed_and_other_owners_spared(rig):
    rig.serve()
    ours, theirs = (rig.daemon(rig.table(address=rig.address)) for _ in range(2))
    with ours.client() as client, theirs.client() as other:
        kept, spared = client.create(backend="faulty"), other.create(backend="faulty")
        (record,) = rig.folder.glob(f"boxes/*/{kept.id}")
        orphan = record.with_name("sb-" + "a" * 20)
        orphan.touch()
        ours.restart()
        eventually(lambda: not orphan.exists())
        for box in (kept, spared):
            assert box.run(shell="echo alive").stdout == b"alive\n"


@pytest.mark.parametrize(
    ("fault", "max_tier", "tier", "doubted"),
    [
        ("claims microvm", "container", "CONTAINER", True),
        ("claims microvm", None, "UNKNOWN", True),
        ("", "MicroVM", "CONTAINER", False),
    ],
)
def test_the_tier_counts_only_up_to_the_config(rig, fault, max_tier, tier, doubted):
    rig.fault(fault)
    host = rig.daemon(rig.table(max_tier=max_tier))
    assert host.backend("faulty").tier == v1.IsolationTier.Value(
        f"ISOLATION_TIER_{tier}"
    )
    assert ("set max_tier" in host.checks("faulty")) == doubted
    with host.client() as client, pytest.raises(errors.TierTooLowError):
        client.create(backend="faulty", minimum_tier="gvisor")


def test_create_carries_the_limits_and_no_variable(rig):
    rig.fault("echoes requests")
    host = rig.daemon(rig.table())
    done = host.sh(
        "sandboxctl create --backend faulty --cpus 1.5 --memory 64M --pids 77 --disk 128M"
        " --gpus 2 -e KEPT=from-create"
    )
    for field in (
        "cpus: 1.5",
        f"memory_bytes: {64 << 20}",
        "max_processes: 77",
        f"disk_bytes: {128 << 20}",
        "gpus: 2",
    ):
        assert field in done.stderr
    assert "from-create" not in done.stderr


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("", "either `command` or `address`"),
        ('command = ["/a"]\naddress = "unix:/b"', "not both"),
        ("command = []", "absolute path"),
        ('command = ["python3", "a.py"]', "absolute path"),
        ('command = ["/a", "b\\u0000c"]', "NUL"),
        ('command = ["/a"]\nenvironment = { "A=B" = "c" }', "without `=`"),
        ('command = ["/a"]\nenvironment = { A = 1 }', "environment.A"),
        ('command = ["/a"]\nenvironment = ["A=B"]', "environment"),
        (
            'command = ["/a"]\nenvironment.SANDBOXD_PLUGIN_SOCKET = "s"',
            "the daemon sets",
        ),
        ('command = ["/a"]\nmax_tier = "vm"', "microvm"),
        ('command = ["/a"]\ntimeout = "0s"', "from 1s to 1h"),
        ('address = "plugin.invalid:50051"', "unix:PATH"),
        (f"address = {json.dumps('unix:/' + 'a' * 107)}", "107 bytes"),
        (
            'address = "unix:/b"\nenvironment.A = "b"',
            "only for a plug-in that the daemon starts",
        ),
    ],
)
def test_a_bad_table_is_refused(tmp_path, keys, complaint):
    config = tmp_path / "config.toml"
    config.write_text(f"[backends.plugin]\n{keys}\n")
    argv = ["sandboxd", "--config", config, "--check-config"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr
    assert "config.toml:" in done.stderr

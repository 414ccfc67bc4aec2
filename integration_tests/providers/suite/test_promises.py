"""What the provider was told, as seen from its side: the network, the expiry, and no key."""

import subprocess
import time
from pathlib import Path

import pytest
from integration_tests.providers.shared.network import SITES
from real_daemon import eventually
from sandboxd import SandboxdError

ONE, TWO = SITES


def reaches(stand_in, site):
    """Whether a program that the daemon knows nothing of gets past the provider's firewall."""
    (sandbox,) = stand_in.sandboxes.values()
    argv = ["curl", "--silent", "--noproxy", "*", "--resolve", f"{site}:80:{SITES[site]}", site]
    return stand_in.run(sandbox.box.run(argv))[1] == f"hello from {site}".encode()


def files_with(text, *paths):
    argv = ["grep", "-rlsF", "--devices=skip", "-e", text, *paths]
    return subprocess.run(argv, capture_output=True, text=True, check=False).stdout.split()


def test_the_network_is_blocked_by_default_or_the_sandbox_is_refused(
    provider, stand_in, client, create
):
    if provider.isolates:
        with client.create():
            assert not reaches(stand_in, ONE)
        return
    made = stand_in.made
    with pytest.raises(SandboxdError) as raised:
        client.create()
    assert raised.value.reason == "CAPABILITY_MISSING"
    assert stand_in.made == made
    with create():
        assert reaches(stand_in, ONE)


def test_an_allow_rule_opens_no_other_site(provider, stand_in, client):
    if "EGRESS" not in provider.required.split():
        pytest.skip("the backend has no egress rules")
    with client.create(allow=[ONE]):
        assert not reaches(stand_in, TWO)


def test_the_provider_ends_a_sandbox_after_its_lease(provider, stand_in, create):
    if not provider.has_expiry:
        pytest.skip("the provider has no expiry")
    began = time.time()
    with create(ttl=600):
        (sandbox,) = stand_in.sandboxes.values()
        eventually(lambda: (sandbox.expires_at or 0) >= began + 600)
        # An expiry that cannot be moved is `max_lifetime`. Others follow the lease and its grace.
        longest = 3600 if provider.name in ("modal", "runloop") else 600 + 2 * 300
        assert sandbox.expires_at <= time.time() + longest + 120


def test_the_key_is_in_no_sandbox_and_no_file_of_the_daemon(stand_in, daemon, create):
    mark = "a-mark-that-the-search-must-find"
    with (
        create() as box,
        box.start(["sh", "-c", "echo; cat"], env={"M": mark}, open_stdin=True) as shell,
    ):
        next(iter(shell))
        box.files.write("mark", mark)
        (sandbox,) = stand_in.sandboxes.values()
        pids = sandbox.box.host_pids()
        processes = [Path(f"/proc/{pid}/{part}") for pid in pids for part in ("environ", "cmdline")]
        for places in (processes, [sandbox.box.root]):
            assert files_with(mark, *places)
            assert files_with(stand_in.key, *places) == []
        assert files_with(stand_in.key, daemon.folder / "state", daemon.folder / "log") == []
        assert stand_in.key not in f"{box.refresh()} {box.info} {daemon.backend()}"


def test_doctor_makes_no_sandbox(stand_in, daemon):
    made = stand_in.made
    argv = ["sandboxctl", "--address", daemon.address, "doctor"]
    assert "billing" in subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    assert stand_in.made == made

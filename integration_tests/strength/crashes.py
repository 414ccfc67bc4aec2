"""Kills the daemon at random moments under load, and checks that nothing is lost or leaks."""

import argparse
import collections
import contextlib
import json
import random
import re
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from bare_api import BareApi
from enclosure import Enclosure, Fault, await_none
from modelled_client import BODY, HOST, ModelledClient, key_of
from operating import reload, serving
from real_daemon import PATIENCE
from sandboxd import v1

_TENANTS = ("a", "b", "c", "d")
_POOLS = ("a", "b")
# Of the load between two kills. Most of a round's work is the start and the checks.
_LONGEST_LOAD_SECONDS = 0.3
_SHARE_OF_KILLS_IN_A_START = 0.25


def _config(port: int, warm: bool) -> str:
    """The trail's files are small, so that kills also meet their rotation."""
    return f"""
        log.level = "warning"
        leases.default = "6h"
        audit = {{ max_file_size = "128KiB", max_files = 16 }}
        egress.allow_private = ["{HOST}"]
        egress.hosts = {{ "{HOST}:80" = "127.0.0.1:{port}" }}
    """ + "".join(
        f"""
        tenants.{name} = {{}}
        templates.{name} = {{ tenant = "{name}", warm = {int(warm and name in _POOLS)} }}
        """
        for name in _TENANTS
    )


class Trial:
    """A daemon and its clients. A leak gets `patience` seconds to go."""

    def __init__(self, daemon: Enclosure, port: int, seed: int) -> None:
        self.daemon, self.patience = daemon, float(PATIENCE)
        self.counts: collections.Counter[str] = collections.Counter()
        self._port, self._random = port, random.Random(seed)
        self._connections = contextlib.ExitStack()
        self._last_record = {"seq": 0, "mac": 64 * "0"}
        self._start_seconds = 0.1
        with daemon.client() as admin:
            self.clients = [
                ModelledClient(
                    name, admin.tokens.create(tenant=name).text, f"{seed} {name}"
                )
                for name in _TENANTS
            ]
        self._connect()
        self._baseline = daemon.census()
        reload(daemon, _config(port, warm=True))

    def close(self) -> None:
        self._connections.close()

    def _connect(self) -> None:
        self.close()
        connect = self._connections.enter_context
        self._admin = connect(BareApi(self.daemon.address))
        for client in self.clients:
            client.api = connect(BareApi(self.daemon.address, client.token))

    def _kill(self, moment: str) -> None:
        if self.daemon.process.poll() is not None:
            raise Fault(f"the daemon has ended by itself: {self.daemon.log()[-2000:]}")
        self.daemon.kill()
        self.counts[f"kills {moment}"] += 1

    def _side_by_side(
        self, each: Callable[[ModelledClient], None], own: Callable[[], None]
    ) -> None:
        with ThreadPoolExecutor(len(self.clients)) as threads:
            results = threads.map(each, self.clients)
            own()
            list(results)

    def crash(self, most_kills: int) -> int:
        """Kills it under load, and perhaps as it starts again. Returns how often."""

        killing = threading.Event()

        def kill_soon() -> None:
            try:
                time.sleep(self._random.uniform(0, _LONGEST_LOAD_SECONDS))
            finally:
                killing.set()
                self._kill("under load")

        self._side_by_side(lambda client: client.work(killing), kill_soon)
        kills = 1
        while kills < most_kills and self._random.random() < _SHARE_OF_KILLS_IN_A_START:
            self.crash_in_a_start()
            kills += 1
        self.recover()
        return kills

    def crash_in_a_start(self) -> None:
        # A start's first half is mostly the loading of libraries.
        with self.daemon.launch():
            time.sleep(self._start_seconds * self._random.uniform(0.3, 1.1))
            self._kill("in a start")

    def recover(self) -> None:
        began = time.monotonic()
        self.daemon.start()
        self._start_seconds = time.monotonic() - began
        self._connect()
        self._side_by_side(ModelledClient.recover, self._check_backend)
        self.check_trail()
        self.check_for_strays()

    def _check_backend(self) -> None:
        """What a crash leaves behind must not spoil the next start's probe."""
        backends = self._admin.call(v1.ListBackendsRequest()).backends
        (checks,) = (each.checks for each in backends if each.name == "linux")
        if bad := [check for check in checks if check.status != v1.CHECK_STATUS_OK]:
            raise Fault(f"the backend is not whole: {bad}")

    def check_trail(self) -> None:
        """It must verify, go on from the last check, and have each record that is due."""
        report = self._admin.call(v1.VerifyAuditRequest())
        if not report.intact:
            raise Fault(f"the audit trail does not verify: {report}")
        request = v1.ReadAuditRequest(after_sequence=self._last_record["seq"])
        found: collections.Counter[object] = collections.Counter()
        for response in self._admin.stream(request):
            for record in map(json.loads, response.records):
                if record["prev"] != self._last_record["mac"]:
                    raise Fault(f"the audit trail breaks before {record}")
                self._last_record = record
                found[key_of(record)] += 1
        self.counts["audit records"] += found.total()
        due: collections.Counter[object] = collections.Counter()
        for client in self.clients:
            due.update(client.records)
            self.counts.update(client.steps)
            client.records, client.steps = [], []
        if missing := due - found:
            raise Fault(f"the audit trail lacks {list(missing)}")

    def check_for_strays(self) -> None:
        """The next start would sweep them up, so they are looked for after each."""
        await_none(self._strays, "left over from a crash", self.patience)

    def _strays(self) -> object:
        daemon = self.daemon
        held = [daemon.backend_files(), daemon.cgroups(), daemon.loop_devices()]
        known = {box for client in self.clients for box in client.boxes}
        others = set(re.findall(r"sb-[0-9a-z]+", str(held))) - known
        guests = daemon.guests() - len(known)
        if len(others) != len(_POOLS) or guests != len(_POOLS):
            return f"{others} and {guests} guests, where the pools hold {len(_POOLS)}"
        return None

    def finish(self) -> None:
        self._side_by_side(ModelledClient.finish, lambda: None)
        self.check_trail()
        reload(self.daemon, _config(self._port, warm=False))
        self.check_for_leaks()

    def check_for_leaks(self) -> None:
        await_none(
            lambda: list(self.daemon.census() - self._baseline), "leaked", self.patience
        )


@contextlib.contextmanager
def trial_with(seed: int) -> Iterator[Trial]:
    with (
        serving(lambda request: BODY) as server,
        Enclosure(_config(server.server_port, warm=False), disk="2G") as daemon,
        contextlib.closing(Trial(daemon, server.server_port, seed)) as trial,
    ):
        # A kill cuts its connections.
        server.handle_error = lambda *details: None
        try:
            yield trial
        except Exception:
            print(f"The daemon's log ends:\n{daemon.log()[-3000:]}", file=sys.stderr)
            raise


def crash_often(kills: int, seed: int) -> collections.Counter[str]:
    """Returns how often each thing was done."""
    print(f"seed {seed}", flush=True)
    with trial_with(seed) as trial:
        done = 0
        while done < kills:
            before, done = done, done + trial.crash(kills - done)
            if before // 50 != done // 50:
                print(f"{done} kills", flush=True)
        trial.finish()
        return trial.counts


def main() -> None:
    parser = argparse.ArgumentParser("tools/dev soak crashes", description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=secrets.randbits(32))
    options = parser.parse_args()
    for what, count in sorted(crash_often(options.kills, options.seed).items()):
        print(f"{count:8} {what.replace('_', ' ')}")


if __name__ == "__main__":
    main()

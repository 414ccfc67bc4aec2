"""Takes many sandboxes through their lives, and checks that the daemon does not grow."""

import argparse
import dataclasses
import os
import signal
import statistics
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bare_api import BareApi
from enclosure import Enclosure, Fault, await_none
from real_daemon import PATIENCE, eventually
from sandboxd import v1

# So that what is kept for a time, or up to a size, reaches its bound early in the run.
_CONFIG = """
    log.level = "warning"
    leases.keep_ended = "10s"
    audit = { max_file_size = "1MiB", max_files = 8 }
    templates.pooled.warm = 2
"""
_CLIENTS = 4
_KIB = 1 << 10


@dataclasses.dataclass(frozen=True)
class Sample:
    """The daemon with no sandbox. Sizes are in KiB."""

    lifecycles: int = 0
    memory: int = 0
    descriptors: int = 0
    threads: int = 0
    processes: int = 0
    mounts: int = 0
    cgroups: int = 0
    dying: int = 0
    state: int = 0  # Without the next two.
    log: int = 0
    trail: int = 0
    events: int = 0
    requests: int = 0
    ended: int = 0


# What each may grow by in the second half of a run: for noise, and for each further record of the
# kinds that are kept up to a number. Each lifecycle adds one: the hash of a command's request id.
_MAY_GROW: dict[str, tuple[int, dict[str, float]]] = {
    "memory": (4 * _KIB, {"events": 1.2, "ended": 4, "lifecycles": 0.03}),
    "descriptors": (4, {}),  # A sync may be under way.
    "threads": (4, {}),  # gRPC sizes its pool at its own pace.
    "processes": (0, {}),
    "mounts": (0, {}),
    "cgroups": (0, {}),
    "dying": (500, {}),
    "state": (_KIB, {"events": 0.5, "requests": 0.3, "ended": 2}),
}
_MAY_REACH = {
    "log": 66 * _KIB,
    "trail": 11 * _KIB,
    "events": 10_000,
    "requests": 50_001,
    "ended": 10_000,
}


def growth_in(samples: list[Sample]) -> list[str]:
    """Says what is not flat. It compares the middle of the run with its end."""
    width = max(1, len(samples) // 6)
    middle, end = samples[len(samples) // 2 - 1 :][:width], samples[-width:]

    def growth(name: str) -> float:
        before, after = ([getattr(s, name) for s in part] for part in (middle, end))
        return statistics.median(after) - statistics.median(before)

    found = []
    for name, (noise, costs) in _MAY_GROW.items():
        allowed = noise + sum(max(0, growth(k)) * cost for k, cost in costs.items())
        if growth(name) > allowed:
            found.append(f"{name} grew by {growth(name):.0f}, and may by {allowed:.0f}")
    for name, bound in _MAY_REACH.items():
        if (most := max(getattr(sample, name) for sample in samples)) > bound:
            found.append(f"{name} reached {most}, and may reach {bound}")
    return found


def _kib_in(*tops: Path) -> int:
    files = [*tops]
    for top in tops:
        for folder, folders, names in os.walk(top):
            files += [Path(folder, name) for name in folders + names]
    return sum(file.lstat().st_blocks for file in files) // 2


def _sample(daemon: Enclosure, lifecycles: int) -> Sample:
    log, trail = daemon.state / "state.db-wal", daemon.state / "audit"
    rest = set(daemon.state.iterdir()) - {log, trail}
    tables = ("events", "requests", "sandboxes")
    counts = ", ".join(f"(SELECT count(*) FROM {table})" for table in tables)
    ((events, requests, ended, pages),) = daemon.query(
        f"SELECT {counts}, page_count * page_size FROM pragma_page_count, pragma_page_size"
    )
    return Sample(
        lifecycles=lifecycles,
        memory=daemon.status("RssAnon"),
        descriptors=daemon.descriptors(),
        threads=daemon.status("Threads"),
        processes=len(daemon.processes()),
        mounts=len(daemon.mounts()),
        cgroups=len(daemon.cgroups()),
        dying=daemon.dying_cgroups(),
        # The database's file lags behind its log.
        state=_kib_in(*rest - {daemon.state / "state.db"}) + pages // _KIB,
        log=_kib_in(log),
        trail=eventually(lambda: _kib_unless_pruned(trail)),
        events=events,
        requests=requests,
        ended=ended,
    )


def _kib_unless_pruned(trail: Path) -> int:
    try:
        return _kib_in(trail)
    except FileNotFoundError:
        return 0


def _expect(result: v1.ExecResult, outcome: int) -> None:
    if result.outcome != outcome:
        raise Fault(f"expected {v1.Outcome.Name(outcome)}, but got {result}")


def _live(daemon: Enclosure, api: BareApi, number: int) -> None:
    """Of each 50, one ends in each of the rarer ways."""
    kind = number % 50
    fields: dict[str, object] = {"request_id": str(uuid.uuid4())}
    if kind % 10 == 9:
        fields["template_name"] = "pooled"
    elif number % 250 == 6:
        fields["resources"] = {"disk_bytes": 16 << 20}
    elif number % 250 == 7:
        fields["resources"] = {"memory_bytes": 8 << 20}
    box = api.create(name=f"box-{number}", labels={"number": str(number)}, **fields)
    data = f"{number}\n".encode()
    api.write(box.id, "file", data)
    if api.run(box.id, str(uuid.uuid4()), argv=["cat", "file"]).stdout != data:
        raise Fault(f"{box.id} does not have its file")

    forever = ["sleep", "infinity"]
    if kind == 1:
        lease = {"ttl": {"seconds": 1}}
        api.call(v1.RenewSandboxRequest(sandbox_id=box.id, lease=lease))
        return
    if kind == 2:
        daemon.signal(box.native_id, signal.SIGKILL)
        return
    if kind == 3:
        done = api.run(box.id, argv=forever, timeout={"nanos": 1_000_000})
        _expect(done.exec.result, v1.OUTCOME_TIMED_OUT)
    elif kind == 4:
        job = {"sandbox_id": box.id, "exec_id": api.detach(box.id, argv=forever)}
        api.call(v1.SignalRequest(signal=signal.SIGKILL, whole_tree=True, **job))
        _expect(api.call(v1.WaitRequest(**job)).exec.result, v1.OUTCOME_SIGNALED)
    elif kind == 5:
        api.detach(box.id, argv=forever)
    elif number % 250 == 7:
        done = api.run(box.id, argv=["tail", "/dev/zero"])
        _expect(done.exec.result, v1.OUTCOME_OUT_OF_MEMORY)
    api.delete(box.id)


def _sample_at_rest(daemon: Enclosure, api: BareApi, lifecycles: int) -> Sample:
    """A drain empties the pool."""

    def unrest() -> object:
        boxes = api.call(v1.ListSandboxesRequest()).sandboxes
        return [*boxes, *daemon.state.glob("backends/linux/sandboxes/*")]

    api.call(v1.DrainRequest())
    await_none(unrest, "sandboxes that did not end", PATIENCE)
    eventually(lambda: daemon.census() == daemon.census())
    sample = _sample(daemon, lifecycles)
    api.call(v1.UndrainRequest())
    return sample


def soak(
    count: int, batches: int, meddle: Callable[[Enclosure], None] = lambda daemon: None
) -> list[Sample]:
    """Prints and returns a sample for each batch. `meddle` is called before each."""
    samples = []
    print(*(f"{field.name:>11}" for field in dataclasses.fields(Sample)), "  a second")
    with (
        Enclosure(_CONFIG) as daemon,
        BareApi(daemon.address) as api,
        ThreadPoolExecutor(_CLIENTS) as clients,
    ):
        for batch in range(batches):
            numbers = range(count * batch // batches, count * (batch + 1) // batches)
            began = time.monotonic()
            list(clients.map(lambda number: _live(daemon, api, number), numbers))
            rate = len(numbers) / (time.monotonic() - began)
            meddle(daemon)
            samples.append(_sample_at_rest(daemon, api, numbers.stop))
            row = (*dataclasses.astuple(samples[-1]), round(rate))
            print(*(f"{value:11}" for value in row), flush=True)
    return samples


def main() -> None:
    parser = argparse.ArgumentParser("tools/dev soak lifecycles", description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=20)
    options = parser.parse_args()
    if not 2 <= options.samples <= options.count:
        parser.error("--samples must be from 2 to --count")
    if found := growth_in(soak(options.count, options.samples)):
        raise Fault("; ".join(found))
    print("flat")


if __name__ == "__main__":
    main()

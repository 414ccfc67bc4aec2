"""Usage: round_trips NAME. Counts the round trips of the backend and of the provider's own SDK.

The SDK's side is the provider's `sdk_bench`. For each line of its stdin, `create`, `exec` (of
`true`) or `delete`, it takes that step and then prints a line. Exits with 1 if an exec takes the
backend more round trips than the SDK.
"""

import collections
import contextlib
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import sandboxd
from sandboxd import v1

from .provider import Provider
from .stand_in import StandIn

# With no delay the processes never fall asleep, and so save more time than the delay alone.
DELAY, LONGER_DELAY = 0.05, 0.25
CREATES, EXECS_EACH = 3, 5
NOISE = 0.15
"""In round trips."""

type Side = Callable[[str], None]


@contextlib.contextmanager
def through_the_backend(provider: Provider, stand_in: StandIn) -> Iterator[Side]:
    unrestricted = v1.NetworkPolicy(mode=v1.NETWORK_MODE_UNRESTRICTED)
    boxes: list[sandboxd.Sandbox] = []

    def take(step: str) -> None:
        if step == "create":
            network = None if provider.isolates else unrestricted
            boxes.append(client.create(backend=provider.name, network=network))
        elif step == "exec":
            assert boxes[-1].run(["true"]).ok
        else:
            boxes.pop().delete()

    with tempfile.TemporaryDirectory() as folder:
        config, address = Path(folder, "config.toml"), f"unix:{folder}/socket"
        config.write_text(f"{provider.table(stand_in)}[log]\nlevel = 'error'\n")
        argv = ["sandboxd", "--config", str(config), "--listen", address]
        argv += ["--state-dir", f"{folder}/state", "--ready-fd", "1"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as daemon:
            try:
                assert daemon.stdout is not None and daemon.stdout.read(1)
                with sandboxd.Client(address) as client:
                    yield take
            finally:
                daemon.terminate()


@contextlib.contextmanager
def through_the_sdk(provider: Provider, stand_in: StandIn) -> Iterator[Side]:
    program = Path(__file__).parents[1] / provider.name / provider.sdk_bench
    runner = [sys.executable, "-P"] if program.suffix == ".py" else ["node"]
    environment = {**os.environ, **provider.sdk_environment(stand_in)}
    with subprocess.Popen(
        [*runner, str(program)], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as sdk:

        def take(step: str) -> None:
            assert sdk.stdin is not None and sdk.stdout is not None
            sdk.stdin.write(f"{step}\n".encode())
            sdk.stdin.flush()
            if not sdk.stdout.readline():
                raise RuntimeError(f"the SDK failed at {step}")

        yield take


def measure(stand_in: StandIn, take: Side) -> dict[str, tuple[float, float]]:
    """For `exec` and `create`, the seconds with DELAY, and how many round trips those hold."""
    times: dict[tuple[str, float | None], list[float]] = collections.defaultdict(list)

    def timed(name: str, *steps: str) -> None:
        began = time.perf_counter()
        for step in steps:
            take(step)
        times[name, stand_in.delay].append(time.perf_counter() - began)

    # The first sandbox may need calls that later ones do not.
    for delay in (0, *(DELAY, LONGER_DELAY) * CREATES):
        stand_in.delay = delay
        # Some SDKs return from a create before the sandbox can be used.
        timed("create", "create", "exec")
        for _ in range(EXECS_EACH):
            timed("exec", "exec")
        stand_in.delay = 0
        take("delete")

    def figures(name: str, pick: Callable[[list[float]], float]) -> tuple[float, float]:
        short, long = (pick(times[name, each]) for each in (DELAY, LONGER_DELAY))
        return short, (long - short) / (LONGER_DELAY - DELAY)

    # Creates are few, and a stand-in's boot makes them noisy, so the fastest counts.
    return {"exec": figures("exec", statistics.median), "create": figures("create", min)}


def main(name: str) -> int:
    provider = importlib.import_module(f"integration_tests.providers.{name}.provider").PROVIDER
    if not (Path(__file__).parents[1] / name / provider.sdk_bench).exists():
        print(f"bench: {name} has no {provider.sdk_bench}", file=sys.stderr)
        return 125
    with provider.stand_in(0) as stand_in:
        with through_the_backend(provider, stand_in) as take:
            ours = measure(stand_in, take)
        with through_the_sdk(provider, stand_in) as take:
            theirs = measure(stand_in, take)
        assert not stand_in.crashes, "\n".join(stand_in.crashes)
    missed = ours["exec"][1] > theirs["exec"][1] + NOISE
    for work, title in (("exec", "exec"), ("create", "create and exec")):
        sides = [
            f"{each[work][1]:.1f} round trips, {each[work][0] * 1000:.0f} ms"
            for each in (ours, theirs)
        ]
        verdict = "" if work != "exec" else "MISS" if missed else "ok"
        print(f"{name:<19}{title:<17}{sides[0]:<28}its SDK: {sides[1]:<28}{verdict}".rstrip())
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""The contract suite passes through the daemon. The runner counts its cases one by one."""

import fnmatch
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[3]
SHARDS = 3
REQUIRED_OF_ALL = "REAL_PROCESSES SURVIVES_RESTART"


def selected_patterns():
    lines = (Path(__file__).parents[1] / "cases.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def run_contract(provider, stand_in, patterns, name="contract"):
    """Returns the names of the cases that began. `name` is `contract` or `code`."""
    folder = Path(os.environ["SANDBOXD_TEST_RESULTS"])
    (folder / "results").mkdir(exist_ok=True)
    (folder / "filter").write_text(":".join(patterns))
    program = os.environ[f"SANDBOXD_TEST_{name.upper()}"]
    shards = [f"{name}.{index} {program} {SHARDS} {index}\n" for index in range(SHARDS)]
    (folder / "shards").write_text("".join(shards))
    config = stand_in.folder / "backend.toml"
    config.write_text(provider.table(stand_in))
    environment = {
        **os.environ,
        **provider.contract_environment,
        "SANDBOXD_TEST_BACKEND": provider.name,
        "SANDBOXD_TEST_CONFIG": str(config),
        "SANDBOXD_TEST_REQUIRED": f"{REQUIRED_OF_ALL} {provider.required}",
    }
    argv = [ROOT / "integration_tests/vm/run_shards", folder, str(SHARDS)]
    done = subprocess.run(
        argv, cwd=ROOT, env=environment, stdout=subprocess.PIPE, errors="replace", check=True
    )
    print(*(line for line in done.stdout.splitlines() if "  OK ]" not in line), sep="\n")
    assert ": exit code " not in done.stdout
    logs = "".join(log.read_text(errors="replace") for log in folder.glob(f"results/{name}.*.log"))
    return re.findall(r"^\[ RUN +\] (.*)", logs, re.MULTILINE)


def test_the_contract_holds(provider, shared_stand_in):
    wanted = os.environ["SANDBOXD_TEST_FILTER"]
    patterns = [wanted] if wanted else selected_patterns()
    # The suite's daemons may stop before they have collected the last snapshots and volumes, so it
    # has an account of its own. test_storage.py waits for that collection.
    with provider.stand_in() as stand_in:
        cases = run_contract(provider, stand_in, patterns)
        shared_stand_in.record += stand_in.record
        assert not stand_in.crashes, "\n".join(stand_in.crashes)
        assert stand_in.orphans() == []
    assert cases
    assert wanted or [each for each in patterns if not fnmatch.filter(cases, each)] == []

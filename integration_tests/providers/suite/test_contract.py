"""The contract suite passes through the daemon. The runner counts its cases one by one."""

import os
import subprocess
from pathlib import Path

from real_daemon import eventually

ROOT = Path(__file__).parents[3]
SHARDS = 4
REQUIRED_OF_ALL = "REAL_PROCESSES SURVIVES_RESTART"


def test_the_contract_holds(provider, stand_in):
    folder = Path(os.environ["SANDBOXD_TEST_RESULTS"])
    (folder / "results").mkdir()
    (folder / "filter").write_text(os.environ["SANDBOXD_TEST_FILTER"])
    program = os.environ["SANDBOXD_TEST_CONTRACT"]
    shards = [f"contract.{index} {program} {SHARDS} {index}\n" for index in range(SHARDS)]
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
    assert stand_in.made > 0
    eventually(lambda: not stand_in.leftovers())

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def sdk_routes(provider):
    """Runs the official SDK's check on a stand-in of its own, and gives the routes that it used."""
    check = Path(__file__).parents[1] / provider.name / provider.sdk_check
    runner = [sys.executable, "-P"] if check.suffix == ".py" else ["node"]
    with provider.stand_in() as stand_in:
        environment = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR")}
        environment |= provider.sdk_environment(stand_in)
        done = subprocess.run([*runner, check], env=environment, check=False, timeout=600)
        assert not stand_in.crashes, "\n".join(stand_in.crashes)
        assert done.returncode == 0
        assert stand_in.made > 0
        assert stand_in.leftovers() == []
        return set(stand_in.record)

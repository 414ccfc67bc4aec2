"""Usage: serve NAME SCRIPT. Runs a bash script while the provider's stand-in serves."""

import importlib
import os
import subprocess
import sys


def main(name: str, script: str) -> int:
    provider = importlib.import_module(f"integration_tests.providers.{name}.provider").PROVIDER
    delay = os.environ.get("SANDBOXD_TEST_DELAY_MS")
    with provider.stand_in(int(delay) / 1000 if delay else None) as stand_in:
        config = stand_in.folder / "backend.toml"
        config.write_text(provider.table(stand_in))
        environment = {
            **os.environ,
            **provider.sdk_environment(stand_in),
            **provider.contract_environment,
            "SANDBOXD_TEST_BACKEND": name,
            "SANDBOXD_TEST_CONFIG": str(config),
        }
        status = subprocess.run(["bash", "-c", script], env=environment, check=False).returncode
        print(*stand_in.crashes, sep="\n", end="", file=sys.stderr)
        return status or len(stand_in.crashes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

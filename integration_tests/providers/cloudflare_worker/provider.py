"""The cloudflare backend with our own Worker in place of the bridge."""

import dataclasses
import json
from pathlib import Path

from integration_tests.providers.cloudflare.provider import PROVIDER as BRIDGE
from integration_tests.providers.cloudflare.stand_in import Cloudflare

HERE = Path(__file__).parent
DEPLOYED = json.loads((HERE.parents[2] / "deploy/cloudflare/wrangler.json").read_text())


class OwnWorker(Cloudflare):
    entry = HERE / "worker.js"
    date = DEPLOYED["compatibility_date"]
    flags = tuple(DEPLOYED["compatibility_flags"])
    classes = tuple(
        (each["name"], each["class_name"]) for each in DEPLOYED["durable_objects"]["bindings"]
    )
    writes_like_bun = False


PROVIDER = dataclasses.replace(
    BRIDGE,
    stand_in=OwnWorker,
    settings=lambda server: f"blocks_network = true\n{BRIDGE.settings(server)}",
    sdk_bench="../cloudflare/sdk_bench.py",
    required=f"NETWORK_ISOLATION EGRESS {BRIDGE.required}",
)

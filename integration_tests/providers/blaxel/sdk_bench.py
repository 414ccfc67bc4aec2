"""Does what each line of stdin says with Blaxel's SDK, for the count of round trips."""

import os
import secrets
import sys

from blaxel.core import SyncSandboxInstance
from blaxel.core.client import client

client.with_base_url(os.environ["STAND_IN_URL"])
for line in sys.stdin:
    match line.strip():
        case "create":
            sandbox = SyncSandboxInstance.create({"name": secrets.token_hex(8)})
        case "exec":
            done = sandbox.process.exec({"command": "true", "wait_for_completion": True})
            assert (done.status, done.exit_code) == ("completed", 0)
        case "delete":
            sandbox.delete()
    print(flush=True)

"""Takes the steps of shared/round_trips.py with Vercel's own SDK."""

import contextlib
import os
import sys

from vercel.sandbox.sync import SandboxServiceOptions, SyncSandboxClient

options = SandboxServiceOptions(base_url=os.environ["STAND_IN_URL"])
with contextlib.closing(SyncSandboxClient.create(options=options)) as client:
    for step in sys.stdin:
        if step == "create\n":
            box = client.create_sandbox()
        elif step == "exec\n":
            assert box.run_process("true", capture_output=True).returncode == 0
        else:
            box.destroy()
        print(flush=True)

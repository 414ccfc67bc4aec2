"""Takes the steps of shared/round_trips.py with Daytona's own SDK."""

import sys

from daytona import Daytona

with Daytona() as daytona:
    for step in sys.stdin:
        if step == "create\n":
            box = daytona.v2.create()
        elif step == "exec\n":
            assert box.process.run("true").exit_code == 0
        else:
            box.delete()
        print(flush=True)

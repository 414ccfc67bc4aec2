"""Takes the steps of shared/round_trips.py with Runloop's own SDK."""

import sys

from runloop_api_client import Runloop

with Runloop() as client:
    for step in sys.stdin:
        if step == "create\n":
            box = client.devboxes.create_and_await_running().id
        elif step == "exec\n":
            assert (
                client.devboxes.execute_and_await_completion(box, command="true").exit_status == 0
            )
        else:
            client.devboxes.shutdown(box)
        print(flush=True)

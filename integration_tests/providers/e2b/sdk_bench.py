"""Takes the steps of shared/round_trips.py with E2B's own SDK."""

import sys

from e2b import Sandbox


def main():
    for step in sys.stdin:
        if step == "create\n":
            box = Sandbox.create()
        elif step == "exec\n":
            assert box.commands.run("true").exit_code == 0
        else:
            assert box.kill()
        print(flush=True)


main()

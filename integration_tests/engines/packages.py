"""What `tools/dev test-engines` has packaged, and how the tests run programs."""

import os
import pathlib
import subprocess
import time

_FOLDER = pathlib.Path(os.environ["SANDBOXD_TEST_PACKAGES"])
[IMAGE_ARCHIVE] = _FOLDER.glob("*.oci.tar")
[CHART] = _FOLDER.glob("*.tgz")
[PROGRAMS] = _FOLDER.glob("*/bin")
VERSION = CHART.stem.removeprefix("sandboxd-")
PATIENCE = 90 * int(os.environ["SANDBOXD_TEST_TIME_FACTOR"])


def attempt(*argv, env=None, input=""):
    """The program gets none of the caller's variables, such as a kubeconfig or a token."""
    return subprocess.run(
        [str(each) for each in argv],
        env={"PATH": "/usr/bin:/bin", **(env or {})},
        input=input,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
        check=False,
    )


def output(done):
    assert done.returncode == 0, f"{done.args}: {done.stdout}{done.stderr}"
    return done.stdout


def complaint(done):
    assert done.returncode != 0, f"{done.args} succeeded: {done.stdout}"
    return done.stderr


def wait_for(find):
    """Returns the first true result of `find`."""
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.3)
    return found

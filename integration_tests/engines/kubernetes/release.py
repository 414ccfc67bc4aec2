"""The test's cluster, and a release of the chart in it."""

import base64
import contextlib
import json
import os
import pathlib
import re
import subprocess

from integration_tests.engines import packages
from integration_tests.engines.packages import attempt, output, wait_for

CLUSTER = pathlib.Path(os.environ["SANDBOXD_TEST_CLUSTER"])
KUBECTL = pathlib.Path(os.environ["SANDBOXD_TEST_KUBECTL"])
NAMESPACE = "team"
SANDBOXES = "sandboxd-sandboxes"
POD = "sandboxd-0"
ADMIN = {"HOME": str(CLUSTER / "home"), "KUBECONFIG": str(CLUSTER / "admin.yaml")}


def kubectl(*argv, namespace=NAMESPACE, input=""):
    return attempt(KUBECTL, "--namespace", namespace, *argv, env=ADMIN, input=input)


def get(what, namespace=NAMESPACE):
    """An empty object if there is none."""
    flags = ["--ignore-not-found", "--output=json"]
    return json.loads(output(kubectl("get", what, *flags, namespace=namespace)) or "{}")


def create(api_version, kind, metadata, namespace=NAMESPACE, **fields):
    made = {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
    output(
        kubectl("create", "--filename=-", namespace=namespace, input=json.dumps(made))
    )


def secret(name):
    data = get(f"secret/{name}")["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def helm(*argv, input=""):
    program = os.environ["SANDBOXD_TEST_HELM"]
    return attempt(program, "--namespace", NAMESPACE, *argv, env=ADMIN, input=input)


def with_values(values, *argv):
    return helm(
        *argv, "sandboxd", packages.CHART, "--values=-", input=json.dumps(values)
    )


@contextlib.contextmanager
def running(*argv, **options):
    with subprocess.Popen(argv, env=ADMIN, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def controllers(log):
    """The backend's own cases do without these, since they write what controllers would."""
    return running(
        KUBECTL.with_name("kube-controller-manager"),
        f"--kubeconfig={ADMIN['KUBECONFIG']}",
        f"--root-ca-file={CLUSTER / 'ca.crt'}",
        "--controllers=statefulset,serviceaccount,root-ca-cert-publisher,resourcequota,"
        "endpointslice,persistentvolume-binder",
        "--leader-elect=false",
        "--secure-port=0",
        stdout=log,
        stderr=log,
    )


def await_daemon(after=None):
    """Returns the pod once it is ready, and is not the pod `after`."""

    def ready():
        pod = get(f"pod/{POD}")
        is_new = pod and (
            not after or pod["metadata"]["uid"] != after["metadata"]["uid"]
        )
        states = pod["status"].get("containerStatuses", []) if is_new else []
        return states and states[0]["ready"] and pod

    return wait_for(ready)


@contextlib.contextmanager
def client(authority, token):
    """Yields a function that runs sandboxctl through the Service, as the chart's notes say."""
    trust = CLUSTER / "release-ca.crt"
    trust.write_text(authority)
    forward = ["port-forward", "--namespace", NAMESPACE, "service/sandboxd", ":grpc"]
    with running(KUBECTL, *forward, stdout=subprocess.PIPE) as process:
        port = re.search(r":(\d+) ->", process.stdout.readline())[1]
        argv = [packages.PROGRAMS / "sandboxctl", f"--address=localhost:{port}"]
        yield lambda *rest: attempt(
            *argv, f"--tls-ca={trust}", *rest, env={"SANDBOXD_TOKEN": token}
        )

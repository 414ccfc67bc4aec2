"""One release of the chart, from its install to its removal. The cases run in order."""

import copy
import json
import os
import socket
import ssl
import urllib.request

import pytest

from integration_tests.engines import packages
from integration_tests.engines.kubernetes.release import (
    ADMIN,
    CLUSTER,
    KUBECTL,
    NAMESPACE,
    POD,
    SANDBOXES,
    await_daemon,
    client,
    controllers,
    create,
    get,
    helm,
    kubectl,
    secret,
    with_values,
)
from integration_tests.engines.packages import attempt, complaint, output, wait_for

ACME_TOKEN = "made-up-token-of-the-tenant-acme-0123456789"
MODEL_KEY = "made-up-key-of-a-model"
KNOCK_UNANSWERED = 3  # backends/guest/protocol/knock.h
VALUES = {
    "secretMounts": ["keys"],
    "sandboxes": {"podTemplate": {"metadata": {"labels": {"team": "agents"}}}},
    "config": {
        "backends": {
            "kubernetes": {
                "image": os.environ["SANDBOXD_TEST_IMAGE"],
                "reserve_percent": 5,
            }
        },
        "tenants": {"acme": {"quota": {"sandboxes": 20}}},
        "callers": [
            {"token_file": "/etc/sandboxd/secrets/keys/acme", "tenant": "acme"}
        ],
        "secrets": {
            "model": {
                "file": "/etc/sandboxd/secrets/keys/model",
                "hosts": ["model.test"],
            }
        },
    },
}


def offer_volume():
    """As a storage driver would make it: root's, with something in it."""
    (CLUSTER / "volume/lost+found").mkdir(parents=True)
    node = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["node"]}
    spec = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": str(CLUSTER / "volume")},
        "nodeAffinity": {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}
        },
    }
    create("v1", "PersistentVolume", {"name": "state"}, spec=spec)


def admin():
    return client(secret("sandboxd-tls")["ca.crt"], secret("sandboxd-admin")["token"])


@pytest.fixture(scope="module", autouse=True)
def release():
    with (
        (CLUSTER / "logs/kube-controller-manager.log").open("w") as log,
        controllers(log),
    ):
        output(attempt(CLUSTER / "ctr", "images", "import", packages.IMAGE_ARCHIVE))
        restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
        create("v1", "Namespace", {"name": NAMESPACE, "labels": restricted})
        keys = {"acme": ACME_TOKEN + "\n", "model": MODEL_KEY}
        create("v1", "Secret", {"name": "keys"}, stringData=keys)
        offer_volume()
        # With an account in the namespace, the controllers are at work.
        wait_for(lambda: get("serviceaccount/default"))
        try:
            output(
                with_values(
                    VALUES, "install", "--wait", f"--timeout={packages.PATIENCE}s"
                )
            )
            yield
        finally:
            print(kubectl("get", "events").stdout, kubectl("logs", POD).stdout)


@pytest.fixture(scope="module")
def box():
    with admin() as ctl:
        flags = ["--secret=model", "--allow=model.test"]
        return output(ctl("create", *flags)).strip()


def test_an_authenticated_client_runs_a_command_in_a_sandbox_pod(box):
    with admin() as ctl:
        said = output(
            ctl("exec", box, "--", "sh", "-c", "cat /etc/hostname; printenv MODEL")
        )
    assert said == f"{box}\nsandboxd-secret-model\n"
    pod = get(f"pod/{box}", SANDBOXES)
    assert pod["metadata"]["labels"]["team"] == "agents"
    assert MODEL_KEY not in json.dumps(pod)
    with client(secret("sandboxd-tls")["ca.crt"], ACME_TOKEN) as ctl:
        assert json.loads(output(ctl("whoami", "--json")))["tenant"] == "acme"
        assert box not in output(ctl("ls"))


@pytest.mark.parametrize("token", ["", "made-up-token-that-the-daemon-does-not-know"])
def test_a_client_without_a_good_token_is_refused(box, token):
    with client(secret("sandboxd-tls")["ca.crt"], token) as ctl:
        assert "token" in complaint(ctl("exec", box, "--", "true"))


def address_behind(service):
    selector = f"--selector=kubernetes.io/service-name={service}"
    shown = "--output=jsonpath={.items[*].endpoints[*].addresses[0]}"
    own = get(f"pod/{POD}")["status"]["podIP"]
    wait_for(lambda: output(kubectl("get", "endpointslices", selector, shown)) == own)
    return own


def shake_hands(authority, name):
    trust = ssl.create_default_context(cadata=authority)
    trust.set_alpn_protocols(["h2"])
    with socket.create_connection((address_behind("sandboxd"), 7443)) as plain:
        trust.wrap_socket(plain, server_hostname=name).close()


def test_the_certificate_has_the_services_name_and_no_other():
    authority = secret("sandboxd-tls")["ca.crt"]
    shake_hands(authority, f"sandboxd.{NAMESPACE}.svc")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(authority, "sandboxd.example.test")


def test_metrics_are_served():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(
        f"http://{address_behind('sandboxd-metrics')}:9464/metrics"
    ) as reply:
        assert b"\nsandboxd_" in reply.read()


def test_the_policy_is_proven_and_holds_for_every_pod(box):
    checks = output(kubectl("exec", POD, "--", "sandboxctl", "backends", "--json"))
    assert "probed: a pod under the policy could not reach" in checks
    # Both dial the daemon.
    daemon = get(f"pod/{POD}")["status"]["podIP"]
    with admin() as ctl:
        assert "refused" in complaint(
            ctl("exec", box, "--", "bash", "-c", f": </dev/tcp/{daemon}/7443")
        )
    spec = get(f"pod/{box}", SANDBOXES)["spec"]
    [container] = spec["initContainers"]
    container.update(
        command=["sandboxd-guest", "knock", daemon, "7443", "x"], volumeMounts=[]
    )
    spec = {"restartPolicy": "Never", "securityContext": spec["securityContext"]}
    create(
        "v1",
        "Pod",
        {"name": "stray"},
        SANDBOXES,
        spec={**spec, "containers": [container]},
    )

    def ending():
        states = get("pod/stray", SANDBOXES)["status"].get("containerStatuses", [])
        return states and states[0]["state"].get("terminated")

    assert wait_for(ending)["exitCode"] == KNOCK_UNANSWERED


def test_the_quota_bounds_the_sandboxes():
    with admin() as ctl:
        assert "exceeded quota" in complaint(ctl("create", "--memory=105G"))


def rights(account, namespace):
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    user = f"--as=system:serviceaccount:{NAMESPACE}:{account}"
    argv = ["create", user, "--filename=-", "--validate=false", "--output=json"]
    status = json.loads(output(kubectl(*argv, input=json.dumps(review))))["status"]
    assert not status["incomplete"]
    return {
        (verb, what)
        for rule in status["resourceRules"] + status["nonResourceRules"]
        for verb in rule["verbs"]
        for what in rule.get("resources") or rule["nonResourceURLs"]
    }


def test_the_daemons_account_has_its_role_and_no_more():
    assert get(f"pod/{POD}")["spec"]["serviceAccountName"] == "sandboxd"
    anyones = rights("default", SANDBOXES)
    assert rights("sandboxd", SANDBOXES) - anyones == {
        *((verb, "pods") for verb in ("create", "delete", "get", "list", "watch")),
        ("create", "pods/exec"),
        ("get", "pods/exec"),
        ("list", "networkpolicies"),
    }
    for namespace in (NAMESPACE, "default", "kube-system"):
        assert rights("sandboxd", namespace) == anyones

    token = "--token=" + output(kubectl("create", "token", "sandboxd")).strip()
    output(kubectl(token, "get", "pods", namespace=SANDBOXES))
    assert "Forbidden" in complaint(kubectl(token, "get", "secret", "sandboxd-admin"))
    for argv, cause in [
        (["delete", "networkpolicy", "sandboxd-deny-all"], "cannot delete"),
        (["delete", "resourcequota", "sandboxd"], "cannot delete"),
        (["run", "unrestricted", "--image=none"], 'violates PodSecurity "restricted'),
    ]:
        assert cause in complaint(
            kubectl(token, *argv, "--dry-run=server", namespace=SANDBOXES)
        )


def test_without_its_policy_the_daemon_makes_no_sandbox():
    policy = "networkpolicy/sandboxd-isolated"
    saved = get(policy, SANDBOXES)
    output(kubectl("delete", policy, namespace=SANDBOXES))
    with admin() as ctl:
        refused = ctl("create")
    metadata = {
        key: saved["metadata"][key] for key in ("name", "labels", "annotations")
    }
    create(saved["apiVersion"], saved["kind"], metadata, SANDBOXES, spec=saved["spec"])
    assert "NetworkPolicy (HTTP 403)" in complaint(refused)


def test_a_sandbox_and_its_command_outlive_the_daemons_pod(box):
    script = "echo before; until [ -e go ]; do sleep 0.1; done; echo after"
    with admin() as ctl:
        command = output(ctl("exec", "-d", box, "--", "sh", "-c", script)).strip()
    old = get(f"pod/{POD}")
    output(kubectl("delete", "pod", POD, "--wait=false"))
    await_daemon(after=old)
    with admin() as ctl:
        output(ctl("exec", box, "--", "touch", "go"))
        assert output(ctl("attach", box, command)) == "before\nafter\n"
    assert (CLUSTER / "volume/state/audit.key").stat().st_mode & 0o077 == 0


def test_upgrades_keep_the_certificate_and_the_tokens_and_mend_a_bad_config(box):
    tls, token = secret("sandboxd-tls"), secret("sandboxd-admin")
    with admin() as ctl:
        issued = output(ctl("token", "create")).strip()

    values = copy.deepcopy(VALUES)
    values["config"]["leases"] = {"defualt": "20m"}
    output(with_values(values, "upgrade"))
    assert (secret("sandboxd-tls"), secret("sandboxd-admin")) == (tls, token)
    wait_for(lambda: "did you mean" in json.dumps(get(f"pod/{POD}").get("status")))

    values["config"]["leases"] = {"default": "20m"}
    values["tls"] = {"dnsNames": ["sandboxd.example.test"]}
    broken = get(f"pod/{POD}")
    output(with_values(values, "upgrade"))
    await_daemon(after=broken)
    shake_hands(tls["ca.crt"], "sandboxd.example.test")
    for each in (token["token"], issued):
        with client(tls["ca.crt"], each) as ctl:
            assert output(ctl("exec", box, "--", "echo", "still")) == "still\n"


def test_a_daemon_that_drains_is_not_ready_but_stays_in_its_service(box):
    def is_ready():
        return get(f"pod/{POD}")["status"]["containerStatuses"][0]["ready"]

    def conditions():
        selector = "--selector=kubernetes.io/service-name=sandboxd"
        shown = "--output=jsonpath={.items[*].endpoints[*].conditions}"
        return json.loads(output(kubectl("get", "endpointslices", selector, shown)))

    with admin() as ctl:
        output(ctl("drain", "--no-wait"))
        wait_for(lambda: not is_ready() and not conditions()["serving"])
        assert conditions()["ready"]  # What kube-proxy routes by.
        assert output(ctl("exec", box, "--", "echo", "still")) == "still\n"
        output(ctl("undrain"))
    wait_for(is_ready)


def test_a_backup_is_restored_beside_the_state_and_takes_its_place(box):
    with admin() as ctl:
        output(ctl("tenant", "create", "earlier"))
    in_pod = f"{KUBECTL} --namespace {NAMESPACE} exec --stdin {POD} --"
    script = f"""set -e
        {in_pod} sandboxctl backup --with-secrets - >{CLUSTER}/backup
        {in_pod} sandboxctl tenant create later
        {in_pod} sandboxd --config /etc/sandboxd/config/sandboxd.toml \\
          --state-dir /var/lib/sandboxd/restored --restore - --take-over <{CLUSTER}/backup"""
    output(attempt("sh", "-c", script, env=ADMIN))
    old = get(f"pod/{POD}")
    change = ["--reuse-values", "--set=persistence.folder=restored"]
    output(helm("upgrade", "sandboxd", packages.CHART, *change))
    await_daemon(after=old)
    with admin() as ctl:
        tenants = output(ctl("tenant", "ls"))
    assert "earlier" in tenants
    assert "later" not in tenants
    wait_for(lambda: not get(f"pod/{box}", SANDBOXES))


def test_removing_the_release_keeps_the_state():
    output(helm("uninstall", "sandboxd"))
    assert "deletionTimestamp" in get(f"namespace/{SANDBOXES}")["metadata"]
    assert (
        "deletionTimestamp"
        not in get("persistentvolumeclaim/sandboxd-state")["metadata"]
    )

"""What the chart makes of its values, short of installing it."""

import json
import pathlib
import re

import pytest
import tomllib

from integration_tests.engines import packages
from integration_tests.engines.kubernetes.release import helm, kubectl, with_values
from integration_tests.engines.packages import complaint, output

TEXTS = [
    'a"\n[backends.host]\nenabled = true\n#',
    "'''\\n\\ \t\r\0\x1b\x7f\x85\u2028\ufeff",
    "{{ .Release.Name }} <no value> %s $(HOME)\n---\nkind: Secret",
    "caf\u00e9 \u65e5\u672c",
    "a.b",
    "",
]


def as_objects(manifests):
    """As the API server would store them, once it has found no fault and no unknown field."""
    flags = ["--dry-run=server", "--validate=strict", "--filename=-"]
    shown = "--output=jsonpath={@}{'\\n'}"
    lines = output(kubectl("create", *flags, shown, namespace="", input=manifests))
    return {each["kind"]: each for each in map(json.loads, lines.split("\n")[:-1])}


def test_text_stays_text_and_numbers_keep_their_kind():
    given = {
        "texts": {text: text for text in TEXTS},
        "tables": {text: {"list": [{text: [text]}]} for text in TEXTS},
        "others": [0, 1879048192, 2**50, 0.25, -1, True, "1", [], {}],
    }
    values = {"config": {"given": {**given, "absent": None}}}
    only = ["--namespace=default", "--show-only=templates/config.yaml"]
    [made] = as_objects(output(with_values(values, "template", *only))).values()
    config = tomllib.loads(made["data"]["sandboxd.toml"])
    assert json.dumps(config["given"], sort_keys=True) == json.dumps(
        given, sort_keys=True
    )
    assert set(config["backends"]) == {"kubernetes", "linux"}


def test_the_other_choices_make_valid_objects_and_no_more():
    values = pathlib.Path(__file__).with_name("other_values.yaml")
    argv = [
        "template",
        "x",
        packages.CHART,
        "--values",
        values,
        "--namespace=kube-public",
    ]
    made = as_objects(output(helm(*argv)))
    assert set(made) == {
        "ConfigMap",
        "ResourceQuota",
        "Role",
        "RoleBinding",
        "Service",
        "ServiceAccount",
        "StatefulSet",
    }
    assert made["ResourceQuota"]["spec"]["hard"] == {"limits.memory": "2T"}
    assert [rule["resources"] for rule in made["Role"]["rules"]] == [
        ["pods"],
        ["pods/exec"],
    ]
    pod = made["StatefulSet"]["spec"]["template"]["spec"]
    assert "runAsUser" not in pod["securityContext"]
    assert pod["securityContext"]["fsGroup"] == 1000000000
    assert re.fullmatch(
        r"registry\.test:5000/team/sandboxd@sha256:0+", pod["containers"][0]["image"]
    )
    assert {"own-state", "own-tls", "own-token", "more.keys"} <= set(
        json.dumps(pod["volumes"]).split('"')
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicas": 2}, "replicas"),
        ({"sandboxes": {"networkpolicy": "off"}}, "networkpolicy"),
        ({"sandboxes": {"networkPolicy": False}}, "want string"),
        ({"sandboxes": {"namespace": "team"}}, "must not be the release's own"),
        ({"podSecurityContext": {"runAsUser": 0}}, "runAsUser"),
        ({"podLabels": {"app.kubernetes.io/name": "x"}}, "is the chart's to set"),
        ({"secretMounts": ["a, readOnly: false"]}, "secretMounts"),
        ({"config": {"state_dir": "/tmp"}}, "config.state_dir is the chart's to set"),
        ({"config": {"tls": True}}, '"tls" in config must be a mapping'),
        ({"tls": {"existingSecret": "a", "dnsNames": ["b"]}}, "cannot change"),
    ],
)
def test_a_value_that_cannot_be_honoured_is_refused(values, cause):
    assert cause in complaint(with_values(values, "template"))

#!/usr/bin/python3 -IS
"""A chained CNI plug-in that stands in for a network that enforces NetworkPolicy.

It cuts off a new pod that a policy without rules selects, but for the TCP ports that other policies
let it reach anywhere. The label `packets` of the pod's namespace says how: "rejected" or "dropped".
Without that label, policies do nothing, unless Helm made the namespace.
"""

import http.client
import json
import os
import ssl
import subprocess
import sys
from pathlib import Path


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        each["operator"] == ("Exists" if each["key"] in labels else "DoesNotExist")
        for each in selector.get("matchExpressions", [])
    )


def enforce(cluster, namespace, name, address):
    trust = ssl.create_default_context(cafile=cluster / "ca.crt")
    server = http.client.HTTPSConnection("10.200.0.1", 6443, context=trust)
    token = (cluster / "admin.token").read_text().strip()

    def get(path):
        server.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        return json.load(server.getresponse())

    def labels(path):
        return get(path)["metadata"].get("labels", {})

    def add(name, element):
        command = f"add element pods {name} {{ {element} }}"
        subprocess.run([cluster / "nft", command], check=True)

    marks = labels(f"/api/v1/namespaces/{namespace}")
    is_helms = marks.get("app.kubernetes.io/managed-by") == "Helm"
    fate = marks.get("packets", "rejected" if is_helms else None)
    pod = labels(f"/api/v1/namespaces/{namespace}/pods/{name}")
    policies = get(
        f"/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"
    )["items"]
    specs = [each["spec"] for each in policies]
    specs = [spec for spec in specs if selects(spec["podSelector"], pod)]
    if fate and any(
        set(spec["policyTypes"]) == {"Ingress", "Egress"}
        and not (spec.get("ingress") or spec.get("egress"))
        for spec in specs
    ):
        add(fate, address)
    for rule in (rule for spec in specs for rule in spec.get("egress", [])):
        for port in rule.get("ports", []):
            if port["protocol"] == "TCP" and "to" not in rule:
                add("allowed", f"{address} . {port['port']}")


def main():
    if os.environ["CNI_COMMAND"] != "ADD":
        return
    config = json.load(sys.stdin)
    pod = dict(pair.split("=", 1) for pair in os.environ["CNI_ARGS"].split(";"))
    address = config["prevResult"]["ips"][0]["address"].partition("/")[0]
    enforce(
        Path(config["cluster"]), pod["K8S_POD_NAMESPACE"], pod["K8S_POD_NAME"], address
    )
    json.dump(config["prevResult"], sys.stdout)


main()

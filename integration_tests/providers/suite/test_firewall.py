"""Which rules reach the provider's firewall, and that the status says so."""

import pytest
from integration_tests.providers.shared.network import SITES
from real_daemon import eventually
from sandboxd import v1

ONE, TWO = SITES


def test_the_firewall_has_the_plain_names_and_follows_them(provider, stand_in, client):
    if "EGRESS" not in provider.required.split():
        pytest.skip("the backend has no egress rules")

    def check(direct):
        (sandbox,) = stand_in.sandboxes.values()
        direct = direct if provider.has_firewall else []
        assert box.info.direct_hosts == direct
        enforcement = "PROXY_AND_FIREWALL" if direct else "PROXY"
        assert v1.NetworkEnforcement.Name(box.info.network_enforcement).endswith(enforcement)
        eventually(lambda: [s for s in SITES if sandbox.box.spec.network.permits(s, 443)] == direct)

    rules = [v1.EgressRule(hosts=[ONE]), v1.EgressRule(hosts=[TWO], methods=["GET"])]
    with client.create(network=v1.NetworkPolicy(rules=rules)) as box:
        check([ONE])
        box.set_network(allow=[TWO])
        check([TWO])
        box.set_network(allow=[f"{ONE}:443", "203.0.113.0/24"])
        check([])

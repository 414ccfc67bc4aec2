"""What our Worker refuses."""

import urllib.error
import urllib.request

import pytest
from integration_tests.providers.cloudflare.provider import PROVIDER as BRIDGE
from integration_tests.providers.shared.daemon import UNRESTRICTED, ProviderDaemon
from real_daemon import eventually
from sandboxd import SandboxdError

MOUNT = b'{"bucket": "b", "mountPath": "/m", "options": {"endpoint": "https://b.test", %s}}'


@pytest.mark.parametrize(
    ("has_key", "method", "path", "body", "status"),
    [
        (False, "POST", "", None, 401),
        (False, "GET", "/a/running", None, 401),
        (True, "GET", "/A1/running", None, 400),
        (True, "POST", "/a/exec", b"{", 400),
        (True, "POST", "/a/exec", b'{"argv": [1]}', 400),
        (True, "POST", "/a/exec", b'{"argv": ["true"], "timeout_ms": "1"}', 400),
        (True, "POST", "/a/mount", b"[]", 400),
        (True, "POST", "/a/mount", MOUNT % b'"credentialProxy": false', 400),
        (True, "POST", "/a/mount", MOUNT % b'"credentials": {}', 400),
        (True, "POST", "/a/mount", MOUNT % b'"readOnly": "yes"', 400),
        (True, "POST", "/a/unmount", b"{}", 400),
        (True, "PUT", "/a/file/tmp/a", b"a", 403),
        (True, "PUT", "/a/file/workspace/..%2Ftmp/a", b"a", 403),
    ],
)
def test_a_bad_request_starts_nothing(stand_in, has_key, method, path, body, status):
    made = stand_in.made
    headers = {"Authorization": f"Bearer {stand_in.key if has_key else 'another-key'}"}
    url = f"{stand_in.url}/v1/sandbox{path}"
    with pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method))
    assert raised.value.code == status
    assert stand_in.made == made


def test_an_open_network_is_refused_where_the_key_blocks_network_is_missing(stand_in):
    with ProviderDaemon(BRIDGE, stand_in) as daemon, daemon.client() as client:
        with pytest.raises(SandboxdError, match="set the key blocks_network"):
            client.create(network=UNRESTRICTED)
        eventually(lambda: not stand_in.leftovers())

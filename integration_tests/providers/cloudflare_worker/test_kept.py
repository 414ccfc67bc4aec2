"""Our Worker's snapshots and volumes are as the bridge's."""

from integration_tests.providers.cloudflare.test_kept import *

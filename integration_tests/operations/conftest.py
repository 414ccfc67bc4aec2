"""Tests of running a daemon. Each starts its own, with `real_daemon.Daemon`."""

import pytest
from real_daemon import PATIENCE


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3 * PATIENCE))

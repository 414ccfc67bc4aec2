"""Crashes, long use and hardships. Each test starts its own daemon, and needs root."""

import os

import pytest
from real_daemon import PATIENCE


def pytest_collection_modifyitems(items):
    unable = os.geteuid() != 0 and os.environ.get("CI") != "true"
    for item in items:
        item.add_marker(pytest.mark.timeout(5 * PATIENCE))
        item.add_marker(pytest.mark.skipif(unable, reason="This test needs root"))

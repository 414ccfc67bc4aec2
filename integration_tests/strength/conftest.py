"""Crashes, long use and hardships. Each test starts its own daemon, and needs root."""

import os

import pytest
from real_daemon import PATIENCE


def pytest_collection_modifyitems(items):
    unable = os.geteuid() != 0 and os.environ.get("CI") != "true"
    for item in items:
        item.add_marker(pytest.mark.timeout(5 * PATIENCE))
        item.add_marker(pytest.mark.skipif(unable, reason="This test needs root"))
    # The daemon takes a minute to give up on a frozen guest, so the other tests run meanwhile.
    order = {"test_holds_up_nobody_else": -1, "test_fails_its_calls_until_it_thaws": 1}
    items.sort(key=lambda item: order.get(item.name, 0))

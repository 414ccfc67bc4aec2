"""Tests of docs/limits.md, and of files as people save them."""

import pytest
from real_daemon import PATIENCE

pytest.register_assert_rewrite("cases", "rig", "table")

from rig import Rig


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3 * PATIENCE))


@pytest.fixture(scope="session")
def shared_rig(tmp_path_factory):
    with Rig.start(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig):
    """One daemon with the default config, which must be healthy after each test."""
    yield shared_rig
    shared_rig.check_health()

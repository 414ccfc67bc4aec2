import functools

import pytest
from debian import INSTALLERS, PATIENCE, Debian


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(3 * PATIENCE))


@pytest.fixture(scope="session")
def new_debian(tmp_path_factory):
    made = []

    def make():
        made.append(Debian(tmp_path_factory.mktemp("debian")))
        return made[-1]

    yield make
    for debian in made:
        debian.close()


@pytest.fixture(scope="session")
def installed(new_debian):
    """Gives the one Debian that has a kind of package, and the prefix. Tests share it."""

    @functools.cache
    def install(kind):
        debian = new_debian()
        return debian, INSTALLERS[kind](debian)

    return install

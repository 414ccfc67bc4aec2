"""The fixtures of the suite, for the provider that SANDBOXD_TEST_PROVIDER names."""

import importlib
import os

import pytest
from integration_tests.providers.shared.daemon import UNRESTRICTED, ProviderDaemon


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name == "test_routes.py")  # It reads the others' record.


@pytest.fixture(scope="session")
def provider():
    name = os.environ["SANDBOXD_TEST_PROVIDER"]
    return importlib.import_module(f"integration_tests.providers.{name}.provider").PROVIDER


@pytest.fixture(scope="session")
def shared_stand_in(provider):
    with provider.stand_in() as stand_in:
        yield stand_in


@pytest.fixture
def stand_in(shared_stand_in):
    """The stand-in that daemons use. A test must leave it empty."""
    yield shared_stand_in
    shared_stand_in.heal()
    crashes, shared_stand_in.crashes = shared_stand_in.crashes, []
    left = list(shared_stand_in.sandboxes.values())
    for sandbox in left:
        shared_stand_in.run(shared_stand_in.delete(sandbox))
    assert not crashes, "\n".join(crashes)
    assert [sandbox.id for sandbox in left] == []


@pytest.fixture
def new_daemon(provider, stand_in):
    """Makes a daemon to enter, from more lines of config."""
    return lambda config="": ProviderDaemon(provider, stand_in, config)


@pytest.fixture
def daemon(new_daemon, stand_in):
    with new_daemon() as daemon:
        yield daemon
        stand_in.heal()
        log = daemon.log()
        print(log[-8000:])
    assert stand_in.key not in log


@pytest.fixture
def client(daemon):
    """It repeats no call, so what recovers is the daemon."""
    with daemon.client(retry_time=0) as client:
        yield client


@pytest.fixture
def create(provider, client):
    """Makes a sandbox, with the provider's own network only where it cannot block it."""
    defaults = {} if provider.isolates else {"network": UNRESTRICTED}
    return lambda client=client, **options: client.create(**{**defaults, **options})

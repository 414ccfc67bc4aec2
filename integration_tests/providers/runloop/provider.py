from integration_tests.providers.runloop.stand_in import RunloopStandIn
from integration_tests.providers.shared.provider import Provider

PROVIDER = Provider(
    name="runloop",
    stand_in=RunloopStandIn,
    settings=lambda stand_in: f'url = "{stand_in.url}"\napi_key_file = "{stand_in.key_file}"',
    sdk_check="sdk_check.py",
    sdk_environment=lambda stand_in: {
        "RUNLOOP_BASE_URL": stand_in.url,
        "RUNLOOP_API_KEY": stand_in.key,
    },
    required="NETWORK_ISOLATION EGRESS PORTS MULTIPLE_USERS SNAPSHOTS PAUSE LIVE_SNAPSHOTS "
    "FULL_SNAPSHOTS",
    has_firewall=True,
    create_route="POST /v1/devboxes/create_and_await_running",
    pause_stops=True,
    list_route="GET /v1/devboxes",
)

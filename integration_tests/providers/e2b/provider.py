from integration_tests.providers.shared.provider import Provider

from .stand_in import INTERPRETER_PORT, INTERPRETER_TEMPLATE, E2b

PROVIDER = Provider(
    name="e2b",
    stand_in=E2b,
    settings=lambda server: (
        f'url = "{server.url}"\nsandbox_url = "{server.url}"\napi_key_file = "{server.key_file}"'
    ),
    sdk_check="sdk_check.py",
    sdk_environment=lambda server: {
        "E2B_API_KEY": server.key,
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
    },
    required="NETWORK_ISOLATION EGRESS PORTS MULTIPLE_USERS PAUSE SNAPSHOTS VOLUMES "
    "LIVE_SNAPSHOTS FULL_SNAPSHOTS SHARED_VOLUMES VOLUMES_AT_ANY_PATH "
    "PAUSE_WITH_VOLUMES",
    has_firewall=True,
    interpreter_image=f'template = "{INTERPRETER_TEMPLATE}"',
    interpreter_port=INTERPRETER_PORT,
    create_route="POST /v2/sandboxes",
    list_route="GET /v2/sandboxes",
)

from integration_tests.providers.shared.provider import Provider

from .stand_in import INTERPRETER_IMAGE, INTERPRETER_PORT, WORKSPACE, Blaxel

PROVIDER = Provider(
    name="blaxel",
    stand_in=Blaxel,
    settings=lambda it: (
        f'url = "{it.url}/v0"\napi_key_file = "{it.key_file}"\naccount = "{WORKSPACE}"'
    ),
    sdk_check="sdk_check.py",
    sdk_environment=lambda it: {
        "BL_API_KEY": it.key,
        "BL_WORKSPACE": WORKSPACE,
        "BL_REGION": "us-was-1",
        "DO_NOT_TRACK": "1",
        "STAND_IN_URL": f"{it.url}/v0",
    },
    required="NETWORK_ISOLATION EGRESS PORTS MULTIPLE_USERS MEMORY_LIMIT NATIVE_OPTIONS PAUSE "
    "VOLUMES READ_ONLY_VOLUMES VOLUMES_AT_ANY_PATH PAUSE_WITH_VOLUMES",
    interpreter_image=f'image = "{INTERPRETER_IMAGE}"',
    interpreter_port=INTERPRETER_PORT,
    routes_without_sdk={"DELETE /contexts/{id}": "The SDK removes no context. The server can."},
    create_route="POST /v0/sandboxes",
    list_route="GET /v0/sandboxes",
)

from integration_tests.providers.shared.provider import Provider

from .stand_in import TOKEN_ID, Modal


def settings(stand_in: Modal) -> str:
    return (
        f'url = "{stand_in.url}"\ntoken_id_file = "{stand_in.token_id_file}"\n'
        f'token_secret_file = "{stand_in.key_file}"'
    )


PROVIDER = Provider(
    name="modal",
    stand_in=Modal,
    settings=settings,
    sdk_check="sdk_check.py",
    sdk_environment=lambda it: {
        "MODAL_SERVER_URL": it.url,
        "MODAL_TOKEN_ID": TOKEN_ID,
        "MODAL_TOKEN_SECRET": it.key,
    },
    required="NETWORK_ISOLATION EGRESS PORTS MULTIPLE_USERS CPU_LIMIT MEMORY_LIMIT GPUS IMAGES "
    "SNAPSHOTS VOLUMES NATIVE_OPTIONS LIVE_SNAPSHOTS FULL_SNAPSHOTS READ_ONLY_VOLUMES "
    "SHARED_VOLUMES SHARED_READ_ONLY_VOLUMES VOLUMES_AT_ANY_PATH",
    has_firewall=True,
    create_route="SandboxCreateV2",
    list_route="SandboxListPage",
    contract_environment={"SANDBOXD_TEST_IMAGE": "debian:bookworm-slim"},
)

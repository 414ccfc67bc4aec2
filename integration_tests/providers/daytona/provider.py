from integration_tests.providers.daytona.stand_in import DaytonaStandIn
from integration_tests.providers.daytona.storage import PLATFORM_IMAGE, REGISTRY_IMAGE
from integration_tests.providers.shared.provider import Provider

PROVIDER = Provider(
    name="daytona",
    stand_in=DaytonaStandIn,
    settings=lambda stand_in: (
        f'url = "{stand_in.url}"\napi_key_file = "{stand_in.key_file}"\nimage = "{PLATFORM_IMAGE}"'
    ),
    sdk_check="sdk_check.py",
    sdk_environment=lambda stand_in: {
        "DAYTONA_V2_API_URL": stand_in.url,
        "DAYTONA_API_KEY": stand_in.key,
        "DAYTONA_SANDBOX_EVENTS": "0",
    },
    required="NETWORK_ISOLATION EGRESS PORTS MULTIPLE_USERS MEMORY_LIMIT IMAGES SNAPSHOTS PAUSE "
    "VOLUMES GPUS LIVE_SNAPSHOTS FULL_SNAPSHOTS READ_ONLY_VOLUMES SHARED_VOLUMES "
    "SHARED_READ_ONLY_VOLUMES VOLUMES_AT_ANY_PATH",
    has_firewall=True,
    create_route="POST /sandboxes",
    list_route="GET /sandboxes/search",
    contract_environment={"SANDBOXD_TEST_IMAGE": REGISTRY_IMAGE},
)

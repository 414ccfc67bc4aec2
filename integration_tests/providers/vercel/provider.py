from integration_tests.providers.shared.provider import Provider
from integration_tests.providers.vercel.stand_in import IMAGE, TEAM, VercelStandIn
from integration_tests.providers.vercel.storage import PROJECT

PROVIDER = Provider(
    name="vercel",
    stand_in=VercelStandIn,
    settings=lambda stand_in: (
        f'url = "{stand_in.url}/api"\napi_key_file = "{stand_in.key_file}"\n'
        f'team_id = "{TEAM}"\nproject_id = "{PROJECT}"'
    ),
    sdk_check="sdk_check.py",
    sdk_environment=lambda stand_in: {
        "STAND_IN_URL": f"{stand_in.url}/api",
        "VERCEL_TOKEN": stand_in.key,
        "VERCEL_TEAM_ID": TEAM,
        "VERCEL_PROJECT_ID": PROJECT,
        "VERCEL_TELEMETRY_DISABLED": "1",
    },
    required="NETWORK_ISOLATION EGRESS PORTS IMAGES SNAPSHOTS PAUSE VOLUMES FULL_SNAPSHOTS "
    "READ_ONLY_VOLUMES SHARED_READ_ONLY_VOLUMES VOLUMES_AT_ANY_PATH PAUSE_WITH_VOLUMES",
    has_firewall=True,
    create_route="POST /api/v3/sandboxes",
    pause_stops=True,
    list_route="GET /api/v2/sandboxes",
    contract_environment={"SANDBOXD_TEST_IMAGE": IMAGE},
)

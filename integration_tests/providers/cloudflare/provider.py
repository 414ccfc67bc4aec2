from integration_tests.providers.shared.provider import Provider

from . import buckets
from .stand_in import Cloudflare

PROVIDER = Provider(
    name="cloudflare",
    stand_in=Cloudflare,
    settings=lambda server: (
        f'url = "{server.url}"\napi_key_file = "{server.key_file}"\n'
        f'bucket = "{buckets.NAME}"\nbucket_endpoint = "{buckets.ENDPOINT}"'
    ),
    sdk_check="sdk_check.py",
    sdk_environment=lambda server: {
        "CLOUDFLARE_SANDBOX_API_KEY": server.key,
        "CLOUDFLARE_SANDBOX_WORKER_URL": server.url,
        "BUCKET": buckets.NAME,
        "BUCKET_ENDPOINT": buckets.ENDPOINT,
    },
    required="PORTS SNAPSHOTS LIVE_SNAPSHOTS VOLUMES READ_ONLY_VOLUMES SHARED_VOLUMES "
    "SHARED_READ_ONLY_VOLUMES",
    keeps_snapshots=False,
    create_route="GET /v1/sandbox/{id}/running",
    list_route=None,
    has_expiry=False,
)

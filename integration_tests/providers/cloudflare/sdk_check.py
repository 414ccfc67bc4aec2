"""Drives the Cloudflare client of the OpenAI Agents SDK, which is the bridge's client."""

import asyncio
import io
import os
import tarfile

import pytest
from agents.extensions.sandbox.cloudflare import (
    CloudflareSandboxClient,
    CloudflareSandboxClientOptions,
)
from agents.sandbox import errors

URL = os.environ["CLOUDFLARE_SANDBOX_WORKER_URL"]
BYTES = bytes(range(256)) * 1000


async def main():
    client = CloudflareSandboxClient()
    with pytest.raises(errors.ConfigurationError, match="401"):
        await client.create(options=CloudflareSandboxClientOptions(URL, api_key="another-key"))
    box = await client.create(options=CloudflareSandboxClientOptions(URL))
    await box.start()
    assert await box.running()

    result = await box.exec("id -un; pwd; echo é >&2; exit 3")
    assert (result.stdout, result.stderr) == (b"sandbox\n/workspace\n", "é\n".encode())
    assert result.exit_code == 3
    assert (await box.exec("printf", "%s", "a 'b' $c", shell=False)).stdout == b"a 'b' $c"
    assert (await box.exec("sleep", "600", shell=False, timeout=0.1)).exit_code != 0

    await box.write("a b", io.BytesIO(BYTES))
    assert (await box.exec("wc -c <'a b'")).stdout == b"%d\n" % len(BYTES)
    await box.write("c", io.BytesIO(BYTES))
    assert (await box.read("c")).read() == BYTES
    with pytest.raises((errors.WorkspaceReadNotFoundError, errors.WorkspaceArchiveReadError)):
        await box.read("missing")

    with tarfile.open(fileobj=await box.persist_workspace()) as archive:
        assert archive.extractfile("./c").read() == BYTES

    session = box._inner  # What the SDK's mount strategy is given.
    await box.mkdir("bucket")
    bucket, options = os.environ["BUCKET"], {"endpoint": os.environ["BUCKET_ENDPOINT"]}
    with pytest.raises(errors.MountConfigError):
        await session.mount_bucket(bucket="another", mount_path="bucket", options=options)
    await session.mount_bucket(bucket=bucket, mount_path="bucket", options=options)
    assert (await box.exec("echo kept >bucket/f")).exit_code == 0
    await session.unmount_bucket("bucket")
    assert (await box.exec("cat bucket/f || ! mkdir -p bucket")).exit_code != 0
    await session.mount_bucket(bucket=bucket, mount_path="bucket", options=options)
    assert (await box.exec("cat bucket/f && rm bucket/f")).stdout == b"kept\n"
    await client.delete(box)


asyncio.run(main())

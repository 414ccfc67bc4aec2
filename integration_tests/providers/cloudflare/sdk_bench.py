"""Takes the steps of shared/round_trips.py with the Cloudflare client of the OpenAI Agents SDK."""

import asyncio
import os
import sys

from agents.extensions.sandbox.cloudflare import (
    CloudflareSandboxClient,
    CloudflareSandboxClientOptions,
)


async def main():
    client = CloudflareSandboxClient()
    options = CloudflareSandboxClientOptions(os.environ["CLOUDFLARE_SANDBOX_WORKER_URL"])
    while step := await asyncio.to_thread(sys.stdin.readline):
        if step == "create\n":
            box = await client.create(options=options)
            await box.start()
        elif step == "exec\n":
            assert (await box.exec("true", shell=False)).exit_code == 0
        else:
            await client.delete(box)
        print(flush=True)


asyncio.run(main())

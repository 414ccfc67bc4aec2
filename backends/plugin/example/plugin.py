"""A backend plug-in for sandboxd. docs/plugins.md explains it.

It serves on the Unix socket $SANDBOXD_PLUGIN_SOCKET, and keeps its state in the working directory.
"""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, TypeAlias

import grpc
import plugin_pb2 as pb
import plugin_pb2_grpc
from boxes import GUEST_FOLDER, PROGRAMS, WORKSPACE, Boxes, GoneError, StartError

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


class Plugin(plugin_pb2_grpc.PluginServiceServicer):
    def __init__(self) -> None:
        self.boxes = Boxes(Path("boxes").absolute())

    async def Describe(
        self, request: pb.DescribeRequest, context: Context
    ) -> pb.DescribeResponse:
        return pb.DescribeResponse(
            tier=pb.TIER_CONTAINER,
            capabilities=[
                pb.CAPABILITY_SURVIVES_RESTART,
                pb.CAPABILITY_PROCESS_LIMIT,
                pb.CAPABILITY_DISK_LIMIT,
                pb.CAPABILITY_DISK_USAGE,
                pb.CAPABILITY_NETWORK_ISOLATION,
                pb.CAPABILITY_EGRESS,
                pb.CAPABILITY_TRANSPARENT_EGRESS,
            ],
            problems=[
                pb.Problem(
                    detail=f"{program} is not on the plug-in's PATH",
                    remedy="install bubblewrap and util-linux",
                    fatal=True,
                )
                for program in PROGRAMS
                if not shutil.which(program)
            ],
        )

    async def Create(
        self, request: pb.CreateRequest, context: Context
    ) -> pb.CreateResponse:
        try:
            pid = await self.boxes.create(request)
        except StartError as error:
            await context.abort(grpc.StatusCode.INTERNAL, str(error))
        return pb.CreateResponse(
            native_id=str(pid),
            workspace=WORKSPACE,
            trust_directory=f"{GUEST_FOLDER}/trust",
        )

    async def Dial(
        self, requests: AsyncIterator[pb.DialRequest], context: Context
    ) -> AsyncIterator[pb.DialResponse]:
        first = await anext(requests)
        try:
            reader, writer = await self.boxes.connect(first.box)
        except GoneError as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))

        async def to_guest() -> None:
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                async for request in requests:
                    writer.write(request.data)
                    await writer.drain()

        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            copying = asyncio.create_task(to_guest())
            try:
                yield pb.DialResponse()
                while data := await reader.read(1 << 20):
                    yield pb.DialResponse(data=data)
            finally:
                copying.cancel()

    async def List(self, request: pb.ListRequest, context: Context) -> pb.ListResponse:
        return pb.ListResponse(ids=self.boxes.list(request.owner))

    async def Destroy(
        self, request: pb.DestroyRequest, context: Context
    ) -> pb.DestroyResponse:
        await self.boxes.destroy(request.box)
        return pb.DestroyResponse()

    async def Measure(
        self, request: pb.MeasureRequest, context: Context
    ) -> pb.MeasureResponse:
        return pb.MeasureResponse(disk_bytes=self.boxes.disk_bytes(request.box))


async def serve(plugin: Plugin) -> None:
    os.umask(0o077)  # Whoever can connect can make boxes, and destroy them.
    server = grpc.aio.server()
    plugin_pb2_grpc.add_PluginServiceServicer_to_server(plugin, server)
    server.add_insecure_port(f"unix:{os.environ['SANDBOXD_PLUGIN_SOCKET']}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(Plugin()))

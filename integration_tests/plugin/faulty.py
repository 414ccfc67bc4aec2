"""The example plug-in, with the fault that the file $FAULT names at the time of each call."""

import asyncio
import os
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "backends/plugin/example"))

import grpc
import plugin
import plugin_pb2 as pb


def fault():
    return Path(os.environ["FAULT"]).read_text()


def amount():
    """That of a fault such as `problems 33`."""
    return int(fault().split()[1])


async def misbehave(method, context):
    """The faults that any call can have, such as `Create hangs` and `Create INTERNAL`."""
    where, _, what = fault().partition(" ")
    if where != method:
        return
    Path(os.environ["FAULT"]).with_name("struck").touch()
    if what == "hangs":
        await asyncio.Event().wait()
    if what == "crashes":
        os._exit(3)
    if what in grpc.StatusCode.__members__:
        await context.abort(grpc.StatusCode[what], "made up\x1b[2J\n" + "x" * 2000)


async def with_holes(requests):
    """Blanks a part of the bulk data. Frames stay whole, since each header holds a zero."""
    async for request in requests:
        data = request.data
        if len(data) > 10_000 and (run := re.search(rb"[^\0]{500}", data)):
            hole = run.start() + 200
            request.data = data[:hole] + bytes(100) + data[hole + 100 :]
        yield request


class Faulty(plugin.Plugin):
    async def Describe(self, request, context):
        await misbehave("Describe", context)
        reply = await super().Describe(request, context)
        match fault():
            case name if name.startswith("CAPABILITY_"):
                reply.capabilities.append(pb.Capability.Value(name))
            case "claims microvm":
                reply.tier = pb.TIER_MICROVM
                reply.capabilities.append(1000)
            case "echoes requests":
                reply.capabilities.extend(
                    [pb.CAPABILITY_NATIVE_OPTIONS, pb.CAPABILITY_GPUS]
                    + [pb.CAPABILITY_CPU_LIMIT, pb.CAPABILITY_MEMORY_LIMIT]
                )
            case "drops disk limit":
                reply.capabilities.remove(pb.CAPABILITY_DISK_LIMIT)
            case "egress alone":
                reply.capabilities.remove(pb.CAPABILITY_NETWORK_ISOLATION)
            case "fatal problem":
                reply.problems.add(detail="no licence", remedy="buy one", fatal=True)
            case name if name.startswith("problems "):
                reply.problems.extend([pb.Problem(detail="slow")] * amount())
            case name if name.startswith("bytes "):
                problem = reply.problems.add(detail="x" * (amount() - 1000))
                problem.detail += "x" * (amount() - reply.ByteSize())
                assert reply.ByteSize() == amount()
        return reply

    async def Create(self, request, context):
        if fault() == "ignores disk limit":
            request.resources.disk_bytes = 0
        if fault() == "ignores process limit":
            request.resources.max_processes = 0
        if fault() == "echoes requests":
            request.ClearField("guest")
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(request))
        reply = await super().Create(request, context)
        await misbehave("Create", context)
        match fault():
            case "relative workspace":
                reply.workspace = "workspace"
            case "forged id":
                reply.native_id = "one\ntwo"
            case "huge reply":
                reply.native_id = "x" * (3 << 20)
            case name if name.startswith("id "):
                reply.native_id = "x" * amount()
        return reply

    async def Dial(self, requests, context):
        await misbehave("Dial", context)
        if fault() == "loses data":
            requests = with_holes(requests)
        async for response in super().Dial(requests, context):
            if fault() == "garbles" and response.data:
                response.data = b"\xff" * 64
            yield response

    async def List(self, request, context):
        await misbehave("List", context)
        if fault() == "lists paths":
            return pb.ListResponse(ids=["../linux"])
        if fault().startswith("ids "):
            return pb.ListResponse(ids=["sb-" + "a" * 20] * amount())
        return await super().List(request, context)

    async def Destroy(self, request, context):
        await misbehave("Destroy", context)
        return await super().Destroy(request, context)

    async def Measure(self, request, context):
        await misbehave("Measure", context)
        return await super().Measure(request, context)


if __name__ == "__main__":
    asyncio.run(plugin.serve(Faulty()))

"""A TCP relay that makes loopback as slow to answer as a real network."""

import asyncio
import contextlib
from collections.abc import Callable


async def _carry(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: Callable[[], float]
) -> None:
    loop = asyncio.get_running_loop()
    flying: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(256)

    async def take() -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                await flying.put((loop.time() + delay(), data))
        await flying.put((loop.time() + delay(), b""))

    taking = asyncio.create_task(take())
    with contextlib.closing(writer), contextlib.suppress(OSError):
        try:
            while True:
                due, data = await flying.get()
                await asyncio.sleep(due - loop.time())
                if not data:
                    return
                writer.write(data)
                await writer.drain()
        finally:
            taking.cancel()


async def start_relay(port: int, round_trip: Callable[[], float]) -> asyncio.Server:
    """Listens on a free port, and holds what it carries for half a round trip in each direction."""

    def delay() -> float:
        return round_trip() / 2

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_carry(reader, far_writer, delay), _carry(far_reader, writer, delay))

    return await asyncio.start_server(relay, "127.0.0.1", 0)

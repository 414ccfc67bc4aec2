"""Passes a request or a WebSocket to a port of a box. A WebSocket's frames are read and made anew."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web

from .box import Box
from .http_stand_in import HttpStandIn, Refusal

type Peer = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


@contextlib.asynccontextmanager
async def _session_in(box: Box) -> AsyncIterator[aiohttp.ClientSession]:
    """For one connection, from the box's own network."""
    inside = await box.new_socket()

    def take(_address: aiohttp.AddrInfoType) -> socket.socket:
        return inside

    with inside:
        connector = aiohttp.TCPConnector(socket_factory=take)
        async with aiohttp.ClientSession(connector=connector) as session:
            yield session


async def _copy(source: Peer, sink: Peer) -> None:
    with contextlib.suppress(ConnectionError):
        async for message in source:
            if message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
            elif message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)


async def pass_to_port(
    stand_in: HttpStandIn, request: web.Request, box: Box, port: int, path: str
) -> web.StreamResponse:
    url = f"http://127.0.0.1:{port}/{path}"
    async with _session_in(box) as session:
        try:
            if request.headers.get("Upgrade", "").lower() != "websocket":
                async with session.request(request.method, url, data=await request.read()) as reply:
                    return web.Response(status=reply.status, body=await reply.read())
            inner = await session.ws_connect(url)
        except aiohttp.ClientError as error:
            raise Refusal(502, "the port does not answer") from error
        outer = await stand_in.web_socket(request)
        await inner.ping(b"are you there")
        copies = [asyncio.create_task(_copy(*ends)) for ends in ((inner, outer), (outer, inner))]
        try:
            await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for copy in copies:
                copy.cancel()
        return outer

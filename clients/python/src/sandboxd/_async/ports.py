"""The servers inside a sandbox. See docs/ports.md."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from sandboxd import _arguments, _async_io, errors, v1
from sandboxd._arguments import Seconds
from sandboxd._async.connection import Connection
from sandboxd._async_io import opening
from sandboxd._values import NewPreview

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncPortConnection:
    """One TCP connection. One caller may send while another receives."""

    def __init__(self, call: _async_io.Duplex[v1.ConnectPortResponse]) -> None:
        self._call = call
        self._sent_all = False
        self._received_all = False

    async def send(self, data: _async_io.Data) -> None:
        async for chunk in _async_io.chunks_of(data):
            await self._send(v1.ConnectPortRequest(data=chunk))

    async def send_eof(self) -> None:
        """Ends this direction. The server may still answer."""
        await self._send(v1.ConnectPortRequest(finish=True))
        self._sent_all = True

    async def receive(self) -> bytes:
        """Returns the next bytes, or none once the server has ended its direction."""
        while not self._received_all:
            response = await self._call.receive()
            self._received_all = response is None or response.finished
            if response is not None and response.data:
                return response.data
        return b""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.receive():
            yield data

    async def close(self) -> None:
        """Resets the connection, unless both directions have ended."""
        try:
            if self._sent_all and self._received_all:
                self._received_all = False
                await self.receive()  # The call ends once the server has what was sent.
        finally:
            self._call.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self._sent_all &= kind is None  # After an error, wait for nothing.
        await self.close()

    async def _send(self, request: v1.ConnectPortRequest) -> None:
        if self._sent_all or not await self._call.send(request):
            raise errors.ClosedError("the connection takes no more data")


class AsyncPorts:
    def __init__(self, connection: Connection, sandbox_id: str) -> None:
        self._connection = connection
        self._sandbox_id = sandbox_id

    async def wait(self, port: int, *, timeout: Seconds = 60) -> None:
        """Returns once a server listens. Raises PortNotListeningError after the timeout."""
        limit = _arguments.duration("timeout", timeout, allow_zero=True)
        request = v1.WaitForPortRequest(sandbox_id=self._sandbox_id, port=port, timeout=limit)
        await self._connection.call_patiently(request, v1.WaitForPortResponse)

    @opening
    async def connect(self, port: int) -> AsyncPortConnection:
        first = v1.ConnectPortRequest(sandbox_id=self._sandbox_id, port=port)
        await self._connection.call(v1.GetCallerRequest(), v1.GetCallerResponse)
        call = await self._connection.transport.duplex(first, v1.ConnectPortResponse)
        try:
            await call.receive()
        except BaseException:
            call.cancel()
            raise
        return AsyncPortConnection(call)

    async def expose(self, port: int, *, ttl: Seconds | None = None) -> NewPreview:
        """Makes a URL through which the holder of its token reaches the port."""
        lasts = _arguments.duration("ttl", ttl)
        request = v1.ExposePortRequest(sandbox_id=self._sandbox_id, port=port, ttl=lasts)
        made = await self._connection.call_once(request, v1.ExposePortResponse)
        return NewPreview(made.preview, made.token, made.access_url)

    async def unexpose(self, which: int | str) -> Sequence[str]:
        """Ends all previews of a port, or the one with this id. Returns their ids."""
        request = v1.ClosePortRequest(sandbox_id=self._sandbox_id)
        if isinstance(which, str):
            request.preview_id = which
        else:
            request.port = which
        return list((await self._connection.call(request, v1.ClosePortResponse)).preview_ids)

    def previews(self) -> AsyncIterator[v1.Preview]:
        request = v1.ListPortsRequest(sandbox_id=self._sandbox_id)
        return self._connection.pages(request, v1.ListPortsResponse, lambda page: page.previews)

    async def listening(self) -> Sequence[int]:
        request = v1.ListPortsRequest(sandbox_id=self._sandbox_id, page_size=1)
        return list((await self._connection.call(request, v1.ListPortsResponse)).listening_ports)

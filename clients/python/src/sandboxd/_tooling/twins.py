"""Reaches a sandbox or a client in the caller's style, blocking or asyncio, whichever handle was given."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

from sandboxd import AsyncClient, AsyncSandbox, Client, Sandbox
from sandboxd._async import connection as async_connection
from sandboxd._sync import connection as sync_connection


def as_blocking(box: Sandbox | AsyncSandbox) -> Sandbox:
    return box if isinstance(box, Sandbox) else Sandbox(_blocking(box._connection), box.info)


def as_blocking_client(client: Client | AsyncClient) -> Client:
    if isinstance(client, Client):
        return client
    return Client.__new__(Client)._adopt(_blocking(client._connection))


@contextlib.asynccontextmanager
async def as_asyncio(box: Sandbox | AsyncSandbox) -> AsyncIterator[AsyncSandbox]:
    """A thread would not do, since it cannot be cancelled."""
    if isinstance(box, AsyncSandbox):
        yield box
    else:
        async with _borrowed(box._connection) as twin:
            yield AsyncSandbox(twin, box.info)


@contextlib.asynccontextmanager
async def as_asyncio_client(client: Client | AsyncClient) -> AsyncIterator[AsyncClient]:
    if isinstance(client, AsyncClient):
        yield client
    else:
        async with _borrowed(client._connection) as twin:
            yield AsyncClient.__new__(AsyncClient)._adopt(twin)


def _blocking(given: async_connection.Connection) -> sync_connection.Connection:
    twin = sync_connection.Connection(given.transport.target, given.retry_time, given.call_timeout)
    twin.transport = given.transport.blocking
    return twin


@contextlib.asynccontextmanager
async def _borrowed(
    given: sync_connection.Connection,
) -> AsyncIterator[async_connection.Connection]:
    twin = async_connection.Connection(given.transport.target, given.retry_time, given.call_timeout)
    # It borrows the client's transport, which must stay open when the twin's channel is closed.
    own, twin.transport.blocking = twin.transport.blocking, given.transport
    try:
        yield twin
    finally:
        twin.transport.blocking = own
        await twin.transport.close()

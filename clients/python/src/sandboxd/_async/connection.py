"""What the handles of one client share: a transport, and the rules for trying again."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message

from sandboxd import _async_io, errors, v1
from sandboxd._backoff import Backoff
from sandboxd._leases import LeaseKeeper
from sandboxd._sources import Source
from sandboxd._target import Target

R = TypeVar("R", bound=Message)
T = TypeVar("T")

# How long cleaning up after a cancelled call may take, and how long it may be early: it can
# overtake the request whose effect it is to undo.
CLEANUP_SECONDS = 5.0
OVERTAKING_SECONDS = 1.0
# The daemon knows a finished command for ten minutes.
_SURELY_KNOWN_SECONDS = 9 * 60
# It knows the id of a create for an hour.
_CREATE_REPEATABLE_SECONDS = 55 * 60


def _backoff_for(request: Message, retry_time: float) -> Backoff:
    if isinstance(request, v1.CreateSandboxRequest | v1.CreateSandboxWithUploadsRequest):
        return Backoff(retry_time, _CREATE_REPEATABLE_SECONDS)
    return Backoff(retry_time)


class Connection:
    def __init__(self, target: Target, retry_time: float, call_timeout: float) -> None:
        self.transport = _async_io.Transport(target)
        self.leases = LeaseKeeper(self.transport.blocking)
        self.retry_time = retry_time
        self.call_timeout = call_timeout

    async def call(self, request: Message, response: type[R]) -> R:
        """Makes a call that is safe to repeat."""
        return await self._retry(request, response, self.call_timeout, self.retry_time)

    async def call_patiently(self, request: Message, response: type[R]) -> R:
        """The same with no deadline, for what waits for a command or an approver.

        Keepalive pings still notice a daemon that is gone.
        """
        return await self._retry(request, response, None, self.retry_time)

    async def call_briefly(self, request: Message, response: type[R]) -> R:
        """The same for a caller who is on the way out."""
        retry_time = min(self.retry_time, CLEANUP_SECONDS)
        return await self._retry(request, response, 2 * CLEANUP_SECONDS, retry_time)

    async def call_once(self, request: Message, response: type[R], *, patient: bool = False) -> R:
        """Waits until the daemon answers, and then makes a call that is not safe to repeat."""
        await self.call(v1.GetCallerRequest(), v1.GetCallerResponse)
        return await self.transport.call(request, response, None if patient else self.call_timeout)

    async def pages(
        self, request: Message, response: type[R], items: Callable[[R], Iterable[T]]
    ) -> AsyncIterator[T]:
        while True:
            page = await self.call(request, response)
            for item in items(page):
                yield item
            token = cast(Any, request).page_token = cast(Any, page).next_page_token
            if not token:
                return

    async def upload(self, first: Message, sources: list[Source], response: type[R]) -> R:
        """Sends `first`, and then each source in messages of its type with `data` and `finish`."""
        message: Callable[..., Message] = type(first)
        repeatable = all(source.repeatable for source in sources)
        await self.transport.connect()
        if not repeatable:
            await self.call(v1.GetCallerRequest(), v1.GetCallerResponse)
        backoff = _backoff_for(first, self.retry_time if repeatable else 0)

        def rest() -> Iterator[Message]:
            for source in sources:
                for chunk in source.chunks():
                    yield message(data=chunk)
                yield message(finish=True)

        while True:
            try:
                return await self.transport.upload(first, rest(), response)
            except errors.SandboxdError as error:
                await _async_io.sleep(backoff.pause_after(error))

    async def check_repeat(self, request: Message, age: float) -> None:
        """Raises if a request that was first sent this long ago could run its command again."""
        if age < _SURELY_KNOWN_SECONDS or not isinstance(request, v1.RunRequest | v1.StartRequest):
            return
        look = v1.WaitRequest(
            sandbox_id=request.sandbox_id, exec_id=request.request_id, timeout=Duration()
        )
        try:
            await self.transport.call(look, v1.WaitResponse, self.call_timeout)
        except errors.ExecNotFoundError as error:
            error.message = (
                f"command {request.request_id} may have run, but the connection broke, and after "
                f"{age / 60:.0f} minutes the daemon may have forgotten it; it was not sent again"
            )
            raise

    async def _retry(
        self, request: Message, response: type[R], timeout: float | None, retry_time: float
    ) -> R:
        if not self.transport.blocking.connected:
            await self.transport.connect()
        backoff = _backoff_for(request, retry_time)
        is_repeat = False
        while True:
            try:
                if is_repeat:
                    await self.check_repeat(request, backoff.age)
                return await self.transport.call(request, response, timeout)
            except errors.SandboxdError as error:
                await _async_io.sleep(backoff.pause_after(error))
                is_repeat = True

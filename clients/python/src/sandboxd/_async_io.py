"""What the asyncio client needs of gRPC and of tasks. `_sync_io` has the same names."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from asyncio import Lock, sleep
from asyncio import to_thread as in_thread
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator, Iterator
from typing import Any, ClassVar, Generic, ParamSpec, TypeVar, cast

import grpc
import grpc.aio
from google.protobuf.message import Message

from sandboxd import _address, _sources, _sync_io, errors
from sandboxd._sync_io import logger
from sandboxd._target import Target, method_of

__all__ = ["Lock", "in_thread", "logger", "sleep"]

P = ParamSpec("P")
R = TypeVar("R", bound=Message)
T = TypeVar("T")
Handle = TypeVar("Handle", bound=contextlib.AbstractAsyncContextManager[Any])

Data = _sources.Data | AsyncIterable[bytes]


class Opening(Coroutine[Any, Any, Handle]):
    """A call whose result is either awaited, or entered with `async with`."""

    def __init__(self, call: Coroutine[Any, Any, Handle]) -> None:
        self._call = call

    def __await__(self) -> Generator[Any, None, Handle]:
        return self._call.__await__()

    def send(self, value: Any) -> Any:
        return self._call.send(value)

    def throw(self, *details: Any) -> Any:
        return self._call.throw(*details)

    def close(self) -> None:
        self._call.close()

    async def __aenter__(self) -> Handle:
        self._handle = await self._call
        await self._handle.__aenter__()
        return self._handle

    async def __aexit__(self, *details: Any) -> None:  # noqa: PYI036
        await self._handle.__aexit__(*details)


def opening(method: Callable[P, Coroutine[Any, Any, Handle]]) -> Callable[P, Opening[Handle]]:
    @functools.wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Opening[Handle]:
        return Opening(method(*args, **kwargs))

    return wrapper


def source_of(data: Data) -> _sources.Source:
    """The source must be read on another thread than the loop's."""
    if not isinstance(data, AsyncIterable):
        return _sources.source_of(data)
    loop, pieces = asyncio.get_running_loop(), aiter(data)

    async def take() -> bytes | None:
        return await anext(pieces, None)

    def wait_for_piece() -> bytes | None:
        return asyncio.run_coroutine_threadsafe(take(), loop).result()

    return _sources.Source(lambda: _sources.split(iter(wait_for_piece, None)), repeatable=False)


def chunks_of(data: Data) -> AsyncIterator[bytes]:
    async def from_loop(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        async for piece in pieces:
            for chunk in _sources.split([piece]):
                yield chunk

    async def from_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        while chunk := await in_thread(next, chunks, b""):
            yield chunk

    async def from_memory(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
        for chunk in chunks:
            yield chunk

    if isinstance(data, AsyncIterable):
        return from_loop(data)
    if isinstance(data, bytes | str):
        return from_memory(_sync_io.chunks_of(data))
    return from_thread(_sync_io.chunks_of(data))


class Background:
    """Work beside the caller's."""

    _running: ClassVar[set[asyncio.Task[None]]] = set()  # The loop holds tasks only weakly.

    def __init__(
        self, work: Callable[[], Coroutine[Any, Any, None]], then: Callable[[], object] = bool
    ) -> None:
        self._task = asyncio.create_task(work())
        self._running.add(self._task)
        self._task.add_done_callback(self._running.discard)
        self._task.add_done_callback(lambda _: then())

    def abandon(self) -> None:
        self._task.cancel()


class _LoopState:
    """A channel serves only the event loop in which it was made."""

    def __init__(self, target: Target) -> None:
        name = _address.grpc_target(target.address)
        if target.tls:
            self.channel = grpc.aio.secure_channel(name, target.tls, target.options)
        else:
            self.channel = grpc.aio.insecure_channel(name, target.options)
        self.unary: dict[type[Message], Any] = {}


class Transport:
    """Makes single attempts at calls, from any event loop."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.blocking = _sync_io.Transport(target)
        self._states: dict[asyncio.AbstractEventLoop, _LoopState] = {}
        self._states_lock = threading.Lock()
        self._cleanups: set[asyncio.Task[Any]] = set()

    async def connect(self) -> None:
        if self.blocking.closed:
            raise errors.ClosedError("the client is closed")
        if not self.blocking.connected:
            await in_thread(self.blocking.connect)

    async def close(self) -> None:
        loop = asyncio.get_running_loop()
        pending = [task for task in self._cleanups.copy() if task.get_loop() is loop]
        await self.protected(lambda: self._close_after(pending))

    async def protected(self, cleanup: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Runs what must happen although the caller is being cancelled, even again and again."""
        task = asyncio.create_task(cleanup())
        self._cleanups.add(task)
        task.add_done_callback(self._cleanups.discard)
        return await asyncio.shield(task)

    async def call(self, request: Message, response: type[R], timeout: float | None) -> R:
        """Also serves for an upload that has one message."""
        state = self._states.get(asyncio.get_running_loop())
        if state is None or self.blocking.closed:
            state = await self._open()
        method = state.unary.get(type(request))
        if method is None:
            method = state.channel.unary_unary(*method_of(type(request)))
            state.unary[type(request)] = method
        try:
            answer: R = await method(request, timeout=timeout, metadata=self.target.metadata)
        except (grpc.RpcError, grpc.aio.UsageError) as error:
            raise self.blocking.translate(error) from None
        except asyncio.CancelledError:
            _raise_if_closed(self.blocking.closed)
            raise
        return answer

    async def stream(self, request: Message, response: type[R]) -> Stream[R]:
        method = (await self._open()).channel.unary_stream(*method_of(type(request)))
        return Stream(self, method(request, metadata=self.target.metadata))

    async def duplex(self, first: Message, response: type[R]) -> Duplex[R]:
        method = (await self._open()).channel.stream_stream(*method_of(type(first)))
        duplex = Duplex[R](self, method(metadata=self.target.metadata))
        await duplex.send(first)
        return duplex

    async def upload(self, first: Message, rest: Iterator[Message], response: type[R]) -> R:
        # On a thread, reading the source cannot stall the loop. And grpc.aio would hide the
        # daemon's error behind one of its own when a write meets the end of the call.
        await self.connect()
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has been closed.
                loop.call_soon_threadsafe(ended.set)

        upload = _sync_io.Upload[R](self.blocking, first, rest)
        try:
            upload.call.add_done_callback(wake)
            await ended.wait()
            return upload.result()
        finally:
            upload.cancel()

    async def _open(self) -> _LoopState:
        await self.connect()
        loop = asyncio.get_running_loop()
        if loop not in self._states:
            with self._states_lock:
                live = {key: state for key, state in self._states.items() if not key.is_closed()}
                self._states = {**live, loop: _LoopState(self.target)}
        return self._states[loop]

    async def _close_after(self, pending: list[asyncio.Task[Any]]) -> None:
        if pending:
            await asyncio.wait(pending)
        self.blocking.close()
        with self._states_lock:
            states, self._states = self._states, {}
        for loop, state in states.items():
            if loop is asyncio.get_running_loop():
                await state.channel.close(None)
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(state.channel.close(None), loop)


def _raise_if_closed(closed: bool) -> None:
    """grpc.aio reports a call that this side has ended as if its caller had been cancelled."""
    if closed and not getattr(asyncio.current_task(), "cancelling", int)():
        raise errors.ClosedError("the call was closed") from None


class Stream(Generic[R]):
    def __init__(self, transport: Transport, call: Any) -> None:
        self._blocking = transport.blocking
        self._call = call
        self._cancelled = False

    async def receive(self) -> R | None:
        """Returns None at the end."""
        try:
            response = await self._call.read()
        except (grpc.RpcError, grpc.aio.UsageError) as error:
            raise self._blocking.translate(error) from None
        except asyncio.CancelledError:
            _raise_if_closed(self._cancelled or self._blocking.closed)
            raise
        return cast(R, response) if isinstance(response, Message) else None

    def cancel(self) -> None:
        self._cancelled = True
        self._call.cancel()


class Duplex(Stream[R]):
    _reading: asyncio.Task[R | None] | None = None

    async def receive(self) -> R | None:
        """Cancelling a read would end the call, so it goes on for the next caller."""
        if (reading := self._reading) is None:
            reading = self._reading = asyncio.create_task(super().receive())
            # No caller may come for its error, which asyncio would then log.
            reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.wait([reading])
        self._reading = None
        return reading.result()

    async def send(self, request: Message) -> bool:
        """Returns false if the call has ended; `receive` then says why. Cancelling ends it."""
        try:
            await self._call.write(request)
        except (grpc.RpcError, grpc.aio.UsageError, asyncio.InvalidStateError):
            return False
        except asyncio.CancelledError:
            was_closed = self._cancelled or self._blocking.closed
            self.cancel()
            _raise_if_closed(was_closed)
            raise
        return True

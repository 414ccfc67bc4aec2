"""A stand-in that speaks HTTP and WebSocket, on aiohttp."""

import abc
import contextlib
import traceback
from collections.abc import Iterable
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from .faults import Fault
from .stand_in import StandIn

GARBAGE = b'{"id": [tru\n\n'
_FAULT = web.RequestKey("fault", object)


class Refusal(Exception):
    """Raise it in a handler to answer with the provider's form of an error."""

    def __init__(self, status: int, message: str, code: str = "") -> None:
        super().__init__(message)
        self.status, self.message, self.code = status, message, code


def fault_of(request: web.Request) -> Fault | None:
    """For `StandIn.page`."""
    fault = request.get(_FAULT)
    return fault if isinstance(fault, Fault) else None


def _hang_up(request: web.Request) -> ConnectionError:
    if request.transport:
        request.transport.close()
    return ConnectionResetError("an injected fault")


def _strike_before_streaming(request: web.Request) -> None:
    if fault_of(request) is Fault.LOST:
        raise _hang_up(request)
    if fault_of(request) is Fault.FAILED_AFTERWARDS:
        raise Refusal(500, "an injected fault")


class _Stream(web.StreamResponse):
    """Spoils its first piece."""

    def __init__(self, request: web.Request, **options: Any) -> None:
        super().__init__(**options)
        self._request = request

    async def write(self, data: Any) -> None:
        fault = self._request.pop(_FAULT, None)
        if fault is Fault.CUT_SHORT:
            await super().write(data[: len(data) // 2])
            raise _hang_up(self._request)
        if fault is Fault.MALFORMED:
            data = b"data: " + GARBAGE if self.content_type == "text/event-stream" else GARBAGE
        await super().write(data)


class HttpStandIn(StandIn):
    """A request is recorded as its method and its route's pattern: `GET /sandboxes/{id}`.

    A handler goes on when its client has gone, as a real service's does.
    """

    @abc.abstractmethod
    def routes(self) -> Iterable[web.RouteDef]: ...

    @abc.abstractmethod
    def authenticate(self, request: web.Request) -> None:
        """Raises `Refusal` unless the request has the credentials that its route needs."""

    @abc.abstractmethod
    def error(self, request: web.Request, refusal: Refusal) -> web.Response:
        """The provider's form of an error."""

    def route_of(self, request: web.Request) -> str:
        resource = request.match_info.route.resource
        return f"{request.method} {resource.canonical if resource else request.path}"

    async def stream(
        self, request: web.Request, content_type: str, status: int = 200
    ) -> web.StreamResponse:
        """Starts a streamed reply that faults can strike. Call it once the request has its effect."""
        _strike_before_streaming(request)
        response = _Stream(request, status=status, headers={"Content-Type": content_type})
        await response.prepare(request)
        return response

    async def web_socket(self, request: web.Request, **options: Any) -> web.WebSocketResponse:
        """Accepts a WebSocket that faults can strike. The options are aiohttp's."""
        _strike_before_streaming(request)
        peer = web.WebSocketResponse(**{"compress": False, **options})
        await peer.prepare(request)
        fault = request.pop(_FAULT, None)
        if fault is Fault.CUT_SHORT and request.transport:
            request.transport.write(b"\x82\x10half")
            raise _hang_up(request)
        if fault is Fault.MALFORMED:
            await peer.send_str(GARBAGE.decode())
        return peer

    async def serve(self) -> None:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._answer(request, handler)

        application = web.Application(middlewares=[guard], client_max_size=1 << 30)
        application.add_routes(self.routes())
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        self.cleanup.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{await self.front(runner.addresses[0][1])}"

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        fault = request[_FAULT] = self.admit(self.route_of(request))
        try:
            if fault and fault.refuses:
                raise Refusal(fault.value, f"an injected fault for the key {self.key}")
            self.authenticate(request)
            response = await handler(request)
        except Refusal as refusal:
            response = self.error(request, refusal)
        except web.HTTPError as error:
            response = self.error(request, Refusal(error.status, error.reason))
        except ConnectionError:
            _hang_up(request)
            return web.Response()
        except Exception:
            self.crashes.append(traceback.format_exc())
            raise
        if fault is Fault.THROTTLED:
            response.headers.setdefault("Retry-After", "0")
        if isinstance(response, web.Response) and not response.prepared:
            return await self._spoil(request, response)
        return response

    async def _spoil(self, request: web.Request, response: web.Response) -> web.StreamResponse:
        fault = fault_of(request)
        if fault is Fault.FAILED_AFTERWARDS:
            return self.error(request, Refusal(500, f"an injected fault for the key {self.key}"))
        if fault is Fault.MALFORMED and response.status != 204:
            response.body = GARBAGE
        if fault is Fault.CUT_SHORT and isinstance(body := response.body, bytes) and body:
            half = _Stream(request, status=response.status, headers=response.headers)
            half.content_length = len(body)
            with contextlib.suppress(ConnectionError):
                await half.prepare(request)
                await half.write(body)
            return half
        if fault in (Fault.LOST, Fault.CUT_SHORT):
            _hang_up(request)
        return response

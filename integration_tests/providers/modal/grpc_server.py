"""Serves one of Modal's gRPC services from its own descriptors, and acts out faults."""

import asyncio
import contextlib
import ssl
import struct
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message_factory import GetMessageClass  # type: ignore[import-untyped]
from grpclib import GRPCError, Status
from grpclib.config import Configuration
from grpclib.const import Cardinality, Handler
from grpclib.encoding.base import StatusDetailsCodecBase
from grpclib.encoding.proto import ProtoCodec
from grpclib.exceptions import StreamTerminatedError
from grpclib.server import Server
from integration_tests.providers.shared.faults import Fault
from integration_tests.providers.shared.stand_in import StandIn
from modal_proto import api_pb2

GARBAGE = b"\xff\xff\xff"
WINDOW = 4 << 20

CARDINALITIES = {(each.client_streaming, each.server_streaming): each for each in Cardinality}


@dataclass
class Call:
    method: str
    metadata: Mapping[str, str]
    fault: Fault | None
    rest: AsyncIterator[Any]
    """The requests after the first."""


class _Codec(ProtoCodec):
    def encode(self, message: Any, message_type: Any) -> bytes:
        return message if isinstance(message, bytes) else super().encode(message, message_type)


class _Details(StatusDetailsCodecBase):
    def encode(self, status: Status, message: str | None, details: Any) -> bytes:
        whole = api_pb2.RPCStatus(code=status.value, message=message or "")
        for detail in details:
            whole.details.add().Pack(detail, type_url_prefix="type.modal.com/")
        return bytes(whole.SerializeToString())

    def decode(self, status: Status, message: str | None, data: bytes) -> Any:
        raise NotImplementedError


def _refusal(fault: Fault, key: str) -> GRPCError:
    message = f"an injected fault for the key {key}"
    if fault is Fault.THROTTLED:
        wait = api_pb2.RPCRetryPolicy(retry_after_secs=0.1)
        return GRPCError(Status.RESOURCE_EXHAUSTED, message, [wait])
    statuses = {Fault.UNAUTHORIZED: Status.UNAUTHENTICATED, Fault.UNAVAILABLE: Status.UNAVAILABLE}
    return GRPCError(statuses.get(fault, Status.INTERNAL), message)


class GrpcServer:
    """A request is recorded as its method's name, and answered by `methods[name](request, call)`.

    That returns the reply's fields, or yields them for a stream. One that is unary goes on when its
    client has gone, and answers a repeated idempotency key with its first success.
    """

    def __init__(
        self,
        stand_in: StandIn,
        service: Any,
        methods: Mapping[str, Callable[..., Any]],
        authenticate: Callable[[Any, Call], None],
    ) -> None:
        self._stand_in = stand_in
        self._service = service
        self._methods = methods
        self._authenticate = authenticate
        self._answers: dict[str, asyncio.Task[Any]] = {}

    async def start(self, tls: ssl.SSLContext | None) -> str:
        """Returns its URL."""
        windows = Configuration(
            http2_connection_window_size=4 * WINDOW, http2_stream_window_size=WINDOW
        )
        server = Server([self], codec=_Codec(), status_details_codec=_Details(), config=windows)
        await server.start("127.0.0.1", 0, ssl=tls)
        self._stand_in.cleanup.callback(server.close)
        listening: Any = server._server
        port = await self._stand_in.front(listening.sockets[0].getsockname()[1])
        return f"{'https' if tls else 'http'}://127.0.0.1:{port}"

    def __mapping__(self) -> dict[str, Handler]:
        return {
            f"/{self._service.full_name}/{method.name}": Handler(
                partial(self._serve, method),
                CARDINALITIES[method.client_streaming, method.server_streaming],
                GetMessageClass(method.input_type),
                GetMessageClass(method.output_type),
            )
            for method in self._service.methods
        }

    async def _serve(self, method: Any, stream: Any) -> None:
        try:
            await self._answer(method, stream)
        except (GRPCError, StreamTerminatedError):
            raise
        except ConnectionError as error:
            raise GRPCError(Status.FAILED_PRECONDITION, "the sandbox has finished") from error
        except Exception:
            self._stand_in.crashes.append(traceback.format_exc())
            raise

    async def _answer(self, method: Any, stream: Any) -> None:
        fault = self._stand_in.admit(method.name)
        request = await stream.recv_message()
        if fault and fault.refuses:
            # A careless service can repeat only what it was sent.
            raise _refusal(fault, stream.metadata.get("x-modal-token-secret", "of the router"))
        if request is None or method.name not in self._methods:
            raise GRPCError(Status.UNIMPLEMENTED, f"the stand-in cannot answer {method.name}")
        call = Call(method.name, stream.metadata, fault, stream)
        self._authenticate(request, call)
        make_reply = GetMessageClass(method.output_type)
        handle = partial(self._methods[method.name], request, call)
        if method.server_streaming:
            async with contextlib.aclosing(handle()) as replies:
                async for fields in replies:
                    await self._send(stream, make_reply(**fields), fault)
                    fault = None
            return
        if method.client_streaming:
            fields = await handle()
        else:
            fields = await self._once(handle, stream.metadata.get("x-idempotency-key"))
        await self._send(stream, make_reply(**fields), fault)

    async def _once(self, handle: Callable[[], Any], key: str | None) -> Any:
        async def outcome() -> Any:
            try:
                return await handle()
            except GRPCError as error:
                self._answers.pop(key or "", None)
                return error

        task = self._answers.get(key or "") or self._stand_in.background(outcome())
        if key:
            self._answers[key] = task
        if isinstance(result := await asyncio.shield(task), GRPCError):
            raise result
        return result

    async def _send(self, stream: Any, reply: Any, fault: Fault | None) -> None:
        if fault is Fault.FAILED_AFTERWARDS:
            raise _refusal(fault, stream.metadata.get("x-modal-token-secret", "of the router"))
        if fault is Fault.CUT_SHORT:
            whole = struct.pack(">?I", False, reply.ByteSize()) + reply.SerializeToString()
            await stream.send_initial_metadata()
            await stream._stream.send_data(whole[: len(whole) // 2])
        if fault in (Fault.CUT_SHORT, Fault.LOST):
            stream.peer._transport.close()
            await asyncio.Event().wait()  # The end of the connection cancels this.
        await stream.send_message(GARBAGE if fault is Fault.MALFORMED else reply)

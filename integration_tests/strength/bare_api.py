"""The API without the client's retries, so that a caller knows what was acknowledged."""

from collections.abc import Iterator
from typing import Any, final

import grpc
from google.protobuf.message import Message
from real_daemon import PATIENCE
from sandboxd import v1

_CHUNK_BYTES = 128 << 10


def reason_of(error: grpc.RpcError) -> str:
    """Empty unless the daemon has answered."""
    return dict(error.trailing_metadata() or ()).get("sandboxd-reason", "")


@final
class BareApi:
    """One connection. Each call is made once, and raises grpc.RpcError."""

    def __init__(self, address: str, token: str = "") -> None:
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", -1),
            # Or the connection would take in more and more for a reader that has stopped.
            ("grpc.http2.bdp_probe", 0),
        ]
        self._channel = grpc.insecure_channel(address, options)
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self._methods: dict[type[Message], Any] = {}

    def __enter__(self) -> "BareApi":
        return self

    def __exit__(self, *details: object) -> None:
        self._channel.close()

    def _method(self, shape: str, request: Message) -> Any:
        kind = type(request)
        if kind not in self._methods:
            (method,) = (
                method
                for service in kind.DESCRIPTOR.file.services_by_name.values()
                for method in service.methods
                if method.input_type == kind.DESCRIPTOR
            )
            self._methods[kind] = getattr(self._channel, shape)(
                f"/{method.containing_service.full_name}/{method.name}",
                kind.SerializeToString,
                getattr(v1, method.output_type.name).FromString,
            )
        return self._methods[kind]

    def call(self, request: Message) -> Any:
        return self._method("unary_unary", request)(request, PATIENCE, self._metadata)

    def begin(self, request: Message) -> grpc.Future:
        method = self._method("unary_unary", request)
        return method.future(request, 2 * PATIENCE, self._metadata)

    def stream(self, request: Message) -> Iterator[Any]:
        """Nothing is read until the result is iterated. It has `cancel`."""
        return self._method("unary_stream", request)(request, PATIENCE, self._metadata)

    def create(self, **fields: Any) -> v1.Sandbox:
        return self.call(v1.CreateSandboxRequest(**fields)).sandbox

    def delete(self, box: str) -> None:
        self.call(v1.DeleteSandboxRequest(sandbox_id=box))

    def run(self, box: str, request_id: str = "", **command: Any) -> v1.RunResponse:
        return self.call(
            v1.RunRequest(sandbox_id=box, request_id=request_id, command=command)
        )

    def detach(self, box: str, request_id: str = "", **command: Any) -> str:
        """Returns the command's id."""
        request = v1.StartRequest(
            sandbox_id=box, request_id=request_id, command=command, detach=True
        )
        (response,) = self.stream(request)
        return response.event.started.id

    def write(self, box: str, path: str, data: bytes) -> None:
        requests = [
            v1.WriteFileRequest(data=data[start : start + _CHUNK_BYTES])
            for start in range(0, len(data) or 1, _CHUNK_BYTES)
        ]
        requests[0].sandbox_id, requests[0].path = box, path
        requests[-1].finish = True
        method = self._method("stream_unary", requests[0])
        method(iter(requests), PATIENCE, self._metadata)

    def read(self, box: str, path: str) -> bytes:
        responses = self.stream(v1.ReadFileRequest(sandbox_id=box, path=path))
        return b"".join(response.data for response in responses)

"""Which daemon a client talks to, and how."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable

import grpc
from google.protobuf.message import Message

from sandboxd import _address, _credentials, _private_daemon, _tracing, errors
from sandboxd._credentials import LocalPath

_CHANNEL_OPTIONS: tuple[tuple[str, int | str], ...] = (
    # What is on its way when a connection breaks must fit in the history that the guest keeps, or
    # a reattach would miss it. So the window is fixed, where gRPC would let it grow.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 << 20),
    ("grpc.http2.max_frame_size", 1 << 20),
    ("grpc.max_receive_message_length", 68 << 20),
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
)


class Target:
    """Checks its arguments at once, and looks for the daemon only in `locate`."""

    def __init__(
        self,
        address: str | None,
        token: str | None,
        token_file: LocalPath | None,
        tls_files: tuple[LocalPath | None, LocalPath | None, LocalPath | None],
    ) -> None:
        named = address or os.environ.get("SANDBOXD_ADDRESS")
        self.address = _address.parse(named) if named else ""
        self.tls: grpc.ChannelCredentials | None = None
        if self.address and not _address.is_local(self.address):
            self.tls = _credentials.read_tls(*tls_files)
        elif any(tls_files):
            raise errors.InvalidArgumentError("TLS files need an address of the form HOST:PORT")
        self._has_own_token = bool(token or token_file)
        token = _credentials.read_token(token, token_file)
        self._authorization = f"Bearer {token}" if token else None

    @property
    def metadata(self) -> tuple[tuple[str, str], ...] | None:
        """For a call that is made now."""
        token = (("authorization", self._authorization),) if self._authorization else ()
        parent = _tracing.traceparent()
        return (*token, ("traceparent", parent)) if parent else token or None

    @property
    def options(self) -> list[tuple[str, int | str]]:
        authority = [] if self.tls else [("grpc.default_authority", "localhost")]
        return [*_CHANNEL_OPTIONS, *authority]

    def locate(self) -> None:
        """Settles `address`, and starts a private daemon if need be."""
        if not self.address:
            private = _private_daemon.started_address()
            default = _address.default_address()
            # A token in the arguments limits the caller, which a private daemon would not do.
            if default and (self._has_own_token or not private and _address.is_listening(default)):
                self.address = default
            elif self._has_own_token:
                raise errors.DaemonUnreachableError(
                    "there is a token, but this user has no default socket; name the token's "
                    "daemon in SANDBOXD_ADDRESS"
                )
            else:
                self.address, self._authorization = _private_daemon.shared_address(), None
        if _address.is_local(self.address) and not _address.is_listening(self.address):
            raise errors.DaemonUnreachableError(
                f"no daemon listens at {self.address}; start one with `sandboxd`, or name another "
                "in SANDBOXD_ADDRESS"
            )


def method_of(
    request: type[Message],
) -> tuple[str, Callable[[Message], bytes], Callable[..., Message]]:
    """The path, serializer and parser of the one RPC that takes this request."""
    module = importlib.import_module(request.DESCRIPTOR.file.name[:-6].replace("/", ".") + "_pb2")
    (method,) = (
        method
        for service in module.DESCRIPTOR.services_by_name.values()
        for method in service.methods
        if method.input_type.full_name == request.DESCRIPTOR.full_name
    )
    path = f"/{method.containing_service.full_name}/{method.name}"
    return path, request.SerializeToString, getattr(module, method.output_type.name).FromString

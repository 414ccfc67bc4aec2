"""The errors that stand for a gRPC code, and those that arise in the client."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from sandboxd._agent_result import AgentResult
    from sandboxd._values import RunResult


class SandboxdError(Exception):
    """The base of every error. Its text names the cause."""

    code: str = "UNKNOWN"
    """The gRPC code, such as `NOT_FOUND`."""
    reason: str = ""
    """The daemon's reason, such as `FILE_NOT_FOUND`. Empty if the error is not the daemon's."""

    _errno: ClassVar[int | None] = None

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        if isinstance(self, OSError):
            error: OSError = self
            error.errno, error.strerror = self._errno, message

    def __str__(self) -> str:
        return self.message


class InvalidArgumentError(SandboxdError, ValueError):
    """An argument is missing, malformed or out of bounds."""

    code = "INVALID_ARGUMENT"


class NotFoundError(SandboxdError):
    """Something that the call names does not exist."""

    code = "NOT_FOUND"


class AlreadyExistsError(SandboxdError):
    """A name or an id is taken."""

    code = "ALREADY_EXISTS"


class PermissionDeniedError(SandboxdError):
    """The caller may not do this."""

    code = "PERMISSION_DENIED"


class UnauthenticatedError(SandboxdError):
    """The caller has no credentials, or ones that are unknown, expired or revoked."""

    code = "UNAUTHENTICATED"


class ResourceExhaustedError(SandboxdError):
    """A bound is reached."""

    code = "RESOURCE_EXHAUSTED"


class FailedPreconditionError(SandboxdError):
    """Something is not in the state that the call needs."""

    code = "FAILED_PRECONDITION"


class OutOfRangeError(SandboxdError):
    """A position lies outside what exists."""

    code = "OUT_OF_RANGE"


class UnavailableError(SandboxdError):
    """It may work later. The call may have taken effect."""

    code = "UNAVAILABLE"


class UnimplementedError(SandboxdError):
    """The daemon is too old for this call."""

    code = "UNIMPLEMENTED"


class InternalError(SandboxdError):
    """A fault in sandboxd. The daemon's log has more."""

    code = "INTERNAL"


class DataLossError(SandboxdError):
    """What arrived does not fit together."""

    code = "DATA_LOSS"


class DeadlineExceededError(SandboxdError, TimeoutError):
    """The daemon did not answer within the client's `call_timeout`."""

    code = "DEADLINE_EXCEEDED"


class ClosedError(SandboxdError):
    """The client, or the stream, was closed."""

    code = "CANCELLED"


class DaemonUnreachableError(UnavailableError, ConnectionError):
    """No daemon answers, or the connection to it broke."""


class TlsError(FailedPreconditionError):
    """The TLS handshake with the daemon failed."""


class TooLargeError(ResourceExhaustedError):
    """A file or a tree is larger than `max_bytes` or `max_entries`."""


class UnsafeArchiveError(FailedPreconditionError):
    """A sandbox's tree has an entry that would reach outside the destination."""


class CommandFailedError(SandboxdError):
    """`RunResult.check` found a code other than 0."""

    result: RunResult


class AgentFailedError(SandboxdError):
    """`AgentResult.check` found an outcome other than `succeeded`."""

    result: AgentResult

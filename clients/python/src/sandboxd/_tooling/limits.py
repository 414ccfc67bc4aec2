"""What the owner of the tools decides, and the model cannot."""

from __future__ import annotations

from dataclasses import dataclass

from sandboxd import _arguments
from sandboxd.errors import InvalidArgumentError


def output_room(given: _arguments.Size) -> int:
    bound = _arguments.size("max_output_bytes", given)
    if not isinstance(bound, int) or not 100 <= bound <= _arguments.MAX_OUTPUT_BYTES:
        raise InvalidArgumentError(f"max_output_bytes must be from 100 to 64 MiB, not {bound}")
    return bound


@dataclass(frozen=True)
class Limits:
    timeout: float
    max_timeout: float
    max_output_bytes: int

    def __post_init__(self) -> None:
        if self.timeout > self.max_timeout:
            raise InvalidArgumentError("timeout must not be more than max_timeout")

    def seconds(self, asked: int | None) -> float:
        if asked is not None and not 0 < asked <= self.max_timeout:
            raise InvalidArgumentError(
                f"timeout must be more than 0 and at most {self.max_timeout:g} seconds, not {asked}"
            )
        return asked or self.timeout

    def advice(self, seconds: float) -> str:
        """For work that has timed out after this long."""
        longer = f"give a timeout of up to {self.max_timeout:g}, or "
        return f"{longer if seconds < self.max_timeout else ''}do less at a time"

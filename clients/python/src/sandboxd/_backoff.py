"""Paces the attempts at one operation. See "Retrying" in docs/errors.md."""

from __future__ import annotations

import math
import random
import time

from sandboxd import errors

# A full daemon may stay so, and the caller should hear of it soon.
_LIMIT_SECONDS = 5.0
# An attempt that lasted this long had reached the daemon.
_LONG_ATTEMPT_SECONDS = 60.0


class Backoff:
    def __init__(self, retry_time: float, repeatable_for: float = math.inf) -> None:
        self._repeatable_for = repeatable_for
        self._retry_time = retry_time
        self._spent = 0.0
        self._attempt_began = time.monotonic()
        self._began = time.time()  # The monotonic clock stands still while the machine sleeps.

    @property
    def age(self) -> float:
        """The seconds since the first attempt began."""
        return time.time() - self._began

    def pause_after(self, error: errors.SandboxdError) -> float:
        """Returns how long to wait before the next attempt, or raises the error."""
        if isinstance(error, errors.UnavailableError):
            allowed = self._retry_time
        elif isinstance(error, errors.LimitReachedError):
            allowed = min(self._retry_time, _LIMIT_SECONDS)
        else:
            raise error
        lasted = time.monotonic() - self._attempt_began
        if lasted > _LONG_ATTEMPT_SECONDS:
            self._spent = 0.0
        elif _was_cut(error):
            # Until then the call was at work, as one that waits for a quiet command is.
            self._spent += min(lasted, 0.1)
        else:
            self._spent += lasted
        if self._spent >= allowed or self.age > self._repeatable_for:
            raise error
        pause = min(max(self._spent / 2, 0.02), 0.5) * random.uniform(0.8, 1.0)
        self._spent += pause
        self._attempt_began = time.monotonic() + pause
        return pause


def _was_cut(error: errors.SandboxdError) -> bool:
    if isinstance(error, errors.DaemonUnreachableError):
        return "failed to connect" not in error.message and "resol" not in error.message
    return isinstance(error, errors.ShuttingDownError)

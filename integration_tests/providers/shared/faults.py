"""What a test can make go wrong in a stand-in."""

import enum
from dataclasses import dataclass


class Fault(enum.Enum):
    # The request has no effect. The error repeats the key, as a careless service would.
    UNAUTHORIZED = 401
    THROTTLED = 429
    UNAVAILABLE = 503
    # The request takes effect.
    FAILED_AFTERWARDS = 500
    CUT_SHORT = "half of the reply arrives, and then the connection closes"
    MALFORMED = "the reply is complete, but cannot be parsed"
    LOST = "the connection closes with no reply"
    # For a list.
    EMPTY_PAGE = "the page has no items, but a cursor"

    @property
    def refuses(self) -> bool:
        return self in (Fault.UNAUTHORIZED, Fault.THROTTLED, Fault.UNAVAILABLE)


@dataclass
class Injection:
    fault: Fault
    route: str | None
    """None is every route."""
    times: float
    struck: int = 0

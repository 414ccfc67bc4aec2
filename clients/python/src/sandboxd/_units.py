"""Sizes and durations as people write them, read as the daemon and sandboxctl read them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from fractions import Fraction

from sandboxd.errors import InvalidArgumentError

_SECOND = 10**9
_SIZE_UNITS = {"b byte bytes": 1} | {
    f"{letter} {letter}b {letter}i {letter}ib": 1024**power
    for power, letter in enumerate("kmgtp", 1)
}
_TIME_UNITS = {
    "ns": 1,
    "us": 10**3,
    "ms": 10**6,
    "s sec secs second seconds": _SECOND,
    "m min mins minute minutes": 60 * _SECOND,
    "h hr hrs hour hours": 3600 * _SECOND,
    "d day days": 86400 * _SECOND,
}
_TERM = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*", re.ASCII | re.IGNORECASE)


def parse_size(text: str) -> int:
    """Returns the bytes of a text such as "512M", "512MiB" or "1.5g". Every unit is binary."""
    return _parse(text, "size", "512M or 1.5GiB", _SIZE_UNITS, bare=1, has_sums=False)


def parse_duration(text: str) -> float:
    """Returns the seconds of a text such as "90s", "1.5h" or "1h30m"."""
    nanoseconds = _parse(text, "duration", "90s or 1h30m", _TIME_UNITS, bare=_SECOND, has_sums=True)
    return nanoseconds / _SECOND


def _parse(
    text: str, kind: str, examples: str, units: Mapping[str, int], *, bare: int, has_sums: bool
) -> int:
    def refusal(why: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{text!r} is {why}; write a {kind} such as {examples}")

    rest = text.strip(" \t\n\v\f\r")
    if rest.startswith("-"):
        raise refusal("negative")
    terms = []
    while term := _TERM.match(rest):
        terms.append((term[1], term[2].lower()))
        rest = rest[term.end() :]
    worths = {name: worth for names, worth in units.items() for name in names.split()}
    if len(terms) == 1:
        worths[""] = bare
    known = all(unit in worths for _, unit in terms)
    if rest or not terms or not known or (len(terms) > 1 and not has_sums):
        raise refusal(f"no {kind}")
    # Rounded up, so that a little never becomes zero, which often means no limit.
    total = sum(math.ceil(Fraction(number) * worths[unit]) for number, unit in terms)
    if total >= 2**63:
        raise refusal("too large")
    return total

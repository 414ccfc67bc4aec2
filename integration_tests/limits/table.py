"""The rows of docs/limits.md, and the case that each must have."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import sandboxd

ROOT = Path(__file__).parents[2]
CASES = {}


class Refused(Exception):
    """Holds all that the daemon or a program said."""


@dataclass(frozen=True)
class Row:
    what: str
    values: tuple
    """In bytes, in seconds or as counts. Zero stands for no bound."""
    key: str
    reason: str
    """The error that the row promises, if it names one."""

    @property
    def value(self):
        (only,) = self.values
        return only

    @contextlib.contextmanager
    def refusal(self, saying):
        with pytest.raises(Refused) as caught:
            yield
        assert self.reason in str(caught.value) and saying in str(caught.value)


def _value_of(text):
    number, _, unit = text.replace(",", "").partition(" ")
    if unit in ("hours", "days"):
        return round(sandboxd.parse_duration(number + unit))
    if unit in ("", "characters", "levels"):
        return 0 if number == "none" else int(number)
    return sandboxd.parse_size(number + unit)


def _read_rows():
    lines = (ROOT / "docs/limits.md").read_text().splitlines()
    for line in [line for line in lines if line.startswith("|")][2:]:
        what, bound, key, past = (cell.strip() for cell in line.split("|")[1:-1])
        if bound:
            values = tuple(map(_value_of, re.split(", | and ", bound)))
            reason = re.match("`([A-Z_]+)`", past)
            yield Row(what, values, key.strip("`"), reason[1] if reason else "")


ROWS = list(_read_rows())


def case(what):
    """For a function of the rig and the row, which checks both sides of the bound."""

    def register(function):
        assert what not in CASES
        CASES[what] = function
        return function

    return register


def refuses(what, saying):
    """For a function of the rig and a number, which must work at the bound but not one above."""

    def register(attempt):
        @case(what)
        def check(rig, row):
            attempt(rig, row.value)
            with row.refusal(saying):
                attempt(rig, row.value + 1)

        return attempt

    return register

"""Each row of docs/limits.md has a case here, or is tied to another test and to the source."""

import functools
import math
import os
import re
import subprocess
import sys

import cases  # noqa: F401 (It fills CASES.)
import pytest
import sandboxd
from memory_cap import MemoryCap
from table import CASES, ROOT, ROWS
from ties import TIES

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def for_rows(chosen):
    rows = list(filter(chosen, ROWS))
    names = [re.sub(r"\W+", "_", row.what).strip("_") for row in rows]
    return pytest.mark.parametrize("row", rows, ids=names)


def test_each_row_has_a_case_or_a_tie():
    assert sorted(row.what for row in ROWS) == sorted({*CASES, *TIES})


def test_the_kernel_enforces_the_cap():
    with MemoryCap(32 << 20) as cap:
        for size, status in ((1 << 20, 0), (64 << 20, -9)):
            hog = [*cap.launcher, sys.executable, "-S", "-c", f"b'x' * {size}"]
            assert subprocess.run(hog, check=False).returncode == status


@for_rows(
    lambda row: (
        row.what in CASES and (row.what not in TIES or os.getenv("SANDBOXD_TEST_SLOW"))
    )
)
def test_at_the_bound_and_past_it(rig, row):
    CASES[row.what](rig, row)


@pytest.fixture(scope="module")
def defaults(shared_rig):
    return tomllib.loads(shared_rig.check_config("[backends.cloudflare]"))


@for_rows(lambda row: row.key)
def test_a_key_has_that_default(defaults, row):
    value = functools.reduce(dict.get, row.key.split("."), defaults)
    if isinstance(value, str):
        value = (
            sandboxd.parse_size if value.endswith("B") else sandboxd.parse_duration
        )(value)
    assert value == row.value


def number_in(expression):
    """Of a product or a shift in any of our languages, such as `size_t{7} << 19U`."""
    plain = re.sub(r"(std::)?\w+_t\{|[}'_U]", "", expression)
    factors, _, shift = plain.partition("<<")
    return math.prod(map(int, factors.split("*"))) << int(shift or 0)


@for_rows(lambda row: row.what in TIES)
def test_a_tied_row_agrees_with_the_source_and_its_test_exists(row):
    tests, *constants = TIES[row.what]
    for test in tests.split():
        file, name = test.split(":")
        assert re.search(rf"\b{name}\b", (ROOT / file).read_text()), test
    assert constants or row.key or row.values == (0,)
    for constant in constants:
        file, _, names = constant.partition(":")
        pattern = ".*?".join(
            rf"\b{name} =\s+([^;,\n]+)" if name[0] != "@" else name[1:]
            for name in names.split()
        )
        found = re.search(pattern, (ROOT / file).read_text(), re.DOTALL)
        assert found and tuple(map(number_in, found.groups())) == row.values, constant

import re
from pathlib import Path

import pytest

import sandboxd
from sandboxd import errors

TABLE = (Path(__file__).parents[4] / "base/unit_spellings.txt").read_text("utf-8")


@pytest.mark.parametrize(
    ("kind", "parse", "expected"),
    [
        ("size", sandboxd.parse_size, int),
        ("duration", sandboxd.parse_duration, lambda nanoseconds: int(nanoseconds) / 10**9),
    ],
)
def test_a_text_means_what_it_does_to_the_daemon(kind, parse, expected):
    cases = re.findall(rf"^{kind}\|(.*)\|(.*)$", TABLE, re.MULTILINE)
    assert cases
    for text, result in cases:
        if result.isdigit():
            assert parse(text) == expected(result), text
        else:
            with pytest.raises(errors.InvalidArgumentError, match=f" is {result};"):
                parse(text)


def test_limits_and_times_may_be_text(client):
    with client.create(memory_bytes="1.5g", ttl="1h30m") as box:
        info = box.refresh()
        assert (info.resources.memory_bytes, info.lease.ttl.seconds) == (3 << 29, 5400)
        assert box.run(["sleep", "600"], timeout="50ms").outcome == "timed_out"
    with pytest.raises(errors.InvalidArgumentError, match="memory_bytes: '1,5G' is no size"):
        client.create(memory_bytes="1,5G")
    with pytest.raises(errors.InvalidArgumentError, match="ttl: '1h30' is no duration"):
        client.create(ttl="1h30")

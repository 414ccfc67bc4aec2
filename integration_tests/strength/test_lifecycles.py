import dataclasses

import pytest
from bare_api import BareApi
from lifecycles import Sample, growth_in, soak
from sandboxd import v1


def test_a_short_soak_is_flat_but_for_a_planted_leak():
    """The host's dying cgroups may be other tests'."""
    connections = []

    def leak_in_the_last_batch(daemon):
        for _ in range(20 if len(batches) == 3 else 0):
            connections.append(BareApi(daemon.address))
            connections[-1].call(v1.ListBackendsRequest())
        batches.append(daemon)

    batches = []
    samples = soak(count=200, batches=4, meddle=leak_in_the_last_batch)
    samples = [dataclasses.replace(sample, dying=0) for sample in samples]
    # So soon, memory and threads have not settled.
    steady = ("descriptors", "processes", "mounts", "cgroups", "state")
    assert not [x for x in growth_in(samples[1:3]) if x.startswith(steady)]
    assert [x for x in growth_in(samples) if x.startswith("descriptors grew")]


def long_run(**for_each_lifecycle):
    counts = range(5000, 100_001, 5000)
    return [
        Sample(count, **{k: int(count * v) for k, v in for_each_lifecycle.items()})
        for count in counts
    ]


@pytest.mark.parametrize(
    ("name", "for_each_lifecycle"),
    [
        ("memory", 0.15),
        ("descriptors", 0.0002),
        ("threads", 0.0002),
        ("processes", 0.00005),
        ("mounts", 0.00005),
        ("cgroups", 0.00005),
        ("dying", 0.02),
        ("state", 0.03),
        ("log", 1),
        ("trail", 1),
        ("events", 2),
        ("requests", 1),
        ("ended", 0.2),
    ],
)
def test_the_verdict_finds_slow_growth(name, for_each_lifecycle):
    assert growth_in(long_run()) == []
    (found,) = growth_in(long_run(**{name: for_each_lifecycle}))
    assert found.startswith(name)

"""Large files and trees arrive whole, and what the daemon deletes is gone at the provider too."""

import os
import random

import pytest
from real_daemon import eventually


def test_a_large_tree_makes_the_round_trip(create, tmp_path):
    noise = random.Random(3)
    sizes = {"a": 3 << 20, "empty": 0, **{f"small-{n}": n * 50 for n in range(200)}}
    files = {name: noise.randbytes(size) for name, size in sizes.items()}
    (tmp_path / "up").mkdir()
    for name, data in files.items():
        (tmp_path / "up" / name).write_bytes(data)
    (tmp_path / "up/link").symlink_to("a")
    with create() as box:
        box.files.upload(tmp_path / "up", "tree")
        assert box.files.read("tree/a", max_bytes=None) == files["a"]
        box.files.download("tree", tmp_path / "down")
    assert os.readlink(tmp_path / "down/link") == "a"
    arrived = {each.name: each.read_bytes() for each in (tmp_path / "down").iterdir()}
    assert arrived == {**files, "link": files["a"]}


def test_a_deleted_snapshot_is_removed_at_the_provider(provider, stand_in, client, create):
    if "SNAPSHOTS" not in provider.required.split() or not provider.keeps_snapshots:
        pytest.skip("the provider keeps no snapshots")
    with create() as box:
        snapshot = box.snapshot()
    create(snapshot=snapshot.id).delete()
    assert stand_in.leftovers()
    client.snapshots.delete(snapshot.id)
    eventually(lambda: not stand_in.leftovers())


def test_a_deleted_volume_is_removed_at_the_provider(provider, stand_in, client):
    if "VOLUMES" not in provider.required.split():
        pytest.skip("the backend has no volumes")
    client.volumes.create("data")
    assert stand_in.leftovers()
    client.volumes.delete("data")
    eventually(lambda: not stand_in.leftovers())

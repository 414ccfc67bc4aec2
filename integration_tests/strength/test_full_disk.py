import os
import shutil

from neighbours import neighbours, refusal_of
from real_daemon import eventually
from sandboxd import v1

DISK = "128M"


def fill(daemon):
    """Takes every block that is free, as another program on that disk might."""
    with open(daemon.state / "filler", "ab") as filler:
        size = 64 << 20
        while size >= 4096:
            try:
                os.posix_fallocate(filler.fileno(), filler.seek(0, os.SEEK_END), size)
            except OSError:
                size //= 2


def fill_the_database_too(both):
    """Its log may have had room."""
    renewal = v1.RenewSandboxRequest(sandbox_id=both.troubled.box.id)
    while True:
        fill(both.daemon)
        if refusal := refusal_of(lambda: both.troubled.api.call(renewal)):
            assert refusal.startswith("STATE_UNAVAILABLE") and "free space" in refusal
            return


def linux_of(api):
    backends = api.call(v1.ListBackendsRequest()).backends
    return next(backend for backend in backends if backend.name == "linux")


def test_refuses_what_needs_room_and_lets_a_delete_make_some():
    with neighbours(disk=DISK) as both:
        api, box = both.troubled.api, both.troubled.box.id
        free = shutil.disk_usage(both.daemon.state).free
        large = api.create().id
        api.run(large, shell="head -c 32M /dev/urandom >large")
        snapshot = api.call(v1.CreateSnapshotRequest(sandbox_id=large)).snapshot.id
        api.delete(large)
        eventually(lambda: free - shutil.disk_usage(both.daemon.state).free < 48 << 20)
        fill_the_database_too(both)

        for call in (
            api.create,
            lambda: api.write(box, "work", bytes(1 << 20)),
            lambda: api.call(v1.CreateSnapshotRequest(sandbox_id=box)),
            lambda: api.call(v1.CreateVolumeRequest(name="volume")),
        ):
            refusal = refusal_of(call)
            assert refusal.startswith(("NO_SPACE", "STATE_UNAVAILABLE")), refusal
        both.troubled.expect_work_kept()
        # Their records take far more than the rest of a block.
        for _ in range(50):
            both.other.expect_work_kept()

        fill_the_database_too(both)
        api.call(v1.DeleteSnapshotRequest(snapshot_id=snapshot))
        eventually(lambda: not trees(both))
        both.expect_recovered()


def trees(both):
    return [file for file in both.daemon.backend_files() if "trees/" in file]


def test_a_warm_sandbox_that_cannot_be_recorded_is_not_handed_out_or_left():
    pool = 'templates.pooled = { tenant = "troubled", warm = 1 }'
    with neighbours(pool, disk=DISK) as both:
        api, daemon = both.troubled.api, both.daemon
        eventually(lambda: daemon.guests() == 3)
        fill_the_database_too(both)
        refusal = refusal_of(lambda: api.create(template_name="pooled"))
        assert refusal.startswith("STATE_UNAVAILABLE"), refusal
        eventually(lambda: daemon.guests() == 2)

        (daemon.state / "filler").unlink()
        listed = api.call(v1.ListSandboxesRequest()).sandboxes
        assert [box.id for box in listed] == [both.troubled.box.id]
        eventually(lambda: api.create(template_name="pooled").from_pool)
        both.expect_recovered()


def test_a_daemon_starts_on_it_with_all_that_it_had():
    with neighbours(disk=DISK) as both:
        before = linux_of(both.other.api)
        fill_the_database_too(both)
        both.daemon.restart()
        both.reconnect()
        assert linux_of(both.other.api) == before
        both.troubled.expect_work_kept()
        both.other.expect_work_kept()
        assert refusal_of(both.other.api.create).startswith("NO_SPACE")

        (both.daemon.state / "filler").unlink()
        both.expect_recovered()


def test_with_its_reserve_spent_the_backend_waits_for_room():
    with neighbours(disk=DISK) as both:
        before = linux_of(both.other.api)
        both.daemon.kill()
        (both.daemon.state / "state.db-reserve").unlink()
        fill(both.daemon)
        both.daemon.start()
        both.reconnect()
        refusal = refusal_of(both.other.expect_work_kept)
        assert refusal.startswith("BACKEND_UNAVAILABLE") and "disk is full" in refusal

        (both.daemon.state / "filler").unlink()
        for tenant in (both.troubled, both.other):
            eventually(lambda tenant=tenant: not refusal_of(tenant.expect_work_kept))
        assert linux_of(both.other.api) == before
        both.expect_recovered()


def test_a_sandbox_that_fills_it_fails_no_command_of_another():
    with neighbours(disk=DISK) as both:
        api = both.troubled.api
        greedy = v1.GetSandboxRequest(sandbox_id=api.create().id)
        api.detach(greedy.sandbox_id, shell="fallocate -l 1G all; cat /dev/zero >rest")
        while (found := api.call(greedy).sandbox).state != v1.SANDBOX_STATE_ENDED:
            both.other.expect_work_kept()
        assert found.end_reason == v1.END_REASON_DISK_PRESSURE
        both.expect_recovered()

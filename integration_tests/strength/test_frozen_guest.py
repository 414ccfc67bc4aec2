import signal

import pytest
from neighbours import WORK, neighbours, refusal_of
from sandboxd import v1


@pytest.fixture(scope="session")
def frozen():
    """The troubled tenant's guest is stopped, with a command running and a call waiting."""
    with neighbours() as both:
        api, box = both.troubled.api, both.troubled.box
        job = api.detach(box.id, shell="mkfifo gate; cat gate")
        both.daemon.signal(box.native_id, signal.SIGSTOP)
        request = v1.RunRequest(
            sandbox_id=box.id,
            request_id="once",
            command={"shell": "echo ran >>log; cat log"},
        )
        yield both, job, request, api.begin(request)


def test_holds_up_nobody_else(frozen):
    both, _, _, _ = frozen
    both.other.expect_served()
    api, box = both.troubled.api, both.troubled.box
    assert [each.id for each in api.call(v1.ListSandboxesRequest()).sandboxes] == [
        box.id
    ]
    api.call(v1.RenewSandboxRequest(sandbox_id=box.id))


def test_fails_its_calls_until_it_thaws(frozen):
    both, job, request, waiting = frozen
    api, box = both.troubled.api, both.troubled.box
    refusal = refusal_of(waiting.result)
    assert refusal.startswith("SANDBOX_UNREACHABLE") and "does not answer" in refusal
    both.other.expect_served()

    both.daemon.signal(box.native_id, signal.SIGCONT)
    assert api.call(request).stdout == b"ran\n"
    api.run(box.id, shell="until test -p gate; do sleep 0.01; done; echo on >gate")
    ended = api.call(v1.WaitRequest(sandbox_id=box.id, exec_id=job)).exec
    assert (ended.result.outcome, ended.stdout_bytes) == (v1.OUTCOME_EXITED, 3)
    both.expect_recovered()


def test_can_be_saved_and_deleted_which_ends_its_calls():
    with neighbours() as both:
        api, box = both.troubled.api, both.troubled.box
        both.daemon.signal(box.native_id, signal.SIGSTOP)
        snapshot = api.call(v1.CreateSnapshotRequest(sandbox_id=box.id)).snapshot

        both.daemon.signal(box.native_id, signal.SIGSTOP)
        calls = [
            api.begin(v1.RunRequest(sandbox_id=box.id, command={"argv": ["true"]})),
            api.begin(v1.StatRequest(sandbox_id=box.id, path="work")),
            api.begin(v1.GetUsageRequest(sandbox_id=box.id)),
        ]
        api.delete(box.id)
        for call in calls:
            assert refusal_of(call.result).startswith(
                ("SANDBOX_ENDED", "SANDBOX_NOT_FOUND")
            )
        assert both.daemon.guests() == 1
        assert api.read(api.create(snapshot=snapshot.id).id, "work") == WORK

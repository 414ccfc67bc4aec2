import itertools
import json

from neighbours import neighbours, refusal_of
from real_daemon import eventually
from sandboxd import v1


def test_a_flood_of_calls_leaves_room_for_another_tenant():
    with neighbours("limits.calls = 64") as both:
        api, box = both.troubled.api, both.troubled.box.id
        job = api.detach(box, argv=["sleep", "infinity"])
        wait = v1.WaitRequest(sandbox_id=box, exec_id=job)
        calls = [api.begin(wait) for _ in range(500)]
        eventually(lambda: sum(not call.done() for call in calls) <= 48)
        for call in calls:
            if call.done():
                assert refusal_of(call.result).startswith("LIMIT_REACHED")
                assert "share of limits.calls" in call.details()
        both.other.expect_served()

        for call in calls:
            call.cancel()
        eventually(lambda: not refusal_of(both.troubled.expect_work_kept))
        both.expect_recovered()


def test_a_flood_of_creates_leaves_room_for_another_tenant():
    with neighbours("limits.pending_creates = 8") as both:
        api = both.troubled.api
        made, refusals = {both.troubled.box.id}, []
        while not refusals:
            calls = [api.begin(v1.CreateSandboxRequest()) for _ in range(100)]
            both.other.api.create()
            for call in calls:
                if refusal := refusal_of(call.result):
                    refusals.append(refusal)
                else:
                    made.add(call.result().sandbox.id)
        for refusal in refusals:
            assert refusal.startswith("LIMIT_REACHED")
            assert "share of limits.pending_creates" in refusal
        listed = api.call(v1.ListSandboxesRequest(page_size=1000)).sandboxes
        assert {box.id for box in listed} == made
        both.expect_recovered()


def test_a_flood_of_snapshots_leaves_a_copier_for_another_tenant():
    with neighbours(disk="256M") as both:
        api = both.troubled.api
        requests = [
            v1.CreateSnapshotRequest(sandbox_id=api.create().id) for _ in range(12)
        ]
        calls = [api.begin(request) for request in requests]
        both.other.api.call(v1.CreateSnapshotRequest(sandbox_id=both.other.box.id))
        assert len({call.result().snapshot.id for call in calls}) == 12

        changes = {"snapshot.create": 1, "snapshot.create.result": -1}
        query = v1.ReadAuditRequest(tenant="troubled", actions=changes)
        responses = both.connect().stream(query)
        actions = [json.loads(x)["action"] for each in responses for x in each.records]
        assert len(actions) == 24
        assert max(itertools.accumulate(map(changes.get, actions))) <= 3

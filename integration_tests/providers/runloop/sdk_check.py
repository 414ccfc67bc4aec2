"""Drives Runloop's SDK, with strict validation, through every route that the backend uses."""

from runloop_api_client import Runloop
from runloop_api_client.types.shared_params import LaunchParameters

EVERY_BYTE = bytes(range(256))
ROOT: LaunchParameters = {"user_parameters": {"username": "root", "uid": 0}}


def output(client: Runloop, box: str, command: str) -> str | None:
    return client.devboxes.execute(box, command=command).stdout


def check_commands(client: Runloop, box: str) -> None:
    done = client.devboxes.execute(box, command=r"printf 'a\377b'; seq 150 >&2; exit 3")
    assert (done.exit_status, done.stdout, done.stderr_truncated) == (3, "a\ufffdb", True), done
    assert output(client, box, "id -u; curl -s one.example.test || echo blocked") == "0\nblocked\n"

    executions = client.devboxes.executions
    cat = client.devboxes.execute_async(box, command="cat", attach_stdin=True).execution_id
    assert executions.send_std_in(cat, devbox_id=box, text="one two").success
    assert executions.send_std_in(cat, devbox_id=box, signal="EOF").success
    updates = executions.stream_stdout_updates(cat, devbox_id=box, offset="4")
    assert "".join(each.output for each in updates) == "two"


def check_snapshots(client: Runloop, box: str) -> None:
    snapshots = client.devboxes.disk_snapshots
    snapshot = client.devboxes.snapshot_disk_async(box, name="first", metadata={"mark": "1"})
    assert snapshots.await_completed(snapshot.id).status == "complete"
    for mark, wanted in {"1": [snapshot.id], "2": []}.items():
        assert [each.id for each in snapshots.list(extra_query={"metadata[mark]": mark})] == wanted
    fork = client.devboxes.create_and_await_running(snapshot_id=snapshot.id, launch_parameters=ROOT)
    assert client.devboxes.download_file(fork.id, path="/var/tmp/all").read() == EVERY_BYTE
    client.devboxes.shutdown(fork.id)
    snapshots.delete(snapshot.id)


def check_suspension(client: Runloop, box: str) -> None:
    assert output(client, box, "sleep 600 >/dev/null 2>&1 & echo begun") == "begun\n"
    client.devboxes.suspend(box)
    statuses = [client.devboxes.retrieve(box).status for _ in range(2)]
    client.devboxes.resume(box)
    statuses += [client.devboxes.retrieve(box).status for _ in range(2)]
    assert statuses == ["suspending", "suspended", "resuming", "running"]
    assert output(client, box, "grep -lx sleep /proc/*/comm; wc -c </var/tmp/all") == "256\n"


def check_policy(client: Runloop, box: str, policy: str) -> None:
    changed = client.network_policies.update(policy, allowed_hostnames=["one.example.test"])
    assert not changed.egress.allow_all
    assert client.network_policies.retrieve(policy) == changed
    assert client.devboxes.retrieve(box).launch_parameters.network_policy_id == policy
    fetch = "until curl -s one.example.test; do sleep 0.02; done; curl -s two.example.test"
    assert output(client, box, fetch) == "hello from one.example.test"


def main(client: Runloop) -> None:
    policy = client.network_policies.create(name="deny-all", allow_all=False)
    assert [each.egress.allow_all for each in client.network_policies.list(name="deny")] == [False]
    launch: LaunchParameters = {
        **ROOT,
        "network_policy_id": policy.id,
        "keep_alive_time_seconds": 600,
    }
    boxes = [
        client.devboxes.create_and_await_running(name=f"box-{index}", launch_parameters=launch).id
        for index in range(3)
    ]
    assert [each.id for each in client.devboxes.list(status="running")] == boxes

    check_commands(client, boxes[0])
    client.devboxes.upload_file(boxes[0], path="/var/tmp/all", file=EVERY_BYTE)
    check_snapshots(client, boxes[0])
    check_suspension(client, boxes[0])
    check_policy(client, boxes[0], policy.id)

    for box in boxes:
        client.devboxes.shutdown(box, force="true")
    assert client.devboxes.retrieve(boxes[0]).shutdown_reason == "api_shutdown"
    assert list(client.devboxes.list(status="running")) == []
    client.network_policies.delete(policy.id)


if __name__ == "__main__":
    with Runloop(_strict_response_validation=True, max_retries=0) as client:
        main(client)

"""Drives Daytona's SDK, which validates each reply, through every route that the backend uses."""

import os

from daytona.v2 import DaytonaError, Resources, Sandbox, VolumeMount

from daytona import Daytona, DaytonaV2Client

EVERY_BYTE = bytes(range(256))
IMAGE = "registry.example.test/made-up:1"


def reaches(box: Sandbox, site: str) -> bool:
    return box.process.run(f"curl -s {site}").exit_code == 0


def check_commands(box: Sandbox) -> None:
    done = box.process.run(r"printf 'a\377b'; id -u >&2; exit 3")
    assert (done.exit_code, done.stdout, done.stderr) == (3, "a\ufffdb", "0\n"), done
    script = "stty raw -echo; printf ready; head -c 256"
    with box.pty.attach(script, shell="/bin/sh", keep_logs="none") as terminal:
        seen = b""
        while seen != b"ready":
            seen += terminal.read()
        terminal.write(EVERY_BYTE)
        assert b"".join(terminal) == EVERY_BYTE


def check_network(box: Sandbox) -> None:
    assert not reaches(box, "one.example.test")
    changed = box.update_network_policy(
        network_policy={"block_all": True, "allow_domains": ["one.example.test"]},
        if_match=box.get_network_policy().etag,
    )
    assert changed.status == "pending"
    assert box.get_network_policy().applied_revision == changed.desired_revision
    assert reaches(box, "one.example.test")
    assert not reaches(box, "two.example.test")


def check_storage(client: DaytonaV2Client, box: Sandbox) -> None:
    box.fs.write_bytes("/var/tmp/all", EVERY_BYTE)
    image = box.capture_image(name="captured")
    assert client.images.get("captured", wait="ready", timeout=60).status == "ready"
    volume = client.volumes.create(name="data", type="bucket")
    assert client.volumes.get("data").id == volume.id
    mount = VolumeMount(volume_id=volume.id, mount_path="/data", read_only=True)
    fork = client.create(image.id, user="root", volumes=[mount])
    assert fork.fs.read_bytes("/var/tmp/all") == EVERY_BYTE
    assert "Read-only" in fork.process.run("touch /data/file").stderr
    fork.delete()
    client.volumes.delete("data")
    client.images.delete("captured")


def check_gpus(client: DaytonaV2Client) -> None:
    try:
        client.create_gpu("daytona-base", gpu_count=3)
    except DaytonaError as error:
        code = error.code
    assert code == "LIMIT_EXCEEDED"


def names_without_search() -> list[str | None]:
    url = os.environ["DAYTONA_V2_API_URL"]
    os.environ["DAYTONA_V2_API_URL"] = url.replace("127.0.0.1", "localhost")
    with Daytona() as plain:
        return [each.name for each in plain.v2.iter()]


def main(client: DaytonaV2Client) -> None:
    image = client.images.pull(IMAGE, idle_expiry_seconds=3600, cpu_arch="amd64")

    def create(index: int) -> Sandbox:
        return client.create(
            image.id,
            name=f"box-{index}",
            labels={"owner": "us" if index else "them"},
            user="root",
            persistent=True,
            resources=Resources(memory_mib=512, memory_max_mib=512),
            network_policy={"block_all": True},
            lifecycle_policy={"timeout_seconds": 600, "on_timeout": "delete"},
        )

    boxes = [create(index) for index in range(4)]
    assert create(1).id == boxes[1].id
    names = [each.name for each in boxes]
    assert names_without_search() == names
    assert [each.name for each in client.search_iter(labels={"owner": "us"})] == names[1:]

    box = client.get(boxes[1].id)  # This handle has to mint a token.
    box.pause()
    box.resume()
    check_commands(box)
    check_network(box)
    check_storage(client, box)
    check_gpus(client)
    policy = box.update_lifecycle_policy(timeout_seconds=900, idle_expiry_seconds=-1)
    assert policy.timeout_seconds == 900

    for each in boxes:
        each.delete()
    assert client.get(box.id).state == "destroyed"


if __name__ == "__main__":
    with Daytona() as daytona:
        main(daytona.v2)

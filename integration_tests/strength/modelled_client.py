"""One tenant's mixed load, with a model of all that the daemon has acknowledged to it."""

import dataclasses
import hashlib
import itertools
import random
import threading
from collections.abc import Callable
from typing import Any

import grpc
from bare_api import BareApi, reason_of
from enclosure import Fault
from sandboxd import v1

HOST = "api.invalid"
BODY = b"the answer"
_FETCH = (
    f"exec 3<>/dev/tcp/{HOST}/80 && printf 'GET / HTTP/1.1\\r\\nHost: {HOST}\\r\\n"
    "Connection: close\\r\\n\\r\\n' >&3 && cat <&3"
)
_TOO_SLOW = grpc.StatusCode.DEADLINE_EXCEEDED
_MOST_BOXES, _MOST_SNAPSHOTS, _MOST_VOLUMES = 3, 2, 2

Files = dict[str, bytes]
# An audit record's action, its sandbox, and the detail that tells it from others.
Record = tuple[str, str, str]
# Makes one call, which is safe to repeat, and then brings the model up to date.
Step = Callable[[], None]


def key_of(record: dict[str, Any]) -> Record:
    details = record.get("details", {})
    keys = ("exec_id", "path", "name", "id")
    detail = next((details[key] for key in keys if details.get(key)), "")
    return record["action"], record.get("sandbox", ""), detail


def _expect(what: str, found: object, acknowledged: object) -> None:
    if found != acknowledged:
        raise Fault(f"{what}: found {found}, but {acknowledged} was acknowledged")


@dataclasses.dataclass
class Box:
    id: str
    files: Files
    volume: str = ""
    online: bool = False
    paused: bool = False
    jobs: set[str] = dataclasses.field(default_factory=set)


class ModelledClient:
    def __init__(self, tenant: str, token: str, seed: str) -> None:
        self.tenant, self.token = tenant, token
        self.api: BareApi
        self.boxes: dict[str, Box] = {}
        self.snapshots: dict[str, Files] = {}
        self.volumes: dict[str, Files] = {}
        self.records: list[Record] = []  # Whoever checks the trail takes them.
        self.steps: list[str] = []  # Likewise, the names of those that were done.
        self._random = random.Random(seed)
        self._names = (f"n{number}" for number in itertools.count())
        self._unseen: set[str] = set()  # Snapshots that no check has looked into.
        self._cut: Step | None = None
        self._repeating = False

    def work(self, killing: threading.Event) -> None:
        """Takes steps until the daemon dies. No call may fail before `killing` is set."""
        while True:
            self._cut = self._choose()
            try:
                self.take(self._cut)
            except grpc.RpcError as error:
                if (
                    not killing.is_set()
                    or reason_of(error)
                    or error.code() == _TOO_SLOW
                ):
                    raise
                return
            self._cut = None

    def take(self, step: Step) -> None:
        step()
        self.steps.append(step.__name__)

    def recover(self) -> None:
        """Repeats the step that was cut, as a client would, and then checks the model."""
        if step := self._cut:
            self._cut = None
            self._repeating = True
            self.take(step)
            self._repeating = False
        self.check()

    def check(self) -> None:
        listed = self.api.call(v1.ListSandboxesRequest(include_ended=True)).sandboxes
        _expect(
            "sandboxes",
            {box.id: box.end_message or box.state for box in listed},
            {
                box.id: v1.SANDBOX_STATE_PAUSED
                if box.paused
                else v1.SANDBOX_STATE_RUNNING
                for box in self.boxes.values()
            },
        )
        snapshots = self.api.call(v1.ListSnapshotsRequest()).snapshots
        _expect("snapshots", {each.id for each in snapshots}, set(self.snapshots))
        volumes = self.api.call(v1.ListVolumesRequest()).volumes
        _expect("volumes", {each.name for each in volumes}, set(self.volumes))
        for box in self.boxes.values():
            if not box.paused:
                self._check_inside(box)
        for snapshot in self._unseen & set(self.snapshots):
            self._look_into(snapshot=snapshot)
        self._unseen.clear()

    def finish(self) -> None:
        """Checks also what is paused or not in use, and deletes everything."""
        for box in list(self.boxes.values()):
            if box.paused:
                self.toggle_pause(box)()
            self._check_inside(box)
            self.delete(box)()
        for snapshot in list(self.snapshots):
            self._look_into(snapshot=snapshot)
            self.delete_snapshot(snapshot)()
        for volume in list(self.volumes):
            self._look_into(volume=volume)
            self.delete_volume(volume)()
        self.check()

    def _look_into(self, **source: str) -> None:
        before = set(self.boxes)
        self.create(**source)()
        (made,) = set(self.boxes) - before
        self._check_inside(self.boxes[made])
        self.delete(self.boxes[made])()

    def _check_inside(self, box: Box) -> None:
        argv = ["find", "/workspace", "-type", "f", "-exec", "md5sum", "{}", "+"]
        if box.volume:
            argv.insert(1, "/volume")
        lines = self.api.run(box.id, argv=argv).stdout.decode().splitlines()
        files = box.files | self.volumes.get(box.volume, {})
        _expect(
            f"files of {box.id}",
            {path: digest for digest, path in map(str.split, lines)},
            {path: hashlib.md5(data).hexdigest() for path, data in files.items()},
        )
        if box.jobs:
            request = v1.ListExecsRequest(sandbox_id=box.id, running_only=True)
            running = {each.id for each in self.api.call(request).execs}
            _expect(f"commands of {box.id}", running, box.jobs)

    def _choose(self) -> Step:
        """Picks a step that the model allows. Each has a weight."""
        pick = self._random.choice
        choices: list[tuple[float, Callable[[], Step]]] = []
        if len(self.boxes) < _MOST_BOXES:
            choices += [
                (2, self.create),
                (2, lambda: self.create(template_name=self.tenant)),
                (2, lambda: self.create(online=True)),
                (1, lambda: self.create(resources={"disk_bytes": 32 << 20})),
            ]
            if snapshots := list(self.snapshots):
                choices.append((3, lambda: self.create(snapshot=pick(snapshots))))
            if volumes := list(self.volumes):
                choices.append((3, lambda: self.create(volume=pick(volumes))))
        if self.boxes:
            box = pick(list(self.boxes.values()))
            choices.append((len(self.boxes), lambda: self.delete(box)))
            choices.append((6 if box.paused else 1, lambda: self.toggle_pause(box)))
            if len(self.snapshots) < _MOST_SNAPSHOTS:
                choices.append((2, lambda: self.snapshot(box)))
            if not box.paused:
                choices.append((6, lambda: self.write(box)))
                choices.append((5, lambda: self.execute(box)))
                choices.append((0 if box.jobs else 1, lambda: self.start_job(box)))
                choices.append((5 if box.online else 0, lambda: self.fetch(box)))
        if self.snapshots:
            snapshot = pick(list(self.snapshots))
            choices.append((0.7, lambda: self.delete_snapshot(snapshot)))
        if len(self.volumes) < _MOST_VOLUMES:
            choices.append((1, self.create_volume))
        if idle := sorted(set(self.volumes) - {b.volume for b in self.boxes.values()}):
            choices.append((0.5, lambda: self.delete_volume(pick(idle))))
        weights, plans = zip(*choices, strict=True)
        return self._random.choices(plans, weights)[0]()

    def _on_record(self, action: str, box: str = "", detail: str = "") -> None:
        self.records.append((action, box, detail))

    def _on_record_afterwards(
        self, action: str, box: str = "", detail: str = ""
    ) -> None:
        """For a record that a call may not have got to before it was cut."""
        if not self._repeating:
            self._on_record(action, box, detail)

    def create(self, *, volume: str = "", online: bool = False, **fields: Any) -> Step:
        fields["request_id"] = next(self._names)
        if volume:
            fields["mounts"] = [{"path": "/volume", "volume": volume}]
        if online:
            rule = {"effect": v1.RULE_EFFECT_ALLOW, "hosts": [f"{HOST}:80"]}
            fields["network"] = {"rules": [rule]}
        files = self.snapshots.get(fields.get("snapshot", ""), {})

        def create() -> None:
            made = self.api.create(**fields)
            self.boxes[made.id] = Box(made.id, dict(files), volume, online)
            self._on_record("sandbox.create", made.id)
            self._on_record_afterwards("sandbox.create.result", made.id)
            self.steps += ["from a pool"] * made.from_pool
            self.steps += ["fork"] * bool(made.snapshot_id)

        return create

    def delete(self, box: Box) -> Step:
        def delete() -> None:
            self.api.delete(box.id)
            del self.boxes[box.id]
            self._on_record("sandbox.end", box.id)

        return delete

    def toggle_pause(self, box: Box) -> Step:
        kind = v1.ResumeSandboxRequest if box.paused else v1.PauseSandboxRequest

        def pause_or_resume() -> None:
            self.api.call(kind(sandbox_id=box.id))
            box.paused = not box.paused
            action = "sandbox.pause" if box.paused else "sandbox.resume"
            self._on_record(action, box.id)

        return pause_or_resume

    def write(self, box: Box) -> Step:
        in_volume = box.volume and self._random.random() < 0.5
        files = self.volumes[box.volume] if in_volume else box.files
        path = f"/{'volume' if in_volume else 'workspace'}/{self._random.randrange(3)}"
        data = self._random.randbytes(self._random.choice([0, 100, 5000, 300_000]))

        def write() -> None:
            if self._repeating and path in files:
                found = self.api.read(box.id, path)
                if found not in (files[path], data):
                    raise Fault(f"a write to {path} in {box.id} was left half done")
            self.api.write(box.id, path, data)
            files[path] = data
            self._on_record("file.write", box.id, path)
            self._on_record("file.write.result", box.id)

        return write

    def execute(self, box: Box) -> Step:
        """The log shows a command that is lost, and one that has run twice."""
        name, log = next(self._names), "/workspace/log"

        def execute() -> None:
            done = self.api.run(box.id, name, shell=f"echo {name} >>{log}; echo {name}")
            _expect("output", done.stdout, f"{name}\n".encode())
            box.files[log] = box.files.get(log, b"") + done.stdout
            self._on_record("exec", box.id, done.exec.id)
            self._on_record_afterwards("exec.result", box.id, done.exec.id)

        return execute

    def start_job(self, box: Box) -> Step:
        name = next(self._names)

        def start_job() -> None:
            job = self.api.detach(box.id, name, argv=["sleep", "infinity"])
            box.jobs.add(job)
            self._on_record("exec", box.id, job)

        return start_job

    def fetch(self, box: Box) -> Step:
        name = next(self._names)

        def fetch() -> None:
            done = self.api.run(box.id, name, argv=["bash", "-c", _FETCH])
            # A connection does not outlive the daemon.
            if not self._repeating and not done.stdout.endswith(BODY):
                raise Fault(f"{box.id} could not reach its host: {done}")
            self._on_record("exec", box.id, done.exec.id)
            self._on_record_afterwards("egress.connect", box.id)

        return fetch

    def snapshot(self, box: Box) -> Step:
        name = next(self._names)

        def snapshot() -> None:
            request = v1.CreateSnapshotRequest(sandbox_id=box.id, request_id=name)
            made = self.api.call(request).snapshot.id
            self.snapshots[made] = dict(box.files)
            self._unseen.add(made)
            self._on_record("snapshot.create", box.id)

        return snapshot

    def delete_snapshot(self, snapshot: str) -> Step:
        def delete_snapshot() -> None:
            self.api.call(v1.DeleteSnapshotRequest(snapshot_id=snapshot))
            del self.snapshots[snapshot]
            self._on_record("snapshot.delete", "", snapshot)

        return delete_snapshot

    def create_volume(self) -> Step:
        name = f"{self.tenant}-{next(self._names)}"

        def create_volume() -> None:
            try:
                self.api.call(v1.CreateVolumeRequest(name=name))
            except grpc.RpcError as error:
                if not self._repeating or reason_of(error) != "NAME_TAKEN":
                    raise
            self.volumes[name] = {}
            self._on_record("volume.create", "", name)

        return create_volume

    def delete_volume(self, name: str) -> Step:
        def delete_volume() -> None:
            self.api.call(v1.DeleteVolumeRequest(name=name))
            del self.volumes[name]
            self._on_record("volume.delete", "", name)

        return delete_volume

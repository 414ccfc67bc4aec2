"""What a create asks for, with its manifest."""

import json

import pytest
from real_daemon import eventually
from sandboxd import v1
from table import Refused, case, refuses

from .sizes import nested, of_size, shares


@case("Memory of a sandbox that asks for none")
def _(rig, row):
    with rig.another(f'{row.key} = "32M"') as other:
        box = other.create()
        other.sh(box, "dd if=/dev/zero of=/dev/null bs=16M count=1")
        with row.refusal("OUT_OF_MEMORY"):
            other.sh(box, "exec dd if=/dev/zero of=/dev/null bs=33M count=1")


@case("Processes and threads of a sandbox that asks for none")
def _(rig, row):
    with rig.another(f"{row.key} = 16") as other:
        within, past = other.create(), other.create()
        other.sh(within, "sleep infinity & " * 12)
        with row.refusal("fork"):
            other.sh(past, "sleep infinity & " * 16)


@case("Disk of a sandbox that asks for none")
def _(rig, row):
    with rig.another(f'{row.key} = "16M"') as other:
        box = other.create()
        other.sh(box, "head -c 8M /dev/zero >a")
        with row.refusal("No space"):
            other.sh(box, f"head -c {(16 << 20) + 1} /dev/zero >a")


def asking_for(field):
    def attempt(rig, amount):
        box = rig.create(resources={field: amount})
        assert getattr(rig.get(box).resources, field) == amount
        rig.run(box, argv=["true"])

    return attempt


refuses("Memory that a sandbox may ask for", "memory_bytes")(asking_for("memory_bytes"))
refuses("Processes that a sandbox may ask for", "max_processes")(
    asking_for("max_processes")
)
refuses("CPUs that a sandbox may ask for", "cpus")(asking_for("cpus"))


@refuses("A lease", "ttl")
def _(rig, seconds):
    rig.create(lease={"ttl": {"seconds": seconds}})


def label(rig, labels):
    box = rig.create(labels=labels)
    (found,) = rig.call("ListSandboxes", labels=labels).sandboxes
    assert (found.id, found.labels) == (box, labels)


refuses("Labels", "entries")(
    lambda rig, count: label(rig, {f"k{i}": "v" for i in range(count)})
)
refuses("A label's key", "the key")(lambda rig, size: label(rig, {"k" * size: "v"}))
refuses("A label's value", "too long")(lambda rig, size: label(rig, {"k": "v" * size}))


@refuses("All keys and values of labels", "keys and values")
def _(rig, total):
    label(
        rig,
        {chr(97 + i): "v" * (size - 1) for i, size in enumerate(shares(total, 4000))},
    )


@refuses("Mounts", "mounts")
def _(rig, count):
    rig.call("CreateVolume", name="mounted")
    box = rig.create(
        mounts=[{"path": f"/m/{i}", "volume": "mounted"} for i in range(count)]
    )
    assert rig.sh(box, "touch /m/0/a; ls /m/*/a").count(b"\n") == count


@case("A sandbox's `native` options, as JSON")
def _(rig, row):
    def create(size):
        text = of_size(
            size, lambda padding: json.dumps({"a": padding}, separators=",:")
        )
        rig.create(native=json.loads(text))

    with pytest.raises(
        Refused, match="allow_native|CAPABILITY_MISSING"
    ):  # No local backend has any.
        create(row.value)
    with row.refusal("as JSON"):
        create(row.value + 1)


@case("Nesting of `native` options, also an agent's")
def _(rig, row):
    def plan(levels):
        description = v1.AgentDescription()
        description.native["codex"].update(
            {"extra_config": nested(levels - 1, "innermost")}
        )
        task = {"agent_id": "codex", "prompt": "Go.", "description": description}
        return rig.call("PlanAgentRun", task=task)

    assert "innermost" in str(plan(row.value))
    for attempt in (plan, lambda levels: rig.create(native=nested(levels))):
        with row.refusal("levels deep"):
            attempt(row.value + 1)


@refuses("Warm sandboxes of a template", "warm")
def _(rig, count):
    rig.check_config(f"templates.a.warm = {count}")


@case("Records of ended sandboxes")
def _(rig, row):
    brief = {"backend": "fake", "lease": {"ttl": {"seconds": 1}}}
    with rig.another(f"limits.sandboxes = {row.value}\naudit.enabled = false") as other:

        def end(count):
            made = other.call_many("CreateSandbox", [brief] * count)
            eventually(lambda: not other.call("ListSandboxes", page_size=1).sandboxes)
            return made[0].sandbox.id

        oldest = end(1)
        end(row.value - 1)
        assert other.get(oldest).state == v1.SANDBOX_STATE_ENDED
        end(1)
        with pytest.raises(Refused, match="SANDBOX_NOT_FOUND"):
            other.get(oldest)


@refuses("Entries of a manifest", "manifest.entries")
def _(rig, count):
    box = rig.create(
        manifest={"entries": [{"path": f"{i}", "file": {}} for i in range(count)]}
    )
    assert rig.sh(box, "ls").count(b"\n") == count


@case("The URL, ref or subdirectory of a repository")
def _(rig, row):
    def clone(size):
        git = {"url": "https://git.invalid/".ljust(size, "a")}
        rig.create(manifest={"entries": [{"path": "a", "git": git}]})

    with pytest.raises(Refused, match="git.invalid") as within:  # It has no network.
        clone(row.value)
    assert "at most" not in str(within.value)
    with row.refusal(f"at most {row.value}"):
        clone(row.value + 1)


@refuses("Setup commands", "manifest.setup")
def _(rig, count):
    box = rig.create(manifest={"setup": [{"shell": "echo >>a"}] * count})
    assert rig.sh(box, "cat a") == b"\n" * count


@refuses("A file that stands in a manifest", "uploaded_file")
def _(rig, size):
    box = rig.create(
        manifest={"entries": [{"path": "a", "file": {"content": bytes(size)}}]}
    )
    assert rig.call("Stat", sandbox_id=box, path="a").info.size == size


@refuses(
    "A manifest's steps, besides the contents of files", "put long scripts in files"
)
def _(rig, size):
    step = of_size(
        size, lambda padding: v1.SetupCommand(shell=f"#{padding}\ntouch done")
    )
    assert rig.sh(rig.create(manifest={"setup": [step]}), "ls") == b"done\n"


@refuses("A step's timeout", "timeout")
def _(rig, seconds):
    rig.create(
        manifest={"setup": [{"argv": ["true"], "timeout": {"seconds": seconds}}]}
    )

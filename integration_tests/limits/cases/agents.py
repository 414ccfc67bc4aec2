"""Tasks and runs of coding agents."""

import pytest
from rig import outcome
from sandboxd import v1
from table import Refused, case, refuses

from .sizes import of_size

SKILL = {"path": "SKILL.md", "content": b"---\nname: a\ndescription: b\n---\n"}
TASK = {"agent_id": "opencode", "prompt": "Go."}


def plan(rig, **fields):
    return rig.call("PlanAgentRun", task=TASK | fields)


def describing(rig, **description):
    return str(plan(rig, description={"model": "openai/any", **description}).launch)


def run(rig, box, script, **fields):
    task = {"agent_id": "shell", "prompt": script, "skip_diff": True, **fields}
    found = {
        "sandbox_id": box,
        "run_id": rig.call("StartAgentRun", sandbox_id=box, task=task).run.id,
    }
    outcome(rig.begin("AttachAgentRun", **found))
    return rig.call("GetAgentRun", **found).run


@refuses("A task, with its prompt and skills", "put large files in the sandbox")
def _(rig, size):
    task = of_size(
        size, lambda padding: v1.AgentTask(agent_id="codex", prompt=f"Go. {padding}")
    )
    rig.call("PlanAgentRun", task=task)


@refuses("Skills", "skills")
def _(rig, count):
    skills = [{"name": f"s{i}", "files": [SKILL]} for i in range(count)]
    assert describing(rig, skills=skills).count("SKILL.md") == count


@refuses("Files of all skills", "skills.files")
def _(rig, count):
    files = [SKILL, *({"path": f"{i}.txt"} for i in range(count - 1))]
    assert (
        describing(rig, skills=[{"name": "s", "files": files}]).count(".txt")
        == count - 1
    )


@refuses("MCP servers", "mcp_servers")
def _(rig, count):
    servers = [{"name": f"s{i}", "command": ["serve-it"]} for i in range(count)]
    assert describing(rig, mcp_servers=servers).count("serve-it") == count


@refuses("Permissions of tools", "permissions")
def _(rig, count):
    tools = {f"mcp:s:tool{i}": v1.RULE_EFFECT_DENY for i in range(count)}
    servers = [{"name": "s", "command": ["serve-it"]}]
    assert f"tool{count - 1}" in describing(rig, permissions=tools, mcp_servers=servers)


@refuses("`verify` scripts", "verify")
def _(rig, count):
    assert run(
        rig, rig.create(), "true", verify=["true"] * count
    ).result.verification.passed


@refuses("One `verify` script", "verify")
def _(rig, size):
    assert run(
        rig, rig.create(), "true", verify=["true".ljust(size)]
    ).result.verification.passed


@refuses("Patterns of artifacts", "artifacts")
def _(rig, count):
    names = [str(i) for i in range(count)]
    assert (
        len(
            run(
                rig, rig.create(), f"touch {' '.join(names)}", artifacts=names
            ).result.artifacts
        )
        == count
    )


@refuses("An agent's timeout", "timeout")
def _(rig, seconds):
    done = run(rig, rig.create(), "true", timeout={"seconds": seconds})
    assert done.result.outcome == v1.AGENT_OUTCOME_SUCCEEDED


@case("Artifacts of a run")
def _(rig, row):
    for extra in (0, 1):
        script = f"mkdir out; cd out; seq {row.value + extra} | xargs touch"
        done = run(rig, rig.create(), script, artifacts=["out"])
        assert len(done.result.artifacts) == row.value
        assert sum("the most is" in warning for warning in done.warnings) == extra


@case("An agent's final message")
def _(rig, row):
    box = rig.create()
    for start in ("", "s"):
        done = run(rig, box, f"printf '{start}%0{row.value}d' 7")
        assert done.result.final_message == "7".zfill(row.value)


@case("Runs that are kept of a sandbox")
def _(rig, row):
    box = rig.create()
    ids = [run(rig, box, "true").id for _ in range(row.value)]
    assert [each.id for each in rig.call("ListAgentRuns", sandbox_id=box).runs] == ids
    run(rig, box, "true")
    with pytest.raises(Refused, match="AGENT_RUN_NOT_FOUND"):
        rig.call("GetAgentRun", sandbox_id=box, run_id=ids[0])


def merge_into(rig, settings):
    box = rig.create()
    rig.call(
        "WriteFile", sandbox_id=box, path="a.json", data=settings.encode(), finish=True
    )
    added = {
        "path": "a.json",
        "content": b'{"a": {}}',
        "merge": v1.AGENT_FILE_MERGE_JSON,
    }
    launch = {"files": [added], "argv": ["true"]}
    result = run(rig, box, "Go.", agent_id="mine", custom={"launch": launch}).result
    if result.outcome != v1.AGENT_OUTCOME_SUCCEEDED:
        raise Refused(result.message)


@refuses("A project's settings file that a run merges into", "a.json")
def _(rig, size):
    merge_into(rig, "{}".ljust(size))


@case("Nesting of that file, and its keys in one place")
def _(rig, row):
    def deep(levels):
        return '{"a":' * levels + "1" + "}" * levels

    def wide(keys):
        return '{"a": {' + ",".join(f'"{i}": 0' for i in range(keys)) + "}}"

    for make, bound in zip((deep, wide), row.values, strict=True):
        merge_into(rig, make(bound))
        with row.refusal("nests more than"):
            merge_into(rig, make(bound + 1))

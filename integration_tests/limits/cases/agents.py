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


@case(
    "Entries that the patterns of artifacts search together, and one more for each 1,000 of a directory"
)
def _(rig, row):
    # Each pattern searches `out` again, which counts as 4,000. The empty directory counts as one.
    box = rig.create()
    rig.sh(box, "mkdir out empty; cd out; seq -f n%g 3996 | xargs touch")
    patterns = [f"out/*n{i + 1}" for i in range(row.value // 4000)]
    assert len(patterns) * 4000 == row.value
    for more in ([], ["empty"]):
        done = run(rig, box, "true", artifacts=patterns + more)
        assert len(done.result.artifacts) == len(patterns)
        assert sum("the most is" in warning for warning in done.warnings) == len(more)


def path_of(size, start):
    return (start + ("/" + "d" * 99) * size)[: size - 1] + "z"


@case("An artifact's path")
def _(rig, row):
    box = rig.create()
    paths = [path_of(row.value + extra, "out") for extra in (0, 1)]
    for path in paths:
        rig.call("WriteFile", sandbox_id=box, path=path, finish=True)
    done = run(rig, box, "true", artifacts=["out"])
    assert [found.path for found in done.result.artifacts] == paths[:1]
    assert any("are left out of the artifacts" in each for each in done.warnings)


@refuses("An agent's working directory", "could not look at the sandbox")
def _(rig, size):
    box, path = rig.create(), path_of(size, "/workspace")
    rig.run(box, argv=["mkdir", "-p", path])
    result = run(rig, box, "true", working_directory=path).result
    if result.outcome != v1.AGENT_OUTCOME_SUCCEEDED:
        raise Refused(result.message)


@case("The name or the model of an agent")
def _(rig, row):
    for field, start in (("name", "n"), ("model", "openai/")):
        describing(rig, **{field: start.ljust(row.value, "n")})
        with row.refusal("one line of up to"):
            describing(rig, **{field: start.ljust(row.value + 1, "n")})


@case("Contents of artifacts in a run's result")
def _(rig, row):
    box = rig.create()
    for extra in (0, 1):
        script = f"printf x >a; truncate -s {row.value - 1 + extra} b"
        first, second = run(rig, box, script, artifacts=["a", "b"]).result.artifacts
        assert (first.content, second.HasField("content")) == (b"x", not extra)


@case("A diff in a run's result")
def _(rig, row):
    def result_of(digits):
        return run(
            rig, rig.create(), f"printf '%0{digits}d' 7 >a", skip_diff=False
        ).result

    around = result_of(1).diff_size_bytes - 1
    for extra in (0, 1):
        result = result_of(row.value - around + extra)
        assert result.diff_size_bytes == row.value + extra and result.diff_path
        assert len(result.diff) == (0 if extra else row.value)


@case("The diff and the artifacts that Python fetches beside a result")
def _(rig, row):
    script = f"truncate -s {row.value // 2} a c; truncate -s {row.value // 2 + 1} b"
    with rig.daemon.client() as client:
        result = client.agents.run(
            "shell", script, artifacts=["a", "b", "c"], keep=False, diff="none"
        )
    assert sorted(result.artifacts) == ["a", "c"]
    assert sum(map(len, result.artifacts.values())) == row.value
    assert sum("/b'" in each for each in result.warnings) == 1


@case("Warnings of a run")
def _(rig, row):
    box = rig.create()
    for extra in (0, 1):
        patterns = [f"missing{i}" for i in range(row.value + extra)]
        assert len(run(rig, box, "true", artifacts=patterns).warnings) == row.value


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


def merge_into(rig, settings, agent=("true",)):
    box = rig.create()
    rig.call(
        "WriteFile", sandbox_id=box, path="a.json", data=settings.encode(), finish=True
    )
    added = {
        "path": "a.json",
        "content": b'{"a": {}}',
        "merge": v1.AGENT_FILE_MERGE_JSON,
    }
    launch = {"files": [added], "argv": agent}
    result = run(rig, box, "Go.", agent_id="mine", custom={"launch": launch}).result
    if result.outcome != v1.AGENT_OUTCOME_SUCCEEDED:
        raise Refused(result.message)


@refuses("A project's settings file that a run merges into", "a.json")
def _(rig, size):
    merge_into(rig, "{}".ljust(size))


@refuses(
    "A file that a run put in the project, as the agent leaves it",
    "could not be taken back",
)
def _(rig, size):
    merge_into(rig, "{}", agent=["truncate", "-s", str(size), "a.json"])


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

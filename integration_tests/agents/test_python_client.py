"""`client.agents`, blocking and asyncio, and the tool."""

import asyncio
import re

import pytest
import sandboxd
from doc_snippets import snippets
from model_apis import Say, Shell
from project import FIX, PROMPT, VERIFY, apply, assert_fixes
from real_clis import SECRETS
from real_daemon import Daemon, eventually
from sandboxd import AgentDescription, errors, v1
from sandboxd.tools import agent_tool

PAGE = "docs/agents.md"
WAIT = "echo waiting; touch /tmp/waiting; until [ -e /tmp/go ]; do sleep 0.05; done"


def test_a_run_returns_all_of_its_result_and_leaves_nothing(agents, repo, client):
    work = f"{FIX}; mkdir build; echo a >build/a; head -c 600000 /dev/zero >build/b; cat extra"
    work += r"; echo odd >build/$(printf '\377')"
    create = {"manifest": sandboxd.Manifest().file("extra", [b"done"])}
    result = agents.run(
        "shell", work, repo=repo, verify=[VERIFY], artifacts=["build"], create=create
    )
    assert (result.outcome, result.verified, result.final_message) == (
        "succeeded",
        True,
        "done",
    )
    assert result.artifacts == {
        "build/a": b"a\n",
        "build/b": bytes(600000),
        "build/\udcff": b"odd\n",
    }
    assert_fixes(repo, result.diff)
    assert not list(client.list())


def test_a_large_diff_is_fetched(agents, repo):
    result = agents.run("shell", "seq 500000 >numbers", repo=repo)
    assert not result.info.result.HasField("diff")
    assert apply(repo, result.diff) == ["numbers"]


def test_a_failure_is_a_result_and_keeps_the_sandbox(agents, client):
    result = agents.run("shell", "echo clue >left; exit 3")
    assert client.get(result.sandbox_id).files.read("left") == b"clue\n"
    with pytest.raises(errors.AgentFailedError, match="agent failed: .*3") as raised:
        result.check()
    assert raised.value.result is result
    agents.run("shell", "exit 3", keep=False)
    assert [box.id for box in client.list()] == [result.sandbox_id]


def test_a_handle_is_cancelled_and_another_takes_up_its_cursor(agents, repo):
    run = agents.start("shell", f"{FIX}; echo one; echo two; sleep 999", repo=repo)
    assert next(iter(run)).message.text == "one\n"
    other = agents.attach(run.sandbox_id, run.id, cursor=run.cursor)
    assert next(iter(other)).message.text == "two\n"
    assert_fixes(repo, run.cancel().diff)
    assert other.wait().outcome == "cancelled"
    assert [found.id for found in agents.runs(run.sandbox_id)] == [run.id]


def test_an_error_in_the_callback_cancels_the_run(agents, client):
    def fail(event):
        raise KeyError

    with pytest.raises(KeyError):
        agents.run("shell", WAIT, on_event=fail)
    assert not list(client.list())
    with client.create() as box:
        with pytest.raises(KeyError):
            agents.run("shell", WAIT, sandbox=box.id, on_event=fail)
        (run,) = agents.runs(box.id)
        assert agents.attach(box.id, run.id).wait().outcome == "cancelled"


class Scribe:
    id = "scribe"
    features = ("instructions",)
    events = "sandboxd"
    hosts = ("gateway.test",)
    environment = {"INK": "blue"}  # noqa: RUF012

    def materialise(self, task):
        text = task.description.instructions.encode()
        yield v1.AgentFile(
            path="calc.py", content=text, merge=v1.AGENT_FILE_MERGE_APPEND
        )

    def command(self, task):
        say = """echo '{"type": "message", "text": "'$INK'"}'"""
        return [
            "sh",
            "-c",
            f"curl -s https://gateway.test/; tail -n1 calc.py >{task.prompt}; {say}",
        ]


def test_an_object_is_an_agent(agents, repo, server):
    script = server.play()
    description = AgentDescription(instructions="# Mind the teapot.\n")
    result = agents.run(Scribe(), "seen", repo=repo, description=description).check()
    assert (result.final_message, result.info.agent_id, len(script.strays)) == (
        "blue",
        "scribe",
        1,
    )
    assert apply(repo, result.diff) == ["seen"]
    assert (repo / "seen").read_text() == "# Mind the teapot.\n"


def test_strict_refuses_by_name_and_otherwise_warns(agents, client):
    with pytest.raises(errors.AgentFeatureMissingError, match="output_schema"):
        agents.run(
            Scribe(),
            "a",
            description=AgentDescription(output_schema={"type": "object"}),
        )
    assert not list(client.list())
    result = agents.run(
        "shell", "true", description=AgentDescription(model="any", strict=False)
    )
    assert result.ok and "model" in result.warnings[0]


def test_mistakes_are_named(client):
    for options, error, message in (
        ({"verify": "pytest"}, TypeError, "verify must be a list"),
        ({"backend": "linux"}, TypeError, "go in `create`"),
        ({"timeout": 0}, errors.InvalidArgumentError, "timeout"),
        (
            {"sandbox": "box", "repo": "."},
            errors.InvalidArgumentError,
            "only for a new sandbox",
        ),
        ({"repo": "/absent"}, FileNotFoundError, "absent"),
    ):
        with pytest.raises(error, match=message):
            client.agents.run("shell", "true", **options)
    assert not list(client.list())


@pytest.mark.parametrize("kind", [sandboxd.Client, sandboxd.AsyncClient])
@pytest.mark.parametrize("style", ["call", "acall"])
def test_the_tool_tells_the_model_and_gives_the_program_the_result(
    kind, style, repo, client
):
    results = []
    options = {"repo": repo, "verify": iter([VERIFY]), "max_output_bytes": 2000}
    tool = agent_tool(kind(), "shell", on_result=results.append, **options)

    def call(**arguments):
        return (
            tool.call(**arguments)
            if style == "call"
            else asyncio.run(tool.acall(**arguments))
        )

    assert re.fullmatch(
        r"ok\n\[diff\]\n.*a \+ b\n\[verification passed\]",
        call(task=f"{FIX}; echo ok"),
        re.DOTALL,
    )
    failed = call(task="seq 2000")
    assert re.search(
        r"bytes cut.*-1 != 5.*no file was changed.*verification failed",
        failed,
        re.DOTALL,
    )
    assert len(failed) < 2500
    assert "no argument 'verify'" in call(task="true", verify="true")
    assert_fixes(repo, results[0].diff)
    assert not list(client.list())


def test_cancelling_the_tool_stops_the_agent(client):
    async def scenario(box):
        task = asyncio.create_task(
            agent_tool(client, "shell", sandbox=box).acall(task=WAIT)
        )
        await asyncio.to_thread(
            eventually, lambda: task.done() or box.files.exists("/tmp/waiting")
        )
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with client.create() as box:
        asyncio.run(scenario(box))
        assert not list(box.commands(running_only=True))


def test_the_manuals_examples_run(model, repo, client):
    one_call, as_a_tool, custom = snippets(PAGE)
    names = {}
    model.play(
        Say("Nothing to do."), Shell(FIX), Say("Done."), Shell(FIX), Say("Done.")
    )
    exec(one_call, names)  # noqa: S102
    names["client"] = client
    exec(as_a_tool + custom, names)  # noqa: S102
    assert names["answer"].endswith("[verification passed]")
    assert_fixes(repo, names["patch"])


def test_the_manuals_custom_agents_are_valid_config(monkeypatch):
    monkeypatch.setenv("CURSOR_AUTH_TOKEN", "made-up-cursor-token")
    config = SECRETS + "".join(snippets(PAGE, "Custom agents", "toml"))
    description = AgentDescription(instructions='Say "hi".')
    with Daemon(config) as daemon, daemon.client() as client:
        cursor = client.agents.plan("cursor", PROMPT, description=description)
        docker = client.agents.plan("docker-agent", PROMPT, description=description)
    assert cursor.launch.argv[-1] == PROMPT
    assert cursor.launch.environment["CURSOR_AUTH_TOKEN"] == "sandboxd-secret-cursor"
    assert b'instruction: "Say \\"hi\\"."\n' in docker.launch.files[0].content
    assert list(docker.sandbox.secrets) == ["openai"]

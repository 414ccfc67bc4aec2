"""Codex, OpenCode and Gemini CLI in `linux` sandboxes, judged by what reaches the servers."""

import json
import re

import pytest
from model_apis import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Hang,
    Mcp,
    Refuse,
    Say,
    Shell,
    UseSkill,
)
from project import (
    BROKEN,
    FIX,
    PROMPT,
    VERIFY,
    apply,
    assert_fixes,
    commit,
    ctl,
    git,
    write,
)
from real_clis import KEYS, MODELS
from real_daemon import PATIENCE
from sandboxd import AgentDescription
from scripted_server import MCP_WORD

each_cli = pytest.mark.parametrize("cli", MODELS)

# Text that would end a string of TOML, JSON or a shell.
AWKWARD = "Say \"it's\" ''' \\n $(id) `id` {{prompt}} é\n[mcp_servers.x]"
DESCRIPTION = f"""
instructions = {json.dumps("Mind the teapot. " + AWKWARD)}
skills = ["brewing"]
environment = {{ FLAVOUR = "smoky" }}

[mcp_servers.near]
command = ["python3", "/usr/local/bin/mcp_server.py", "/tmp/near-calls"]
environment = {{ WORD = "medlar" }}

[mcp_servers.far]
url = "https://mcp.test/mcp"
headers = {{ X-Project = "calc" }}

[permissions]
"mcp:far:erase" = "deny"
"shell:touch" = "deny"
"shell:mkdir" = "ask"
"""
SKILL = (
    "---\nname: brewing\ndescription: How to brew tea\n---\nSteep for four minutes.\n"
)
OWN_COMMAND = ["python3", "/usr/local/bin/mcp_server.py", "/tmp/own-calls"]
OWN_SERVER = {"command": "python3", "args": OWN_COMMAND[1:], "env": {"WORD": "sloe"}}
OWN_CONFIG = {
    "codex": {
        ".codex/config.toml": "# Ours.\n[mcp_servers.own]\ncommand = 'python3'\n"
        f"args = {OWN_COMMAND[1:]}\nenv = {{ WORD = 'sloe' }}\n"
    },
    "opencode": {
        "opencode.jsonc": '// Ours.\n{"model": "opencode/hosted", "mcp": {"own": '
        + json.dumps(
            {"type": "local", "command": OWN_COMMAND, "environment": {"WORD": "sloe"}}
        )
        + "},}\n"
    },
    "gemini": {
        ".gemini/settings.json": json.dumps({"mcpServers": {"own": OWN_SERVER}})
    },
}


def texts_in(request):
    """All strings of a request's JSON, unescaped."""
    return "\n".join(map(json.loads, re.findall(r'"(?:[^"\\]|\\.)*"', request.text)))


@each_cli
def test_one_line_gives_a_verified_diff(cli, model, repo, client):
    script = model.play(Shell(FIX), Say("It adds now."))
    done = ctl(
        "agent", "run", "--agent", cli, "--repo", ".", "--verify", "pytest -q", PROMPT
    )
    assert (repo / "calc.py").read_text() == BROKEN
    assert_fixes(repo, done.stdout)
    assert PROMPT in script.requests[0].text
    assert "It adds now.\n" in done.stderr
    assert 'verify "pytest -q": passed\n' in done.stderr
    usage = f"{2 * INPUT_TOKENS} tokens in, {2 * OUTPUT_TOKENS} out"
    assert re.search(rf"succeeded and verified \(.*{usage}", done.stderr)
    refused = re.findall(r"egress refused: (\S+)", done.stderr)
    assert set(refused) <= ({"registry.npmjs.org:443"} if cli == "opencode" else set())
    assert (script.strays, list(client.list())) == ([], [])


@each_cli
def test_doing_nothing_fails_verification_and_the_conversation_goes_on(
    cli, model, repo, client
):
    model.play(Say("All is well with the walrus."))
    idle = client.agents.run(cli, PROMPT, repo=repo, verify=[VERIFY])
    assert (idle.outcome, idle.info.result.exit_code) == ("verification_failed", 0), (
        idle
    )
    assert (idle.diff, idle.verification.forked) == (b"", True)
    assert b"AssertionError: -1 != 5" in idle.verification.steps[0].output

    script = model.play(Shell(FIX), Say("Now it is."))
    second = client.agents.run(
        cli, "It is not.", continue_from=idle, verify=[VERIFY]
    ).check()
    for earlier in (PROMPT, "All is well with the walrus.", "It is not."):
        assert earlier in script.requests[0].text
    assert (second.final_message, second.verified) == ("Now it is.", True)
    assert second.usage.input_tokens == 2 * INPUT_TOKENS
    assert_fixes(repo, second.diff)


@each_cli
def test_the_description_and_the_repositorys_own_setup_are_loaded(
    cli, model, repo, client
):
    commit(repo, {"AGENTS.md": "Our own rule: feed the heron.\n", **OWN_CONFIG[cli]})
    write(repo.parent, {"agent.toml": DESCRIPTION, "brewing/SKILL.md": SKILL})
    script = model.play(
        UseSkill("brewing"),
        *(Mcp(server, "lookup") for server in ("near", "far", "own")),
        Mcp("far", "erase"),
        Shell("touch touched"),
        Shell("env >/tmp/env"),
        Shell("mkdir made"),  # With this, OpenCode ends its turn.
        Say("Done."),
    )
    events = []
    result = client.agents.run(
        cli,
        AWKWARD,
        repo=repo,
        description=AgentDescription.load(repo.parent / "agent.toml"),
        keep=True,
        on_event=events.append,
    ).check()
    box = client.get(result.sandbox_id)

    first, last = texts_in(script.requests[0]), texts_in(script.requests[-1])
    for loaded in ("Mind the teapot. " + AWKWARD, "feed the heron", "How to brew tea"):
        assert loaded in first
    assert first.count(AWKWARD) >= 2, "the prompt has changed"
    for fetched in ("Steep for four", "says medlar", f"says {MCP_WORD}", "says sloe"):
        assert (fetched in first, fetched in last) == (False, True), fetched
    assert box.files.read("/tmp/near-calls") == b"lookup\n"
    assert {request.headers["X-Project"] for request in script.mcp_requests} == {"calc"}

    assert script.mcp_calls == ["lookup"]
    assert not box.files.exists("touched") and not box.files.exists("made")
    refused = [str(call) for call in result.refused_tool_calls]
    assert len(refused) == 3, refused
    for call, word in zip(refused, ("erase", "touch", "mkdir|approval"), strict=True):
        assert re.search(word, call)

    _, secret, key = MODELS[cli]
    assert {request.key for request in script.requests} == {key}
    variables = box.files.read_text("/tmp/env")
    assert (
        f"=sandboxd-secret-{secret}\n" in variables and "FLAVOUR=smoky\n" in variables
    )
    assert "made-up" not in variables + str(events)
    assert list(box.info.secrets) == [secret]

    kinds = {event.WhichOneof("kind") for event in events}
    assert kinds >= {"tool_call", "tool_result", "usage"}
    assert all(event.raw for event in events if not event.HasField("log"))
    assert (result.diff, result.info.result.malformed_events) == (b"", 0)
    assert box.run(["git", "status", "--porcelain"]).check().stdout == b""


@each_cli
def test_a_401_is_a_clear_result(cli, model, repo, client):
    model.play(Shell(FIX), Refuse(401))
    # Codex would try five more times.
    provider = {"request_max_retries": 0, "stream_max_retries": 0}
    native = {"codex": {"extra_config": {"model_providers": {"sandboxd": provider}}}}
    description = AgentDescription(native=native)
    result = client.agents.run(
        cli, PROMPT, repo=repo, verify=[VERIFY], description=description
    )
    assert (result.outcome, result.verification) == ("agent_failed", None), result
    assert "401" in result.message and "the key is not valid" in result.message
    assert "a + b" in client.get(result.sandbox_id).files.read_text("calc.py")
    assert_fixes(repo, result.diff)


@each_cli
def test_a_model_that_never_answers_meets_the_deadline(cli, model, repo, client):
    script = model.play(Hang())
    # On a busy machine, a short deadline passes before the CLI has asked.
    for seconds in (2 if cli == "codex" else 6, 25, 59, 119):
        result = client.agents.run(cli, PROMPT, repo=repo, timeout=seconds)
        if script.hanging.is_set():
            break
    assert script.hanging.is_set()
    assert (result.outcome, result.diff) == ("timed_out", b""), result
    assert "timed out after" in result.message
    box = client.get(result.sandbox_id)
    assert (box.files.read_text("calc.py"), list(box.commands(running_only=True))) == (
        BROKEN,
        [],
    )


@each_cli
def test_a_run_that_waits_for_its_model_is_cancelled(cli, model, repo, client):
    script = model.play(Shell(FIX), Hang())
    started = ctl("agent", "run", "--agent", cli, "--repo", ".", "--detach", PROMPT)
    box, run = started.stdout.decode().split()
    assert script.hanging.wait(PATIENCE)
    ctl("agent", "cancel", box)
    replay = ctl("agent", "attach", box, run, code=130)
    assert "a + b" in replay.stderr and "sandboxctl: cancelled" in replay.stderr
    assert_fixes(repo, replay.stdout)
    assert not list(client.get(box).commands(running_only=True))


@each_cli
def test_a_missing_cli_says_how_to_add_it(cli, repo, client):
    with client.create() as box:
        box.files.upload(repo, ".")
        flags = [
            "--agent",
            cli,
            "--sandbox",
            box.id,
            "--program",
            f"no-{cli}",
            "--model",
            "a/b",
        ]
        done = ctl("agent", "run", *flags, PROMPT, code=127)
        assert re.search(
            rf"program missing .*no-{cli}.*npm install.*mount", done.stderr
        )
        assert (
            box.run(["git", "status", "--porcelain", "--ignored"]).check().stdout == b""
        )


@each_cli
def test_a_malformed_event_is_reported_and_the_rest_is_read(cli, model, repo, client):
    noise = f'#!/bin/sh\nprintf \'{{"type": \\n\\377\\n\'\nexec {cli} "$@"\n'
    write(repo, {"noisy": noise})
    (repo / "noisy").chmod(0o755)
    commit(repo, {})
    model.play(Shell(FIX), Say("Done."))
    events = []
    result = client.agents.run(
        cli, PROMPT, repo=repo, program="./noisy", keep=True, on_event=events.append
    )
    assert (result.final_message, result.info.result.malformed_events) == (
        "Done.",
        2,
    ), result
    errors = [event.raw for event in events if event.HasField("error")]
    assert errors[:2] == [b'{"type": ', b"\xff"]
    assert client.get(result.sandbox_id).files.exists("calc.py")
    assert_fixes(repo, result.diff)


def test_a_run_outlasts_the_daemon(model, repo, daemon, client):
    script = model.play(
        Shell(f"until [ -e /tmp/go ]; do sleep 0.05; done; {FIX}"), Say("Done.")
    )
    run = client.agents.start("codex", PROMPT, repo=repo, verify=[VERIFY])
    next(event for event in run if event.HasField("tool_call"))
    daemon.restart()
    client.get(run.sandbox_id).files.write("/tmp/go", "")
    rest = client.agents.attach(run.sandbox_id, run.id, cursor=run.cursor)
    assert not [event for event in rest if event.HasField("tool_call")]
    assert_fixes(repo, run.wait().check().diff)
    assert {request.key for request in script.requests} == {KEYS["OPENAI_API_KEY"]}


def test_an_output_schema_reaches_the_model(model, client):
    schema = {"type": "object", "properties": {"fixed": {"type": "boolean"}}}
    script = model.play(Say('{"fixed": true}'))
    description = AgentDescription(output_schema=schema, model="gpt-scripted")
    assert client.agents.run("codex", PROMPT, description=description).output == {
        "fixed": True
    }
    request = json.loads(script.requests[0].text)
    assert (request["text"]["format"]["schema"], request["model"]) == (
        schema,
        "gpt-scripted",
    )


def test_what_the_agent_adds_to_the_repositorys_instructions_is_in_the_diff(
    model, repo, client
):
    commit(repo, {"AGENTS.md": "One.\n"})
    model.play(Shell("sed -i s/One/Two/ AGENTS.md"), Say("Done."))
    description = AgentDescription(instructions="Mind the teapot.")
    result = client.agents.run(
        "codex", PROMPT, repo=repo, description=description
    ).check()
    assert apply(repo, result.diff) == ["AGENTS.md"]
    assert git(repo, "diff", "--numstat") == "1\t1\tAGENTS.md\n"


def test_opencode_reaches_anthropics_api_with_its_header(model, client):
    script = model.play(Say("Hello."))
    description = AgentDescription(
        model="anthropic/claude-sonnet-4-5", base_url="https://api.anthropic.com/v1"
    )
    assert (
        client.agents.run("opencode", PROMPT, description=description).final_message
        == "Hello."
    )
    assert [request.headers["x-api-key"] for request in script.requests] == [
        KEYS["ANTHROPIC_API_KEY"]
    ]


def test_a_rule_on_some_commands_keeps_a_repositorys_ban_on_all(model, repo, client):
    commit(repo, {"opencode.json": '{"permission": {"bash": "deny"}}'})
    write(repo.parent, {"agent.toml": 'permissions = { "shell:rm" = "deny" }'})
    model.play(Shell("touch touched"), Say("Done."))
    description = AgentDescription.load(repo.parent / "agent.toml")
    result = client.agents.run("opencode", PROMPT, repo=repo, description=description)
    assert (result.diff, len(result.refused_tool_calls)) == (b"", 1), result

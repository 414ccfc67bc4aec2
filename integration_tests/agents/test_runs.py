"""The daemon's side of a run: its files, rules and records, restarts, and verification."""

import contextlib
import hashlib
import json
import re
from pathlib import Path

import grpc
import pytest
from project import FIX, VERIFY, apply, assert_fixes, commit
from real_daemon import Daemon, eventually
from sandboxd import AgentDescription, errors, v1
from sandboxd.v1.agent_pb2_grpc import AgentServiceStub

GATE = "touch /tmp/waiting; until [ -e /tmp/go ]; do sleep 0.05; done"
# Runs its prompt, with files of each kind of merge.
SCRIPTED = """
[agents.scripted]
command = ["sh", "-c", "{{prompt}}"]
skills_directory = ".agent/skills"
files."AGENTS.md" = { content = "{{instructions}}\\n", merge = "append" }
files."settings.json" = { content = '{"ours": true}', merge = "json" }
"""
SKILL = v1.Skill(
    name="s",
    files=[v1.SkillFile(path="SKILL.md", content=b"---\nname: s\ndescription: d\n---")],
)
GUIDED = AgentDescription(instructions="Ours.", skills=[SKILL])


@pytest.fixture
def own(server, monkeypatch):
    """Starts a daemon with more config, and returns it with a client."""
    monkeypatch.setenv("GATEWAY_KEY", "made-up-key")
    secret = '[secrets.gateway]\nenv = "GATEWAY_KEY"\nhosts = ["gateway.test"]\n'
    with contextlib.ExitStack() as stack:

        def start(config=""):
            whole = config + server.egress_config() + secret + SCRIPTED
            daemon = stack.enter_context(Daemon(whole))
            return daemon, stack.enter_context(daemon.client())

        yield start


def test_the_repositorys_files_are_added_to_and_given_back(own, repo):
    _, client = own()
    (repo / "AGENTS.md").symlink_to("CLAUDE.md")
    commit(repo, {"CLAUDE.md": "Theirs.", "settings.json": '// Note\r\n{"a": 1,}'})
    work = f"""cat AGENTS.md .agent/skills/s/SKILL.md >/tmp/seen; cp settings.json /tmp; {FIX}
        echo more >>.agent/skills/s/SKILL.md
        git add --all; git -c user.name=A -c user.email=a@b.test commit -qm All"""
    result = client.agents.run(
        "scripted", work, repo=repo, description=GUIDED, keep=True
    )
    assert_fixes(repo, result.check().diff)
    (warning,) = result.warnings
    assert "SKILL.md" in warning and "undone" in warning
    box = client.get(result.sandbox_id)
    assert box.files.read("/tmp/seen").startswith(b"Theirs.\n\nOurs.\n---\nname: s")
    assert json.loads(box.files.read("/tmp/settings.json")) == {"a": 1, "ours": True}
    assert box.run(["sh", "-c", "test -L AGENTS.md && ! test -e .agent"]).exit_code == 0


def test_a_paragraph_that_the_agent_adds_keeps_its_blank_line(own, repo):
    _, client = own()
    commit(repo, {"AGENTS.md": "One.\n\nThree.\n"})
    work = r"sed -i 's/One./&\n\nTwo./' AGENTS.md"
    result = client.agents.run("scripted", work, repo=repo, description=GUIDED)
    apply(repo, result.check().diff)
    assert (repo / "AGENTS.md").read_text() == "One.\n\nTwo.\n\nThree.\n"


def test_a_file_that_cannot_be_merged_ends_the_run_and_is_left_alone(own, repo):
    _, client = own()
    commit(repo, {"settings.json": "{broken"})
    result = client.agents.run("scripted", "touch ran", repo=repo, description=GUIDED)
    assert (result.outcome, result.diff) == ("error", b"")
    assert '"settings.json" cannot be added to' in result.message


def test_the_diff_has_nested_repositories_and_tracked_files_that_are_ignored(client):
    setup = """git init -q; echo '*.log' >.gitignore; echo 1 >kept.log; git add -f kept.log
        mkdir inner; cd inner; git init -q; echo 1 >file"""
    work = "echo 2 | tee -a kept.log other.log inner/file"
    with client.create() as box:
        box.run(["sh", "-ec", setup]).check()
        whole = client.agents.run("shell", work, sandbox=box.id).diff
        part = client.agents.run(
            "shell", "echo 3 >file", sandbox=box.id, cwd="inner"
        ).diff
    assert re.findall(rb"\+\+\+ b/(.*)", whole) == [b"inner/file", b"kept.log"]
    assert re.findall(rb"\+\+\+ b/(.*)", part) == [b"file"]


def test_what_the_agent_left_running_is_killed(client):
    with client.create() as box:
        work = "setsid sleep 999 >/dev/null 2>&1 & echo $! >/tmp/pid"
        client.agents.run("shell", work, sandbox=box.id).check()
        assert box.run(["sh", "-c", "kill -0 $(cat /tmp/pid)"]).exit_code != 0


def test_a_sandbox_runs_one_agent_and_its_end_is_a_result(client):
    box = client.create()
    run = client.agents.start("shell", f"echo here; {GATE}", sandbox=box.id)
    with pytest.raises(errors.AgentBusyError, match=run.id):
        client.agents.start("shell", "true", sandbox=box.id)
    assert next(iter(run)).message.text == "here\n"
    box.delete()
    assert run.wait().info.result.error_reason == "SANDBOX_ENDED"


def test_a_retry_is_the_same_run_also_after_a_restart(own):
    daemon, client = own()
    box = client.create()
    task = v1.AgentTask(agent_id="shell", prompt="echo once >>count; echo said")
    request = v1.StartAgentRunRequest(sandbox_id=box.id, task=task, request_id="r1")

    def start():
        with grpc.insecure_channel(daemon.address) as channel:
            return AgentServiceStub(channel).StartAgentRun(request).run

    first = client.agents.attach(box.id, start().id).wait()
    daemon.restart()
    assert start() == first.info
    assert box.files.read("count") == b"once\n"
    request.task.prompt = "true"
    with pytest.raises(grpc.RpcError, match="different task"):
        start()


def test_rules_judge_each_step_and_the_trail_has_the_run(own, repo):
    daemon, client = own("""
        policy.exec = [{name = "no-deploy", effect = "deny", commands = ["deploy*"]}]
        policy.write = [{name = "no-json", effect = "deny", paths = ["/workspace/*.json"], labels = {a = "b"}}]
        """)
    for name, prompt, options in [
        ("no-deploy", "deploy", {}),
        ("no-deploy", "true", {"verify": ["deploy"]}),
        ("no-json", "true", {"create": {"labels": {"a": "b"}}, "description": GUIDED}),
    ]:
        result = client.agents.run("scripted", prompt, **options)
        assert (result.info.result.error_reason, result.diff) == ("POLICY_DENIED", b"")
        assert name in result.message

    result = client.agents.run("shell", FIX, repo=repo, verify=[VERIFY]).check()
    lines = b"".join(
        map(Path.read_bytes, daemon.folder.glob("**/audit-*.jsonl"))
    ).splitlines()
    start, end = (
        record
        for record in map(json.loads, lines)
        if record.get("details", {}).get("run_id") == result.run_id
    )
    assert (start["action"], start["details"]["agent"]) == ("agent.run", "shell")
    assert (end["action"], end["details"]["verified"]) == ("agent.end", True)
    assert end["details"]["diff_sha256"] == hashlib.sha256(result.diff).hexdigest()


def test_another_tenant_finds_no_run(daemon, client):
    result = client.agents.run("shell", "true", keep=True)
    client.tenants.create(v1.Tenant(name="strangers"))
    token = client.tokens.create(tenant="strangers").text
    with (
        daemon.client(token=token) as other,
        pytest.raises(errors.SandboxNotFoundError),
    ):
        other.agents.attach(result.sandbox_id, result.run_id).wait()
    client.tenants.delete("strangers")


@pytest.mark.parametrize("forked", [True, False])
def test_verification_outlasts_the_daemon_and_leaves_all_as_it_was(
    forked, own, server, repo
):
    daemon, client = own("" if forked else "storage.snapshots = 0\n")
    reach = "curl --silent --max-time 60 https://gateway.test/"
    checks = [
        f"echo once >>count; {GATE}",
        f'! {reach} && test -z "$GATEWAY" && test "$(cat count)" = once && {VERIFY}',
    ]
    script = server.play()
    create = {"allow": ["gateway.test"], "secrets": ["gateway"]}
    run = client.agents.start("shell", FIX, repo=repo, verify=checks, create=create)

    def waiting():
        return [box for box in client.list() if box.files.exists("/tmp/waiting")]

    eventually(waiting)
    daemon.restart()
    (where,) = waiting()
    where.files.write("/tmp/go", "")
    result = run.wait().check()
    assert (result.verification.forked, where.id != run.sandbox_id) == (forked, forked)
    assert_fixes(repo, result.diff)
    assert not script.strays and not list(client.snapshots.list())
    (box,) = client.list()
    assert box.files.exists("count") != forked
    box.run(["sh", "-c", reach]).check()


def test_cancelling_verification_deletes_its_fork(client):
    run = client.agents.start("shell", "true", verify=[GATE])
    eventually(lambda: list(client.list(labels={"sandboxd/verifies": run.sandbox_id})))
    result = run.cancel()
    assert (result.outcome, result.verified) == ("cancelled", False)
    assert [box.id for box in client.list()] == [run.sandbox_id]
    assert not list(client.snapshots.list())


def test_a_cancel_does_not_wait_for_a_backend_that_is_down(own):
    daemon, client = own()
    run = client.agents.start("shell", GATE)
    config = daemon.folder / "config.toml"
    usual = config.read_text()
    off = 'default_backend = "fake"\nbackends.linux.enabled = false\n'
    try:
        config.write_text(off + usual)
        daemon.restart()
        with pytest.raises(errors.BackendUnavailableError, match="out of reach"):
            run.cancel()
    finally:
        config.write_text(usual)
        daemon.restart()
    assert run.cancel().outcome == "cancelled"


def test_verification_stops_at_a_timeout(client):
    result = client.agents.run(
        "shell", "true", verify=["sleep 999", "true"], verify_timeout=0.1
    )
    (step,) = result.verification.steps
    assert (result.outcome, step.timed_out) == ("verification_failed", True)


def test_a_backend_that_cannot_cut_the_network_says_so(own):
    _, client = own("backends.host.enabled = true\n")
    options = {"verify": ["true"], "create": {"backend": "host"}}
    with pytest.raises(errors.CapabilityMissingError, match="NETWORK_ISOLATION"):
        client.agents.run("shell", "true", **options)
    lenient = AgentDescription(strict=False)
    result = client.agents.run("shell", "touch a", description=lenient, **options)
    assert result.verified and b"b/a" in result.diff
    assert "has a network" in result.warnings[0]

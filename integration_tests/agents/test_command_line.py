"""`sandboxctl agent`, with agents that need no model."""

import base64
import json
import os
import re
import signal
import subprocess

import pytest
from project import (
    FIX,
    PROMPT,
    VERIFY,
    apply,
    assert_fixes,
    commit,
    ctl,
    git,
    json_lines,
    write,
)
from sandboxd import Manifest

WAIT = "echo waiting; until [ -e /tmp/go ]; do sleep 0.05; done"


def shell(*arguments, **options):
    return ctl("agent", "run", "--agent", "shell", *arguments, **options)


def kept(done):
    return re.search(r"kept (sb-\w+)", done.stderr)[1]


def test_the_agents_are_listed():
    (answer,) = json_lines(ctl("agent", "ls", "--json"))
    ids = [agent["id"] for agent in answer["agents"]]
    assert ids == ["claude", "codex", "diary", "echo", "gemini", "opencode", "shell"]
    assert re.search(
        rb"^echo +custom +sh +- +instructions$", ctl("agent", "ls").stdout, re.MULTILINE
    )


@pytest.mark.parametrize(
    ("arguments", "code", "verdict"),
    [
        ([FIX], 0, "succeeded, not verified"),
        (
            ["--verify", VERIFY, "true"],
            1,
            "AssertionError.*exited with 1\n.*verification failed",
        ),
        (
            ["--verify", "sleep 99", "--verify-timeout", "50ms", "true"],
            1,
            'sleep 99": timed out',
        ),
        (["--verify", "true", "echo why >&2; exit 7"], 2, "agent failed.*7"),
        (["--timeout", "50ms", "sleep 99"], 124, "timed out"),
        (["--program", "absent", "true"], 127, "program missing.*absent"),
    ],
)
def test_the_exit_code_is_the_outcome_and_a_failure_keeps_the_sandbox(
    arguments, code, verdict, repo, client
):
    done = shell("--repo", ".", *arguments, code=code)
    assert re.search(verdict, done.stderr, re.DOTALL), done.stderr
    assert [box.id for box in client.list()] == ([kept(done)] if code else [])


def test_keep_and_rm_decide_whatever_the_outcome(client):
    shell("--rm", "exit 1", code=2)
    done = shell("--keep", "true")
    assert [box.id for box in client.list()] == [kept(done)]


def test_verification_has_no_network_and_no_secrets(server):
    reach = 'curl --silent --max-time 60 https://gateway.test/ && test -n "$GATEWAY"'
    script = server.play()
    flags = ["--allow", "gateway.test", "--secret", "gateway"]
    checks = [
        "--verify",
        "! curl --silent https://gateway.test/",
        "--verify",
        'test -z "$GATEWAY"',
    ]
    shell(*flags, *checks, reach)
    assert len(script.strays) == 1


def test_json_is_one_step_a_line_and_ends_with_the_result(repo):
    steps = json_lines(
        shell("--repo", ".", "--json", "--verify", VERIFY, f"{FIX}; echo done")
    )
    assert "progress" in steps[0]
    assert [step["event"]["message"]["text"] for step in steps if "event" in step] == [
        "done\n"
    ]
    result = steps[-1]["finished"]["result"]
    assert result["verification"]["passed"]
    assert_fixes(repo, base64.b64decode(result["diff"]))


def test_the_prompt_comes_from_stdin_or_after_dashes():
    assert "one\n" in shell("-q", "-", input=b"\xef\xbb\xbfecho one").stderr
    assert "[a,b]\n" in shell("-q", "--", "echo '[a,b]'").stderr


def test_what_the_agent_says_cannot_drive_the_terminal():
    assert "\\x1b[2J" in shell(
        r"printf '\033[2J'; printf '\033[2J' >&2"
    ).stderr.replace("1B", "1b")


def test_a_diff_of_every_kind_of_change_applies(repo):
    write(repo, {"draft.txt": "uncommitted\r\n"})
    work = """
        head -c 3000000 /dev/urandom >large.bin; sha256sum large.bin >sum
        rm test_calc.py; chmod +x calc.py; ln -s calc.py link; printf 'more\\r\\n' >>draft.txt
        git add --all; git -c user.name=a -c user.email=a@b.test commit -qm work; echo >'é ü'
    """
    apply(repo, shell("--repo", ".", work).stdout)
    subprocess.run(["sha256sum", "--check", "--quiet", "sum"], check=True)
    assert (repo / "draft.txt").read_bytes() == b"uncommitted\r\nmore\r\n"
    assert os.access("calc.py", os.X_OK) and os.readlink("link") == "calc.py"
    assert (repo / "é ü").exists() and not (repo / "test_calc.py").exists()


@pytest.mark.parametrize("by", ["sandboxctl", "python"])
def test_the_copy_lacks_what_git_ignores_and_a_config_with_a_credential(
    by, repo, client
):
    def files_in(folder):
        look = (
            "find . -type f ! -path './.git/*' -o -path ./.git -o -path ./.git/config; "
        )
        look += "git log --format=%s 2>/dev/null || true"
        if by == "python":
            return set(
                client.agents.run("shell", look, repo=folder).final_message.splitlines()
            )
        steps = json_lines(shell("--repo", folder, "--json", look))
        return set(steps[-1]["finished"]["result"]["final_message"].splitlines())

    commit(repo, {"src/a[1].py": ""})
    write(
        repo, {".env": "KEY=made-up", "build/out": "", "src/.env": "", "src/new.py": ""}
    )
    tracked = {"./calc.py", "./test_calc.py", "./.gitignore", "./src/a[1].py"}
    history = {"./.git", "Add files", "./src/new.py"}
    git(repo, "remote", "add", "origin", "https://git.test/a@b")
    assert files_in(repo) == tracked | history | {"./.git/config"}
    git(repo, "remote", "set-url", "origin", "https://made-up-token@git.test/a")
    assert files_in(repo) == tracked | history
    assert files_in(repo / "src") == {"./a[1].py", "./new.py"}
    write(repo, {"build/deep/er/file": ""})
    assert files_in(repo / "build/deep/er") == {"./file"}
    git(repo, "worktree", "add", "--quiet", repo.parent / "worktree")
    assert files_in(repo.parent / "worktree") == tracked


@pytest.mark.parametrize("by", ["sandboxctl", "python"])
def test_the_copy_lacks_the_same_of_a_submodule(by, repo, tmp_path, client):
    git(tmp_path, "init", "--quiet", "library")
    commit(tmp_path / "library", {".gitignore": "*.key\n"})
    add = ["-c", "protocol.file.allow=always", "submodule", "--quiet", "add"]
    git(repo, *add, tmp_path / "library", "inner")
    git(repo / "inner", "config", "http.extraheader", "Authorization: canary")
    write(repo, dict.fromkeys(["inner/a.key", "inner/new", "a/.env", "a/b"], "canary"))
    look = 'test "$(grep -rl canary . | sort | xargs)" = "./a/b ./inner/new"'
    if by == "python":
        client.agents.run("shell", look, repo=repo).check()
    else:
        shell("--repo", ".", look)


def test_a_success_with_no_diff_keeps_its_sandbox(client):
    tools = "/bin/mkdir /tmp/bin; /bin/ln -s /bin/sh /bin/mkdir /usr/bin/id /tmp/bin"
    done = shell("--setup", tools, "-e", "PATH=/tmp/bin", "echo work >file")
    assert "no git" in done.stderr
    assert client.get(kept(done)).files.read("file") == b"work\n"
    create = {"manifest": Manifest().setup(shell=tools), "env": {"PATH": "/tmp/bin"}}
    result = client.agents.run("shell", "echo work >file", create=create).check()
    assert client.get(result.sandbox_id).files.read("file") == b"work\n"


def test_a_file_that_a_conversation_ignores_is_not_deleted_by_its_diff(repo):
    write(repo, {"notes.txt": "Mine.\n"})
    box = kept(shell("--repo", ".", "--keep", "echo notes.txt >>.gitignore"))
    diff = ctl("agent", "continue", box, "--no-strict", FIX).stdout
    assert apply(repo, diff) == [".gitignore", "calc.py"]
    assert (repo / "notes.txt").exists()


def test_the_flags_of_create_add_to_the_repository(repo, tmp_path):
    write(tmp_path, {"extra": "x"})
    flags = [
        "--copy",
        tmp_path / "extra",
        "--setup",
        "cat extra calc.py >joined",
        "-e",
        "A=b",
    ]
    assert (
        shell("--repo", ".", *flags, "grep -q xdef joined && test $A = b").stdout == b""
    )


def test_artifacts_are_saved_and_no_link_is_followed(repo, tmp_path):
    work = "mkdir -p build/deep; echo small >build/deep/a; head -c 600000 /dev/zero >build/b"
    work += r"; echo odd >build/$(printf '\377')"
    flags = ["--repo", ".", "--artifact", "build", "--artifacts-dir"]
    assert shell(*flags, tmp_path / "out", work).stdout == b""
    assert (tmp_path / "out/build/deep/a").read_text() == "small\n"
    assert (tmp_path / "out/build/b").read_bytes() == bytes(600000)
    assert (tmp_path / "out/build/\udcff").read_text() == "odd\n"

    (tmp_path / "linked").mkdir()
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "linked/build").symlink_to(tmp_path / "elsewhere")
    assert "linked/build" in shell(*flags, tmp_path / "linked", work, code=125).stderr
    assert not list((tmp_path / "elsewhere").iterdir())


def start_waiting(*arguments):
    pipes = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "stdin": subprocess.DEVNULL,
    }
    process = subprocess.Popen(["sandboxctl", "agent", *arguments], **pipes)
    assert b"waiting\n" in process.stderr
    return process


def test_an_interrupt_cancels_the_run_and_prints_the_diff_so_far(repo, client):
    with start_waiting(
        "run", "--agent", "shell", "--repo", ".", f"{FIX}; {WAIT}"
    ) as process:
        process.send_signal(signal.SIGINT)
        diff, _ = process.communicate()
    assert process.returncode == 130
    assert_fixes(repo, diff)
    (box,) = client.list()
    assert re.search(rb"shell +- +finished", ctl("agent", "runs", box.id).stdout)


def test_an_interrupt_of_attach_leaves_the_run_going(repo, client):
    shell(
        "--repo", ".", "--name", "box", "--detach", "--verify", VERIFY, f"{WAIT}; {FIX}"
    )
    with start_waiting("attach", "box") as process:
        process.send_signal(signal.SIGINT)
    (run,) = client.agents.runs("box")
    assert run.id in shell("--sandbox", "box", "true", code=125).stderr
    client.get("box").files.write("/tmp/go", "")
    assert_fixes(repo, ctl("agent", "attach", "box").stdout)


def test_following_goes_on_across_a_restart_with_each_event_once(repo, daemon, client):
    work = f"{WAIT}; {FIX}; echo after"
    with start_waiting(
        "run", "--agent", "shell", "--repo", ".", "--name", "box", work
    ) as process:
        daemon.restart()
        client.get("box").files.write("/tmp/go", "")
        rest, diff = process.stderr.read(), process.stdout.read()
    assert (process.returncode, rest.count(b"waiting"), rest.count(b"after\n")) == (
        0,
        0,
        1,
    ), rest
    assert_fixes(repo, diff)


def test_continuing_covers_the_conversation_unless_asked_otherwise(repo):
    box = kept(ctl("agent", "run", "--agent", "diary", "--repo", ".", "--keep", "one"))
    only = ctl("agent", "continue", box, "--diff", "run", "two").stdout
    assert b"b/two" in only and b"b/one" not in only
    assert apply(repo, ctl("agent", "continue", box, "three").stdout) == [
        "one",
        "three",
        "two",
    ]
    assert (repo / "three").read_text() == "page-1\n"


def test_a_custom_agent_from_the_config_gets_text_as_text(repo, tmp_path):
    commit(repo, {"settings.json": '{"own": 1}\n'})
    instructions = 'a "quote" \\ {{prompt}} $(id)\n'
    write(tmp_path, {"agent.toml": f"instructions = {json.dumps(instructions)}"})
    event = json.dumps({"type": "message", "text": "it's $(id)"})
    flags = ["--agent", "echo", "--repo", ".", "-f", tmp_path / "agent.toml"]
    done = ctl("agent", "run", *flags, event)
    assert "it's $(id)\n" in done.stderr
    assert apply(repo, done.stdout) == ["seen.json"]
    assert json.loads((repo / "seen.json").read_text()) == {
        "own": 1,
        "instructions": instructions,
    }


def test_strict_refuses_by_name_and_otherwise_warns(client):
    refused = shell("--model", "any", "true", code=125)
    assert "cannot honour model" in refused.stderr
    assert not list(client.list())
    warned = shell("--model", "any", "--no-strict", "true")
    assert warned.stderr.count("cannot honour model") == 1


def test_a_dry_run_shows_the_plan_and_makes_nothing(client):
    plan = ctl("agent", "run", "--agent", "codex", "--dry-run", PROMPT).stdout.decode()
    for line in (
        "command +codex exec",
        "secret +openai",
        "allow +api.openai.com",
        "==> .codex/",
    ):
        assert re.search(f"^{line}", plan, re.MULTILINE), line
    assert not list(client.list())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run true", "--agent is required"),
        ("run --agent shell", "there is no prompt"),
        ("run --agent shell fix it", "put it in quotes"),
        ("run --agent codx true", 'no agent "codx"; the daemon has .*codex'),
        ("run --agent shell --repo absent true", "--repo: cannot read"),
        ("run --agent shell --repo calc.py true", "not a folder"),
        ("run --agent shell --artifact a true", "needs --artifacts-dir"),
        ("run --agent shell --sandbox box --memory 1G true", "do not apply"),
        ("run --agent shell --sandbox box --repo . true", "do not apply"),
        ("run --agent shell --sandbox box --rm true", "always kept"),
        ("run --agent shell --detach --rm true", "cannot stand with --rm"),
        ("attach box", "no agent has run"),
        ("cancel box absent", "absent"),
    ],
)
def test_mistakes_are_named(arguments, message, repo, client):
    client.create(name="box")
    assert re.search(message, ctl("agent", *arguments.split(), code=125).stderr)
    assert len(list(client.list())) == 1

"""Real evals, which name the provider only by its entry point."""

import asyncio
import subprocess
import sys

import pytest
from doc_snippets import ROOT, snippets
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, sandbox
from inspect_evals import doing, run_eval, tool_messages

from sandboxd import v1
from sandboxd.integrations.inspect_ai import SandboxdConfig, SandboxdEnvironment

PAGE = "docs/inspect.md"


def agent_task(*tools, sample=None, sandbox="sandboxd"):
    solver = [use_tools(*tools), generate()]
    return Task(dataset=[sample or Sample("Go.")], solver=solver, sandbox=sandbox)


def shell(command):
    return "bash", {"command": command}


def defined_by(code):
    names = {"__name__": "snippet"}
    exec(code, names)  # noqa: S102
    return names


def test_the_manual_s_task_is_solved():
    task = defined_by(snippets(PAGE)[0])["count_lines"]()
    log = run_eval(task, shell("wc -l <notes.txt; hostname"))
    assert tool_messages(log)[0].text == "3\nsandbox\n"
    assert log.results.scores[0].metrics["accuracy"].value == 1


def test_the_manual_s_file_and_object_give_the_same_sandboxes(image, tmp_path):
    (tmp_path / "boxes.yaml").write_text(*snippets(PAGE, language="yaml"))
    spec = defined_by(*snippets(PAGE, "Configuration"))["sandbox"]
    seen = []

    async def look(state):
        agent, grader = (
            sandbox(name).as_type(SandboxdEnvironment).box for name in (None, "grader")
        )
        assert agent.info.resources.memory_bytes == grader.info.resources.memory_bytes == 512 << 20
        assert agent.info.image.endswith(image)
        assert agent.info.network.rules[0].presets == ["pypi"]
        assert grader.info.network.mode == v1.NETWORK_MODE_NONE
        for name in (None, "grader"):
            seen.append((await sandbox(name).exec(["sh", "-c", "whoami; ls"])).stdout.split())

    sample = Sample("Go.", files={"task.txt": "2 + 2", "grader:key.txt": "4"})
    for given in (("sandboxd", str(tmp_path / "boxes.yaml")), spec):
        log = run_eval(Task([sample], solver=doing(look), sandbox=given))
        assert log.status == "success", log.error
    assert seen == 2 * [["user", "task.txt"], ["root", "key.txt"]]
    assert read_eval_log(log.location).eval.sandbox == spec


def test_an_empty_config_survives_the_log():
    spec = SandboxEnvironmentSpec("sandboxd", SandboxdConfig())
    log = run_eval(Task([Sample("Go.")], sandbox=spec))
    assert read_eval_log(log.location).eval.sandbox == spec


def test_the_command_line_finds_the_provider_and_the_example_s_config(tmp_path):
    example = ROOT / "clients/python/examples/inspect_ai"
    argv = [sys.executable, "-B", "-m", "inspect_ai._cli.main", "eval", "hidden_tests.py"]
    argv += ["--solver", "hidden_tests.py@known_answer", "--model", "none", "--log-dir", tmp_path]
    subprocess.run(argv, cwd=example, check=True)
    log = read_eval_log(*tmp_path.glob("*.eval"))
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1


def test_files_and_setup_come_before_the_model():
    sample = Sample("Go.", files={"in/a.txt": "abc"}, setup="tr a-z A-Z <in/a.txt >b.txt")
    log = run_eval(agent_task(bash(), sample=sample), shell("cat b.txt"))
    assert tool_messages(log)[0].text == "ABC"


def test_a_failed_setup_fails_the_sample():
    log = run_eval(agent_task(bash(), sample=Sample("Go.", setup="echo broken >&2; exit 1")))
    assert "broken" in log.error.message


def test_the_model_is_told_of_failures_and_goes_on():
    calls = ["git push", "yes", "echo a\0b", "#" * 2_000_000, "echo alive"]
    denied, flood, null, long, last = tool_messages(
        run_eval(agent_task(bash()), *map(shell, calls))
    )
    assert (denied.error.type, flood.error.type) == ("permission", "limit")
    assert "no-pushing" in denied.error.message
    assert "NUL" in null.text
    assert "command.argv" in long.text
    assert last.text == "alive\n"


def test_the_model_is_told_of_a_timeout():
    (message,) = tool_messages(run_eval(agent_task(bash(timeout=1)), shell("sleep 600")))
    assert message.error.type == "timeout"


def test_the_text_editor_works_with_an_image(image):
    spec = SandboxEnvironmentSpec("sandboxd", SandboxdConfig(image=image))
    task = agent_task(text_editor(), bash(), sandbox=spec)
    edit = {"command": "create", "path": "/workspace/a.txt", "file_text": "edited"}
    log = run_eval(task, ("text_editor", edit), shell("cat a.txt"))
    edited, shown = tool_messages(log)
    assert (edited.error, shown.text) == (None, "edited")


def test_the_server_that_inspect_installs_needs_no_image():
    results = []

    async def ask(state):
        results.append(await sandbox().exec_remote(["sh", "-c", "whoami; pwd"], stream=False))

    log = run_eval(Task([Sample("Go.")], solver=doing(ask), sandbox="sandboxd"))
    assert [result.stdout for result in results] == ["user\n/workspace\n"], log.error


def test_parallel_samples_have_their_own_sandboxes():
    count, arrived, found = 8, [], {}
    everyone = asyncio.Event()

    async def meet(state):
        await sandbox().write_file(f"{state.sample_id}.txt", "")
        arrived.append(state.sample_id)
        if len(arrived) == count:
            everyone.set()
        await everyone.wait()
        found[state.sample_id] = (await sandbox().exec(["ls"])).stdout

    samples = [Sample("Go.", id=f"s{number}") for number in range(count)]
    run_eval(Task(samples, solver=doing(meet), sandbox="sandboxd"), max_samples=count)
    assert found == {sample.id: f"{sample.id}.txt\n" for sample in samples}


@pytest.mark.parametrize("name", ["no-such-file.yaml", "Dockerfile"])
def test_a_wrong_config_stops_the_eval_before_any_sample(tmp_path, name):
    (tmp_path / "Dockerfile").write_text("FROM debian\n")
    task = Task([Sample("Go.")], sandbox=("sandboxd", str(tmp_path / name)))
    assert name in failure_of(task)


def test_a_missing_daemon_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SANDBOXD_ADDRESS", f"unix:{tmp_path}/none")
    assert "no daemon listens" in failure_of(agent_task(bash()))


def failure_of(task):
    """Some versions of Inspect raise an error of `task_init`, and others log it."""
    try:
        log = run_eval(task)
    except (ConnectionError, ValueError) as error:
        return str(error)
    assert not log.samples
    return log.error.message

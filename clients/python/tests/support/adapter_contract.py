"""What every adapter of `sandboxd.tools` must show through its framework's own agent loop."""

import asyncio
import re

import pytest
from real_daemon import eventually

import sandboxd
from sandboxd import v1

PAGE = "docs/frameworks.md"
ARGUMENTS = {
    "run_command": ["command", "timeout"],
    "run_code": ["code", "language", "timeout"],
    "read_file": ["path", "offset"],
    "write_file": ["path", "content"],
    "list_directory": ["path"],
}
PROBE = ("run_command", {"command": "echo $((6 * 7)) in $PWD"})
PROBE_ANSWER = "42 in /workspace\n[exit code 0]"
AGENT_CALL = ("run_coding_agent", {"task": "echo 42 | tee answer"})
AGENT_VERIFY = ["grep 42 answer"]
AGENT_ANSWER = re.compile(r"42\n\[diff\]\n.*\+42\n\[verification passed\]", re.DOTALL)


def command(script, **more):
    return "run_command", {"command": script, **more}


def as_async(box):
    return asyncio.run(sandboxd.AsyncClient().get(box.id))


def assert_cancelling_stops_the_command(box, start):
    """`start(call)` gives a coroutine in which the framework makes that call."""

    async def scenario():
        task = asyncio.ensure_future(start(command("touch begun; sleep 1000")))
        await asyncio.to_thread(eventually, lambda: task.done() or box.files.exists("begun"))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(eventually, lambda: not list(box.commands(running_only=True)))

    asyncio.run(scenario())
    assert [found.result.signal for found in box.commands()] == [9]


class AdapterContract:
    """A subclass gives the fixture `converse`.

    `converse(box, calls, **options)` runs an agent whose model makes these calls, one a turn, and
    returns the text that the model was given for each.
    """

    def test_each_tool_works(self, converse, box):
        calls = [
            ("write_file", {"path": "src/a.py", "content": "print('é')\n"}),
            command("python3 src/a.py; echo oops >&2; exit 3"),
            ("read_file", {"path": "src/a.py", "offset": None}),
            ("list_directory", {}),
            ("run_code", {"code": "x = 6"}),
            ("run_code", {"code": "x * 7", "language": "python"}),
        ]
        assert [answer.strip() for answer in converse(box, calls)] == [
            "[wrote 12 bytes]",
            "é\n[stderr]\noops\n[exit code 3]",
            "print('é')",
            "src/",
            "[no output]",
            "[result]\n42",
        ]
        assert box.info.backend == "linux"
        assert box.files.read_text("src/a.py") == "print('é')\n"

    def test_long_output_keeps_its_head_and_tail(self, converse, box):
        (answer,) = converse(box, [command("seq 100000")], max_output_bytes=500)
        cut = r"1\n2\n[\d\n]+\[\.\.\. \d+ bytes cut \.\.\.\][\d\n]+\n100000\n\[exit code 0\]"
        assert re.fullmatch(cut, answer)
        assert len(answer) < 600

    def test_a_denial_is_text_and_the_run_goes_on(self, converse, client):
        rule = v1.ExecRule(effect=v1.RULE_EFFECT_DENY, commands=["touch *"], name="no-touching")
        with client.create(policy=v1.ActionPolicy(exec_rules=[rule])) as box:
            denial, answer = converse(box, [command("touch a"), PROBE])
            assert not box.files.exists("a")
        assert re.fullmatch(r"\[denied: .*no-touching.*tell the user\]", denial)
        assert answer == PROBE_ANSWER

    def test_a_timeout_is_text_and_the_run_goes_on(self, converse, box):
        calls = [command("sleep 1000"), command("echo in time", timeout=120)]
        late, answer = converse(box, calls, timeout=0.1)
        assert late.startswith("[timed out after 0.1 s, and was killed; give a timeout of up to")
        assert answer == "in time\n[exit code 0]"

    def test_mistakes_are_text_and_the_run_goes_on(self, converse, box):
        calls = [("read_file", {"path": "absent.txt"}), ("write_file", {"path": "a"}), PROBE]
        absent, incomplete, answer = converse(box, calls)
        assert re.fullmatch(r"\[error: .*absent\.txt.*\]", absent)
        assert "content" in incomplete
        assert answer == PROBE_ANSWER

    def test_the_model_cannot_choose_its_user(self, converse, box):
        asked, plain = converse(box, [command("id -un", user="root"), command("id -u")])
        user, uid = (box.run(["id", flag]).stdout_text for flag in ("-un", "-u"))
        assert (user != "root\n", plain) == (True, f"{uid}[exit code 0]")
        # A framework refuses the argument by name, or drops it.
        assert asked == f"{user}[exit code 0]" or ("user" in asked and "exit code" not in asked)

    def test_the_same_call_runs_again(self, converse, box):
        count = command("echo x >>runs; wc -l <runs")
        first, _, second = converse(box, [count, PROBE, count])
        assert (first, second) == ("1\n[exit code 0]", "2\n[exit code 0]")

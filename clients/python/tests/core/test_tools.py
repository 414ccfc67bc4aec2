"""`sandboxd.tools` on real sandboxes. Most tests run for each kind of sandbox and kind of call."""

import asyncio
import os
import re
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from real_daemon import eventually

import sandboxd
from sandboxd import errors, v1
from sandboxd._tooling.excerpt import Excerpt
from sandboxd.tools import sandbox_tools

MARKER = r"\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n"


@pytest.fixture
def client(daemon):
    with daemon.client() as connected:
        yield connected


@pytest.fixture(params=["sync-call", "sync-acall", "async-call", "async-acall"])
def style(request):
    return request.param


@pytest.fixture
def use(style, daemon, loop_thread):
    """`use(box, **options)` gives a function that calls a tool by name, and blocks."""
    other = sandboxd.AsyncClient(daemon.address)

    def caller(box, **options):
        handle = box if style.startswith("sync") else loop_thread.view(other.get(box.id))._target
        tools = by_name(handle, **options)
        if style.endswith("acall"):
            return lambda name, **arguments: loop_thread.view(tools[name].acall(**arguments))
        return lambda name, **arguments: tools[name].call(**arguments)

    yield caller
    loop_thread.view(other.close())


@pytest.fixture
def tools(box):
    return by_name(box)


def by_name(box, **options):
    return {tool.name: tool for tool in sandbox_tools(box, **options)}


def test_the_model_chooses_neither_user_nor_policy(tools):
    arguments = {name: list(tool.schema["properties"]) for name, tool in tools.items()}
    assert arguments == {
        "run_command": ["command", "timeout"],
        "run_code": ["code", "language", "timeout"],
        "read_file": ["path", "offset"],
        "write_file": ["path", "content"],
        "list_directory": ["path"],
    }
    assert tools["run_code"].schema["required"] == ["code"]
    answer = tools["run_command"].call(command="touch ran", user="root")
    assert answer == "[error: there is no argument 'user'; there are: command, timeout]"
    assert tools["list_directory"].call() == "[the directory is empty]"


def test_each_tool_works(use, box):
    call = use(box)
    assert call("write_file", path="src/a.py", content="print('é')\n") == "[wrote 12 bytes]"
    assert call("read_file", path="src/a.py") == "print('é')\n"
    script = "python3 src/a.py; ln -s src link; mkfifo pipe; echo oops >&2; exit 3"
    assert call("run_command", command=script) == "é\n[stderr]\noops\n[exit code 3]"
    assert call("list_directory", path=None) == "link -> src\npipe (fifo)\nsrc/"
    assert call("list_directory", path="src") == "a.py (12 bytes)"
    assert call("run_code", code="x = 6") == "[no output]"
    assert call("run_code", code="print('hi'); x * 7") == "hi\n[result]\n42"


def test_code_errors_images_and_javascript(tools):
    run = tools["run_code"].call
    assert re.fullmatch(r"\[error\]\n.*ZeroDivisionError.*", run(code="1 / 0"), re.DOTALL)
    assert "an image" in run(code="display({'image/png': b'png'}, raw=True)")
    assert run(code="[6 * 7].join()", language="javascript") == "[result]\n'42'"


@pytest.mark.parametrize(
    "tool, arguments, words",
    [
        ("run_command", {}, "command is missing"),
        ("run_command", {"command": ["ls"]}, "command must be a string"),
        ("run_command", {"command": "a\0b"}, "NUL"),
        ("run_command", {"command": "\ud800"}, "not valid Unicode"),
        ("run_command", {"command": "x" * 2_000_000}, "1.5MiB"),
        ("run_command", {"command": "ls", "timeout": 0}, "more than 0"),
        ("run_command", {"command": "ls", "timeout": 601}, "at most 600"),
        ("run_command", {"command": "ls", "timeout": True}, "whole number"),
        ("run_command", {"command": "ls", "self": 1}, "no argument 'self'"),
        ("run_code", {"code": "1", "language": "ruby"}, "python or javascript"),
        ("read_file", {"path": "a", "offset": -1}, "whole number"),
        ("read_file", {"path": "a", "offset": 1 << 64}, "whole number"),
        ("read_file", {"path": "absent.txt"}, "absent.txt"),
        ("read_file", {"path": "/usr"}, "directory"),
        ("read_file", {"path": "/dev/zero"}, "/dev/zero"),
        ("write_file", {"path": "/usr/a", "content": ""}, "/usr"),
        ("list_directory", {"path": "/etc/passwd"}, "directory"),
    ],
)
def test_mistakes_come_back_as_text(tools, tool, arguments, words):
    answer = tools[tool].call(**arguments)
    assert answer.startswith("[error: ")
    assert words in answer
    assert len(answer) < 2000


@pytest.mark.parametrize("timeout", [60, 60.0, "60"])
def test_numbers_may_be_spelled_loosely(tools, timeout):
    assert tools["run_command"].call(command="true", timeout=timeout) == "[exit code 0]"


@pytest.mark.parametrize(
    "options, error",
    [
        ({"timeout": 0}, ValueError),
        ({"timeout": 9, "max_timeout": 8}, ValueError),
        ({"max_output_bytes": 0}, ValueError),
        ({"user": "root"}, TypeError),
    ],
)
def test_bad_options_raise(box, options, error):
    with pytest.raises(error, match=next(iter(options))):
        sandbox_tools(box, **options)


def test_long_output_keeps_its_true_head_and_tail_in_little_memory(box):
    tool = by_name(box, max_output_bytes=1000)["run_command"]
    script = "echo first; yes | head -c 100000000; echo last; echo warning >&2"
    tracemalloc.start()
    try:
        answer = tool.call(command=script)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    head, cut, tail = re.split(MARKER, answer.removesuffix("[stderr]\nwarning\n[exit code 0]"))
    assert head.startswith("first\ny\n")
    assert tail.endswith("y\nlast\n")
    assert len(head + "\n" + tail) + int(cut) == 100_000_011
    assert 900 < len(head + tail) <= 1000
    assert peak < 20_000_000


def test_both_streams_are_cut_between_characters(use, box):
    call = use(box, max_output_bytes=1001)
    code = "import sys\nfor f in sys.stdout, sys.stderr: print('<' + '€😀' * 50000 + '>', file=f)"
    box.files.write("a.py", code)
    for answer in call("run_code", code=code), call("run_command", command="python3 a.py"):
        assert len(re.findall(f"<[€😀]+{MARKER}[€😀]+>", answer)) == 2
        assert len(answer.encode()) < 1100


def test_a_cell_says_when_its_end_was_lost(tools):
    answer = tools["run_code"].call(code="print('x' * 12_000_000)")
    assert answer.endswith("[the end of the output was lost; write this much to a file]")


def test_bytes_that_never_arrived_count_as_cut():
    excerpt = Excerpt(100)
    excerpt.add(b"head")
    excerpt.skip(7)
    excerpt.add(b"tail")
    assert excerpt.text(100) == "head\n[... 7 bytes cut ...]\ntail"


def test_output_that_is_not_text_becomes_text(box, tools):
    script = r"printf 'a\0\377' | tee $(printf 'b\377')"
    assert tools["run_command"].call(command=script) == "a\ufffd\ufffd\n[exit code 0]"
    assert tools["list_directory"].call() == r"'b\udcff' (3 bytes)"
    assert "not a text file" in tools["read_file"].call(path="/bin/sh")


@pytest.mark.parametrize("text", ["é€😀" * 300, "a line\n" * 400], ids=["one line", "lines"])
def test_the_parts_of_a_file_add_up_to_it(box, text):
    box.files.write("big", text)
    read = by_name(box, max_output_bytes=500)["read_file"].call
    parts, offset = [], 0
    ending = r"(.*)\n\[\.\.\. (\d+) bytes cut; read on with offset=(\d+) \.\.\.\]"
    while match := re.fullmatch(ending, part := read(path="big", offset=offset), re.DOTALL):
        parts.append(match[1])
        offset = int(match[3])
        assert offset + int(match[2]) == len(text.encode())
    assert len(parts) == 5
    assert "".join(parts) + part == text
    assert read(path="big", offset=9999) == "[there is nothing at offset 9999]"


def test_a_long_listing_is_cut(box):
    box.run(shell="seq 1000 2500 | xargs touch").check()
    answer = by_name(box, max_output_bytes=200)["list_directory"].call()
    assert re.fullmatch(rf"1000 .*{MARKER}.*2500 \(0 bytes\)", answer, re.DOTALL)


def test_timeouts_come_back_as_text(box):
    hasty = by_name(box, timeout=0.1)
    advice = "give a timeout of up to 600, or do less at a time]"
    answer = hasty["run_command"].call(command="sleep 1000")
    assert answer == f"[timed out after 0.1 s, and was killed; {advice}"
    assert hasty["run_command"].call(command="sleep 0.3", timeout=60) == "[exit code 0]"
    hasty["run_code"].call(code="import time; x = 42", timeout=60)
    answer = hasty["run_code"].call(code="time.sleep(1000)")
    assert answer.endswith(f"[timed out after 0.1 s; variables are kept; {advice}")
    assert hasty["run_code"].call(code="x", timeout=60) == "[result]\n42"


def test_the_interpreter_comes_back_after_a_stuck_cell_and_after_a_crash(box, tools):
    run = tools["run_code"].call
    run(code="import signal, time; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])")
    stubborn = "while True:\n  try: time.sleep(1000)\n  except BaseException: pass"
    assert "would not stop" in by_name(box, timeout=1)["run_code"].call(code=stubborn)
    assert "starts with no variables" in run(code="import os; os._exit(3)")
    assert run(code="6 * 7") == "[result]\n42"


def test_running_out_of_memory_comes_back_as_text(client):
    backend = next(found for found in client.backends() if found.name == "linux")
    if v1.CAPABILITY_OOM_DETECTION not in backend.capabilities and not os.environ.get("CI"):
        pytest.skip("this host gives the daemon no cgroup")
    with client.create(memory_bytes=64 << 20) as box:
        tools, hog = by_name(box), "x = b'x' * (1 << 30)"
        assert "[out of memory: " in tools["run_command"].call(command=f'python3 -c "{hog}"')
        assert "memory" in tools["run_code"].call(code=hog)
        assert tools["run_code"].call(code="1") == "[result]\n1"


def test_denials_come_back_as_text(use, client):
    deny = {"effect": v1.RULE_EFFECT_DENY, "name": "careful"}
    policy = v1.ActionPolicy(
        exec_rules=[v1.ExecRule(commands=["touch *", "python3 *"], **deny)],
        write_rules=[v1.WriteRule(paths=["*.env"], **deny)],
    )
    with client.create(policy=policy) as box:
        call = use(box)
        for answer in (
            call("run_command", command="touch a"),
            call("run_code", code="open('a', 'w')"),
            call("write_file", path="a.env", content=""),
        ):
            assert re.fullmatch(r"\[denied: .*careful.*tell the user\]", answer)
        assert list(box.files.list()) == []


def test_a_denied_approval_comes_back_as_text(client):
    policy = v1.ActionPolicy(exec_default=v1.RULE_EFFECT_ASK)
    with ThreadPoolExecutor() as pool, client.create(policy=policy) as box:
        answer = pool.submit(by_name(box)["run_command"].call, command="true")
        (approval,) = eventually(lambda: list(client.approvals.list(sandbox_id=box.id)))
        client.approvals.deny(approval.id, comment="not today")
        assert re.fullmatch(r"\[denied: .*not today.*", answer.result())


@pytest.fixture
def refused(client, monkeypatch):
    """`refused(box, call)` gives `call` a silent script that fails once its refusal is an event."""
    for kind in "_sync", "_async":
        monkeypatch.setattr(f"sandboxd.{kind}.refusals.REPLAY_SECONDS", 60)
    script = (
        "curl --silent https://other.test; until rm gate 2>/dev/null; do sleep 0.02; done; false"
    )

    def run(box, call):
        with ThreadPoolExecutor(1) as pool, client.events(sandbox=box.id) as events:
            answer = pool.submit(call, script)
            next(step for step in events if step.event.HasField("refusal"))
            box.files.write("gate", "")
            return answer.result()

    return run


def test_a_refused_connection_is_named_although_the_program_is_silent(use, client, refused):
    with client.create(allow=["allowed.test"]) as box:
        call = use(box)
        assert call("run_command", command="false") == "[exit code 1]"
        answer = refused(box, lambda script: call("run_command", command=script))
        assert re.fullmatch(r"\[network policy: .*other\.test.*\]\n\[exit code 1\]", answer)
        assert call("run_command", command="false") == "[exit code 1]"
        cell = "import os; assert not os.system({!r})"
        answer = refused(box, lambda script: call("run_code", code=cell.format(script)))
        assert re.search(r"\[network policy: .*other\.test", answer)


def test_a_token_for_one_sandbox_is_enough(daemon, client, refused):
    with (
        client.create(allow=["allowed.test"]) as box,
        daemon.client(token=client.tokens.create(sandbox=box.id).text) as limited,
    ):
        run = by_name(limited.get(box.id))["run_command"].call
        assert "[network policy: " in refused(box, lambda script: run(command=script))


def test_a_sandbox_without_a_network_says_so(tools):
    answer = tools["run_command"].call(command="curl https://other.test")
    assert "[network policy: this sandbox has no network]" in answer


def test_a_deleted_sandbox_raises(use, box):
    call = use(box)
    box.delete()
    with pytest.raises(errors.SandboxNotFoundError):
        call("run_command", command="true")


def test_a_missing_daemon_and_a_closed_client_raise(mortal, loop_thread):
    with mortal.client(retry_time=0) as client:
        tool = by_name(client.create())["list_directory"]
        mortal.kill()
        with pytest.raises(errors.DaemonUnreachableError):
            tool.call()
        with pytest.raises(errors.DaemonUnreachableError):
            loop_thread.view(tool.acall())
    with pytest.raises(errors.ClosedError):
        loop_thread.view(tool.acall())


def test_a_revoked_token_raises(daemon, client, box):
    token = client.tokens.create(sandbox=box.id)
    with daemon.client(token=token.text) as limited:
        tool = by_name(limited.get(box.id))["run_command"]
        assert tool.call(command="true") == "[exit code 0]"
        client.tokens.revoke(token.info.id)
        with pytest.raises(errors.UnauthenticatedError):
            tool.call(command="true")


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_cancelling_stops_the_command_and_the_cell(kind, box, loop_thread):
    async def cancel(tool, **arguments):
        task = asyncio.create_task(tool.acall(**arguments))
        await asyncio.to_thread(eventually, lambda: box.files.exists(tool.name))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    async def main():
        async with sandboxd.AsyncClient() as client:
            tools = by_name(box if kind == "sync" else await client.get(box.id))
            await cancel(tools["run_command"], command="touch run_command; sleep 1000")
            assert list(box.commands(running_only=True)) == []
            code = "import time; x = 1; open('run_code', 'w'); time.sleep(1000)"
            await cancel(tools["run_code"], code=code)
            assert await tools["run_code"].acall(code="x") == "[result]\n1"

    loop_thread.view(main())


def test_ctrl_c_stops_the_command(box, tools):
    def interrupt():
        eventually(lambda: box.files.exists("begun"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
            pool.submit(interrupt)
            tools["run_command"].call(command="touch begun; sleep 1000")
    finally:
        signal.signal(signal.SIGINT, before)
    assert list(box.commands(running_only=True)) == []


def test_a_background_process_outlives_its_call(tools):
    run = tools["run_command"].call
    run(command="sleep 1000 >/dev/null 2>&1 & echo $! >pid")
    assert run(command="kill -0 $(cat pid)") == "[exit code 0]"


@pytest.mark.parametrize("name", ["langchain", "pydantic_ai", "crewai"])
def test_an_adapter_is_under_100_lines(name):
    source = Path(sandboxd.__file__).parent / "integrations" / f"{name}.py"
    assert len(source.read_text().splitlines()) < 100

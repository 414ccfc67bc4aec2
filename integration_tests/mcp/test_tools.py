"""What the model is shown, and what it cannot ask for."""

import base64
import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

PNG = b"\x89PNG\r\n\x1a\n"
MARKER = re.compile(r"\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n")


def test_a_failed_command_shows_both_streams_and_its_code(host):
    result = host.run("printf out; cat; echo err >&2; exit 3")
    assert result.failed
    assert result.texts == ["out\n[stderr]\nerr\n", "[exit code 3]"]


def test_output_need_not_be_utf8(host):
    assert host.run(r"printf 'a\377\000\303\251\n'").texts[0] == "a\ufffd\0é\n"
    code = r"import os; os.write(1, b'a\xff');"
    assert host.call("run_code", code=code).text == "a\ufffd\n"


def test_long_output_keeps_head_and_tail_in_bounded_memory(serve):
    host = serve("--max-output", "1K")
    size = 200_000_000
    script = (
        f"echo first; head -c {size} /dev/zero | tr '\\0' x; echo last; echo short >&2"
    )
    output = host.run(script, timeout_seconds=150).texts[0]
    head, left_out, tail = MARKER.split(output.removesuffix("[stderr]\nshort\n"))
    assert head.startswith("first\nxx") and tail.endswith("xxlast\n")
    assert len(head + tail) == 1024 - len("short\n")
    assert len(head + tail) + int(left_out) == size + len("first\nlast\n")
    status = Path(f"/proc/{host.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 < size / 2


def test_a_long_cell_keeps_its_tail_and_its_error(serve):
    host = serve("--max-output", "1K")
    result = host.call("run_code", code="print('first', 'é' * 500_000, 'last'); 1 / 0")
    head, _, tail = MARKER.split(result.text)
    assert result.failed
    assert head.startswith("first éé") and "éé last\n[error]\n" in tail
    assert tail.endswith("ZeroDivisionError: division by zero\n")
    assert "\ufffd" not in result.text
    flood = host.call("run_code", code="print('x' * 3_000_000, end='')").text
    head, left_out, tail = MARKER.split(flood)
    assert (len(head) + int(left_out), tail) == (3_000_000, "")


def test_the_operators_timeout_holds(serve):
    host = serve("--timeout", "1s")
    result = host.run("sleep 600")
    assert result.failed
    assert "exit code 124" in result.text and "can be up to 1;" in result.text
    result = host.call("run_code", code="import time; time.sleep(600)")
    assert result.failed and "can be up to 1;" in result.text
    assert "from 1 to 1" in host.run("true", timeout_seconds=2).text


def test_a_call_can_ask_for_a_shorter_timeout(host):
    assert "exit code 124" in host.run("sleep 600", timeout_seconds=1.0).text


def test_refuses_what_the_schema_does_before_making_anything(host, daemon):
    tools = host.request("tools/list")["result"]["tools"]
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools}
    for tool, arguments, wrong in [
        ("run_command", {}, {"command": ""}),
        ("run_command", {}, {"command": ["ls"]}),
        ("run_command", {}, {"command": None}),
        ("run_command", {"command": "id"}, {"user": "root"}),
        ("run_command", {"command": "id"}, {"network": "open"}),
        ("run_command", {"command": "id"}, {"timeout_seconds": 0}),
        ("run_command", {"command": "id"}, {"timeout_seconds": 601}),
        ("run_command", {"command": "id"}, {"timeout_seconds": "5"}),
        ("run_code", {"code": "1"}, {"language": "ruby"}),
        ("run_code", {"code": "1"}, {"reset": 1}),
        ("read_file", {"path": "a"}, {"offset": -1}),
        ("read_file", {"path": "a"}, {"offset": 1e30}),
        ("read_file", {"path": "a"}, {"length": 1.5}),
        ("write_file", {"path": "a"}, {"content": 5}),
        ("list_directory", {}, {"sandbox_id": "other"}),
    ]:
        validator = jsonschema.Draft202012Validator(schemas[tool])
        assert not validator.is_valid(arguments | wrong)
        result = host.call(tool, **arguments, **wrong)
        assert result.failed and f'argument "{next(iter(wrong))}"' in result.text
    assert daemon.sandboxes() == []
    assert not host.call("list_directory", path=None).failed


def test_the_flags_make_the_sandbox(serve, daemon, tmp_path):
    (tmp_path / "given").write_text("copied\n")
    host = serve("-e", "A=set", "-w", "/tmp/in", "--copy", "given", "--name", "mine")
    assert host.run("echo $A $PWD; cat given").texts[0] == "set /tmp/in\ncopied\n"
    (sandbox,) = daemon.sandboxes()
    assert (sandbox["name"], sandbox["backend"]) == ("mine", "linux")
    assert sandbox["network"]["mode"] == "NETWORK_MODE_NONE"


def test_tells_whether_there_may_be_a_network(serve):
    for flags, expected in [
        ([], False),
        (["--network", "none"], False),
        (["--allow", "pypi"], True),
        (["--network", "ask"], True),
        (["--template", "any"], True),
    ]:
        tool = serve(*flags).request("tools/list")["result"]["tools"][0]
        assert tool["annotations"]["openWorldHint"] is expected
        assert ("no network" in tool["description"]) is not expected


def test_a_denial_names_its_rule(serve, tmp_path):
    deny = {"name": "keep-out", "effect": "RULE_EFFECT_DENY"}
    policy = {
        "exec_rules": [{**deny, "commands": ["touch *", "python3 *"]}],
        "write_rules": [{**deny, "paths": ["/workspace/*"]}],
    }
    (tmp_path / "policy.json").write_text(json.dumps({"policy": policy}))
    host = serve("--policy", "policy.json")
    for result in [
        host.run("touch a"),
        host.call("run_code", code="open('a', 'w')"),
        host.call("write_file", path="a", content=""),
    ]:
        assert result.failed
        assert "keep-out" in result.text and "ask the user" in result.text
    assert host.call("list_directory").text == "[the directory is empty]"


def test_file_errors_name_the_path(host):
    host.run("mkfifo pipe; mkdir folder")
    for tool, arguments in [
        ("read_file", {"path": "folder"}),
        ("read_file", {"path": "pipe"}),
        ("list_directory", {"path": "missing"}),
        ("write_file", {"path": "/usr/new", "content": ""}),
    ]:
        result = host.call(tool, **arguments)
        assert result.failed and arguments["path"] in result.text
    assert host.call("read_file", path="a\0b").failed


def test_a_big_file_is_read_in_whole_characters(serve):
    host = serve("--max-output", "1K")
    content = "\ufeff" + "aé€😀\r\n" * 500
    assert not host.call("write_file", path="$(a) 'b'", content=content).failed
    parts, offset = [], 0
    while True:
        part, *notes = host.call("read_file", path="$(a) 'b'", offset=offset).texts
        parts.append(part)
        if not notes:
            break
        rest, offset = map(int, re.findall(r"\d+", notes[0]))
        assert offset + rest == len(content.encode())
    assert "".join(parts) == content and len(parts) == 6
    assert host.call("read_file", path="$(a) 'b'", offset=3, length=3).texts[0] == "aé"
    assert "past the end" in host.call("read_file", path="$(a) 'b'", offset=9999).text


def test_writes_more_than_one_message_of_the_api(host):
    assert not host.call("write_file", path="big", content="x" * (10 << 20)).failed
    assert host.run("wc -c <big").texts[0] == f"{10 << 20}\n"


def test_reads_empty_binary_and_image_files(host):
    host.run(
        r"""touch empty; printf 'a\377' >binary; echo GIF89a is a format >text
        printf '\211PNG\r\n\032\n' | tee small >big; truncate -s 100K small; truncate -s 4M big"""
    )
    assert host.call("read_file", path="empty").text == "[the file is empty]"
    text, note = host.call("read_file", path="binary").texts
    assert text == "a\ufffd" and "not UTF-8" in note
    assert host.call("read_file", path="text").text == "GIF89a is a format\n"
    (image,) = host.call("read_file", path="small").images
    assert base64.b64decode(image["data"]) == PNG.ljust(100 << 10, b"\0")
    big = host.call("read_file", path="big")
    assert big.failed and "smaller copy" in big.text


def test_lists_every_kind_of_entry(host):
    host.run(r"""mkdir d; ln -s d l; mkfifo p; echo >"$(printf 'x\ny\377')" """)
    listing = host.call("list_directory").text
    assert listing == "d/\nl -> d\np (special file)\nx\\x0ay\\xff (1 bytes)\n"


def test_a_long_listing_keeps_head_and_tail(host):
    host.run("seq 10000 15100 | xargs touch", timeout_seconds=150)
    head, _, tail = MARKER.split(host.call("list_directory").text)
    assert head.startswith("10000 ") and tail.endswith("15100 (0 bytes)\n")


def test_counts_the_images_that_it_cannot_show(host):
    code = f"""
display({{'image/png': b'no image'}}, raw=True)
display({{'image/svg+xml': '<svg/>'}}, raw=True)
display({{'image/png': {PNG!r} + bytes(3 << 20)}}, raw=True)
for _ in range(17): display({{'image/png': {PNG!r}}}, raw=True)
display({{'text/html': '<b>only form</b>'}}, raw=True)
"""
    result = host.call("run_code", code=code)
    assert len(result.images) == 16
    assert "images left out: 4;" in result.text and "<b>only form</b>" in result.text


def test_an_interpreter_that_ends_starts_afresh(host):
    result = host.call("run_code", code="import os; os._exit(9)")
    assert result.failed and "variables are lost" in result.text
    assert host.call("run_code", code="'os' in dir()").text == "[result]\nFalse\n"


def test_reset_ends_a_cell_that_will_not_stop(host, wait_until):
    code = """
import time
while True:
    try: time.sleep(600)
    except KeyboardInterrupt: pass
"""

    def is_stuck():
        """It is not if its timeout passes before it reaches the loop."""
        result = host.call("run_code", code=code, timeout_seconds=1)
        return result.failed and "would not stop" in result.text

    wait_until(is_stuck)
    blocked = host.call("run_code", code="1")
    assert blocked.failed and "reset" in blocked.text
    fresh = host.call("run_code", code="'time' in dir()", reset=True)
    assert fresh.text == "[result]\nFalse\n"


@pytest.mark.skipif(
    not os.getenv("SANDBOXD_TEST_SLOW"), reason="needs SANDBOXD_TEST_SLOW"
)
def test_a_listing_is_bounded(host):
    # Links are made faster than files. Some file systems allow a file only 65,000 of them.
    link = "import os; [os.link(str(i % 2), str(i)) for i in range(2, 100_000)]"
    assert not host.run(f"mkdir d; cd d; touch 0 1; python3 -c '{link}'").failed
    listing = host.call("list_directory", path="d")
    assert "99999" in listing.text and "more entries follow" not in listing.text
    host.run("touch d/extra")
    assert "more entries follow" in host.call("list_directory", path="d").text

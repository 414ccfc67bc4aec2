"""Commands and cells."""

import hashlib

from real_daemon import eventually
from rig import outcome
from sandboxd import v1
from table import case, refuses

from .sizes import of_size

# What the daemon adds for each string, as the kernel does.
STRING_BYTES = 9


@refuses("One argument", "too long")
def _(rig, size):
    assert rig.run(rig.create(), argv=["printf", "%s", "x" * size]) == b"x" * size


@refuses("One variable, with its name and `=`", "must be under")
def _(rig, size):
    value = "x" * (size - len("A="))
    printed = rig.run(rig.create(), argv=["printenv", "A"], environment={"A": value})
    assert printed.decode() == value + "\n"


@case("A script, the arguments and the variables together, each counting 9 bytes more")
def _(rig, row):
    box = rig.create()
    # The pieces part within quotes, escapes and characters.
    lines = ("'$1' \"日本語\" `x` \\\n" * (row.value // 26)).encode()

    def write_file(shell, total):
        room = total - sum(map(len, shell)) - STRING_BYTES * (len(shell) + 1)
        head, tail = b"md5sum <<'END'\n", b'\nEND\necho "$0 $#"'
        script = of_size(room, lambda padding: head + lines + padding.encode() + tail)
        digest = hashlib.md5(script[len(head) : -len(tail) + 1]).hexdigest()
        is_default = shell[0] == "/bin/sh"
        command = {"shell": script} if is_default else {"argv": [*shell, script]}
        assert rig.run(box, **command).decode() == f"{digest}  -\n{shell[0]} 0\n"

    for shell in (["/bin/sh", "-c"], ["bash", "--noprofile", "-ec"]):
        write_file(shell, row.value)
        with row.refusal("through stdin or a file"):
            write_file(shell, row.value + 1)


@refuses("Arguments and variables", "strings in all")
def _(rig, count):
    words = ["a"] * (count - 1)
    assert rig.run(rig.create(), argv=["echo", *words]).split() == [b"a"] * len(words)


@case("Commands running in one sandbox")
def _(rig, row):
    box = rig.create(resources={"max_processes": 2 * row.value})
    start = {"sandbox_id": box, "command": {"argv": ["sleep", "600"]}, "detach": True}
    rig.call_many("Start", [start] * row.value)
    with row.refusal(row.key):
        rig.call("Start", **start)


def zeros(size):
    return {"argv": ["head", "-c", str(size), "/dev/zero"]}


def assert_keeps(rig, size, **options):
    box = rig.create()
    for extra in (0, 1):
        done = rig.call("Run", sandbox_id=box, command=zeros(size + extra), **options)
        assert (len(done.stdout), done.stdout_dropped_bytes) == (size, extra)


case("Output that `Run` returns by default")(
    lambda rig, row: assert_keeps(rig, row.value)
)


@refuses("The `max_output_bytes` of `Run`", "max_output_bytes")
def _(rig, size):
    assert_keeps(rig, size, max_output_bytes=size)


def run_unread(rig, box, size):
    (started,) = rig.call("Start", sandbox_id=box, command=zeros(size), detach=True)
    found = {"sandbox_id": box, "exec_id": started.event.started.id}
    rig.call("Wait", **found)
    return found


def dropped_from(rig, command):
    return sum(
        each.event.output.dropped_bytes for each in rig.call("Attach", **command)
    )


@case("Output of each stream that is kept with no reader")
def _(rig, row):
    box = rig.create()
    for extra in (0, 1):
        assert dropped_from(rig, run_unread(rig, box, row.value + extra)) == extra


@case("Output that a sandbox keeps of all its commands")
def _(rig, row):
    box, size = rig.create(), row.value // 32
    commands = [run_unread(rig, box, size) for _ in range(32)]
    assert dropped_from(rig, commands[0]) == 0
    run_unread(rig, box, 1)
    # The first has had a reader, whose place is kept for a while.
    assert [dropped_from(rig, commands[age]) for age in (1, -1)] == [size, 0]


@case("That output, with the last 8 MiB that each reader took")
def _(rig, row):
    def run_read(size):
        started, *_ = rig.call("Start", sandbox_id=box, command=zeros(size))
        return {"sandbox_id": box, "exec_id": started.event.started.id}

    box, size = rig.create(), 8 << 20
    commands = [run_read(size) for _ in range(row.value // size)]
    assert dropped_from(rig, commands[0]) == 0
    run_read(1)
    assert [dropped_from(rig, commands[age]) for age in (1, -1)] == [size, 0]


@refuses("Rows or columns of a terminal", "terminal")
def _(rig, side):
    printed = rig.run(
        rig.create(), shell="stty size", terminal={"rows": side, "columns": side}
    )
    assert printed.split() == [b"%d" % side] * 2


@refuses("Terminals in a `linux` sandbox", "OSError")
def _(rig, count):
    rig.run(
        rig.create(),
        argv=["python3", "-c", f"import os; [os.openpty() for _ in range({count})]"],
    )


def run_cell(rig, box, source, **options):
    return rig.call("RunCell", sandbox_id=box, code={"source": source, **options})


@refuses("A cell's source", "source")
def _(rig, size):
    source = of_size(size, lambda padding: f"#{padding}\n6 * 7")
    assert run_cell(rig, rig.create(), source).results[0].text == "42"


def assert_cell_keeps(rig, size, **options):
    box, seventh = rig.create(), size // 7
    # A figure of nearly all the rest. Each form costs a little more than its data.
    figure = size - 2 * seventh - 1024
    for extra in (0, 1):
        source = f"""import sys
sys.stdout.write('o' * {seventh + extra}); sys.stderr.write('e' * {seventh + extra})
display({{'text/html': 'h' * {figure + 1024 * extra}}}, raw=True)"""
        done = run_cell(rig, box, source, **options)
        assert (len(done.stdout), len(done.stderr)) == (seventh, seventh)
        assert (done.cell.stdout_dropped_bytes, done.cell.stderr_dropped_bytes) == (
            extra,
            extra,
        )
        kept = sum(len(result.data.get("text/html", b"")) for result in done.results)
        assert (kept, done.cell.results_dropped_bytes > 0) == (
            (0, True) if extra else (figure, False)
        )


@case("A cell's output by default: a seventh for each stream, and the rest for results")
def _(rig, row):
    assert_cell_keeps(rig, row.value)


@refuses("The `max_output_bytes` of a cell", "max_output_bytes")
def _(rig, size):
    assert_cell_keeps(rig, size, max_output_bytes=size)


@case("The name, message or traceback of a cell's error")
def _(rig, row):
    box = rig.create()
    for size in (row.value, row.value + 1):
        error = run_cell(rig, box, f"raise ValueError('m' * {size})").cell.error
        assert error.message == "m" * row.value


@case("Contexts of a sandbox, besides the default ones")
def _(rig, row):
    box = rig.create()
    for _ in range(row.value):
        rig.call("CreateContext", sandbox_id=box)
    with row.refusal("contexts"):
        rig.call("CreateContext", sandbox_id=box)


@case("Cells that wait for one context")
def _(rig, row):
    box = rig.create()

    def begin(source):
        return rig.begin("RunCell", sandbox_id=box, code={"source": source})

    rig.sh(box, "mkfifo gate")
    first = begin("open('begun', 'w'); open('gate').read()")
    rig.sh(box, "until [ -e begun ]; do sleep 0.01; done")
    waiting = [begin("1") for _ in range(row.value + 1)]
    (refused,) = eventually(lambda: [call for call in waiting if call.done()])
    with row.refusal("already wait"):
        outcome(refused)
    rig.sh(box, "echo >gate")
    waiting.remove(refused)
    assert {outcome(call).cell.outcome for call in [first, *waiting]} == {
        v1.CELL_OUTCOME_SUCCEEDED
    }


@case("Cells of a context whose `request_id` is remembered")
def _(rig, row):
    box = rig.create()

    def number_of(name):
        return rig.call(
            "RunCell", sandbox_id=box, code={"source": "1"}, request_id=name
        ).cell.number

    first = number_of("first")
    for index in range(1, row.value):
        number_of(str(index))
    assert number_of("first") == first
    number_of("extra")
    assert number_of("first") == first + row.value + 1


@case("Finished commands that a sandbox remembers")
def _(rig, row):
    true = {"sandbox_id": rig.create(), "command": {"argv": ["true"]}}
    oldest = {
        "sandbox_id": true["sandbox_id"],
        "exec_id": rig.call("Run", **true).exec.id,
    }
    rig.call_many("Run", [true] * (row.value - 1))
    rig.call("Wait", **oldest)
    rig.call("Run", **true)
    with row.refusal("EXEC_NOT_FOUND"):
        rig.call("Wait", **oldest)


@case("Writes of input that wait for one command to read")
def _(rig, row):
    box = rig.create()
    script = "until [ -e go ]; do sleep 0.02; done; cat >/dev/null"
    command = {"shell": script, "open_stdin": True}
    rig.call("Start", sandbox_id=box, command=command, detach=True)
    (started,) = rig.call("ListExecs", sandbox_id=box).execs
    found = {"sandbox_id": box, "exec_id": started.id}
    rig.call("WriteStdin", **found, data=bytes(2 << 20))  # More than it takes unread.
    writes = [rig.begin("WriteStdin", **found, data=b"x") for _ in range(row.value + 1)]
    (refused,) = eventually(lambda: [call for call in writes if call.done()])
    with row.refusal("already wait"):
        outcome(refused)
    writes.remove(refused)
    rig.sh(box, "touch go")
    assert len({outcome(call).stdin_bytes for call in writes}) == row.value

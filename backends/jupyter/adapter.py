"""Hands a Python context's cells to E2B's interpreter server, or to Blaxel's, which is like it.

That server runs Jupyter kernels as root, outside the guest's tree of processes. So this file runs
in three processes: `connect` in sandboxd's kernel, `move_in` in the Jupyter kernel, and `keep_watch`
in a process that ends the second with the first. It needs only the standard library.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

PORT = 0  # The daemon adds a line that sets it.

# Both of a start's requests fit into the minute for which the daemon waits.
START_SECONDS = 20
SET_DUMPABLE, SET_CHILD_SUBREAPER = 4, 36
UNBUFFERED = 2
PIDFD_OPEN = 434

# The server's names for forms. It leaves the rest in `extra`, by MIME type.
MIME_TYPES = {
    "png": "image/png",
    "jpeg": "image/jpeg",
    "svg": "image/svg+xml",
    "html": "text/html",
    "markdown": "text/markdown",
    "latex": "text/latex",
    "json": "application/json",
    "pdf": "application/pdf",
    "javascript": "application/javascript",
    "data": "application/x.data+json",
    "chart": "application/x.chart+json",
    "text": "text/plain",
}
# Errors that the server makes up when it has lost its kernel.
LOSSES = {"ContextRestarting", "UnexpectedEndOfExecution", "WebSocketError"}


@contextlib.contextmanager
def ask(
    method: str, path: str, body: object = None, seconds: float | None = START_SECONDS
) -> Iterator[IO[bytes]]:
    import http.client

    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", PORT, timeout=seconds)
    ) as connection:
        data = None if body is None else json.dumps(body)
        connection.request(method, path, data, {"Content-Type": "application/json"})
        with connection.getresponse() as reply:
            if reply.status != 200:
                raise ConnectionError(f"the server answered {path} with {reply.status}")
            yield reply


def execute(context: str, code: str, seconds: float | None) -> Iterator[dict[str, Any]]:
    with ask(
        "POST", "/execute", {"context_id": context, "code": code}, seconds
    ) as reply:
        for line in reply:
            event = json.loads(line)
            if event["type"] == "end_of_execution":
                return
            if (
                event["type"] == "error"
                and event["name"] in LOSSES
                and not event["traceback"]
            ):
                break
            yield event
    raise ConnectionError("the server has lost the cell")


def delete(context: str) -> None:
    """The server fails for as long as it is restarting the kernel."""
    for pause in (0, 0.5, 1, 2, 4):
        time.sleep(pause)
        with contextlib.suppress(Exception), ask("DELETE", f"/contexts/{context}"):
            return


def call_c(name: str, *arguments: object) -> int:
    """Some builds of Python lack their own wrappers."""
    import ctypes

    words = [ctypes.c_long(it) if isinstance(it, int) else it for it in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name} failed")
    return result


def handle_of(pid: int) -> int:
    """A descriptor that can be read once the process has ended."""
    return call_c("syscall", PIDFD_OPEN, pid, 0)


def stat_of(pid: int | str) -> list[bytes]:
    """The fields from the state on."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


# In sandboxd's kernel.


def root_listens() -> bool:
    """Any other user could be listening in order to read the cells of another."""
    owners = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as lines:
            for fields in map(str.split, lines):
                if fields[1].endswith(f":{PORT:04X}") and fields[3] == "0A":
                    owners.add(fields[7])
    return owners == {"0"}


def connect(source: str) -> Context | None:
    """`source` is this file's. Whatever goes wrong here, no cell has run yet."""
    if not root_listens():
        return None
    context = None
    try:
        # The server would paste another directory into code.
        with ask("POST", "/contexts", {"language": "python", "cwd": "/"}) as reply:
            context = json.load(reply)["id"]
        return Context(context, take_over(context, source))
    except Exception:  # noqa: BLE001
        if context:
            delete(context)
        return None


def take_over(context: str, source: str) -> int:
    """Returns the Jupyter kernel's pid. A cell would put the variables into IPython's history."""
    mask = os.umask(0)
    os.umask(mask)
    with open(call_c("memfd_create", b"sandboxd", 0), "w+", encoding="utf-8") as letter:
        path = f"/proc/{os.getpid()}/fd/{letter.fileno()}"
        host = {
            "pid": os.getpid(),
            "ids": (os.getuid(), os.getgid(), os.getgroups()),
            "mask": mask,
            "directory": os.getcwd(),
            "variables": dict(os.environ),
            "prefix": sys.prefix,
            "path": ["", *sys.path],
        }
        letter.write(f"{source}\nmove_in({context!r}, {source!r}, {path!r}, {host!r})")
        letter.flush()
        for _ in execute(
            context, f"exec(open({path!r}, 'rb').read(), {{}})", START_SECONDS
        ):
            pass
        letter.seek(0)
        return int(letter.read())


class Context:
    """This process ends as the Jupyter kernel does, which the server would restart as root."""

    def __init__(self, context: str, pid: int) -> None:
        self._context = context
        self._pid = pid
        self._running = False
        self._handle = handle_of(pid)
        threading.Thread(
            target=self._end_with_kernel, args=(None,), daemon=True
        ).start()

    def run(
        self, code: str, interrupted: Callable[[], bool]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        last = {}
        try:
            for event in execute(self._context, code, None):
                kind = event["type"]
                if kind == "number_of_executions":
                    self._running = True
                    if interrupted():
                        self.interrupt()
                elif kind in ("stdout", "stderr"):
                    getattr(sys, kind).buffer.write(
                        event["text"].encode(errors="replace")
                    )
                elif kind == "error":
                    parts = {
                        "name": "name",
                        "message": "value",
                        "traceback": "traceback",
                    }
                    last["error"] = {
                        ours: event.get(theirs, "") for ours, theirs in parts.items()
                    }
                elif kind == "result":
                    forms = event.get("extra") or {}
                    forms.update(
                        {
                            MIME_TYPES[name]: event[name]
                            for name in MIME_TYPES
                            if name in event
                        }
                    )
                    if event.get("is_main_result"):
                        last["value"] = forms
                    else:
                        yield "display", forms
        except Exception:  # noqa: BLE001
            self._end_with_kernel(1)
        self._running = False
        yield from last.items()

    def interrupt(self) -> None:
        """The server can only interrupt a cell whose client has left, and its output is then lost."""
        if self._running:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGINT)
            with contextlib.suppress(RuntimeError):  # The limit of threads.
                threading.Thread(target=self._nudge, daemon=True).start()

    def _nudge(self) -> None:
        """Python sleeps through a signal that comes just before it waits, until the next one."""
        for pause in (0.05, 0.2, 1, 2):
            time.sleep(pause)
            if self._running:
                with contextlib.suppress(OSError):
                    os.kill(self._pid, signal.SIGURG)

    def _end_with_kernel(self, seconds: float | None) -> None:
        """Ends by SIGHUP if the kernel runs on, or if the server has already taken its status."""
        status = int(signal.SIGHUP)
        if select.select([self._handle], [], [], seconds)[0]:
            with contextlib.suppress(OSError):
                status = int(stat_of(self._pid)[49])
        if os.WIFSIGNALED(status):
            # Python's own function works only in the main thread.
            with contextlib.suppress(OSError):
                call_c("signal", os.WTERMSIG(status), None)
            signal.raise_signal(os.WTERMSIG(status))
        os._exit(os.WEXITSTATUS(status))


# In the Jupyter kernel.


def move_in(context: str, source: str, answer_path: str, host: dict[str, Any]) -> None:
    """Makes this process what `host` is. It answers with its pid only if all has gone well."""
    import subprocess
    import tempfile

    variables = host["variables"]
    read_at_start = [name for name in variables if name.startswith(("PYTHON", "LD_"))]
    if sys.prefix != host["prefix"] or any(
        os.environ.get(name) != variables[name] for name in read_at_start
    ):
        return
    with open(answer_path, "w") as answer:
        watcher = f"{source}\nkeep_watch({context!r}, {host['pid']}, {os.getpid()})"
        nothing = subprocess.DEVNULL
        subprocess.run(
            [sys.executable, "-IS", "-"],
            input=watcher.encode(),
            stdout=nothing,
            stderr=nothing,
            start_new_session=True,
            check=True,
        )
        take_streams(host["pid"])
        user, group, groups = host["ids"]
        os.setgroups(groups)
        os.setresgid(group, group, group)
        os.setresuid(user, user, user)
        for option in (SET_DUMPABLE, SET_CHILD_SUBREAPER):
            call_c("prctl", option, 1)
        os.umask(host["mask"])
        os.chdir(host["directory"])
        plots = os.environ.get("MPLBACKEND", "inline")
        os.environ.clear()
        os.environ.update({"MPLBACKEND": plots, **variables})
        tempfile.tempdir = None
        sys.path[:] = host["path"]
        shell = sys.modules["IPython"].get_ipython()
        for adjust in (
            adjust_running,
            adjust_interrupts,
            adjust_results,
            adjust_errors,
        ):
            adjust(shell)
        answer.write(str(os.getpid()))


def take_streams(pid: int) -> None:
    """The server would turn output into text, and queue any amount of it."""
    import ctypes
    import io

    libc = ctypes.CDLL(None)
    libc.setvbuf(
        ctypes.c_void_p.in_dll(libc, "stdout"), None, UNBUFFERED, ctypes.c_size_t(0)
    )
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    for number, name in ((1, "stdout"), (2, "stderr")):
        with open(f"/proc/{pid}/fd/{number}", "wb") as stream:
            os.dup2(stream.fileno(), number)
        errors = "backslashreplace" if name == "stderr" else "surrogateescape"
        raw = io.FileIO(number, "w", closefd=False)
        setattr(sys, name, io.TextIOWrapper(raw, "utf-8", errors, write_through=True))


def adjust_running(shell: Any) -> None:
    """These four have IPython do what CodeService promises of every context."""
    import asyncio

    pid, run_cell, own_loop = os.getpid(), shell.run_cell, asyncio.new_event_loop()

    def run_outside_loop(code: str, cell_id: object = None, **options: Any) -> Any:
        """A cell could not call asyncio.run within the kernel's loop."""
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        asyncio.set_event_loop(own_loop)
        try:
            return run_cell(code, cell_id=cell_id, **options)
        finally:
            if os.getpid() != pid:
                os._exit(0)  # A fork must not go on as a second kernel.
            asyncio._set_running_loop(loop)
            asyncio.set_event_loop(loop)

    def run_awaiting(cell: Any) -> object:
        task = own_loop.create_task(cell)
        with contextlib.suppress(KeyboardInterrupt):
            own_loop.run_until_complete(task)
        task.cancel()
        return own_loop.run_until_complete(task)

    def count_from_one(_result: object) -> None:
        shell.events.unregister("post_run_cell", count_from_one)
        shell.execution_count = 1

    shell.run_cell, shell.loop_runner = run_outside_loop, run_awaiting
    shell.events.register("post_run_cell", count_from_one)
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    shell.kernel._forward_input = lambda *_: None
    # The server waits for ever for a cell that is dropped because the one before has just failed.
    shell.kernel._abort_queues = lambda *_: None
    # The history is a file of root's, and would keep all output in memory.
    shell.history_manager.enabled = False
    shell._tee = lambda channel: contextlib.nullcontext()


def adjust_interrupts(shell: Any) -> None:
    """One that strikes the kernel's own code can leave the cell without an end."""
    run_code = shell.run_code
    state = {"asked": False, "depth": 0}

    def on_interrupt(_number: int, _frame: object) -> None:
        state["asked"] = not state["depth"]
        if state["depth"]:
            raise KeyboardInterrupt

    def before_request() -> None:
        state.update(asked=False, depth=0)
        signal.signal(signal.SIGINT, on_interrupt)
        signal.signal(signal.SIGURG, lambda *_: None)

    async def run_interruptibly(*arguments: object, **options: object) -> object:
        try:
            state["depth"] += 1
            if state["asked"]:
                raise KeyboardInterrupt
            return await run_code(*arguments, **options)
        finally:
            state["depth"] -= 1

    shell.kernel.pre_handler_hook, shell.run_code = before_request, run_interruptibly


def adjust_results(shell: Any) -> None:
    pid = os.getpid()

    def quoting(send: Callable[..., None]) -> Callable[..., None]:
        def send_quoted(data: dict[str, Any], *rest: object, **options: object) -> None:
            if "text/plain" in data:  # The server takes one pair of quotes off.
                data = {**data, "text/plain": f"'{data['text/plain']}'"}
            if os.getpid() == pid:
                send(data, *rest, **options)

        return send_quoted

    shell.display_pub.publish = quoting(shell.display_pub.publish)
    shell.displayhook.write_format_data = quoting(shell.displayhook.write_format_data)
    shell.display_formatter.formatters["text/plain"].pprint = False


def adjust_errors(shell: Any) -> None:
    import traceback
    import warnings

    send = shell._showtraceback

    def send_plainly(kind: object, error: BaseException, _report: object) -> None:
        frames = error.__traceback__
        is_of_a_form = (
            frames
            and frames.tb_frame.f_globals.get("__name__") == "IPython.core.formatters"
        )
        while frames and not frames.tb_frame.f_code.co_filename.startswith("<cell "):
            frames = frames.tb_next
        report = traceback.TracebackException(type(error), error, frames)
        report.stack[:] = [each for each in report.stack if each.name != "on_interrupt"]
        lines = list(report.format())
        if is_of_a_form:
            sys.stderr.writelines(lines)
        else:
            send(kind, error, lines)

    warnings.filterwarnings("ignore", "To exit: use")
    shell._showtraceback = send_plainly
    shell.compile.get_code_name = lambda raw, transformed, number: f"<cell {number}>"
    shell.InteractiveTB.set_mode("Minimal")  # Its report is not used.
    # The server can miss an error that has no traceback.
    shell.show_usage_error = lambda error: send_plainly(type(error), error, None)


# In the watcher, which stays root.


def keep_watch(context: str, host_pid: int, kernel_pid: int) -> None:
    host, kernel = handle_of(host_pid), handle_of(kernel_pid)
    if os.fork():
        return  # So it is no child of the kernel's.
    if kernel in select.select([host, kernel], [], [])[0]:
        select.select([host], [], [], 2)  # The host reads its status first.
    else:
        with contextlib.suppress(ProcessLookupError):
            os.kill(kernel_pid, signal.SIGSTOP)
            kill_children(kernel_pid)
            os.kill(kernel_pid, signal.SIGKILL)
    delete(context)


def kill_children(parent: int) -> None:
    """It is a subreaper, so each round makes children of their children."""
    for _ in range(1000):
        living = False
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                state, its_parent = stat_of(pid)[:2]
                if int(its_parent) == parent and state != b"Z":
                    living = True
                    os.kill(int(pid), signal.SIGKILL)
        if not living:
            return
        time.sleep(0.005)

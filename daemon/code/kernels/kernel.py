"""Runs the cells of one Python context. docs/code.md has the protocol.

It must work on Python 3.8 and later, with the standard library alone.
"""

# ruff: noqa: BLE001 - cells may raise anything, and the kernel must outlive it.

from __future__ import annotations
import __future__

import ast
import binascii
import builtins
import collections
import contextlib
import importlib.util
import io
import json
import linecache
import os
import select
import signal
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import asyncio
    from importlib.machinery import ModuleSpec

PROTOCOL = "1"
# A whole frame stays within PIPE_BUF, so no other writer's bytes can land inside it.
MAX_PAYLOAD = 4000
REMEMBERED_CELLS = 1024
OWN_FILE = sys._getframe().f_code.co_filename
CO_COROUTINE = 0x80

REPR_METHODS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
    "_repr_pdf_": "application/pdf",
}
BINARY_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}


class Wire:
    """Requests in and frames out, on descriptors that cells and their children do not get."""

    def __init__(self) -> None:
        self.requests = os.fdopen(os.dup(0), "rb")
        self._stdout, self._stderr = os.dup(1), os.dup(2)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._marker = b""
        self._lock = threading.RLock()

    def begin(self, tag: str) -> None:
        with self._lock:
            self._marker = b"\0sandboxd:" + tag.encode()
            self._mark(b"B")

    def end(self) -> None:
        with self._lock:
            self._mark(b"E")
            self._marker = b""

    def record(self, kind: str, fields: dict[str, str | bytes]) -> None:
        with self._lock:
            if not self._marker:
                return
            self._frame(self._stdout, b"R", kind.encode())
            for name, value in fields.items():
                self._frame(self._stdout, b"F", to_bytes(name)[:MAX_PAYLOAD])
                data = to_bytes(value)
                for start in range(0, len(data), MAX_PAYLOAD):
                    self._frame(self._stdout, b"D", data[start : start + MAX_PAYLOAD])
            self._frame(self._stdout, b"C")

    def _mark(self, kind: bytes) -> None:
        self._frame(self._stderr, kind)
        self._frame(self._stdout, kind)

    def _frame(self, fd: int, kind: bytes, payload: bytes = b"") -> None:
        while True:
            try:
                os.write(
                    fd, b"%b%b%04x%b" % (self._marker, kind, len(payload), payload)
                )
                return
            except BlockingIOError:  # A child has made the shared pipe non-blocking.
                select.select([], [fd], [])


def to_bytes(value: str | bytes) -> bytes:
    return (
        value.encode("utf-8", "backslashreplace") if isinstance(value, str) else value
    )


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            if stream is not None:
                stream.flush()


def encode(mime_type: str, data: object) -> bytes:
    """Follows Jupyter, where binary data may be base64 and JSON may be any value."""
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    if not isinstance(data, str):
        return json.dumps(data).encode()
    return binascii.a2b_base64(data) if mime_type in BINARY_TYPES else to_bytes(data)


def is_figure(value: object) -> bool:
    return isinstance(
        value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())
    )


def render_figure(figure: Any) -> bytes:
    """Also closes it, so that it is shown once."""
    try:
        image = io.BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")
        return image.getvalue()
    finally:
        if "matplotlib.pyplot" in sys.modules:
            sys.modules["matplotlib.pyplot"].close(figure)


def represent(value: object) -> dict[str, str | bytes]:
    """Every form of `value` by MIME type. The text is last, since only that can be cut short."""
    forms: dict[str, str | bytes] = {}
    if is_figure(value):
        forms["image/png"] = render_figure(value)
    for method in ("_repr_mimebundle_", *REPR_METHODS):
        # Asking the type leaves out classes, and objects that claim to have every attribute.
        if (
            not callable(getattr(type(value), method, None))
            or REPR_METHODS.get(method) in forms
        ):
            continue
        try:
            single = method in REPR_METHODS
            arguments = {} if single else {"include": None, "exclude": None}
            data = getattr(value, method)(**arguments)
            if isinstance(data, tuple):  # With metadata.
                data = data[0]
            if data is not None:
                bundle = {REPR_METHODS[method]: data} if single else data
                forms.update(
                    {str(name): encode(name, form) for name, form in bundle.items()}
                )
        except NotImplementedError:
            pass
        except Exception as error:
            print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
    forms["text/plain"] = forms.pop("text/plain", "") or repr(value)
    return forms


def describe_error(error: BaseException) -> dict[str, str | bytes]:
    report = traceback.TracebackException.from_exception(error)
    # What precedes the cell's first frame only ran it.
    while report.stack and not report.stack[0].filename.startswith("<cell "):
        del report.stack[0]
    pending = [report]
    while pending:
        each = pending.pop()
        each.stack[:] = [frame for frame in each.stack if frame.filename != OWN_FILE]
        linked = [
            each.__cause__,
            each.__context__,
            *(getattr(each, "exceptions", None) or ()),
        ]
        pending += [other for other in linked if other is not None]
    try:
        message = str(error)
    except Exception:
        message = "<str() failed>"
    return {
        "name": type(error).__name__,
        "message": message,
        "traceback": "".join(report.format()),
    }


class PyplotHook:
    """An import hook that makes `show` return the figures, whichever backend is chosen."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._searching = False

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        if name != "matplotlib.pyplot" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_patch(module: types.ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    self._patch(module)

            loader.exec_module = execute_and_patch
        return spec

    def _patch(self, pyplot: Any) -> None:
        pyplot.show = lambda *args, **kwargs: self._kernel.show_figures()
        pyplot.Figure.show = lambda figure, *args, **kwargs: self._kernel.display(
            figure
        )


class Interpreter(Protocol):
    """One of the backend's own, which runs the cells in place of this process."""

    def run(
        self, code: str, interrupted: Callable[[], bool]
    ) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields the cell's records, with their fields as Jupyter has them."""

    def interrupt(self) -> None:
        """Is called from a signal handler, also between cells."""


def connect_adapter(source: str) -> Interpreter | None:
    if not source:
        return None
    names: dict[str, Any] = {}
    exec(compile(source, "<sandboxd-adapter>", "exec"), names)  # noqa: S102
    interpreter: Interpreter | None = names["connect"](source)
    return interpreter


class Kernel:
    def __init__(self) -> None:
        self._wire = Wire()
        self._pid = os.getpid()
        self._main = types.ModuleType("__main__")
        self._cells: collections.deque[str] = collections.deque(maxlen=REMEMBERED_CELLS)
        self._count = 0
        self._flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._loop: asyncio.AbstractEventLoop | None = None
        self._interruptible = False
        self._interrupted = False
        self._other = connect_adapter(os.environ.pop("SANDBOXD_KERNEL_ADAPTER", ""))

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self._on_interrupt)
        os.environ.setdefault("MPLBACKEND", "Agg")
        vars(builtins)["display"] = self.display
        vars(self._main)["__builtins__"] = builtins
        sys.modules["__main__"] = self._main
        sys.meta_path.insert(0, PyplotHook(self))
        sys.path.insert(0, "")
        sys.argv = [""]
        decode = json.JSONDecoder().decode
        for line in self._wire.requests:
            request = decode(line.decode())
            if request["type"] == "hello":
                self._greet(request["tag"])
            elif request["type"] == "run":
                self._run(request)

    def display(self, *values: object, raw: bool = False) -> None:
        """Adds each value to the cell's results. With `raw`, each is a dict by MIME type."""
        for value in values:
            if os.getpid() != self._pid:
                print(repr(value))
            elif not raw:
                self._wire.record("display", represent(value))
            elif isinstance(value, dict):
                forms = {str(name): encode(name, form) for name, form in value.items()}
                self._wire.record("display", dict(forms))
            else:
                raise TypeError("with raw=True, display() takes dicts by MIME type")

    def show_figures(self, but: object = None) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        for number in pyplot.get_fignums():
            figure = pyplot.figure(number)
            # A blank figure has one child, its background.
            if figure is not but and len(figure.get_children()) > 1:
                self.display(figure)

    def _greet(self, tag: str) -> None:
        self._wire.begin(tag)
        self._wire.record(
            "hello", {"protocol": PROTOCOL, "cells": " ".join(self._cells)}
        )
        self._wire.end()

    def _run(self, request: dict[str, Any]) -> None:
        self._cells.append(f"{request['id']}={request['tag']}")
        self._count += 1
        self._interrupted = False
        flush_streams()
        started = time.monotonic()
        self._wire.begin(request["tag"])
        error = None
        with self._backstop(request["backstop_ms"]):
            if self._other:
                self._hand_over(self._other, request["code"])
            else:
                error = self._attempt(lambda: self._execute(request["code"]))
            if error is not None and not self._interrupted:
                self._attempt(self.show_figures)
        self._tidy()
        if error is not None:
            self._wire.record("error", error)
        summary: dict[str, str | bytes] = {
            "number": str(self._count),
            "microseconds": str(int((time.monotonic() - started) * 1e6)),
            "interrupted": str(int(self._interrupted)),
        }
        self._wire.record("summary", summary)
        self._wire.end()

    def _hand_over(self, other: Interpreter, code: str) -> None:
        for kind, forms in other.run(code, lambda: self._interrupted):
            fields: dict[str, str | bytes] = {}
            for name, form in forms.items():
                with contextlib.suppress(
                    ValueError
                ):  # It is not the base64 that it should be.
                    fields[name] = encode(name, form)
            self._wire.record(kind, fields)

    def _attempt(self, work: Callable[[], None]) -> dict[str, str | bytes] | None:
        """Calls `work` where an interrupt can stop it, and describes what it raises."""
        try:
            try:
                self._interruptible = True
                if self._interrupted:
                    raise KeyboardInterrupt
                work()
            finally:
                self._interruptible = False
        except BaseException as error:
            self._interruptible = False
            if os.getpid() != self._pid:
                code = error.code if isinstance(error, SystemExit) else 1
                self._leave_fork(
                    code if isinstance(code, int) else int(code is not None)
                )
            return describe_error(error)
        return None

    def _leave_fork(self, code: int) -> None:
        """A process that the cell forked must not go on as a second kernel."""
        flush_streams()
        os._exit(code)

    def _on_interrupt(self, number: int, frame: types.FrameType | None) -> None:
        self._interrupted = True
        if self._other:
            self._other.interrupt()
        if self._interruptible:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def _backstop(self, milliseconds: int) -> Iterator[None]:
        """Interrupts a cell whose timeout passes while there is no daemon to do so."""
        if not milliseconds:
            yield
            return

        def expire() -> None:
            if not self._interrupted:
                os.killpg(0, signal.SIGINT)

        timer = threading.Timer(milliseconds / 1000, expire)
        timer.daemon = True
        with contextlib.suppress(
            RuntimeError
        ):  # The sandbox is at its limit of threads.
            timer.start()
        yield
        timer.cancel()

    def _execute(self, source: str) -> None:
        name = f"<cell {self._count}>"
        lines = [line + "\n" for line in source.split("\n")]
        linecache.cache[name] = (len(source), None, lines, name)
        tree: Any = compile(source, name, "exec", self._flags | ast.PyCF_ONLY_AST, True)
        has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
        last = (
            tree.body.pop() if has_value and not source.rstrip().endswith(";") else None
        )
        # Both are compiled first, so that a cell with a syntax error does nothing.
        body = compile(tree, name, "exec", self._flags, True)
        self._flags |= body.co_flags & __future__.annotations.compiler_flag
        expression = last and compile(
            ast.Expression(last.value), name, "eval", self._flags, True
        )
        self._evaluate(body)
        value = self._evaluate(expression) if expression else None
        if os.getpid() != self._pid:
            self._leave_fork(0)
        self.show_figures(but=value)
        if value is not None:
            vars(builtins)["_"] = value
            self._wire.record("value", represent(value))

    def _evaluate(self, code: types.CodeType) -> object:
        result = eval(code, vars(self._main))
        return self._await(result) if code.co_flags & CO_COROUTINE else result

    def _await(self, coroutine: Coroutine[Any, Any, object]) -> object:
        """The loop runs only here, so that other cells can call asyncio.run."""
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        task = self._loop.create_task(coroutine)
        try:
            return self._loop.run_until_complete(task)
        finally:
            if task.cancel():
                with contextlib.suppress(asyncio.CancelledError):
                    self._loop.run_until_complete(task)

    def _tidy(self) -> None:
        """Undoes what would spoil the next cell."""
        signal.signal(signal.SIGINT, self._on_interrupt)
        with contextlib.suppress(Exception):
            if "matplotlib.pyplot" in sys.modules:
                sys.modules["matplotlib.pyplot"].close("all")
            if sys.stdin.closed:  # By exit().
                sys.stdin = open(os.devnull)  # noqa: SIM115
        flush_streams()


if __name__ == "__main__":
    Kernel().serve()

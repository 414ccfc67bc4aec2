"""What commands, cells and files give back."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal

from sandboxd import errors, v1

Outcome = Literal["exited", "signaled", "timed_out", "out_of_memory", "failed_to_start", "unknown"]
StartFailure = Literal["not_found", "not_executable", "bad_directory", "no_resources", "unknown"]
CellOutcome = Literal["succeeded", "failed", "interrupted", "timed_out", "stuck", "unknown"]
FileType = Literal["regular", "directory", "symlink", "fifo", "socket", "device", "unknown"]
ChangeType = Literal["created", "modified", "removed", "overflow", "unknown"]


class Words(dict[int, Any]):
    """An enum's values as words. One that a later daemon adds is `unknown`."""

    def __init__(self, values: list[tuple[str, Any]], prefix: str) -> None:
        super().__init__((number, name[len(prefix) :].lower()) for name, number in values if number)

    def __missing__(self, number: int) -> str:
        return "unknown"


_OUTCOMES = Words(v1.Outcome.items(), "OUTCOME_")
_START_FAILURES = Words(v1.StartFailure.items(), "START_FAILURE_")
_CELL_OUTCOMES = Words(v1.CellOutcome.items(), "CELL_OUTCOME_")
_FILE_TYPES = Words(v1.FileType.items(), "FILE_TYPE_")
_CHANGE_TYPES = Words(v1.ChangeType.items(), "CHANGE_TYPE_")


@dataclass(frozen=True)
class Output:
    """A piece of a command's output. It may end in the middle of a character."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    offset: int
    """The position of `data` in its stream."""
    dropped_bytes: int = 0
    """How many bytes just before `offset` were no longer kept."""


@dataclass(frozen=True)
class ExitStatus:
    """How a command ended."""

    outcome: Outcome
    exit_code: int
    """As a shell reports it: also 128+N for a signal, 124 for a timeout, 126 or 127 for no start."""
    signal: int | None
    start_failure: StartFailure | None
    message: str
    """The cause, for people. Usually empty if it exited by itself."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        return self.outcome == "timed_out"


@dataclass(frozen=True)
class RunResult(ExitStatus):
    """How a command ended, and the start of its output."""

    stdout: bytes
    stderr: bytes
    stdout_dropped_bytes: int
    stderr_dropped_bytes: int
    exec_id: str

    @property
    def stdout_text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def stderr_text(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def truncated(self) -> bool:
        return bool(self.stdout_dropped_bytes or self.stderr_dropped_bytes)

    def check(self) -> RunResult:
        """Returns this result if the code is 0, and otherwise raises CommandFailedError."""
        if self.ok:
            return self
        tail = self.stderr[-1000:].decode(errors="replace").strip()
        parts = (f"the command failed with code {self.exit_code}", self.message, tail)
        error = errors.CommandFailedError(": ".join(filter(None, parts)))
        error.result = self
        raise error


@dataclass(frozen=True)
class CellResult:
    """A cell that has run."""

    outcome: CellOutcome
    stdout: bytes
    stderr: bytes
    results: list[v1.RichResult]
    """What it displayed, its figures and its value, in order."""
    error: v1.CellError | None
    cell: v1.Cell
    """Its number, its duration, why it was stopped, and how much output was dropped."""

    @property
    def ok(self) -> bool:
        return self.outcome == "succeeded"

    @property
    def value(self) -> str | None:
        """The text of its last expression's value."""
        return next((result.text for result in self.results if result.is_value), None)


@dataclass(frozen=True)
class FileInfo:
    """A file's metadata. Names that are not UTF-8 have surrogate escapes, as in `os.listdir`."""

    name: str
    type: FileType
    size: int
    mode: int
    uid: int
    gid: int
    modify_time: datetime
    link_target: str | None


@dataclass(frozen=True)
class FileChange:
    type: ChangeType
    path: str
    """Relative to the watched directory."""
    is_directory: bool


@dataclass(frozen=True)
class NewPreview:
    """A preview with its credentials, which no other call returns."""

    info: v1.Preview
    token: str = field(repr=False)
    """For programs, which send it in the header `Sandboxd-Token`."""
    access_url: str = field(repr=False)
    """For browsers: the URL with the token in it."""

    @property
    def url(self) -> str:
        return self.info.url


@dataclass(frozen=True)
class NewToken:
    """A token with its text, which no other call returns."""

    info: v1.Token
    text: str = field(repr=False)


def _status_fields(result: v1.ExecResult) -> tuple[Outcome, int, int | None, Any, str]:
    failure = _START_FAILURES[result.start_failure] if result.start_failure else None
    return (
        _OUTCOMES[result.outcome],
        result.exit_code,
        result.signal or None,
        failure,
        result.message,
    )


def exit_status(command: v1.Exec) -> ExitStatus | None:
    return ExitStatus(*_status_fields(command.result)) if command.HasField("result") else None


def run_result(run: v1.RunResponse) -> RunResult:
    command = run.exec
    if not command.HasField("result"):
        raise errors.DataLossError("the daemon did not say how the command ended")
    dropped = run.stdout_dropped_bytes, run.stderr_dropped_bytes
    return RunResult(*_status_fields(command.result), run.stdout, run.stderr, *dropped, command.id)


def cell_result(run: v1.RunCellResponse) -> CellResult:
    cell = run.cell
    error = cell.error if cell.HasField("error") else None
    outcome = _CELL_OUTCOMES[cell.outcome]
    return CellResult(outcome, run.stdout, run.stderr, list(run.results), error, cell)


def _exact(text: str, raw: bytes) -> str:
    return raw.decode(errors="surrogateescape") or text


def file_info(info: v1.FileInfo) -> FileInfo:
    try:
        time = info.modify_time.ToDatetime(timezone.utc)
    except (OverflowError, ValueError):  # A sandbox can set any time.
        time = datetime.fromtimestamp(0, timezone.utc)
    name, target = _exact(info.name, info.raw_name), _exact(info.link_target, info.raw_link_target)
    kind = _FILE_TYPES[info.type]
    return FileInfo(name, kind, info.size, info.mode, info.uid, info.gid, time, target or None)


def file_change(change: v1.FileChange) -> FileChange:
    path = _exact(change.path, change.raw_path)
    return FileChange(_CHANGE_TYPES[change.type], path, change.is_directory)

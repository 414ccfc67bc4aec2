"""Turns the arguments of the client's methods into fields of requests."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeVar

from google.protobuf.duration_pb2 import Duration

from sandboxd import v1
from sandboxd._units import parse_duration, parse_size
from sandboxd.errors import InvalidArgumentError

Seconds = float | timedelta | str
Size = int | str
RemotePath = str | bytes | os.PathLike[str]
Argv = Sequence[str | os.PathLike[str]]
Language = Literal["python", "javascript"]
Tier = Literal["none", "container", "gvisor", "microvm"]
_Number = TypeVar("_Number", int, float)

MAX_OUTPUT_BYTES = 64 << 20
_MAX_SECONDS = 3650 * 24 * 3600


def new_request_id() -> str:
    return os.urandom(16).hex()


def _parsed(name: str, text: str, parse: Callable[[str], _Number]) -> _Number:
    try:
        return parse(text)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{name}: {error}") from None


def size(name: str, value: Size) -> int:
    return _parsed(name, value, parse_size) if isinstance(value, str) else value


def seconds(name: str, value: Seconds, *, allow_zero: bool = False) -> float:
    """The daemon takes most zeros for no limit, which a caller whose time has run out never means."""
    if isinstance(value, str):
        number = _parsed(name, value, parse_duration)
    else:
        number = value.total_seconds() if isinstance(value, timedelta) else value
    if not 0 <= number <= _MAX_SECONDS or (number == 0 and not allow_zero):
        least = "at least" if allow_zero else "more than"
        raise InvalidArgumentError(f"{name} must be {least} 0 and at most ten years, not {value}")
    return number


def duration(name: str, value: Seconds | None, *, allow_zero: bool = False) -> Duration | None:
    if value is None:
        return None
    whole, nanos = divmod(math.ceil(seconds(name, value, allow_zero=allow_zero) * 1e9), 10**9)
    return Duration(seconds=whole, nanos=nanos)


def limit(name: str, value: float | None) -> Any:
    """The daemon takes zero for its default."""
    if value is not None and not value > 0:
        raise InvalidArgumentError(f"{name} must be more than 0, not {value}")
    return value or 0


def _size_limit(name: str, value: Size | None) -> Any:
    return limit(name, None if value is None else size(name, value))


def texts(name: str, values: Iterable[str | os.PathLike[str]]) -> list[str]:
    if isinstance(values, str | bytes):
        raise TypeError(f"{name} must be a list of strings, not one string")
    return [os.fspath(value) for value in values]


def exclusions(values: Iterable[str]) -> list[str]:
    """A pattern that can match nothing would let through what it was to keep back."""
    patterns = texts("exclude", values)
    for pattern in patterns:
        if {"", ".", ".."}.intersection(pattern.split("/")):
            raise InvalidArgumentError(
                f"the exclude pattern {pattern!r} can match nothing; give a name such as '.git' or "
                "a relative path such as 'build/*.o', with no '/' at either end and no './'"
            )
    return patterns


def enum_value(kind: Any, prefix: str, word: str | None) -> Any:
    if word is None:
        return 0
    words = {name.removeprefix(prefix).lower(): number for name, number in kind.items() if number}
    if word not in words:
        raise InvalidArgumentError(f"{word!r} is not one of {', '.join(words)}")
    return words[word]


def program(argv: Argv | None, shell: str | None) -> dict[str, Any]:
    if isinstance(argv, str | bytes):
        raise TypeError("argv must be a list, such as ['ls', '-l']; for a script, pass shell='...'")
    if (argv is None) == (shell is None):
        raise InvalidArgumentError("give either argv or shell")
    if argv is None:
        # In a request, an empty script cannot be told from none.
        return {"shell": shell} if shell else {"argv": ["/bin/sh", "-c", ""]}
    return {"argv": texts("argv", argv)}


def command(
    argv: Argv | None,
    shell: str | None,
    cwd: str | os.PathLike[str] | None,
    env: Mapping[str, str] | None,
    user: str | None,
    timeout: Seconds | None,
) -> v1.Command:
    return v1.Command(
        **program(argv, shell),
        working_directory=os.fspath(cwd or ""),
        environment=env,
        user=user or "",
        timeout=duration("timeout", timeout),
    )


def output_bound(max_output_bytes: Size) -> int:
    bound = size("max_output_bytes", max_output_bytes)
    if not 0 < bound <= MAX_OUTPUT_BYTES:
        raise InvalidArgumentError(
            "max_output_bytes must be from 1 to 64 MiB; `start` streams any amount"
        )
    return bound


def path_field(name: str, path: RemotePath) -> dict[str, Any]:
    """The field `name`, or its `raw_` twin for a path that is not UTF-8."""
    given = os.fspath(path)
    raw = given.encode(errors="surrogateescape") if isinstance(given, str) else given
    try:
        return {name: raw.decode()}
    except UnicodeDecodeError:
        return {f"raw_{name}": raw}


def resources(
    cpus: float | None,
    memory_bytes: Size | None,
    max_processes: int | None,
    disk_bytes: Size | None,
    gpus: int,
) -> v1.Resources | None:
    limits = v1.Resources(
        cpus=limit("cpus", cpus),
        memory_bytes=_size_limit("memory_bytes", memory_bytes),
        max_processes=limit("max_processes", max_processes),
        disk_bytes=_size_limit("disk_bytes", disk_bytes),
        gpus=gpus,
    )
    return limits if limits.ListFields() else None


def lease(
    ttl: Seconds | None, idle_timeout: Seconds | None, pause_when_idle: Seconds | None
) -> v1.Lease | None:
    kinds = {"ttl": ttl, "idle_timeout": idle_timeout, "pause_when_idle": pause_when_idle}
    given = {name: duration(name, value) for name, value in kinds.items() if value is not None}
    if len(given) > 1:
        raise InvalidArgumentError("give only one of ttl, idle_timeout and pause_when_idle")
    return v1.Lease(**given) if given else None


def network(allow: Iterable[str], policy: v1.NetworkPolicy | None) -> v1.NetworkPolicy | None:
    """Adds a rule for `allow`, in which a word with no dot and no port is a preset."""
    names = texts("allow", allow)
    if not names:
        return policy
    presets = [name for name in names if re.fullmatch(r"[\w-]+", name)]
    hosts = [name for name in names if name not in presets]
    policy = policy or v1.NetworkPolicy()
    rule = v1.EgressRule(effect=v1.RULE_EFFECT_ALLOW, hosts=hosts, presets=presets)
    return v1.NetworkPolicy(mode=policy.mode, rules=[*policy.rules, rule])

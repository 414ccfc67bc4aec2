"""What an agent is to be, whichever program runs it. See docs/agents.md."""

from __future__ import annotations

import dataclasses
import json
import os
import stat
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from sandboxd import _arguments, v1
from sandboxd._credentials import LocalPath
from sandboxd.errors import InvalidArgumentError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_FILE_VERSION = 1
_MAX_BYTES = 2 << 20  # What one task can hold.


class McpServer(TypedDict, total=False):
    """Has `command` and perhaps `environment`, or `url` and perhaps `headers`."""

    command: Sequence[str]
    environment: Mapping[str, str]
    url: str
    headers: Mapping[str, str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class AgentDescription:
    """`v1.AgentDescription` describes each field. A skill is a local folder with a SKILL.md."""

    name: str = ""
    instructions: str = ""
    model: str = ""
    base_url: str = ""
    secret: str = ""
    skills: Sequence[LocalPath | v1.Skill] = ()
    mcp_servers: Mapping[str, McpServer] = dataclasses.field(default_factory=dict)
    permissions: Mapping[str, Literal["allow", "ask", "deny"]] = dataclasses.field(
        default_factory=dict
    )
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    output_schema: Mapping[str, Any] | str = ""
    strict: bool = True
    native: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    def load(cls, file: LocalPath) -> AgentDescription:
        """Reads the TOML file that `sandboxctl agent run --description` takes."""
        path = Path(file).absolute()
        try:
            description = cls(**_fields_of(tomllib.loads(_read_text(path)), path.parent))
            description.to_proto()
        except (ValueError, TypeError) as error:
            raise InvalidArgumentError(f"{os.fspath(file)}: {error}") from None
        except RecursionError:
            raise InvalidArgumentError(f"{os.fspath(file)}: it nests too deep") from None
        return description

    def to_proto(self) -> v1.AgentDescription:
        """Reads the skills' folders."""
        message = v1.AgentDescription()
        for field in dataclasses.fields(self):
            try:
                value = _CONVERTERS.get(field.name, lambda same: same)(getattr(self, field.name))
                message.MergeFrom(v1.AgentDescription(**{field.name: value}))
            except (ValueError, TypeError, AttributeError) as error:
                raise InvalidArgumentError(f"{field.name}: {error}") from None
        return message


def _read_text(path: Path) -> str:
    with open(path, "rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise InvalidArgumentError(f"{path.name} is larger than 2 MiB")
    if b"\0" in data or (text := data.decode("utf-8", "replace")).encode() != data:
        raise InvalidArgumentError(f"{path.name} is not UTF-8; save it as that")
    return text.removeprefix("\ufeff")


def _fields_of(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    if document.pop("version", _FILE_VERSION) != _FILE_VERSION:
        raise InvalidArgumentError(f"version: this client reads version {_FILE_VERSION}")
    for key in ("instructions", "output_schema"):
        if (name := document.pop(f"{key}_file", None)) is not None:
            if key in document:
                raise InvalidArgumentError(f"{key}_file: cannot stand with {key}")
            document[key] = _read_text(folder / name)
    known = [field.name for field in dataclasses.fields(AgentDescription)]
    if unknown := [key for key in document if key not in known]:
        raise InvalidArgumentError(f"unknown key {unknown[0]!r}; there are: {', '.join(known)}")
    skills = _arguments.texts("skills", document.get("skills", ()))
    return {**document, "skills": [folder / skill for skill in skills]}


def _read_skill(folder: Path) -> v1.Skill:
    """Links are refused, since they could lead to any file of this machine."""
    if not (folder / "SKILL.md").exists():
        raise InvalidArgumentError(f"{folder} is not a folder with a SKILL.md, in that letter case")
    skill, size, pending = v1.Skill(name=folder.name), 0, [folder]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            found = path.lstat()
            if path.name == ".git":
                continue
            if stat.S_ISDIR(found.st_mode):
                pending.append(path)
            elif not stat.S_ISREG(found.st_mode):
                raise InvalidArgumentError(f"{path} is a link or a special file; put a copy there")
            elif (size := size + found.st_size) > _MAX_BYTES:
                raise InvalidArgumentError(f"{folder} holds more than 2 MiB")
            else:
                skill.files.add(
                    path=path.relative_to(folder).as_posix(),
                    content=path.read_bytes(),
                    executable=bool(found.st_mode & stat.S_IXUSR),
                )
    return skill


def _skills(skills: Sequence[LocalPath | v1.Skill]) -> list[v1.Skill]:
    if isinstance(skills, str):
        raise TypeError("must be a list of folders, not one string")
    return [
        skill if isinstance(skill, v1.Skill) else _read_skill(Path(os.path.abspath(skill)))
        for skill in skills
    ]


def _mcp_servers(servers: Mapping[str, Any]) -> list[v1.McpServer]:
    return [
        v1.McpServer(
            name=name,
            **{**server, "command": _arguments.texts("command", server.get("command", ()))},
        )
        for name, server in servers.items()
    ]


def _permissions(tools: Mapping[str, str]) -> dict[str, int]:
    return {
        tool: _arguments.enum_value(v1.RuleEffect, "RULE_EFFECT_", word.lower())
        for tool, word in tools.items()
    }


def _strict(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError("must be true or false")
    return value


def _native(kinds: Mapping[str, Mapping[str, Any]]) -> Any:
    message = v1.AgentDescription()
    for kind, fields in kinds.items():
        message.native[kind].update(fields)
    return message.native


_CONVERTERS: dict[str, Any] = {
    "skills": _skills,
    "mcp_servers": _mcp_servers,
    "permissions": _permissions,
    "output_schema": lambda schema: schema if isinstance(schema, str) else json.dumps(schema),
    "strict": _strict,
    "native": _native,
}

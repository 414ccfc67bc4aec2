"""What a task says about its sandboxes, as an object or in a file."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from sandboxd import parse_duration, parse_size

_MAX_FILE_BYTES = 4 << 20


def _bytes_of(size: object) -> object:
    return parse_size(size) if isinstance(size, str) else size


def _seconds_of(duration: object) -> object:
    return parse_duration(duration) if isinstance(duration, str) else duration


_Text = Annotated[str, Field(min_length=1)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Size = Annotated[int | str, BeforeValidator(_bytes_of), Field(gt=0)]
_Duration = Annotated[float | str, BeforeValidator(_seconds_of), Field(gt=0, lt=math.inf)]


class SandboxdSettings(BaseModel):
    """One sandbox. What is None is left to the daemon."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    image: _Text | None = None
    snapshot: _Text | None = None
    template: _Text | None = None
    backend: _Text | None = None
    minimum_tier: Literal["none", "container", "gvisor", "microvm"] | None = None
    user: _Text | None = None
    cwd: _Text | None = None
    env: dict[str, str] | None = None
    cpus: _Positive | None = None
    memory: _Size | None = None
    disk: _Size | None = None
    max_processes: Annotated[int, Field(gt=0)] | None = None
    network: Literal["none", "allowlist", "ask", "open"] | None = None
    allow: list[_Text] | None = None
    secrets: list[_Text] | None = None
    idle_timeout: _Duration | None = None
    """Seconds, or a text such as "30m". It ends what a run leaves behind."""


class SandboxdConfig(SandboxdSettings):
    """A sample's sandboxes. Its own settings hold for each of `sandboxes` that does not differ."""

    # In YAML, a name with nothing after it reads as an empty text.
    sandboxes: dict[
        _Text, Annotated[SandboxdSettings, BeforeValidator(lambda v: {} if v == "" else v)]
    ] = Field(default={"default": SandboxdSettings()}, min_length=1)

    def __hash__(self) -> int:
        """Inspect keeps configs in sets."""
        return hash(json.dumps(self.model_dump(), sort_keys=True))


class _TextLoader(yaml.BaseLoader):
    """Reads each value as text, so that `3.10` and `no` stay what they are."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
            seen.add(key.value)
        return mapping


def _read_file(path: str) -> SandboxdConfig:
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:  # Inspect logs its `repr`, which leaves out the path.
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than 4 MiB")
    # Text that is pasted from a web page has these, and no editor shows them.
    before, found, _ = content.partition("\N{NO-BREAK SPACE}".encode())
    hint = f"; line {len((before + found).splitlines())} has a no-break space" if found else ""
    try:
        data = yaml.load(content, _TextLoader)
        return SandboxdConfig.model_validate({} if data is None else data)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}{hint}") from None
    except RecursionError:
        raise ValueError(f"{path} nests too deep") from None
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'the whole file'}: "
            + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        )
        raise ValueError(
            f"{path} is not a config for sandboxd: {'; '.join(faults)}{hint}"
        ) from None


def settings_by_name(config: BaseModel | str | None) -> dict[str, SandboxdSettings]:
    """Returns each sandbox of a sample. The first is the one that Inspect takes as the default."""
    if isinstance(config, str):
        config = _read_file(config)
    elif config is None:
        config = SandboxdConfig()
    if not isinstance(config, SandboxdConfig):
        raise TypeError(
            f"sandboxd takes a SandboxdConfig or the path of a file, not {type(config).__name__}"
        )
    shared = config.model_dump(exclude={"sandboxes"})
    return {
        name: SandboxdSettings(**shared | config.sandboxes[name].model_dump(exclude_none=True))
        for name in sorted(config.sandboxes, key=lambda name: name != "default")
    }

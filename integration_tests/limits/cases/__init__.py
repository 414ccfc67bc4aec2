"""The cases, in the order of the table. Each takes its numbers from its row."""

from . import (
    agents,
    calls,
    commands,
    files,
    network,
    rules,
    sandboxes,
    storage,
    written,
)

__all__ = [
    "agents",
    "calls",
    "commands",
    "files",
    "network",
    "rules",
    "sandboxes",
    "storage",
    "written",
]

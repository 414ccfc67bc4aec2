"""The names that scripts and dashboards rely on, and that `buf breaking` cannot see."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from operating import issue, ok, run
from real_daemon import PATIENCE, Daemon

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def _flags(*command, inherited=frozenset()):
    """With its subcommands, their other names, and the flags that those add."""
    options, _, rest = (
        ok(run([*command, "--help"]))
        .partition("\nOPTIONS:\n")[2]
        .partition("COMMANDS:\n")
    )
    heads = re.findall(r"^ {2,10}((?:-[-\w]+,? *)+)", options, re.MULTILINE)
    flags = set(re.findall(r"-[-\w]+", " ".join(heads)))
    yield from (f"flag {' '.join(command)} {flag}" for flag in flags - inherited)
    for names in re.findall(r"^  (\w[-\w]*(?:, [-\w]+)*)", rest, re.MULTILINE):
        first, *aliases = names.split(", ")
        yield from (f"command {' '.join(command)} {name}" for name in [first, *aliases])
        yield from _flags(*command, first, inherited=inherited or flags)


def _dotted(table, prefix=""):
    for key, value in table.items():
        yield prefix + key
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from _dotted(inner, f"{prefix}{key}.")


def _config_keys():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        config = shutil.copy(HERE / "every_table.toml", name)
        (Path(name) / "shared").mkdir()
        key = Path(name) / "key"
        key.write_text("made-up-" * 5)
        key.chmod(0o600)
        issue(name, "server")
        argv = ["sandboxd", "--config", config, "--check-config"]
        shown = ok(
            run(
                argv,
                env={
                    "PATH": os.environ["PATH"],
                    "HOME": name,
                    "CREDENTIALS_DIRECTORY": name,
                },
            )
        )
    keys = [
        *_dotted(tomllib.loads(shown)),
        *re.findall(r"^# Not set: (.*)", shown, re.MULTILINE),
    ]
    return (f"key {key}" for key in keys)


def _metrics():
    pattern = r'Metric k\w+ = \{\s*"(\w+)",[^{}]*(?:\{([^}]*)\})?\}'
    for source in (*ROOT.glob("daemon/**/*.[ch]*"), *ROOT.glob("backends/**/*.[ch]*")):
        if source.suffix not in (".cc", ".h") or source.stem.endswith("_test"):
            continue
        for name, labels in re.findall(pattern, source.read_text()):
            yield f"metric {name}"
            yield from (
                f"metric {name} {label}" for label in re.findall(r"\w+", labels)
            )


def _rows(page, section):
    """The first two cells of each row of a table."""
    text = (
        (ROOT / "docs" / page).read_text().partition(section)[2].partition("\n## ")[0]
    )
    return re.findall(r"^\| (`[^|]*)\|([^|]*)\|", text, re.MULTILINE)


def _reasons():
    """Another test holds this table to the daemon's codes."""
    for reason, code in _rows("errors.md", "| Reason |"):
        yield f"reason {reason} {code}".replace("`", "")


def _audit_actions():
    for actions, _ in _rows("audit.md", "## Actions"):
        yield from (f"action {action}" for action in re.findall(r"`([\w.]+)`", actions))


def _mcp_tools(ctl):
    """With their arguments, and the type of each."""
    hello = {"method": "initialize", "params": {"protocolVersion": "2025-03-26"}}
    lines = (
        json.dumps({"jsonrpc": "2.0", "id": number, **request}) + "\n"
        for number, request in enumerate([hello, {"method": "tools/list"}])
    )
    printed = subprocess.check_output(
        [*ctl, "mcp"], input="".join(lines), text=True, timeout=PATIENCE
    )
    for tool in json.loads(printed.splitlines()[1])["result"]["tools"]:
        yield f"tool {tool['name']}"
        for name, argument in tool["inputSchema"]["properties"].items():
            yield f"tool {tool['name']} {name} {argument['type']}"


def _file_keys(ctl, file):
    """`sandboxctl` lists the keys of a table when it finds an unknown one there."""
    manifest = ["create", "--manifest", file]
    agent = ["agent", "run", "--agent", "codex", "--dry-run", "Go.", "-f", file]
    for prefix, words, header in (
        ("manifest ", manifest, ""),
        ("manifest entries.", manifest, "[[entries]]"),
        ("manifest setup.", manifest, "[[setup]]"),
        ("agent ", agent, ""),
        ("agent mcp_servers.NAME.", agent, "[mcp_servers.a]"),
    ):
        file.write_text(f"{header}\nunknown = 1")
        (keys,) = re.findall(r"unknown key .* takes (.*)", run([*ctl, *words]).stderr)
        yield from (prefix + key for key in keys.split(", "))


def _names_of_the_client():
    with Daemon() as daemon:
        ctl = ["sandboxctl", "--address", daemon.address]
        return [*_mcp_tools(ctl), *_file_keys(ctl, daemon.folder / "written.toml")]


def public_names():
    """Each is its kind and its name, such as `flag sandboxctl exec --timeout`."""
    kinds = (
        _flags("sandboxd"),
        _flags("sandboxctl"),
        _config_keys(),
        _metrics(),
        _reasons(),
        _audit_actions(),
        _names_of_the_client(),
    )
    return {" ".join(name.split()) for kind in kinds for name in kind}

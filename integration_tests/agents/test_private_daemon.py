"""With no daemon running, the key and the CLI come from the user's environment."""

import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from model_apis import Say, Shell
from project import FIX, PROMPT, assert_fixes, ctl, write
from real_clis import CLIS, KEYS


@pytest.fixture
def user(open_folder, tmp_path):
    """Makes the environment of a user with an empty home, and these folders first in PATH."""

    def environment(*path, **variables):
        programs = os.path.dirname(shutil.which("sandboxctl"))
        return {
            "PATH": ":".join(map(str, [*path, programs, "/usr/bin", "/bin"])),
            "HOME": str(tmp_path),
            "TMPDIR": str(tmp_path),
            "XDG_RUNTIME_DIR": str(tmp_path),
            "XDG_CACHE_HOME": str(open_folder),
            **variables,
        }

    return environment


@pytest.fixture
def private(tmp_path):
    """Flags that ask for a private daemon, even on a machine where another runs."""
    (tmp_path / "empty.toml").touch()
    return ["--config", tmp_path / "empty.toml"]


def test_one_line_needs_only_the_cli_on_path_and_the_key(
    model, repo, user, tools, tmp_path
):
    # The config only leads the model's host to the scripted server, and supplies pytest.
    config = tmp_path / "config.toml"
    config.write_text(f'{model.egress_config()}[[mount_roots]]\npath = "{tools}"\n')
    script = model.play(Shell(f"{FIX}; env"), Say("Done."))
    line = [
        "agent",
        "run",
        "--agent",
        "codex",
        "--repo",
        ".",
        "--verify",
        "pytest -q",
        PROMPT,
    ]
    flags = ["--config", config, "--mount", f"{tools}:/usr/local/bin"]
    done = ctl(*line, *flags, env=user(f"{CLIS}/bin", **KEYS))
    assert_fixes(repo, done.stdout)
    assert {request.key for request in script.requests} == {KEYS["OPENAI_API_KEY"]}
    assert "OPENAI_API_KEY=sandboxd-secret-openai" in script.requests[-1].text
    assert "made-up" not in script.requests[-1].text


def test_after_a_failure_the_workspace_is_saved(repo, user, private, tmp_path):
    line = ["agent", "run", "--agent", "shell", "--repo", ".", *private]
    done = ctl(*line, "echo left >clue; exit 3", env=user(), code=2)
    saved = Path(re.search(r"saved the workspace as (.*)", done.stderr)[1])
    with tarfile.open(saved) as archive:
        assert archive.extractfile("clue").read() == b"left\n"
    saved.unlink()
    ctl(*line, "--rm", "exit 3", env=user(), code=2)
    assert not list(tmp_path.glob("*.tar"))
    assert (
        "need a daemon that stays"
        in ctl(*line, "--keep", "true", env=user(), code=125).stderr
    )


@pytest.fixture
def nvm(open_folder, request):
    """A prefix as nvm makes one. Its `node` is a shell, and its `gemini` lists what it can see."""
    prefix = open_folder / re.sub(r"\W", "", request.node.name)
    said = '{\\"type\\": \\"message\\", \\"role\\": \\"assistant\\", \\"content\\": \\"%s\\"}'
    script = f'#!/usr/bin/env node\nprintf "{said}\\n" "$GEMINI_API_KEY, $(ls {prefix}/private)"\n'
    write(
        prefix,
        {"lib/node_modules/cli/cli.js": script, "private/diary": "", "bin/node": ""},
    )
    shutil.copy("/bin/sh", prefix / "bin/node")
    (prefix / "lib/node_modules/cli/cli.js").chmod(0o755)
    (prefix / "bin/gemini").symlink_to("../lib/node_modules/cli/cli.js")
    return prefix


def mounts_for(agent, private, environment):
    plan = ctl(
        "agent", "run", "--agent", agent, *private, "--dry-run", PROMPT, env=environment
    )
    return re.findall(r"^mount +(.*?):", plan.stdout.decode(), re.MULTILINE)


def test_a_cli_from_nvm_is_mounted_with_its_node_and_nothing_else(nvm, user, private):
    environment = user(nvm / "bin", GEMINI_API_KEY=KEYS["GEMINI_API_KEY"])
    assert mounts_for("gemini", private, environment) == [
        f"{nvm}/lib/node_modules",
        f"{nvm}/bin",
    ]
    assert mounts_for("shell", private, environment) == []
    done = ctl(
        "agent", "run", "--agent", "gemini", *private, "-q", PROMPT, env=environment
    )
    assert "sandboxd-secret-google, \n" in done.stderr


def test_a_folder_with_more_than_programs_is_not_mounted(nvm, user, private):
    write(nvm, {"bin/deploy": "#!/bin/sh\nTOKEN=made-up\n"})
    assert mounts_for("gemini", private, user(nvm / "bin")) == [
        f"{nvm}/lib/node_modules"
    ]


def test_a_key_that_cannot_be_one_does_not_stop_the_daemon(user, private):
    done = ctl("run", *private, "--", "echo", "up", env=user(OPENAI_API_KEY="short"))
    assert done.stdout == b"up\n"

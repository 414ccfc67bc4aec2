"""Presses Tab in real shells, which find the scripts where the .deb put them."""

import os
import pty
import re
import select
import shlex
import subprocess

import pytest
from debian import PATIENCE

SHELLS = {
    "bash": ("bash --norc", ". /usr/share/bash-completion/bash_completion"),
    "zsh": ("zsh -f", "autoload compinit; compinit -u -D"),
    "fish": ("fish", "true"),
}
# What is typed before Tab, and the words that the line then has.
CASES = {
    "snaps": "snapshot",
    "--json snapshot cre": "--json snapshot create",
    "run --memory 1G --idle-t": "run --memory 1G --idle-timeout",
    "ls --addr": "ls --address",
    "exec -itu root my-": "exec -itu root my-box",
    "rm other my-": "rm other my-box",
    "audit tail --sandbox my-": "audit tail --sandbox my-box",
    "attach my-box my-": "attach my-box my-file",
    "exec my-box -- my-": "exec my-box -- my-file",
    "--token-file my-": "--token-file my-file",
    "completion zs": "completion zsh",
}


@pytest.fixture(scope="module")
def with_a_sandbox(installed):
    debian, prefix = installed("deb")
    with debian.daemon(prefix) as sandboxctl:
        debian.run(f"{sandboxctl} create --name my-box; touch my-file", "tester")
        yield debian, sandboxctl.split()[-1]


def complete_lines(debian, shell, setup, lines):
    """Completes each line, and then runs it with `echo` before it."""
    terminal, other_end = pty.openpty()
    argv = debian.argv(f"TERM=xterm exec setsid --ctty {shell}", "tester")
    process = subprocess.Popen(
        argv, stdin=other_end, stdout=other_end, stderr=other_end
    )
    os.close(other_end)

    def answer_to(keys):
        os.write(terminal, keys.encode())
        seen = b""
        while not (found := re.search(rb"<42>(.*)<end>", seen)):
            assert select.select([terminal], [], [], PATIENCE)[0], seen
            seen += os.read(terminal, 65536)
        return found[1].decode().strip()

    say = "printf '<%d>%s<%s>\\n' 42 \"{}\" end"
    try:
        debian.write("/tmp/say", "#!/bin/sh\n" + say.format("$*"))
        answer_to(f"{setup}; sh say\n")
        return [answer_to(f"sandboxctl {line}\t\x01sh say \n") for line in lines]
    finally:
        process.kill()
        process.wait()
        os.close(terminal)


@pytest.mark.parametrize("name", SHELLS)
def test_commands_flags_sandboxes_and_files(with_a_sandbox, name):
    debian, address = with_a_sandbox
    cases = {
        f"--address {address} {typed}": f"--address {address} {words}"
        for typed, words in CASES.items()
    }
    completed = complete_lines(debian, *SHELLS[name], cases)
    assert completed == [f"sandboxctl {words}" for words in cases.values()]


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source <(sandboxctl completion bash)"),
        (
            "zsh -f",
            "autoload compinit; compinit -u -D; compdef -d sandboxctl; unfunction _sandboxctl; source <(sandboxctl completion zsh)",
        ),
        ("fish", "set fish_complete_path; sandboxctl completion fish | source"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_the_script_that_sandboxctl_prints(installed, shell, setup):
    debian, _ = installed("deb")
    assert complete_lines(debian, shell, setup, ["snaps"]) == ["sandboxctl snapshot"]


def test_it_offers_what_the_help_lists(installed):
    debian, _ = installed("deb")

    def offered(*words):
        lines = debian.run(
            shlex.join(["sandboxctl", "__complete", *words]), "tester"
        ).splitlines()
        return {line.split("\t")[0] for line in lines}

    commands = debian.run("sandboxctl --help").partition("COMMANDS:")[2]
    assert offered("") == set(re.findall(r"^  ([a-z]+)", commands, re.MULTILINE))
    flags = re.findall(
        r"^ +(?:-\w, +)?(--[a-z-]+) [ A-Z]",
        debian.run("sandboxctl run --help"),
        re.MULTILINE,
    )
    assert len(flags) > 20 and offered("run", "--") >= set(flags)
    assert offered("exec", "") == set(), "no daemon runs"

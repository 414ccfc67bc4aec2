"""A small repository with a failing test, and ways to run sandboxctl and git on it."""

import json
import subprocess

from real_daemon import PATIENCE

BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = BROKEN.replace("-", "+")
FIX = "sed -i 's/a - b/a + b/' calc.py"
PROMPT = "Fix the failing tests"
VERIFY = "python3 -m unittest -q test_calc"
FILES = {
    "calc.py": BROKEN,
    "test_calc.py": """import unittest
from calc import add


class TestAdd(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
""",
    ".gitignore": "__pycache__\n.env\nbuild/\n",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        (folder / name).write_bytes(data)


def git(folder, *arguments, **options):
    argv = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=a@b.test"]
    return subprocess.check_output([*argv, *arguments], **options).decode()


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Add files")


def apply(folder, diff):
    """Returns the paths that then differ from the last commit."""
    git(folder, "apply", input=diff)
    status = git(folder, "status", "--porcelain", "--untracked-files=all")
    return sorted(line[3:] for line in status.splitlines())


def assert_fixes(folder, diff):
    assert apply(folder, diff) == ["calc.py"]
    assert (folder / "calc.py").read_text() == FIXED


def ctl(*arguments, code=0, **options):
    """Runs sandboxctl, and checks its exit code. Its stdout is bytes, and its stderr text."""
    options.setdefault("input", b"")
    done = subprocess.run(
        ["sandboxctl", *arguments],
        capture_output=True,
        check=False,
        timeout=2 * PATIENCE,
        **options,
    )
    done.stderr = done.stderr.decode()
    assert done.returncode == code, done.stderr
    return done


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]

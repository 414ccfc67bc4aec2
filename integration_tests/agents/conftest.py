import importlib.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import sandboxd
from blocking_view import LoopThread
from daemon_fixtures import daemon  # noqa: F401
from project import FILES, commit, git
from real_clis import CLIS, KEYS, SECRETS, agents_config, need_clis
from scripted_server import ScriptedServer

CUSTOM_AGENTS = """
[agents.echo]
command = ["sh", "{{home}}/echo.sh", "{{prompt}}"]
events = "sandboxd"

[agents.echo.files."~/echo.sh"]
content = 'printf "%s\\n" "$1"; cat settings.json >seen.json'

[agents.echo.files."settings.json"]
content = '{"instructions": {{instructions|json}}}'
merge = "json"

[agents.diary]
command = ["sh", "-c", 'echo >"$1"; echo "$0"', '{"type": "conversation", "id": "page-1"}', "{{prompt}}"]
continue_command = ["sh", "-c", 'echo "$0" >"$1"', "{{conversation_id}}", "{{prompt}}"]
events = "sandboxd"
"""
PYTEST_PARTS = (
    "pytest",
    "_pytest",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
    "py",
)


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(300))


@pytest.fixture(scope="session")
def open_folder():
    """Unlike pytest's folders, one that sandboxes' users can enter."""
    with tempfile.TemporaryDirectory(prefix="sandboxd-test-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture(scope="session")
def server(open_folder):
    with ScriptedServer(open_folder) as running:
        yield running


@pytest.fixture(scope="session")
def tools(open_folder):
    """A folder with `pytest` and the MCP server, for sandboxes."""
    folder = open_folder / "tools"
    shutil.copytree(Path(__file__).parent / "programs", folder)
    for name in PYTEST_PARTS:
        source = Path(importlib.util.find_spec(name).origin)
        if source.name == "__init__.py":
            shutil.copytree(source.parent, folder / "library" / name)
        else:
            shutil.copy(source, folder / "library")
    script = 'PYTHONPATH=/usr/local/bin/library exec python3 -m pytest "$@"'
    (folder / "pytest").write_text(f"#!/bin/sh\n{script}\n")
    subprocess.run(["chmod", "-R", "a+rx", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def daemon_config(server, tools):
    """While it is in use, every key in the environment is a made-up one."""
    with pytest.MonkeyPatch.context() as patch:
        for name, key in KEYS.items():
            patch.setenv(name, key)
        agents = agents_config(tools) if CLIS else ""
        yield server.egress_config() + SECRETS + agents + CUSTOM_AGENTS


@pytest.fixture
def model(server):
    """The scripted server, for a test that runs a real CLI."""
    need_clis()
    yield server
    server.play()


@pytest.fixture(autouse=True)
def client(daemon):  # noqa: F811
    """Afterwards it deletes the sandboxes that runs have kept."""
    with daemon.client() as connected:
        yield connected
        for box in list(connected.list()):
            box.delete()


@pytest.fixture(params=["sync", "async"])
def agents(request, client):
    """`client.agents` of each kind of client."""
    if request.param == "sync":
        yield client.agents
        return
    with LoopThread() as loop, loop.view(sandboxd.AsyncClient()) as view:
        yield view.agents


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """The failing project, as the current directory."""
    folder = tmp_path / "repo"
    git(tmp_path, "init", "--quiet", folder)
    commit(folder, FILES)
    monkeypatch.chdir(folder)
    return folder

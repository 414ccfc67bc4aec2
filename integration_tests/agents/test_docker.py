"""Codex on the `docker` backend, from an image."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

from doc_snippets import ROOT
from model_apis import Say, Shell
from project import FIX, PROMPT, VERIFY, assert_fixes
from real_clis import KEYS, SECRETS, codex_program, need
from real_daemon import Daemon

IMAGE = "sandboxd.test/codex:latest"


def import_image(engine):
    """Debian with git and Python, made of this machine's packages, and the CLI."""
    archive = engine / "codex.tar"
    script = ROOT / "integration_tests/workspaces/debian_root.py"
    with open(archive, "wb") as file:
        subprocess.run(
            [sys.executable, script, "git", "python3"], stdout=file, check=True
        )
    with tarfile.open(archive, "a") as tar:
        tar.add(codex_program(), "usr/local/bin/codex")
    subprocess.run([engine / "docker", "import", archive, IMAGE], check=True)
    archive.unlink()


def test_codex_fixes_the_test_on_docker(model, repo):
    engine = os.environ.get("SANDBOXD_TEST_DOCKER")
    need(engine, "a Docker engine")
    import_image(Path(engine))
    config = Path(os.environ["SANDBOXD_TEST_CONFIG"]).read_text()
    config += "engine_images = true\n"
    config += f'[agents.codex]\nimage = "{IMAGE}"\n{model.egress_config()}{SECRETS}'
    with Daemon(config) as daemon, daemon.client() as client:
        model.play(Say("Nothing to do."))
        create = {"backend": "docker"}
        idle = client.agents.run(
            "codex", PROMPT, repo=repo, verify=[VERIFY], create=create
        )
        assert idle.outcome == "verification_failed", idle
        assert client.get(idle.sandbox_id).info.backend == "docker"

        script = model.play(Shell(f"{FIX}; echo key=$OPENAI_API_KEY"), Say("Done."))
        verify = [VERIFY, 'test -z "$OPENAI_API_KEY"']
        result = client.agents.run("codex", PROMPT, continue_from=idle, verify=verify)
    assert_fixes(repo, result.check().diff)
    assert "key=sandboxd-secret-openai" in script.requests[-1].text
    assert {request.key for request in script.requests} == {KEYS["OPENAI_API_KEY"]}

"""The real CLIs that `tools/dev test-clients agents` installs, and their made-up keys."""

import os
import socket
from pathlib import Path

import pytest

CLIS = os.environ.get("SANDBOXD_TEST_AGENTS", "")
NODE = os.environ.get("SANDBOXD_TEST_NODE", "")

KEYS = {
    "OPENAI_API_KEY": "made-up-openai-key-7f3a",
    "GEMINI_API_KEY": "made-up-gemini-key-91bc",
    "ANTHROPIC_API_KEY": "made-up-anthropic-key-0d44",
    "GATEWAY_KEY": "made-up-gateway-key-c2e8",
}
SECRETS = """
[secrets.openai]
env = "OPENAI_API_KEY"
hosts = ["api.openai.com"]

[secrets.google]
env = "GEMINI_API_KEY"
hosts = ["generativelanguage.googleapis.com"]
header = "x-goog-api-key"

[secrets.anthropic]
env = "ANTHROPIC_API_KEY"
hosts = ["api.anthropic.com"]
header = "x-api-key"

[secrets.gateway]
env = "GATEWAY_KEY"
hosts = ["gateway.test"]
"""
# What the config says of each agent's model, and the secret and the key that it is to get.
MODELS = {
    "codex": ("", "openai", KEYS["OPENAI_API_KEY"]),
    "opencode": (
        'model = "gateway/scripted"\nbase_url = "https://gateway.test/v1"',
        "gateway",
        KEYS["GATEWAY_KEY"],
    ),
    "gemini": ('model = "gemini-2.5-pro"', "google", KEYS["GEMINI_API_KEY"]),
}


def need(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_clis():
    """They call their makers' services by default, so they run only where that cannot work."""
    alone = [name for _, name in socket.if_nameindex()] == ["lo"]
    need(CLIS and alone, "`tools/dev test-clients agents` as root")


def codex_program():
    return next(Path(CLIS).glob("node_modules/@openai/codex-*/vendor/*/bin/codex"))


def agents_config(tools):
    """Each agent with its CLI, Node, and the folder `tools` as /usr/local/bin."""
    roots = "".join(
        f'[[mount_roots]]\npath = "{path}"\n' for path in (CLIS, NODE, tools)
    )
    mounts = [f"{CLIS}:/opt/clis", f"{NODE}:/opt/node", f"{tools}:/usr/local/bin"]
    path = ["/opt/clis/bin", "/opt/node/bin"]
    # Conda's Node would look for this where it was installed.
    environment = '{ OPENSSL_CONF = "/opt/node/ssl/openssl.cnf" }'
    return roots + "".join(
        f"[agents.{name}]\nmounts = {mounts}\npath = {path}\n"
        f"environment = {environment}\n{model}\n"
        for name, (model, _, _) in MODELS.items()
    )

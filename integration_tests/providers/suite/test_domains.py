"""Which servers get credentials by default. A stand-in on loopback cannot show that."""

import os
import subprocess
import tomllib

import pytest

# Such as the real services name. The others' backends dial no server that a reply names.
NAMED = {
    "blaxel": ["sbx-name-space.us-pdx-1.bl.run"],
    "daytona": ["toolbox.daytona.com", "proxy.app.daytona.io"],
    "e2b": ["sandbox.e2b.app", "49983-id.e2b.app"],
    "modal": ["task-id.w.modal.host"],
    "vercel": ["sb-id.vercel.run"],
}


def test_the_default_domains_hold_the_providers_servers_and_no_others(provider, tmp_path):
    def check(table):
        """Reads the config, and dials nothing."""
        file = tmp_path / "config.toml"
        file.write_text(table)
        argv = ["sandboxd", "--config", file, "--check-config"]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        return subprocess.run(argv, env=environment, capture_output=True, text=True, check=False)

    if provider.name not in NAMED:
        pytest.skip("the backend dials only its `url`")
    defaults = check(f"[backends.{provider.name}]\n")
    assert defaults.returncode == 0, defaults.stderr
    domains = tomllib.loads(defaults.stdout)["backends"][provider.name]["domains"]

    def trusts(url):
        # This key is judged by the code that judges every provider's replies.
        done = check(f'[backends.e2b]\ndomains = {domains}\nsandbox_url = "{url}"\n')
        assert done.returncode == 0 or "sandbox_url" in done.stderr, done.stderr
        return done.returncode == 0

    for host in NAMED[provider.name]:
        assert trusts(f"https://{host}")
        assert not trusts(f"http://{host}")
        assert not trusts(f"https://{host}.foreign.test")

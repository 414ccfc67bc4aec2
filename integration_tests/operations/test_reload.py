"""--check-config, SIGHUP and `sandboxctl reload`."""

import os
import re
import signal
import socket
import ssl
import subprocess

import pytest
import sandboxd
from doc_snippets import snippets
from operating import (
    FAKE,
    api_server,
    call_api,
    ctl,
    fingerprint,
    issue,
    ok,
    refusal,
    reload,
    rewrite,
    run,
    stop,
)
from real_daemon import PATIENCE, Daemon, eventually
from sandboxd import errors

DENY_RM = '[[policy.exec]]\nname = "no-rm"\neffect = "deny"\ncommands = ["rm *"]\n'
TOKEN = "a" * 40
NEXT_TOKEN = "b" * 40


def check_config(file, *flags):
    return run(["sandboxd", "--config", file, "--check-config", *flags])


def hang_up(daemon):
    """Returns the log's line on the outcome."""

    def outcomes():
        return re.findall(
            r"^.*the config was (?:not )?reloaded.*\n", daemon.log(), re.MULTILINE
        )

    before = len(outcomes())
    daemon.process.send_signal(signal.SIGHUP)
    return eventually(lambda: outcomes()[before:])[0]


def test_check_config_touches_no_state_and_disturbs_no_daemon():
    with Daemon(FAKE) as daemon, daemon.client() as client:
        config, state = daemon.folder / "config.toml", daemon.folder / "state"
        box = client.create()
        assert 'default_backend = "fake"' in ok(
            check_config(config, "--state-dir", state)
        )
        assert client.get(box.id).id == box.id
        stop(daemon)
        before = fingerprint(daemon.folder)
        ok(check_config(config, "--state-dir", state))
        ok(check_config(config, "--state-dir", daemon.folder / "new"))
        assert fingerprint(daemon.folder) == before


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('[secrets.key]\nfile = "missing"\nhosts = ["a.invalid"]', "secrets.key"),
        ('[[callers]]\ntoken_file = "short"', "token_file"),
        ('[audit]\nkey_file = "short"', "the audit key"),
        (
            '[registries."a.invalid"]\nusername = "me"\npassword_file = "missing"',
            "a.invalid",
        ),
        (
            'listen = ["unix:s", "127.0.0.1:0"]\n[tls]\ncertificate = "a.pem"\nkey = "b.key"',
            "does not match",
        ),
    ],
)
def test_check_config_reads_the_files_that_the_config_names(tmp_path, config, cause):
    issue(tmp_path, "a")
    issue(tmp_path, "b")
    (tmp_path / "short").write_text("too-short\n")
    (tmp_path / "config.toml").write_text(config)
    assert cause in refusal(check_config(tmp_path / "config.toml"))


def test_check_config_names_what_only_the_daemon_could_check(tmp_path):
    (tmp_path / "config.toml").write_text(
        '[secrets.key]\nenv = "UNSET_KEY"\nhosts = ["a.invalid"]'
    )
    done = check_config(tmp_path / "config.toml")
    assert done.returncode == 0
    assert "secrets.key.env was not checked" in done.stderr


def test_the_manuals_production_config_is_sound(tmp_path, monkeypatch):
    (config,) = snippets("docs/operations.md", "A production config", "toml")
    daemon = Daemon(
        re.sub(r"(?m)^listen = \[.*$", "", config).replace(":9464", ":0"), tcp=True
    )
    folder = daemon.folder
    issue(folder, "server")
    (folder / "admin.token").write_text(TOKEN)
    (folder / "audit.key").write_text(NEXT_TOKEN)
    (tmp_path / "model-key").write_text("made-up-model-key")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (folder / "as-written.toml").write_text(config)
    with daemon, daemon.client(token=TOKEN) as admin:
        assert check_config(folder / "as-written.toml").stderr == ""
        with (
            daemon.client(token=admin.tokens.create(tenant="agents").text) as client,
            client.create(secrets=["model-key"]) as box,
        ):
            assert box.run(["echo", "hello"]).stdout == b"hello\n"
            assert not box.info.unenforced_defaults


def test_sighup_puts_new_rules_in_force_for_a_running_sandbox():
    with Daemon() as daemon, daemon.client() as client, client.create() as box:
        waiting = box.start(["cat"], open_stdin=True)
        assert box.run(["rm", "-f", "x"]).ok
        rules = '[[policy.write]]\neffect = "deny"\npaths = ["/workspace/locked"]\n'
        rules += '[[policy.create]]\neffect = "deny"\n'
        rewrite(daemon, DENY_RM + rules)
        assert "policy.create, policy.exec, policy.write" in hang_up(daemon)
        with pytest.raises(errors.PolicyDeniedError, match="no-rm"):
            box.run(["rm", "-f", "x"])
        with pytest.raises(errors.PolicyDeniedError):
            box.files.write("locked", "")
        with pytest.raises(errors.PolicyDeniedError):
            client.create()

        rewrite(daemon, "")
        hang_up(daemon)
        assert box.run(["rm", "-f", "x"]).ok
        waiting.write("still here")
        waiting.close_stdin()
        assert waiting.collect().stdout == b"still here"


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("", "[policy", "not valid TOML"),
        ("", "[leases]\ndefualt = '1m'", "unknown key"),
        ("", "[secrets.key]\nfile = 'missing'\nhosts = ['a.invalid']", "secrets.key"),
        ("", "[[callers]]\ntoken_file = 'missing'", "token_file"),
        ("", "[tenants.by-api]", "made through the API"),
        ("", "[[callers]]\nuid = 54321", "callers needs a restart"),
        (
            "",
            "[leases]\ngrace = '1m'\n[audit]\nmax_files = 2",
            "audit.max_files, leases.grace",
        ),
        (
            "",
            "[backends.fake]\nmax_memory = '1G'",
            "restart is needed to change backends.fake",
        ),
        ("profile = 'production'\n", "", "profile"),
    ],
)
def test_a_bad_reload_changes_nothing(before, after, cause):
    with Daemon(FAKE + DENY_RM) as daemon, daemon.client() as client:
        client.tenants.create(sandboxd.v1.Tenant(name="by-api"))
        box = client.create()
        rewrite(
            daemon, FAKE + before + "[tenants.new]\n[limits]\nsandboxes = 1\n" + after
        )
        assert cause in hang_up(daemon)
        assert cause in refusal(ctl(daemon, "reload"))
        with pytest.raises(errors.PolicyDeniedError):
            box.run(["rm", "x"])
        client.create()
        assert "new" not in [tenant.name for tenant in client.tenants.list()]
        outcomes = [
            record["outcome"] for record in client.audit.read(actions=["config.reload"])
        ]
        assert outcomes == ["failed", "failed"]


def test_limits_quotas_and_the_log_level_reload():
    with Daemon() as daemon, daemon.client(retry_time=0) as client:
        config = (
            "[defaults]\nmemory = '64M'\n[leases]\nmax = '1h'\n[log]\nlevel = 'debug'\n"
        )
        config += "[tenants.default]\nquota.sandboxes = 1\n"
        changed = reload(daemon, config)
        assert {"defaults.memory", "leases.max", "log.level"} <= set(changed)
        with pytest.raises(errors.InvalidArgumentError):
            client.create(ttl=7200)
        assert client.create().info.resources.memory_bytes == 64 << 20
        with pytest.raises(errors.QuotaExceededError):
            client.create()
        eventually(lambda: "call failed" in daemon.log())
        assert reload(daemon, config) == []


def test_a_warm_pool_follows_its_template():
    with Daemon() as daemon, daemon.client() as client:
        boxes = daemon.folder / "state/backends/linux"

        def warm():
            return len(list(boxes.glob("**/sb-*/")))

        reload(daemon, "[templates.small]\nwarm = 3")
        eventually(lambda: warm() == 3)
        reload(daemon, "[templates.small]\nwarm = 1")
        eventually(lambda: warm() == 1)
        reload(daemon, "")
        eventually(lambda: warm() == 0)
        with pytest.raises(errors.TemplateNotFoundError):
            client.create(template="small")


def test_a_new_egress_rule_cuts_a_connection_that_is_open(tmp_path):
    hold = "import socket; s = socket.create_connection(('api.invalid', 443));"
    hold += (
        "import ssl; s = ssl.create_default_context().wrap_socket(s, server_hostname="
    )
    hold += "'api.invalid'); print('open', flush=True); s.recv(1)"
    with (
        api_server(tmp_path) as api,
        Daemon(api.config) as daemon,
        daemon.client() as client,
    ):
        box = client.create(allow=["api.invalid"])
        holder = box.start(["python3", "-c", hold])
        assert next(iter(holder)).data.startswith(b"open")
        reload(daemon, api.config + DENY_RM)
        assert call_api(box).stdout == b"hello"
        assert holder.poll(0) is None

        reload(
            daemon,
            api.config + '[[policy.egress]]\neffect = "deny"\nhosts = ["api.invalid"]',
        )
        holder.wait()
        assert not call_api(box).ok
        reload(daemon, api.config)
        assert call_api(box).stdout == b"hello"

        issue(tmp_path, "api-ca")
        assert "egress.extra_roots" in refusal(ctl(daemon, "reload"))


def test_secrets_come_change_and_go(tmp_path):
    def secret(value):
        (tmp_path / value).write_text(value)
        return f'[secrets.key]\nfile = "{tmp_path / value}"\nhosts = ["api.invalid"]\n'

    with (
        api_server(tmp_path) as api,
        Daemon(api.config) as daemon,
        daemon.client() as client,
    ):
        reload(daemon, api.config + secret("made-up-first"))
        box = client.create(allow=["api.invalid"], secrets=["key"])
        call_api(box).check()
        assert reload(daemon, api.config + secret("made-up-second")) == [
            "secrets.key.file"
        ]
        assert reload(daemon, api.config + secret("made-up-second")) == []
        api.body = b"made-up-first"
        assert call_api(box).stdout == b"sandboxd-secret-key"
        assert api.seen == ["Bearer made-up-first", "Bearer made-up-second"]

        reload(daemon, api.config)
        call_api(box)
        assert not any(api.seen[2:])
        with pytest.raises(errors.SecretNotFoundError):
            client.create(secrets=["key"])


def test_a_replaced_token_loses_its_open_calls_and_its_children(tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    config = FAKE + f'[[callers]]\ntoken_file = "{tmp_path}/token"'
    with (
        Daemon(config) as daemon,
        daemon.client(token=TOKEN) as old,
        old.events() as events,
    ):
        box = old.create()
        child = old.tokens.create(sandbox=box.id)
        next(events)
        (tmp_path / "token").write_text(NEXT_TOKEN)
        ok(ctl(daemon, "reload"))
        with pytest.raises(errors.UnauthenticatedError):
            next(events)
        assert "revoked" in refusal(ctl(daemon, "whoami", token=TOKEN))
        assert "revoked" in refusal(ctl(daemon, "whoami", token=child.text))
        ok(ctl(daemon, "get", box.id, token=NEXT_TOKEN))


@pytest.mark.parametrize("change", ['roles = ["approver"]', 'tenant = "other"'])
def test_a_token_that_is_no_longer_the_tenants_user_loses_its_children(
    tmp_path, change
):
    (tmp_path / "token").write_text(TOKEN)
    config = FAKE + f'[tenants.other]\n[[callers]]\ntoken_file = "{tmp_path}/token"\n'
    with Daemon(config) as daemon, daemon.client(token=TOKEN) as client:
        child = client.tokens.create(sandbox=client.create().id)
        ok(ctl(daemon, "reload"))
        ok(ctl(daemon, "whoami", token=child.text))
        reload(daemon, config + change)
        assert "revoked" in refusal(ctl(daemon, "whoami", token=child.text))


def test_certificates_reload_and_bad_ones_leave_the_old(tmp_path):
    for name in ("first", "second"):
        issue(tmp_path, name, names="IP:127.0.0.1")

    def config(name):
        files = f'certificate = "{tmp_path}/{name}.pem"\nkey = "{tmp_path}/{name}.key"'
        return f"{FAKE}[tls]\n{files}"

    with Daemon(config("first"), tcp=True) as daemon, daemon.client() as local:
        port = int(
            eventually(lambda: re.search(r"127\.0\.0\.1:(\d+)", daemon.log()))[1]
        )

        def serves(name):
            context = ssl.create_default_context(cafile=tmp_path / f"{name}.pem")
            context.set_alpn_protocols(["h2"])
            with socket.create_connection(("127.0.0.1", port)) as plain:
                try:
                    context.wrap_socket(plain, server_hostname="127.0.0.1").close()
                except ssl.SSLCertVerificationError:
                    return False
            return True

        options = {
            "token": local.tokens.create().text,
            "tls_ca": tmp_path / "first.pem",
        }
        with (
            sandboxd.Client(f"127.0.0.1:{port}", **options) as remote,
            remote.events() as events,
        ):
            assert reload(daemon, config("second")) == ["tls.certificate", "tls.key"]
            assert (serves("first"), serves("second")) == (False, True)
            box = local.create()
            assert next(events).event.sandbox_id == box.id

        (tmp_path / "second.key").write_text("half a key")
        assert "tls.key" in hang_up(daemon)
        eventually(lambda: "so the old ones stay" in daemon.log())
        assert serves("second")


def test_a_client_authority_that_is_removed_loses_its_open_connections(tmp_path):
    issue(tmp_path, "server", names="IP:127.0.0.1")
    for name in ("old", "new"):
        issue(tmp_path, name)
    issue(tmp_path, "client", by="old", names="DNS:client.invalid")
    config = f"""{FAKE}
        [tls]
        certificate = "{tmp_path}/server.pem"
        key = "{tmp_path}/server.key"
        client_ca = "{tmp_path}/clients.pem"
        [[callers]]
        certificate = "client.invalid"
    """

    def trust(*names):
        bundle = "".join((tmp_path / f"{name}.pem").read_text() for name in names)
        (tmp_path / "next.pem").write_text(bundle)
        (tmp_path / "next.pem").rename(tmp_path / "clients.pem")

    def is_shut_out():
        try:
            list(remote.list())
        except errors.SandboxdError:
            return True
        return False

    trust("old")
    with Daemon(config, tcp=True) as daemon:
        address = eventually(lambda: re.search(r"127\.0\.0\.1:\d+", daemon.log()))[0]
        with sandboxd.Client(
            address,
            token="",
            tls_ca=tmp_path / "server.pem",
            tls_cert=tmp_path / "client.pem",
            tls_key=tmp_path / "client.key",
            retry_time=0,
        ) as remote:
            assert not is_shut_out()
            trust("old", "new")
            ok(ctl(daemon, "reload"))
            assert not is_shut_out()
            trust("new")
            ok(ctl(daemon, "reload"))
            eventually(is_shut_out)


def test_a_config_from_a_pipe_is_not_read_again_as_empty(tmp_path):
    argv = ["sandboxd", "--config", "/dev/stdin", "--ready-fd", "1"]
    argv += ["--state-dir", tmp_path / "state", "--listen", f"unix:{tmp_path}/s"]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdin.write(DENY_RM.encode())
            process.stdin.close()
            assert process.stdout.read() == b"ready\n"
            done = run(["sandboxctl", "--address", f"unix:{tmp_path}/s", "reload"])
            assert "not a regular file" in refusal(done)
        finally:
            process.terminate()


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_is_told_each_step(tmp_path, monkeypatch, abstract):
    name = f"sandboxd-test-{os.getpid()}" if abstract else str(tmp_path / "notify")
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}" if abstract else name)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}" if abstract else name)
        manager.settimeout(PATIENCE)

        def told():
            return dict(
                line.split("=", 1) for line in manager.recv(4096).decode().splitlines()
            )

        with Daemon(FAKE) as daemon:
            assert told() == {"READY": "1", "STATUS": "serving"}
            ok(ctl(daemon, "drain"))
            assert told() == {"STATUS": "draining"}
            rewrite(daemon, FAKE + '"a\\nREADY=0" = 1')
            daemon.process.send_signal(signal.SIGHUP)
            assert told().keys() == {"RELOADING", "MONOTONIC_USEC"}
            after = told()
            assert after["READY"] == "1"
            assert after["STATUS"].startswith("draining; nothing was reloaded")
        assert told()["STOPPING"] == "1"

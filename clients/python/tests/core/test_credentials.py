import contextlib
import re
import socket
import subprocess

import pytest
from doc_snippets import snippets
from real_daemon import Daemon, eventually

import sandboxd
from sandboxd import errors

TOKEN = "made-up-token-" + "a" * 32


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")

    def issue(name, *flags):
        argv = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        argv += ["-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*argv, *flags], cwd=folder, check=True, capture_output=True)

    leaf = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    issue("ca")
    issue("stranger")
    issue("server", *leaf, "-addext", "subjectAltName=IP:127.0.0.1")
    issue("agent", *leaf)
    (folder / "acme.token").write_text(TOKEN)
    return folder


@contextlib.contextmanager
def serving(pki, name):
    config = f"""
        tls.certificate = "{pki}/{name}.pem"
        tls.key = "{pki}/{name}.key"
        tls.client_ca = "{pki}/ca.pem"
        callers = [{{ certificate = "agent" }}, {{ token_file = "{pki}/acme.token" }}]
    """
    with Daemon(config, tcp=True) as daemon:
        yield eventually(lambda: re.search(r"127\.0\.0\.1:\d+", daemon.log()))[0]


@pytest.fixture(scope="module")
def address(pki):
    with serving(pki, "server") as found:
        yield found


def test_a_token_over_tls_runs_a_command(connect, address, pki, monkeypatch):
    monkeypatch.setenv("SANDBOXD_ADDRESS", address)
    monkeypatch.setenv("SANDBOXD_TOKEN", TOKEN + "\n")
    monkeypatch.setenv("SANDBOXD_TLS_CA", f"{pki}/ca.pem")
    with connect().create() as box:
        box.files.write("f", [b"over tls"])
        assert box.run(["cat", "f"]).stdout == b"over tls"


def test_a_certificate_names_the_caller(connect, address, pki, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", f"{pki}/ca.pem")
    monkeypatch.setenv("SANDBOXD_TLS_CERT", f"{pki}/agent.pem")
    monkeypatch.setenv("SANDBOXD_TLS_KEY", f"{pki}/agent.key")
    assert connect(address).whoami().name == "cert:agent"


def test_files_from_windows_work(connect, address, pki, tmp_path):
    def copy(*names):
        text = "\ufeff".join((pki / name).read_text().strip() + "\n\n" for name in names)
        (tmp_path / names[0]).write_text(text, encoding="utf-8-sig", newline="\r\n")
        return tmp_path / names[0]

    ca = copy("ca.pem")
    by_token = connect(address, tls_ca=ca, token_file=copy("acme.token"))
    assert by_token.whoami().name == "token:bootstrap"
    apart = connect(address, tls_ca=ca, tls_cert=copy("agent.pem"), tls_key=copy("agent.key"))
    together = connect(address, tls_ca=ca, tls_cert=copy("agent.pem", "agent.key"))
    assert apart.whoami().name == together.whoami().name == "cert:agent"


def test_a_wrong_token_is_refused_and_not_shown(connect, address, pki):
    wrong = "b" * 40
    for client in (connect(token=wrong), connect(address, tls_ca=pki / "ca.pem", token=wrong)):
        with pytest.raises(errors.UnauthenticatedError, match="token") as raised:
            client.create()
        assert wrong not in repr(raised.value) + repr(client)


def test_a_daemon_that_is_not_trusted_is_not_used(connect, address, pki):
    with pytest.raises(errors.TlsError, match="trusted CA"):
        connect(address, tls_ca=pki / "stranger.pem", token=TOKEN).connect()
    with serving(pki, "agent") as misnamed, pytest.raises(errors.TlsError, match="another name"):
        connect(misnamed, tls_ca=pki / "ca.pem").connect()


def test_a_port_without_a_daemon_is_named(connect, pki):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(errors.DaemonUnreachableError, match=address):
            connect(address, tls_ca=pki / "ca.pem").whoami()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"address": "http://a:1"}, "unix:PATH or HOST:PORT"),
        ({"address": "a:70000"}, "unix:PATH or HOST:PORT"),
        ({"address": "unix:/" + "a" * 200}, "shorter"),
        ({"address": "unix:/a"}, "TLS files need"),
        ({"token": "TOKEN=hidden"}, "characters that no token has"),
        ({"token": " "}, "is empty"),
        ({"token": "a", "token_file": "acme.token"}, "either"),
        ({"token_file": "missing"}, "cannot read the token file"),
        ({"tls_ca": "acme.token"}, "no certificate"),
        ({"tls_key": "agent.key"}, "no certificate"),
        ({"tls_cert": "agent.pem"}, "no private key"),
        ({"tls_cert": "agent.pem", "tls_key": "ca.key"}, "does not belong"),
        ({"retry_time": -1}, "retry_time"),
    ],
)
def test_bad_settings_are_named_before_any_call(address, pki, monkeypatch, options, cause):
    monkeypatch.chdir(pki)
    with pytest.raises(errors.InvalidArgumentError, match=cause) as raised:
        sandboxd.Client(**{"address": address, "tls_ca": "ca.pem", **options})
    assert "hidden" not in str(raised.value)


def test_a_socket_path_may_have_any_character(connect, daemon, tmp_path_factory):
    link = tmp_path_factory.mktemp("s") / "a b%41?#é"
    link.symlink_to(daemon.address.removeprefix("unix:"))
    assert connect(f"unix://{link}").whoami().tenant == "default"


def test_the_manuals_example(address, pki, monkeypatch):
    monkeypatch.chdir(pki)
    (snippet,) = snippets("docs/python.md", "Finding the daemon")
    assert "host.example.com:7443" in snippet
    exec(snippet.replace("host.example.com:7443", address), {"sandboxd": sandboxd})  # noqa: S102

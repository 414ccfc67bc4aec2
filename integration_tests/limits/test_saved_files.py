"""Each kind of file, as editors save it: it means what a clean one does, or the cause is named."""

import codecs
import json

import pytest
from operating import api_server, call_api, issue
from rig import TCP
from table import Refused

# Each takes clean text, which ends in a newline.
ACCEPTED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "mark, crlf and empty lines": lambda text: (
        (text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig")
    ),
    "no last newline": lambda text: text.rstrip("\n").encode(),
}
UTF_16 = {
    "little-endian": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "no mark": lambda text: text.encode("utf-16-le"),
}
WORDS = "naïve-Привет-日本語-مرحبا-🙂"
TOKEN = "made-up-0123456789-0123456789-0123456789"


def config(line):
    """Checks a config in which FILE is the file, and PKI the folder of the certificates."""

    def read(rig, file):
        return rig.check_config(
            line.replace("FILE", f'"{file}"').replace("PKI", str(rig.folder))
        )

    return read


def created(flag):
    def read(rig, file):
        box = rig.ctl("create", flag, file).strip()
        try:
            found = rig.get(box)
            return (
                found.network,
                found.policy,
                rig.sh(box, "grep -r . .; printenv WORDS; true"),
            )
        finally:
            rig.call("DeleteSandbox", sandbox_id=box)

    return read


def planned(rig, file):
    flags = ["--agent", "codex", "-f", file, "--dry-run", "--json"]
    return json.loads(rig.ctl("agent", "run", *flags, "Go."))["launch"]


def pem(name):
    return lambda rig: (rig.folder / name).read_text()


KUBERNETES = '[backends.kubernetes]\nguest_image = "guest:1"\n'
DOCKER = '[backends.docker]\naddress = "tcp://127.0.0.1:1"\n'
KINDS = {
    "config": (
        f'# {WORDS}\n[log]\nlevel = "Debug"\n[templates.a]\nworking_directory = "/{WORDS}"\n',
        lambda rig, file: rig.program("sandboxd", "--check-config", "--config", file),
    ),
    "manifest": (
        (
            f'environment.WORDS = "{WORDS}"\n[[entries]]\npath = "{WORDS}"\ncontent = """\na\nb\n"""\n'
            "[[setup]]\nshell = '''\ncat >c <<END\nd\nEND\n'''\ntimeout = \"1H30M\"\n"
        ),
        created("--manifest"),
    ),
    "policy": (
        f'{{\n"policy": {{"exec_rules": [{{"effect": "RULE_EFFECT_DENY", "commands": ["{WORDS}"]}}]}}\n}}\n',
        created("--policy"),
    ),
    "description": (f'instructions = """\n{WORDS}\nBe kind.\n"""\n', planned),
    "the daemon's token": (f"{TOKEN}\n", config("[[callers]]\ntoken_file = FILE")),
    "a configured secret": (
        f"{TOKEN}\n",
        config('secrets.a = {file = FILE, hosts = "a.invalid"}'),
    ),
    "the audit key": (f"{TOKEN}\n", config("audit.key_file = FILE")),
    "a provider's key": (f"{TOKEN}\n", config("backends.e2b.api_key_file = FILE")),
    "an upstream proxy's credentials": (
        f"{WORDS}:made-up\n",
        config(
            '[egress]\nupstream_proxy = "http://127.0.0.1:1"\nupstream_credentials_file = FILE'
        ),
    ),
    "extra roots": (pem("ca.pem"), config("egress.extra_roots = FILE")),
    "the daemon's certificate": (
        pem("daemon.pem"),
        config(TCP + 'tls = {certificate = FILE, key = "PKI/daemon.key"}'),
    ),
    "the daemon's key": (
        pem("daemon.key"),
        config(TCP + 'tls = {certificate = "PKI/daemon.pem", key = FILE}'),
    ),
    "the clients' CA": (
        pem("ca.pem"),
        config(
            TCP
            + 'tls = {certificate = "PKI/daemon.pem", key = "PKI/daemon.key", client_ca = FILE}'
        ),
    ),
    "an engine's CA": (pem("ca.pem"), config(DOCKER + "ca_file = FILE")),
    "a provider's CA": (pem("ca.pem"), config("backends.e2b.ca_file = FILE")),
}


@pytest.fixture(scope="module", autouse=True)
def certificates(shared_rig):
    issue(shared_rig.folder, "ca")
    issue(shared_rig.folder, "daemon", by="ca", names="IP:127.0.0.1")


def saved(rig, data):
    file = rig.folder / WORDS
    file.write_bytes(data)
    return file


def assert_reads_alike(rig, text, read):
    clean = read(saved(rig, text.encode()))
    for name, save in ACCEPTED.items():
        assert read(saved(rig, save(text))) == clean, name
    for save in UTF_16.values():
        with pytest.raises(Refused, match="UTF-8"):
            read(saved(rig, save(text)))
    return clean


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_means_the_same_or_is_refused_as_utf_16(rig, kind):
    text, read = KINDS[kind]
    assert_reads_alike(
        rig, text(rig) if callable(text) else text, lambda file: read(rig, file)
    )


@pytest.mark.parametrize("kind", ["config", "manifest", "description"])
def test_toml_in_a_legacy_form_is_refused_with_the_line(rig, kind):
    text, read = KINDS[kind]
    for data, cause in (
        (f"\n# café\n{text}".encode("cp1252", "replace"), ":2: the line is not UTF-8"),
        (text.replace("\n", "\r").encode(), ":1: a line ends with a lone CR"),
    ):
        with pytest.raises(Refused, match=cause):
            read(rig, saved(rig, data))


def test_a_pod_template_may_also_be_utf_16(rig):
    # A refusal that quotes the key shows that it was read.
    text = f"metadata:\n  labels:\n    sandboxd/owner: {WORDS}\n"
    for save in [*ACCEPTED.values(), *UTF_16.values()]:
        with pytest.raises(Refused, match="sandboxd/owner"):
            config(KUBERNETES + "pod_template = FILE")(rig, saved(rig, save(text)))


def test_what_cannot_be_seen_in_yaml_is_named(rig):
    for text, cause in (
        ("# A pod\rspec:\r  priority: 7\r", "lone CR"),
        ("spec:\n\tpriority: 7\n", "line 2 is indented with a tab"),
        ("spec:\n  priority:\u00a07\n  hostname: box\n", "line 2 has a no-break space"),
    ):
        with pytest.raises(Refused, match=cause):
            config(KUBERNETES + "pod_template = FILE")(rig, saved(rig, text.encode()))


def test_a_secret_reaches_its_host_without_its_files_mark_or_newline(rig):
    rules = {"rules": [{"hosts": ["api.invalid"]}]}
    with api_server(rig.folder) as server:
        file = saved(rig, TOKEN.encode())
        table = f'secrets.configured = {{file = "{file}", hosts = "api.invalid"}}\n'
        with (
            rig.another(table + server.config) as other,
            other.daemon.client() as client,
        ):

            def put(file):
                other.ctl(
                    "secret",
                    "put",
                    "given",
                    "--host",
                    "api.invalid",
                    "--from-file",
                    file,
                )

            def sent_by(name):
                assert call_api(
                    client.get(other.create(secrets=[name], network=rules))
                ).ok
                return server.seen.pop()

            def read(file):
                put(file)
                return sent_by("given"), sent_by("configured")

            assert (
                assert_reads_alike(rig, f"{TOKEN}\n", read) == (f"Bearer {TOKEN}",) * 2
            )


def test_tls_and_tokens_work_with_files_that_were_joined_from_marked_ones(rig):
    def joined(*names):
        save = ACCEPTED["mark, crlf and empty lines"]
        file = rig.folder / "+".join(["saved", *names])
        file.write_bytes(
            b"".join(save((rig.folder / name).read_text()) for name in names)
        )
        return file

    issue(rig.folder, "stranger")
    issue(rig.folder, "agent", by="ca")
    rig.file("token", TOKEN)
    roots, identity = (
        joined("stranger.pem", "ca.pem"),
        joined("daemon.pem", "daemon.key"),
    )
    table = f"""
        tls = {{certificate = "{identity}", key = "{identity}", client_ca = "{roots}"}}
        callers = [{{certificate = "agent"}}, {{token_file = "{joined("token")}"}}]"""
    with rig.another(table, tcp=True) as other:
        whoami = ["sandboxctl", "--address", other.tcp_address(), "--tls-ca", roots]
        for flags, caller in (
            (["--tls-cert", joined("agent.pem", "agent.key")], "cert:agent"),
            (["--token-file", joined("token")], "token:bootstrap"),
        ):
            assert caller in other.program(*whoami, *flags, "whoami")


@pytest.mark.parametrize(
    ("size", "time"),
    [
        ("512M", "90s"),
        ("512MiB", "1m30s"),
        ("0.5g", "1.5M"),
        ("524288 kB", "90"),
        ("536870912", "90000ms"),
    ],
)
def test_flags_and_the_config_read_a_size_and_a_duration_alike(rig, size, time):
    printed = rig.check_config(f'defaults.memory = "{size}"\nleases.default = "{time}"')
    assert 'memory = "512MiB"' in printed and 'default = "1m30s"' in printed
    box = rig.get(rig.ctl("create", "--memory", size, "--ttl", time).strip())
    assert (box.resources.memory_bytes, box.lease.ttl.seconds) == (512 << 20, 90)
    rig.call("DeleteSandbox", sandbox_id=box.id)

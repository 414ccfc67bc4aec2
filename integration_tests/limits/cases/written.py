"""The files that people write, and the messages of MCP hosts."""

import itertools
import json

from operating import issue
from rig import TCP
from table import Refused, case, refuses

from .sizes import nested, of_size


def commented(size, text, comment="#"):
    return of_size(size, lambda padding: f"{text}\n{comment}{padding}")


@refuses("The config file", "larger than")
def _(rig, size):
    hosts = ",".join(f'"host-{i}.example.invalid"' for i in range(size // 200))
    rule = f'[[policy.egress]]\neffect = "allow"\nhosts = [{hosts}]'
    assert "host-9999.example.invalid" in rig.check_config(commented(size, rule))


def highest(what, *keys):
    """The row has one value for all keys, or one for each."""

    @case(what)
    def check(rig, row):
        for key, most in zip(keys, itertools.cycle(row.values)):
            rig.check_config(f"{key} = {most}")
            with row.refusal(key):
                rig.check_config(f"{key} = {most + 1}")


highest(
    "A count in `limits` or `previews`, `egress.connections` or `ports.connections`",
    "limits.sandboxes",
    "limits.calls",
    "limits.connections",
    "egress.connections",
    "ports.connections",
    "previews.total",
    "previews.per_sandbox",
    "previews.clients",
)
highest(
    "The most for `audit.max_files` and `audit.refusals_per_second`",
    "audit.max_files",
    "audit.refusals_per_second",
)
highest("The most for `policy.max_held_upload`", "policy.max_held_upload")


def with_manifest(rig, text):
    return rig.ctl("run", "--manifest", rig.file("manifest.toml", text), "--", "ls")


def with_description(rig, text):
    file = rig.file("agent.toml", text)
    return rig.ctl("agent", "run", "--agent", "codex", "-f", file, "--dry-run", "Go.")


@refuses("A manifest file", "larger than")
def _(rig, size):
    assert with_manifest(rig, commented(size, 'setup = [{shell = "touch a"}]')) == "a\n"


@refuses("A policy file", "larger than")
def _(rig, size):
    rig.ctl(
        "run",
        "--policy",
        rig.file("a.json", '{"policy": {}}'.ljust(size)),
        "--",
        "true",
    )


@refuses("An agent's description, or a file that it names", "larger than")
def _(rig, size):
    assert "made-up" in with_description(rig, commented(size, 'model = "made-up"'))


@refuses("A prompt or a cell that `sandboxctl` reads", "larger than")
def _(rig, size):
    plan = ["agent", "run", "--agent", "codex", "--dry-run", "-"]
    rig.ctl(*plan, input=b"x" * size)


def padded_certificate(rig, size):
    issue(rig.folder, "server")
    return rig.file(
        "padded.pem", commented(size, (rig.folder / "server.pem").read_text())
    )


@refuses("A TLS certificate or key file", "larger than")
def _(rig, size):
    certificate = padded_certificate(rig, size)
    rig.check_config(
        TCP + f'[tls]\ncertificate = "{certificate}"\nkey = "{rig.folder}/server.key"'
    )


@refuses("A file of `egress.extra_roots`", "larger than")
def _(rig, size):
    rig.check_config(f'egress.extra_roots = "{padded_certificate(rig, size)}"')


@refuses("The file `egress.upstream_credentials_file`", "larger than")
def _(rig, size):
    file = rig.file("credentials", "user:".ljust(size, "p"))
    file.chmod(0o600)
    rig.check_config(
        f'[egress]\nupstream_proxy = "http://proxy.invalid:3128"\nupstream_credentials_file = "{file}"'
    )


@refuses("A client's token file", "larger than")
def _(rig, size):
    token = rig.call("CreateToken", sandbox_id=(box := rig.create())).text
    file = rig.file("client.token", token.ljust(size, "\n"))
    rig.ctl("--token-file", file, "exec", box, "--", "true")


@case("Nesting of TOML")
def _(rig, row):
    def key(parts):
        return ".".join(["a"] * parts)

    # None of these counts.
    decoys = f"""# {"[." * 99}
        b = ["{"[." * 99}\\"", '{"{." * 99}', \"\"\"\n{"[." * 99}\"\"\"\", 1.5, {{c.d = []}}]
    """
    forms = (
        lambda levels: f"{key(levels)} = 1.5",
        lambda levels: f"[{key(levels - 1)}]",
        lambda levels: f"[[{key(levels - 3)}]]\n'a'.'a' = []",
        lambda levels: "a = " + "[" * (levels - 1) + "]" * (levels - 1),
        lambda levels: f"a = [{{b = 1, {key(levels - 3)} = {{}}}}]",
    )
    for read in (type(rig).check_config, with_manifest, with_description):
        for form in forms:
            with row.refusal("unknown key"):  # So it was parsed.
                read(rig, decoys + form(row.value))
            with row.refusal("levels deep"):
                read(rig, decoys + form(row.value + 1))
        with row.refusal(":1: it nests"):  # The parser's stack would not hold this.
            read(rig, forms[0](500_000))


def with_pod_template(rig, text):
    table = f'guest_image = "guest:1"\npod_template = "{rig.file("pod.yaml", text)}"'
    rig.check_config(f"[backends.kubernetes]\n{table}")


@case("Nesting of a kubeconfig or a pod template")
def _(rig, row):
    def aliased(levels):
        user = json.dumps(nested(levels - 12)).replace("1", "*a")
        return f"spec:\n  a: &a {json.dumps(nested(10))}\n  b: {user}"

    for form in (lambda levels: json.dumps({"spec": nested(levels - 1)}), aliased):
        with_pod_template(rig, form(row.value))
        with row.refusal("levels deep"):
            with_pod_template(rig, form(row.value + 1))


@refuses("What the aliases of such a file stand for", "aliases")
def _(rig, size):
    with_pod_template(
        rig, f"spec:\n  a: &a {'x' * (size - 2)}\n  b: *a"
    )  # With its quotes.


@refuses("Documents in such a file, of which all but one are empty", "not YAML")
def _(rig, count):
    with_pod_template(rig, "---\n" * count + "spec: {}")


@refuses("The path of a Unix socket", "107")
def _(rig, size):
    folder = rig.daemon.folder
    path = f"{folder}/".ljust(size, "s")
    serve = [
        "--ephemeral",
        "--listen",
        f"unix:{path}",
        "--state-dir",
        folder / f"state{size}",
    ]
    rig.program("sandboxd", *serve, input=b"")


def ask_mcp(rig, text):
    hello = {
        "id": 0,
        "method": "initialize",
        "params": {"protocolVersion": "2025-03-26"},
    }
    lines = [json.dumps({"jsonrpc": "2.0", **hello}), text, ping()]
    printed = rig.ctl("mcp", input="\n".join(lines).encode())
    _, reply, afterwards = map(json.loads, printed.splitlines())
    assert afterwards["result"] == {}
    if "error" in reply:
        raise Refused(reply["error"]["message"])
    return reply


def ping(value=0, number=1):
    """It has 6 values and 2 levels, if `value` is a number."""
    return json.dumps(
        {"jsonrpc": "2.0", "id": number, "method": "ping", "params": {"a": value}}
    )


refuses("A message to the MCP server", "MiB")(
    lambda rig, size: ask_mcp(rig, of_size(size, ping))
)
refuses("Values in that message", "values")(
    lambda rig, n: ask_mcp(rig, ping([0] * (n - 6)))
)
refuses("Nesting of that message", "levels")(
    lambda rig, n: ask_mcp(rig, ping(nested(n - 2)))
)


@refuses("Messages in an MCP batch", "a batch has")
def _(rig, count):
    batch = ",".join(ping(number=number) for number in range(count))
    assert len(ask_mcp(rig, f"[{batch}]")) == count


@refuses("The `--max-output` of the MCP server", "--max-output must be")
def _(rig, size):
    rig.ctl("mcp", "--max-output", str(size), input=b"")

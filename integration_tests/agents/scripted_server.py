"""One HTTPS server that is every model's API, and an MCP server at /mcp."""

import http.server
import json
import ssl
import subprocess
import sys
import threading
from dataclasses import dataclass
from email.message import Message

from model_apis import BY_PATH_END, Hang, Refuse, Say
from programs import mcp_server

HOSTS = (
    "api.openai.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "gateway.test",
    "mcp.test",
)
MCP_WORD = "quince"


@dataclass
class Request:
    path: str
    headers: Message
    text: str

    @property
    def key(self):
        given = [self.headers[name] for name in ("x-goog-api-key", "x-api-key")]
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return next(filter(None, given), bearer)


class Script:
    """What the model is to answer, one step for each request, and what reaches the servers."""

    def __init__(self, steps):
        self.steps = list(steps)
        self.requests = []
        self.strays = []
        self.mcp_requests = []
        self.mcp_calls = []
        self.hanging = threading.Event()
        self.released = threading.Event()

    def next_step(self):
        if not self.steps:
            return Say("the script has ended")
        return self.steps[0] if isinstance(self.steps[0], Refuse) else self.steps.pop(0)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *details):
        pass

    def reply(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body.encode()))
        self.end_headers()
        self.wfile.write(body.encode())

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def serve(self):
        script = self.server.script
        path = self.path.partition("?")[0]
        request = Request(path, self.headers, self.read_body().decode())
        apis = [api for end, api in BY_PATH_END.items() if path.endswith(end)]
        if path == "/mcp":
            self.serve_mcp(script, request)
        elif apis and self.command == "POST":
            self.serve_model(script, request, apis[0])
        else:
            script.strays.append(request)
            self.reply(404)

    do_GET = do_POST = do_DELETE = serve

    def serve_mcp(self, script, request):
        if self.command != "POST":
            return self.reply(405)
        script.mcp_requests.append(request)
        body = json.loads(request.text)
        response = mcp_server.answer(body, MCP_WORD, script.mcp_calls.append)
        return self.reply(200, json.dumps(response)) if response else self.reply(202)

    def serve_model(self, script, request, api):
        script.requests.append(request)
        step = script.next_step()
        if isinstance(step, Hang):
            script.hanging.set()
            script.released.wait()
            step = script.next_step()
        if isinstance(step, Refuse):
            error = {"code": step.status, "message": "the key is not valid"}
            return self.reply(step.status, json.dumps({"error": error}))
        events = api(step, json.loads(request.text))
        stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return self.reply(200, stream, "text/event-stream")


def make_identity(certificate, *flags):
    argv = ["openssl", "req", "-x509", "-nodes", "-days", "2", *flags]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    argv += ["-subj", f"/CN={certificate.stem}", "-out", certificate]
    argv += ["-keyout", certificate.with_suffix(".key")]
    subprocess.run(argv, check=True, capture_output=True)


class ScriptedServer(http.server.ThreadingHTTPServer):
    """Its certificate for HOSTS, and the authority of that, are made in `folder`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = Script([])
        self.authority, own = folder / "authority.pem", folder / "server.pem"
        make_identity(self.authority)
        names = ",".join(f"DNS:{host}" for host in HOSTS)
        extensions = [f"subjectAltName={names}", "basicConstraints=CA:false"]
        signed = ["-CA", self.authority, "-CAkey", self.authority.with_suffix(".key")]
        make_identity(own, *signed, *(f"-addext={each}" for each in extensions))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(own, own.with_suffix(".key"))
        self.socket = tls.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )

    def play(self, *steps):
        """Replaces the script, and returns the new one."""
        self.script.released.set()
        self.script = Script(steps)
        return self.script

    def egress_config(self):
        """The TOML that leads a daemon's connections for HOSTS here."""
        routes = [f'"{host}:443" = "127.0.0.1:{self.server_port}"' for host in HOSTS]
        return "\n".join(
            [
                "[egress]",
                f"allow_private = {list(HOSTS)}",
                f'extra_roots = ["{self.authority}"]',
                "[egress.hosts]",
                *routes,
                "",
            ]
        )

    def handle_error(self, request, address):
        """Tests kill agents in the middle of a request, which is no news."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *details):
        self.script.released.set()
        self.shutdown()
        self.server_close()

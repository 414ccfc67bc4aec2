"""Stands before the real API server, and causes faults that it cannot be asked for.

Usage: api_relay.py CLUSTER FOLDER. It prints its port, and then each request. It adds the token of
the user `daemon`, and has every list come in pages of one. A file in FOLDER switches on the fault
of its name; those in the second group happen once, and then remove their file.

  down         Every connection is cut.
  deaf         Watches are cut.
  late         A create gets 504, and reaches the server once the file is gone.

  busy         A create gets 429.
  conflict     A create gets 409, as when two are counted against a quota at once.
  twice        A create reaches the server twice, as after a lost reply.
  stale-watch  A watch gets the event 410, as for a version that the server has forgotten.
  stale-page   A list's next page gets 410.
"""

import contextlib
import http.client
import http.server
import json
import re
import select
import socket
import ssl
import sys
import time
from pathlib import Path

CLUSTER, FOLDER = map(Path, sys.argv[1:])
SERVER = ("10.200.0.1", 6443)
TRUST = ssl.create_default_context(cafile=CLUSTER / "ca.crt")
TOKEN = (CLUSTER / "daemon.token").read_text().strip()


def once(fault):
    try:
        (FOLDER / fault).unlink()
    except FileNotFoundError:
        return False
    return True


def status(code, reason):
    return {"kind": "Status", "code": code, "reason": reason}


class Relay(http.server.BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        creates = (
            self.command == "POST"
            and "/pods?" in self.path
            and "dryRun" not in self.path
        )
        if self.is_cut():
            return
        sys.stdout.write(f"{self.command} {self.path}\n")
        sys.stdout.flush()
        if creates and once("busy"):
            self.refuse(429, "TooManyRequests")
        elif creates and (FOLDER / "late").exists():
            self.refuse(504, "Timeout")
            self.connection.shutdown(socket.SHUT_WR)
            while (FOLDER / "late").exists():
                time.sleep(0.05)
            self.forward_unseen(body)
        elif creates and once("conflict"):
            self.refuse(409, "Conflict")
        elif "continue=" in self.path and once("stale-page"):
            self.refuse(410, "Expired")
        elif "watch=" in self.path and once("stale-watch"):
            self.answer(200, {"type": "ERROR", "object": status(410, "Expired")})
        else:
            if creates and once("twice"):
                self.forward_unseen(body)
            with self.forward(body) as server, contextlib.suppress(OSError):
                self.splice(server)

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def is_cut(self):
        return (FOLDER / "down").exists() or (
            "watch=" in self.path and (FOLDER / "deaf").exists()
        )

    def refuse(self, code, reason):
        self.answer(code, status(code, reason))

    def answer(self, code, body):
        self.send_response(code)
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")

    def forward(self, body):
        path = re.sub(r"limit=\d+", "limit=1", self.path)
        headers = {
            "Connection": "close",
            **self.headers,
            "Authorization": f"Bearer {TOKEN}",
        }
        lines = [
            f"{self.command} {path} HTTP/1.1",
            *(f"{k}: {v}" for k, v in headers.items()),
        ]
        server = TRUST.wrap_socket(
            socket.create_connection(SERVER), server_hostname=SERVER[0]
        )
        server.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        return server

    def forward_unseen(self, body):
        with self.forward(body) as server:
            http.client.HTTPResponse(server).begin()

    def splice(self, server):
        peers = {server: self.connection, self.connection: server}
        server.settimeout(0.05)  # TLS can be readable with nothing to read.
        while True:
            readable = select.select(list(peers), [], [], 0.05)[0]
            if self.is_cut():
                return
            for source in readable:
                with contextlib.suppress(TimeoutError):
                    if not (data := source.recv(1 << 16)):
                        return
                    peers[source].sendall(data)


with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
    sys.stdout.write(f"{relay.server_port}\n")
    sys.stdout.flush()
    relay.serve_forever()

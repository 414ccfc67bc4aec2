"""Usage: https_mock.py FOLDER. Serves api.test on 127.0.0.1, and prints its port once it does.

It signs its own certificate, FOLDER/mock.crt. It answers a GET with the SHA-256 sum of the request's
Authorization header, and as a registry it has no image.
"""

import hashlib
import http.server
import ssl
import subprocess
import sys


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = hashlib.sha256(
            self.headers.get("Authorization", "").encode()
        ).hexdigest()
        self.send_response(404 if "/manifests/" in self.path else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


def main():
    certificate, key = f"{sys.argv[1]}/mock.crt", f"{sys.argv[1]}/mock.key"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
    )
    names = "-subj /CN=api.test -addext subjectAltName=DNS:api.test"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run(
        [*request.split(), *names.split(), *files], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()


main()

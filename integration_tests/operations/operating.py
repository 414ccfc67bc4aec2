"""What an operator does to a daemon, and the servers that one talks to."""

import contextlib
import hashlib
import http.server
import io
import json
import os
import ssl
import subprocess
import tarfile
import threading

import sandboxd
from real_daemon import PATIENCE

FAKE = 'default_backend = "fake"\n'


def run(argv, **options):
    return subprocess.run(
        argv,
        capture_output=True,
        timeout=PATIENCE,
        check=False,
        **{"text": True, **options},
    )


def ctl(daemon, *words, token="", **options):
    argv = ["sandboxctl", "--address", daemon.address, *words]
    environment = {
        key: value for key, value in os.environ.items() if "SANDBOXD_" not in key
    }
    return run(
        argv, env=environment | ({"SANDBOXD_TOKEN": token} if token else {}), **options
    )


def ok(done):
    """Returns the stdout of a program that has succeeded."""
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(done):
    """Returns the stderr of a program that has failed, but not crashed."""
    assert done.returncode in (1, 125), done
    return done.stderr


def rewrite(daemon, config):
    """Replaces all of the config but for the first line, which is `listen`."""
    file = daemon.folder / "config.toml"
    file.write_text(file.read_text().partition("\n")[0] + "\n" + config)


def reload(daemon, config):
    """Returns the keys that have changed."""
    rewrite(daemon, config)
    return json.loads(ok(ctl(daemon, "reload", "--json")))["changed_keys"]


def stop(daemon):
    daemon.process.terminate()
    assert daemon.process.wait(PATIENCE) == 0


def restore(daemon, archive, *flags, **options):
    argv = [
        "sandboxd",
        "--config",
        daemon.folder / "config.toml",
        "--restore",
        archive,
        *flags,
    ]
    return run([*argv, "--state-dir", daemon.folder / "state"], **options)


def client_of(daemon, token):
    return daemon.client(token=token.text)


def sh(box, script, **options):
    result = box.run(shell=script, **options)
    assert result.ok, result.stderr_text
    return result.stdout_text


def volume_at(path, name, **options):
    return sandboxd.v1.Mount(path=path, volume=name, **options)


def fingerprint(folder):
    """All that a write to anything in the folder would change."""
    found = {}
    for path in [folder, *folder.rglob("*")]:
        status = path.lstat()
        data = path.read_bytes() if path.is_file() and not path.is_symlink() else None
        found[path] = (status.st_mode, status.st_mtime_ns, status.st_ctime_ns, data)
    return found


def issue(folder, name, *, by=None, names=None):
    """Writes NAME.pem and NAME.key. Without `by`, that is an authority."""
    argv = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-subj",
        f"/CN={name}",
        "-newkey",
        "ec",
    ]
    argv += [
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-keyout",
        f"{name}.key",
        "-out",
        f"{name}.pem",
    ]
    if by:
        argv += [
            "-CA",
            f"{by}.pem",
            "-CAkey",
            f"{by}.key",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
    if names:
        argv += ["-addext", f"subjectAltName={names}"]
    ok(run(argv, cwd=folder))


@contextlib.contextmanager
def serving(answer, tls=None):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            body = answer(self)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *details):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def api_server(folder):
    """Serves https://api.invalid for a daemon with `config`, and answers with `body`.

    `seen` has the Authorization of each request.
    """
    issue(folder, "api-ca")
    issue(folder, "api", by="api-ca", names="DNS:api.invalid")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "api.pem", folder / "api.key")

    def answer(request):
        request.server.seen.append(request.headers["Authorization"])
        return request.server.body

    with serving(answer, tls) as server:
        server.seen, server.body = [], b"hello"
        server.config = f"""
            [egress]
            extra_roots = "{folder}/api-ca.pem"
            allow_private = ["api.invalid"]
            hosts = {{ "api.invalid:443" = "127.0.0.1:{server.server_port}" }}
        """
        yield server


def call_api(box):
    return box.run(
        ["curl", "--silent", "--show-error", "--fail", "https://api.invalid/"]
    )


def tar_of(files):
    """`files` has each one's contents by its name. All can be run."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _image_config(layers):
    rootfs = {"type": "layers", "diff_ids": [_digest(layer) for layer in layers]}
    return json.dumps(
        {"architecture": "amd64", "os": "linux", "rootfs": rootfs}
    ).encode()


def saved_image(reference, layers):
    """What `docker save` would write."""
    files = {f"{index}.tar": layer for index, layer in enumerate(layers)}
    manifest = [
        {"Config": "config.json", "RepoTags": [reference], "Layers": list(files)}
    ]
    files |= {
        "config.json": _image_config(layers),
        "manifest.json": json.dumps(manifest).encode(),
    }
    return tar_of(files)


@contextlib.contextmanager
def registry_server(layer_by_name):
    """Serves HOST/NAME:latest, each with its one layer, for a daemon with `config`."""
    paths = {}
    for name, layer in layer_by_name.items():

        def blob(kind, data, name=name):
            paths[f"/v2/{name}/blobs/{_digest(data)}"] = data
            media_type = f"application/vnd.oci.image.{kind}"
            return {"mediaType": media_type, "digest": _digest(data), "size": len(data)}

        manifest = {
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": blob("config.v1+json", _image_config([layer])),
            "layers": [blob("layer.v1.tar", layer)],
        }
        paths[f"/v2/{name}/manifests/latest"] = json.dumps(manifest).encode()
    with serving(lambda request: paths.get(request.path, b"{}")) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        server.config = f'[registries."{server.host}"]\nplain_http = true\n'
        yield server

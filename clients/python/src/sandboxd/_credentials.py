"""Reads and checks a caller's token and TLS files."""

from __future__ import annotations

import codecs
import os
import re
import ssl
from pathlib import Path

import grpc

from sandboxd.errors import FailedPreconditionError, InvalidArgumentError

LocalPath = str | os.PathLike[str]

_MAX_TOKEN_BYTES = 4096
_MAX_PEM_BYTES = 4 << 20

# gRPC's default is a list of its own, without the CAs that this system's owner has added.
_SYSTEM_ROOTS = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


def read_token(token: str | None, token_file: LocalPath | None) -> str:
    """Returns the token to send, or nothing."""
    source = "the token"
    if token_file is not None:
        if token is not None:
            raise InvalidArgumentError("give either token or token_file")
        source = f"the token file {os.fspath(token_file)!r}"
        token = _read_text(token_file, "the token file", _MAX_TOKEN_BYTES).decode("latin-1")
    else:
        if token is None:
            source, token = "SANDBOXD_TOKEN", os.environ.get("SANDBOXD_TOKEN", "")
        if not token:
            return ""
    token = token.removeprefix("\ufeff").strip()
    if len(token) > _MAX_TOKEN_BYTES or not re.fullmatch(r"[A-Za-z0-9._~+/-]+=*", token):
        fault = "has characters that no token has" if token else "is empty"
        raise InvalidArgumentError(
            f"{source} {fault}; it must hold just the line that `sandboxctl token create` printed"
        )
    return token


def read_tls(
    ca: LocalPath | None, certificate: LocalPath | None, key: LocalPath | None
) -> grpc.ChannelCredentials:
    ca = ca or os.environ.get("SANDBOXD_TLS_CA") or os.environ.get("SSL_CERT_FILE")
    certificate = certificate or os.environ.get("SANDBOXD_TLS_CERT")
    key = key or os.environ.get("SANDBOXD_TLS_KEY")
    roots = _read_certificates(ca or _system_roots(), "the CA file")
    if not certificate:
        if key:
            raise InvalidArgumentError(
                "there is a TLS key but no certificate; name that in SANDBOXD_TLS_CERT"
            )
        return grpc.ssl_channel_credentials(roots)
    chain = _read_certificates(certificate, "the TLS certificate")
    return grpc.ssl_channel_credentials(roots, _read_key(key or certificate, certificate), chain)


def _system_roots() -> str:
    for path in _SYSTEM_ROOTS:
        if os.access(path, os.R_OK):
            return path
    raise FailedPreconditionError(
        "found no CA certificates on this system; name the daemon's CA in SANDBOXD_TLS_CA"
    )


def _read_text(path: LocalPath, kind: str, max_bytes: int) -> bytes:
    what = f"{kind} {os.fspath(path)!r}"
    try:
        with open(path, "rb") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {what}: {error.strerror}") from None
    if len(text) > max_bytes:
        raise InvalidArgumentError(f"{what} has more than {max_bytes} bytes")
    if b"\0" in text:
        raise InvalidArgumentError(f"{what} is UTF-16 or binary; save it as UTF-8 text")
    # Each of the files that were joined to make this one may have had a mark.
    return text.replace(codecs.BOM_UTF8, b"").replace(b"\r\n", b"\n")


def _read_certificates(path: LocalPath, kind: str) -> bytes:
    pem = _read_text(path, kind, _MAX_PEM_BYTES)
    try:
        checker = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        checker.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise InvalidArgumentError(
            f"{kind} {os.fspath(path)!r} holds no certificate in PEM form"
        ) from None
    return pem


def _suits_openssl(path: LocalPath) -> bool:
    """A pipe cannot be read twice, and OpenSSL passes over a block behind a later mark."""
    return os.path.isfile(path) and codecs.BOM_UTF8 not in Path(path).read_bytes()[1:]


def _read_key(path: LocalPath, certificate: LocalPath) -> bytes:
    pem = _read_text(path, "the TLS key", _MAX_PEM_BYTES)
    what = f"the TLS key {os.fspath(path)!r}"
    if b"PRIVATE KEY-----" not in pem:
        raise InvalidArgumentError(f"{what} holds no private key; name one in SANDBOXD_TLS_KEY")
    if re.search(rb"BEGIN ENCRYPTED|,ENCRYPTED", pem):
        raise InvalidArgumentError(f"{what} has a passphrase; remove it with `openssl pkey`")
    if _suits_openssl(path) and _suits_openssl(certificate):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(certificate, path, "")
        except ssl.SSLError:
            raise InvalidArgumentError(f"{what} does not belong to the TLS certificate") from None
    return pem

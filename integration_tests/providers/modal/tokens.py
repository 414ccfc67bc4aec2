"""Short-lived tokens in the form of a JWT."""

import base64
import json
import secrets
import time

from grpclib import GRPCError, Status


class Tokens:
    def __init__(self) -> None:
        self._granted: dict[str, tuple[str, int]] = {}

    def grant(self, subject: str) -> str:
        end = int(time.time()) + 1200
        parts = [json.dumps(each).encode() for each in ({"alg": "HS256"}, {"exp": end})]
        parts.append(secrets.token_bytes(24))
        token = ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        self._granted[token] = subject, end
        return token

    def check(self, token: str, subject: str) -> None:
        granted_to, end = self._granted.get(token, ("", 0))
        if granted_to != subject or end < time.time():
            raise GRPCError(Status.UNAUTHENTICATED, "the token is not valid")

    def revoke_all(self) -> None:
        self._granted.clear()

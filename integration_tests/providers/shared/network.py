"""A provider's firewall, and the made-up Internet behind it: a few sites that only greet."""

import asyncio
import contextlib
import fnmatch
import ipaddress
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# Names and addresses that are reserved for tests and documentation.
SITES = {"one.example.test": "203.0.113.10", "two.example.test": "203.0.113.20"}
SITE_PORTS = (80, 443)
ENDPOINTS = [(address, port) for address in SITES.values() for port in SITE_PORTS]

GATEWAY = "192.0.2.1"
OUTSIDE_SETUP = f"""link add gate type veth peer name eth0 netns {{pid}}
address add {GATEWAY}/24 dev gate
link set gate up
link set lo up
route add local 203.0.113.0/24 dev lo
"""
INSIDE_SETUP = f"""link set lo up
address add 192.0.2.2/24 dev eth0
link set eth0 up
route add 203.0.113.0/24 via {GATEWAY}
"""


def _matches(rule: str, name: str) -> bool:
    try:
        return ipaddress.ip_address(SITES[name]) in ipaddress.ip_network(rule, strict=False)
    except ValueError:
        return fnmatch.fnmatchcase(name, rule)


@dataclass(frozen=True)
class Network:
    """Rules are addresses, CIDRs, or names with `*`. `allow` wins, then `deny`, then `default`."""

    default: bool
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    allowed_ports: Sequence[int] = SITE_PORTS
    """Those on which `allow` counts."""

    def permits(self, name: str, port: int = 80) -> bool:
        if port in self.allowed_ports and any(_matches(rule, name) for rule in self.allow):
            return True
        return self.default and not any(_matches(rule, name) for rule in self.deny)


OPEN = Network(default=True)
BLOCKED = Network(default=False)


async def serve_site(
    listener: socket.socket, permits: Callable[[str, int], bool]
) -> asyncio.Server:
    """Answers plain HTTP with the site's name, or hangs up on a box that may not reach it."""
    address, port = listener.getsockname()
    name = next(name for name in SITES if SITES[name] == address)

    async def greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            if permits(name, port):
                await reader.readuntil(b"\r\n\r\n")
                writer.write(f"HTTP/1.0 200 OK\r\n\r\nhello from {name}".encode())

    return await asyncio.start_server(greet, sock=listener)

"""How a provider joins the suite: its folder's provider.py defines `PROVIDER`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .stand_in import StandIn


@dataclass(frozen=True, kw_only=True)
class Provider:
    name: str
    """Of the folder, and of the backend."""
    stand_in: Callable[..., StandIn]
    settings: Callable[[Any], str]
    """Given the stand-in, the lines of the table `[backends.NAME]`."""
    sdk_check: str
    """A file in the folder, .py or .js, that drives the official SDK and fails if it is misled."""
    sdk_environment: Callable[[Any], Mapping[str, str]]
    """Given the stand-in, the variables that point the SDK at it."""
    required: str
    """Capabilities that the backend must declare, such as `PORTS EGRESS`."""
    create_route: str
    list_route: str | None
    """None if the provider has no list."""
    sdk_bench: str = "sdk_bench.py"
    """A file in the folder that takes the steps of round_trips.py with the official SDK."""
    has_expiry: bool = True
    keeps_snapshots: bool = True
    """Otherwise the daemon does."""
    has_firewall: bool = False
    """The backend gives it the plain rules."""
    interpreter_image: str = ""
    """The line of the table that chooses an image with the server of e2b/jupyter.py, if there is one."""
    interpreter_port: int = 0
    pause_stops: bool = False
    """A pause of a sandbox in which nothing runs stops its machine."""
    routes_without_sdk: Mapping[str, str] = field(default_factory=dict)
    """Routes that the backend uses and the SDK cannot, each with the reason."""
    contract_environment: Mapping[str, str] = field(default_factory=dict)
    """More variables for the contract suite, such as `SANDBOXD_TEST_IMAGE`."""

    @property
    def isolates(self) -> bool:
        return "NETWORK_ISOLATION" in self.required.split()

    def table(self, stand_in: StandIn) -> str:
        return f"[backends.{self.name}]\n{self.settings(stand_in)}\n"

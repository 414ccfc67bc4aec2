"""Two tenants of one daemon: `troubled` meets a hardship, and `other` must not notice."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import grpc
from bare_api import BareApi, reason_of
from enclosure import Enclosure
from sandboxd import v1

WORK = b"acknowledged\n"


@dataclass
class Tenant:
    token: str
    api: BareApi
    box: v1.Sandbox  # Its file `work` has WORK.

    def expect_work_kept(self) -> None:
        assert self.api.run(self.box.id, argv=["cat", "work"]).stdout == WORK

    def expect_served(self) -> None:
        self.expect_work_kept()
        box = self.api.create().id
        self.api.write(box, "large", bytes(1 << 20))
        assert self.api.read(box, "large") == bytes(1 << 20)
        self.api.delete(box)


@dataclass
class Neighbours:
    daemon: Enclosure
    troubled: Tenant
    other: Tenant
    connections: contextlib.ExitStack

    def connect(self, token: str = "") -> BareApi:
        return self.connections.enter_context(BareApi(self.daemon.address, token))

    def reconnect(self) -> None:
        for tenant in (self.troubled, self.other):
            tenant.api = self.connect(tenant.token)

    def expect_recovered(self) -> None:
        self.troubled.expect_served()
        self.other.expect_served()
        assert self.connect().call(v1.VerifyAuditRequest()).intact


@contextlib.contextmanager
def neighbours(config: str = "", disk: str = "") -> Iterator[Neighbours]:
    config = "tenants = { troubled = {}, other = {} }\n" + config
    with Enclosure(config, disk=disk) as daemon, contextlib.ExitStack() as connections:
        tenants = []
        for name in ("troubled", "other"):
            with daemon.client() as admin:
                token = admin.tokens.create(tenant=name).text
            api = connections.enter_context(BareApi(daemon.address, token))
            tenants.append(Tenant(token, api, api.create()))
            api.write(tenants[-1].box.id, "work", WORK)
        yield Neighbours(daemon, tenants[0], tenants[1], connections)


def refusal_of(call: Callable[[], object]) -> str:
    """Gives "REASON: message", or nothing if the call succeeds."""
    try:
        call()
    except grpc.RpcError as error:
        assert reason_of(error), error
        return f"{reason_of(error)}: {error.details()}"
    return ""

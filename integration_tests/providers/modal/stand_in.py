"""Modal's API server, after the Python SDK and the descriptors in its package."""

import asyncio
import contextlib
import secrets
import ssl
from pathlib import Path
from typing import Any

from grpclib import GRPCError, Status
from integration_tests.providers.shared.box import Spec
from integration_tests.providers.shared.network import BLOCKED, OPEN, Network
from integration_tests.providers.shared.stand_in import Sandbox, StandIn
from modal_proto import api_pb2 as api
from modal_proto import task_command_router_pb2

from .grpc_server import Call, GrpcServer
from .router import Fields, Router
from .storage import BUILDER_VERSION, Storage
from .tokens import Tokens

TOKEN_ID = "ak-made-up-id"
FS_TOOLS = "/__modal/.bin/modal-sandbox-fs-tools"
GPU_TYPES = ("ANY", "T4", "L4", "A100", "H100")
LONGEST_TIMEOUT = 24 * 3600
# The SDK gives these the short-lived token too, and those whose names end in V2.
NEED_A_SESSION = ("SandboxListPage", "SandboxGetCommandRouterAccess")


def _routed(policy: Any) -> Network:
    """Takes all on port 443 for TLS, and its name for that of the address."""
    *routes, last = policy.routes or [None]
    if last is None or not last.HasField("any"):
        raise GRPCError(Status.INVALID_ARGUMENT, "a policy must end with a route for any traffic")
    assert all(route.HasField("tls") for route in routes), f"not modelled: {policy}"
    if not all(route.tls.domains for route in routes):
        raise GRPCError(Status.INVALID_ARGUMENT, "a TLS route must have a domain")
    domains = [domain for route in routes for domain in route.tls.domains]
    return Network(not last.any.redirect.HasField("block"), domains, allowed_ports=[443])


def _network(definition: Any) -> Network:
    kind = definition.network_access.network_access_type
    assert kind != api.NetworkAccess.ALLOWLIST, "not modelled: the older allowlists"
    if kind == api.NetworkAccess.BLOCKED:
        return BLOCKED
    return _routed(definition.outbound_policy) if definition.HasField("outbound_policy") else OPEN


def _check_definition(definition: Any, *, is_v2: bool) -> None:
    gpu = definition.resources.gpu_config
    if gpu.count and (is_v2 or gpu.gpu_type not in GPU_TYPES):
        raise GRPCError(Status.INVALID_ARGUMENT, f"it cannot have the GPU {gpu.gpu_type}")
    if not 10 <= definition.timeout_secs <= LONGEST_TIMEOUT:
        raise GRPCError(Status.INVALID_ARGUMENT, "the timeout must be from 10 s to 24 h")
    if definition.runtime not in ("", "gvisor", "vm"):
        raise GRPCError(Status.INVALID_ARGUMENT, "there is no such runtime")


class Modal(StandIn):
    """Each kind of sandbox is known only to its own methods. A GPU is an empty file in /dev."""

    def __init__(self, delay: float | None = None, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(delay)
        self._tls = tls
        self.tokens = Tokens()
        self.router = Router(self, self._task)
        self.storage = Storage(self, self._task)
        self.router_url = ""
        self._apps: dict[str, str] = {}
        self._everyone: dict[str, Sandbox] = {}
        """Also those that have ended, which Modal remembers."""

    async def serve(self) -> None:
        self.token_id_file = self.folder / "token-id"
        self.token_id_file.touch(0o600)
        self.token_id_file.write_text(TOKEN_ID)
        control = {
            "AuthTokenGet": self._get_token,
            "AppGetOrCreate": self._get_app,
            "EnvironmentGetOrCreate": self._get_environment,
            "SandboxListPage": self._list,
            "SandboxGetCommandRouterAccess": self._get_access,
            "TaskGetCommandRouterAccess": self._get_access,
            **self.storage.control_methods,
        }
        for suffix in ("", "V2"):
            control[f"SandboxCreate{suffix}"] = self._create
            control[f"SandboxGetTaskId{suffix}"] = self._get_task
            control[f"SandboxWait{suffix}"] = self._wait
            control[f"SandboxSetOutboundPolicy{suffix}"] = self._set_policy
            control[f"SandboxTerminate{suffix}"] = self._terminate
        service = api.DESCRIPTOR.services_by_name["ModalClient"]
        self.url = await GrpcServer(self, service, control, self._check_account).start(self._tls)
        service = task_command_router_pb2.DESCRIPTOR.services_by_name["TaskCommandRouter"]
        methods = {**self.router.methods, **self.storage.router_methods}
        self.router_url = await GrpcServer(self, service, methods, self._check_task).start(
            self._tls
        )

    def leftovers(self) -> list[str]:
        return [*super().leftovers(), *self.storage.snapshots, *self.storage.volumes]

    async def expire(self, sandbox: Sandbox) -> None:
        await self._end(sandbox, api.GenericResult.GENERIC_STATUS_TIMEOUT)

    async def _end(self, sandbox: Sandbox, status: int) -> None:
        await sandbox.box.stop()
        await self.storage.commit(sandbox)
        sandbox.info["status"] = sandbox.info["status"] or status
        await self.delete(sandbox)
        sandbox.info["execs"].clear()
        sandbox.info["ended"].set()

    def _check_account(self, _request: Any, call: Call) -> None:
        sent = call.metadata
        if (sent.get("x-modal-token-id"), sent.get("x-modal-token-secret")) != (TOKEN_ID, self.key):
            raise GRPCError(Status.UNAUTHENTICATED, "the token is not known")
        if not (sent.get("x-modal-client-type") and sent.get("x-modal-client-version")):
            raise GRPCError(Status.INVALID_ARGUMENT, "the client did not say what it is")
        if call.method.endswith("V2") or call.method in NEED_A_SESSION:
            self.tokens.check(sent.get("x-modal-auth-token", ""), "account")

    def _check_task(self, request: Any, call: Call) -> None:
        assert self.key not in call.metadata.values(), "the router was given the account's token"
        task_id = request.start.task_id if call.method.endswith("Stream") else request.task_id
        self.tokens.check(call.metadata.get("authorization", "").removeprefix("Bearer "), task_id)

    def _sandbox(self, sandbox_id: str, *, is_v2: bool) -> Sandbox:
        sandbox = self._everyone.get(sandbox_id)
        if not sandbox or sandbox.info["is_v2"] != is_v2:
            raise GRPCError(Status.NOT_FOUND, f"there is no sandbox {sandbox_id}")
        return sandbox

    def _task(self, task_id: str) -> Sandbox:
        for sandbox in self.sandboxes.values():
            if sandbox.info["task_id"] == task_id and sandbox.box.running:
                return sandbox
        raise GRPCError(Status.NOT_FOUND, "the task has finished")

    def _access(self, sandbox: Sandbox) -> Fields:
        return {"url": self.router_url, "jwt": self.tokens.grant(sandbox.info["task_id"])}

    async def _get_token(self, _request: Any, _call: Call) -> Fields:
        return {"token": self.tokens.grant("account")}

    async def _get_app(self, request: Any, _call: Call) -> Fields:
        if request.app_name not in self._apps and not request.object_creation_type:
            raise GRPCError(Status.NOT_FOUND, f"there is no app {request.app_name}")
        return {"app_id": self._apps.setdefault(request.app_name, f"ap-{secrets.token_hex(11)}")}

    async def _get_environment(self, _request: Any, _call: Call) -> Fields:
        metadata = {"name": "main", "settings": {"image_builder_version": BUILDER_VERSION}}
        return {"environment_id": "en-main", "metadata": metadata}

    async def _create(self, request: Any, call: Call) -> Fields:
        definition, is_v2 = request.definition, call.method.endswith("V2")
        _check_definition(definition, is_v2=is_v2)
        if request.app_id not in self._apps.values():
            raise GRPCError(Status.NOT_FOUND, "there is no such app")
        spec = Spec(
            network=_network(definition),
            user="root",
            home="/root",
            cpus=definition.resources.milli_cpu_max / 1000 or None,
            memory_bytes=definition.resources.memory_mb_max << 20 or None,
            snapshot=self.storage.disk_of(definition.image_id),
            volumes=[await self.storage.check_out(each) for each in definition.volume_mounts],
        )
        names = [each.info["definition"].name for each in self.sandboxes.values()]
        if definition.name and definition.name in names:
            raise GRPCError(Status.ALREADY_EXISTS, "a sandbox of that name runs")
        sandbox = await self.create(
            f"sb-{secrets.token_hex(13 if is_v2 else 11)}",
            spec,
            definition=definition,
            app_id=request.app_id,
            tags=list(request.tags),
            is_v2=is_v2,
            task_id=f"ta-{secrets.token_hex(12)}{'V' if is_v2 else 'R'}",
            is_scheduled=is_v2,
            status=0,
            ended=asyncio.Event(),
            execs={},
        )
        self._everyone[sandbox.id] = sandbox
        self.set_expiry(sandbox, definition.timeout_secs)
        await self._furnish(sandbox)
        made = {"sandbox_id": sandbox.id, "metadata": {"app_id": request.app_id}}
        if not is_v2:
            return made
        task_id = sandbox.info["task_id"]
        return {**made, "task_id": task_id, "command_router_access": self._access(sandbox)}

    async def _furnish(self, sandbox: Sandbox) -> None:
        await sandbox.box.write(FS_TOOLS, Path(__file__).with_name("fs_tools.py").read_bytes())
        await sandbox.box.call("chmod", FS_TOOLS, 0o755)
        sandbox.box.show_gpus(sandbox.info["definition"].resources.gpu_config.count)

    async def _get_task(self, request: Any, call: Call) -> Fields:
        info = self._sandbox(request.sandbox_id, is_v2=call.method.endswith("V2")).info
        was_scheduled, info["is_scheduled"] = info["is_scheduled"], True
        return {"task_id": info["task_id"]} if was_scheduled else {}

    async def _get_access(self, request: Any, call: Call) -> Fields:
        is_v2 = call.method.startswith("Sandbox")
        task_id = request.task_id or self._sandbox(request.sandbox_id, is_v2=True).info["task_id"]
        return self._access(self._sandbox(self._task(task_id).id, is_v2=is_v2))

    async def _wait(self, request: Any, call: Call) -> Fields:
        info = self._sandbox(request.sandbox_id, is_v2=call.method.endswith("V2")).info
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(info["ended"].wait(), request.timeout)
        return {"result": {"status": info["status"]}, "metadata": {"app_id": info["app_id"]}}

    async def _set_policy(self, request: Any, call: Call) -> Fields:
        sandbox = self._sandbox(request.sandbox_id, is_v2=call.method.endswith("V2"))
        if sandbox.info["status"] or sandbox.box.spec.network is BLOCKED:
            raise GRPCError(Status.FAILED_PRECONDITION, "it has finished, or has no network")
        sandbox.box.spec.network = _routed(request.outbound_policy)
        return {}

    async def _terminate(self, request: Any, call: Call) -> Fields:
        sandbox = self._sandbox(request.sandbox_id, is_v2=call.method.endswith("V2"))
        if not sandbox.info.get("is_ending") and sandbox.id in self.sandboxes:
            sandbox.info["is_ending"] = True
            ending = self.background(
                self._end(sandbox, api.GenericResult.GENERIC_STATUS_TERMINATED)
            )
            # Modal never waits. This does unless there is a commit, so that tests can count.
            if not sandbox.box.spec.volumes:
                await ending
        return {}

    async def _list(self, request: Any, call: Call) -> Fields:
        found = [
            {"sandbox": {"id": each.id, "tags": each.info["tags"]}}
            for each in self.sandboxes.values()
            if each.info["app_id"] == request.app_id
            and all(tag in each.info["tags"] for tag in request.tags)
        ]
        page, cursor = self.page(found, request.page_token, 100, call.fault)
        return {"sandboxes": page, "next_page_token": cursor}

"""The way in to a daemon."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sandboxd import _arguments, _async_io, errors, v1
from sandboxd._arguments import Seconds, Size, Tier
from sandboxd._async.admin import AsyncOperations, AsyncSecrets, AsyncTenants, AsyncTokens
from sandboxd._async.agents import AsyncAgents
from sandboxd._async.approvals import AsyncApprovals
from sandboxd._async.audit import AsyncAudit
from sandboxd._async.connection import OVERTAKING_SECONDS, Connection
from sandboxd._async.fake import AsyncFake
from sandboxd._async.feed import Feed
from sandboxd._async.sandbox import AsyncSandbox
from sandboxd._async.storage import AsyncImages, AsyncSnapshots, AsyncVolumes
from sandboxd._async.watch import AsyncWatch
from sandboxd._async_io import opening
from sandboxd._credentials import LocalPath
from sandboxd._manifest import Manifest
from sandboxd._target import Target

if TYPE_CHECKING:
    from typing_extensions import Self


class AsyncClient:
    """It connects when it is entered or first used. Any number of callers may share it.

    The daemon is the one at `address`, else in SANDBOXD_ADDRESS, else at this user's default
    socket, else a private one that ends with this process. `token` and the TLS files default to
    SANDBOXD_TOKEN, SANDBOXD_TLS_CA, SANDBOXD_TLS_CERT and SANDBOXD_TLS_KEY.

    What is safe to repeat is tried for `retry_time` while the daemon is away. `call_timeout` bounds
    the calls that neither stream nor wait for a command or an approver.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        token_file: LocalPath | None = None,
        tls_ca: LocalPath | None = None,
        tls_cert: LocalPath | None = None,
        tls_key: LocalPath | None = None,
        retry_time: Seconds = 60,
        call_timeout: Seconds = 300,
    ) -> None:
        connection = Connection(
            Target(address, token, token_file, (tls_ca, tls_cert, tls_key)),
            _arguments.seconds("retry_time", retry_time, allow_zero=True),
            _arguments.seconds("call_timeout", call_timeout),
        )
        self._adopt(connection)

    def _adopt(self, connection: Connection) -> Self:
        self._connection = connection
        self.agents = AsyncAgents(self, connection)
        self.snapshots = AsyncSnapshots(connection)
        self.volumes = AsyncVolumes(connection)
        self.images = AsyncImages(connection)
        self.approvals = AsyncApprovals(connection)
        self.audit = AsyncAudit(connection)
        self.tenants = AsyncTenants(connection)
        self.tokens = AsyncTokens(connection)
        self.secrets = AsyncSecrets(connection)
        self.operations = AsyncOperations(connection)
        self.fake = AsyncFake(connection)
        return self

    @property
    def address(self) -> str:
        """Where its daemon listens. If none was named, it is empty until the client connects."""
        return self._connection.transport.target.address

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address or 'not connected'}>"

    @opening
    async def create(
        self,
        *,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        backend: str | None = None,
        image: str | None = None,
        snapshot: str | None = None,
        template: str | None = None,
        manifest: Manifest | v1.Manifest | None = None,
        mounts: Iterable[v1.Mount] = (),
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        cpus: float | None = None,
        memory_bytes: Size | None = None,
        max_processes: int | None = None,
        disk_bytes: Size | None = None,
        gpus: int = 0,
        ttl: Seconds | None = None,
        idle_timeout: Seconds | None = None,
        pause_when_idle: Seconds | None = None,
        allow: Iterable[str] = (),
        network: v1.NetworkPolicy | None = None,
        secrets: Iterable[str] = (),
        policy: v1.ActionPolicy | None = None,
        minimum_tier: Tier | None = None,
        required_capabilities: Iterable[v1.Capability.ValueType] = (),
        native: Mapping[str, Any] | None = None,
        agent_task: v1.AgentTask | None = None,
        request_id: str | None = None,
    ) -> AsyncSandbox:
        """Makes a sandbox. `v1.CreateSandboxRequest` describes each option.

        `allow` lists hosts, such as `example.com:22`, and presets, such as `pypi`. If the call is
        cancelled no sandbox remains, unless it has a `request_id` with which to come back for it.
        `agent_task` adds the secret, the hosts and the program that this task needs.
        """
        request = v1.CreateSandboxRequest(
            request_id=request_id or _arguments.new_request_id(),
            name=name or "",
            labels=labels,
            backend=backend or "",
            image=image or "",
            snapshot=snapshot or "",
            template_name=template or "",
            manifest=manifest._message if isinstance(manifest, Manifest) else manifest,
            mounts=mounts,
            working_directory=cwd or "",
            environment=env,
            user=user or "",
            resources=_arguments.resources(cpus, memory_bytes, max_processes, disk_bytes, gpus),
            lease=_arguments.lease(ttl, idle_timeout, pause_when_idle),
            network=_arguments.network(allow, network),
            secrets=_arguments.texts("secrets", secrets),
            policy=policy,
            minimum_tier=_arguments.enum_value(v1.IsolationTier, "ISOLATION_TIER_", minimum_tier),
            required_capabilities=required_capabilities,
        )
        if native:
            request.native.update(native)
        connection = self._connection
        await self.connect()
        if agent_task is not None:
            plan = v1.PlanAgentRunRequest(task=agent_task, sandbox=request)
            request = (await connection.call(plan, v1.PlanAgentRunResponse)).sandbox
        made: v1.CreateSandboxResponse | v1.CreateSandboxWithUploadsResponse
        try:
            if isinstance(manifest, Manifest) and (uploads := manifest._take_uploads()):
                first = v1.CreateSandboxWithUploadsRequest(create=request)
                made = await connection.upload(first, uploads, v1.CreateSandboxWithUploadsResponse)
            else:
                made = await connection.call_patiently(request, v1.CreateSandboxResponse)
        except BaseException as error:
            if not request_id and not isinstance(error, errors.SandboxdError | GeneratorExit):
                await connection.transport.protected(lambda: self._withdraw(request.request_id))
            raise
        return AsyncSandbox(connection, made.sandbox)

    @opening
    async def get(self, sandbox: str) -> AsyncSandbox:
        """Finds a sandbox by its id or name, also one that has ended."""
        request = v1.GetSandboxRequest(sandbox_id=sandbox)
        response = await self._connection.call(request, v1.GetSandboxResponse)
        return AsyncSandbox(self._connection, response.sandbox)

    def list(
        self, *, labels: Mapping[str, str] | None = None, include_ended: bool = False
    ) -> AsyncIterator[AsyncSandbox]:
        """Yields the sandboxes that have all these labels, oldest first."""
        return self._connection.pages(
            v1.ListSandboxesRequest(labels=labels, include_ended=include_ended),
            v1.ListSandboxesResponse,
            lambda page: [AsyncSandbox(self._connection, info) for info in page.sandboxes],
        )

    async def delete(self, sandbox: str) -> bool:
        """Deletes a sandbox by its id or name. Returns false if there was none."""
        self._connection.leases.release(sandbox)
        request = v1.DeleteSandboxRequest(sandbox_id=sandbox)
        return (await self._connection.call(request, v1.DeleteSandboxResponse)).existed

    @opening
    async def events(
        self, *, sandbox: str = "", labels: Mapping[str, str] | None = None, cursor: str = ""
    ) -> AsyncWatch[v1.WatchEventsResponse]:
        """Gives each `event` once, also across a restart, with the `cursor` that follows it."""
        request = v1.WatchEventsRequest(sandbox_id=sandbox, labels=labels, cursor=cursor)

        def events(response: v1.WatchEventsResponse) -> Sequence[v1.WatchEventsResponse]:
            request.cursor = response.cursor
            return [response] if response.HasField("event") else []

        feed = Feed(self._connection, lambda: request, v1.WatchEventsResponse)
        return await AsyncWatch(feed, events)._begin()

    async def backends(self) -> Sequence[v1.Backend]:
        response = await self._connection.call(v1.ListBackendsRequest(), v1.ListBackendsResponse)
        return [*response.backends]

    async def daemon_version(self) -> str:
        response = await self._connection.call(v1.ListBackendsRequest(), v1.ListBackendsResponse)
        return response.daemon_version

    async def whoami(self) -> v1.GetCallerResponse:
        return await self._connection.call(v1.GetCallerRequest(), v1.GetCallerResponse)

    async def connect(self) -> None:
        """Finds or starts the daemon now, and checks that it takes the credentials."""
        await self._connection.transport.connect()

    async def close(self) -> None:
        """Ends its calls and renewals. Sandboxes and commands go on."""
        self._connection.leases.release_all()
        await self._connection.transport.close()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    async def _withdraw(self, request_id: str) -> None:
        request = v1.DeleteSandboxRequest(create_request_id=request_id)
        try:
            for _ in range(10):  # It may overtake the create.
                if (await self._connection.call_briefly(request, v1.DeleteSandboxResponse)).existed:
                    return
                await _async_io.sleep(OVERTAKING_SECONDS / 10)
        except errors.SandboxdError as error:
            _async_io.logger.warning("a sandbox may stay until its lease ends: %s", error)

"""Tenants, tokens, secrets and operations. See docs/callers.md and docs/operations.md.

An empty `tenant` is the caller's own.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Iterable
from datetime import date
from typing import Literal

from sandboxd import _arguments, _async_io, _unpack, errors, v1
from sandboxd._arguments import Seconds
from sandboxd._async.connection import Connection
from sandboxd._credentials import LocalPath
from sandboxd._values import NewToken


class AsyncTenants:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def create(self, tenant: v1.Tenant) -> v1.Tenant:
        request = v1.CreateTenantRequest(tenant=tenant)
        return (await self._connection.call_once(request, v1.CreateTenantResponse)).tenant

    async def get(self, name: str) -> v1.Tenant:
        request = v1.GetTenantRequest(name=name)
        return (await self._connection.call(request, v1.GetTenantResponse)).tenant

    def list(self) -> AsyncIterator[v1.Tenant]:
        request = v1.ListTenantsRequest()
        return self._connection.pages(request, v1.ListTenantsResponse, lambda page: page.tenants)

    async def update(self, tenant: v1.Tenant) -> v1.Tenant:
        """Replaces all of its settings."""
        request = v1.UpdateTenantRequest(tenant=tenant)
        return (await self._connection.call(request, v1.UpdateTenantResponse)).tenant

    async def delete(self, name: str) -> bool:
        """Deletes it with all that it holds."""
        request = v1.DeleteTenantRequest(name=name)
        return (await self._connection.call(request, v1.DeleteTenantResponse)).existed

    def usage(
        self,
        *,
        tenant: str = "",
        all_tenants: bool = False,
        first_day: date | str = "",
        last_day: date | str = "",
        by_day: bool = False,
    ) -> AsyncIterator[v1.UsageRow]:
        """What was used of each backend. Days are in UTC, and both count."""
        request = v1.ReportUsageRequest(
            tenant=tenant,
            all_tenants=all_tenants,
            first_day=str(first_day),
            last_day=str(last_day),
            by_day=by_day,
        )
        return self._connection.pages(request, v1.ReportUsageResponse, lambda page: page.rows)


class AsyncTokens:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def create(
        self,
        *,
        tenant: str = "",
        roles: Iterable[Literal["user", "approver", "admin"]] = ("user",),
        sandbox: str | None = None,
        ttl: Seconds | None = None,
        description: str = "",
    ) -> NewToken:
        """With `sandbox`, an id or a name, the token works only there."""
        names = _arguments.texts("roles", roles)
        if sandbox == "" or not names:  # The daemon would grant more than was asked for.
            raise errors.InvalidArgumentError("neither sandbox nor roles may be empty")
        request = v1.CreateTokenRequest(
            tenant=tenant,
            roles=[_arguments.enum_value(v1.Role, "ROLE_", name) for name in names],
            sandbox_id=sandbox or "",
            ttl=_arguments.duration("ttl", ttl),
            description=description,
        )
        made = await self._connection.call_once(request, v1.CreateTokenResponse)
        return NewToken(made.token, made.text)

    def list(self, *, tenant: str = "") -> AsyncIterator[v1.Token]:
        """For an admin, an empty `tenant` means all."""
        request = v1.ListTokensRequest(tenant=tenant)
        return self._connection.pages(request, v1.ListTokensResponse, lambda page: page.tokens)

    async def revoke(self, token_id: str) -> bool:
        request = v1.RevokeTokenRequest(token_id=token_id)
        return (await self._connection.call(request, v1.RevokeTokenResponse)).existed


class AsyncSecrets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def put(self, secret: v1.Secret, value: str, *, tenant: str = "") -> v1.Secret:
        request = v1.PutSecretRequest(tenant=tenant, secret=secret, value=value)
        return (await self._connection.call(request, v1.PutSecretResponse)).secret

    def list(self, *, tenant: str = "") -> AsyncIterator[v1.Secret]:
        request = v1.ListSecretsRequest(tenant=tenant)
        return self._connection.pages(request, v1.ListSecretsResponse, lambda page: page.secrets)

    async def delete(self, name: str, *, tenant: str = "") -> bool:
        request = v1.DeleteSecretRequest(tenant=tenant, name=name)
        return (await self._connection.call(request, v1.DeleteSecretResponse)).existed


class AsyncOperations:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def reload(self) -> list[str]:
        """Reads the config again, and returns the keys that changed."""
        response = await self._connection.call_once(
            v1.ReloadConfigRequest(), v1.ReloadConfigResponse
        )
        return list(response.changed_keys)

    async def drain(self) -> v1.DrainState:
        """Refuses creates until `undrain`. It does not wait for sandboxes to end."""
        return (await self._connection.call(v1.DrainRequest(), v1.DrainResponse)).state

    async def undrain(self) -> v1.DrainState:
        return (await self._connection.call(v1.UndrainRequest(), v1.UndrainResponse)).state

    async def drain_state(self) -> v1.DrainState:
        return (await self._connection.call(v1.GetDrainRequest(), v1.GetDrainResponse)).state

    async def backup(
        self, local: LocalPath, *, with_secrets: bool = False, allow_partial: bool = False
    ) -> v1.BackupSummary:
        """Writes an archive with mode 0600. It takes the place of `local` only once it is whole."""
        local = os.fspath(local)
        _unpack.check_replaceable(local)
        request = v1.CreateBackupRequest(with_secrets=with_secrets, allow_partial=allow_partial)
        await self._connection.call(v1.GetCallerRequest(), v1.GetCallerResponse)
        summary = None
        with _unpack.replacing(local) as draft, _unpack.create_file(draft, 0o600) as file:
            stream = await self._connection.transport.stream(request, v1.CreateBackupResponse)
            try:
                while (response := await stream.receive()) is not None:
                    await _async_io.in_thread(file.write, response.data)
                    summary = response.summary if response.HasField("summary") else None
            finally:
                stream.cancel()
            if summary is None:
                raise errors.DaemonUnreachableError("the backup ended before it was whole")
            file.flush()
            await _async_io.in_thread(os.fsync, file.fileno())
        return summary

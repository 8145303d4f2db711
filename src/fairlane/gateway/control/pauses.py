"""Pausing and resuming tenants."""

from collections.abc import Mapping

import msgspec

from fairlane.gateway.control.authority import Authority, Pause
from fairlane.gateway.control.mirror import Mirror
from fairlane.gateway.control.names import require_name
from fairlane.gateway.ledger.audit import AuditEntry
from fairlane.gateway.ledger.records import NEW_REVISION, Record


class Pauses:
    def __init__(self, mirror: Mirror, authority: Authority) -> None:
        self._mirror, self._authority = mirror, authority

    @property
    def current(self) -> Mapping[str, Pause]:
        return self._authority.pauses

    async def pause(self, tenant: str, actor: str, reason: str = "") -> None:
        """Refuse the tenant's new and waiting calls. Running ones finish."""
        value = msgspec.json.encode(Pause(self._mirror.now_s(), reason))
        await self._write(value, AuditEntry(action="tenant.pause", actor=actor, subject=tenant, detail=reason))

    async def resume(self, tenant: str, actor: str, reason: str = "") -> None:
        await self._write(b"", AuditEntry(action="tenant.resume", actor=actor, subject=tenant, detail=reason))

    async def _write(self, value: bytes, entry: AuditEntry) -> None:
        tenant = entry.subject
        require_name("tenant", tenant, self._authority.policy.tenants)
        await self._mirror.write(
            {f"pause:{tenant}": Record(NEW_REVISION, value)}, msgspec.structs.replace(entry, tenant=tenant)
        )

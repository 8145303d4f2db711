"""Hears of every call, and tells the logs."""

import logging
from typing import Self

from fairlane.gateway.admission.call import Call
from fairlane.gateway.control.control import Control
from fairlane.gateway.control.identity import Identity
from fairlane.gateway.ledger.store import Store
from fairlane.gateway.server.settings import Settings
from fairlane.policies.refusals import Refusal
from fairlane.reconciler.ports import Resolution, Unknown

log = logging.getLogger(__name__)


class Telemetry:
    def __init__(self, store: Store, settings: Settings, control: Control) -> None:
        self._call_log = settings.call_log

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def began(self, call: Call) -> None:
        call.traceparent = call.headers.get("traceparent", "")[:55]

    def ended(self, call: Call) -> None:
        if self._call_log:
            log.info("%s %s %s %d", call.request_id, call.identity.tenant, call.outcome, call.status)

    def refused(self, request_id: str, identity: Identity | None, path: str, refusal: Refusal) -> None:
        if self._call_log:
            log.info("%s refused: %s", request_id, refusal.code)

    async def resolved(self, pool_name: str, unknown: Unknown, resolution: Resolution) -> None:
        log.info("%s in pool %r is resolved: %s", unknown.operation_id, pool_name, resolution.reason)

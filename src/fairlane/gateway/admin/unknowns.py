"""Routes for unknown calls, and for the trail of their resolutions."""

from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response

from fairlane.gateway.admin.exchange import Reason, actor_of, answer, read_body
from fairlane.gateway.control.authority import moment
from fairlane.gateway.control.names import require_name
from fairlane.gateway.core import Core
from fairlane.gateway.ledger.pool.types import Resolved
from fairlane.policies.amounts import Usage
from fairlane.policies.refusals import Code, Refusal
from fairlane.policies.schema import Pool
from fairlane.reconciler import time_bound
from fairlane.reconciler.ports import Unknown

_PAGE = 100

Limit = Annotated[int, Query(ge=1, le=10_000)]
Tokens = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class _Resolve(msgspec.Struct, forbid_unknown_fields=True):
    reason: Reason
    outcome: Literal["completed", "failed"] = "failed"
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("Give a reason, for the audit trail")
        if (self.input_tokens is None) != (self.output_tokens is None):
            raise ValueError("Give both the input and the output tokens, or neither")

    @property
    def usage(self) -> Usage | None:
        return None if self.input_tokens is None else Usage(self.input_tokens, self.output_tokens or 0)


def unknowns_router(core: Core) -> APIRouter:
    router = APIRouter(prefix="/admin")

    @router.get("/unknowns")
    async def list_unknowns(pool: str | None = None, limit: Limit = 100) -> Response:
        found = [(each, unknown) for each in _pools(core, pool) for unknown in await _oldest(core, each, limit + 1)]
        found.sort(key=lambda pair: -pair[1].age_s)
        return answer({"unknowns": [_describe(*pair) for pair in found[:limit]], "has_more": len(found) > limit})

    @router.post("/unknowns/{operation_id}/resolve")
    async def resolve(operation_id: str, request: Request) -> Response:
        asked = await read_body(request, _Resolve)
        reason = f"{actor_of(request)}: {asked.reason.strip()}"
        for pool in _pools(core, None):
            if await core.reconciler.resolve_by_operator(pool.name, operation_id, asked.outcome, reason, asked.usage):
                return answer({"id": operation_id, "pool": pool.name, "outcome": asked.outcome})
        raise Refusal(
            Code.NOT_FOUND, "No call with that id is unknown. If it was, `fairlane unknown history` shows its end."
        )

    @router.get("/resolutions")
    async def resolutions(pool: str | None = None, limit: Limit = 100) -> Response:
        found = [
            (each.name, entry)
            for each in _pools(core, pool)
            for entry in await core.ledgers[each.name].unknowns.resolutions(limit)
        ]
        found.sort(key=lambda pair: -pair[1].at)
        return answer({"resolutions": [_describe_resolution(*pair) for pair in found[:limit]]})

    return router


def _pools(core: Core, only: str | None) -> list[Pool]:
    pools = core.control.policy.pools
    if only is None:
        return list(pools.values())
    require_name("pool", only, pools)
    return [pools[only]]


async def _oldest(core: Core, pool: Pool, count: int) -> list[Unknown]:
    unknowns, found = core.ledgers[pool.name].unknowns, list[Unknown]()
    while len(found) < count:
        found += (page := await unknowns.oldest(_PAGE, len(found)))
        if len(page) < _PAGE:
            break
    return found


def _describe(pool: Pool, unknown: Unknown) -> dict[str, object]:
    return {
        "id": unknown.operation_id,
        "pool": pool.name,
        "tenant": unknown.tenant,
        "class": unknown.call_class,
        "key": unknown.note.key_id,
        "model": unknown.note.model,
        "reason": unknown.reason,
        "age_s": round(unknown.age_s, 3),
        "released_in_s": round(max(0.0, time_bound.left_s(pool, unknown)), 3),
        "tokens_reserved": unknown.envelope.tokens,
        "response_id": unknown.response_id or None,
        "job_id": unknown.note.job_id or None,
        "tries": unknown.tries,
        "tried": unknown.tried,
    }


def _describe_resolution(pool: str, entry: Resolved) -> dict[str, object]:
    return {
        "at": moment(entry.at),
        "id": entry.operation_id,
        "pool": pool,
        "tenant": entry.tenant,
        "class": entry.call_class,
        "became_unknown": entry.became_unknown,
        "unknown_for_s": round(entry.age_s, 3),
        "way": entry.way,
        "outcome": entry.outcome,
        "reason": entry.reason,
        "usage": msgspec.structs.asdict(entry.usage),
    }

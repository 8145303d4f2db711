"""/v1/batches"""

from fastapi import APIRouter, Request, Response

from fairlane.gateway.api.bodies import SMALL_JSON_BYTES
from fairlane.gateway.jobs.endings import Endings
from fairlane.gateway.jobs.orders import read_batch
from fairlane.gateway.jobs.routes.common import Limit, WaitSeconds, created_answer, own_shelf, read_arrival
from fairlane.gateway.jobs.shelves import Shelves
from fairlane.gateway.jobs.views import View, batch_view, page_view
from fairlane.gateway.ledger.jobs import batches
from fairlane.gateway.ledger.jobs.records import Batch


def batches_router(shelves: Shelves, endings: Endings) -> APIRouter:
    router = APIRouter(prefix="/v1/batches")

    @router.post("")
    async def create(request: Request) -> Response:
        batch = read_batch(await read_arrival(shelves, request, SMALL_JSON_BYTES))
        created = await batches.create(own_shelf(shelves, request), batch)
        return created_answer(batch_view(created.record), created.replayed, 200)

    @router.get("")
    async def page(request: Request, limit: Limit = 20, after: str | None = None) -> View:
        return page_view(await own_shelf(shelves, request).page(Batch, limit, after), batch_view)

    @router.get("/{batch_id}")
    async def get(request: Request, batch_id: str, wait: WaitSeconds = 0) -> View:
        return batch_view(await endings.read(own_shelf(shelves, request), Batch, batch_id, wait))

    @router.post("/{batch_id}/cancel")
    async def cancel(request: Request, batch_id: str) -> View:
        return batch_view(await batches.cancel(own_shelf(shelves, request), batch_id))

    return router

"""A schedule's transitions."""

from fairlane.gateway.ledger.jobs.records import Schedule
from fairlane.gateway.ledger.jobs.shelf import Created, Shelf
from fairlane.policies.jobs_cron import Step


async def create(shelf: Shelf, schedule: Schedule, body: bytes) -> Created[Schedule]:
    return await shelf.create("create_schedule", schedule, body)


async def take_step(shelf: Shelf, schedule: Schedule, step: Step, run_id: str) -> None:
    """It counts only if no other replica has moved the schedule on since it was read."""
    planned = {"next_ms": step.next_ms, "missed": step.missed, "window_ms": step.window_ms}
    await shelf.run("spawn", {"id": schedule.id, "from_ms": schedule.next_ms, "run_id": run_id, **planned})

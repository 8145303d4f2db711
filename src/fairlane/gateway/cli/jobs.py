"""`fairlane jobs`"""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from fairlane.gateway.cli.client import AdminUrl, AsJson, CommandError, segment
from fairlane.gateway.cli.jobs_client import DEFAULT_URL, AsOperator, AsTenant, Desk, GatewayUrl, every
from fairlane.gateway.cli.output import console, print_json, say, table

app = typer.Typer(
    no_args_is_help=True,
    help="Work with a tenant's jobs, schedules and batches: with its key in FAIRLANE_API_KEY, or with --tenant.",
)

Record = dict[str, Any]
ForTenant = Annotated[
    str | None, typer.Option("--tenant", help="Act as an operator for this tenant, through the admin address.")
]
AtMost = Annotated[int, typer.Option("--limit", min=1, help="How many to show, newest first.")]
RecordId = Annotated[str, typer.Argument(metavar="ID")]


@app.command("list")
def list_jobs(
    status: Annotated[str | None, typer.Option(help="Only these, such as queued or dead_letter.")] = None,
    limit: AtMost = 20,
    tenant: ForTenant = None,
    url: GatewayUrl = DEFAULT_URL,
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """List jobs."""
    columns = ("ID", "Status", "Model", ">Attempts", "Created (UTC)", "Error")
    _show(islice(every(_desk(tenant, url, admin_url), "jobs", status=status), limit), columns, _job_row, as_json)


@app.command()
def schedules(
    limit: AtMost = 100,
    tenant: ForTenant = None,
    url: GatewayUrl = DEFAULT_URL,
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """List schedules."""
    columns = ("ID", "Cron", "Time zone", "Model", "Next run (UTC)", ">Runs", ">Skipped")
    _show(islice(every(_desk(tenant, url, admin_url), "schedules"), limit), columns, _schedule_row, as_json)


@app.command()
def batches(
    limit: AtMost = 20,
    tenant: ForTenant = None,
    url: GatewayUrl = DEFAULT_URL,
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """List batches."""
    columns = ("ID", "Status", ">Lines", ">Completed", ">Failed", "Created (UTC)")
    _show(islice(every(_desk(tenant, url, admin_url), "batches"), limit), columns, _batch_row, as_json)


@app.command()
def get(
    record_id: RecordId,
    tenant: ForTenant = None,
    url: GatewayUrl = DEFAULT_URL,
    admin_url: AdminUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show a job or a batch."""
    record = _desk(tenant, url, admin_url).ask("GET", _path_of(record_id))
    if as_json:
        print_json(record)
    else:
        console().print(table(("Field", "Value"), _fields(record)))


@app.command()
def cancel(
    record_id: RecordId, tenant: ForTenant = None, url: GatewayUrl = DEFAULT_URL, admin_url: AdminUrl = None
) -> None:
    """Cancel a job that has not been sent, stop a batch, or delete a schedule."""
    desk = _desk(tenant, url, admin_url)
    if record_id.startswith("sched_"):
        desk.ask("DELETE", f"schedules/{segment(record_id)}")
        say(f"{record_id} is deleted. Runs that it has spawned go on.")
    else:
        say(f"{record_id} is {desk.ask('POST', f'{_path_of(record_id)}/cancel')['status']}.")


@app.command()
def requeue(
    job_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    status: Annotated[str | None, typer.Option(help="Every job with this status, such as dead_letter.")] = None,
    tenant: ForTenant = None,
    url: GatewayUrl = DEFAULT_URL,
    admin_url: AdminUrl = None,
) -> None:
    """Start jobs again that ended without completing. One that may have run is paid for again."""
    if bool(job_ids) == bool(status):
        raise CommandError("Name the jobs to requeue, or give --status dead_letter.")
    desk = _desk(tenant, url, admin_url)
    oldest_first = job_ids or [job["id"] for job in every(desk, "jobs", status=status)][::-1]  # parents before children
    for job_id in oldest_first:
        say(f"{job_id} is {desk.ask('POST', f'jobs/{segment(job_id)}/requeue')['status']}.")
    if not oldest_first:
        say(f"No job is {status}.")


@app.command()
def result(
    job_id: RecordId,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the job has ended.")] = False,
    url: GatewayUrl = DEFAULT_URL,
    as_json: Annotated[bool, typer.Option("--json", help="The answer is JSON with or without this.")] = False,
) -> None:
    """Print the provider's answer to a job. It needs the tenant's key, and exits with 1 if the answer is an error."""
    gateway, path = AsTenant(url), f"jobs/{segment(job_id)}"
    while wait and gateway.ask("GET", path, wait=60)["ended_at"] is None:
        continue
    with gateway.open("GET", f"{path}/result") as reply:
        typer.echo(reply.read())
    if reply.is_error:
        raise typer.Exit(1)


@app.command()
def run(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Requests in OpenAI's batch format.")],
    output: Annotated[Path | None, typer.Option(help="Where answers go. By default FILE.output.jsonl.")] = None,
    errors: Annotated[Path | None, typer.Option(help="Where failures go. By default FILE.errors.jsonl.")] = None,
    within: Annotated[str, typer.Option(help="How long the lines have to start.")] = "24h",
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run the lines that have no answer.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Run every line anew, and pay for it anew.")] = False,
    url: GatewayUrl = DEFAULT_URL,
) -> None:
    """Run a file as a batch and save its answers. The same command picks up where it was interrupted."""
    from fairlane.gateway.cli.jobs_run import BatchRun

    output, errors = output or file.with_suffix(".output.jsonl"), errors or file.with_suffix(".errors.jsonl")
    if len({path.resolve() for path in (file, output, errors)}) < 3:
        raise CommandError("The input, --output and --errors must be three different files.")
    try:
        all_answered = BatchRun(AsTenant(url), file, within).run(output, errors, retry_failed, again)
    except OSError as error:
        raise CommandError(f"{error.filename}: {error.strerror}.") from None
    except KeyboardInterrupt:
        say("A batch that has begun goes on in the gateway. The same command picks it up.", stderr=True)
        raise typer.Exit(130) from None
    if not all_answered:
        raise typer.Exit(1)


def _desk(tenant: str | None, url: str, admin_url: str | None) -> Desk:
    return AsTenant(url) if tenant is None else AsOperator(admin_url, tenant)


def _path_of(record_id: str) -> str:
    return f"{'batches' if record_id.startswith('batch_') else 'jobs'}/{segment(record_id)}"


def _show(
    records: Iterable[Record], columns: Sequence[str], row: Callable[[Record], Sequence[object]], as_json: bool
) -> None:
    if as_json:
        print_json(list(records))
    elif rows := [row(record) for record in records]:
        console().print(table(columns, rows))
    else:
        say("There are none.")


def _job_row(job: Record) -> Sequence[object]:
    error = job["error"] and job["error"]["code"]
    return job["id"], job["status"], job["model"], job["attempts"], _utc(job["created_at"]), error


def _schedule_row(schedule: Record) -> Sequence[object]:
    runs = schedule["windows"]["spawned"]
    named = [schedule[name] for name in ("id", "cron", "timezone", "model")]
    return *named, _utc(schedule["next_run_at"]), runs, sum(schedule["windows"].values()) - runs


def _batch_row(batch: Record) -> Sequence[object]:
    counts = [batch["request_counts"][name] for name in ("total", "completed", "failed")]
    return batch["id"], batch["status"], *counts, _utc(batch["created_at"])


def _fields(record: Record, prefix: str = "") -> Iterable[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield from ((prefix + name, item["message"] if isinstance(item, dict) else item) for item in value)
        elif isinstance(value, int) and name.endswith(("_at", "_by", "_for", "_until")):
            yield prefix + name, f"{_utc(value)} UTC"
        elif value is not None:
            yield prefix + name, value


def _utc(unix_s: int | None) -> str | None:
    return None if unix_s is None else f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%d %H:%M:%S}"

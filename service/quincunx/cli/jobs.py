"""`quincunx jobs`: the jobs on a server."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from quincunx.cli.requests import pairs
from quincunx.cli.shell import (
    ApiKey,
    AsJson,
    Report,
    ServerUrl,
    connected,
    output_option,
    print_json,
    print_result,
)

if TYPE_CHECKING:
    from quincunx.jobs.schema import JobSummary

app = typer.Typer(help="List, follow, show and cancel the jobs on a server.", no_args_is_help=True)

_FOLLOW_SECONDS = 5

JobId = Annotated[str, typer.Argument(metavar="ID")]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2030-05-17 or 2030-05-17T09:30, in UTC.")]


def _print_jobs(jobs: "list[JobSummary]") -> None:
    from quincunx.presentation.display import as_text
    from quincunx.presentation.tables.table import Column, Table, numbers

    rows = [
        [
            job.id,
            job.kind,
            f"{job.status} {job.progress:.0%}" if job.status == "running" else job.status,
            f"{job.created_at.astimezone():%b %d %H:%M}",
            f"{(job.finished_at - job.started_at).total_seconds():.2f}" if job.finished_at and job.started_at else "",
            " ".join([job.title or "", *(f"{name}:{value}" for name, value in job.labels.items())]).strip(),
        ]
        for job in jobs
    ]
    columns = [
        *map(Column, ("id", "kind", "status", "created")),
        *numbers("seconds"),
        Column("title and labels" * any(row[-1] for row in rows)),
    ]
    # `as_text` folds no line, so an id can be copied whole.
    print(as_text([Table(columns, rows)], shorten=False) or "No jobs.")


@app.command("list")
def list_jobs(
    status: Annotated[str | None, typer.Option(help="queued, running, succeeded, failed or cancelled.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as simulation or fit.")] = None,
    labels: Annotated[list[str] | None, typer.Option("--label", metavar="NAME:VALUE", help="With this label.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Made from this stored model.")] = None,
    created_after: Moment = None,
    created_before: Moment = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", help="At most this many.")] = 20,
    url: ServerUrl = None,
    as_json: AsJson = False,
    api_key: ApiKey = None,
) -> None:
    """List your jobs, newest first."""
    with connected(url, api_key) as client:
        found = client.jobs(
            cast(Any, status),
            kind,
            labels=pairs("--label", labels, ":"),
            model=model,
            created_after=created_after,
            created_before=created_before,
        )
        jobs = list(islice(found, limit))
        if as_json:
            print_json([job.model_dump(mode="json") for job in jobs])
        else:
            _print_jobs(jobs)


@app.command()
def show(
    job_id: JobId,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job to end.")] = False,
    fields: Annotated[str | None, typer.Option(metavar="A,B.C", help="Print only these parts, as JSON.")] = None,
    report: Report = None,
    url: ServerUrl = None,
    as_json: AsJson = False,
    api_key: ApiKey = None,
) -> None:
    """Show a job, and its result if it has one."""
    from quincunx.client.errors import succeeded

    with connected(url, api_key) as client:
        job = client.wait(job_id) if wait else client.job(job_id)
        if fields:
            print_json(client.job_fields(job, fields))
        elif as_json:
            print_json(job.model_dump(mode="json"))
        else:
            _print_jobs([job])
        if report:
            report.write_text(client.report(job), encoding="utf-8")
        if job.finished_at:
            succeeded(job)
            if not (as_json or fields):
                print()
                print_result(client, job, as_json=False)


@app.command()
def rows(
    job_id: JobId,
    output: Annotated[Path | None, output_option("Write them here, as .csv or .parquet.", not_suffix=".xlsx")] = None,
    url: ServerUrl = None,
    api_key: ApiKey = None,
) -> None:
    """Print a batch's answers as CSV, or write them to a file."""
    from quincunx.client.results import save_pieces

    with connected(url, api_key) as client:
        if output:
            save_pieces(output, lambda format: client.download_rows(job_id, format))
        else:
            sys.stdout.buffer.writelines(client.download_rows(job_id, "csv"))


@app.command()
def events(
    after: Annotated[str | None, typer.Option(metavar="CURSOR", help="Go on from an earlier `next_cursor`.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on waiting for jobs to end, until Ctrl-C.")] = False,
    url: ServerUrl = None,
    api_key: ApiKey = None,
) -> None:
    """Print your jobs in the order in which they ended, as one line of JSON for each page of them."""
    with connected(url, api_key) as client:
        while (page := client.events(after, wait=_FOLLOW_SECONDS * follow)).items or follow:
            if page.items:
                print(page.model_dump_json(), flush=True)
            after = page.next_cursor


@app.command()
def cancel(job_id: JobId, url: ServerUrl = None, api_key: ApiKey = None) -> None:
    """Stop a job."""
    with connected(url, api_key) as client:
        _print_jobs([client.cancel(job_id)])

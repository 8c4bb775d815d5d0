"""`quincunx run`, `quincunx batch`, `quincunx validate` and `quincunx fit`."""

from pathlib import Path
from typing import Annotated

import typer

from quincunx.cli.requests import (
    FromJob,
    FromModel,
    Labels,
    OptionalFile,
    Queries,
    Samples,
    Sets,
    Title,
    assembled,
    pairs,
)
from quincunx.cli.shell import (
    ApiKey,
    AsJson,
    Report,
    Seed,
    Url,
    output_option,
    print_json,
    print_result,
    require_distinct,
    running,
    stop,
)
from quincunx.cli.workbooks import AcceptDifferences, InputCells, OutputCells, WorkbookOptions

Decimal = Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark: . or ,")]
Missing = Annotated[str | None, typer.Option(metavar="A,B", help="Codes for missing values, such as -999.")]
Lines = Annotated[str | None, typer.Option(metavar="FIRST:LAST", help="Read only these lines of the file.")]


def run(
    file: OptionalFile = None,
    model: FromModel = None,
    job: FromJob = None,
    sets: Sets = None,
    queries: Queries = None,
    title: Title = None,
    labels: Labels = None,
    url: Url = None,
    as_json: AsJson = False,
    samples: Samples = None,
    seed: Seed = None,
    report: Report = None,
    draws: Annotated[
        Path | None, output_option("Write the draws here, as .csv or .parquet.", not_suffix=".xlsx")
    ] = None,
    summary: Annotated[Path | None, output_option("Write the summary here, as .xlsx.", not_suffix=".csv")] = None,
    outputs: OutputCells = None,
    inputs: InputCells = None,
    accept_differences: AcceptDifferences = False,
    api_key: ApiKey = None,
) -> None:
    """Run a simulation or a workbook, and print its result."""
    require_distinct(file, report, draws, summary)
    workbook = WorkbookOptions(outputs, inputs, accept_differences)
    with running(url, api_key, needs_server=bool(model or job)) as runner:
        request = assembled(
            runner, file, model, job, sets, queries, labels, workbook, title=title, samples=samples, seed=seed
        )
        ended = runner.compute("simulation", request)
        print_result(runner, ended, as_json, report)
        if draws:
            runner.result(ended).save_draws(draws)
        if summary:
            runner.result(ended).save_summary(summary)


def batch(
    file: OptionalFile = None,
    rows: Annotated[Path | None, typer.Option(metavar="TABLE", help="The rows, as CSV, TSV or XLSX.")] = None,
    output: Annotated[
        Path | None, output_option("Write every row's answers here, as .csv or .parquet.", not_suffix=".xlsx")
    ] = None,
    model: FromModel = None,
    job: FromJob = None,
    sets: Sets = None,
    queries: Queries = None,
    title: Title = None,
    labels: Labels = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet that has the rows.")] = None,
    decimal: Decimal = None,
    missing: Missing = None,
    lines: Lines = None,
    url: Url = None,
    as_json: AsJson = False,
    samples: Samples = None,
    seed: Seed = None,
    report: Report = None,
    api_key: ApiKey = None,
) -> None:
    """Answer a model's queries for each row of a table of values."""
    require_distinct(file, rows, output, report)
    if not rows and (sheet or decimal or missing or lines):
        stop("--sheet, --decimal, --missing and --lines apply only to the table given with --rows.")
    with running(url, api_key, needs_server=bool(model or job)) as runner:
        request = assembled(runner, file, model, job, sets, queries, labels, title=title, samples=samples, seed=seed)
        if not (rows or "rows" in request or "from" in request):
            stop("Give the table of rows with --rows, or put `rows` in the request.")
        result = runner.batch(request, rows, sheet=sheet, decimal=decimal, missing=missing, lines=lines)
        print_result(runner, result.job, as_json, report)
        if output:
            result.save_rows(output)


def validate(
    file: OptionalFile = None,
    model: FromModel = None,
    job: FromJob = None,
    sets: Sets = None,
    url: Url = None,
    as_json: AsJson = False,
    outputs: OutputCells = None,
    inputs: InputCells = None,
    accept_differences: AcceptDifferences = False,
    api_key: ApiKey = None,
) -> None:
    """Check a simulation without running it, and print its model as a tree."""
    workbook = WorkbookOptions(outputs, inputs, accept_differences)
    with running(url, api_key, needs_server=bool(model or job)) as runner:
        request = assembled(runner, file, model, job, sets, workbook=workbook)
        validation = runner.validate(request)
        if as_json:
            print_json(validation.model_dump(mode="json"))
        else:
            from quincunx.cli.tree import show_model

            show_model(validation, runner.whole_request(request)["model"])


def fit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV or XLSX, or a request in .json or .yaml.")],
    column: Annotated[str | None, typer.Option(metavar="NAME", help="A header, or a position from 1.")] = None,
    families: Annotated[str | None, typer.Option(metavar="A,B", help="Fit only these, by scipy's names.")] = None,
    censored: Annotated[str | None, typer.Option(metavar="COLUMN", help="Flags right-censored values.")] = None,
    lower: Annotated[float | None, typer.Option(metavar="X", help="Values below this were never recorded.")] = None,
    upper: Annotated[float | None, typer.Option(metavar="X", help="Values above this were never recorded.")] = None,
    decimal: Decimal = None,
    missing: Missing = None,
    lines: Lines = None,
    title: Title = None,
    labels: Labels = None,
    url: Url = None,
    as_json: AsJson = False,
    seed: Seed = None,
    report: Report = None,
    api_key: ApiKey = None,
) -> None:
    """Fit distributions to a column of data, and rank them."""
    require_distinct(file, report)
    names = [name.strip() for name in families.split(",") if name.strip()] if families else None
    with running(url, api_key) as runner:
        result = runner.fit(
            file,
            column=column,
            decimal=decimal,
            missing=missing,
            lines=lines,
            censored=censored,
            lower=lower,
            upper=upper,
            families=names,
            seed=seed,
            title=title,
            labels=pairs("--label", labels, ":") or None,
        )
        print_result(runner, result.job, as_json, report)

"""`quincunx convert`, and the options with which other commands take a workbook."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from quincunx.cli.shell import ApiKey, AsJson, Url, output_option, print_json, require_distinct, running

if TYPE_CHECKING:
    from quincunx.client.results import Workbook
    from quincunx.client.runner import Runner

OutputCells = Annotated[
    list[str] | None,
    typer.Option("--output", metavar="CELL", help="For a workbook: a cell, range or defined name to summarise."),
]
InputCells = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="CELL=FORMULA", help="For a workbook: a number or formula to put in a cell."),
]
AcceptDifferences = Annotated[
    bool, typer.Option("--accept-differences", help="For a workbook: go on if cells differ from their saved values.")
]


class WorkbookOptions(NamedTuple):
    outputs: list[str] | None = None
    inputs: list[str] | None = None
    accept_differences: bool = False


def imported(runner: "Runner", file: Path, options: WorkbookOptions) -> "Workbook":
    """Import a workbook. How its check went, and any warnings, go to standard error."""
    from quincunx.presentation.tables.workbook import check_text
    from quincunx.presentation.text import printable

    workbook = runner.convert(file, **options._asdict())
    for line in (check_text(workbook), *(f"Warning: {notice.message}" for notice in workbook.warnings)):
        typer.echo(printable(line), err=True)
    return workbook


def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An XLSX or XLSM workbook.")],
    to: Annotated[Path | None, output_option("Write the request here, and not to standard output.")] = None,
    outputs: OutputCells = None,
    inputs: InputCells = None,
    accept_differences: AcceptDifferences = False,
    url: Url = None,
    as_json: AsJson = False,
    api_key: ApiKey = None,
) -> None:
    """Translate a workbook into a simulation request, and print it as YAML."""
    require_distinct(file, to)
    with running(url, api_key) as runner:
        workbook = imported(runner, file, WorkbookOptions(outputs, inputs, accept_differences))
        if to:
            workbook.save(to)
        if as_json:
            print_json(workbook.job.result)
        elif not to:
            sys.stdout.write(workbook.yaml())

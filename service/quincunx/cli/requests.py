"""The arguments and options from which commands put a request together."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quincunx.cli.shell import stop
from quincunx.cli.workbooks import WorkbookOptions, imported
from quincunx.client.workbooks import is_workbook

if TYPE_CHECKING:
    from quincunx.client.runner import Runner

_FILE = typer.Argument(metavar="FILE", help="A request in JSON or YAML, a workbook, or - for standard input.")
RequestFile = Annotated[Path, _FILE]
OptionalFile = Annotated[Path | None, _FILE]
FromModel = Annotated[str | None, typer.Option(metavar="NAME[@VERSION]", help="Start from this stored model.")]
FromJob = Annotated[str | None, typer.Option(metavar="ID", help="Start from this job, and keep its seed.")]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Replace a variable, or an element of one.")
]
Queries = Annotated[
    list[str] | None, typer.Option("--query", metavar="NAME=QUERY", help="Ask this in place of the request's queries.")
]
Title = Annotated[str | None, typer.Option(metavar="TEXT", help="The job's title.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="NAME:VALUE", help="A label of the job.")]


def _trials(text: str) -> int:
    try:
        number = float(text)
    except ValueError:
        raise typer.BadParameter("give a number of trials, such as 1e6. To save the draws, use --draws.") from None
    if not (number.is_integer() and number >= 1):
        raise typer.BadParameter("give a whole number of trials, from 1.")
    return int(number)


Samples = Annotated[int | None, typer.Option(parser=_trials, metavar="N", help="Run this many trials.")]


def read_request_file(file: Path, runner: "Runner", workbook: WorkbookOptions | None = None) -> Any:
    """The request in a file, or the one that a workbook translates to."""
    from quincunx.client.files import read_request, with_tables

    if is_workbook(file):
        return imported(runner, file, workbook or WorkbookOptions()).request
    content = sys.stdin.buffer.read() if file == Path("-") else file.read_bytes()
    return with_tables(read_request(content, file.suffix, runner.limits), file.parent, runner.limits)


def pairs(option: str, texts: list[str] | None, separator: str) -> dict[str, str]:
    """The values of a repeated option, each split at the first separator that is outside brackets."""
    found: dict[str, str] = {}
    for text in texts or ():
        ends = (k for k, c in enumerate(text) if c == separator and _closes_its_brackets(text[:k]))
        if not (end := next(ends, 0)):
            stop(f"Write {option} as NAME{separator}VALUE, not '{text}'.")
        if (name := text[:end].strip()) in found:
            stop(f"{option} gives '{name}' twice.")
        found[name] = text[end + 1 :]
    return found


def _closes_its_brackets(text: str) -> bool:
    """A label in square brackets may hold anything, so round ones count only outside those."""
    outside = re.sub(r"\[.*\]", "", text)
    return text.count("[") == text.count("]") and outside.count("(") <= outside.count(")")


def assembled(
    runner: "Runner",
    file: Path | None,
    model: str | None,
    job: str | None,
    sets: list[str] | None = None,
    queries: list[str] | None = None,
    labels: list[str] | None = None,
    workbook: WorkbookOptions | None = None,
    **fields: Any,
) -> dict[str, Any]:
    """The request in `file`, if there is one, with the options put in. `--set` and `--label` add to the file's own."""
    from quincunx.client.modelling.model import with_fields

    if not (file or model or job):
        stop("Give a request's FILE, or --model or --job.")
    if any(workbook or ()) and not is_workbook(file):
        stop("--output, --input and --accept-differences apply only to a workbook.")
    request = read_request_file(file, runner, workbook) if file else {}
    if model or job:
        if (model and job) or "from" in request:
            stop("A request can start from only one model or job.")
        fields["from"] = {"job": job} if job else _model_reference(model or "")
    changes = {name: _number_or_expression(text) for name, text in pairs("--set", sets, "=").items()}
    for name, given in (("set", changes), ("labels", pairs("--label", labels, ":"))):
        if given and isinstance(own := request.get(name, {}), dict):
            fields[name] = own | given
    return with_fields(request, fields | {"queries": pairs("--query", queries, "=") or None})


def _model_reference(text: str) -> dict[str, Any]:
    name, at, version = text.partition("@")
    if at and not version.isdecimal():
        stop(f"Write --model as NAME or NAME@VERSION, such as lease@2, not '{text}'.")
    return {"model": name, "version": int(version)} if at else {"model": name}


def _number_or_expression(text: str) -> float | str:
    with suppress(ValueError):
        if abs(number := float(text)) < float("inf"):
            return number
    return text

"""What the commands share: their options, where they run, and how they end."""

import atexit
import errno
import gc
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, cast

import typer

if TYPE_CHECKING:
    from quincunx.client.remote import Client
    from quincunx.client.runner import Runner
    from quincunx.jobs.schema import Job
    from quincunx.jobs.settings import Settings

FAILED, REFUSED, UNAVAILABLE, INTERRUPTED = 1, 2, 3, 130
"""The exit codes."""

Url = Annotated[
    str | None, typer.Option(envvar="QUINCUNX_URL", metavar="URL", help="Use this server, and not this process.")
]
ServerUrl = Annotated[
    str | None,
    typer.Option("--url", envvar="QUINCUNX_URL", metavar="URL", help="By default, where `quincunx serve` listens."),
]
ApiKey = Annotated[str | None, typer.Option(envvar="QUINCUNX_API_KEY", metavar="SECRET", help="The server's API key.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int | None, typer.Option(min=0, metavar="N", help="Use this seed.")]


def _writable(path: Path | None) -> Path | None:
    """Check that an output can be written, before any work is done."""
    if path and not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise typer.BadParameter(f"cannot write in the folder '{path.parent}'.")
    return path


def output_option(text: str, not_suffix: str | None = None) -> Any:
    """An option that names a file to write. `not_suffix` is one that users may try, of a format that it cannot have."""

    def checked(path: Path | None) -> Path | None:
        if path and path.suffix.lower() == not_suffix:
            raise typer.BadParameter(f"the file cannot be {not_suffix}. {text}")
        return _writable(path)

    return typer.Option(dir_okay=False, writable=True, readable=False, metavar="FILE", callback=checked, help=text)


Report = Annotated[Path | None, output_option("Write the HTML report here.")]


def stop(message: str, code: int = REFUSED) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(code)


def require_distinct(*paths: Path | None) -> None:
    files = [path.resolve() for path in paths if path]
    if len(set(files)) < len(files):
        stop("The input and each output need a file of their own.")


@contextmanager
def running(url: str | None, api_key: str | None, needs_server: bool = False) -> Iterator["Runner"]:
    """The runner for a command: a server's client, or else `Local` if that will do. Errors become exit codes."""
    # Imports take most of a short command's time. They make many long-lived objects, which the garbage collector
    # would otherwise search many times, and once more at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    from quincunx.client.errors import JobFailed, ProblemError, Unavailable
    from quincunx.presentation.text import printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        with _runner(url, api_key, needs_server) as runner:
            yield runner
    except ProblemError as error:
        if error.code == "unauthorized":
            stop("The server needs a valid API key. Set QUINCUNX_API_KEY, or pass --api-key.", UNAVAILABLE)
        stop(str(error), {JobFailed: FAILED, Unavailable: UNAVAILABLE}.get(type(error), REFUSED))
    except KeyboardInterrupt:
        typer.echo("Interrupted.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    except OSError as error:
        if error.errno == errno.EPIPE:  # As after `| head`. Typer ends quietly.
            raise
        stop(printable(f"{error.filename or 'Cannot write'}: {error.strerror}."))


@contextmanager
def connected(url: str | None, api_key: str | None) -> Iterator["Client"]:
    """As `running`, for a command that works only on a server."""
    with running(url, api_key, needs_server=True) as client:
        yield cast("Client", client)


def _runner(url: str | None, api_key: str | None, needs_server: bool) -> "Runner":
    if url or needs_server:
        from quincunx.client.remote import Client

        return Client(url, api_key)
    read_settings()
    from quincunx.client.local import Local

    return Local()


def read_settings() -> "Settings":
    """Read the settings of a process that will compute. Call it before NumPy is imported."""
    # Jobs run their own threads, so BLAS is kept to one.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"
    from pydantic import ValidationError

    from quincunx.jobs.settings import Settings

    try:
        return Settings()
    except ValidationError as error:
        stop(" ".join(f"QUINCUNX_{str(entry['loc'][0]).upper()}: {entry['msg']}." for entry in error.errors()))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def print_result(runner: "Runner", job: "Job", as_json: bool, report: Path | None = None) -> None:
    """Print the result of a job that has ended. A result that has no tables is printed as JSON."""
    from quincunx.client.errors import succeeded

    if as_json or job.kind not in ("simulation", "batch", "fit", "workbook"):
        print_json(succeeded(job).result)
    else:
        from quincunx.presentation.display import show

        show(runner.result(job).tables(), sys.stdout)
    if report:
        report.write_text(runner.report(job), encoding="utf-8")

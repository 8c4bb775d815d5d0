"""Errors as exceptions that carry their problem object."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from quincunx.jobs.problems import Problem, ProblemFault
from quincunx.jobs.schema import Job
from quincunx.presentation.text import printable
from quincunx.schemas.errors import QuincunxError

_CONTEXT = 36
"""How many characters of an expression are shown on each side of a fault."""


class ProblemError(Exception):
    """An error from Quincunx, with its `code` and `problem`. Its text lists each fault, and shows it in `request`."""

    def __init__(self, problem: Problem, request: Any = None) -> None:
        super().__init__(problem, request)
        self.problem, self.code, self.request = problem, problem.code, request

    def __str__(self) -> str:
        faults = [_explained(fault, self.request) for fault in self.problem.errors]
        return "\n".join(faults) or printable(self.problem.detail)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.code!r}, {self.problem.detail!r})"


class Refused(ProblemError):
    """The request was not accepted, and sending it again would not help."""


class JobFailed(ProblemError):
    """The job was accepted, and then failed or was cancelled."""

    job: Job | None = None
    """The server's job, or None if the work ran in this process."""


class Unavailable(ProblemError):
    """The server could not be reached, or could not take the request for now."""


@contextmanager
def raising(kind: type[ProblemError], request: Any = None) -> Iterator[None]:
    """Raise any error from the engine as `kind`, with the problem object that a server would send."""
    try:
        yield
    except QuincunxError as error:
        raise kind(Problem.of(error), request) from None


def succeeded(job: Job) -> Job:
    """The job itself if it succeeded. Otherwise raises `JobFailed`, or `ValueError` if it has not ended."""
    if job.status in ("queued", "running"):
        raise ValueError(f"The job is still {job.status}. Wait for it first.")
    if job.status != "succeeded":
        error = JobFailed(job.error or Problem.of(QuincunxError("cancelled", "The job was cancelled.")), job.request)
        error.job = job
        raise error
    return job


def pointed_at(line: str, column: int) -> str:
    """Two indented lines: the part of `line` around a column, from 1, and a caret under that column."""
    start, end = max(0, column - 1 - _CONTEXT), column + _CONTEXT
    before = "..." * (start > 0) + printable(line[start : column - 1])
    after = printable(line[column - 1 : end]) + "..." * (end < len(line))
    width = sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in before if not unicodedata.combining(c))
    return f"    {before}{after}\n    {' ' * width}^"


def pointer_steps(pointer: str) -> list[str]:
    """The keys and positions along a JSON pointer (RFC 6901)."""
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _explained(fault: ProblemFault, node: Any) -> str:
    """A fault's message and, if it lies in an expression of the request `node`, a caret under its place."""
    for step in pointer_steps(fault.pointer):
        members = dict(enumerate(node)) if isinstance(node, list) else node if isinstance(node, dict) else {}
        node = members.get(int(step) if isinstance(node, list) and step.isdecimal() else step)
    caret = f"\n{pointed_at(node, fault.column)}" if fault.column and isinstance(node, str) else ""
    return printable(fault.detail) + caret

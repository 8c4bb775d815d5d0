"""The two ways in which work goes wrong: refused before it runs, or failed while it runs."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ErrorDetail:
    """One thing wrong with a request: a JSON pointer to it and, inside an expression, the column (from 1)."""

    pointer: str
    detail: str
    column: int | None = None


class QuincunxError(Exception):
    """An error meant for the user, with a stable `code`. `extra` holds further members of its problem object."""

    def __init__(self, code: str, detail: str, faults: Iterable[ErrorDetail] = (), extra: dict[str, Any] | None = None):
        self.code, self.detail, self.faults, self.extra = code, detail, tuple(faults), extra or {}
        super().__init__(code, detail, self.faults, self.extra)

    def __str__(self) -> str:
        return self.detail


class RequestError(QuincunxError):
    """The request cannot run, and that is known before sampling."""

    @classmethod
    def of(cls, *faults: ErrorDetail, code: str = "invalid_request", **extra: Any) -> "RequestError":
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        return cls(code, faults[0].detail + more, faults, extra)

    @classmethod
    def at(cls, where: str, detail: str) -> "RequestError":
        """An invalid request with one fault, whose JSON pointer is `where`."""
        return cls.of(ErrorDetail(where, detail))


class RunError(QuincunxError):
    """The run cannot give a right answer, and running it again would not help."""


class InvalidValue(ValueError):
    """Something is wrong with a value. The caller knows where it stands in the request and makes it a `ErrorDetail`."""


def pointer(*path: str | int) -> str:
    """An RFC 6901 pointer."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name of which this may be a slip or the start, or nothing if there is none."""
    name, folded = name.casefold()[:100], {other.casefold(): other for other in sorted(known)}
    alike = difflib.get_close_matches(name, folded, n=10, cutoff=0.5)
    alike = [other for other in alike if max(len(name), len(other)) > 2 or other == name]
    allowed = 1 if len(name) < 6 else 2
    near = sorted((other for other in alike if _slips(name, other) <= allowed), key=lambda other: _slips(name, other))
    near += [
        other
        for other in alike
        if min(len(name), len(other)) > 3 and (other.startswith(name) or name.startswith(other))
    ]
    return f" Did you mean '{folded[near[0]]}'?" if near else ""


def _slips(a: str, b: str) -> int:
    """How many letters must be added, dropped, changed or swapped with a neighbour (Damerau, 1964)."""
    rows = [list(range(len(b) + 1))]
    for i, letter in enumerate(a, 1):
        row = [i]
        for j, other in enumerate(b, 1):
            swapped = i > 1 and j > 1 and (letter, a[i - 2]) == (b[j - 2], other)
            changed = rows[-1][j - 1] + (letter != other)
            row.append(min(row[-1] + 1, rows[-1][j] + 1, changed, rows[-2][j - 2] + 1 if swapped else changed))
        rows.append(row)
    return rows[-1][-1]

"""The options with which a user settles what a file leaves in doubt."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass

from quincunx.schemas.errors import RequestError

_MAX_ENTRIES = 100
_RANGE = re.compile(r" *([0-9]{0,10}) *(?:(:) *([0-9]{0,10}) *)?")


@dataclass(frozen=True)
class Lines:
    """A choice of a file's lines, as ranges that count from 1 and include both ends."""

    ranges: tuple[tuple[int, int], ...] = ((1, sys.maxsize),)
    listed: frozenset[int] = frozenset()
    """The lines that are given on their own, and not as a range."""

    @classmethod
    def parse(cls, text: str) -> "Lines":
        """Read `5:40`, `5:`, `:40`, or several such as `1:20,22,30:`."""
        ranges = []
        for part in text.split(","):
            match = _RANGE.fullmatch(part)
            if match and part.strip():
                ranges.append((int(match[1] or 1), int((match[3] if match[2] else match[1]) or sys.maxsize)))
            if not match or not part.strip() or not 1 <= ranges[-1][0] <= ranges[-1][1] or len(ranges) > _MAX_ENTRIES:
                detail = f"`lines` should be FIRST:LAST, counted from 1, as in 5:40 or 1:20,22:40. It is {text[:60]!r}."
                raise RequestError.at("/lines", detail)
        return cls(tuple(sorted(ranges)), frozenset(int(part) for part in text.split(",") if ":" not in part))

    @property
    def first(self) -> int:
        return self.ranges[0][0]

    @property
    def is_everything(self) -> bool:
        return self == Lines()

    def __contains__(self, line: int) -> bool:
        return any(first <= line <= last for first, last in self.ranges)

    def vouches_for(self, line: int) -> bool:
        """Whether the line is listed on its own, which says that it is data however it looks."""
        return line in self.listed

    def without(self, line: int) -> str:
        """The value of the `lines` option that would leave out one more line."""
        parts = []
        for first, last in self.ranges:
            if first != last or first not in self.listed:
                parts += [(first, min(last, line - 1)), (max(first, line + 1), last)]
        ranges = (f"{first}:{'' if last == sys.maxsize else last}" for first, last in parts if first <= last)
        return ",".join([*ranges, *map(str, sorted(self.listed - {line}))])

    def advice(self, line: int) -> str:
        """Sentences that say how to drop or keep a doubtful line."""
        others = self.without(line)
        return f"To leave it out, set `lines` to '{others}'. If it is data, list it on its own: '{others},{line}'."


@dataclass(frozen=True)
class Options:
    """How to read a table. `reading.read_table` describes each field."""

    lines: Lines
    decimal: str | None
    missing: frozenset[str]

    @classmethod
    def parse(cls, lines: str | None, decimal: str | None, missing: str | float | Iterable[object] | None) -> "Options":
        if decimal not in (None, ".", ","):
            raise RequestError.at("/decimal", "`decimal` must be '.' or ','.")
        if isinstance(missing, str | int | float):  # 0 may be a code too.
            missing = str(missing).split(",")
        codes = frozenset(str(code).strip().casefold() for code in missing or ())
        if len(codes) > _MAX_ENTRIES:
            raise RequestError.at("/missing", f"`missing` takes at most {_MAX_ENTRIES} codes.")
        return cls(Lines.parse(str(lines)) if lines else Lines(), decimal, codes)

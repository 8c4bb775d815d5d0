"""Readable names for cells, from defined names and from the labels around them."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

from quincunx.files.workbooks.source.book import Workbook
from quincunx.files.workbooks.source.cells import Cell, Untranslatable, column_letters
from quincunx.files.workbooks.source.formulas import Call, Literal, Reference, subtrees
from quincunx.language.lowering import CONSTANTS
from quincunx.language.syntax import RESERVED

_MAX_LENGTH = 40
"""Of each label in a name."""
_MAX_DESCRIBED = 120
_RESERVED = {*RESERVED, *CONSTANTS, "i", "prev"}
_SMALL_WORDS = {"a", "an", "the", "of", "in", "for", "to", "from", "with", "and", "is", "are", "one"}
_NAMING = re.compile(r"Risk(Output|Name)\(\s*[^\s)]", re.IGNORECASE)


@lru_cache(maxsize=4096)
def identifier(text: str) -> str:
    """A label as part of a variable's name: `Cost per unit (EUR)` gives `cost_per_unit_eur`."""
    plain = normalize("NFKC", text[: 4 * _MAX_LENGTH].casefold()).replace("%", " percent ")
    words = [word for word in re.findall(r"[^\W_]+", plain) if ("a" + word).isidentifier()]
    if len("_".join(words)) > _MAX_LENGTH:
        words = [word for word in words if word not in _SMALL_WORDS]
    while len(words) > 1 and len("_".join(words)) > _MAX_LENGTH:
        words.pop()
    return "_".join(words)[:_MAX_LENGTH]


def output_names(book: Workbook) -> dict[Cell, str]:
    """The names that RiskOutput and RiskName give."""
    names: dict[Cell, str] = {}
    for cell, formula in book.formulas.items():
        for call in subtrees(formula.tree) if _NAMING.search(formula.text) else ():
            if isinstance(call, Call) and call.name in ("RISKOUTPUT", "RISKNAME") and call.args:
                name = call.args[0].value if isinstance(call.args[0], Literal) else None
                if isinstance(call.args[0], Reference) and not call.args[0].sheet:
                    name = book.values.get(call.args[0].area(cell[0], cell).first)
                if isinstance(name, str) and name:
                    names.setdefault(cell, name)
    return names


class Names:
    """Hands out names that are valid and distinct."""

    def __init__(self, book: Workbook) -> None:
        self._book, self._taken = book, set(_RESERVED)
        self._next: Counter[str] = Counter()
        self._captions: dict[Cell, str] = {}
        self._given = self._defined() | {cell: identifier(name) for cell, name in output_names(book).items()}
        self._in_row: dict[tuple[str, int], list[int]] = defaultdict(list)
        self._in_column: dict[tuple[str, int], list[int]] = defaultdict(list)
        for cell, value in book.values.items():
            # A formula's text may be a result, unless it only copies or joins other cells.
            formula = book.formulas.get(cell)
            if isinstance(value, str) and identifier(value) and not (formula and re.search(r"\w\(", formula.text)):
                self._in_row[cell[0], cell[1]].append(cell[2])
                self._in_column[cell[0], cell[2]].append(cell[1])

    def _defined(self) -> dict[Cell, str]:
        found: dict[Cell, str] = {}
        for (scope, _), (name, definition) in self._book.names.items():
            tree = definition.tree
            if isinstance(tree, Reference) and all(tree.anchored) and not name.startswith("_xl"):
                try:
                    area = self._book.areas(tree, (scope or "", 1, 1))[0]
                except Untranslatable:
                    continue
                if area.shape == (1, 1):
                    found.setdefault(area.first, name if name.isidentifier() and name.isascii() else identifier(name))
        return found

    def labels(self, cell: Cell) -> tuple[str, str]:
        """The nearest text to the left of a cell, and the nearest above it."""
        sheet, row, column = cell
        left = _last_before(self._in_row.get((sheet, row), ()), column)
        above = _last_before(self._in_column.get((sheet, column), ()), row)
        return str(self._book.values.get((sheet, row, left), "")), str(
            self._book.values.get((sheet, above, column), "")
        )

    def caption(self, cell: Cell) -> str:
        """The label of a cell that has been named, for people to read."""
        return self._captions[cell]

    def of_cells(self, cells: Iterable[Cell]) -> dict[Cell, str]:
        """Each cell gets the shortest of its possible names that no other cell shares."""
        options = {cell: self._options(cell) for cell in sorted(cells)}
        names: dict[Cell, str] = {}
        for step in range(4):
            shared = Counter(found[step] for cell, found in options.items() if cell not in names)
            for cell, found in options.items():
                if cell not in names and found[step] and (shared[found[step]] == 1 or step == 3):
                    names[cell] = self.unique(found[step])
        return names

    def _options(self, cell: Cell) -> tuple[str, str, str, str]:
        beside, over = self.labels(cell)
        left, above = (identifier(beside), identifier(over)) if beside or over else ("", "")
        self._captions[cell] = " ".join((beside or over)[:_MAX_DESCRIBED].split())
        place = f"{column_letters(cell[2]).lower()}{cell[1]}"
        label = self._given.get(cell) or left or above
        located = f"{label or identifier(cell[0]) or 'cell'}_{place}"
        return self._given.get(cell, ""), label, f"{left}_{above}" if left and above else "", located

    def unique(self, wanted: str) -> str:
        wanted = wanted if wanted.isidentifier() else "_" + wanted
        name = wanted
        while name in self._taken:
            self._next[wanted] += 1
            name = f"{wanted}_{self._next[wanted] + 1}"
        self._taken.add(name)
        return name


def _last_before(positions: Sequence[int], limit: int) -> int:
    """0 if there is none. A file lists its cells in order, so the positions rise."""
    k = bisect_left(positions, limit)
    return positions[k - 1] if k else 0

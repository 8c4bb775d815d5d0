"""Translates cells into terms, each when it is first needed."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from quincunx.files.workbooks.checking import Comparison
from quincunx.files.workbooks.functions.site import Site, unknown_function
from quincunx.files.workbooks.naming import output_names
from quincunx.files.workbooks.source.book import Formula, Workbook
from quincunx.files.workbooks.source.cells import Area, Cell, Error, Untranslatable, address
from quincunx.files.workbooks.source.formulas import Call, Name, Reference, Unsupported
from quincunx.files.workbooks.symbolic.grids import Grid, stretched
from quincunx.files.workbooks.symbolic.terms import FIXED_TERMS, MAY_FAIL, SCENARIO, ZERO, Place, Term
from quincunx.files.workbooks.symbolic.values import Logical, Mixed, Scalar, Type, by_case, scalar_of
from quincunx.schemas.limits import Limits

Source: TypeAlias = Cell | Area
"""What a formula reads."""

_MAX_DEPTH = 12
"""How many cells may wait on Python's stack. Beyond that, they wait on a list."""
_CHOICE_BUDGET = 100_000
"""How many cells, over all look-ups, are searched in the model itself for keys that are the same in every trial."""
_READS_PER_NODE = 20
"""The limit on the cells read from ranges, as a multiple of `max_nodes`."""
_LONG_SUM = 64
_CELLS_BETWEEN_REPORTS = 256


@dataclass(slots=True)
class Translated:
    """One cell's translation."""

    cell: Cell
    value: Scalar = None
    reads: list[Source] = field(default_factory=list)
    fixed: set[Term] = field(default_factory=set)
    """The terms whose present values it relies on."""
    former: Scalar = None
    """If an input replaces its formula and refers to the cell itself: that formula's value."""
    failed: bool = False
    refusal: Untranslatable | None = None
    """If it failed, why. None if it failed because a cell that it uses did."""


class _Blocked(Exception):
    """A cell that the formula uses could not be translated."""


class _Deferred(Exception):
    """Python's stack is deep enough. The cells that wait on it are tried again once this one is done."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell


class Translator:
    """Translates one workbook, with `inputs` in place of some of its cells.

    In the cells of `settle`, choices that are the same in every trial are made at once, so that the branches not taken
    do not matter. With a `comparison`, each cell is compared with its saved value.
    """

    def __init__(
        self,
        book: Workbook,
        limits: Limits,
        inputs: Mapping[Cell, Formula],
        settle: Collection[Cell] = (),
        comparison: Comparison | None = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> None:
        self.book, self.limits, self.inputs, self.comparison = book, limits, inputs, comparison
        self.cells: dict[Cell, Translated] = {}
        """The formulas that have been translated, each after those that it uses."""
        self.simulations: dict[Cell, int] = {}
        """For each cell with a RiskSimtable, how many values it lists."""
        self._settle, self._progress = settle, progress
        self._simulation = Term("simulation", flags=SCENARIO)
        self._constants: dict[Cell, Scalar] = {}
        self._areas: dict[Area, Sequence[Scalar]] = {}
        self._arrays: dict[Formula, tuple[Scalar | Grid, Translated]] = {}
        self._sums: dict[Area, Term] = {}
        self._parts: dict[Area, list[Source]] = {}
        self._waiting: dict[Cell, None] = {}
        """The cells that have been started, each waiting for the next."""
        self._current = Translated(("", 0, 0))
        self._depth = self._searched = self._read = 0

    def formula(self, cell: Cell) -> Formula | None:
        return self.inputs.get(cell) or self.book.formulas.get(cell)

    def translate(self, cell: Cell) -> Translated:
        """Translate a cell, and first any formula that it uses. Each cell is translated only once."""
        if cell in self.cells:
            return self.cells[cell]
        if not self.formula(cell):
            return Translated(cell, self._constant(cell))
        pending = [cell]
        while pending:
            try:
                if pending[-1] not in self.cells:
                    self._translate(pending[-1])
                pending.pop()
            except _Deferred as deferred:
                started = list(self._started_since(pending[-1]))
                pending += [*reversed(started), deferred.cell]
        return self.cells[cell]

    def _started_since(self, first: Cell) -> Iterator[Cell]:
        for cell in reversed(self._waiting):
            if cell == first:
                return
            yield cell

    def read(self, cell: Cell) -> Scalar:
        current = self._current
        if cell not in self.book.formulas and cell not in self.inputs:
            return self._constant(cell)
        if cell == current.cell and cell in self.inputs:  # As in input=B3=B3*1.1: what the cell held before.
            if (former := self.book.formulas.get(cell)) and current.former is None:
                current.former = self._evaluate(cell, former)
            return current.former if former else scalar_of(self.book.values.get(cell))
        current.reads.append(cell)
        return self._needed(cell)

    def read_area(self, area: Area) -> Sequence[Scalar]:
        if self._current.cell in self.inputs and area.shape == (1, 1):
            return [self.read(area.first)]
        self._current.reads.append(area)
        self._read += math.prod(area.shape)
        if self._read > _READS_PER_NODE * self.limits.max_nodes:
            what = f"operations on the cells of ranges, reached in {address(self._current.cell)},"
            self.limits.require("max_nodes", self._read / _READS_PER_NODE, "/file", what)
        if (values := self._areas.get(area)) is None:
            values = [self._needed(cell) if self.formula(cell) else self._constant(cell) for cell in area.cells()]
            self._areas[area] = values
        return values

    def should_settle(self, cost: int) -> bool:
        self._searched += cost
        return self._current.cell in self._settle or (cost > 0 and self._searched > _CHOICE_BUDGET)

    def running_sum(self, area: Area, add: Callable[[Area], Term]) -> Term:
        """The sum of a range. A long one that extends an earlier one by a row or a column builds on that one's sum."""
        if math.prod(area.shape) < _LONG_SUM:
            return add(area)
        if area not in self._sums:
            above, last_row = area._replace(bottom=area.bottom - 1), area._replace(top=area.bottom)
            before, last_column = area._replace(right=area.right - 1), area._replace(left=area.right)
            earlier, rest = (above, last_row) if above in self._sums else (before, last_column)
            if earlier in self._sums:
                self._sums[area], self._parts[area] = self._sums[earlier] + add(rest), [earlier, rest]
            else:
                self._sums[area] = add(area)
        self._current.reads.append(area)
        return self._sums[area]

    def simulation(self, count: int) -> Term:
        self.simulations[self._current.cell] = count
        return self._simulation

    @cached_property
    def _outputs(self) -> dict[str, Cell]:
        return {name.casefold(): cell for cell, name in output_names(self.book).items()}

    def output_named(self, name: str) -> Scalar:
        if name.casefold() not in self._outputs:
            raise Untranslatable(f"No RiskOutput or RiskName is called {name[:100]!r}.")
        return self.read(self._outputs[name.casefold()])

    def _constant(self, cell: Cell) -> Scalar:
        if (found := self._constants.get(cell)) is None and (value := self.book.values.get(cell)) is not None:
            found = self._constants[cell] = _placed(cell, scalar_of(value))
        return found

    def _needed(self, cell: Cell) -> Scalar:
        if (found := self.cells.get(cell)) is None:
            if cell in self._waiting:
                loop = [address(each) for each in (cell, *reversed(list(self._started_since(cell))), cell)]
                shown = loop if len(loop) < 20 else [*loop[:10], "...", *loop[-5:]]
                raise Untranslatable(f"It is part of a circular reference: {' -> '.join(shown)}.")
            if self._depth >= _MAX_DEPTH:
                raise _Deferred(cell)
            found = self._translate(cell)
        if found.failed:
            raise _Blocked
        return found.value

    def _translate(self, cell: Cell) -> Translated:
        outer, result, formula = self._current, Translated(cell), self.formula(cell)
        assert formula
        self._current, self._waiting[cell] = result, None
        self._depth += 1
        token = FIXED_TERMS.set(result.fixed)
        try:
            result.value = _placed(cell, self._evaluate(cell, formula))
            if self.comparison is not None and cell not in self.inputs:
                self.comparison.add(cell, result.value, self.book.values.get(cell))
        except _Blocked:
            result.failed = True
        except Untranslatable as refusal:
            result.failed, result.refusal = True, refusal.with_traceback(None)
        except RecursionError:
            if self._depth > 1:  # It may fit once it has the whole stack.
                del self._waiting[cell]
                raise _Deferred(cell) from None
            result.failed = True
            result.refusal = Untranslatable("It is nested too deeply. Split it over several cells.")
        finally:
            FIXED_TERMS.reset(token)
            self._current = outer
            self._depth -= 1
        del self._waiting[cell]
        self.cells[cell] = result
        if len(self.cells) % _CELLS_BETWEEN_REPORTS == 0:
            self._progress(min(len(self.cells) / (len(self.book.formulas) + 1), 1))
        return result

    def _evaluate(self, cell: Cell, formula: Formula) -> Scalar:
        if (area := formula.array) is None:
            return Site(self, cell).scalar(formula.tree)
        if formula not in self._arrays:
            self._arrays[formula] = Site(self, area.first, arrays=True).operand(formula.tree), self._current
        values, first = self._arrays[formula]
        if first is not self._current:
            self._current.reads += first.reads
            self._current.fixed |= first.fixed
        return stretched(values, cell[1] - area.top, cell[2] - area.left)

    def sources(self, source: Source) -> list[Source]:
        """What a cell or a range rests on directly. For a cell that failed, that is all that its formula names."""
        if isinstance(source, Area):
            if source not in self._parts:
                area = self.book.used(source)
                cells = area.cells() if math.prod(area.shape) <= len(self.book.formulas) else self._formula_cells
                self._parts[source] = [cell for cell in cells if self.formula(cell) and area.holds(cell)]
            return self._parts[source]
        found = self.translate(source)
        return [*found.reads, *self.named_by(source)] if found.failed else found.reads

    @cached_property
    def _formula_cells(self) -> list[Cell]:
        return list({**self.book.formulas, **self.inputs})

    def named_by(self, cell: Cell) -> Iterator[Area]:
        """The ranges that a cell's formula refers to."""
        formula = self.formula(cell)
        for part in self.book.expanded(formula.tree, cell[0]) if formula else ():
            try:
                if isinstance(part, Reference):
                    yield from self.book.areas(part, cell)
                elif isinstance(part, Name) and isinstance(area := self.book.table_part(part, cell), Area):
                    yield area
            except Untranslatable:
                continue

    def behind(self, cells: Iterable[Source]) -> list[Cell]:
        """These cells and the formulas that they rest on, each after those that it uses."""
        seen: set[Source] = set(cells)
        stack = sorted(seen, key=str)
        while stack:
            for source in self.sources(stack.pop()):
                if source not in seen:
                    seen.add(source)
                    stack.append(source)
        return [cell for cell in self.cells if cell in seen]

    def causes(self, cell: Cell) -> list[str]:
        """Everything in a cell's own formula that keeps it from being translated."""
        found, formula = self.cells[cell], self.formula(cell)
        if not found.failed or not formula:
            return []
        causes = [str(found.refusal)] if found.refusal else []
        for part in self.book.expanded(formula.tree, cell[0]):
            if isinstance(part, Unsupported):
                causes.append(part.cause)
            elif isinstance(part, Call) and (cause := unknown_function(part, self.book.has_macros)):
                causes.append(cause)
        return list(dict.fromkeys(causes))


def _placed(cell: Cell, value: Scalar) -> Scalar:
    """A value as a cell holds it: a blank is 0, and its terms are the cell's own, to become variables."""

    def own(term: Term, part: str = "") -> Term:
        undefined = term.value is not None and not math.isfinite(term.value)
        return Term("cell", (term,), term.value, term.flags | (MAY_FAIL if undefined else 0), Place(cell, part))

    if isinstance(value, Mixed) and Type.BLANK in value.cases:
        only_numbers = set(value.cases) == {Type.BLANK, Type.NUMBER}
        value = value.number if only_numbers else by_case(lambda case: ZERO if case is None else case, value)
    if value is None or isinstance(value, Term):
        return own(value or ZERO)
    if isinstance(value, Logical):
        return Logical(own(value.term))
    if isinstance(value, Mixed):
        if all(isinstance(case, str) for case in value.cases):
            return Mixed(own(value.kind, "text"), value.cases, ZERO)
        return Mixed(own(value.kind, "kind"), value.cases, own(value.number))
    return replace(value, origin=cell) if isinstance(value, Error) and not value.origin else value

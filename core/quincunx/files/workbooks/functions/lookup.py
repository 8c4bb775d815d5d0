"""Look-ups, and the functions and operators that make references."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from quincunx.files.workbooks.functions.criteria import comparing
from quincunx.files.workbooks.functions.site import Site
from quincunx.files.workbooks.functions.table import function
from quincunx.files.workbooks.source.cells import LAST_COLUMN, LAST_ROW, Area, Error, Untranslatable
from quincunx.files.workbooks.source.formulas import Name, Reference, absolute_reference
from quincunx.files.workbooks.symbolic.bounds import bounds
from quincunx.files.workbooks.symbolic.grids import Array, Grid, Range, Union, Value, as_grid, one_of, ranges_in
from quincunx.files.workbooks.symbolic.terms import (
    ONE,
    VARIES,
    ZERO,
    Term,
    apply,
    both,
    choose,
    defined,
    either,
    is_literal,
    literal,
    negation,
)
from quincunx.files.workbooks.symbolic.values import (
    NOT_FOUND,
    REF,
    VALUE,
    Mixed,
    Raised,
    Scalar,
    as_number,
    as_whole,
    branch,
    by_case,
    compare,
    passes,
    rank,
    settled,
    succeeds,
    undefined,
    varies,
)

Decide = Callable[[Scalar], Scalar]
_MAX_OFFSETS = 10_000
_MISSING = undefined(NOT_FOUND)


def _first_match(key: Scalar, values: Sequence[Scalar], decide: Decide, order: range, wildcards: bool) -> Term:
    test, found, possible = comparing("eq", key, wildcards), _MISSING, []
    for k in order:
        match = test(decide(values[k]))
        if is_literal(match, 1):
            found = literal(k)
            break
        if not is_literal(match, 0):
            possible.append((match, k))
    for match, k in reversed(possible):
        found = choose(match, k, found)
    return found


def _last_up_to(key: Scalar, values: Sequence[Scalar], decide: Decide, descending: bool) -> Term:
    """A spreadsheet's binary search, as a tree of conditions. So it agrees even where the values are out of order."""
    places = [k for k, v in enumerate(values) if isinstance(v, Mixed) or (_is_value(v) and rank(v) == rank(key))]
    if not varies(key) and not _in_order([values[k] for k in places], descending):
        key, decide = settled(key), settled
    reached, equal = comparing("ge" if descending else "le", key), comparing("eq", key)

    def search(low: int, high: int) -> Term:
        if low > high:
            return literal(places[low - 1]) if low else _MISSING
        middle = (low + high) // 2
        value = decide(values[places[middle]])
        if (onward := reached(value)).op != "number":
            return choose(onward, search(middle + 1, high), search(low, middle - 1))
        if not is_literal(equal(value), 1):
            return search(middle + 1, high) if onward.value else search(low, middle - 1)
        # On meeting the key itself, it goes to the last of the equal values that follow.
        while middle < high and not is_literal(same := equal(decide(values[places[middle + 1]])), 0):
            if same.op != "number":
                return search(middle + 1, high)
            middle += 1
        return literal(places[middle])

    return search(0, len(places) - 1)


def _is_value(value: Scalar) -> bool:
    return value is not None and not isinstance(value, Error)


def _in_order(values: Sequence[Scalar], descending: bool) -> bool:
    """Whether the numbers among them that are the same in every trial are sorted."""
    numbers = [value.value for value in values if isinstance(value, Term) and not value.flags & VARIES]
    return all((a or 0) <= (b or 0) for a, b in pairwise(numbers[::-1] if descending else numbers))


def _nearest(key: Scalar, values: Sequence[Scalar], decide: Decide, order: range, side: str, binary: bool) -> Term:
    """The value that is nearest to the key on one side of it (`le` or `ge`), whatever their order.

    Of several equal values it finds the first, except that a binary search ends just below a key that is missing.
    """
    found, any_found, best = _MISSING, ZERO, key

    def holds(op: str, value: Scalar, other: Scalar) -> Term:
        return passes(value, lambda case: ZERO if case is None else as_number(compare(op, case, other)))

    for k in order:
        value = decide(values[k])
        nearer = holds("gt" if side == "le" else "lt", value, best)
        if binary and side == "le":
            nearer = both(holds("ge", value, best), holds("lt", best, key))
        taken = both(holds(side, value, key), either(negation(any_found), nearer))
        found, best, any_found = choose(taken, k, found), branch(taken, value, best), either(any_found, taken)
    return found


def _position(site: Site, key: Scalar, line: Grid, search: Callable[[Scalar, Sequence[Scalar], Decide], Term]) -> Term:
    """Where a key is in a row or a column, from 0."""
    values = line.elements()
    decide = site.decider(len(values))

    def in_case(case: Scalar) -> Scalar:
        return case if isinstance(case, Error) else NOT_FOUND if case is None else search(case, values, decide)

    found = as_number(by_case(in_case, decide(key)))
    if found.op == "number" and math.isnan(found.value or 0):
        raise Raised(NOT_FOUND)
    return found


def _matched(site: Site, key: Scalar, line: Grid, mode: int) -> Term:
    """`mode` is MATCH's: 0 for an exact match, 1 for values that rise, and -1 for values that fall."""
    if mode:
        return _position(site, key, line, lambda key, values, decide: _last_up_to(key, values, decide, mode < 0))
    return _position(site, key, line, lambda key, v, decide: _first_match(key, v, decide, range(len(v)), True))


def _among(index: Term, count: int, option: Callable[[int], Value]) -> Value:
    """Option `index` of `count`, from 0. If the index is known, no other option is made."""
    if index.op == "number":
        return option(int(index.value or 0)) if index.value in range(count) else REF
    return one_of(index, [option(k) for k in range(count)])


@function("MATCH", "xan")
def _match(site: Site, key: Scalar, line: Value, mode: Term = ONE) -> Scalar:
    if min((grid := as_grid(line)).shape) > 1:
        return NOT_FOUND
    return _matched(site, key, grid, as_whole(apply("sign", mode), "MATCH's third argument")) + 1


def _table_lookup(across: bool) -> Callable[..., Value]:
    def build(site: Site, key: Scalar, table: Value, number: Term, approximate: Term = ONE) -> Value:
        grid = as_grid(table)
        rows, columns = grid.shape
        line = grid.part(0, 0, (1, columns) if across else (rows, 1))
        position = _matched(site, key, line, as_whole(approximate, "The last argument of a look-up"))
        length, width = max(line.used_shape), site.clipped(grid).shape[not across]

        def in_line(k: int) -> Value:
            return _among(position, length, lambda at: grid.at(*((k, at) if across else (at, k))))

        index = as_number(site.decider(length * width if number.op != "number" else 0)(number))
        return _among(apply("floor", index) - 1, width, in_line)

    return build


function("VLOOKUP", "xanb")(_table_lookup(across=False))
function("HLOOKUP", "xanb")(_table_lookup(across=True))


@function("LOOKUP", "xaa")
def _lookup(site: Site, key: Scalar, searched: Value, results: Value = None) -> Value:
    grid = as_grid(searched)
    rows, columns = grid.shape
    line = grid.part(0, 0, (1, columns) if columns > rows else (rows, 1))
    last = grid.part(rows - 1, 0, line.shape) if columns > rows else grid.part(0, columns - 1, line.shape)
    answers = last if results is None else as_grid(results)
    across = answers.shape[1] > answers.shape[0]
    position = _matched(site, key, line, 1)
    return _among(position, max(line.used_shape), lambda k: answers.at(*((0, k) if across else (k, 0))))


def _searched(site: Site, key: Scalar, line: Grid, match_mode: Term | None, search_mode: Term | None) -> Term:
    """The position that XLOOKUP and XMATCH find."""
    match, direction = as_whole(match_mode or ZERO, "The match mode"), as_whole(search_mode or ONE, "The search mode")
    if min(line.shape) > 1 or match not in (-1, 0, 1, 2) or abs(direction) not in ((1,) if match == 2 else (1, 2)):
        raise Raised(VALUE)

    def search(key: Scalar, values: Sequence[Scalar], decide: Decide) -> Term:
        order = range(len(values))[:: -1 if direction < 0 else 1]
        if match in (0, 2):
            return _first_match(key, values, decide, order, wildcards=match == 2)
        return _nearest(key, values, decide, order, "le" if match < 0 else "ge", binary=abs(direction) == 2)

    if key is None and match in (0, 1):  # Unlike the older look-ups, these find a blank.
        blanks = Array([[ONE if value is None else ZERO for value in line.elements(site.clipped(line).shape)]])
        return _position(site, ONE, blanks, search)
    return _position(site, key, line, search)


@function("XMATCH", "xann")
def _xmatch(site: Site, key: Scalar, line: Value, match: Term | None = None, search: Term | None = None) -> Term:
    return _searched(site, key, as_grid(line), match, search) + 1


@function("XLOOKUP", "xaaxnn")
def _xlookup(
    site: Site,
    key: Scalar,
    searched: Value,
    results: Value,
    otherwise: Scalar = None,
    match: Term | None = None,
    search: Term | None = None,
) -> Value:
    line, answers = as_grid(searched), as_grid(results)
    across = line.shape[1] > 1
    if answers.shape[across] != line.shape[across]:
        return VALUE
    try:
        position = _searched(site, key, line, match, search)
    except Raised as raised:
        return otherwise if otherwise is not None and raised.error is NOT_FOUND else raised.error
    length = max(site.clipped(line).shape)
    shape = (answers.shape[0], 1) if across else (1, answers.shape[1])
    found = _among(position, length, lambda k: answers.part(*((0, k) if across else (k, 0)), shape))
    if otherwise is None or position.op == "number":
        return found
    missed = both(succeeds(key), negation(defined(position)))
    return branch(missed, otherwise, site.single(found)) if shape == (1, 1) else one_of(missed, [found, otherwise])


@function("INDEX", "annn")
def _index(site: Site, source: Value, row: Term, column: Term | None = None, which: Term = ONE) -> Value:
    ranges = ranges_in(source) if isinstance(source, Union) else [as_grid(source)]
    if not 1 <= (chosen := as_whole(which, "INDEX's fourth argument")) <= len(ranges):
        return REF
    grid = ranges[chosen - 1]
    if column is None:
        row, column = (ONE, row) if grid.shape[0] == 1 else (row, ZERO)
    sizes = site.clipped(grid).shape
    decide = site.decider(math.prod(size for size, k in zip(sizes, (row, column), strict=True) if k.op != "number"))

    def along(axis: int, number: Term, part: Callable[[int, int], Value]) -> Value:
        """`part` takes a start and a length. The number 0 stands for the whole row or column."""
        number = as_number(settled(number) if number.value == 0 else decide(number))
        if is_literal(whole := apply("floor", number), 0):
            return part(0, grid.shape[axis])
        return _among(whole - 1, (grid.shape if whole.op == "number" else sizes)[axis], lambda k: part(k, 1))

    return along(0, row, lambda top, rows: along(1, column, lambda left, width: grid.part(top, left, (rows, width))))


@function("OFFSET", "rnnnn")
def _offset(
    site: Site, start: Value, down: Term, right: Term, height: Term | None = None, width: Term | None = None
) -> Value:
    base = _area_of(start)
    numbers = [down, right, height or literal(base.shape[0]), width or literal(base.shape[1])]
    spans = [_span(number) for number in numbers]
    if math.prod(map(len, spans)) > _MAX_OFFSETS:
        raise Untranslatable(
            f"Its OFFSET can give more than {_MAX_OFFSETS:,} ranges. Bound its arguments with MIN and MAX."
        )

    def ends(first: int, size: int) -> list[int]:
        """A negative size reaches up, or to the left."""
        return sorted((first, first + size - (1 if size > 0 else -1)))

    def reference(*chosen: int) -> Value:
        if (k := len(chosen)) < len(numbers):
            if not numbers[k].flags & VARIES:
                return reference(*chosen, spans[k][0])
            whole = choose(apply("lt", numbers[k], 0), apply("ceil", numbers[k]), apply("floor", numbers[k]))
            return one_of(whole - spans[k][0], [reference(*chosen, each) for each in spans[k]])
        rows, columns = ends(base.top + chosen[0], chosen[2]), ends(base.left + chosen[1], chosen[3])
        if 0 in chosen[2:] or min(rows[0], columns[0]) < 1 or rows[1] > LAST_ROW or columns[1] > LAST_COLUMN:
            return REF
        return Range(Area(base.sheet, rows[0], columns[0], rows[1], columns[1]), site.translation)

    return reference()


def _span(number: Term) -> range:
    """The whole numbers that an argument of OFFSET can stand for."""
    if not number.flags & VARIES:
        return range(whole := as_whole(number, "An offset"), whole + 1)
    low, high = bounds(number)
    if not -LAST_ROW <= low <= high <= LAST_ROW:
        raise Untranslatable("An argument of its OFFSET is random, with no clear bounds. Bound it with MIN and MAX.")
    return range(int(low), int(high) + 1)


def _area_of(value: Value) -> Area:
    if not isinstance(grid := as_grid(value), Range):
        raise Raised(VALUE)
    return grid.area


def _numbering(axis: int) -> Callable[..., Value]:
    def build(site: Site, reference: Value = None) -> Value:
        formula = site.translation.formula(site.cell)
        own = (formula and formula.array) or Area(*site.cell, *site.cell[1:])
        area = own if reference is None else _area_of(reference)
        first, count = area.left if axis else area.top, site.clipped(Range(area, site.translation)).shape[axis]
        if count == 1 or not site.arrays:
            return literal(first)
        return Array.of((1, count) if axis else (count, 1), lambda i, j: literal(first + i + j))

    return build


function("ROW", "r")(_numbering(0))
function("COLUMN", "r")(_numbering(1))
function("ROWS", "a")(lambda grid: literal(as_grid(grid).shape[0]))
function("COLUMNS", "a")(lambda grid: literal(as_grid(grid).shape[1]))
function("unary@ SINGLE", "r")(lambda site, value: replace(site, arrays=False).single(value))


@function("TRANSPOSE", "a")
def _transpose(site: Site, source: Value) -> Value:
    grid = site.clipped(as_grid(source))
    return Array.of(grid.shape[::-1], lambda i, j: grid.at(j, i))


@function("unary# ANCHORARRAY", "r")
def _spilled(site: Site, anchor: Value) -> Value:
    formula = site.translation.formula(_area_of(anchor).first)
    return Range(formula.array, site.translation) if formula and formula.array else REF


@function("INDIRECT", "tb")
def _indirect(site: Site, text: str, lettered: Term = ONE) -> Value:
    if not as_whole(lettered, "INDIRECT's second argument"):
        raise Untranslatable("INDIRECT is supported only for addresses such as B7, and not for R7C2.")
    found, sheets = absolute_reference(text.strip()), site.translation.book.sheets
    if isinstance(found, Reference | Name) and found.sheet and found.sheet.casefold() not in sheets:
        return REF
    return site.value(found._replace(anchored=(True, True, True, True)) if isinstance(found, Reference) else found)


@function(":", "rr")
def _spanning(site: Site, first: Value, second: Value) -> Value:
    a, b = _area_of(first), _area_of(second)
    area = Area(a.sheet, min(a.top, b.top), min(a.left, b.left), max(a.bottom, b.bottom), max(a.right, b.right))
    return Range(area, site.translation) if a.sheet == b.sheet else VALUE


@function("INTERSECTION", "rr")
def _intersection(site: Site, first: Value, second: Value) -> Value:
    a, b = _area_of(first), _area_of(second)
    area = Area(a.sheet, max(a.top, b.top), max(a.left, b.left), min(a.bottom, b.bottom), min(a.right, b.right))
    return Range(area, site.translation) if a.sheet == b.sheet and min(area.shape) > 0 else Error("#NULL!")


@function(",", "rr")
def _union(first: Value, second: Value) -> Value:
    if not (isinstance(first, Range | Union) and isinstance(second, Range | Union)):
        return Error(VALUE.code, "A comma joins ranges. Numbers take a decimal point and no thousands separator.")
    return Union((*ranges_in(first), *ranges_in(second)))

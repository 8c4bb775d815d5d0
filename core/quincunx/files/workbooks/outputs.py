"""Chooses the outputs of a workbook for which none were named."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from quincunx.files.workbooks.functions.risk import STATISTICS, OtherSimulation
from quincunx.files.workbooks.functions.site import ADD_IN
from quincunx.files.workbooks.functions.table import FUNCTIONS
from quincunx.files.workbooks.source.book import Workbook
from quincunx.files.workbooks.source.cells import Area, Cell, Untranslatable, address
from quincunx.files.workbooks.source.formulas import Call, Chain, Reference, Tree, subtrees
from quincunx.files.workbooks.symbolic.terms import RANDOM, VARIES, Term, behind, flags_of
from quincunx.files.workbooks.symbolic.values import Joined, Mixed, Scalar, Type, terms_in, varies
from quincunx.files.workbooks.translation import Source, Translator
from quincunx.schemas.base import Notice

_CALL = re.compile(r"(?:_xl[a-z]+\.)*([A-Za-z][\w.]*)\(")
_MIN_COPIES = 100
"""So many independent copies of one random formula are trials, if all that is done with them is to summarise them."""
_SUMMARIES = re.compile(r"AVERAGE|MEDIAN|PERCENTILE|QUARTILE|STDEV|VAR|COUNTIF|FREQUENCY|PERCENTRANK|SKEW|KURT")
_OTHER_SUMMARIES = re.compile(r"MIN|MAX|SMALL|LARGE|COUNT|SUM|RANK|CORREL")


class Chosen(NamedTuple):
    """The cells that are to be the outputs, and any warnings about that choice."""

    cells: list[Cell]
    optional: Collection[Cell] = ()
    """Those that are left out, with a warning, if they cannot be translated."""
    notices: Collection[Notice] = ()


def default_outputs(translator: Translator) -> Chosen:
    """The cells that an add-in marks, or else the last formulas that depend on a random cell."""
    formulas = {**translator.book.formulas, **translator.inputs}
    calls_in = {formula: {name.upper() for name in _CALL.findall(formula.text)} for formula in set(formulas.values())}
    calls = {cell: calls_in[formula] for cell, formula in formulas.items()}
    marked = _marked(translator, calls)
    return marked if marked.cells else _last_formulas(translator, calls)


def _marked(translator: Translator, calls: dict[Cell, set[str]]) -> Chosen:
    cells: dict[Cell, None] = {}
    optional = set()
    for cell, names in calls.items():
        formula = translator.formula(cell)
        if "RISKOUTPUT" in names:
            cells[cell] = None
        if not formula or names.isdisjoint(STATISTICS):
            continue
        for call in subtrees(formula.tree):
            if isinstance(call, Call) and call.name in STATISTICS and call.args and isinstance(call.args[0], Reference):
                try:
                    cells[translator.book.areas(call.args[0], cell)[0].first] = None
                except Untranslatable:
                    continue
        found = translator.translate(cell)
        if not isinstance(found.refusal, OtherSimulation) and _is_number(translator, cell):
            cells[cell] = None
            optional |= {cell} if "RISKOUTPUT" not in names else set()
    return Chosen(list(cells), optional)


def _is_number(translator: Translator, cell: Cell) -> bool:
    """Whether it is a number in some trials. One that cannot be translated is judged by its looks."""
    found = translator.cells[cell]
    if isinstance(found.value, Term):
        return True
    if found.failed:
        formula, saved = translator.formula(cell), translator.book.values.get(cell)
        return not isinstance(saved, str) and not (formula and _makes_text(formula.tree))
    if isinstance(found.value, Mixed):
        return Type.NUMBER in found.value.cases
    return bool(terms_in(found.value)) and not isinstance(found.value, Joined)


def _makes_text(tree: Tree) -> bool:
    if isinstance(tree, Chain):
        return tree.steps[-1][0] == "&"
    return isinstance(tree, Call) and tree.name in ("TEXT", "CONCATENATE", "CONCAT", "TEXTJOIN")


def _is_random(name: str) -> bool:
    return FUNCTIONS[name].random if name in FUNCTIONS else bool(ADD_IN.match(name))


def _reached(starts: Iterable[Source], links: dict[Source, list[Source]]) -> set[Source]:
    seen = set(starts)
    stack = list(seen)
    while stack:
        for source in links.get(stack.pop(), ()):
            if source not in seen:
                seen.add(source)
                stack.append(source)
    return seen


def _links(
    translator: Translator, cells: Iterable[Cell]
) -> tuple[dict[Source, list[Source]], dict[Source, list[Source]]]:
    """What each cell and range uses, and what uses it."""
    uses: dict[Source, list[Source]] = {}
    users: dict[Source, list[Source]] = defaultdict(list)
    stack: list[Source] = list(cells)
    stack.reverse()
    while stack:
        if (user := stack.pop()) not in uses:
            uses[user] = translator.sources(user)
            for source in uses[user]:
                users[source].append(user)
                if isinstance(source, Area):
                    stack.append(source)
    return uses, users


def _last_formulas(translator: Translator, calls: dict[Cell, set[str]]) -> Chosen:
    book = translator.book
    uses, users = _links(translator, calls)
    seeds = [cell for cell, names in calls.items() if any(map(_is_random, names))]
    candidates = _reached(seeds or calls, users)

    tabled, models = _data_tables(book)
    copies, first = _copied_trials(translator, calls, candidates, users) if len(seeds) >= _MIN_COPIES else ([], [])
    candidates -= _reached([*tabled, *copies], users)

    def may_vary(cell: Cell) -> bool:
        """An error that is the same in every trial counts, so that it is reported."""
        terms = terms_in(translator.cells[cell].value)
        return not terms or bool(flags_of(terms) & VARIES)

    ordered = [cell for cell in calls if cell in candidates and (not seeds or may_vary(cell))]
    hidden = {sheet.name for sheet in book.sheets.values() if not sheet.visible}
    visible = [cell for cell in ordered if cell[0] not in hidden] or ordered
    numbers = [cell for cell in visible if _is_number(translator, cell)] or visible
    used = _reached((source for cell in numbers for source in uses[cell]), uses)
    last = [cell for cell in numbers if cell not in used or cell in models or cell in first]
    # Of cells that use each other in a circle, none is last. Their refusal must still be reported.
    if failed := [cell for cell in numbers if translator.cells[cell].failed]:
        covered = _reached(last, uses)
        last += [cell for cell in failed if cell not in covered]

    notices = []
    if first:
        message = (
            "The workbook repeats its model in many rows, as trials. Only the first copy, "
            f"at {address(first[-1])}, is simulated. To summarise the copies instead, name that cell with output=."
        )
        notices.append(Notice(code="trial_loop", message=message))
    return Chosen(last, () if seeds else set(last), notices)


def _data_tables(book: Workbook) -> tuple[list[Cell], set[Cell]]:
    """The cells of data tables and the references that head them; and the cells of the model that those refer to."""
    tabled = [cell for cell, formula in book.formulas.items() if formula.data_table]
    models = set()
    for area in {book.formulas[cell].array for cell in tabled}:
        assert area
        above = Area(area.sheet, area.top - 1, area.left - 1, area.top - 1, area.right)
        for cell in [*above.cells(), *area._replace(left=area.left - 1, right=area.left - 1).cells()]:
            tree = book.formulas[cell].tree if cell in book.formulas else None
            if isinstance(tree, Reference) and (tree.sheet or cell[0]).casefold() in book.sheets:
                tabled.append(cell)
                models.add(book.areas(tree, cell)[0].first)
    return tabled, models


def _copied_trials(
    translator: Translator, calls: dict[Cell, set[str]], candidates: set[Source], users: dict[Source, list[Source]]
) -> tuple[list[Cell], list[Cell]]:
    """Where rows are copied to make trials: the cells of all the copies but the first, and the first's results."""
    values = {cell: translator.cells[cell].value for cell in calls if cell in candidates}
    terms = {cell: terms_in(value)[-1 if _has_number(value) else 0] for cell, value in values.items() if varies(value)}
    if len(terms) < _MIN_COPIES:
        return [], []
    forms = _forms(terms.values())
    alike: dict[object, list[Cell]] = defaultdict(list)
    for cell, term in terms.items():
        alike[cell[0], cell[2], forms[term]].append(cell)
    groups = [
        group for group in alike.values() if len(group) >= _MIN_COPIES and _independent([terms[c] for c in group])
    ]
    copied = {cell for group in groups for cell in group}

    def readers(cell: Cell) -> Iterable[Cell]:
        """The formulas outside the copies that use a cell, alone or in a range."""
        for user in users.get(cell, []):
            for reader in users.get(user, []) if isinstance(user, Area) else [user]:
                if not isinstance(reader, Area) and reader not in copied:
                    yield reader

    # The middle copy stands for the rest: the first and the last may be shown elsewhere too.
    outside = {group[0]: set(readers(group[len(group) // 2])) for group in groups}
    names = [" ".join(calls[reader]) for some in outside.values() for reader in some]
    summarised = any(map(_SUMMARIES.search, names)) or not names
    if not summarised or not all(_SUMMARIES.search(each) or _OTHER_SUMMARIES.search(each) for each in names):
        return [], []
    results = [cell for cell, some in outside.items() if some] or list(outside)[-1:]
    rest = [cell for group in groups for cell in group[1:]]
    return rest, results


def _has_number(value: Scalar) -> bool:
    return not isinstance(value, Mixed) or Type.NUMBER in value.cases


def _varying_args(term: Term) -> list[Term]:
    return [arg for arg in term.args if arg.flags & VARIES or arg.op == "vector"]


def _forms(roots: Iterable[Term]) -> dict[Term, int]:
    """A number for each term, which is the same for terms that compute the same from their own draws."""
    numbers: dict[object, int] = {}
    forms: dict[Term, int] = {}
    for term in behind(roots, _varying_args):
        args = tuple((forms[arg],) if arg in forms else arg.value for arg in term.args)
        forms[term] = numbers.setdefault((term.op, None if term.op == "cell" else term.data, args), len(numbers))
    return forms


def _independent(terms: list[Term]) -> bool:
    def draws(roots: list[Term]) -> int:
        return sum(term.op == "draw" for term in behind(roots, lambda t: [a for a in t.args if a.flags & RANDOM]))

    return draws(terms) == len(terms) * draws(terms[:1]) > 0

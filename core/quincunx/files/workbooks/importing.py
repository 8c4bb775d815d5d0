"""From a workbook's bytes to a request, with the proof that the translation agrees with the workbook."""

import gc
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from quincunx.files.workbooks.checking import Comparison, is_calculated
from quincunx.files.workbooks.options import read_options
from quincunx.files.workbooks.outputs import Chosen, default_outputs
from quincunx.files.workbooks.source.book import Formula, Workbook
from quincunx.files.workbooks.source.cells import Cell, Constant, Error, address
from quincunx.files.workbooks.source.formulas import Literal
from quincunx.files.workbooks.source.reading import read_workbook
from quincunx.files.workbooks.symbolic.terms import RANDOM, STATISTIC, VARIES, Term, flags_of, lasting_errors
from quincunx.files.workbooks.symbolic.values import NA, Joined, Scalar, terms_in
from quincunx.files.workbooks.translation import Translator
from quincunx.files.workbooks.writing import Written, write_request
from quincunx.schemas.base import Notice
from quincunx.schemas.errors import ErrorDetail, RequestError
from quincunx.schemas.limits import Limits
from quincunx.schemas.workbooks import Check, DifferingCell, WorkbookResult

_MAX_FAULTS = 200
_MAX_LISTED = 10
_MAX_SHOWN = 300
"""Characters of a formula in a message."""
_OUTSIDE_FORMULAS = {"cb_": "Crystal Ball", "cbworkbookpriority": "Crystal Ball"}
"""How the names and hidden sheets start that add-ins leave behind, if they keep inputs outside the formulas."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """An import makes millions of objects and keeps nearly all. Searching them for garbage would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def import_workbook(
    content: bytes,
    limits: Limits,
    outputs: Sequence[str] = (),
    inputs: Sequence[str] = (),
    accept_differences: bool = False,
    progress: Callable[[float], None] = lambda share: None,
) -> WorkbookResult:
    """Translate a workbook into a request. Raises a `RequestError` that lists every cell that is in the way."""
    book = read_workbook(content, limits)
    named, replacements = read_options(book, outputs, inputs, limits)

    def translator(settle: Collection[Cell] = ()) -> Translator:
        return Translator(book, limits, replacements, settle, None if replacements else Comparison(), progress)

    translation = translator()
    chosen = Chosen(named) if named else default_outputs(translation)
    settle: set[Cell] = set()
    if any([translation.translate(cell).failed for cell in chosen.cells]):  # noqa: C419
        # What failed may lie in a branch that a switch has turned off.
        settle = {cell for cell in translation.behind(chosen.cells) if translation.cells[cell].failed}
        translation = translator(settle)
    values, notices = _output_values(translation, chosen)

    used = translation.behind(values)
    fixed = [term for cell in used for term in translation.cells[cell].fixed]
    counts = [translation.simulations[cell] for cell in used if cell in translation.simulations]
    written = write_request(book, values, fixed, min(counts, default=1), limits)
    if settings := _settings(book, limits):
        written.request["settings"] = settings

    comparison = translation.comparison or _compare_original(translation, used, settle, progress)
    check = _check(translation, comparison, used, accept_differences)
    notices += _notices(translation, values, used, written, check, is_default=not named)
    return WorkbookResult(request=written.request, cells=written.cells, check=check, warnings=notices)


def _listed(cells: Iterable[Cell]) -> str:
    addresses = [address(cell) for cell in cells]
    more = f" and {len(addresses) - _MAX_LISTED:,} more" if len(addresses) > _MAX_LISTED else ""
    return ", ".join(addresses[:_MAX_LISTED]) + more


def _located(translation: Translator, cell: Cell) -> str:
    """A cell and its formula, to start a message."""
    formula = translation.formula(cell)
    text = formula.shown(cell) if formula else ""
    return (
        f"{address(cell)} ({text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + '...'})" if text else address(cell)
    )


def _unfit(cell: Cell, value: Scalar, errors: Mapping[Term, Term | None]) -> tuple[Cell, str] | None:
    """Why a translated cell cannot be an output, and the cell that is to blame."""
    if isinstance(value, Error):
        origin, cause = value.origin or cell, f"It is always {value.code}. {value.cause}".strip()
    elif value is None or isinstance(value, str | Joined):
        return cell, "An output must be a number, or text that depends on the trial, and this is not."
    elif (flags := flags_of(terms_in(value))) & RANDOM and flags & STATISTIC:
        return cell, "It mixes one trial's value with a statistic of all trials, so it cannot be an output."
    elif start := errors.get(terms_in(value)[0]):
        origin, cause = start.data.cell, "It is always an error, such as #DIV/0!, #NUM! or #N/A."
    else:
        return None
    return origin, cause if origin == cell else f"{cause} The output {address(cell)} rests on it."


def _output_values(translation: Translator, chosen: Chosen) -> tuple[dict[Cell, Scalar], list[Notice]]:
    """Refuses the workbook if an output cannot be translated, unless that output can be done without."""
    values: dict[Cell, Scalar] = {}
    unfit: dict[Cell, tuple[Cell, str] | None] = {}
    translated = {cell: translation.translate(cell) for cell in chosen.cells}
    errors = lasting_errors(term for found in translated.values() for term in terms_in(found.value))
    for cell, found in translated.items():
        problem = None if found.failed else _unfit(cell, found.value, errors)
        if found.failed or problem:
            unfit[cell] = problem
        else:
            values[cell] = found.value
    if not chosen.cells:
        raise RequestError.of(ErrorDetail("/file", "The workbook has no formula to simulate."), code="untranslatable")
    needed = [cell for cell in unfit if cell not in chosen.optional or not values]
    problems = {cell: unfit[cell] for cell in needed}
    for cell in translation.inputs:  # A mistyped input must not pass as an error that IFERROR then hides.
        if isinstance(value := translation.translate(cell).value, Error) and value.origin == cell and value != NA:
            problems[cell] = _unfit(cell, value, errors)
    if faults := _faults(translation, problems):
        more = f" There are {len(faults) - 1:,} more such cells." if len(faults) > 1 else ""
        raise RequestError("untranslatable", faults[0].detail + more, faults[:_MAX_FAULTS])
    notices = list(chosen.notices)
    if unfit:
        first = _faults(translation, dict([next(iter(unfit.items()))]))[0].detail
        message = f"These cells are not outputs, as they cannot be simulated: {_listed(unfit)}. For example: {first}"
        notices.append(Notice(code="outputs_left_out", message=message))
    return values, notices


def _faults(translation: Translator, unfit: Mapping[Cell, tuple[Cell, str] | None]) -> list[ErrorDetail]:
    causes = {cell: " ".join(found) for cell in translation.behind(unfit) if (found := translation.causes(cell))}
    for problem in filter(None, unfit.values()):
        causes.setdefault(*problem)
    return [ErrorDetail("/file", f"In {_located(translation, cell)}: {cause}") for cell, cause in causes.items()]


def _compare_original(
    changed: Translator, used: list[Cell], settle: set[Cell], progress: Callable[[float], None]
) -> Comparison:
    """Check a workbook whose cells `input=` has changed, by translating it again with those cells as they were saved.

    The first translation cannot serve. Its values follow from the inputs, and they decide what it writes: which branch
    a switch takes, or where an OFFSET points. The saved values follow from the cells as they were.

    Only the cells that no input reaches could be shared. They are usually few, because inputs stand at the start of a
    model, and both translations would have to track them through ranges, running sums and array formulas.
    """
    book, comparison, held = changed.book, Comparison(), {}
    for cell in changed.inputs.keys() & book.formulas.keys():
        saved = book.values.get(cell)
        held[cell] = Formula("RAND()", 1, 1)  # With no saved value, nothing after it can be computed.
        if is_calculated(saved):
            held[cell].tree = Literal(saved)
    original = Translator(book, changed.limits, held, settle, comparison, progress)
    for cell in used:
        original.translate(cell)
    return comparison


def _shown(value: Constant) -> float | bool | str:
    return value.code if isinstance(value, Error) else "" if value is None else value


def _check(translation: Translator, comparison: Comparison, used: list[Cell], accept: bool) -> Check:
    matters = set(used)
    found = {cell: pair for cell, pair in comparison.differing.items() if cell in matters}
    differing = []
    for cell, (saved, computed) in found.items():
        text = translation.book.formulas[cell].shown(cell)
        differing.append(
            DifferingCell(cell=address(cell), formula=text, saved=_shown(saved), computed=_shown(computed))
        )
    if differing and not accept:
        saved, computed = (
            f"{v:.15g}" if isinstance(v, float) else repr(v) for v in (differing[0].saved, differing[0].computed)
        )
        more = f" So do {len(differing) - 1:,} more cells." if len(differing) > 1 else ""
        detail = (
            f"{_located(translation, next(iter(found)))} differs: the workbook saved {saved}, and the translation "
            f"gives {computed}.{more} Recalculate the workbook and save it again or, to go on all the same, set "
            "accept_differences."
        )
        raise RequestError.of(ErrorDetail("/file", detail), code="workbook_differs")
    return Check(compared=len(comparison.compared & matters), differing=differing)


def _settings(book: Workbook, limits: Limits) -> dict[str, Any]:
    """@RISK keeps its settings in defined names."""
    settings = {}
    for name, key, least in (("risknumiterations", "samples", 1), ("riskfixedseed", "seed", 0)):
        text = found[1].text if (found := book.names.get((None, name))) else ""
        if text.isdecimal() and len(text) < 16 and int(text) >= least:
            settings[key] = min(int(text), limits.max_samples) if key == "samples" else int(text)
    return settings


def _add_in(book: Workbook) -> str | None:
    traces = [*(key for _, key in book.names), *(key for key, sheet in book.sheets.items() if not sheet.visible)]
    return next((title for start, title in _OUTSIDE_FORMULAS.items() if any(t.startswith(start) for t in traces)), None)


def _notices(
    translation: Translator,
    values: Mapping[Cell, Scalar],
    used: list[Cell],
    written: Written,
    check: Check,
    is_default: bool,
) -> list[Notice]:
    book, messages = translation.book, {}
    random = any(term.flags & VARIES for value in values.values() for term in terms_in(value))
    how = "Give each uncertain cell its distribution with input=, as in input=Sheet1!B3=RiskPert(8,10,20)."
    if add_in := _add_in(book):
        messages["add_in_inputs"] = f"{add_in} keeps its inputs outside the formulas, where they cannot be read. {how}"
    if not random:
        messages["nothing_random"] = f"No output depends on a random cell, so every trial gives the same. {how}"
    numbers = [value for value in values.values() if isinstance(value, Term)]
    if is_default and len(numbers) == len(values) > 1 and all(term.args[0].op in ("draw", "ppf") for term in numbers):
        messages["unused_draws"] = (
            "No formula uses the random cells, so they are the outputs. If a macro copies them into the model, put "
            "them there with input=, as in input=Sheet1!B5=L5."
        )
    if book.has_macros:
        messages["macros_not_run"] = (
            "The workbook has macros, which never run. If one sets cells, set them with input=."
        )
    if not check.compared:
        messages["unchecked"] = (
            "Nothing could be compared with the workbook's saved values, so the translation is unchecked. Either its "
            "formulas were saved without values, or every cell that the outputs rest on is random."
        )
    if check.differing:
        first = check.differing[0]
        messages["differing_cells"] = (
            f"{len(check.differing):,} of the cells differ from their saved values. The first is {first.cell}, where "
            f"the workbook saved {first.saved!r} and the translation gives {first.computed!r}."
        )
    if idle := sorted(translation.inputs.keys() - set(used)):
        messages["unused_inputs"] = f"No output rests on these inputs: {_listed(idle)}."
    if written.fixed:
        messages["fixed_cells"] = (
            f"These cells decide the model's shape, so they are plain numbers in it and not variables: "
            f"{_listed(written.fixed)}. To change one, import again with input=."
        )
    if written.left_out:
        messages["trials_left_out"] = (
            "Some cells have no number in some trials, and their statistics leave those trials out. The queries whose "
            f"names end in _left_out, such as {written.left_out[0]}, give the share of trials."
        )
    return [Notice(code=code, message=message) for code, message in messages.items()]

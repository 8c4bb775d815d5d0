"""The value of one cell or argument, with a spreadsheet's rules for converting and comparing values.

A trial holds only numbers. So a value whose type or text differs between trials is `Mixed`: a code that says which of
a few cases holds. `by_case` applies a function to each case and joins the results, which is how every function comes
to work on random text.
"""

import hashlib
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import TypeAlias

from quincunx.files.workbooks.source.cells import Constant, Error, Untranslatable
from quincunx.files.workbooks.symbolic.terms import (
    MARKED_NA,
    MAY_BE_NA,
    MAY_FAIL,
    ONE,
    UNDEFINED,
    VARIES,
    ZERO,
    Term,
    apply,
    both,
    choose,
    defined,
    either,
    fixed,
    is_literal,
    is_na,
    literal,
    negation,
    truth,
    vector,
)

VALUE, NUM, DIV0, REF, NA = map(Error, ("#VALUE!", "#NUM!", "#DIV/0!", "#REF!", "#N/A"))
NOT_FOUND = Error("#N/A", "A look-up finds no match.")


@dataclass(frozen=True)
class Logical:
    """TRUE or FALSE. Its term is 1 or 0."""

    term: Term


@dataclass(frozen=True)
class Joined:
    """Text with a number on its end, as in `"<="&B2`. A criterion can use it even if the number is random."""

    text: str
    term: Term


class Type(Enum):
    NUMBER = "number"
    LOGICAL = "logical"
    BLANK = "blank"


Case: TypeAlias = Type | str


@dataclass(frozen=True)
class Mixed:
    """One of several texts or types of value, depending on the trial or on the inputs."""

    kind: Term
    """The code of the case that holds: see `code`."""
    cases: tuple[Case, ...]
    number: Term
    """The value where it is a number or a logical, and 0 elsewhere."""

    def holds(self, case: Case) -> Term:
        return apply("eq", self.kind, code(case))


Scalar: TypeAlias = Term | Logical | str | Joined | Mixed | Error | None
"""A number is a `Term`, and a blank is None."""

TRUE, FALSE = Logical(ONE), Logical(ZERO)


class Raised(Exception):
    """An argument is an error, or cannot be converted. The function's result is that error."""

    def __init__(self, error: Error) -> None:
        self.error = error


def scalar_of(value: Constant) -> Scalar:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    return literal(value) if isinstance(value, float) else value


@lru_cache(maxsize=4096)
def code(case: Case) -> Term:
    """The term that stands for a case. Its value here is a hash; the model gets small whole numbers."""
    digest = hashlib.blake2b(repr(case).encode(errors="replace"), digest_size=5).digest()
    return Term("label", (), float(int.from_bytes(digest)), data=case)


def undefined(error: Error) -> Term:
    """An error, as a trial holds it. An #N/A with no cause was written as such, by NA()."""
    flags = 0 if error != NA else MAY_BE_NA if error.cause else MAY_BE_NA | MARKED_NA
    return Term("number", (), math.nan, MAY_FAIL | flags) if flags else UNDEFINED


def _parts(value: Scalar) -> tuple[Term, tuple[Case, ...], Term]:
    """Any value as the three fields of `Mixed`."""
    if isinstance(value, Mixed):
        return value.kind, value.cases, value.number
    if isinstance(value, Error):
        return undefined(value), (), undefined(value)
    if isinstance(value, Term):
        return code(Type.NUMBER), (Type.NUMBER,), value
    if isinstance(value, Logical):
        return code(Type.LOGICAL), (Type.LOGICAL,), value.term
    case: Case = Type.BLANK if value is None else as_text(value)
    return code(case), (case,), ZERO


def _joined(join: Callable[[Sequence[Term]], Term], options: Sequence[Scalar]) -> Scalar:
    """One of the options. `join` makes the term that picks among as many terms."""
    kinds, all_cases, numbers = zip(*map(_parts, options), strict=True)
    cases = tuple(dict.fromkeys(case for some in all_cases for case in some))
    if cases in ((), (Type.NUMBER,)):
        return join(numbers)
    if cases == (Type.LOGICAL,):
        return Logical(join(numbers))
    numeric = Type.NUMBER in cases or Type.LOGICAL in cases
    return Mixed(join(kinds), cases, join(numbers) if numeric else ZERO)


def branch(condition: Term, yes: Scalar, no: Scalar) -> Scalar:
    if condition.op == "number" and math.isfinite(condition.value or 0):
        return yes if condition.value else no
    if isinstance(yes, Term) and isinstance(no, Term):
        return choose(condition, yes, no)
    return _joined(lambda terms: choose(condition, *terms), (yes, no))


def select(index: Term, options: Sequence[Scalar]) -> Scalar:
    """Option `index`, from 0. It is an error where there is no such option."""
    if index.op == "number" and index.value in range(len(options)):
        return options[int(index.value or 0)]
    return _joined(lambda terms: apply("pick", index, vector(terms)), options)


def of_case(value: Mixed, case: Case) -> Scalar:
    """The value, given that this case holds."""
    if isinstance(case, str):
        return case
    return value.number if case is Type.NUMBER else Logical(value.number) if case is Type.LOGICAL else None


def attempt(function: Callable[..., Scalar], *args: object) -> Scalar:
    try:
        return function(*args)
    except Raised as raised:
        return raised.error


def by_case(function: Callable[[Scalar], Scalar], value: Scalar) -> Scalar:
    """Apply a function that need not know of `Mixed`."""
    if not isinstance(value, Mixed):
        return attempt(function, value)
    groups: dict[object, tuple[Scalar, list[Case]]] = {}
    for case in value.cases:
        result = attempt(function, of_case(value, case))
        term = result.term if isinstance(result, Logical) else result
        key = (type(result), term.value) if isinstance(term, Term) and term.op == "number" else result
        groups.setdefault(key, (result, []))[1].append(case)
    # The commonest result needs no test of its own. A lone one is still tested, so that errors reach it.
    *others, (result, _) = sorted(groups.values(), key=lambda group: len(group[1]))
    for other, cases in others:
        result = branch(either(*map(value.holds, cases)), other, result)
    return result if others else unless_failed(value.kind, result)


def unless_failed(term: Term, result: Scalar) -> Scalar:
    """The result, but the term's error in the trials where it has one."""
    return (
        _joined(lambda terms: choose(defined(term), terms[0], term * 0), [result]) if term.flags & MAY_FAIL else result
    )


def require(condition: Term, value: Callable[[], Scalar], error: Error = NUM) -> Scalar:
    """A function's value where its arguments meet a condition, and an error elsewhere."""
    return error if is_literal(condition, 0) else branch(condition, value(), error)


def succeeds(value: Scalar) -> Term:
    """1 in the trials where the value is not an error."""
    return ZERO if isinstance(value, Error) else both(*map(defined, terms_in(value)))


def is_error(value: Scalar) -> Term:
    return negation(succeeds(value))


def is_not_available(value: Scalar) -> Term:
    """1 in the trials where the value is #N/A."""
    return ONE if value == NA else either(*map(is_na, terms_in(value)))


def passes(value: Scalar, test: Callable[[Scalar], Term]) -> Term:
    """Whether a value passes a test that need not know of `Mixed` or of errors. An error passes no test."""
    if isinstance(value, Error):
        return ZERO
    passed = as_number(by_case(test, value)) if isinstance(value, Mixed) else test(value)
    return ZERO if passed is ZERO else both(succeeds(value), passed)


def terms_in(value: Scalar) -> tuple[Term, ...]:
    if isinstance(value, Term):
        return (value,)
    if isinstance(value, Mixed):
        return value.kind, value.number
    return (value.term,) if isinstance(value, Logical | Joined) else ()


def varies(value: Scalar) -> bool:
    return any(term.flags & VARIES for term in terms_in(value))


def current(value: Scalar) -> Constant:
    """The value in the saved workbook. Raises `LookupError` if that is not known."""
    if isinstance(value, Mixed) and value.kind.value is not None:
        case = next((case for case in value.cases if code(case).value == value.kind.value), None)
        return VALUE if case is None else current(of_case(value, case))
    if not (terms := terms_in(value)):
        return value  # type: ignore[return-value]
    if (number := terms[0].value) is None:
        raise LookupError
    if not math.isfinite(number):
        return NUM
    if isinstance(value, Joined):
        return value.text + number_text(number)
    return bool(number) if isinstance(value, Logical) else number


def settled(value: Scalar) -> Scalar:
    """A value that is the same in every trial as a plain constant, which fixes the cells behind it."""
    terms = terms_in(value)
    if not terms or terms[0].op == "number" or varies(value):
        return value
    for term in terms:
        fixed(term, "It")
    found = current(value)
    return NOT_FOUND if isinstance(found, Error) and is_not_available(value).value else scalar_of(found)


_NUMERAL = re.compile(r"\s*([+-]?)\$?([+-]?(?:\d{1,3}(?:,\d{3})+|\d*)\.?\d*(?:[eE][+-]?\d+)?)\s*(%?)\s*", re.ASCII)
_ISO_DATE = re.compile(r"\s*(\d{4})-(\d\d?)-(\d\d?)\s*")
_OTHER_DATE = re.compile(r"\s*\d+([/.:-]\d+){1,2}\s*|\s*\d+,\d+\s*")


def read_number(text: str) -> float | None:
    """The number that a spreadsheet reads in a text, if any."""
    try:
        if found := _NUMERAL.fullmatch(text):
            number = float(found[1] + found[2].replace(",", "")) / (100 if found[3] else 1)
            return number if math.isfinite(number) else None
        if found := _ISO_DATE.fullmatch(text):
            return float((date(*map(int, found.groups())) - date(1899, 12, 30)).days)
    except ValueError:
        pass
    return None


def number_text(number: float) -> str:
    """As a spreadsheet's General format writes it."""
    text = f"{number + 0.0:.15G}"
    if "E" in text and 1e-9 <= abs(number) < 1e21:
        return format(Decimal(text), "f")
    return text


def as_number(value: Scalar) -> Term:
    """For arithmetic: a blank is 0, TRUE is 1, and text is read as a number."""
    if isinstance(value, Term):
        return value
    if isinstance(value, Logical):
        return value.term
    if value is None:
        return ZERO
    if isinstance(value, Error):
        raise Raised(value)
    if isinstance(value, Mixed):
        if Type.NUMBER in value.cases and not any(isinstance(case, str) for case in value.cases):
            return value.number
        return as_number(by_case(as_number, value))
    if isinstance(value, Joined) and not value.text:
        return value.term
    if (number := read_number(text := as_text(value))) is not None:
        return literal(number)
    if _OTHER_DATE.fullmatch(text):
        raise Untranslatable(
            f"It reads the text {text!r} as a number, which depends on the region. Enter it as a number."
        )
    raise Raised(Error(VALUE.code, f"The text {text[:60]!r} is not a number."))


def as_truth(value: Scalar) -> Term:
    """For a test: a term that is 1 or 0."""
    if isinstance(value, Logical):
        return value.term
    if isinstance(value, Mixed):
        return as_number(by_case(as_truth, value))
    if isinstance(value, str | Joined):
        if (text := as_text(value).upper()) not in ("TRUE", "FALSE"):
            raise Raised(VALUE)
        return ONE if text == "TRUE" else ZERO
    return truth(as_number(value))


def as_text(value: Scalar) -> str:
    """Text, which must be the same in every trial. `by_case` deals with text that is not."""
    if isinstance(value, str):
        return value
    for term in terms_in(value):
        fixed(term, "A number that is turned into text")
    found = current(value)
    if isinstance(found, Error):
        raise Raised(found)
    if isinstance(found, bool):
        return str(found).upper()
    return number_text(found) if isinstance(found, float) else found or ""


def as_whole(value: Term, what: str) -> int:
    """A whole number that must be the same in every trial. Any fraction is dropped."""
    if not math.isfinite(number := fixed(value, what)):
        raise Raised(NUM)
    return int(number + math.copysign(1e-9, number))


def rank(value: Scalar) -> int:
    """Values of different types are ordered: numbers, then text, then logicals."""
    return 0 if isinstance(value, Term) else 2 if isinstance(value, Logical) else 1


_ORDERINGS = {"eq": (0,), "ne": (-1, 1), "lt": (-1,), "le": (-1, 0), "gt": (1,), "ge": (0, 1)}
"""For each comparison, the signs of a - b at which it is true."""
COMPARISONS = {"<=": "le", ">=": "ge", "<>": "ne", "=": "eq", "<": "lt", ">": "gt"}


def compare(op: str, a: Scalar, b: Scalar) -> Scalar:
    """`op` is a key of `_ORDERINGS`. Text compares without case, and a blank is like the other side's nothing."""
    if isinstance(a, Term) and isinstance(b, Term):
        return Logical(apply(op, a, b))
    if isinstance(a, Mixed) and isinstance(b, Mixed) and op in ("eq", "ne") and _distinct_texts(a.cases + b.cases):
        return Logical(apply(op, a.kind, b.kind))
    if isinstance(a, Mixed):
        return by_case(lambda case: compare(op, case, b), a)
    if isinstance(b, Mixed):
        return by_case(lambda case: compare(op, a, case), b)
    if error := next((side for side in (a, b) if isinstance(side, Error)), None):
        return error
    a, b = (side if side is not None else (ZERO, "", FALSE)[rank(other)] for side, other in ((a, b), (b, a)))
    if rank(a) == rank(b) != 1:
        return Logical(apply(op, as_number(a), as_number(b)))
    left, right = ((rank(side), as_text(side).casefold() if rank(a) == rank(b) else "") for side in (a, b))
    result: Scalar = TRUE if (left > right) - (left < right) in _ORDERINGS[op] else FALSE
    for term in (*terms_in(a), *terms_in(b)):
        result = unless_failed(term, result)
    return result


def _distinct_texts(cases: Sequence[Case]) -> bool:
    """Whether the cases are all text, and equal only if they are the same."""
    return len({case.casefold() for case in cases if isinstance(case, str)}) == len(set(cases))

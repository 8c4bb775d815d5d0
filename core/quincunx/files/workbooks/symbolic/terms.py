"""Terms: expressions of the model language, as a graph whose nodes also know their value in the saved workbook.

A term's `op` is a function of the language, or one of these:

| op | args | data |
|---|---|---|
| number | | The code of the error, if it was folded to one |
| label | | A text. The term's value is the code that stands for it. |
| cell | the cell's expression | Its `Place`. It becomes a variable. |
| vector | elements | |
| nth_smallest | a vector, and a position from 0 | |
| draw | parameters | A `Distribution` |
| cdf, ppf, pdf | x, then parameters | A `Distribution` |
| statistic | arguments, then any condition | The query's name, and whether it has a condition |
| unknown | | The name that a `solve` binds |
| simulation | | The number of the scenario, from 1 |
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache, reduce
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quincunx.files.workbooks.source.cells import Cell, Untranslatable
from quincunx.graph.nodes import Node, Value, constant, walk
from quincunx.graph.operations import OPERATIONS
from quincunx.language.builtins.functions import FUNCTIONS
from quincunx.schemas.errors import InvalidValue
from quincunx.schemas.limits import Limits

# What a term rests on, and what can go wrong in it, as bits. They pass from a term to those that use it.
RANDOM, STATISTIC, SCENARIO, UNKNOWN = 1, 2, 4, 8
VARIES = RANDOM | STATISTIC | SCENARIO | UNKNOWN
MAY_FAIL = 16
"""It may be undefined, which is how a trial holds any of a spreadsheet's errors."""
MAY_BE_NA = 32
"""That error may be #N/A."""
MARKED_NA = 64
"""The #N/A may be written on purpose, to leave a trial out."""
MAY_BE_INFINITE = 128
"""The error may be an infinity, which some operations would turn back into a number."""
ERRORS = MAY_FAIL | MAY_BE_NA | MARKED_NA | MAY_BE_INFINITE


class Place(NamedTuple):
    cell: Cell
    part: str = ""
    """Empty for a number. `text` for the code of a text; `kind` for the code of a type, beside the cell's number."""


class Term:
    """Equal only to itself. Arithmetic operators build further terms."""

    __slots__ = ("args", "data", "detects_na", "flags", "op", "value")

    def __init__(
        self, op: str, args: tuple["Term", ...] = (), value: float | None = None, flags: int = 0, data: Any = None
    ) -> None:
        self.op, self.args, self.flags, self.data = op, args, flags, data
        self.value = value
        """With the random cells at their saved values. None if that is not known."""
        self.detects_na: Term | None = None
        """A term that is #N/A exactly where this one is true."""

    def __add__(self, other: "Operand") -> "Term":
        return arithmetic("add", self, term_of(other))

    def __radd__(self, other: float) -> "Term":
        return apply("add", other, self)

    def __sub__(self, other: "Operand") -> "Term":
        return arithmetic("sub", self, term_of(other))

    def __rsub__(self, other: float) -> "Term":
        return apply("sub", other, self)

    def __mul__(self, other: "Operand") -> "Term":
        return arithmetic("mul", self, term_of(other))

    def __rmul__(self, other: float) -> "Term":
        return apply("mul", other, self)

    def __truediv__(self, other: "Operand") -> "Term":
        return arithmetic("div", self, term_of(other))

    def __rtruediv__(self, other: float) -> "Term":
        return apply("div", other, self)

    def __pow__(self, other: "Operand") -> "Term":
        return apply("pow", self, other)

    def __neg__(self) -> "Term":
        return apply("neg", self)


Operand: TypeAlias = Term | float


def literal(value: float) -> Term:
    return Term("number", (), float(value), 0 if math.isfinite(value) else MAY_FAIL)


ZERO, ONE, UNDEFINED = literal(0), literal(1), literal(math.nan)


def term_of(operand: Operand) -> Term:
    return operand if isinstance(operand, Term) else literal(operand)


def is_literal(term: Term, value: float) -> bool:
    return term.op == "number" and term.value == value


def flags_of(terms: Iterable[Term]) -> int:
    flags = 0
    for term in terms:
        flags |= term.flags
    return flags


def vector(elements: Iterable[Operand]) -> Term:
    args = tuple(map(term_of, elements))
    return Term("vector", args, None, flags_of(args))


_ARITHMETIC: dict[str, Any] = {op: OPERATIONS[op].function for op in ("add", "sub", "mul")}
_ALWAYS_DEFINED = {*_ARITHMETIC, "neg", "sum", "min", "max", "abs", "sign", "floor", "ceil", "median", "if"}
_TRUTHS = {"lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not", "defined"}
_HIDES_INFINITY = {"min", "max", "median", "nth_smallest", "sign", "exp", "pow", "atan", "atan2", "tanh", "erf", "mod"}
_HIDES_INFINITY |= {"npv", "expm1"}
_IDENTITIES = {"add": (0, 0), "sub": (None, 0), "mul": (1, 1), "div": (None, 1), "pow": (None, 1)}


def apply(op: str, *operands: Operand) -> Term:
    """A call of one of the language's functions. It is folded only if its arguments are all written numbers."""
    args = tuple([each if isinstance(each, Term) else literal(each) for each in operands])
    if op in _IDENTITIES:
        left, right = _IDENTITIES[op]
        if args[1].op == "number" and args[1].value == right:
            return args[0]
        if args[0].op == "number" and args[0].value == left:
            return args[1]
    flags, written = 0, True
    for arg in args:
        flags |= arg.flags
        written = written and arg.op == "number"
    if flags & MAY_BE_INFINITE and (op in _HIDES_INFINITY or op == "div"):
        args = (args[0], finite(args[1])) if op == "div" else tuple(map(finite, args))
        flags = flags_of(args)
    value = evaluate(op, args)
    if written and value is not None:
        if math.isfinite(value):
            return Term("number", (), value)
        code = next((arg.data for arg in args if arg.data), "#DIV/0!" if op in ("div", "mod") else "#NUM!")
        return Term("number", (), math.nan, flags | MAY_FAIL, code)
    if op in _TRUTHS:
        flags &= ~(ERRORS if op == "defined" else MAY_BE_INFINITE)
    elif op not in _ALWAYS_DEFINED and not (op == "div" and args[1].op == "number" and args[1].value):
        flags |= MAY_FAIL
        if op in ("div", "log", "log10") and (args[-1].flags & VARIES or args[-1].value == 0):
            flags |= MAY_BE_INFINITE
    if value is not None and math.isinf(value):
        value, flags = math.nan, flags | MAY_FAIL | MAY_BE_INFINITE
    return Term(op, args, value, flags)


def arithmetic(op: str, a: Term, b: Term) -> Term:
    """`apply` for add, sub, mul and div, with a short cut for the usual case. Most of a workbook comes through here."""
    x, y, flags = a.value, b.value, a.flags | b.flags
    if a.op == "number" or b.op == "number" or op == "div":
        return apply(op, a, b)
    value = None if x is None or y is None else _ARITHMETIC[op](x, y)
    return apply(op, a, b) if value is not None and math.isinf(value) else Term(op, (a, b), value, flags)


def finite(term: Term) -> Term:
    """The same, but undefined where it is infinite, so that the error spreads as it does in a spreadsheet."""
    if not term.flags & MAY_BE_INFINITE:
        return term
    if term.op == "vector":
        return vector(map(finite, term.args))
    guarded = term + 0 * term
    guarded.flags &= ~MAY_BE_INFINITE
    return guarded


def as_nodes(term: Term) -> Value | None:
    """Its value as constants of the engine's graph, or None if it is not known."""
    if term.op != "vector":
        return None if term.value is None else constant(term.value)
    elements = tuple(map(as_nodes, term.args))
    return None if None in elements else elements  # type: ignore[return-value]


def evaluate(op: str, args: Sequence[Term]) -> float | None:
    """An operation's value in the saved workbook, as the language itself computes it."""
    if op in _ARITHMETIC:
        a, b = args[0].value, args[1].value
        return None if a is None or b is None else _ARITHMETIC[op](a, b)
    if op == "div" and args[1].value and args[0].value is not None:
        return args[0].value / args[1].value
    if len(args) <= 2 and args[0].op != "vector" and args[-1].op != "vector":
        values = [arg.value for arg in args]
        return None if None in values else _of_numbers(op, *values)
    if op in ("pick", "nth_smallest"):
        return _element(args[0], args[1]) if op == "pick" else _element(args[1], args[0], in_order=True)
    nodes = [as_nodes(arg) for arg in args]
    return None if None in nodes else _of_nodes(op, nodes)


def _element(position: Term, listed: Term, in_order: bool = False) -> float | None:
    if position.value is None or position.value not in range(len(listed.args)):
        return None if position.value is None else math.nan
    if not in_order:  # The others need not be known.
        return listed.args[int(position.value)].value
    if (values := _values(listed.args)) is None:
        return None
    return math.nan if any(map(math.isnan, values)) else sorted(values)[int(position.value)]


def _values(terms: Sequence[Term]) -> list[float] | None:
    values = [term.value for term in terms if term.value is not None]
    return values if len(values) == len(terms) else None


@lru_cache(maxsize=4096)
def _of_numbers(op: str, *values: float) -> float:
    return _of_nodes(op, list(map(constant, values)))


def _of_nodes(op: str, nodes: list[Any]) -> float:
    try:
        return computed(FUNCTIONS[op](op, nodes, {}))
    except InvalidValue:
        return math.nan


def computed(node: Any) -> float:
    """The value of a node of the engine's graph that rests on nothing random."""
    assert isinstance(node, Node)
    if node.value is not None:
        return node.value
    from quincunx.engine.machine.program import Program  # Slow to load, and needed only for the likes of `irr`.

    return float(Program([node], Limits()).at(np.empty((0, 1)))[0, 0])


def choose(condition: Term, yes: Operand, no: Operand) -> Term:
    """`if(condition, yes, no)`."""
    yes, no, test = term_of(yes), term_of(no), condition.value
    if condition.op == "number" and test is not None and math.isfinite(test):
        return yes if test else no
    if condition.op in _TRUTHS and is_literal(yes, 1) and is_literal(no, 0):
        return condition
    if condition.op == "not":
        return choose(condition.args[0], no, yes)
    if not condition.flags & MAY_FAIL and (yes is no or (no.op == "number" and is_literal(yes, no.value or 0))):
        return yes
    value = None if test is None else (yes if test else no).value if math.isfinite(test) else math.nan
    flags = condition.flags & ~MAY_BE_INFINITE | yes.flags | no.flags
    if condition.op == "defined" and condition.args[0] is yes:
        flags = yes.flags & ~ERRORS | no.flags
    elif condition.detects_na is no:
        flags = flags & ~(MAY_BE_NA | MARKED_NA) | yes.flags
    return Term("if", (condition, yes, no), value, flags)


def defined(term: Term) -> Term:
    return apply("defined", term) if term.flags & MAY_FAIL else ONE


def truth(term: Term) -> Term:
    """1 where it is not 0."""
    inner = term
    while inner.op == "cell":
        inner = inner.args[0]
    return term if inner.op in _TRUTHS else apply("ne", term, 0)


def negation(condition: Term) -> Term:
    return apply("not", condition)


def both(*conditions: Term) -> Term:
    """Whether all of some truths hold. One that is false settles it, even if another is undefined."""
    return _junction("and", conditions, ONE, ZERO)


def either(*conditions: Term) -> Term:
    return _junction("or", conditions, ZERO, ONE)


def _junction(op: str, conditions: Sequence[Term], neutral: Term, decisive: Term) -> Term:
    result = neutral
    for condition in conditions:
        if condition.op == "number" and condition.value == decisive.value:
            return decisive
        if not (condition.op == "number" and condition.value == neutral.value):
            result = condition if result is neutral else apply(op, result, condition)
    return result


def total(terms: Iterable[Term]) -> Term:
    added = [term for term in terms if not is_literal(term, 0)]
    if len(added) < 3:
        return sum(added, ZERO)
    values = _values(added)
    value = None if values is None else reduce(_ARITHMETIC["add"], values)
    if all(term.op == "number" for term in added) and value is not None and math.isfinite(value):
        return literal(value)
    return Term("sum", tuple(added), value, flags_of(added))


def behind(roots: Iterable[Term], follow: Callable[[Term], Sequence[Term]] = attrgetter("args")) -> list[Term]:
    """The roots and all that they rest on, each after its arguments."""
    return walk(roots, follow)  # type: ignore[arg-type, return-value]


def lasting_errors(roots: Iterable[Term]) -> dict[Term, Term | None]:
    """The terms behind the roots that are an error in every trial, each with the cell where that starts, if any."""
    origins: dict[Term, Term | None] = {}
    for term in behind(roots, lambda term: term.args if term.flags & MAY_FAIL else ()):
        if not term.flags & MAY_FAIL or (not term.flags & VARIES and math.isfinite(term.value or 0)):
            continue
        needed = term.args
        if term.op == "if":
            test = term.args[0]
            needed = (test,) if test.flags & VARIES else (test, term.args[1 if test.value else 2])
        elif term.op in ("pick", "and", "or", "sum_of"):
            needed = term.args[:1] if term.op in ("pick", "sum_of") else ()
        causes = [origins[arg] for arg in needed if arg in origins]
        if causes or (not term.flags & VARIES and term.value is not None):
            origins[term] = next(filter(None, causes), term if term.op == "cell" else None)
    return origins


def is_na(root: Term) -> Term:
    """Whether a term is #N/A, and not a number or another error. That depends on which branches led to it."""
    found: dict[Term, Term] = {}
    for term in behind([root], lambda term: term.args if term.flags & MAY_BE_NA else ()):
        parts = [found.get(arg, ZERO) for arg in term.args]
        if not term.flags & MAY_BE_NA or term.op == "statistic":
            found[term] = ZERO
        elif term.op == "number":
            found[term] = ONE
        elif term.op in ("if", "pick"):
            test = term.args[0]
            if term.op == "if":
                taken = choose(test, parts[1], parts[2])
            else:
                taken = apply("pick", test, vector(found.get(arg, ZERO) for arg in term.args[1].args))
            found[term] = choose(defined(taken), taken, parts[0]) if taken is not ZERO else parts[0]
        else:
            found[term] = either(*parts)
    if found[root].op != "number":
        found[root].detects_na = root
    return found[root]


FIXED_TERMS: ContextVar[set[Term]] = ContextVar("fixed_terms")
"""Where `fixed` records its terms. The translator sets it for each cell."""


def fixed(term: Term, what: str) -> float:
    """The value of a term that decides the model's shape, such as the height of an OFFSET.

    The translation is then right only for that value. So the term is recorded, and the cells behind it are written
    into the model as plain numbers, which no scenario can change.
    """
    if term.flags & VARIES or term.value is None:
        raise Untranslatable(f"{what} must be the same in every trial, but here it varies.")
    if term.op != "number":
        FIXED_TERMS.get().add(term)
    return term.value

"""Comparisons, conditions, and tests of a value's type."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from quincunx.files.workbooks.functions.site import Site
from quincunx.files.workbooks.functions.table import function
from quincunx.files.workbooks.source.cells import Error, Untranslatable
from quincunx.files.workbooks.source.formulas import Literal, Name, Tree
from quincunx.files.workbooks.symbolic.grids import Alternatives, Grid, Union, Value, elements_of, one_of
from quincunx.files.workbooks.symbolic.terms import (
    MAY_FAIL,
    ONE,
    ZERO,
    Term,
    apply,
    both,
    either,
    negation,
    total,
    truth,
)
from quincunx.files.workbooks.symbolic.values import (
    COMPARISONS,
    FALSE,
    NA,
    TRUE,
    VALUE,
    Joined,
    Logical,
    Scalar,
    as_number,
    as_truth,
    attempt,
    branch,
    by_case,
    compare,
    is_error,
    is_not_available,
    passes,
    select,
    succeeds,
    unless_failed,
)

Later = Callable[[], Value]
"""A value that is translated only if it is needed."""
_NO_CASE = Error(NA.code, "None of its cases holds.")

for _symbol, _op in COMPARISONS.items():
    function(_symbol, "xx")(partial(compare, _op))

function("TRUE")(lambda: TRUE)
function("FALSE")(lambda: FALSE)
function("NA")(lambda: NA)
function("NOT", "b")(lambda x: Logical(negation(x)))
function("ISERROR", "x")(lambda x: Logical(is_error(x)))
function("ISNA", "x")(lambda x: Logical(is_not_available(x)))
function("ISERR", "x")(lambda x: Logical(both(is_error(x), negation(is_not_available(x)))))
function("ISEVEN", "n")(lambda x: Logical(apply("lt", apply("mod", apply("abs", x), 2), 1)))
function("ISODD", "n")(lambda x: Logical(apply("ge", apply("mod", apply("abs", x), 2), 1)))
function("N", "v")(lambda x: as_number(x) if isinstance(x, Term | Logical) else ZERO)


def _is_of_type(*types: type) -> Callable[[Scalar], Logical]:
    return lambda value: Logical(passes(value, lambda case: ONE if isinstance(case, types) else ZERO))


function("ISNUMBER", "x")(_is_of_type(Term))
function("ISLOGICAL", "x")(_is_of_type(Logical))
function("ISTEXT", "x")(_is_of_type(str, Joined))
function("ISBLANK", "x")(_is_of_type(type(None)))
function("ISNONTEXT", "x")(lambda x: Logical(negation(_is_of_type(str, Joined)(x).term)))


def _junction(join: Callable[..., Term], neutral: Term) -> Callable[..., Scalar]:
    """AND, OR or XOR. They skip text and blanks, but for text that is given directly and reads TRUE or FALSE."""

    def skipped(value: Scalar) -> bool:
        return value is None or isinstance(value, str | Joined)

    def direct(value: Scalar) -> Scalar:
        reads = value is None or (isinstance(value, str) and value.upper() in ("TRUE", "FALSE"))
        return Logical(as_truth(value)) if reads else value

    def build(first: Value, *rest: Value) -> Scalar:
        values = [value for value in elements_of((first, *rest), direct) if not skipped(value)]
        truths = [as_number(by_case(lambda case: neutral if skipped(case) else as_truth(case), v)) for v in values]
        # The language's `and` and `or` can ignore an undefined side. A spreadsheet's do not.
        failing = [each for each in truths if each.flags & MAY_FAIL]
        return unless_failed(total(failing), Logical(join(*truths))) if values else VALUE

    return build


function("AND", "*r")(_junction(both, ONE))
function("OR", "*r")(_junction(either, ZERO))
function("XOR", "*r")(_junction(lambda *truths: truth(apply("mod", total(truths), 2)), ZERO))


def _decided(site: Site, test: Scalar | Grid, yes: Later, no: Later) -> Value:
    """A choice between two values. One that can never be taken is not translated."""

    def on_scalars(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
        return attempt(lambda: branch(as_truth(condition), a, b))

    if isinstance(test, Grid):
        return site.each(on_scalars, [test, site.narrowed(yes()), site.narrowed(no())])
    condition = attempt(as_truth, site.decider(0)(test))
    if not isinstance(condition, Term):
        return condition
    if condition.op == "number" and condition.value in (0, 1):
        return yes() if condition.value else no()
    a, b = yes(), no()
    if _is_several(a) or _is_several(b):
        return one_of(condition, [b, a])
    return branch(condition, site.single(a), site.single(b))


def _is_several(value: Value) -> bool:
    """Whether it is, or may be, more than one cell. A function that takes ranges must then see each option whole."""
    if isinstance(value, Alternatives):
        return any(map(_is_several, value.options))
    return isinstance(value, Union) or (isinstance(value, Grid) and value.shape != (1, 1))


def _later(site: Site, tree: Tree) -> Later:
    return lambda: ZERO if tree == Literal(None) else site.value(tree)


@function("IF", "lll")
def _if(site: Site, test: Tree, yes: Tree, *no: Tree) -> Value:
    return _decided(site, site.operand(test), _later(site, yes), _later(site, no[0]) if no else lambda: FALSE)


def _first_true(site: Site, test: Callable[[Tree], Scalar | Grid], pairs: Sequence[Tree]) -> Value:
    """`pairs` has a test and a value in turn, and perhaps a last value for when no test holds."""
    if len(pairs) < 2:
        return _later(site, pairs[0])() if pairs else _NO_CASE
    return _decided(site, test(pairs[0]), _later(site, pairs[1]), lambda: _first_true(site, test, pairs[2:]))


@function("IFS", "ll*ll")
def _ifs(site: Site, test: Tree, value: Tree, *more: Tree) -> Value:
    return _first_true(site, site.operand, (test, value, *more))


@function("SWITCH", "lll*l")
def _switch(site: Site, subject: Tree, case: Tree, value: Tree, *more: Tree) -> Value:
    key = site.operand(subject)

    def matches(tree: Tree) -> Scalar | Grid:
        return site.each(partial(compare, "eq"), [key, site.operand(tree)])

    return _first_true(site, matches, (case, value, *more))


@function("CHOOSE", "ll*l")
def _choose(site: Site, position: Tree, first: Tree, *more: Tree) -> Value:
    options, chosen = [_later(site, tree) for tree in (first, *more)], site.operand(position)
    if isinstance(chosen, Grid):
        values = [site.narrowed(option()) for option in options]
        return site.each(lambda k, *each: attempt(lambda: select(_from_zero(k), each)), [chosen, *values])
    index = _from_zero(site.decider(0)(chosen))
    if index.op == "number":
        return options[int(index.value or 0)]() if index.value in range(len(options)) else VALUE
    return one_of(index, [option() for option in options])


def _from_zero(position: Scalar) -> Term:
    return apply("floor", as_number(position)) - 1


def _fallback(keeps: Callable[[Scalar], Term]) -> Callable[..., Value]:
    def build(site: Site, tried: Tree, instead: Tree) -> Value:
        value, other = site.operand(tried), _later(site, instead)
        if isinstance(value, Grid):
            return site.each(lambda a, b: branch(keeps(a), a, b), [value, site.narrowed(other())])
        return _decided(site, Logical(keeps(value)), lambda: value, other)

    return build


function("IFERROR", "ll")(_fallback(succeeds))
function("IFNA", "ll")(_fallback(lambda value: negation(is_not_available(value))))


@function("LET", "lll*ll")
def _let(site: Site, first: Tree, its_value: Tree, following: Tree, *more: Tree) -> Value:
    trees: list[Tree] = [first, its_value, following, *more]
    bindings, result = trees[:-1], trees[-1]
    for name, tree in zip(bindings[::2], bindings[1::2], strict=True):
        if not isinstance(name, Name):
            raise Untranslatable("LET's names must not look like cells.")
        site = replace(site, bound={**site.bound, name.text.casefold(): site.value(tree)})
    return site.value(result)

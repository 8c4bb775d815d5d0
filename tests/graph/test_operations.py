"""Every evaluator agrees with the table of operations, or declines, and what the table claims is true."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from quincunx.analysis.exact.methods import enumeration
from quincunx.analysis.exact.symbolic.branches import Stuck
from quincunx.analysis.exact.symbolic.messages import Step
from quincunx.analysis.exact.symbolic.translation import Translation
from quincunx.engine.machine.program import Program
from quincunx.graph.nodes import Node, apply, constant, node_of
from quincunx.graph.operations import ELEMENTWISE, OPERATIONS, Result, fold, fold_arrays
from quincunx.schemas.limits import Limits

POINTS = [-2.5, -0.75, 0.0, 0.5, 1.0, 1.5, 3.0]
NO_FORMULA = {"lgamma", "defined", "triangle"}
"""The elementwise operations that SymPy declines."""
each_elementwise = pytest.mark.parametrize("op", sorted(ELEMENTWISE))


def grid(op, points=POINTS):
    return list(itertools.product(points, repeat=OPERATIONS[op].arity))


def defined_on_grid(op):
    return {args: value for args in grid(op) if math.isfinite(value := fold(op, list(args)))}


def in_sympy(op, args):
    steps = [Step("const", (), x, "") for x in args]
    return Translation([*steps, Step(op, tuple(range(len(args))), None, "")]).expressions[-1]


@each_elementwise
def test_folding_and_the_machine_agree_even_on_undefined_values(op):
    rows = grid(op, [*POINTS, math.nan, math.inf])
    columns = np.array(rows).T.copy()
    inputs = [Node("uniform", (), (f"x{k}",)) for k in range(len(columns))]
    folded = [fold(op, list(args)) for args in rows]
    np.testing.assert_array_equal(fold_arrays(op, list(columns)), folded)
    root = apply(op, *(apply("max", each, -10) for each in inputs))  # The machine expects no ties of continuous values.
    np.testing.assert_allclose(Program([root], Limits(), inputs).at(columns)[0], folded, rtol=1e-15)


@pytest.mark.parametrize("op", ["add", "sub", "floordiv", "mod", "lt", "le", "eq"])
def test_decimal_fractions_give_what_they_give_on_paper(op):
    rows = [(Fraction(x, 10), Fraction(y, 100)) for x in range(-100, 100) for y in range(-40, 40) if y]
    on_paper = [float(getattr(operator, op)(*args)) for args in rows]
    columns = np.array(rows, float).T.copy()
    inputs = [Node("uniform", (), (name,)) for name in "ab"]
    root = apply(op, *(apply("max", each, -10) for each in inputs))
    for found in (fold_arrays(op, list(columns)), Program([root], Limits(), inputs).at(columns)[0]):
        np.testing.assert_allclose(found, on_paper, rtol=1e-12)


@each_elementwise
def test_fractions_agree_with_folding(op):
    for args, value in defined_on_grid(op).items():
        assert float(enumeration._apply(op, [Fraction(x) for x in args])) == pytest.approx(value, rel=1e-14)


@pytest.mark.parametrize("op", sorted(ELEMENTWISE - NO_FORMULA))
def test_sympy_agrees_with_folding(op):
    for args, value in defined_on_grid(op).items():
        if (op, args) != ("atan2", (0, 0)):  # IEEE 754 makes this angle 0, and SymPy leaves it undefined.
            assert float(in_sympy(op, args)) == pytest.approx(value, rel=1e-14, abs=1e-15), args


@pytest.mark.parametrize(
    "op",
    sorted(
        NO_FORMULA
        | OPERATIONS.keys() - ELEMENTWISE - {"const", "linear", "uniform", "sum_of", "draw", "bucket", "pick"}
    ),
)
def test_sympy_declines_the_rest(op):
    with pytest.raises(Stuck):
        in_sympy(op, [1.0] * (OPERATIONS[op].arity or 1))


@pytest.mark.parametrize("op", [op for op, found in OPERATIONS.items() if found.rises])
def test_an_operation_is_as_monotone_as_it_claims(op):
    values = defined_on_grid(op)
    for side, rises in enumerate(OPERATIONS[op].rises):
        for low, high in itertools.combinations(values, 2):
            if all(low[k] == high[k] for k in range(len(low)) if k != side):
                assert values[low] <= values[high] if rises else values[low] >= values[high]


@pytest.mark.parametrize("op", [op for op, found in OPERATIONS.items() if found.inverse])
def test_an_inverse_undoes_its_operation_and_has_the_right_slope(op):
    def inverse(y):
        return [node_of(part).value for part in OPERATIONS[op].inverse(constant(y))]

    y, step = fold(op, [0.6]), 1e-6
    x, slope, possible = inverse(y)
    assert (x, possible) == (pytest.approx(0.6, rel=1e-14), 1)
    assert abs(slope) == pytest.approx(abs(inverse(y + step)[0] - inverse(y - step)[0]) / (2 * step), rel=1e-8)


@each_elementwise
def test_an_operation_that_gives_only_whole_numbers_is_not_called_continuous(op):
    rows = np.random.default_rng(1).uniform(-3, 3, (OPERATIONS[op].arity, 200))
    values = fold_arrays(op, list(rows)) * 1.0
    whole = (values == np.round(values))[np.isfinite(values)].all()
    assert whole == (OPERATIONS[op].result in (Result.STEPPED, Result.TRUTH))

"""The table of operations: everything that a node of the graph can do, and all that is known of each.

Constant folding, traits, the work estimate, the solving of measurements and the machine all read this table.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy import special

from quincunx.graph import arithmetic


class Result(Enum):
    """What an operation makes of continuous arguments."""

    SMOOTH = auto()
    """A continuous value, as `exp` does."""
    WRAPPED = auto()
    """A continuous value that jumps, as `%` does."""
    SELECTED = auto()
    """One of its arguments, as `max` does."""
    SWITCHED = auto()
    """One of its later arguments, chosen by the first, as `if` does."""
    STEPPED = auto()
    """A discrete value, as `floor` does."""
    TRUTH = auto()
    """0 or 1."""


class Growth(Enum):
    """How large an operation's result can be, which decides whether its moments exist."""

    BOUNDED = auto()
    ADDITIVE = auto()
    """A sum of multiples of its arguments."""
    POLYNOMIAL = auto()
    """Bounded where its arguments are, and with every moment where they have."""
    TAME = auto()
    """With every moment where its arguments have, but perhaps unbounded, as `log` is near 0."""
    WILD = auto()
    """It can make a heavy tail of a light one, as `/` can."""


@dataclass(frozen=True)
class Operation:
    """One kind of node. `summary` describes those that are also functions of the language."""

    arity: int | None
    """The number of arguments, or None if it varies."""
    result: Result
    growth: Growth
    summary: str = ""
    ufunc: Any = None
    """The NumPy or SciPy ufunc that computes it. The machine calls its inner loop, unless it has a quicker one."""
    function: Callable[..., Any] | None = None
    """Computes it where no ufunc does. The machine compiles it."""
    cost: float = 1
    """In nanoseconds for one trial, roughly."""
    rises: tuple[bool, ...] = ()
    """If it is monotone in every argument: for each, whether it rises with it."""
    inverse: Callable[[Any], tuple[Any, Any, Any]] | None = None
    """For one argument. From the node of a result y: the argument, its slope in y, and whether y can occur at all."""


def _ufunc(ufunc: Any, growth: Growth, summary: str, result: Result = Result.SMOOTH, **known: Any) -> Operation:
    return Operation(ufunc.nin, result, growth, summary, ufunc, **known)


def _function(function: Callable[..., Any], result: Result, growth: Growth, summary: str = "") -> Operation:
    return Operation(function.__code__.co_argcount, result, growth, summary, function=function)


def _rising(ufunc: Any, growth: Growth, summary: str, inverse: Callable[[Any], Any] | None = None) -> Operation:
    return _ufunc(ufunc, growth, summary, rises=(True,), inverse=inverse)


def _logarithm(ufunc: Any, base: float, summary: str) -> Operation:
    return _rising(ufunc, Growth.TAME, summary, lambda y: (x := base**y, x * math.log(base), 1))


def _structure(
    arity: int | None, cost: float = 1, result: Result = Result.SMOOTH, growth: Growth = Growth.WILD
) -> Operation:
    """An operation that is more than a function of its arguments' values. `nodes` describes each."""
    return Operation(arity, result, growth, cost=cost)


SMOOTH, WRAPPED, SELECTED, SWITCHED, STEPPED, TRUTH = Result
BOUNDED, ADDITIVE, POLYNOMIAL, TAME, WILD = Growth

OPERATIONS: dict[str, Operation] = {
    # Arithmetic
    "add": _ufunc(np.add, ADDITIVE, "`a + b`", function=arithmetic.add, rises=(True, True)),
    "sub": _ufunc(np.subtract, ADDITIVE, "`a - b`", function=arithmetic.subtract, rises=(True, False)),
    "mul": _ufunc(np.multiply, POLYNOMIAL, "`a * b`", function=operator.mul),
    "div": _ufunc(np.divide, WILD, "`a / b`"),
    "floordiv": _function(arithmetic.quotient, STEPPED, WILD, "`a // b`, rounded down."),
    "mod": _function(arithmetic.remainder, WRAPPED, TAME, "`a % b`, with the sign of b."),
    "pow": _ufunc(np.power, WILD, "`a ^ b` or `a ** b`", cost=4),
    "neg": _ufunc(np.negative, ADDITIVE, "`-x`", rises=(False,), inverse=lambda y: (-y, 1, 1)),
    "min": _ufunc(
        np.minimum, POLYNOMIAL, "The least of the arguments, or of one vector.", SELECTED, rises=(True, True)
    ),
    "max": _ufunc(
        np.maximum, POLYNOMIAL, "The greatest of the arguments, or of one vector.", SELECTED, rises=(True, True)
    ),
    "abs": _ufunc(np.absolute, POLYNOMIAL, "The absolute value."),
    "sign": _ufunc(np.sign, BOUNDED, "-1, 0 or 1.", STEPPED),
    "floor": _function(arithmetic.floor, STEPPED, POLYNOMIAL, "Rounded down."),
    "ceil": _function(arithmetic.ceil, STEPPED, POLYNOMIAL, "Rounded up."),
    "round": _function(
        arithmetic.nearest, STEPPED, POLYNOMIAL, "Rounded to the nearest; halves go to the even neighbour."
    ),
    # Elementary functions
    "sqrt": _rising(np.sqrt, POLYNOMIAL, "The square root.", lambda y: (y * y, 2 * y, y.above(0))),
    "hypot": _ufunc(np.hypot, TAME, "sqrt(a^2 + b^2)"),
    "exp": _rising(np.exp, WILD, "e to the power x.", lambda y: (y.apply("log"), 1 / y, y.above(0))),
    "expm1": _rising(
        np.expm1, WILD, "exp(x) - 1, accurate near 0.", lambda y: (y.apply("log1p"), 1 / (1 + y), y.above(-1))
    ),
    "log": _logarithm(np.log, math.e, "The natural logarithm."),
    "log1p": _rising(np.log1p, TAME, "log(1 + x), accurate near 0.", lambda y: (y.apply("expm1"), y.apply("exp"), 1)),
    "log2": _logarithm(np.log2, 2, "The logarithm to base 2."),
    "log10": _logarithm(np.log10, 10, "The logarithm to base 10."),
    "erf": _rising(special.erf, BOUNDED, "The error function."),
    "lgamma": _ufunc(special.gammaln, WILD, "The logarithm of the gamma function's absolute value."),
    "sin": _ufunc(np.sin, BOUNDED, "The sine."),
    "cos": _ufunc(np.cos, BOUNDED, "The cosine."),
    "tan": _ufunc(np.tan, WILD, "The tangent."),
    "sinh": _rising(np.sinh, WILD, "The hyperbolic sine.", lambda y: (y.apply("asinh"), 1 / y.apply("hypot", 1), 1)),
    "cosh": _ufunc(np.cosh, WILD, "The hyperbolic cosine."),
    "tanh": _rising(
        np.tanh, BOUNDED, "The hyperbolic tangent.", lambda y: (y.apply("atanh"), 1 / (1 - y * y), (1 - y * y).above(0))
    ),
    "asin": _rising(np.arcsin, BOUNDED, "The inverse sine."),
    "acos": _ufunc(np.arccos, BOUNDED, "The inverse cosine.", rises=(False,)),
    "atan": _rising(
        np.arctan,
        BOUNDED,
        "The inverse tangent.",
        lambda y: (x := y.apply("tan"), 1 + x * x, (math.pi / 2 - y.apply("abs")).above(0)),
    ),
    "asinh": _rising(np.arcsinh, TAME, "The inverse hyperbolic sine.", lambda y: (y.apply("sinh"), y.apply("cosh"), 1)),
    "acosh": _rising(np.arccosh, WILD, "The inverse hyperbolic cosine."),
    "atanh": _rising(np.arctanh, WILD, "The inverse hyperbolic tangent."),
    "atan2": _ufunc(np.arctan2, BOUNDED, "The angle, in radians, of the point with y = a and x = b."),
    # Logic
    "lt": _function(arithmetic.less, TRUTH, BOUNDED, "`a < b`"),
    "le": _function(arithmetic.at_most, TRUTH, BOUNDED, "`a <= b`"),
    "eq": _function(arithmetic.equal, TRUTH, BOUNDED, "`a == b`"),
    "defined": _function(
        arithmetic.defined, TRUTH, BOUNDED, "False if x is undefined or infinite, and otherwise true."
    ),
    "and": _function(arithmetic.both, TRUTH, BOUNDED),
    "if": _function(arithmetic.choose, SWITCHED, POLYNOMIAL),
    # Values that are the same in every trial
    "const": _structure(0, cost=0),
    "parameter": _structure(0, cost=0),
    "index": _structure(0, cost=0),
    # Randomness
    "uniform": _structure(0, growth=BOUNDED),
    "indexed": _structure(2, growth=BOUNDED),
    "fresh": _structure(2, growth=BOUNDED),
    "draw": _structure(None, cost=0),
    "table": _structure(1, cost=2),
    "pert": _structure(2, cost=6, growth=BOUNDED),
    "triangle": _function(arithmetic.triangle, SMOOTH, BOUNDED),
    "normal_cdf": _structure(1, growth=BOUNDED),
    "poisson": _structure(2, 10, STEPPED, TAME),
    "binomial": _structure(3, 10, STEPPED, TAME),
    "gamma": _structure(3, 10, growth=TAME),
    # Functions of lists
    "call": _structure(None),
    "linear": _structure(None, growth=ADDITIVE),
    "pick": _structure(None, 1, SWITCHED, POLYNOMIAL),
    "column": _structure(1, 1, STEPPED, BOUNDED),
    "bucket": _structure(None, 1, STEPPED, BOUNDED),
    "median": _structure(None, 1, SELECTED, POLYNOMIAL),
    "irr": _structure(None),
    # Loops
    "sum_of": _structure(2, growth=TAME),
    "max_of": _structure(2, growth=TAME),
    "term": _structure(1, 1, STEPPED, TAME),
    "solve": _structure(2),
    "unknown": _structure(2),
    "reduce": _structure(4),
    "carried": _structure(None),
    "recurrence": _structure(None),
    "placeholder": _structure(None),
    "state": _structure(1, cost=0),
}

ELEMENTWISE = frozenset(name for name, operation in OPERATIONS.items() if operation.ufunc or operation.function)
"""The operations that are plain functions of their arguments' values."""
_WITHOUT_NUMPY = frozenset({"add", "sub", "mul", "lt", "le", "eq", "and", "if"})
"""Python's own arithmetic folds these, in less time."""
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, 1.0 + a * 0.0 + b * 0.0),
    "if": lambda condition, a, b: np.where(np.isfinite(condition), np.where(condition != 0, a, b), np.nan),
}
"""The two functions that branch, for arrays."""


def fold(op: str, values: list[float]) -> float:
    """The value of an elementwise operation on numbers."""
    if op in _WITHOUT_NUMPY:
        return OPERATIONS[op].function(*values)  # type: ignore[misc]
    return float(fold_arrays(op, values))


def fold_arrays(op: str, values: list[Any]) -> Any:
    """The values of an elementwise operation on arrays, which are broadcast."""
    operation = OPERATIONS[op]
    function = operation.function or operation.ufunc
    with np.errstate(all="ignore"):
        result = _ON_ARRAYS.get(op, function)(*values)
    # IEEE 754 says that NaN ^ 0 and 1 ^ NaN are 1, which would hide an undefined value.
    return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result) if op == "pow" else result

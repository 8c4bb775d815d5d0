"""Kernels that apply one function to each lane of a tile, where no NumPy ufunc does the job as well."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted, register_jitable

from quincunx.engine.sampling import variates
from quincunx.engine.sampling.hashing import keyed, mix, unit
from quincunx.graph import arithmetic
from quincunx.numerics import elementary
from quincunx.numerics.arrays import Floats
from quincunx.numerics.jit import kernel

_PLAIN = ("plain_add", "plain_sub", "mul", "div", "min", "max")
"""NumPy's loops for these and for `sqrt` give the same bits, but use narrower vectors, or none."""
READ_SCALARS = (*_PLAIN, "lt", "le", "eq", "and", "add", "sub", "floordiv", "mod", "triangle", "fresh", "if")
"""These take an argument of size 1 as the same value in every lane."""
_READ_REGISTERS = (
    "sqrt",
    "quick_exp",
    "quick_log1p",
    "floor",
    "ceil",
    "round",
    "defined",
    "poisson",
    "binomial",
    "gamma",
)
CODES = {op: k for k, op in enumerate((*READ_SCALARS, *_READ_REGISTERS))}
PLAIN_ADD, PLAIN_SUB, MUL, DIV, MIN, MAX = range(6)
LT, LE, EQ, AND, ADD, SUB, FLOORDIV, MOD, TRIANGLE, FRESH, IF = range(6, 17)
SQRT, QUICK_EXP, QUICK_LOG1P, FLOOR, CEIL, ROUND, DEFINED, POISSON, BINOMIAL, GAMMA = range(17, 27)

register_jitable(arithmetic.negligible)


def _unary(function: Callable[..., float]) -> Any:
    compiled = function if is_jitted(function) else kernel(inlined=True)(function)

    @kernel(cache=False)
    def over_lanes(a: Floats, out: Floats) -> None:
        for j in range(out.size):
            out[j] = compiled(a[j])

    return over_lanes


def _binary(function: Callable[..., float]) -> Any:
    compiled = kernel(inlined=True)(function)

    @kernel(cache=False)
    def over_lanes(a: Floats, b: Floats, out: Floats) -> None:
        x, y = a[0], b[0]
        if b.size < out.size:
            for j in range(out.size):
                out[j] = compiled(a[j], y)
        elif a.size < out.size:
            for j in range(out.size):
                out[j] = compiled(x, b[j])
        else:
            for j in range(out.size):
                out[j] = compiled(a[j], b[j])

    return over_lanes


def _another_uniform(u: float, count: float) -> float:
    """Uniform number `count` of the stream that the bits of `u` start."""
    return unit(keyed(mix(np.float64(u).view(np.uint64)), np.int32(count)))


_plus, _minus = _binary(lambda a, b: a + b), _binary(lambda a, b: a - b)
_times, _over = _binary(lambda a, b: a * b), _binary(lambda a, b: a / b)
_least = _binary(lambda a, b: a if (a <= b) | np.isnan(a) else b)
_greatest = _binary(lambda a, b: a if (a >= b) | np.isnan(a) else b)
_sqrt, _exp, _log1p = map(_unary, (lambda x: np.sqrt(x), elementary.exp, elementary.log1p))
_less, _at_most, _equal, _both = map(_binary, (arithmetic.less, arithmetic.at_most, arithmetic.equal, arithmetic.both))
_add, _subtract = map(_binary, (arithmetic.add, arithmetic.subtract))
_quotient, _remainder, _fresh = map(_binary, (arithmetic.quotient, arithmetic.remainder, _another_uniform))
_floor, _ceil, _nearest = map(_unary, (arithmetic.floor, arithmetic.ceil, arithmetic.nearest))
_defined, _triangle = _unary(arithmetic.defined), _binary(arithmetic.triangle)
_choose = kernel(inlined=True)(arithmetic.choose)


@kernel(cache=False)
def _switch(condition: Floats, a: Floats, b: Floats, out: Floats) -> None:
    """Each mix of scalars and registers has a loop of its own, so that it compiles to vector instructions."""
    first, x, y, lanes = condition[0], a[0], b[0], out.size
    if condition.size < lanes:
        chosen = a if first != 0 else b
        if chosen.size < lanes or not np.isfinite(first):
            out[:] = _choose(first, x, y)
        else:
            for j in range(lanes):
                out[j] = chosen[j]
    elif a.size < lanes and b.size < lanes:
        for j in range(lanes):
            out[j] = _choose(condition[j], x, y)
    elif a.size < lanes:
        for j in range(lanes):
            out[j] = _choose(condition[j], x, b[j])
    elif b.size < lanes:
        for j in range(lanes):
            out[j] = _choose(condition[j], a[j], y)
    else:
        for j in range(lanes):
            out[j] = _choose(condition[j], a[j], b[j])


@kernel()
def apply(op: int, a: Floats, b: Floats, c: Floats, out: Floats) -> None:
    """`op` is one of the `CODES`. Arguments that it does not take are ignored."""
    if op == MUL:
        _times(a, b, out)
    elif op == PLAIN_ADD:
        _plus(a, b, out)
    elif op == PLAIN_SUB:
        _minus(a, b, out)
    elif op == DIV:
        _over(a, b, out)
    elif op == SQRT:
        _sqrt(a, out)
    elif op == QUICK_EXP:
        _exp(a, out)
    elif op == QUICK_LOG1P:
        _log1p(a, out)
    elif op == MIN:
        _least(a, b, out)
    elif op == MAX:
        _greatest(a, b, out)
    elif op == LT:
        _less(a, b, out)
    elif op == LE:
        _at_most(a, b, out)
    elif op == EQ:
        _equal(a, b, out)
    elif op == AND:
        _both(a, b, out)
    elif op == ADD:
        _add(a, b, out)
    elif op == SUB:
        _subtract(a, b, out)
    elif op == FLOORDIV:
        _quotient(a, b, out)
    elif op == MOD:
        _remainder(a, b, out)
    elif op == FLOOR:
        _floor(a, out)
    elif op == CEIL:
        _ceil(a, out)
    elif op == ROUND:
        _nearest(a, out)
    elif op == DEFINED:
        _defined(a, out)
    elif op == FRESH:
        _fresh(a, b, out)
    elif op == TRIANGLE:
        _triangle(a, b, out)
    elif op == IF:
        _switch(a, b, c, out)
    elif op == POISSON:
        variates.poisson(a, b, out)
    elif op == BINOMIAL:
        variates.binomial(a, b, c, out)
    elif op == GAMMA:
        variates.gamma(a, b, c, out)

"""The kernels that turn uniforms into values through a table, and the layouts of those tables.

A SMOOTH table is a head (least value, greatest value, whether any row is split) and rows of polynomial
coefficients. With w = min(u, 1 - u), the side, the exponent of w and the first bits of its mantissa pick a row, and
the other bits are its argument t, from 0 to 1. A split row holds NaN and the number of the first of its FAN parts.

A NORMAL table has the same head and rows, evenly spaced over z, and gives the normal CDF.

A STEPS table is a head (number of cells, number of values), a guide from each equal cell of u to the first value
that it can reach (Chen and Asau, 1974), and pairs of a cumulative probability and its value. If some values are NaN,
a SMOOTH table follows, and the ceiling of its answer stands in for them. A LINES table joins the pairs by lines.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from quincunx.numerics.arrays import Floats
from quincunx.numerics.jit import FUSED, kernel

SMOOTH, NORMAL, STEPS, LINES = range(4)
HEAD, TERMS, FAN = 4, 6, 4
OCTAVES, PER_OCTAVE = 52, 16
Z_REACH, PER_Z = 8.5, 64
LEAST = 2.0**-53

_U = np.uint64
_BELOW_HALF = 0.5 - 2.0**-54
_FIRST_ROW = _U((1023 - 53) * PER_OCTAVE)
_ONE = _U(1023 << 52)
_PLACE_BITS = _U(2**14 - 1)
_LANES = 8


@kernel(fastmath=FUSED, inlined=True)
def _locate(u: float) -> tuple[np.uint64, float]:
    """Where the row for `u` starts, and t."""
    w = min(u, 1 - u)
    w = w if w > LEAST else LEAST
    bits = np.float64(w if w < _BELOW_HALF else _BELOW_HALF).view(np.uint64)
    row = (bits >> _U(48)) - _FIRST_ROW + _U(OCTAVES * PER_OCTAVE if u > 0.5 else 0)
    return _U(HEAD) + row * _U(TERMS), _U(bits << _U(16) >> _U(12) | _ONE).view(np.float64) - 1


@kernel(fastmath=FUSED, inlined=True)
def _packed(at: np.uint64, t: float) -> float:
    """t, with the row's place in its last bits. That moves u by less than 1e-13."""
    return _U(np.float64(t).view(np.uint64) & ~_PLACE_BITS | at).view(np.float64)


@kernel(fastmath=FUSED, inlined=True)
def _polynomial(data: Floats, at: np.uint64, t: float) -> float:
    x = data[at + _U(5)] * t + data[at + _U(4)]
    x = (x * t + data[at + _U(3)]) * t + data[at + _U(2)]
    return (x * t + data[at + _U(1)]) * t + data[at]


@intrinsic
def _polynomials(_: Any, data: Any, packed: Any, start: Any) -> Any:
    """Replace _LANES packed arguments by their values. Loading rows and shuffling is twice as fast as a gather."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        word, double = ir.IntType(64), ir.DoubleType()
        table, first = (context.make_array(signature.args[k])(context, builder, values[k]).data for k in (0, 1))
        first = builder.gep(first, [values[2]])

        def load(pointer: Any, offset: int, kind: Any) -> Any:
            return builder.load(builder.bitcast(builder.gep(pointer, [word(offset)]), kind.as_pointer()), align=8)

        def shuffle(a: Any, b: Any, order: range) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(order))(list(order)))

        def joined(vectors: list[Any]) -> Any:
            while len(vectors) > 1:
                vectors = [
                    shuffle(a, b, range(2 * a.type.count)) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
                ]
            return vectors[0]

        places = [builder.and_(load(first, lane, word), word(int(_PLACE_BITS))) for lane in range(_LANES)]
        coefficients = []
        for term, count in ((0, 4), (4, TERMS - 4)):
            rows = [load(builder.gep(table, [at]), term, ir.VectorType(double, count)) for at in places]
            halves = joined(rows[: _LANES // 2]), joined(rows[_LANES // 2 :])
            coefficients += [shuffle(*halves, range(k, count * _LANES, count)) for k in range(count)]
        t, x = load(first, 0, ir.VectorType(double, _LANES)), coefficients.pop()
        for coefficient in reversed(coefficients):
            x = builder.fadd(builder.fmul(x, t, flags=["contract"]), coefficient, flags=["contract"])
        builder.store(x, builder.bitcast(first, x.type.as_pointer()), align=8)

    return numba.void(data, packed, start), generate


@kernel(fastmath=FUSED, inlined=True)
def _evaluate(data: Floats, out: Floats) -> None:
    """Replace packed arguments by their values."""
    for i in range(out.size // _LANES):
        _polynomials(data, out, i * _LANES)
    for i in range(out.size - out.size % _LANES, out.size):
        out[i] = _polynomial(data, np.float64(out[i]).view(np.uint64) & _PLACE_BITS, out[i])
    least, greatest = data[0], data[1]
    for i in range(out.size):
        x = least if out[i] < least else out[i]
        out[i] = greatest if x > greatest else x


@kernel(fastmath=FUSED, inlined=True)
def _descend(data: Floats, start: np.uint64, u: float) -> float:
    """One value from the SMOOTH table at `start`, through any split rows."""
    at, t = _locate(u)
    while math.isnan(data[start + at]):
        part = int(t * FAN)
        at, t = _U(HEAD + (data[start + at + _U(1)] + part) * TERMS), t * FAN - part
    return min(max(_polynomial(data, start + at, t), data[start]), data[start + _U(1)])


@kernel(fastmath=FUSED, inlined=True)
def _search(data: Floats, u: Floats, out: Floats, joined: bool) -> None:
    cells = data[0]
    for i in range(u.size):
        v = u[i] if u[i] > LEAST else LEAST
        out[i] = v if v < 1 - LEAST else 1 - LEAST
    for i in range(u.size):
        v = out[i]
        cell = _U(HEAD + int(v * cells))
        at = np.float64(data[cell]).view(np.uint64)
        if v > data[at]:
            at, last = at + _U(2), np.float64(data[cell + _U(1)]).view(np.uint64)
            while at < last:
                middle = at + ((last - at) >> _U(2) << _U(1))
                at, last = (middle + _U(2), last) if v > data[middle] else (at, middle)
        x = data[at + _U(1)]
        if joined:
            before = data[at - _U(1)]
            x = max(before, x - (x - before) * ((data[at] - v) / (data[at] - data[at - _U(2)])))
        out[i] = x


@kernel(fastmath=FUSED)
def look_up(kind: int, data: Floats, u: Floats, out: Floats) -> None:
    """Fill `out`, which has the size of `u` and must not be `u`, with the table's values at `u`."""
    if kind == SMOOTH:
        for i in range(u.size):
            out[i] = _packed(*_locate(u[i]))
    elif kind == NORMAL:
        for i in range(u.size):
            z = u[i] if u[i] > -Z_REACH else -Z_REACH
            z = PER_Z * (z if z < Z_REACH else Z_REACH)
            row = np.floor(z)
            t = math.nan if math.isnan(u[i]) else z - row
            out[i] = _packed(_U(np.int32(HEAD + TERMS * (row + Z_REACH * PER_Z))), t)
    if kind <= NORMAL:
        _evaluate(data, out)
        rest, unfinished = _U(0), data[2] > 0
    else:
        _search(data, u, out, kind == LINES)
        rest = _U(HEAD + data[0] + 1 + 2 * data[1])
        unfinished = rest < data.size
    if unfinished:
        for i in range(u.size):
            if math.isnan(out[i]):
                x = _descend(data, rest, u[i])
                out[i] = x if kind == SMOOTH else np.ceil(x)

"""Draws whose shapes vary by trial, where a table cannot serve. Each is a pure function of its inputs.

Counts with a small mean are the exact inverse CDF. Rejection methods take their first candidate from the trial's own
uniform, so that most draws keep the structure of the sampler, and hash any further randomness from its bits. The
loops have no branches or calls, so that they compile to vector instructions. Invalid parameters give NaN.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from quincunx.distributions.recipes import INVERTED_MEAN
from quincunx.engine.sampling.hashing import GOLDEN, mix, unit
from quincunx.numerics.arrays import Floats
from quincunx.numerics.elementary import exp, unchecked_log, unchecked_log1p
from quincunx.numerics.jit import FUSED, kernel

_BLOCK = 64
_MOST_STEPS = 160  # beyond the last count that a mean so small can give
_SHORT_OF_ONE = 1 - 1e-13  # so that rounding cannot leave the sum of all the probabilities below u
_REJECTED = -1.0

_U = np.uint64


@intrinsic
def _stack_block(_: Any) -> Any:
    """A pointer to _BLOCK floats on the caller's stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, ir.DoubleType(), size=_BLOCK)

    return numba.types.CPointer(numba.float64)(), generate


@kernel(fastmath=FUSED, inlined=True)
def _stirling(k: float) -> float:
    """What Stirling's formula lacks of log(k!) and of log(Gamma(k))."""
    r = 1 / k
    return r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))


@kernel(fastmath=FUSED, inlined=True)
def _hashed(u: float, count: int) -> float:
    """The uniform number `count` of the stream that `u` starts."""
    return unit(mix(mix(np.float64(u).view(np.uint64)) + _U(count) * GOLDEN))


@kernel(fastmath=FUSED, inlined=True)
def _walk(term: Floats, left: Floats, a: Floats, b: Floats, count: Floats) -> None:
    """Count the probabilities, from `term` on by the ratio a / k - b (Panjer, 1981), that it takes to use up `left`."""
    for first in range(1, _MOST_STEPS, 4):
        r0, r1, r2, r3 = 1 / first, 1 / (first + 1), 1 / (first + 2), 1 / (first + 3)
        going = 0
        for j in range(count.size):
            p, rest, k = term[j], left[j], count[j]
            for reciprocal in (r0, r1, r2, r3):
                rest -= p
                k += 1.0 if rest > 0 else 0.0
                p *= a[j] * reciprocal - b[j]
            term[j], left[j], count[j] = p, rest, k
            going += rest > p
        if not going:
            break


@kernel(fastmath=FUSED, inlined=True)
def _try_poisson(mu: float, u: float, v: float) -> float:
    """Transformed rejection (Hoermann, 1993, "The transformed rejection method for generating Poisson variables")."""
    b = 0.931 + 2.53 * math.sqrt(mu)
    a, edge = -0.059 + 0.02483 * b, min(u, 1 - u)
    k = np.floor((2 * a / edge + b) * (u - 0.5) + mu + 0.43)
    hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
    log_mass = (k - mu) - k * unchecked_log1p((k - mu) / mu) - _stirling(k)
    return k if (k > 0) & (unchecked_log(hat * hat * 2 * math.pi * k) <= 2 * log_mass) else _REJECTED


@kernel(fastmath=FUSED)
def poisson(mu: Floats, u: Floats, out: Floats) -> None:
    term, left = numba.carray(_stack_block(), _BLOCK), numba.carray(_stack_block(), _BLOCK)
    a, b = numba.carray(_stack_block(), _BLOCK), numba.carray(_stack_block(), _BLOCK)
    counts = numba.carray(_stack_block(), _BLOCK)
    for start in range(0, u.size, _BLOCK):
        size, large = min(_BLOCK, u.size - start), 0
        for j in range(size):
            m = mu[_U(start + j)]
            small, big = (m >= 0) & (m < INVERTED_MEAN), (m >= INVERTED_MEAN) & (m < math.inf)
            a[j], b[j] = m if small else 0.0, 0.0
            term[j], left[j] = exp(-a[j]), u[_U(start + j)] * _SHORT_OF_ONE
            counts[j] = 0.0 if small else _REJECTED if big else math.nan
            large += big
        _walk(term, left, a, b, counts[:size])
        if large:
            for j in range(size):
                first = u[_U(start + j)]
                k = _try_poisson(mu[_U(start + j)], first, _hashed(first, 1))
                counts[j] = k if counts[j] == _REJECTED else counts[j]
            for j in range(size):
                first, tries = u[_U(start + j)], 2
                while counts[j] == _REJECTED and tries < _MOST_STEPS:
                    counts[j] = _try_poisson(mu[_U(start + j)], _hashed(first, tries), _hashed(first, tries + 1))
                    tries += 2
        for j in range(size):
            out[_U(start + j)] = counts[j]


@kernel(fastmath=FUSED, inlined=True)
def _try_binomial(n: float, p: float, u: float, v: float) -> float:
    """Transformed rejection (Hoermann, 1993, "The generation of binomial random variates"), for p up to 1/2."""
    spread = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * spread
    a, edge = -0.0873 + 0.0248 * b + 0.01 * p, min(u, 1 - u)
    k, mode = np.floor((2 * a / edge + b) * (u - 0.5) + n * p + 0.5), np.floor((n + 1) * p)
    hat = v * (2.83 + 5.1 / b) * spread / (a / (edge * edge) + b)
    step, hits, misses = k - mode, mode + 1, n - mode + 1
    fall = (hits - 0.5) * unchecked_log1p(step / hits) + (misses - 0.5) * unchecked_log1p(-step / misses)
    fall += step * unchecked_log((k + 1) * (1 - p) / ((n - k + 1) * p))
    fall += _stirling(k + 1) + _stirling(n - k + 1) - _stirling(hits) - _stirling(misses)
    return k if (k >= 0) & (k <= n) & (unchecked_log(hat) <= -fall) else _REJECTED


@kernel(fastmath=FUSED, inlined=True)
def _rarer(p: float, u: float) -> tuple[float, float]:
    """The chance of the rarer outcome, and the uniform that counts it."""
    return (1 - p, 1 - u) if p > 0.5 else (p, u)


@kernel(fastmath=FUSED)
def binomial(n: Floats, p: Floats, u: Floats, out: Floats) -> None:
    term, left = numba.carray(_stack_block(), _BLOCK), numba.carray(_stack_block(), _BLOCK)
    a, b = numba.carray(_stack_block(), _BLOCK), numba.carray(_stack_block(), _BLOCK)
    counts = numba.carray(_stack_block(), _BLOCK)
    for start in range(0, u.size, _BLOCK):
        size, many, large = min(_BLOCK, u.size - start), 0, 0
        for j in range(size):
            m, (r, first) = n[_U(start + j)], _rarer(p[_U(start + j)], u[_U(start + j)])
            valid = (m >= 0) & (m < math.inf) & (m == np.floor(m)) & (r >= 0)
            small = valid & (m * r < INVERTED_MEAN)
            m, r = (m, r) if small else (0.0, 0.0)
            b[j] = r / (1 - r)
            a[j], left[j] = (m + 1) * b[j], first * _SHORT_OF_ONE
            counts[j] = 0.0 if small else _REJECTED if valid else math.nan
            power, square, bits = 1.0, 1 - r, np.int32(min(m, 32.0))
            for bit in range(5):
                power, square = power * (square if bits >> bit & 1 else 1.0), square * square
            term[j] = power
            many += m >= 32
            large += valid & ~small
        if many:
            for j in range(size):
                m, r = n[_U(start + j)], min(p[_U(start + j)], 1 - p[_U(start + j)])
                power = exp(m * unchecked_log1p(-r))
                term[j] = power if (m >= 32) & (counts[j] == 0) else term[j]
        _walk(term, left, a, b, counts[:size])
        if large:
            for j in range(size):
                r, first = _rarer(p[_U(start + j)], u[_U(start + j)])
                k = _try_binomial(n[_U(start + j)], r, first, _hashed(first, 1))
                counts[j] = k if counts[j] == _REJECTED else counts[j]
            for j in range(size):
                (r, first), tries = _rarer(p[_U(start + j)], u[_U(start + j)]), 2
                while counts[j] == _REJECTED and tries < _MOST_STEPS:
                    counts[j] = _try_binomial(n[_U(start + j)], r, _hashed(first, tries), _hashed(first, tries + 1))
                    tries += 2
        for j in range(size):
            m, k = n[_U(start + j)], counts[j]
            k = m if k > m else k
            out[_U(start + j)] = m - k if p[_U(start + j)] > 0.5 else k


@kernel(fastmath=FUSED, inlined=True)
def _try_gamma(shape: float, z: float, v: float) -> float:
    """Marsaglia and Tsang (2000). A shape below 1 is raised by 1."""
    d = shape + (2 / 3 if shape < 1 else -1 / 3)
    t = z / math.sqrt(9 * d)
    accepted = (t > -1) & (unchecked_log(v) < z * z / 2 + d * (3 * unchecked_log1p(t) - t * (3 + t * (3 + t))))
    return d * (1 + t) ** 3 if accepted else _REJECTED


@kernel(fastmath=FUSED)
def gamma(shape: Floats, z: Floats, v: Floats, out: Floats) -> None:
    """`z` is a standard normal and `v` an independent uniform."""
    values = numba.carray(_stack_block(), _BLOCK)
    for start in range(0, z.size, _BLOCK):
        size, small, rejected = min(_BLOCK, z.size - start), 0, 0
        for j in range(size):
            a = shape[_U(start + j)]
            x = _try_gamma(a, z[_U(start + j)], v[_U(start + j)])
            values[j] = x if (a > 0) & (a < math.inf) else math.nan
            small += a < 1
            rejected += values[j] == _REJECTED
        for j in range(size if rejected else 0):
            first, tries = v[_U(start + j)], 2
            while values[j] == _REJECTED and tries < _MOST_STEPS:
                radius = math.sqrt(-2 * unchecked_log(_hashed(first, tries)))
                normal = radius * math.cos(math.pi * _hashed(first, tries + 1))
                values[j] = _try_gamma(shape[_U(start + j)], normal, _hashed(first, tries + 2))
                tries += 3
        for j in range(size if small else 0):
            a = shape[_U(start + j)]
            factor = exp(unchecked_log(_hashed(v[_U(start + j)], 1)) / a)
            values[j] *= factor if a < 1 else 1.0
        for j in range(size):
            out[_U(start + j)] = values[j]

"""The four samplers. Each gives any stretch of any dimension of any replicate directly, strictly inside (0, 1)."""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic
from numpy import uint32, uint64
from numpy.typing import NDArray

from quincunx.engine.sampling.hashing import keyed, mix, unit
from quincunx.numerics.arrays import Floats
from quincunx.numerics.jit import kernel
from quincunx.numerics.pointers import pointer

Words = NDArray[np.uint32]

SOBOL, LHS, HALTON, RANDOM = range(4)
SAMPLERS = {"sobol": SOBOL, "lhs": LHS, "halton": HALTON, "random": RANDOM}

PLAIN_RANDOM = -1
"""The dimension of a stream that is plain random numbers, whatever the sampler."""
SOBOL_DIMENSIONS = 21_201
_RUN = 128
"""Sobol points come in aligned runs this long, which differ only by a tabulated offset."""
_HALTON_TABLE = 1024
PRIMES = np.array([p for p in range(2, _HALTON_TABLE) if all(p % d for d in range(2, int(p**0.5) + 1))])
_BELOW_ONE = 1 - 2.0**-53
_NO_STATE = np.empty((0, 0))


class Streams(NamedTuple):
    """What the samplers need to know of a run, with one row for each uniform in a program."""

    sampler: int
    samples: int
    replicates: int
    keys: NDArray[np.uint64]
    dimensions: NDArray[np.int64]
    directions: Words


@cache
def sobol_directions(count: int) -> Words:
    """For each dimension, its 32 direction numbers (Joe and Kuo) and then its first points, all bit-reversed."""
    from scipy.stats import qmc

    numbers = qmc.Sobol(count, scramble=False, bits=32)._sv.astype(uint32)
    table = np.zeros((count, 32 + _RUN), uint32)
    for bit in range(32):
        table[:, :32] |= (numbers >> uint32(bit) & uint32(1)) << uint32(31 - bit)
    for k in range(_RUN.bit_length() - 1):
        table[:, 32 + 2**k : 32 + 2 ** (k + 1)] = table[:, 32 : 32 + 2**k] ^ table[:, k, None]
    return table


@intrinsic
def _reversed(_: Any, word: Any) -> Any:
    return numba.uint32(numba.uint32), lambda context, builder, signature, values: builder.bitreverse(values[0])


@kernel()
def _hash32(x: uint32) -> uint32:
    x = uint32(uint32(x ^ (x >> uint32(16))) * uint32(0x85EBCA6B))
    x = uint32(uint32(x ^ (x >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(x ^ (x >> uint32(16)))


@kernel()
def _sobol(table: Words, key: uint64, start: int, out: Floats) -> None:
    """Owen-scrambled by a hash in which each bit depends only on those before it (Laine and Karras; Burley, 2020)."""
    first, second = mix(key), mix(key + uint64(1))
    add1, add2 = uint32(first), uint32(second)
    times1, times2 = uint32(first >> uint64(32) | uint64(1)), uint32(second >> uint64(32) | uint64(1))
    done = 0
    while done < out.size:
        offset = (start + done) % _RUN
        count = min(_RUN - offset, out.size - done)
        base, rest, bit = uint32(0), start + done - offset, 0
        while rest:
            base = uint32(base ^ (table[bit] if rest & 1 else uint32(0)))
            rest, bit = rest >> 1, bit + 1
        points, part = table[32 + offset : 32 + offset + count], out[done : done + count]
        for j in range(count):
            x = uint32(base ^ points[j])
            x = uint32(x ^ uint32(x * uint32(0x6C50B47C)))
            x = uint32(uint32(x + add1) * times1)
            x = uint32(x ^ uint32(x * uint32(0xB82F1E52)))
            x = uint32(uint32(x + add2) * times2)
            x = uint32(x ^ uint32(x * uint32(0xC7AFE638)))
            x = uint32(x ^ uint32(x * uint32(0x8D22F6E6)))
            part[j] = unit(uint64(_reversed(x)) << uint64(32) | uint64(uint32(x * times1)))
        done += count


@kernel()
def _round(x: uint32, key: uint64) -> uint32:
    """16 scrambled bits."""
    x = uint32(uint32(x + uint32(key)) * uint32(0x9E3779B1))
    return uint32(uint32(uint32(x ^ (x >> uint32(15))) * uint32(0x85EBCA6B)) >> uint32(16))


@kernel()
def _shuffled(x: uint32, bits: uint32, rows: uint32, first: uint64, second: uint64) -> uint32:
    """A keyed permutation of range(rows << bits): a Feistel network on the row and the low bits."""
    mask = uint32((uint32(1) << bits) - uint32(1))
    row, low = uint32(x >> bits), uint32(x & mask)
    for key in (first, second):
        row = uint32(row + uint32(uint32(_round(low, key) * rows) >> uint32(16)))
        row = min(row, uint32(row - rows))
        low = uint32((low ^ _round(row, key >> uint64(32))) & mask)
    return uint32(uint32(row << bits) | low)


@kernel()
def _permute(key: uint64, size: int, start: int, cells: Words) -> None:
    """Part of a keyed permutation of range(size). A final rotation makes each entry exactly uniform."""
    half = 0
    while 4**half < size:
        half += 1
    bits, rows, limit = uint32(half & 15), uint32(((size - 1) >> half) + 1), uint32(size)
    first, second = mix(key), mix(key + uint64(1))
    for j in range(cells.size):
        cells[j] = _shuffled(uint32(start + j), bits, rows, first, second)
    for j in range(cells.size if rows << bits > limit else 0):
        while cells[j] >= limit:  # Cycle walking, for the few that land in the last row's unused part.
            cells[j] = _shuffled(cells[j], bits, rows, first, second)
    turn = uint32(mix(key + uint64(2)) % uint64(size))
    for j in range(cells.size):
        turned = uint32(cells[j] + turn)
        cells[j] = min(turned, uint32(turned - limit))


@kernel()
def _lhs(key: uint64, samples: int, slices: int, which: int, start: int, out: Floats, spare: int) -> None:
    """A sliced Latin hypercube (Qian, 2012): the whole has one point in each stratum, and so, coarsely, has a slice.

    Each cell of `slices` neighbouring strata gives one to every slice. What is left over when the slices differ in
    size is a gap at a random place, whose strata go to the longer slices.
    """
    whole, left = divmod(samples, slices)
    own = keyed(key, which)
    cells = numba.carray(pointer(spare), out.size, uint32)
    gap, extra = np.int64(mix(key) % uint64(samples)), 0.0
    if which < left:
        _permute(mix(key + uint64(1)), left, which, cells[:1])
        extra = float((gap + cells[0]) % samples)
    # Each dimension orders the slices anew, or their points would line up within the cells.
    _permute(mix(key + uint64(3)), slices, which, cells[:1])
    place = cells[0]
    _permute(own, whole + (which < left), start, cells)
    wrapped, salt, width = max(0.0, float(gap + left - samples)), uint32(mix(key + uint64(2))), 1 / samples
    for j in range(out.size):
        slot = uint32(uint32(uint32(_hash32(uint32(cells[j] + salt)) >> uint32(8)) * uint32(slices)) >> uint32(24))
        slot = uint32(slot + place)
        slot = min(slot, uint32(slot - uint32(slices)))
        stratum = float(np.int32(cells[j])) * slices + float(np.int32(slot)) + wrapped
        stratum = stratum + left if stratum >= gap else stratum
        stratum = extra if cells[j] == uint32(whole) else stratum
        out[j] = min((stratum + unit(keyed(own, start + j))) * width, _BELOW_ONE)


@kernel()
def _scramble_digits(base: int, key: uint64, size: int, state: Floats) -> None:
    """Draw a random affine map for each digit (Matousek, 1998), and tabulate the low digits' part of a point."""
    span, digit = 1, 0
    state[0] = 0.0
    while span < size:
        times = np.int64(keyed(key, 2 * digit) % uint64(base - 1)) + 1
        shift = np.int64(keyed(key, 2 * digit + 1) % uint64(base))
        state[_HALTON_TABLE + 2 * digit], state[_HALTON_TABLE + 2 * digit + 1] = times, shift
        if span * base <= _HALTON_TABLE:
            for d in range(base - 1, -1, -1):
                step = ((times * d + shift) % base) / (span * base)
                for j in range(span):
                    state[d * span + j] = state[j] + step
        span, digit = span * base, digit + 1


@kernel()
def _halton(base: int, key: uint64, size: int, start: int, out: Floats, state: Floats) -> None:
    run, tabulated, span, digits = 1, 0, 1, 0
    while span < size:
        span, digits = span * base, digits + 1
        if span <= _HALTON_TABLE:
            run, tabulated = span, digits
    done, radix, own = 0, uint32(base), mix(key)
    rest, offset = divmod(start, run)
    while done < out.size:
        high, weight, left = 0.0, 1 / run, uint32(rest)
        for digit in range(tabulated, digits):
            weight *= 1 / base
            times, shift = uint32(state[_HALTON_TABLE + 2 * digit]), uint32(state[_HALTON_TABLE + 2 * digit + 1])
            high += weight * (uint32(times * uint32(left % radix) + shift) % radix)
            left = uint32(left // radix)
        count = min(run - offset, out.size - done)
        lows, part = state[offset : offset + count], out[done : done + count]
        for j in range(count):
            part[j] = lows[j] + high
        done, rest, offset = done + count, rest + 1, 0
    for j in range(out.size):
        out[j] = min(max(out[j] + unit(keyed(own, start + j)) * (1 / span), 2.0**-53), _BELOW_ONE)


def new_state(streams: Streams) -> Floats:
    """Room for what `fill` keeps from one call to the next."""
    rows = int(streams.dimensions.max(initial=-1)) + 1 if streams.sampler == HALTON else 0
    return np.full((min(rows, PRIMES.size), _HALTON_TABLE + 65), -1.0) if rows else _NO_STATE


@kernel()
def fill(streams: Streams, row: int, replicate: int, start: int, out: Floats, spare: int, state: Floats) -> None:
    """Uniforms from trial `start` of a replicate. `spare` is the address of as much scratch space as `out` has."""
    sampler, dimension = streams.sampler, streams.dimensions[row]
    key = keyed(streams.keys[row], replicate)
    size = (streams.samples + streams.replicates - 1 - replicate) // streams.replicates
    if sampler == RANDOM or dimension == PLAIN_RANDOM:
        for j in range(out.size):
            out[j] = unit(keyed(key, start + j))
    elif sampler == SOBOL and dimension < SOBOL_DIMENSIONS:
        _sobol(streams.directions[dimension], key, start, out)
    elif sampler == HALTON and dimension < PRIMES.size:
        if state[dimension, -1] != replicate:
            _scramble_digits(PRIMES[dimension], key, size, state[dimension])
            state[dimension, -1] = replicate
        _halton(PRIMES[dimension], key, size, start, out, state[dimension])
    elif sampler == LHS:
        _lhs(streams.keys[row], streams.samples, streams.replicates, replicate, start, out, spare)
    else:  # Past a sequence's last dimension, each replicate is a Latin hypercube of its own.
        _lhs(key, size, 1, 0, start, out, spare)

"""Randomness as a pure function of a key and a counter, so that any trial can be drawn without those before it."""

import numpy as np

from quincunx.numerics.jit import kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel()
def mix(x: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser (Steele, Lea and Flood, 2014): a bijection in which each bit affects all."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel()
def keyed(key: np.uint64, counter: int) -> np.uint64:
    """Word number `counter` of the stream `key`."""
    return mix((key + np.uint64(counter) * GOLDEN) ^ (key >> np.uint64(32)))


@kernel()
def unit(bits: np.uint64) -> float:
    """The top 52 bits as a float strictly inside (0, 1)."""
    return np.uint64((bits >> np.uint64(12)) | np.uint64(0x3FF0000000000000)).view(np.float64) - (1 - 2.0**-53)


@kernel()
def element_keys(key: np.uint64, count: int) -> np.ndarray:
    """Keys for the streams of an array's elements, from the array's own."""
    keys = np.empty(count, np.uint64)
    for k in range(count):
        keys[k] = mix(keyed(key, k))
    return keys


@kernel()
def uniforms(key: int, count: int) -> np.ndarray:
    """The first uniforms of a stream."""
    found = np.empty(count)
    for k in range(count):
        found[k] = unit(keyed(np.uint64(key), k))
    return found

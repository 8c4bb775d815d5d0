"""Runs a model's hand-written twins, and summarises their trials as a result does."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from benchmarks.models.array_libraries import Jax, NumPy
from benchmarks.models.case import RNG, Case
from numba import njit

THREADS = 2
LEVELS = [1, 5, 10, 25, 50, 75, 90, 95, 99]
CHUNK_TRIALS, CHUNK_ELEMENTS = 2**15, 2**21
"""A twin runs in chunks of at most so many trials and elements, which bounds its memory and suits the caches."""

Values = Sequence[np.ndarray]
"""The trials of each value that a model returns."""
Twin = Callable[[Case, int], Callable[[], Values]]
"""Takes a case and a number of trials, and compiles. More trials than one chunk must be a power of two."""

_pool = ThreadPoolExecutor(THREADS)


def _chunk_size(case: Case, trials: int) -> int:
    fitting = 2 ** int(np.log2(CHUNK_ELEMENTS / case.width))
    return min(trials, CHUNK_TRIALS, fitting)


def _joined(chunks: Iterable[Any]) -> Values:
    """Each chunk is the trials of one value, or a sequence of such."""
    rows = (chunk if isinstance(chunk, tuple) else np.atleast_2d(chunk) for chunk in chunks)
    return [np.concatenate(parts) for parts in zip(*rows, strict=True)]


def numpy_twin(case: Case, trials: int) -> Callable[[], Values]:
    """On one thread."""
    size = _chunk_size(case, trials)
    return lambda: _joined(case.arrays(NumPy(RNG, size), *case.data) for _ in range(trials // size))


@njit(nogil=True)
def _filled(values: np.ndarray, trial: Any, rng: np.random.Generator, data: tuple) -> np.ndarray:
    for j in range(len(values)):
        values[j] = trial(rng, *data)
    return values


def numba_twin(case: Case, trials: int) -> Callable[[], Values]:
    """Each chunk has a `Generator`. Its normals are several times as fast as those of `np.random` under `prange`."""
    size, shape = _chunk_size(case, trials // THREADS), np.shape(case.trial(RNG, *case.data))

    def chunk(size: int, rng: np.random.Generator) -> np.ndarray:
        return _filled(np.empty((size, *shape)), case.trial, rng, case.data).T

    chunk(1, RNG)
    return lambda: _joined(_pool.map(partial(chunk, size), RNG.spawn(trials // size)))


@cache
def _jitted(arrays: Callable[..., Any], size: int) -> Any:
    return jax.jit(lambda seed, *data: arrays(Jax(jax.random.key(seed), size), *data))


def jax_twin(case: Case, trials: int) -> Callable[[], Values]:
    """Chunks go to two threads, since XLA runs much of a loop's body on one."""
    size = _chunk_size(case, trials // THREADS)
    compiled = _jitted(case.arrays, size).lower(0, *case.data).compile()

    def chunk(data: Any, seed: int) -> Any:
        return jax.device_get(compiled(seed, *data))

    def run() -> Values:
        seeds = RNG.integers(2**62, size=trials // size).tolist()
        return _joined(_pool.map(partial(chunk, jax.device_put(case.data)), seeds))

    return run


TWINS: dict[str, Twin] = {"NumPy": numpy_twin, "numba": numba_twin, "JAX": jax_twin}


def summarise(outputs: Values, weights: np.ndarray | None = None) -> None:
    """What hand-written code must add to match a result."""
    for values in outputs:
        if weights is None:
            values.mean(), values.std(), np.percentile(values, LEVELS)
        else:
            np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
            np.percentile(values, LEVELS, weights=weights, method="inverted_cdf")
        np.histogram(values, 50, weights=weights)


def counted(case: Case, values: Values) -> tuple[Values, np.ndarray | None]:
    """The trials that meet the request's `given`, and their weights if they have any."""
    if case.given == "condition":
        kept = values[-1] > 0
        return [each[kept] for each in values[:-1]], None
    return (values[:-1], values[-1]) if case.given == "weight" else (values, None)


def answering(twin: Twin, case: Case, trials: int) -> Callable[[], None]:
    """Compiles, and returns a call that does all that the request asks."""
    run = twin(case, trials)

    def call() -> None:
        values, weights = counted(case, run())
        summarise(values[: case.outputs], weights)
        case.queries(*values)

    return call

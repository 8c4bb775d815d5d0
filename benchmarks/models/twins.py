"""Runs a model's hand-written twins, and summarises their trials as a result does."""

from collections.abc import Callable, Sequence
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
"""Array code runs in chunks of at most so many trials and elements, which bounds its memory and suits the caches."""

Twin = Callable[[Case, int], Callable[[], np.ndarray]]
"""Takes a case and a power of two of trials, and compiles. The call that it returns gives a row for each value."""

_pool = ThreadPoolExecutor(THREADS)


def _chunk(case: Case, trials: int) -> int:
    fitting = 2 ** int(np.log2(CHUNK_ELEMENTS / case.width))
    return min(trials, CHUNK_TRIALS, fitting)


def _joined(chunks: Any) -> np.ndarray:
    return np.concatenate([np.atleast_2d(chunk) for chunk in chunks], axis=1)


def numpy_twin(case: Case, trials: int) -> Callable[[], np.ndarray]:
    """On one thread."""
    size = _chunk(case, trials)
    return lambda: _joined(case.arrays(NumPy(RNG, size), *case.data) for _ in range(trials // size))


@njit(nogil=True)
def _fill(values: np.ndarray, trial: Any, rng: np.random.Generator, data: tuple) -> None:
    for j in range(len(values)):
        values[j] = trial(rng, *data)


def numba_twin(case: Case, trials: int) -> Callable[[], np.ndarray]:
    """Each thread has a `Generator`. Its normals are several times as fast as those of `np.random` under `prange`."""
    shape = np.shape(case.trial(RNG, *case.data))
    _fill(np.empty((1, *shape)), case.trial, RNG, case.data)

    def run() -> np.ndarray:
        values = np.empty((trials, *shape))
        parts = np.split(values, THREADS)
        list(_pool.map(lambda part, rng: _fill(part, case.trial, rng, case.data), parts, RNG.spawn(THREADS)))
        return np.ascontiguousarray(np.atleast_2d(values.T))

    return run


@cache
def _jitted(arrays: Callable[..., Any], size: int) -> Any:
    return jax.jit(lambda seed, *data: arrays(Jax(jax.random.key(seed), size), *data))


def jax_twin(case: Case, trials: int) -> Callable[[], np.ndarray]:
    """Chunks go to two threads, since XLA runs much of a loop's body on one."""
    size = _chunk(case, trials // THREADS)
    compiled = _jitted(case.arrays, size).lower(0, *case.data).compile()

    def chunk(data: Any, seed: int) -> np.ndarray:
        return np.asarray(compiled(seed, *data))

    def run() -> np.ndarray:
        seeds = RNG.integers(2**62, size=trials // size).tolist()
        return _joined(_pool.map(partial(chunk, jax.device_put(case.data)), seeds))

    return run


TWINS: dict[str, Twin] = {"NumPy": numpy_twin, "numba": numba_twin, "JAX": jax_twin}


def summarise(outputs: Sequence[np.ndarray]) -> None:
    """What hand-written code must add to match a result."""
    for values in outputs:
        values.mean(), values.std(), np.percentile(values, LEVELS), np.histogram(values, 50)


def answer(case: Case, values: np.ndarray) -> None:
    """Does all that the request asks, given a twin's trials."""
    summarise(values[: case.outputs])
    case.queries(*values)

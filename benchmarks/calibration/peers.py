"""Times emcee and PyMC on one of the problems of `benchmarks.calibration`, which runs this in the peers' environment.

It reads the problem's name and columns as JSON, and prints each peer's effective samples and seconds.
"""

import json
import logging
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import arviz
import emcee
import numpy as np
import pymc

_WALKERS, _STEPS, _BURN_IN = 40, 3000, 300


class Problem(NamedTuple):
    """Normal data `y` around `mean(unknowns, exp)`. Each unknown has a normal prior, and the last is the log noise."""

    priors: np.ndarray
    """Two rows: the means and the standard deviations."""
    truth: np.ndarray
    mean: Callable[[Any, Callable], Any]
    y: np.ndarray


def curve(x: list[float], y: list[float]) -> Problem:
    times = np.array(x)

    def mean(p: Any, exp: Callable) -> Any:
        return p[..., 0, None] / (1 + exp(-exp(p[..., 1, None]) * (times - p[..., 2, None])))

    priors, truth = np.array([[100, -1, 10, 1], [30, 1, 5, 1]]), np.array([90, np.log(0.5), 9, np.log(3)])
    return Problem(priors, truth, mean, np.array(y))


def regression(y: list[float], **columns: list[float]) -> Problem:
    x = np.array([np.ones(len(y)), *columns.values()])
    priors, truth = np.array([[0] * 10, [10] * 9 + [1]]), np.append(np.linspace(-1, 2, 9), 0)
    return Problem(priors, truth, lambda p, exp: p[..., :-1] @ x, np.array(y))


def with_emcee(problem: Problem) -> tuple[float, float]:
    def log_posterior(p: np.ndarray) -> np.ndarray:
        residuals, scores = problem.y - problem.mean(p, np.exp), (p - problem.priors[0]) / problem.priors[1]
        squares = np.einsum("wn,wn->w", residuals, residuals) * np.exp(-2 * p[:, -1]) + (scores * scores).sum(axis=1)
        return -squares / 2 - problem.y.size * p[:, -1]

    start = np.random.default_rng(0).normal(problem.truth, 0.01, (_WALKERS, problem.truth.size))
    sampler = emcee.EnsembleSampler(*start.shape, log_posterior, vectorize=True, moves=emcee.moves.DEMove())
    started = time.perf_counter()
    sampler.run_mcmc(start, _STEPS)
    seconds = time.perf_counter() - started
    return _least_effective(sampler.get_chain(discard=_BURN_IN).swapaxes(0, 1)), seconds


def with_pymc(problem: Problem) -> tuple[float, float]:
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with pymc.Model():
        p = pymc.Normal("p", *problem.priors, initval=problem.truth)
        pymc.Normal("y", problem.mean(p, pymc.math.exp), pymc.math.exp(p[-1]), observed=problem.y)
        trace = pymc.sample(4000, chains=2, cores=2, progressbar=False, compute_convergence_checks=False, random_seed=0)
    return _least_effective(trace.posterior["p"].values), trace.posterior.attrs["sampling_time"]


def _least_effective(chains: np.ndarray) -> float:
    """`chains` is by chain, draw and unknown."""
    return min(float(arviz.ess(chains[:, :, k])) for k in range(chains.shape[2]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    name, columns = json.load(sys.stdin)
    problem = {"curve": curve, "regression": regression}[name](**columns)
    print(json.dumps([with_emcee(problem), with_pymc(problem)]))

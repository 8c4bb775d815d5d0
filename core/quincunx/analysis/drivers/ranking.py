"""Lists each output's drivers, within a budget of model evaluations."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from quincunx.analysis.common.factors import Factors
from quincunx.analysis.common.probe import Probe
from quincunx.analysis.drivers import screening
from quincunx.analysis.drivers.effects import Effects, packed
from quincunx.analysis.drivers.inputs import Inputs
from quincunx.analysis.drivers.pairs import Pairs, Pool, spreads
from quincunx.engine.budget import operations
from quincunx.engine.machine.program import ONE_CASE
from quincunx.engine.plan import Plan
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Flags, Floats
from quincunx.schemas.results import Driver

MOST_LISTED = 20
_FEWEST_TRIALS = 100
_MOST_LINKS = 50_000
"""Of an output to an input behind it. Outputs past this many get no drivers."""
_SHARE_OF_RUN = 1 / 8
_FREE_OPERATIONS = 2**21
"""About two milliseconds' work, which any job may spend."""
_OPERATIONS_PER_OUTPUT = 16
_FEWEST_PAIRS, _USUAL_PAIRS, _MOST_PAIRS = 64, 1024, 4096
_SMALLEST_POOL, _POOL_PER_PAIR, _POOL_FLOATS = 512, 4, 2**22
_TRIALS_PER_PAIR = 64
_MOST_UNSCREENED = 32
_SCREENING_GROUPS, _FEWEST_SCREENING_PAIRS = 12, 96
_SPREAD_MISMATCH = 1.15
"""A pool whose standard deviation is off the run's by this factor has missed a rare risk, or overdrawn it."""

Moments = tuple[float | None, float | None]
"""An output's mean and standard deviation."""


def drivers(
    plan: Plan, moments: Mapping[Node, Sequence[Moments]], kept: float, cases: Floats = ONE_CASE
) -> list[dict[Node, list[Driver]]]:
    """For each of the `cases`, the drivers of some outputs. Those that come first are served first.

    `moments` has each output's in the run, by case. `kept` is the share of trials that `given` leaves.
    """
    count = cases.shape[1]
    found: list[dict[Node, list[Driver]]] = [{} for _ in range(count)]
    varied = [node for node, by_case in moments.items() if all(std for _, std in by_case)]
    if not varied or plan.design.samples < _FEWEST_TRIALS:
        return found
    factors = Factors.of(plan.lowered, varied)
    links = accumulate(factors.masks[node].bit_count() * count for node in varied)
    outputs = [node for node, reached in zip(varied, links, strict=True) if reached <= _MOST_LINKS] or varied[:1]
    with np.errstate(all="ignore"):
        inputs = Inputs.of(plan, factors, outputs, count)
        for row, listed in _Ranking(plan, inputs, {node: moments[node] for node in outputs}, cases).run(kept).items():
            found[row % count][outputs[row // count]] = listed
    return found


class _Ranking:
    """One search for drivers. Outputs are numbered in the order of `moments`, with each case as another output."""

    def __init__(self, plan: Plan, inputs: Inputs, moments: dict[Node, Sequence[Moments]], cases: Floats) -> None:
        self._plan, self._inputs, self._cases = plan, inputs, cases
        self._means, self._stds = np.array(list(moments.values()), float).reshape(-1, 2).T
        outputs, samples, count = list(moments), plan.design.samples, cases.shape[1]
        self._probe = Probe(plan, outputs, inputs.coordinates, cases=cases)
        self._rng = np.random.default_rng(plan.design.key("#drivers"))
        # Where a tail is known to be this heavy, the variance is mostly its one largest trial.
        self._by_rank = np.array([plan.lowered.traits[node].moments <= 2 for node in outputs]).repeat(count)
        self._cost = count * (operations(outputs) + _OPERATIONS_PER_OUTPUT * len(outputs))
        self._evaluations = int(min(max(samples * _SHARE_OF_RUN, _FREE_OPERATIONS / self._cost), 4 * samples))
        self._most_pairs = min(max(samples // _TRIALS_PER_PAIR, _USUAL_PAIRS), _MOST_PAIRS)
        self._most_pairs = min(self._most_pairs, _POOL_FLOATS // (_POOL_PER_PAIR * len(inputs.coordinates)))

    def run(self, kept: float) -> dict[int, list[Driver]]:
        inputs, pool = self._inputs, self._pool(kept)
        if pool.values.shape[1] < _FEWEST_TRIALS:
            return {}
        wanted = self._candidates(pool)
        passes = packed(wanted, inputs.behind)
        # A pass with a derived input evaluates both ends of each pair once more, to order that input's draws.
        each = sum(3 if inputs.is_derived[members].any() else 1 for members in passes)
        count = max(min(self._evaluations // each, self._most_pairs), _FEWEST_PAIRS)
        pairs = Pairs(pool, self._probe, self._by_rank, count, self._rng)
        means = np.where(np.isfinite(self._means), self._means, pool.values.mean(axis=1))
        found = Effects(self._plan, inputs, pairs, wanted, means, self._cases).measured(passes, self._rng)
        return {row: sorted(each, key=lambda driver: -driver.importance)[:MOST_LISTED] for row, each in found.items()}

    def _pool(self, kept: float) -> Pool:
        """A small pool, or the run's own trials if the small one does not show the variance that they did."""
        plan, coordinates, samples = self._plan, self._inputs.coordinates, self._plan.design.samples
        most = max(_POOL_FLOATS // (len(coordinates) + len(self._means)), _SMALLEST_POOL)
        size = max(min(self._evaluations // 4, _POOL_PER_PAIR * self._most_pairs), _SMALLEST_POOL)
        count = min(int(size / kept), max(size, samples), most)
        pool = Pool.drawn(plan, coordinates, self._probe, count, from_run=False)
        larger = min(samples, most, int(max(2 * samples * _SHARE_OF_RUN, 16 * _FREE_OPERATIONS / self._cost)))
        if larger > count and pool.values.size:
            ratios = spreads(pool.values) / self._stds
            if (np.abs(np.log(ratios[~self._by_rank])) > np.log(_SPREAD_MISMATCH)).any():
                return Pool.drawn(plan, coordinates, self._probe, larger, from_run=True)
        return pool

    def _candidates(self, pool: Pool) -> Flags:
        """By output and input: those whose effects are to be measured."""
        behind = self._inputs.behind
        if behind.sum(axis=1).max() <= _MOST_UNSCREENED:
            return behind.copy()
        count = max(min(self._evaluations // (2 * _SCREENING_GROUPS), self._most_pairs), _FEWEST_SCREENING_PAIRS)
        pairs = Pairs(pool, self._probe, self._by_rank, count, self._rng)
        return screening.candidates(self._inputs, pairs, _SCREENING_GROUPS, MOST_LISTED, self._rng)

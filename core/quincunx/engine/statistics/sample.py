"""The pooled trials of some quantities, from which every estimate is made."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from quincunx.engine.statistics.accumulator import Accumulator
from quincunx.engine.statistics.ranks import Ranks
from quincunx.engine.statistics.sums import CENTRE, COUNT, HIGH, LOW, SCALE, WEIGHT, WEIGHT_SQUARED, recentred
from quincunx.engine.statistics.unseen import Tails
from quincunx.graph.traits import Spread, Trait
from quincunx.numerics.arrays import Flags, Floats

RUNGS = 2.0 ** np.arange(10)
"""The ranks, counted from a tail's end, at which its shape is measured."""
_DEEPEST_RUNG = 0.25
"""As a share of the trials."""
_LONG_TAIL_STDS = 3.5
"""A tail is not examined unless a trial lies this many standard deviations from the mean."""


class Ladder(NamedTuple):
    """One tail of each quantity."""

    side: Floats
    """1 for the upper tail, -1 for the lower."""
    rungs: Floats
    """By quantity and rank in `RUNGS`: that trial's distance from the mean toward the tail, in units of the scale.
    NaN where it was not looked up."""


class Sample:
    """All the trials of some quantities, with their replicates pooled. Every array's first axis is the quantity.

    The figures are of each quantity's first node. A quantity that no trial counts for has meaningless ones, so use
    a sample with NumPy's warnings off, and look at `count`.
    """

    def __init__(
        self, accumulator: Accumulator, traits: Sequence[Trait], independent: bool, tails: Sequence[Tails | None] = ()
    ) -> None:
        """`traits` has what the graph tells of each quantity, and `tails` what a probe of its tails does.

        `independent` says that the sampler is `random`.
        """
        self.tails = {k: each for k, each in enumerate(tails) if each}
        self.accumulator, self.layout, self.traits = accumulator, accumulator.layout, traits
        self.independent = independent and not self.layout.weighted
        """Whether the trials are plain random draws, to which textbook formulas apply."""
        self.frames, self.sums = recentred(accumulator.frames, accumulator.sums)
        """By quantity and node, one frame for all replicates; and in it, the sums by column and replicate."""
        self.replicates: int = self.sums.shape[-1]
        self.weights = self.sums[:, 0, WEIGHT]
        """By quantity and replicate."""
        totals = self.sums[:, 0].sum(axis=-1).T
        self.count, self.total = totals[COUNT], totals[WEIGHT]
        self.effective = np.where(totals[WEIGHT_SQUARED] > 0, self.total / totals[WEIGHT_SQUARED] * self.total, 0.0)
        """Kish's effective sample size."""
        self.centre, self.scale, self.low, self.high = (self.frames[:, 0, each] for each in (CENTRE, SCALE, LOW, HIGH))
        m1, m2, m3, m4 = totals[WEIGHT + 1 :] / np.where(self.total > 0, self.total, 1)
        self.shift = m1
        """The mean's distance from the centre. This and the central moments `m2` to `m4` are in units of the scale."""
        self.m2 = np.maximum(m2 - m1 * m1, 0.0)
        self.m3 = m3 - m1 * (3 * m2 - 2 * m1 * m1)
        self.m4 = m4 - m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1))
        self.mean = np.minimum(np.maximum(self.centre + m1 * self.scale, self.low), self.high)
        self.std = np.where(self.low < self.high, np.sqrt(self.m2) * self.scale, 0.0)
        self.farthest = np.maximum(self.high - self.mean, self.mean - self.low)
        """The distance from the mean to the most extreme trial."""

    def __len__(self) -> int:
        return len(self.traits)

    def trait(self, name: str) -> np.ndarray:
        """One field of each quantity's `Trait`."""
        return self._traits[name]

    @cached_property
    def _traits(self) -> dict[str, np.ndarray]:
        distinct, counts = zip(*((trait, len(list(run))) for trait, run in groupby(self.traits)), strict=True)
        fields = zip(Trait._fields, zip(*distinct, strict=True), strict=True)
        return {name: np.array(field).repeat(counts) for name, field in fields}

    @cached_property
    def fixed(self) -> Flags:
        """Whether each quantity is a constant of the model."""
        return self.trait("spread") == Spread.FIXED

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks(self.accumulator.runs, self.total, self.layout.weighted)

    def ladder(self, upper: Flags) -> Ladder | None:
        """The upper or the lower tail of each quantity that may have a long one. None if none may."""
        reach = np.where(upper, self.high - self.mean, self.mean - self.low)
        if not (suspect := ~self.trait("gaussian") & (reach > _LONG_TAIL_STDS * self.std)).any():
            return None
        n, side = self.effective[:, None], np.where(upper, 1.0, -1.0)
        shares = np.where(suspect[:, None] & (_DEEPEST_RUNG * n >= RUNGS), (RUNGS - 0.5) / n, np.nan)
        values = self.ranks.values_at(np.where(upper[:, None], 1 - shares, shares))
        return Ladder(side, (values - self.mean[:, None]) * (side / self.scale)[:, None])

    @cached_property
    def longer_tail(self) -> Ladder | None:
        return self.ladder(self.high - self.mean >= self.mean - self.low)

    def power(self, k: int) -> Floats:
        """By quantity and replicate: the weighted sum of the k-th power of (value - centre) / scale."""
        return self.sums[:, 0, WEIGHT + k]

    def deviations(self, sums: Floats, ratio: Floats) -> Floats:
        """How far each replicate pulls an estimate `ratio`, which is the total of `sums` over the total weight."""
        return (sums - ratio[:, None] * self.weights) * (self.replicates / self.total)[:, None]

    @cached_property
    def shape(self) -> tuple[Floats, Floats]:
        """Skewness and excess kurtosis. They are NaN where they are undefined or would overflow."""
        m2 = np.where((self.std > 0) & np.isfinite(self.m4) & (self.m2 >= 1e-150), self.m2, np.nan)
        return self.m3 / (m2 * np.sqrt(m2)), self.m4 / (m2 * m2) - 3

    @property
    def hits(self) -> Floats:
        """For unweighted quantities that are true or false: the trials in which each is true."""
        return np.where(self.count > 0, np.rint(self.mean * self.total), 0.0)

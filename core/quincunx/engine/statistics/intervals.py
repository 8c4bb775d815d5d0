"""95% intervals from the scatter of independent replicates."""

import math
from collections.abc import Callable
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
from scipy import special

from quincunx.numerics.arrays import Flags, Floats
from quincunx.numerics.jit import kernel
from quincunx.schemas.base import Estimate

Z = 1.959963984540054
"""The 97.5% point of the normal distribution."""
FEW = 30
"""Fewer events than this are too few for a normal approximation."""
FEWEST_WEIGHTED = 100
"""Weighted trials that are worth fewer effective samples than this give no answer."""
NO_HITS = 3.7
"""An event that no trial met may still be expected in this many: -log(0.025)."""
_MOST_STRETCH = 0.3
"""Hall's transformation folds over for a large skew, so the skew's effect is capped here."""
_LONG_TAIL_STDS, _MOST_MISSING_TRIALS, _MOST_TAIL_ERRORS = 5.0, 3.5, 5.0
"""A tail is long if it outreaches the other by so many standard deviations. Room is then left for up to so many more
of its extreme trials, and at most so many standard errors. These hold coverage for lognormal, Pareto and rare
losses."""


class Finding(NamedTuple):
    """An estimate with its interval, and with what is needed to combine it with others from the same trials."""

    value: float | None
    se: float | None = None
    ci: tuple[float, float] | None = None
    deviations: Floats = np.empty(0)
    """How far each replicate pulls the estimate. They sum to 0, and the standard error of their mean is `se`."""
    floor: float = 0.0
    """A half-width that the error may reach without the replicates showing it."""
    caveat: tuple[str, str] | None = None
    """A warning's code, and the rest of a sentence that starts with the estimate's name."""
    correction: float = 0.0
    """How far an estimate of rare outcomes moved the value from that of the trials alone."""
    tail: float = 0.0
    """The room, signed, that the interval leaves for a long tail's unseen values."""

    def without_interval(self, code: str, reason: str) -> "Finding":
        """The same value, with a warning in place of its interval."""
        return self._replace(se=None, ci=None, caveat=(code, reason))

    def mapped(self, rising: Callable[[float], float], slope: float) -> "Finding":
        """The finding for a rising function of this quantity, which has that slope at the estimate."""
        return Finding(
            None if self.value is None else rising(self.value),
            None if self.se is None else self.se * slope,
            self.ci and (rising(self.ci[0]), rising(self.ci[1])),
            self.deviations * slope if math.isfinite(slope) else self.deviations,
            self.floor * slope,
            self.caveat,
            tail=self.tail * slope,
        )

    def fields(self) -> dict:
        """As the fields of an `Estimate`, with null for anything that overflowed."""
        value, se, ci = self.value, self.se, self.ci
        return {
            "value": value if value is not None and math.isfinite(value) else None,
            "se": se if se is not None and math.isfinite(se) else None,
            "ci": ci if ci and math.isfinite(ci[0] - ci[1]) else None,
        }

    def estimate(self) -> Estimate:
        return Estimate(**self.fields())


def exactly(value: float) -> Finding:
    """A value that has no sampling error."""
    return Finding(value, 0.0, (value, value))


@cache
def student(df: float) -> float:
    """A little beyond the 97.5% point, because replicates are never quite normal and 95% must stay a floor."""
    return float(special.stdtrit(df, 0.98))


class Findings(NamedTuple):
    """The fields of many `Finding`s, as arrays whose first axis is the estimate."""

    value: Floats
    se: Floats
    low: Floats
    high: Floats
    deviations: Floats
    floor: Floats
    tail: Floats

    @classmethod
    def of_replicates(cls, value: Floats, deviations: Floats, floor: Floats) -> "Findings":
        """Student's intervals, stretched on the skewed side, and widened to take in the `floor`."""
        se, below, above = _half_widths(np.ascontiguousarray(deviations), student(deviations.shape[1] - 1))
        low, high = value - np.hypot(below, floor), value + np.hypot(above, floor)
        return cls(value, np.where(se == 0, floor / Z, se), low, high, deviations, floor, np.zeros(len(value)))

    def with_tail(self, farthest: Floats, std: Floats, trials: Floats, room: Floats) -> "Findings":
        """Widen means' intervals toward a long tail, in which one extreme is `farthest` (signed) beyond the other.

        A run that happens to lack the tail's largest values has both a low mean and a small scatter, so room is left
        for a few more such trials. A very long tail gets further `room`, signed, for values beyond those.
        """
        more = np.clip((np.abs(farthest) / std - _LONG_TAIL_STDS) / 2, 0, _MOST_MISSING_TRIALS)
        width = np.hypot(Z * self.se, np.minimum(more * np.abs(farthest) / trials, _MOST_TAIL_ERRORS * self.se))
        reach = self.value + np.where((std > 0) & (more > 0), np.copysign(width, farthest), 0.0)
        low, high = np.minimum(self.low, reach), np.maximum(self.high, reach)
        low = np.where(room < 0, self.value - np.hypot(self.value - low, room), low)
        high = np.where(room > 0, self.value + np.hypot(high - self.value, room), high)
        return self._replace(low=low, high=high, tail=room)

    def mapped(self, rising: Callable[[Floats], Floats], slope: Floats) -> "Findings":
        """As `Finding.mapped`."""
        deviations = self.deviations * np.where(np.isfinite(slope), slope, 1.0)[:, None]
        return Findings(
            rising(self.value),
            self.se * slope,
            rising(self.low),
            rising(self.high),
            deviations,
            self.floor * slope,
            self.tail * slope,
        )

    def where(self, chosen: Flags, others: "Findings") -> "Findings":
        """These findings where `chosen`, and the others elsewhere."""
        return Findings(*(np.where(chosen, own.T, other.T).T for own, other in zip(self, others, strict=True)))

    def each(self) -> list[Finding]:
        value, se, low, high = (column.tolist() for column in self[:4])
        ci, tail = zip(low, high, strict=True), np.where(np.abs(self.tail) > 0, self.tail, 0.0).tolist()
        found = list(map(Finding, value, se, ci, self.deviations, self.floor.tolist(), repeat(None), repeat(0.0), tail))
        if self.deviations.shape[1] < 2:
            for k in np.flatnonzero(np.isnan(self.se)).tolist():
                found[k] = _of_one_trial(value[k])
        return found


def _of_one_trial(value: float) -> Finding:
    return Finding(value).without_interval("too_few_samples", "has no interval: one trial shows no scatter.")


@kernel()
def _half_widths(deviations: Floats, t: float) -> Floats:
    """For each row of replicates: the standard error of its mean, and the interval's reach below and above.

    This is Student's interval, with the long side stretched by Hall's (1992) cubic transformation.
    """
    found, count = np.full((3, len(deviations)), np.nan), deviations.shape[1]
    for k in range(len(deviations) if count > 1 else 0):
        largest, squares, cubes = 0.0, 0.0, 0.0
        for r in range(count):
            largest = max(largest, abs(deviations[k, r]))
        for r in range(count):
            scaled = deviations[k, r] / (largest or 1.0)
            squares, cubes = squares + scaled * scaled, cubes + scaled * scaled * scaled
        se, skew = largest * math.sqrt(squares / (count * (count - 1))), cubes / squares**1.5 if squares else 0.0
        a = min(abs(skew) / 3, _MOST_STRETCH / t)
        stretched = (1 - np.cbrt(1 - 3 * a * (t + a / 2))) / a if a > 1e-6 else t
        found[0, k], found[1, k], found[2, k] = (
            se,
            (t if skew > 0 else stretched) * se,
            (stretched if skew > 0 else t) * se,
        )
    return found


def standard_errors(deviations: Floats) -> Floats:
    """Of the mean of each row of replicates."""
    return _half_widths(np.ascontiguousarray(deviations), Z)[0]


def half_widths(deviations: Floats) -> tuple[float, float, float]:
    """The standard error of one row of replicates' mean, and its interval's reach below and above."""
    (se,), (below,), (above,) = _half_widths(np.array([deviations], float), student(len(deviations) - 1)).tolist()
    return se, below, above


def from_replicates(value: float, deviations: Floats, floor: float = 0.0) -> Finding:
    """One finding, as `Findings.of_replicates` makes many."""
    if len(deviations) < 2:
        return _of_one_trial(value)
    se, below, above = half_widths(deviations)
    ci = value - math.hypot(below, floor), value + math.hypot(above, floor)
    return Finding(value, se or floor / Z, ci, deviations, floor)


def binomial(share: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Clopper-Pearson intervals."""
    hits, misses = share * trials, (1 - share) * trials
    low = np.where(hits > 0, special.betaincinv(hits, misses + 1, 0.025), 0.0)
    return low, np.where(misses > 0, special.betaincinv(hits + 1, misses, 0.975), 1.0)


def on_a_lattice(se: Floats, step: Floats, t: float) -> Floats:
    """The half-width for a count of steps, as in a score interval.

    QMC replicates can all count the same and all be a fraction of a step off, so a scatter of 0 proves little.
    """
    return t * t * step / 2 + t * np.sqrt(se * se + (t * step / 2) ** 2)


def difference(first: Finding, second: Finding) -> Finding:
    """`first` minus `second`, from the same random numbers."""
    if first.value is None or second.value is None:
        return Finding(None)
    value = first.value - second.value
    if first.ci is None or second.ci is None:
        return Finding(value)
    if not first.deviations.size and not second.deviations.size:
        reach = first.floor + second.floor
        return Finding(value, reach / Z, (value - reach, value + reach), floor=reach)
    paired = (first.deviations if first.deviations.size else 0) - (second.deviations if second.deviations.size else 0)
    found = from_replicates(value, np.asarray(paired), math.hypot(first.floor, second.floor))
    rooms = [each.tail * _share(found.deviations, each.deviations) for each in (first, second) if each.tail]
    if not rooms or found.ci is None:
        return found
    below, above = min(*rooms, 0.0), max(*rooms, 0.0)
    ci = value - math.hypot(value - found.ci[0], below), value + math.hypot(found.ci[1] - value, above)
    return found._replace(ci=ci, tail=below + above)


def _share(paired: Floats, own: Floats) -> float:
    """How much of one side's error is left in a difference: the slope of the one's deviations on the other's."""
    largest = np.abs(own).max(initial=0)
    return (
        float((paired / largest) @ (own / largest) / ((own / largest) ** 2).sum()) if largest and paired.size else 0.0
    )

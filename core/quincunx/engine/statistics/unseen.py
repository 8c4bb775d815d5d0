"""What `engine.tails` learnt of one quantity's tails, and how that changes the quantity's estimates."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quincunx.engine.statistics.intervals import Finding, Z, from_replicates
from quincunx.graph.nodes import Node
from quincunx.graph.traits import Trait
from quincunx.numerics.arrays import Floats

UNSEEN_RISK = "unseen_risk"
"""The code of the warning."""
_WORTH_WIDENING, _WORTH_A_WARNING = 0.2, 0.5
"""The least effects of a risk for each, as shares of the half-width that the trials alone give."""
_ADVICE = "To estimate it well, set `rare_events` or raise `samples`."
_RAREST_REACHED = 1e-14
"""The probe can reach an outcome of a single draw down to this chance."""


class Observed(NamedTuple):
    """What a run's trials showed of one quantity. Its nodes are those that were run, with conditions applied."""

    node: Node
    weight: Node | None
    low: float
    high: float
    mean: float
    std: float
    effective: float
    """The effective sample size."""
    total_weight: float
    trait: Trait
    case: int = 0
    """In a plan with parameters: the place of their values."""


class Risk(NamedTuple):
    """Outcomes far beyond all the trials, on one side."""

    side: int
    """1 above the trials, -1 below."""
    effect: float
    """About how much they move the mean."""
    reach: float
    """The most that they may move it."""
    size: float
    """How far from the mean they lie, on an average weighted by their effect."""
    description: str


class Correction(NamedTuple):
    """What to add to the mean in order to replace the trials' own excess beyond a fence by a careful estimate."""

    side: int
    fence: float
    shift: float
    deviations: Floats


@dataclass(frozen=True)
class Tails:
    """Each method takes a finding from the trials alone, and gives the one to report."""

    observed: Observed
    risks: tuple[Risk, ...] = ()
    corrections: tuple[Correction, ...] = ()
    seldom_met: tuple[Risk, ...] = ()
    """Risks that a handful of trials met. Their scatter then gives a wide interval, which needs only explaining."""

    def mean(self, found: Finding) -> Finding:
        return self._revised(found, 1.0, self.risks, self.corrections, self.seldom_met)

    def cvar(self, found: Finding, share: float, threshold: float) -> Finding:
        """For the mean of the top `share` of the values, which lie above `threshold`."""
        risks = tuple(risk for risk in self.risks if risk.side > 0)
        usable = tuple(each for each in self.corrections if each.side > 0 and each.fence >= threshold)
        return self._revised(found, 1 / share, risks, usable, tuple(risk for risk in self.seldom_met if risk.side > 0))

    def spread(self, found: Finding, power: int) -> Finding:
        """For the standard deviation (`power` 1) or the variance (`power` 2)."""
        if not self.risks or found.ci is None or found.value is None:
            return found
        unseen = math.hypot(*(math.sqrt(risk.reach) * math.sqrt(risk.size) for risk in self.risks))
        high = math.hypot(found.ci[1], unseen) if power == 1 else found.ci[1] + unseen * unseen
        if (grown := high - found.ci[1]) < found.ci[1] - found.value:
            return found
        largest = max(self.risks, key=lambda risk: risk.effect * risk.size)
        caveat = UNSEEN_RISK, f"leaves out a risk that no trial met: {largest.description}. Any interval allows for it."
        return found._replace(ci=(found.ci[0], high), floor=found.floor + grown, caveat=caveat)

    def _revised(
        self,
        found: Finding,
        scale: float,
        risks: tuple[Risk, ...],
        corrections: tuple[Correction, ...],
        seldom_met: tuple[Risk, ...],
    ) -> Finding:
        """The corrected finding, unless the widened one agrees with it and is narrower."""
        if found.value is None or (found.caveat and found.caveat[0] == "heavy_tail"):
            return found
        widened = found
        if found.ci is None and self._makes_up_for(found, risks):
            widened = from_replicates(found.value, found.deviations, found.floor if self.observed.std else 0.0)
        widened = _widened(widened, scale, risks)
        if seldom_met and widened.ci and not widened.caveat:
            reason = f"rests on a handful of trials that met a risk: {seldom_met[-1].description}. {_ADVICE}"
            widened = widened._replace(caveat=(UNSEEN_RISK, reason))
        if not corrections:
            return widened
        left = tuple(risk for risk in risks if all(each.side != risk.side for each in corrections))
        corrected = _widened(self._corrected(found, scale, corrections), scale, left)
        agrees = widened.ci and corrected.ci and widened.ci[0] <= corrected.ci[1] and corrected.ci[0] <= widened.ci[1]
        return widened if agrees and _width(widened) < _width(corrected) else corrected

    def _makes_up_for(self, found: Finding, risks: tuple[Risk, ...]) -> bool:
        """Whether the probe removes the reason for which an interval was withheld.

        That is either that the trials never varied, or that the graph shows an outcome which they could have missed.
        """
        trait = self.observed.trait
        harmless = self.observed.low < self.observed.high and trait.light and trait.rarest >= _RAREST_REACHED
        return bool(found.deviations.size and trait.moments >= 2 and (risks or harmless))

    def _corrected(self, found: Finding, scale: float, corrections: tuple[Correction, ...]) -> Finding:
        assert found.value is not None
        fences, low, high = {each.side: each.fence for each in corrections}, self.observed.low, self.observed.high
        # The floor allows for a few trials more or fewer at the extremes, and these now end at the fences.
        kept = (min(fences.get(1, high), high) - max(fences.get(-1, low), low)) / (high - low or 1)
        shift = scale * sum(each.shift for each in corrections)
        own = found.deviations if found.deviations.size else 0.0
        deviations = own + scale * np.sum([each.deviations for each in corrections], axis=0)
        return from_replicates(found.value + shift, deviations, found.floor * kept)._replace(correction=shift)


def rests_on_rare_outcomes(found: Finding) -> bool:
    """Whether the probe corrected a finding, or warned of it."""
    return bool(found.correction or (found.caveat and found.caveat[0] == UNSEEN_RISK))


def _width(found: Finding) -> float:
    return found.ci[1] - found.ci[0] if found.ci else math.inf


def _widened(found: Finding, scale: float, risks: tuple[Risk, ...]) -> Finding:
    """The value stays that of the trials. The floor grows, so that differences allow for the risks too."""
    risks = tuple(risk for risk in risks if scale * risk.effect > _WORTH_WIDENING * _width(found) / 2)
    if not risks or found.ci is None:
        return found
    below, above = (scale * sum(risk.reach for risk in risks if risk.side == side) for side in (-1, 1))
    caveat, largest = found.caveat, max(risks, key=lambda risk: risk.effect)
    if scale * largest.effect > _WORTH_A_WARNING * _width(found) / 2:
        reason = (
            f"leaves out a risk that no trial met: {largest.description}. That would move it by roughly "
            f"{largest.side * scale * largest.effect:+.2g}, which the interval allows for. {_ADVICE}"
        )
        caveat = (UNSEEN_RISK, reason)
    return found._replace(
        se=math.hypot(found.se or 0.0, max(below, above) / Z),
        ci=(found.ci[0] - below, found.ci[1] + above),
        floor=found.floor + max(below, above),
        caveat=caveat,
    )

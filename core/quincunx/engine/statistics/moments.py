"""Means, probabilities, variances and correlations, with their intervals. Each function gives one for each quantity."""

import numpy as np

from quincunx.engine.statistics import intervals
from quincunx.engine.statistics.intervals import FEW, NO_HITS, Finding, Findings, Z, exactly
from quincunx.engine.statistics.reliability import checked
from quincunx.engine.statistics.sample import Sample
from quincunx.engine.statistics.sums import CENTRE, HIGH, LOW, SCALE, WEIGHT
from quincunx.engine.statistics.tail_shape import TailShape, tail_shape
from quincunx.numerics.arrays import Floats

_ROUNDING = 1e-10
"""As a share of the standard deviation: the error of the samplers' tables and of adding up."""
_HIDDEN_STEPS = 2.5
"""Where values jump, QMC replicates can all count a step alike and together be about so many trials off."""
_SQUARED_MEAN_ERRORS = 5
"""The mean's own error lowers the variance by its square, which is below this many squared standard errors."""


def mean(sample: Sample) -> list[Finding]:
    """The mean, which for something true or false is a probability."""
    deviations = sample.deviations(sample.power(1), sample.shift) * sample.scale[:, None]
    truth = sample.trait("truth")
    if truth.all():
        findings = _probability(sample, deviations).each()
    else:
        tail = tail_shape(sample, sample.longer_tail, 1)
        room = tail.room * sample.scale
        found = spread_out(sample, sample.mean, deviations, sample.std, sample.low, sample.high, room)
        found = _probability(sample, deviations).where(truth, found) if truth.any() else found
        findings = checked(sample, found.each(), 1, tail, ~truth)
    for k, tails in sample.tails.items():
        findings[k] = tails.mean(findings[k])
    return with_constants(sample, findings, sample.low)


def with_constants(sample: Sample, findings: list[Finding], values: Floats) -> list[Finding]:
    """The findings, with these exact values in their place for quantities that are constants of the model."""
    rows = zip(findings, sample.fixed.tolist(), values.tolist(), strict=True)
    return [exactly(value) if fixed else found for found, fixed, value in rows]


def spread_out(
    sample: Sample, mean: Floats, deviations: Floats, std: Floats, low: Floats, high: Floats, room: Floats
) -> Findings:
    """The interval of the mean of some function of each quantity, whose extremes were `low` and `high`.

    `room` is for the unseen part of a long tail.
    """
    floor = 2 * np.spacing(np.abs(mean)) + _ROUNDING * std
    if not sample.independent:
        floor += np.where(sample.trait("jumps"), _HIDDEN_STEPS * (high - low) / sample.effective, 0.0)
    return Findings.of_replicates(mean, deviations, floor).with_tail(
        (high - mean) - (mean - low), std, sample.effective, room
    )


def _probability(sample: Sample, deviations: Floats) -> Findings:
    """A score interval on the replicates, or Clopper-Pearson's for few events and for independent trials."""
    share, n = (sample.mean if sample.layout.weighted else sample.hits / sample.total), sample.effective
    found, t = (
        Findings.of_replicates(share, deviations, np.zeros(len(sample))),
        intervals.student(sample.replicates - 1),
    )
    width = intervals.on_a_lattice(found.se, 1 / n, t)
    low, high = np.minimum(found.low, share - width).clip(min=0), np.maximum(found.high, share + width).clip(max=1)
    scored = Findings(share, np.where(found.se != 0, found.se, width / Z), low, high, deviations, t * t / n, found.tail)
    counted = (np.minimum(share, 1 - share) * n < FEW) | sample.independent | (sample.replicates < 2)
    if not counted.any():
        return scored
    se = np.sqrt(share * (1 - share) / n)
    if sample.layout.weighted:  # Uneven weights may make the trials worth fewer than their effective number.
        n, se = np.where(found.se > se, n * (se / found.se) ** 2, n), np.where(found.se > se, found.se, se)
    low, high = np.zeros((2, len(sample)))
    low[counted], high[counted] = intervals.binomial(share[counted], n[counted])
    return Findings(
        share, np.where(se > 0, se, (high - low) / Z), low, high, deviations, NO_HITS / n, found.tail
    ).where(counted, scored)


def _scaled_variance(sample: Sample, tail: TailShape) -> Findings:
    """In units of the scale squared, which cannot overflow."""
    first, shift = sample.power(1), sample.shift
    value, zero = np.where(sample.std > 0, sample.m2, 0.0), np.zeros(len(sample))
    deviations = sample.deviations(sample.power(2) - 2 * shift[:, None] * first, sample.m2 - shift * shift)
    spread = np.sqrt(np.maximum(sample.m4 - value * value, 0))
    found = spread_out(sample, value, deviations, spread, zero, (sample.farthest / sample.scale) ** 2, tail.room)
    bias = _SQUARED_MEAN_ERRORS * intervals.standard_errors(sample.deviations(first, shift)) ** 2
    found = found._replace(low=np.maximum(found.low, 0.0), high=found.high + bias)
    if (unmet := _always_alike(sample)).any():
        chance = _probability(sample, deviations)
        reach = (chance.high - chance.low) / sample.scale**2
        found = found._replace(se=reach / Z, low=zero, high=reach).where(unmet, found)
    return found


def _always_alike(sample: Sample) -> np.ndarray:
    """Events that every trial met, or none. The bound on their probability bounds their variance too."""
    return sample.trait("truth") & (sample.std == 0)


def _spread(sample: Sample, power: int) -> list[Finding]:
    """The standard deviation to this `power`."""
    tail, scale = tail_shape(sample, sample.longer_tail, 2), sample.scale
    found = _scaled_variance(sample, tail)
    if power == 2:
        found = found.mapped(lambda x: x * (scale * scale), scale * scale)
    else:
        slope = np.where(sample.std > 0, scale / (2 * np.sqrt(sample.m2)), scale)
        found = found.mapped(lambda x: np.sqrt(x) * scale, slope)
    findings = checked(sample, found.each(), 2, tail, ~_always_alike(sample))
    for k, tails in sample.tails.items():
        findings[k] = tails.spread(findings[k], power)
    return with_constants(sample, findings, np.zeros(len(sample)))


def variance(sample: Sample) -> list[Finding]:
    return _spread(sample, 2)


def std(sample: Sample) -> list[Finding]:
    return _spread(sample, 1)


def checkpoints(sample: Sample) -> tuple[Floats, Floats, Floats]:
    """By quantity and checkpoint: the trials so far, their mean, and its standard error."""
    trials, weights, firsts = sample.accumulator.stages.cumsum(axis=2).transpose(1, 0, 2, 3)
    own, centre, scale = sample.accumulator.frames[:, 0], sample.centre[:, None], sample.scale[:, None]
    ratio = np.where(own[..., LOW] < own[..., HIGH], own[..., SCALE] / scale, 0.0)
    offset = np.where(own[..., SCALE] > 0, (own[..., CENTRE] - centre) / scale, 0.0)
    firsts = firsts * ratio[:, None] + weights * offset[:, None]
    totals, count = weights.sum(axis=-1), sample.replicates
    means = firsts.sum(axis=-1) / totals
    squares = ((firsts - means[..., None] * weights) ** 2).sum(axis=-1)
    return trials.sum(axis=-1), centre + means * scale, np.sqrt(squares * count / (count - 1)) / totals * scale


def _covariances(sample: Sample, k: int) -> Floats:
    """By replicate and two nodes of quantity k: weighted sums of products of distances from the overall means."""
    own, weights, frames = sample.accumulator.frames[k], sample.weights[k, :, None], sample.frames[k]
    means = sample.sums[k, :, WEIGHT + 1].sum(axis=-1) / sample.total[k]
    ratio = own[..., SCALE].T / frames[:, SCALE]
    shift = np.where(weights > 0, (own[..., CENTRE].T - frames[:, CENTRE]) / frames[:, SCALE] - means, 0.0)
    firsts = sample.accumulator.sums[k, :, :, WEIGHT + 1].T
    mixed = (firsts * ratio + shift * weights / 2)[:, :, None] * shift[:, None, :]
    return sample.accumulator.products[k] * ratio[:, :, None] * ratio[:, None, :] + mixed + mixed.transpose(0, 2, 1)


def _pearson(sample: Sample, k: int, covariances: Floats) -> Floats:
    pooled, varies = covariances.sum(axis=0), sample.frames[k, :, LOW] < sample.frames[k, :, HIGH]
    lengths = np.sqrt(np.where(varies, np.diag(pooled), np.nan))
    return np.clip(pooled / np.outer(lengths, lengths), -1, 1)


def correlation_matrices(sample: Sample) -> list[Floats]:
    """The Pearson matrix of each quantity's nodes, with NaN for a node that never varied."""
    return [_pearson(sample, k, _covariances(sample, k)) for k in range(len(sample))]


def correlation(sample: Sample) -> list[Finding]:
    """The Pearson correlation of each quantity's two nodes, with an interval by the delta method."""
    return [_correlation(sample, k) for k in range(len(sample))]


def _correlation(sample: Sample, k: int) -> Finding:
    covariances, trait = _covariances(sample, k), sample.traits[k]
    if np.isnan(r := float(_pearson(sample, k, covariances)[0, 1])):
        return Finding(None, caveat=("no_variation", "is undefined, because one of its values never varied."))
    (xx, xy), (_, yy) = covariances.transpose(1, 2, 0)
    pulls = xy / np.sqrt(xx.sum() * yy.sum()) - r / 2 * (xx / xx.sum() + yy / yy.sum())
    found = intervals.from_replicates(r, pulls * len(pulls), 1e-12 + 3 * trait.jumps / float(sample.effective[k]))
    if trait.moments < 3 and not sample.layout.conditional:
        return found.without_interval("heavy_tail", "has no interval: a tail is too heavy for it to settle.")
    return found._replace(ci=found.ci and (max(found.ci[0], -1.0), min(found.ci[1], 1.0)))

"""Estimates the mean excess in some tails, by sequential Monte Carlo (Del Moral, Doucet and Jasra, 2006).

The steered scores start four times as wide as they should be, which makes rare outcomes common. The points that land
beyond a fence become a population of particles. The width then shrinks to 1 in a few steps. At each, the particles are
reweighted, resampled and moved, and the product of the mean weights estimates the mean excess.

At width s, an outcome of probability p has a probability of about p^(1/s²). So a particle is weighted by its excess
to the same power, 1/s², and risks compete throughout by probability times size.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from quincunx.distributions.recipes import standard_normal
from quincunx.engine.sampling.hashing import uniforms
from quincunx.engine.sampling.tables import LookupTable, inverse_table, look_up
from quincunx.engine.tails.excess import Excess
from quincunx.numerics.arrays import Flags, Floats
from quincunx.numerics.jit import kernel

_WIDEST = 4.0
_LONGEST_STEP, _SHORTEST_STEP = 1 / 8, 1 / 32
"""As shares of the path."""
_EVEN = 0.15
"""A step is halved if it leaves the particles worth less than this share of their number."""
_FEW_SCORES = 10
"""With more steered scores than this, the ratio of two widths' densities is too uneven to serve as a weight."""
_STARTS_PER_PARTICLE = 3
_WITNESSES, _FAR_BEYOND = 4, 10
"""The leaning path is followed too if so many of its points lie so many times as far out as any of the other's."""
_FIRST_MOVE, _LONGEST_MOVE, _ACCEPTED = 0.7, 4.0, 0.45
"""A move's length, in the particles' own spread, is tuned until this share of the moves is accepted."""
_LEAST_SPREAD, _SPREAD_STRIDE = 0.25, 8
"""The spread is read from every eighth particle. It has a floor, so that copies of one particle still part."""
_LEAST_OVERLAP = 0.25
_NEGLIGIBLE = 0.2
"""A search stops once the mean excess is sure to be below so many units."""


class Level(NamedTuple):
    """A law for the steered scores, on a path from the widest (`place` 0) to the standard normal (`place` 1)."""

    place: float
    leaning: bool
    """Whether the path also shifts each score toward the tail that it leans to.

    That finds outcomes which need so many events at once that no width alone makes them common.
    """

    @property
    def width(self) -> float:
        return _WIDEST / (1 + (_WIDEST - 1) * self.place)

    @property
    def shift(self) -> float:
        return self.width * (1 - self.place) * self.leaning

    @property
    def power(self) -> float:
        return self.width**-2


@dataclass(frozen=True)
class Found:
    """Weighted points in some tails."""

    scores: Floats
    """By draw and point."""
    excesses: Floats
    """By tail and point."""
    weights: Floats
    """The probability that each point stands for."""

    @cached_property
    def means(self) -> Floats:
        """The mean excess in each tail."""
        return self.excesses @ self.weights

    @cached_property
    def effective(self) -> Floats:
        """For each tail, how many equal points its mean is worth (Kish's effective sample size)."""
        shares = self.excesses * self.weights / np.where(self.means > 0, self.means, 1)[:, None]
        return (self.means > 0) / np.maximum((shares * shares).sum(axis=1), 1 / max(len(self.weights), 1))


def search(excess: Excess, units: Floats, size: int, moves: int, rng: Generator) -> tuple[Found | None, Flags]:
    """The points that `size` particles end at, if they find anything; and which tails any starting point reached.

    Each particle tries so many `moves` at each step. They follow the sum of the excesses, each in its own one of the
    `units`, so an infinite unit leaves a tail out.
    """
    size = min(size, excess.at.most_points // _STARTS_PER_PARTICLE)
    plain = _Population(excess, units, Level(0, leaning=False), _STARTS_PER_PARTICLE * size, rng)
    leaning = _Population(excess, units, Level(0, leaning=True), size, rng)
    reached = plain.starts.max(axis=1) + leaning.starts.max(axis=1) > 0
    if not reached.any():
        return None, reached
    far, further = (np.partition(each.starts[reached], -_WITNESSES)[:, -_WITNESSES] for each in (plain, leaning))
    populations = [plain, leaning] if (further > _FAR_BEYOND * (far + excess.spans[reached] / 2)).any() else [plain]
    ends = [found for population in populations if (found := population.descend(size, moves))]
    return max(ends, key=lambda found: found.means @ (1 / units), default=None), reached


class _Population:
    """Particles, each kept as standard normal noise from which the level makes its scores."""

    def __init__(self, excess: Excess, units: Floats, level: Level, size: int, rng: Generator) -> None:
        self._excess, self._per_unit, self._level, self._rng = excess, 1 / units, level, rng
        self._move, self._step = _FIRST_MOVE, _LONGEST_STEP
        self._holds_scores = excess.at.steered <= _FEW_SCORES and not level.leaning
        self._noise = self._normals(size)
        self.starts = excess(self._scores(self._noise, level))
        """The excesses at the starting points."""
        self._heights = self._per_unit @ self.starts
        """Each particle's sum of excesses, in their units."""

    def descend(self, size: int, moves: int) -> Found | None:
        """None if the particles die out, or show that the mean excess is negligible."""
        weights, mass, previous = self._heights**self._level.power, 1.0, None
        while True:
            mass *= float(weights.sum()) / len(weights)
            if not mass * self._heights.max() ** (1 - self._level.power) > _NEGLIGIBLE:
                return None
            self._noise, self._heights = _resampled(self._noise, self._heights, weights, size, self._rng.random())
            for _ in range(moves):
                self._wander()
            if previous and moves > 1 and not self._holds_scores:
                # The last step could only lose particles. Those that have since wandered to where none could have
                # come from show by how much the tail also grew.
                mass /= max(np.count_nonzero(self._heights_at(self._noise, previous)) / size, _LEAST_OVERLAP)
            if self._level.place == 1:
                return Found(self._noise, self._excess(self._noise), mass / size / self._heights)
            previous, weights = self._level, self._advance()

    def _advance(self) -> Floats:
        """Go as far along the path as leaves the particles' weights fairly even, and give the weights."""
        old, steered = self._level, self._noise[: self._excess.at.steered]
        while True:
            new = old._replace(place=min(old.place + self._step, 1))
            ratio = old.width / new.width
            if self._holds_scores:  # No particle leaves the tail, and its weight is the ratio of two densities.
                squares, heights = np.einsum("ij,ij->j", steered, steered), self._heights
                weights = np.exp(squares * ((1 - ratio**2) / 2)) * ratio ** len(steered)
                weights *= heights ** (new.power - old.power)
            else:  # The noise is held, so the scores shrink, and idle ones add nothing to the weights' scatter.
                heights = self._heights_at(self._noise, new)
                weights = heights**new.power / self._heights**old.power
            if self._step <= _SHORTEST_STEP or weights.sum() ** 2 > _EVEN * len(weights) * (weights @ weights):
                break
            self._step /= 2
        if self._holds_scores:
            steered *= ratio
        self._level, self._heights = new, heights
        return weights

    def _normals(self, size: int) -> Floats:
        """Through the engine's own hash and table, which are quicker than NumPy's generator of normals."""
        table, normals = _normal_table(), np.empty((len(self._excess.at.draws), size))
        look_up(table.kind, table.data, uniforms(self._rng.integers(2**63), normals.size), normals.ravel())
        return normals

    def _scores(self, noise: Floats, level: Level) -> Floats:
        return _scores(noise, self._excess.at.leanings, level.width, level.shift)

    def _heights_at(self, noise: Floats, level: Level) -> Floats:
        return self._per_unit @ self._excess(self._scores(noise, level))

    def _wander(self) -> None:
        """One move of each particle, with its length tuned as it goes (Papaioannou and others, 2015)."""
        size, level = len(self._heights), self._level
        tried = _nudged(self._noise, self._normals(size), self._move)
        heights = self._heights_at(tried, level)
        accepted = _accept(self._noise, self._heights, tried, heights, self._rng.random(size), level.power)
        self._move = min(self._move * (accepted + 0.2) / (_ACCEPTED + 0.2), _LONGEST_MOVE)


@cache
def _normal_table() -> LookupTable:
    return inverse_table(standard_normal(), np.inf)


@kernel()
def _scores(noise: Floats, leanings: Floats, width: float, shift: float) -> Floats:
    scores = np.empty_like(noise)
    for row in range(len(noise)):
        scale, centre = (width, shift * leanings[row]) if row < len(leanings) else (1.0, 0.0)
        for j in range(noise.shape[1]):
            scores[row, j] = noise[row, j] * scale + centre
    return scores


@kernel()
def _nudged(noise: Floats, normals: Floats, move: float) -> Floats:
    """Mixes new `normals` into each row, by `move` times its spread, so that it stays standard normal if it was."""
    for row in range(len(noise)):
        mixed = min(move * min(max(noise[row, ::_SPREAD_STRIDE].std(), _LEAST_SPREAD), 1.0), 1.0)
        kept = np.sqrt(1 - mixed * mixed)
        for j in range(noise.shape[1]):
            normals[row, j] = kept * noise[row, j] + mixed * normals[row, j]
    return normals


@kernel()
def _accept(noise: Floats, heights: Floats, tried: Floats, tried_heights: Floats, u: Floats, power: float) -> float:
    """Metropolis's rule, in place. Gives the share of the moves that were accepted."""
    accepted = np.empty(len(heights), np.bool_)
    for j in range(len(heights)):
        ratio = tried_heights[j] / heights[j]
        accepted[j] = ratio >= 1 or (ratio > 0 and u[j] < ratio**power)
        heights[j] = tried_heights[j] if accepted[j] else heights[j]
    for row in range(len(noise)):
        for j in range(len(heights)):
            noise[row, j] = tried[row, j] if accepted[j] else noise[row, j]
    return float(accepted.sum() / len(heights))


@kernel()
def _resampled(noise: Floats, heights: Floats, weights: Floats, size: int, u: float) -> tuple[Floats, Floats]:
    """Systematic resampling: each particle is copied in proportion to its weight, to within one copy."""
    cumulative = np.cumsum(weights)
    chosen = np.searchsorted(cumulative, (np.arange(size) + 1 - u) / size * cumulative[-1])
    copies = np.empty((len(noise), size))
    for row in range(len(noise)):
        for j in range(size):
            copies[row, j] = noise[row, chosen[j]]
    return copies, heights[chosen]

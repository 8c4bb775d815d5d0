"""Finds the few inputs that matter among many, by drawing whole groups of them again.

Each pair of trials splits the inputs into groups in its own random way. An input scores the mean effect of the groups
that it fell in, which is its own effect plus a background that all inputs share.
"""

import numpy as np

from quincunx.analysis.drivers.inputs import Inputs
from quincunx.analysis.drivers.pairs import Pairs
from quincunx.numerics.arrays import Flags, Floats, Indices

_TAKEN_OUT = 6
"""So many of the largest effects are removed in turn, since each adds noise to the scores of all other inputs."""


def candidates(inputs: Inputs, pairs: Pairs, groups: int, most: int, rng: np.random.Generator) -> Flags:
    """By output and input: the `most` inputs that seem to matter most to each output."""
    evenly = np.tile(np.arange(len(inputs.names)) % groups, (pairs.count, 1))
    group_of = np.ascontiguousarray(rng.permuted(evenly, axis=1).T)
    by_coordinate = group_of[inputs.owners]
    effects = np.stack([pairs.redraw_each(by_coordinate == group).effects for group in range(groups)], axis=1)
    cells = group_of * pairs.count + np.arange(pairs.count)
    chosen = inputs.behind.copy()
    for output in np.flatnonzero(chosen.sum(axis=1) > most):
        own = np.flatnonzero(chosen[output])
        chosen[output] = False
        chosen[output, own[_largest(effects[output], cells[own], most)]] = True
    return chosen


def _largest(effects: Floats, cells: Indices, most: int) -> Indices:
    """`effects` is by group and pair. `cells` has each input's places in it, once it is flattened."""
    usual, left = np.median(effects, axis=0), effects.ravel()
    scores, found = left[cells].sum(axis=1), []
    for _ in range(_TAKEN_OUT):
        found.append(top := scores.argmax())
        left[cells[top]] = np.minimum(left[cells[top]], usual)
        scores = left[cells].sum(axis=1)
        scores[found] = -np.inf
    return np.concatenate([found, np.argsort(-scores, kind="stable")[: most - len(found)]])

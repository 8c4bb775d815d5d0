"""Order statistics found across sorted replicates are those of all the trials sorted together."""

import numpy as np
import pytest

from quincunx.engine.statistics.ranks import Ranks
from quincunx.engine.statistics.runs import SortedRuns

KINDS = {
    "continuous": lambda rng, shape: rng.lognormal(size=shape),
    "tied": lambda rng, shape: rng.poisson(0.3, shape) * 1.0,
    "unlike replicates": lambda rng, shape: rng.normal(size=shape) + 3 * rng.normal(size=(*shape[:2], 1)),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(10))
def test_values_at_any_levels_equal_numpys(kind, seed):
    rng = np.random.default_rng(seed)
    values, sizes = np.sort(KINDS[kind](rng, (3, 32, 100))), rng.integers(0 if seed % 2 else 99, 101, (3, 32))
    pooled = [
        np.concatenate([run[:size] for run, size in zip(*own, strict=True)]) for own in zip(values, sizes, strict=True)
    ]
    ranks = Ranks([SortedRuns.in_rows(values, sizes)], sizes.sum(axis=1) * 1.0, weighted=False)
    for width in (0.001, 0.03, 1):  # Near each other, levels are found in one window; far apart, by searching.
        levels = (rng.choice([0, rng.random(), 1], (3, 1)) + rng.uniform(-width, width, (3, 5))).clip(0, 1)
        pairs = list(zip(pooled, levels, strict=True))
        assert ranks.values_at(levels).tolist() == [np.quantile(*p, method="inverted_cdf").tolist() for p in pairs]
        np.testing.assert_allclose(ranks.quantiles(levels), [np.quantile(*pair) for pair in pairs], rtol=1e-12)


def test_a_level_of_nan_gives_nan():
    values = np.arange(64.0).reshape(1, 32, 2)
    ranks = Ranks([SortedRuns.in_rows(values, np.full((1, 32), 2))], np.array([64.0]), weighted=False)
    np.testing.assert_array_equal(ranks.values_at([np.nan, 0.5]), [[np.nan, 31]])

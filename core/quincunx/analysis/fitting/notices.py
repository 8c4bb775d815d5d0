"""The warnings on a fit's result."""

from collections.abc import Iterator

import numpy as np
from scipy import stats

from quincunx.analysis.fitting.data.rounding import RoundingGrid, grid_of
from quincunx.analysis.fitting.data.sample import Samples
from quincunx.schemas.base import Notice
from quincunx.schemas.fit import FitResult

LEVEL = 0.05
"""A test rejects a family if its p-value is below this."""
_FEW_VALUES = 20
_HEAP_P_VALUE = 1e-4


def notices(result: FitResult, data: Samples) -> list[Notice]:
    found = [*_on_fits(result), *_on_data(result, data)]
    return [Notice(code=code, message=message) for code, message in found]


def _on_fits(result: FitResult) -> Iterator[tuple[str, str]]:
    fits = result.families
    if not fits:
        yield "nothing_fitted", "No family could be fitted. `skipped` gives the reason for each."
        return
    best = result.ranking[0]
    lowest = {name: min(f.ks.p_value, f.ad.p_value) for name, f in fits.items() if f.ks.p_value and f.ad.p_value}
    passing = [name for name, p_value in lowest.items() if p_value >= LEVEL]
    if lowest and not passing:
        yield (
            "poor_fit",
            f"Every candidate fits badly: KS or AD rejects each at the 5% level, so {best} is only the least bad. "
            "See in the Q-Q plot whether the misfit matters to you, or model the data itself with `empirical`.",
        )
    elif best in lowest and best not in passing:
        yield "best_rejected", f"{best} has the best AIC, but KS or AD rejects it at the 5% level. {passing[0]} passes."
    if len({fit.discrete for fit in fits.values()}) == 2:
        yield (
            "mixed_likelihoods",
            "The values may be counts or rounded measurements, so both discrete and continuous families are ranked "
            "by the probability that they give the whole numbers seen. Choose the kind that suits the quantity.",
        )
    if unsure := [name for name, fit in fits.items() if any(each.ci is None for each in fit.intervals.values())]:
        yield "no_interval", f"The data does not settle 95% intervals for the parameters of {', '.join(unsure)}."
    if untested := [name for name in fits if name not in lowest]:
        is_incomplete = result.data.censored or result.data.is_truncated
        cause = "The data has too few values or classes" if is_incomplete else "Most resamples could not be fitted"
        yield "untested", f"{cause}, so there is no p-value for {', '.join(untested)}."


def _on_data(result: FitResult, data: Samples) -> Iterator[tuple[str, str]]:
    summary, continuous = result.data, any(not fit.discrete for fit in result.families.values())
    if result.n < _FEW_VALUES:
        yield (
            "few_values",
            f"With {result.n} values the tests can reject very little, and the ranking is largely chance.",
        )
    if summary.resolution and continuous:
        rounding = f"steps of {summary.resolution:g}"
        if summary.significant_digits:
            rounding = f"{summary.significant_digits} significant digits"
        yield "rounded_data", f"The values are rounded to {rounding}. The p-values and intervals allow for that."
    if continuous and data.values.size > 1 and (heap := _heap(data, grid_of(summary))) is not None:
        yield (
            "heaped_data",
            f"The value {data.values[0, heap]:.15g} occurs {data.counts[0, heap]:,.0f} times, far more often than its "
            "neighbours. No continuous family does that, and it lowers every p-value.",
        )
    estimates = {"the mean": summary.mean, "the std": summary.std}
    estimates |= {f"P{percent}": value for percent, value in summary.percentiles.items()}
    if not summary.censored and (unknown := [name for name, value in estimates.items() if value.ci is None]):
        yield (
            "no_interval",
            f"The data is too little, or too skewed for its size, for a 95% interval on {', '.join(unknown)}.",
        )


def _heap(data: Samples, grid: RoundingGrid | None) -> int | None:
    """The index of the commonest value that has more ties than rounding explains.

    A smooth density gives a cell about a third of what it and its two neighbours hold. Each common value is tested
    against a generous bound on that share.
    """
    counts = data.counts[0]
    adjacent = np.diff(grid.index(data.values[0])) == 1 if grid else False
    beside = np.append(counts[1:] * adjacent, 0) + np.append(0, counts[:-1] * adjacent)
    common = np.argsort(-counts, kind="stable")[:20]
    surprise = stats.binom.sf(counts[common] - 1, (counts + beside)[common], np.where(beside[common], 0.6, 0.4))
    return next(iter(common[surprise < _HEAP_P_VALUE]), None)

"""Fits one family to incomplete data, and finds its tests and intervals."""

import numpy as np

from quincunx.analysis.fitting.assessment import Assessment, has_discrete_rivals, stream
from quincunx.analysis.fitting.candidate import Candidate, CannotFit
from quincunx.analysis.fitting.data.description import estimate
from quincunx.analysis.fitting.data.rounding import RoundingGrid, find_grid
from quincunx.analysis.fitting.data.sample import IncompleteSample
from quincunx.analysis.fitting.incomplete.goodness import goodness_of_fit
from quincunx.analysis.fitting.incomplete.profile import LikelihoodSurface
from quincunx.analysis.fitting.likelihood import fit, params_at, polish
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Estimate
from quincunx.schemas.fit import FitRequest, GoodnessOfFit

PROFILED_SIZE = 1000
"""Larger data is thinned to this many weighted observations to find the shape of its likelihood."""
_WIDTH_IN_SE = 3.92


def assess_incomplete(candidate: Candidate, recorded: IncompleteSample, request: FitRequest) -> Assessment:
    family, centre, unit = candidate.family, candidate.centre, candidate.unit
    data = (recorded.in_unit_cells() if family.discrete else recorded).rescaled(centre, unit)
    params = fit(candidate, data)
    if not candidate.is_often_recorded(data, params).all():
        raise CannotFit(
            "Its likelihood keeps rising as the distribution moves beyond `lower` or `upper`, until almost no value "
            "would be recorded."
        )
    log_likelihood = candidate.log_likelihood(data, params).item() - data.exact.size * np.log(unit)

    grouped_log_likelihood = None
    if not family.discrete and has_discrete_rivals(request, recorded.exact.values):
        cells = recorded.in_unit_cells().rescaled(centre, unit)
        grouped_log_likelihood = candidate.log_likelihood(cells, polish(candidate, cells, params)).item()

    # Tests and intervals take a rounded value to be anywhere in its cell.
    tested, truth = data, params
    if not family.discrete and (grid := exact_grid(recorded)):
        tested = _in_cells(recorded, grid).rescaled(centre, unit)
        truth = polish(candidate, tested, params)
    rng = stream(request.seed, family.name)
    if not np.isfinite(candidate.log_likelihood(tested, truth)).all():
        raise CannotFit("Its best parameters are too extreme to compute with.")
    statistics, p_values = goodness_of_fit(candidate, tested, truth, request.resamples, rng)
    ks, ad = (GoodnessOfFit(statistic=each, p_value=p) for each, p in zip(statistics, p_values, strict=True))
    intervals, plausible = _uncertainty(candidate, tested, truth, candidate.restore(params)[0], rng)
    return Assessment(params, log_likelihood, grouped_log_likelihood, ks, ad, intervals, plausible, data)


def exact_grid(data: IncompleteSample) -> RoundingGrid | None:
    """The rounding of the values that are not censored."""
    return find_grid(data.exact) if data.exact.values.size > 1 else None


def _in_cells(data: IncompleteSample, grid: RoundingGrid) -> IncompleteSample:
    """The sample with each exact value widened to its cell. A limit that no exact value passes also cuts the cells."""
    values, low, high = data.exact.values[0], data.low.copy(), data.high.copy()
    floor, ceiling = high[np.isinf(low)].max(initial=-np.inf), low[np.isinf(high)].min(initial=np.inf)
    limits = floor if floor <= values[0] else -np.inf, ceiling if ceiling >= values[-1] else np.inf
    low[data.is_exact], high[data.is_exact] = np.clip(grid.edges(values), *limits)
    return data.between(low, high, data.weights, data.lower, data.upper)


def _uncertainty(
    candidate: Candidate, data: IncompleteSample, truth: Floats, values: Floats, rng: np.random.Generator
) -> tuple[dict[str, Estimate], Floats | None]:
    """Each free parameter's estimate and, if all their intervals close, parameter sets that the data supports."""
    if not candidate.free:
        return {}, None
    small, size = data.thinned(PROFILED_SIZE), len(candidate.free)
    surface = LikelihoodSurface(candidate, small, truth if small is data else polish(candidate, small, truth))
    centre = candidate.unbounded(truth)[:, candidate.free]
    ends = candidate.restore(params_at(candidate, centre + surface.ends - surface.best))[:, candidate.free]
    ends[np.isnan(surface.ends)] = np.nan
    intervals = {
        candidate.family.parameters[index]: estimate(values[index], (high - low) / _WIDTH_IN_SE, low, high)
        for index, low, high in zip(candidate.free, ends[:size].diagonal(), ends[size:].diagonal(), strict=True)
    }
    return intervals, params_at(candidate, centre + surface.sample(rng)) if np.isfinite(ends).all() else None

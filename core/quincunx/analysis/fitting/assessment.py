"""Fits one family, and gathers its tests, intervals and curves into its part of the result."""

import zlib
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from quincunx.analysis.fitting import variables
from quincunx.analysis.fitting.bootstrap import NullModel, statistics
from quincunx.analysis.fitting.candidate import Candidate, CannotFit
from quincunx.analysis.fitting.data.description import CHART_POINTS
from quincunx.analysis.fitting.data.rounding import RoundingGrid, grid_of
from quincunx.analysis.fitting.data.sample import IncompleteSample, Samples
from quincunx.analysis.fitting.families import FAMILIES
from quincunx.analysis.fitting.intervals import parameter_intervals, plausible_parameters
from quincunx.analysis.fitting.likelihood import fit
from quincunx.engine.context import Context
from quincunx.numerics.arrays import Floats
from quincunx.schemas.base import Estimate
from quincunx.schemas.fit import Curve, DataSummary, FamilyFit, FitRequest, GoodnessOfFit


def stream(seed: int, name: str, block: int = 0) -> np.random.Generator:
    """A random generator keyed by name, so that a family's resamples do not depend on which others are fitted."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()), block)))


@dataclass(frozen=True)
class Assessment:
    """A family's fit to the data, with its tests and uncertainty. Parameters are standardised (see `Candidate`)."""

    params: Floats
    log_likelihood: float
    grouped_log_likelihood: float | None
    """From the probability of rounding to each value, for a continuous family with discrete rivals."""
    ks: GoodnessOfFit
    ad: GoodnessOfFit
    intervals: dict[str, Estimate]
    plausible: Floats | None
    """Many parameter sets that the data supports, if it settles them."""
    data: Samples
    """The data, standardised."""


def assess(
    candidate: Candidate, data: Samples, summary: DataSummary, request: FitRequest, context: Context
) -> Assessment:
    """Fits a family to complete data, and bootstraps the fit."""
    family, is_grouped = candidate.family, not candidate.family.discrete and has_discrete_rivals(request, data.values)
    data = data.rescaled(candidate.centre, candidate.unit)
    params = fit(candidate, data)
    log_likelihood = candidate.log_likelihood(data, params).item() - data.size * np.log(candidate.unit)
    grouped = replace(candidate, cell=1 / candidate.unit).log_likelihood(data, params).item() if is_grouped else None

    grid = RoundingGrid(summary.min, 1) if family.discrete else grid_of(summary)
    grid = grid and grid.rescaled(candidate.centre, candidate.unit)
    null = NullModel.of(candidate, data, params, grid)
    rounded = bool(grid) and not family.discrete
    tested = statistics(candidate, data, null.truth, grid, exact=True)[0]
    plain = statistics(candidate, data, params, None, exact=True)[0] if rounded else tested
    values = candidate.restore(params)[0]
    if not np.isfinite([*tested, *plain, *values]).all():
        raise CannotFit("Its best parameters are too extreme to compute with.")

    replicas = _replicas(null, request, context)
    if len(replicas) >= request.resamples / 2:
        p_values = null.p_values(tested, replicas[:, :2]).tolist()
        intervals = parameter_intervals(null, data, values, replicas[:, 2:])
    else:
        p_values, intervals = [None, None], {family.parameters[i]: Estimate(value=values[i]) for i in candidate.free}
    ks, ad = (
        GoodnessOfFit(statistic=plain[i], p_value=p_values[i], grouped_statistic=tested[i] if rounded else None)
        for i in range(2)
    )
    is_settled = intervals and all(each.ci for each in intervals.values())
    plausible = plausible_parameters(null, replicas[:, 2:]) if is_settled else None
    return Assessment(params, log_likelihood, grouped, ks, ad, intervals, plausible, data)


def has_discrete_rivals(request: FitRequest, values: Floats) -> bool:
    """Whether discrete families are fitted too. Then only probabilities can be compared, and not densities."""
    is_whole = np.allclose(values, np.rint(values), rtol=1e-14, atol=1e-9)
    return is_whole and any(FAMILIES[name].discrete for name in request.families or ())


def family_fit(candidate: Candidate, found: Assessment, summary: DataSummary, seed: int) -> FamilyFit:
    """The family's part of the result."""
    family, k, params = candidate.family, len(candidate.free), found.params
    named = dict(zip(family.parameters, candidate.restore(params)[0].tolist(), strict=True)) | candidate.fixed
    rng = stream(seed, f"{family.name}/sets")
    sets = None if found.plausible is None else variables.parameter_sets(candidate, found.plausible, rng)
    shares = np.array(summary.qq.probabilities)
    if isinstance(found.data, IncompleteSample):
        unrecorded = candidate.probability(np.array([-np.inf]), np.array([found.data.lower]), params).item()
        shares = unrecorded + shares * candidate.recorded_share(found.data, params).item()
    return FamilyFit(
        params=named,
        intervals=found.intervals,
        discrete=family.discrete,
        log_likelihood=found.log_likelihood,
        aic=2 * k - 2 * found.log_likelihood,
        bic=k * np.log(found.data.size) - 2 * found.log_likelihood,
        grouped_aic=None if found.grouped_log_likelihood is None else 2 * k - 2 * found.grouped_log_likelihood,
        ks=found.ks,
        ad=found.ad,
        variable=variables.expression(family.name, named),
        uncertain_variable=variables.uncertain_expression(family.name, named, sets) if sets else None,
        parameter_sets=sets,
        curve=_curve(candidate, found, summary),
        quantiles=_finite(candidate.centre + candidate.unit * candidate.quantile(shares, params)[0]),
    )


def _replicas(null: NullModel, request: FitRequest, context: Context) -> Floats:
    """A row of KS, AD and parameters for each resample. Those whose fit fails are left out, as the data's did not."""
    blocks, done = null.blocks(request.resamples), count(1)

    def run(block: int) -> Floats:
        null.candidate.heartbeat()
        with np.errstate(all="ignore"):
            replicas = null.replicate(blocks[block], stream(request.seed, null.candidate.family.name, block))
        context.progress(next(done) / len(blocks))
        return replicas

    replicas = np.vstack(context.map(run, range(len(blocks))))
    return replicas[np.isfinite(replicas).all(axis=1)]


def _curve(candidate: Candidate, found: Assessment, summary: DataSummary) -> Curve:
    """The density and CDF to draw. Half the points are evenly spaced, and half follow the data, which may be skewed."""
    params, edges, dense = found.params, summary.histogram.edges, summary.qq.values or [summary.min]
    even = np.linspace(edges[0], edges[-1], CHART_POINTS // 2)
    x = np.concatenate([even, np.quantile(dense, np.linspace(0, 1, CHART_POINTS // 2))])
    x = np.unique(np.rint(x).clip(summary.min, summary.max) + 0.0 if candidate.family.discrete else x)
    z = candidate.standardise(x)[None]
    density = np.exp(candidate.log_density(z, params)[0]) / candidate.unit
    if isinstance(data := found.data, IncompleteSample):
        density *= ((z >= data.lower) & (z <= data.upper))[0] / candidate.recorded_share(data, params).item()
        cdf = candidate.recorded_cdf(data, z, params)[0]
    else:
        cdf = candidate.cdf(z, params)[0]
    return Curve(x=x.tolist(), density=_finite(density), cdf=np.nan_to_num(cdf).clip(0, 1).tolist())


def _finite(values: Floats) -> list[float | None]:
    return [value if np.isfinite(value) else None for value in values.tolist()]

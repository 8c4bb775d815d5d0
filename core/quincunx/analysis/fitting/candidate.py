"""A family set up for one data set: which parameters are free, in what units, and how to estimate them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quincunx.analysis.fitting.data.sample import IncompleteSample, Samples
from quincunx.analysis.fitting.families import LARGEST_SUMMED, NEVER_FITTED, FittableFamily
from quincunx.numerics.arrays import Flags, Floats
from quincunx.numerics.roots import bisect
from quincunx.schemas.fit import FitRequest

_LEAST_RECORDED = 1e-9
"""Parameters under which a smaller share of values would be recorded are not tried: rounding errors would decide."""
_SELDOM_RECORDED = 1e-7
"""A search that gets this far is on its way to that limit."""


class CannotFit(Exception):
    """The family cannot be fitted to this data. The message, which users see, says why."""


@dataclass(frozen=True)
class Candidate:
    """A family as it will be fitted to one data set, with its CDF, quantiles, draws and likelihood.

    It works on standardised values, `(x - centre) / unit`, so that no offset or scale of the data harms the arithmetic.
    Parameters are arrays with a row for each sample and a column for each of the family's parameters.
    """

    family: FittableFamily
    centre: float
    unit: float
    fixed: dict[str, float]
    """The parameters that are not estimated, in the data's own units."""
    searched: bool
    """Whether the likelihood is maximised by search, because no estimator applies."""
    heartbeat: Callable[[], None]
    """Called during long steps. It raises to stop the work."""
    cell: float = 0
    """If not 0, the likelihood is that of intervals of this width around the values."""

    @cached_property
    def free(self) -> list[int]:
        """The indices of the parameters to estimate."""
        return [index for index, name in enumerate(self.family.parameters) if name not in self.fixed]

    @cached_property
    def positive(self) -> list[bool]:
        """Which parameters can only be positive."""
        shapes = [shape.domain[0] >= 0 for shape in self.family.scipy._shape_info()]
        return [*shapes, False] if self.family.discrete else [*shapes, False, True]

    @cached_property
    def units(self) -> tuple[Floats, Floats]:
        """The offset and the factor that take parameters back to the data's units."""
        names = np.array(self.family.parameters)
        return np.where(names == "loc", self.centre, 0.0), np.where(np.isin(names, ["loc", "scale"]), self.unit, 1.0)

    @cached_property
    def limits(self) -> tuple[float, float, bool]:
        """The widest support that any free parameters give, and whether a value may lie on an end of it."""
        family = self.family
        low, high = family.scipy.a, family.scipy.b
        if "loc" not in self.fixed or family.name == "randint":
            return -np.inf, np.inf, True
        if family.discrete:
            return self.fixed["loc"] + low, self.fixed["loc"] + high, True
        if "scale" in self.fixed:
            return low, high, low != 0 or family.name in _POSITIVE_AT_ZERO
        return 0 if low >= 0 else -np.inf, 0 if high <= 0 else np.inf, family.name in _POSITIVE_AT_ZERO

    def restore(self, params: Floats) -> Floats:
        """Standardised parameters in the data's own units."""
        offset, factor = self.units
        return offset + factor * params

    def with_fixed(self, params: Floats) -> Floats:
        """`params`, with the fixed ones set to their values."""
        offset, factor = self.units
        known = (np.array([self.fixed.get(name, np.nan) for name in self.family.parameters]) - offset) / factor
        return np.where(np.isnan(known), params, known)

    def standardise(self, values: Floats) -> Floats:
        return (values - self.centre) / self.unit

    def unbounded(self, params: Floats) -> Floats:
        """Parameters as coordinates that may take any value: the positive ones as their logarithms."""
        return np.where(self.positive, np.log(params), params)

    def bounded(self, coordinates: Floats) -> Floats:
        """The inverse of `unbounded`."""
        return np.where(self.positive, np.exp(coordinates), coordinates)

    def scipy(self, method: str, *arguments: Any, **options: Any) -> Floats:
        try:
            return getattr(self.family.scipy, method)(*arguments, **options)
        except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError):
            raise CannotFit("scipy cannot compute it at the parameters that this data calls for.") from None

    def evaluate(self, method: str, values: Floats, params: Floats) -> Floats:
        return self.scipy(method, *np.broadcast_arrays(values, *params.T[..., None]))

    def support(self, params: Floats) -> tuple[Floats, Floats]:
        return self.family.scipy.support(*params.T[..., None])

    def cdf(self, values: Floats, params: Floats) -> Floats:
        family, columns = self.family, params.T[..., None]
        values = np.floor(values) if family.discrete else values
        if family.summed:
            steps = (values - self.fixed["loc"]).clip(-1, 5 * LARGEST_SUMMED).astype(int) + 1
            terms = self.evaluate("pmf", self.fixed["loc"] + np.arange(-1, steps.max()), params)
            return np.take_along_axis(terms.cumsum(axis=1), steps, axis=1)
        if not family.cdf:
            return self.evaluate("cdf", values, params)
        if family.discrete:
            return family.cdf(np.maximum(values - columns[-1], 0), *columns[:-1])
        z = (values - columns[-2]) / columns[-1]
        return family.cdf(z.clip(family.scipy.a, family.scipy.b, out=z), *columns[:-2])

    def quantile(self, shares: Floats, params: Floats) -> Floats:
        """The quantiles at `shares`, with a row for each set of parameters.

        Without a formula, one bisection finds all values. It serves discrete families too, as scipy's own search can
        abort the process on extreme parameters.
        """
        shares = np.broadcast_to(shares, (len(params), len(shares)))
        if self.family.has_own("ppf") and not self.family.discrete:
            return self.evaluate("ppf", shares, params)

        def reached(asinh: Floats) -> Flags:
            self.heartbeat()
            return self.cdf(np.sinh(asinh), params) >= shares

        # A sinh scale is fine near 0, and still reaches 5e12.
        _, high = bisect(reached, np.full(shares.shape, -30.0), np.full(shares.shape, 30.0), bits=48)
        return np.rint(np.sinh(high)) if self.family.discrete else np.sinh(high)

    def draw(self, params: Floats, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
        values, (loc, *scale) = np.split(params, [self.family.scipy.numargs])
        shapes = [int(value) if self.family.discrete and value.is_integer() else value for value in values]
        return loc + np.prod(scale) * self.scipy("rvs", *shapes, size=shape, random_state=rng)

    def log_density(self, values: Floats, params: Floats) -> Floats:
        if not self.family.log_density:
            return self.evaluate("logpmf" if self.family.discrete else "logpdf", values, params)
        *shapes, loc, scale = params.T[..., None]
        return self.family.log_density((values - loc) / scale, *shapes) - np.log(scale)

    def log_likelihood(self, samples: Samples, params: Floats) -> Floats:
        """The log-likelihood for each row of `params`, of its own row of `samples` or of the only one."""
        self.heartbeat()
        if isinstance(samples, IncompleteSample):
            exact, censored = self.incomplete_terms(samples, params)
            return (exact * samples.exact.counts).sum(axis=1) + (censored * samples.censored[2]).sum(axis=1)
        terms = self.log_density(samples.values, params)
        if half := self.cell / 2:
            shares = self.cdf(samples.values + half, params) - self.cdf(samples.values - half, params)
            terms = np.where(shares > 1e-9, np.log(shares), terms + np.log(self.cell))
        return np.where(samples.counts > 0, terms * samples.counts, 0).sum(axis=1)

    def probability(self, low: Floats, high: Floats, params: Floats) -> Floats:
        """The probability above `low` and up to `high`, which may be infinite, for each row of `params`."""
        ends = np.concatenate([low, high])
        below, finite = np.tile((ends > 0).astype(float), (len(params), 1)), np.isfinite(ends)
        if finite.any():
            below[:, finite] = self.cdf(np.tile(ends[finite], (len(params), 1)), params)
        start, end = below[:, : len(low)], below[:, len(low) :]
        shares = end - start
        # In the far upper tail, a difference of CDFs has lost its digits.
        if self.family.has_own("cdf") and (far := (start > 1 - 1e-5).any(axis=0)).any():
            above = [self.evaluate("sf", bound[None, far], params) for bound in (low, high)]
            shares[:, far] = np.where(start[:, far] > 0.5, above[0] - above[1], shares[:, far])
        return shares

    def recorded_share(self, data: IncompleteSample, params: Floats) -> Floats:
        """The probability that a value is within the sample's truncation, as a column."""
        return self.probability(np.array([data.lower]), np.array([data.upper]), params)

    def is_often_recorded(self, data: IncompleteSample, params: Floats) -> Flags:
        return self.recorded_share(data, params)[:, 0] > _SELDOM_RECORDED

    def recorded_cdf(self, data: IncompleteSample, values: Floats, params: Floats) -> Floats:
        """The CDF of the values that are recorded, at one row of `values`."""
        ends = values[0].clip(data.lower, data.upper)
        shares = self.probability(np.full(len(ends), data.lower), ends, params) / self.recorded_share(data, params)
        return np.where(ends == data.upper, 1, shares.clip(0, 1))

    def incomplete_terms(self, data: IncompleteSample, params: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood of each exact observation and of each censored one, given that it was recorded."""
        low, high, _ = data.censored
        shares = np.log(self.probability(np.append(low, data.lower), np.append(high, data.upper), params))
        recorded = np.where(shares[:, -1:] > np.log(_LEAST_RECORDED), shares[:, -1:], np.nan)
        exact = self.log_density(data.exact.values, params) if data.exact.values.size else shares[:, :0]
        return exact - recorded, shares[:, :-1] - recorded


def set_up(family: FittableFamily, data: Samples, request: FitRequest, heartbeat: Callable[[], None]) -> Candidate:
    """Choose the fixed parameters and the standardisation. Raises `CannotFit` if the family cannot hold the data."""
    usual = _usually_fixed(family, data)
    fixed = ({} if request.free_loc and family.half_line and not family.discrete else usual) | request.fixed.get(
        family.name, {}
    )
    centre, unit = 0.0, 1.0
    if not family.discrete:
        # A uniform's `loc` must come back as exactly the lowest value, or that value could fall outside it.
        rank = 0 if family.name == "uniform" else data.size // 2
        centre = fixed.get("loc", float(data.at_ranks(np.array(rank))))
        distances = np.abs(data.thinned(1000).values - centre)
        unit = fixed.get("scale", 2 ** np.round(np.log2(np.median(distances[distances > 0]))))
    searched = not family.estimate or fixed != usual or (family.name == "beta" and not usual)
    searched |= isinstance(data, IncompleteSample)
    candidate = Candidate(family, centre, unit, fixed, searched, heartbeat)
    _check_family(candidate, data)
    _check_support(candidate, data.exact)
    return candidate


def _usually_fixed(family: FittableFamily, data: Samples) -> dict[str, float]:
    """The parameters that are not estimated by default, such as the `loc` of a family on a half-line."""
    shares = data.values[0, 0] >= 0 and data.values[0, -1] <= 1
    if (family.name == "beta" and shares) or family.name in ("loguniform", "reciprocal"):
        return {"loc": 0.0, "scale": 1.0}
    if family.name == "pareto" and isinstance(data, IncompleteSample) and data.lower > 0:
        return {"loc": 0.0, "scale": data.lower}  # Any start at or below the truncation is as likely.
    return {"loc": 0.0} if family.discrete or family.half_line else {}


def _check_family(candidate: Candidate, data: Samples) -> None:
    family = candidate.family
    if family.name in NEVER_FITTED:
        raise CannotFit(NEVER_FITTED[family.name])
    if family.summed and data.values[0, -1] - candidate.fixed["loc"] > LARGEST_SUMMED:
        raise CannotFit(f"Its CDF is summed term by term, which is too slow for values above {LARGEST_SUMMED:,}.")
    if family.name == "uniform" and isinstance(data, IncompleteSample) and data.is_truncated:
        raise CannotFit("Truncated values cannot show where it ends.")
    if data.size <= len(candidate.free):
        raise CannotFit(f"{data.size} values are too few to estimate {len(candidate.free)} parameters.")
    if candidate.searched:
        shapes = family.scipy._shape_info()
        whole = [shape.name for shape in shapes if shape.integrality and shape.name not in candidate.fixed]
        if whole and family.name != "nbinom":
            raise CannotFit(f"Whole-number parameters are not estimated: give {', '.join(whole)} in `fixed`.")
    mean, variance = (moment.item() for moment in data.with_values(candidate.standardise(data.values)).moments())
    if not family.discrete and family.name != "expon" and not family.log_width and variance < 1e-10 * mean * mean:
        raise CannotFit(
            "The values vary too little for their distance from `loc`. Subtract an offset, or set `free_loc`."
        )
    if not candidate.searched and {"nbinom": variance <= mean, "binom": variance >= mean}.get(family.name):
        relation = "above" if family.name == "nbinom" else "below"
        raise CannotFit(
            f"It needs a variance {relation} the mean, and the data has variance {variance:.4g} and mean {mean:.4g}. "
            "The nearest it comes is poisson."
        )


def _check_support(candidate: Candidate, data: Samples) -> None:
    family, values = candidate.family, data.values[0]
    if family.discrete and (odd := values[(values != np.rint(values)) | (np.abs(values) > 1e12)]).size:
        raise CannotFit(f"It takes only whole numbers up to 1e12, and the data has {odd[0]:.15g}.")
    low, high, closed = candidate.limits
    values = candidate.standardise(values)
    hint = " Set `free_loc` to let it start elsewhere." if family.half_line and not family.discrete else ""
    for outside, bound, side in ((values < low, low, "below"), (values > high, high, "above")):
        outside = outside if closed else outside | (values == bound)
        if count := int(data.counts[0, outside].sum()):
            where = f"{'' if closed else 'at or '}{side} {candidate.centre + candidate.unit * bound:.15g}"
            raise CannotFit(f"It cannot hold values {where}, and the data has {count:,} of them.{hint}")


_POSITIVE_AT_ZERO = frozenset(
    {"expon", "genpareto", "lomax", "gompertz", "genexpon", "truncexpon", "foldnorm", "foldcauchy", "kappa3"}
    | {"halfnorm", "halfcauchy", "halflogistic", "halfgennorm", "uniform"}
)
"""Families whose density at `loc` is finite and not 0, whatever their shapes."""

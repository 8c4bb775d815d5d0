"""The job that fits distributions to data."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from quincunx.analysis.fitting import bootstrap
from quincunx.analysis.fitting.assessment import assess, family_fit, stream
from quincunx.analysis.fitting.candidate import CannotFit, set_up
from quincunx.analysis.fitting.data import description
from quincunx.analysis.fitting.data.observations import data_faults, sample_of
from quincunx.analysis.fitting.data.rounding import find_grid
from quincunx.analysis.fitting.data.sample import IncompleteSample, Samples
from quincunx.analysis.fitting.families import ALIASES, CONTINUOUS, DISCRETE, FAMILIES
from quincunx.analysis.fitting.incomplete.assessment import PROFILED_SIZE, assess_incomplete, exact_grid
from quincunx.analysis.fitting.incomplete.description import describe_censored
from quincunx.analysis.fitting.notices import notices
from quincunx.analysis.job_kind import Accepted, JobKind
from quincunx.engine.context import Context
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer, suggestion
from quincunx.schemas.fit import DataSummary, FamilyFit, FitRequest, FitResult
from quincunx.schemas.limits import Limits

_ESTIMATOR_COST, _SEARCH_COST, _SCIPY_SEARCH_COST = 100, 600, 3000
"""Operations for each value in one fit: by an estimator, by search, and by search through scipy's own density."""
_INCOMPLETE_COST, _INCOMPLETE_SEARCHES, _CALL_OVERHEAD = 10_000, 50, 500
"""For incomplete data: operations for each value in the fit and tests; as many again, so many times, for the profile
likelihood of the thinned data; and the values that cost as much as a call to scipy."""
_FEWEST_MEASURED_VALUES = 4
"""Fewer distinct whole numbers, close together, say too little about a continuous shape."""


def check(request: FitRequest, limits: Limits) -> Accepted[FitRequest]:
    """Refuse what cannot be fitted, and fill in the families, so that the stored request names them all."""
    limits.require("max_data_points", len(request.data), "/data", "values")
    data = sample_of(request)
    if faults := [*data_faults(data), *_family_faults(request)]:
        raise RequestError.of(*faults)
    names = [_canonical(name) for name in request.families or _default_families(data)]
    fixed = {_canonical(name): values for name, values in request.fixed.items()}
    if request.families is None:
        names += fixed
    elif unused := [name for name in request.fixed if _canonical(name) not in names]:
        raise RequestError.of(
            ErrorDetail(pointer("fixed", unused[0]), f"'{unused[0]}' is not among the families to fit.")
        )
    request = request.model_copy(update={"families": list(dict.fromkeys(names)), "fixed": fixed})
    work = sum(_work(request, data))
    limits.require("max_work", work, "/resamples", "operations")
    return Accepted(request, work)


def compute(request: FitRequest, context: Context) -> FitResult:
    request = check(request, context.limits).request
    data = sample_of(request)
    work = np.cumsum([0, *_work(request, data)])
    parts = map(context.part, (work[:-1] / work[-1]).tolist(), (work[1:] / work[-1]).tolist())
    fits: dict[str, FamilyFit] = {}
    skipped: dict[str, str] = {}
    # Searches try parameters that make no sense, and scipy warns of each. Results are checked instead.
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        summary = _describe(data, request, next(parts))
        for name, part in zip(request.families or [], parts, strict=True):
            progress = _Progress(part)
            try:
                candidate = set_up(FAMILIES[name], data, request, progress.repeat)
                if isinstance(data, IncompleteSample):
                    found = assess_incomplete(candidate, data, request)
                else:
                    found = assess(candidate, data, summary, request, replace(part, progress=progress.advance))
                fits[name] = family_fit(candidate, found, summary, request.seed)
            except CannotFit as reason:
                skipped[name] = str(reason)
            progress.advance(1)
    ranking = sorted(fits, key=lambda name: (fits[name].ranking_aic, name))
    result = FitResult(
        n=data.size,
        missing=len(request.data) - data.size,
        seed=request.seed,
        resamples=request.resamples,
        ranking=ranking,
        families={name: fits[name] for name in ranking},
        skipped=skipped,
        data=summary,
    )
    result.warnings = notices(result, data.exact)
    return result


def _describe(data: Samples, request: FitRequest, context: Context) -> DataSummary:
    if isinstance(data, IncompleteSample) and data.is_censored:
        summary = describe_censored(data, _are_counts(data), exact_grid(data), _Progress(context).repeat)
    else:
        rng = stream(request.seed, "data")
        summary = description.describe(data, _are_counts(data), find_grid(data), request.resamples, rng, context)
    return summary.model_copy(update={"lower": request.lower, "upper": request.upper})


def warm_up() -> None:
    """Load the compiled kernel."""
    compute(FitRequest(data=[1.5, 2.0, 4.0], families=["norm"], seed=0, resamples=99), Context(threads=1))


class _Progress:
    """Remembers the share done. A job can be cancelled only when it reports progress, so long steps `repeat` it."""

    def __init__(self, context: Context):
        self.context, self.share = context, 0.0

    def advance(self, share: float) -> None:
        self.share = max(self.share, share)
        self.repeat()

    def repeat(self) -> None:
        self.context.progress(self.share)


def _canonical(name: str) -> str:
    name = name.strip().lower()
    return ALIASES.get(name, name)


def _family_faults(request: FitRequest) -> Iterator[ErrorDetail]:
    places = {pointer("families", index): name for index, name in enumerate(request.families or [])}
    for place, name in (places | {pointer("fixed", name): name for name in request.fixed}).items():
        if _canonical(name) not in FAMILIES:
            hint = suggestion(name, [*FAMILIES, *ALIASES])
            yield ErrorDetail(place, f"'{name[:100]}' is not a univariate scipy.stats family.{hint}")
    for name, values in request.fixed.items():
        if family := FAMILIES.get(_canonical(name)):
            for parameter, detail in family.faults(values):
                yield ErrorDetail(pointer("fixed", name, parameter), detail)


def _are_counts(data: Samples) -> bool:
    """Whether the values are whole numbers from 0 up, and not all multiples of some larger step."""
    values = data.exact.values[0]
    whole = values.size and values[0] >= 0 and values[-1] < 1e9 and (values == np.rint(values)).all()
    return bool(whole and np.gcd.reduce(values.astype(np.int64)) == 1)


def _default_families(data: Samples) -> list[str]:
    if isinstance(data, IncompleteSample):  # These have no estimate of their ends or their number of trials.
        unfit = {"binom", "randint", "uniform"} if data.is_truncated else {"binom", "randint"}
        return [name for name in _families_for(data) if name not in unfit]
    return _families_for(data)


def _families_for(data: Samples) -> list[str]:
    low, high = data.values[0, [0, -1]]
    if not _are_counts(data):
        return CONTINUOUS + ["beta"] * bool(low >= 0 and high <= 1)
    # Positive whole numbers may as well be rounded measurements, such as durations in days.
    measured = low > 0 and (data.values.size >= _FEWEST_MEASURED_VALUES or high - low > _FEWEST_MEASURED_VALUES)
    return DISCRETE + ["bernoulli"] * bool(high == 1) + CONTINUOUS * bool(measured)


def _work(request: FitRequest, data: Samples) -> list[float]:
    """Rough counts of operations: for the summary of the data, and then for each family."""
    n = data.size
    work = [100.0 * n + 15 * request.resamples * min(n, description.MOMENT_RESAMPLE_SIZE)]
    for name in request.families or []:
        family = FAMILIES[name]
        if isinstance(data, IncompleteSample):
            work.append(_INCOMPLETE_COST * (n + _INCOMPLETE_SEARCHES * min(n + _CALL_OVERHEAD, PROFILED_SIZE)))
            continue
        searched = not family.estimate or name in request.fixed or (request.free_loc and family.half_line)
        each = (_SEARCH_COST if family.log_density else _SCIPY_SEARCH_COST) if searched else _ESTIMATOR_COST
        work.append(each * (3 * n + request.resamples * min(n, bootstrap.RESAMPLE_SIZE)))
    return work


FIT = JobKind(
    name="fit",
    path="fits",
    summary="Fit distributions to data",
    request=FitRequest,
    result=FitResult,
    check=check,
    compute=compute,
    examples={
        "Repair times": {
            "data": [3.1, 4.7, 2.2, 8.9, 5.4, None, 3.8, 12.5, 6.1, 2.9, 4.2, 7.3, 1.8, 5.0, 9.6, 3.5, 4.4, 6.8, 15.2],
            "families": ["lognorm", "gamma", "weibull_min", "norm"],
            "seed": 1,
        },
        "Claims a month": {"data": [0, 2, 1, 0, 5, 3, 0, 1, 8, 2, 0, 1, 4, 0, 2, 11, 1, 0, 3, 6, 1, 2], "seed": 1},
    },
)

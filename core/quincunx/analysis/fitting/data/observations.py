"""Reads a request's data into a sample, and refuses data that cannot be fitted."""

from collections.abc import Iterator

import numpy as np

from quincunx.analysis.fitting.data.sample import IncompleteSample, Samples
from quincunx.numerics.arrays import Floats
from quincunx.schemas.errors import ErrorDetail, RequestError, pointer
from quincunx.schemas.fit import FitRequest


def sample_of(request: FitRequest) -> Samples:
    """The observations that are not missing. A pair of nulls is missing too. Adding 0 turns -0.0 into 0.0."""
    lower = -np.inf if request.lower is None else request.lower
    upper = np.inf if request.upper is None else request.upper
    if tuple in set(map(type, request.data)):
        pairs = [each if isinstance(each, tuple) else (each, each) for each in request.data]
        low, high = np.array(pairs, dtype=float).T + 0.0
    else:
        low = high = np.array(request.data, dtype=float) + 0.0
    present = ~(np.isnan(low) & np.isnan(high))
    low, high = np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)
    if fault := next(_bound_faults(low, high, lower, upper), None):
        raise RequestError.of(fault)
    low, high = low[present], high[present]
    if not low.size or ((low == high).all() and request.lower is None and request.upper is None):
        return Samples.of(low)
    return IncompleteSample.between(low, high, np.ones(len(low)), lower, upper)


def _bound_faults(low: Floats, high: Floats, lower: float, upper: float) -> Iterator[ErrorDetail]:
    if lower >= upper:
        yield ErrorDetail("/upper", f"`upper` must be above `lower`, which is {lower:.15g}.")
    for index in np.flatnonzero(low > high)[:1]:
        detail = f"A censored value is [low, high], and {low[index]:.15g} is above {high[index]:.15g}."
        yield ErrorDetail(pointer("data", int(index)), detail)
    for outside, bound, side, limit in (
        ((high < lower) | ((high == lower) & (low < high)), high, "below `lower`", lower),
        ((low > upper) | ((low == upper) & (low < high)), low, "above `upper`", upper),
    ):
        for index in np.flatnonzero(outside)[:1]:
            detail = (
                f"Values {side} ({limit:.15g}) were never recorded, but the data has {outside.sum():,}, the first at "
                f"{bound[index]:.15g}. If values beyond a limit were recorded as that limit, they are censored: "
                "write them as pairs, and leave the limit out."
            )
            yield ErrorDetail(pointer("data", int(index)), detail)


def data_faults(data: Samples) -> Iterator[ErrorDetail]:
    values = data.values[0]
    if data.size < 3:
        yield ErrorDetail("/data", f"A fit needs at least 3 values that are not missing, and the data has {data.size}.")
    elif isinstance(data, IncompleteSample) and data.is_censored and data.low.max() <= data.high.min():
        shared = data.low.max() if np.isfinite(data.low.max()) else data.high.min()
        detail = (
            f"Every value could be {shared:.15g}, so the data shows no spread. A fit needs some that surely differ."
        )
        yield ErrorDetail("/data", detail)
    elif len(values) == 1:
        yield ErrorDetail(
            "/data", f"Every value is {values[0]:.15g}, so there is nothing to fit. Use it as a constant."
        )
    elif np.abs(values).max() > 1e300 or values[-1] - values[0] < 1e-300:
        yield ErrorDetail("/data", "The values must be within 1e300 of 0 and span at least 1e-300. Change their unit.")

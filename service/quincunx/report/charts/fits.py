"""Charts that lay fitted distributions over their data."""

import numpy as np

from quincunx.presentation.tables.fit import curve_name
from quincunx.report.charts.vega import (
    GREY,
    INK,
    LOG_AXIS_RATIO,
    PALETTE,
    Spec,
    axis,
    chart,
    layer,
    lines,
    series,
    share_axis,
)
from quincunx.report.run import pick
from quincunx.schemas.fit import FamilyFit, FitResult

_OVERLAID, _FAR_BEHIND = 3, 50
"""So many of the best families are drawn, but none whose AIC is this far above the least."""
_DATA = "#cfd8e1"


def _chosen(fit: FitResult, name: str | None) -> dict[str, FamilyFit]:
    """The named family, or the best few."""
    first, best = pick({key: fit.families[key] for key in fit.ranking}, name, "fitted family")
    keys = fit.ranking[:_OVERLAID] if name is None else [first]
    return {key: fit.families[key] for key in keys if fit.families[key].aic <= best.aic + _FAR_BEHIND}


def _median(fit: FitResult) -> float:
    """The data's median or, if censoring hides it, the nearest value that is known."""
    median, ecdf = fit.data.percentiles["50"].value, fit.data.ecdf
    return float(np.interp(0.5, ecdf.probabilities, ecdf.values)) if median is None else median


def _spans_decades(fit: FitResult) -> bool:
    return fit.data.kind == "continuous" and fit.data.min > 0 and fit.data.max / LOG_AXIS_RATIO > _median(fit)


def _overlay(curves: list[tuple[np.ndarray, np.ndarray]], x: Spec, y: Spec, **style: object) -> Spec:
    """The runners-up are dashed, so that the best shows through them."""
    drawn = lines(curves, x, y, PALETTE, **style)
    dashes = {"field": "series", "type": "nominal", "scale": {"range": [[1, 0], [5, 4], [2, 4]]}, "legend": None}
    drawn["encoding"] |= {"color": series(PALETTE[: len(curves)]), "strokeDash": dashes}
    return drawn


def density(fit: FitResult, name: str | None) -> Spec:
    """Fitted densities over the data's histogram.

    On a log axis, the bins come from the data's cumulative curve, and densities are per decade.
    """
    families, log = _chosen(fit, name), _spans_decades(fit)
    edges, shares = np.array(fit.data.histogram.edges), np.array(fit.data.histogram.counts) / fit.n
    if log:
        edges = np.geomspace(fit.data.min, fit.data.max, min(len(edges), 25))
        below = np.interp(edges, fit.data.ecdf.values, fit.data.ecdf.probabilities)
        shares = np.diff(below[1:], prepend=below[0] if fit.data.censored and fit.data.censored.left else 0)
    heights = shares / np.diff(np.log10(edges) if log else edges)
    curves = []
    for family in families.values():
        xs, ys = np.array(family.curve.x), np.array(family.curve.density, float)
        ys = ys * xs * np.log(10) if log else ys
        curves.append((xs[ys <= 1.6 * heights.max()], ys[ys <= 1.6 * heights.max()]))
    top = max(heights.max(), *(ys.max(initial=0) for _, ys in curves))
    title = "Probability" if fit.data.kind == "counts" else "Density per decade" if log else "Density"
    x, y = axis("x", "Value", edges, log), axis("y", title, [0, 1.04 * top], ticks=4)
    bins, encoding = {"x": edges[:-1], "x2": edges[1:], "y": heights}, {"x2": {"field": "x2"}, "y2": {"datum": 0}}
    dots = all(family.discrete and len(family.curve.x) <= 40 for family in families.values())
    layers = [
        layer("rect", bins, {"x": x, "y": y} | encoding, color=_DATA, stroke="white", strokeWidth=0.5),
        _overlay(curves, x, y, point=dots),
    ]
    note = "The bars are the data" + ", without what lies beyond the outermost bounds" * bool(fit.data.censored)
    return chart("Fitted densities", f"{note}." + " Log scale." * log, {"layer": layers}, list(families))


def cdf(fit: FitResult, name: str | None) -> Spec:
    """Fitted cumulative curves over the data's own."""
    families, ecdf, log = _chosen(fit, name), fit.data.ecdf, _spans_decades(fit)
    x, y = axis("x", "Value", [fit.data.min, fit.data.max], log), share_axis("y", "Share at or below")
    curves = [(np.array(family.curve.x), np.array(family.curve.cdf)) for family in families.values()]
    steps = "step-after" if all(family.discrete for family in families.values()) else "linear"
    points, estimate = {"x": ecdf.values, "y": ecdf.probabilities}, curve_name(fit.data)
    layers = [
        _overlay(curves, x, y, interpolate=steps),
        layer("circle", points, {"x": x, "y": y}, color=INK, size=9, opacity=0.7),
    ]
    note = "The dots are the data."
    if estimate == "Kaplan-Meier":  # It is level between its steps. A Turnbull curve is known only at its dots.
        stairs = {"x": [*ecdf.values, fit.data.max], "y": [*ecdf.probabilities, ecdf.probabilities[-1]]}
        layers[1] = layer("line", stairs, {"x": x, "y": y}, color=INK, strokeWidth=1, interpolate="step-after")
        note = "The steps are the data's Kaplan-Meier curve."
    elif estimate:
        note = "The dots are the data's Turnbull curve."
    note += " Log scale." * log
    return chart("Fitted cumulative curves", note, {"layer": layers}, list(families))


def qq(fit: FitResult, name: str | None) -> Spec:
    """The data's quantiles against each fitted family's."""
    families, log = _chosen(fit, name), _spans_decades(fit)
    low, high = fit.data.min, fit.data.max
    least, most = (low / 100, high * 100) if log else (2 * low - high, 2 * high - low)
    points = [
        (quantile, value, k)
        for k, family in reversed(list(enumerate(families.values())))
        for quantile, value in zip(family.quantiles, fit.data.qq.values, strict=True)
        if quantile is not None and least <= quantile <= most
    ]
    data = {key: [point[k] for point in points] for k, key in enumerate(("x", "y", "series"))}
    x = axis("x", "Fitted quantile", [low, high, *data["x"]], log, padding=8)
    y = axis("y", "Observed value", [low, high], log, padding=8)
    layers = [
        layer("line", {"x": [low, high], "y": [low, high]}, {"x": x, "y": y}, color=GREY, strokeWidth=1),
        layer("circle", data, {"x": x, "y": y, "color": series(PALETTE[: len(families)])}, size=16, opacity=0.7),
    ]
    return chart("Q-Q plot", "A good fit follows the line, into both tails.", {"layer": layers}, list(families))

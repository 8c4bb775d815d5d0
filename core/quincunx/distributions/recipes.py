"""Formulas that build a standardised draw from uniforms. Where the shapes differ by trial, no table can serve."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from quincunx.distributions.scipy.laws import ScipyLaw
from quincunx.graph.laws import Law
from quincunx.graph.nodes import Node, Operand, apply, node_of, require, walk

INVERTED_MEAN = 50.0
"""Counts with a mean below this are drawn by inversion, and the others by rejection."""
_LARGEST_MEAN = 1e300
"""A mean count that has overflowed is taken as this, at which any data have a probability of 0."""

IN_A_DRAW = "in a draw"
"""As the data of an `exp` or `log1p` node: its last bit need not be NumPy's, so a quicker function will do."""

Source = Callable[[], Node]
"""Gives a new uniform at each call."""


class Recipe(NamedTuple):
    """How to draw from one family, with loc 0 and scale 1, as nodes of the graph."""

    build: Callable[..., Node]
    """Takes the first uniform, a `Source` of more, and scipy's shapes."""
    always: bool = False
    """It is the exact inverse CDF and as quick as a table, so fixed shapes use it too."""
    inverse: Callable[..., Operand] | None = None
    """Takes the shapes. True where the recipe is the exact inverse CDF, and so draws what a table would."""


@cache
def standard_normal() -> Law:
    return ScipyLaw("norm", ())


def normal_score(u: Node) -> Node:
    """The standard normal quantile of a uniform."""
    return apply("table", u, data=standard_normal())


def score_replacements(scores: Mapping[Node, Node], roots: Iterable[Node]) -> dict[Node, Node]:
    """For a `Rewrite` that sets uniforms by their normal scores.

    A normal draw behind the roots takes its score as it is, and so keeps its far tails.
    """
    normals = [node for node in walk(roots) if node.op == "table" and node.data == standard_normal()]
    uniforms = {uniform: apply("normal_cdf", score) for uniform, score in scores.items()}
    return uniforms | {node: scores[node.args[0]] for node in normals if node.args[0] in scores}


def within(low: Operand, x: Node, high: Operand) -> Node:
    """The condition `low <= x <= high`."""
    return apply("and", apply("le", low, x), apply("le", x, high))


def _positive(x: Node) -> Node:
    return require(apply("lt", 0, x), x)


def _gamma(u: Node, more: Source, a: Operand) -> Node:
    return apply("gamma", node_of(a), normal_score(u), more())


def _beta(u: Node, more: Source, a: Node, b: Node) -> Node:
    x, y = _gamma(u, more, a), _gamma(1 - more(), more, b)
    total = x + y
    # Where both underflow, the ratio is 0 or 1 to within rounding.
    return apply("if", total, x / total, apply("lt", more() * (a + b), a))


def _exponential(u: Node) -> Node:
    return -apply("log1p", -u, data=IN_A_DRAW)


def _lognormal(u: Node, _: Source, s: Node) -> Node:
    return apply("exp", require(apply("le", 0, s), s) * normal_score(u), data=IN_A_DRAW)


def _pareto(u: Node, _: Source, b: Node) -> Node:
    return apply("exp", _exponential(u) / _positive(b), data=IN_A_DRAW)


def _geometric(u: Node, _: Source, p: Node) -> Node:
    return apply("max", 1, apply("ceil", _exponential(u) / _exponential(_positive(p))))


def _integer(u: Node, _: Source, low: Node, high: Node) -> Node:
    whole = apply("and", apply("eq", low, apply("floor", low)), apply("eq", high, apply("floor", high)))
    return require(whole, apply("min", low + apply("floor", u * _positive(high - low)), high - 1))


def _anywhere(*shapes: Node) -> Operand:
    return 1


def _small_mean(mean: Node) -> Operand:
    return apply("lt", mean, INVERTED_MEAN)


def _on_half_line(formula: Callable[..., Node]) -> Callable[..., Node]:
    """A log density that is -inf for x <= 0. The formula takes x, its log and the shapes, which must be positive."""

    def log_density(x: Node, *shapes: Node) -> Node:
        return apply("if", apply("lt", 0, x), formula(x, apply("log", x), *map(_positive, shapes)), -math.inf)

    return log_density


def _on_counts(k: Node, formula: Node, least: int = 0) -> Node:
    """A log probability that is -inf unless k is a whole number from `least` up."""
    return apply("if", apply("and", apply("le", least, k), apply("eq", k, apply("floor", k))), formula, -math.inf)


def _times_log(count: Node, x: Node, log: str = "log") -> Node:
    """`count * log(x)`, which is 0 for a count of 0 even where the log is infinite."""
    return apply("if", count, count * apply(log, x), 0)


def _log_gamma(x: Operand) -> Node:
    return apply("lgamma", x)


def _chance(p: Node) -> Node:
    return require(within(0, p, 1), p)


def _log_normal_density(z: Node) -> Node:
    return z * z * -0.5 - math.log(2 * math.pi) / 2


def _log_t_density(z: Node, df: Node) -> Node:
    constant = _log_gamma((df + 1) / 2) - _log_gamma(df / 2) - apply("log", df * math.pi) / 2
    return constant - apply("log1p", z * z / df) * ((df + 1) / 2)


def _log_beta_density(x: Node, a: Node, b: Node) -> Node:
    a, b = _positive(a), _positive(b)
    constant = _log_gamma(a + b) - _log_gamma(a) - _log_gamma(b)
    return apply("if", within(0, x, 1), _times_log(a - 1, x) + _times_log(b - 1, -x, "log1p") + constant, -math.inf)


def _log_poisson_mass(k: Node, mu: Node) -> Node:
    mu = apply("min", mu, _LARGEST_MEAN)
    return _on_counts(k, _times_log(k, mu) - require(apply("le", 0, mu), mu) - _log_gamma(k + 1))


def _log_binomial_mass(k: Node, n: Node, p: Node) -> Node:
    n, p = require(apply("and", apply("le", 0, n), apply("eq", n, apply("floor", n))), n), _chance(p)
    ways = _log_gamma(n + 1) - _log_gamma(k + 1) - _log_gamma(n - k + 1)
    mass = ways + _times_log(k, p) + _times_log(n - k, -p, "log1p")
    return _on_counts(k, apply("if", apply("le", k, n), mass, -math.inf))


def _log_negative_binomial_mass(k: Node, n: Node, p: Node) -> Node:
    n, p = _positive(n), _chance(p)
    ways = _log_gamma(k + n) - _log_gamma(n) - _log_gamma(k + 1)
    return _on_counts(k, ways + n * apply("log", p) + _times_log(k, -p, "log1p"))


def _log_bernoulli_mass(k: Node, p: Node) -> Node:
    mass = apply("log", apply("if", k, p := _chance(p), 1 - p))
    return _on_counts(k, apply("if", apply("le", k, 1), mass, -math.inf))


LOG_DENSITIES: dict[str, Callable[..., Node]] = {
    "norm": _log_normal_density,
    "t": lambda z, df: _log_t_density(z, _positive(df)),
    "cauchy": lambda z: -apply("log1p", z * z) - math.log(math.pi),
    "laplace": lambda z: -apply("abs", z) - math.log(2),
    "logistic": lambda z: (lower := -apply("abs", z)) - 2 * apply("log1p", apply("exp", lower)),
    "gumbel_r": lambda z: -z - apply("exp", -z),
    "uniform": lambda x: apply("if", within(0, x, 1), 0, -math.inf),
    "beta": _log_beta_density,
    "expon": lambda x: apply("if", apply("le", 0, x), -x, -math.inf),
    "lognorm": _on_half_line(lambda x, log, s: _log_normal_density(log / s) - log - apply("log", s)),
    "gamma": _on_half_line(lambda x, log, a: (a - 1) * log - x - _log_gamma(a)),
    "weibull_min": _on_half_line(lambda x, log, c: apply("log", c) + (c - 1) * log - apply("exp", c * log)),
    "bernoulli": _log_bernoulli_mass,
    "binom": _log_binomial_mass,
    "poisson": _log_poisson_mass,
    "nbinom": _log_negative_binomial_mass,
    "geom": lambda k, p: _on_counts(k, _times_log(k - 1, -_chance(p), "log1p") + apply("log", _chance(p)), least=1),
}
"""The log densities, or log probabilities, of the common standardised families. The rest go through scipy.

Each takes x and scipy's shapes, and is undefined where the shapes are invalid.
"""

RECIPES: dict[str, Recipe] = {
    "uniform": Recipe(lambda u, _: u, always=True),
    "triang": Recipe(lambda u, _, c: apply("triangle", u, require(within(0, c, 1), c)), always=True),
    "lognorm": Recipe(_lognormal, always=True),
    "bernoulli": Recipe(lambda u, _, p: apply("lt", 1 - u, require(within(0, p, 1), p)), always=True),
    "poisson": Recipe(lambda u, _, mu: apply("poisson", mu, u), inverse=_small_mean),
    "binom": Recipe(
        lambda u, _, n, p: apply("binomial", n, p, u), inverse=lambda n, p: _small_mean(n * apply("min", p, 1 - p))
    ),
    "geom": Recipe(_geometric, inverse=_anywhere),
    "randint": Recipe(_integer, inverse=_anywhere),
    "nbinom": Recipe(lambda u, more, n, p: apply("poisson", _gamma(u, more, n) * ((1 - p) / _positive(p)), more())),
    "betabinom": Recipe(lambda u, more, n, a, b: apply("binomial", n, _beta(u, more, a, b), more())),
    "gamma": Recipe(_gamma),
    "chi2": Recipe(lambda u, more, df: 2 * _gamma(u, more, df / 2)),
    "invgamma": Recipe(lambda u, more, a: 1 / _gamma(1 - u, more, a)),
    "beta": Recipe(_beta),
    "t": Recipe(lambda u, more, df: normal_score(u) / apply("sqrt", _gamma(more(), more, df / 2) / (df / 2))),
    "f": Recipe(lambda u, more, m, n: (_gamma(u, more, m / 2) / m) / (_gamma(more(), more, n / 2) / n)),
    "weibull_min": Recipe(lambda u, _, c: apply("pow", _exponential(u), 1 / _positive(c)), inverse=_anywhere),
    "pareto": Recipe(_pareto, inverse=_anywhere),
}

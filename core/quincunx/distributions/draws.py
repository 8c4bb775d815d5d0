"""Makes the node of one univariate draw from scipy's parameters, fixed or random, truncated or not."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from quincunx.distributions.recipes import LOG_DENSITIES, RECIPES, Source, normal_score, within
from quincunx.distributions.scipy import laws as scipy_laws
from quincunx.distributions.scipy.laws import ScipyLaw
from quincunx.distributions.scipy.three_point import scipy_law
from quincunx.distributions.tabular_laws import TabularLaw, Truncated
from quincunx.graph.laws import DrawData, Law
from quincunx.graph.loops import NeedsValues, along, column, evaluate_everywhere, indices
from quincunx.graph.nodes import Node, apply, constant, node_of, require
from quincunx.numerics.arrays import Floats
from quincunx.schemas.errors import InvalidValue

ZERO, ONE, BOTTOM, TOP = constant(0), constant(1), constant(-math.inf), constant(math.inf)
for _shared in (ZERO, ONE, BOTTOM, TOP):
    _shared.owner = "a default"


_LEAST_TABLED_MASS = 1e-3
"""A truncated normal with less probability between its bounds would lose digits in the tables."""
_MOST_WORK_AT_ONCE = 10**8
"""In nanoseconds. A slower function of a column is left to the run, whose work is limited."""


@dataclass(frozen=True)
class Call:
    """The data of a `call` node: a function of arrays that gives NaN where it is undefined."""

    function: Callable[..., Floats]
    name: str
    cost: float
    """Nanoseconds a trial, roughly."""
    discrete: bool = False


def call(what: Call, *args: Node) -> Node:
    """A node that applies a Python function of arrays, or its values if the arguments are constants or columns."""
    if all(arg.value is not None for arg in args):
        return constant(what.function(*(np.array([arg.value]) for arg in args))[0])
    node = Node("call", args, what)
    if node.fixed and len(own := indices(node)) == 1 and what.cost * own[0].data.length <= _MOST_WORK_AT_ONCE:
        columns = [along(arg, own[0]) for arg in args]
        if all(values is not None for values in columns):
            with np.errstate(all="ignore"):
                return column(what.function(*map(np.array, columns)), own[0])
    return node


class Draw(NamedTuple):
    """A `draw` node, unpacked. Its value is `loc + scale * x`, with x from the standardised `family`."""

    family: str
    """A scipy name, or the name of a tabular law."""
    law: Law | None
    """The law of x, truncation included, if it is the same in every trial. Then x is its quantile at `u`."""
    base: TabularLaw | None
    """A tabular law before truncation. None for scipy's families."""
    u: Node
    loc: Node
    scale: Node
    lower: Node
    upper: Node
    shapes: Sequence[Node]

    @classmethod
    def of(cls, node: Node) -> "Draw":
        """Unpacks a `draw` node."""
        _, u, loc, scale, lower, upper, *shapes = node.args
        family, law, base, _ = node.data
        return cls(family, law, base, u, loc, scale, lower, upper, shapes)

    @property
    def fixed(self) -> bool:
        """Whether no parameter is random."""
        return self.law is not None and self.loc.value is not None and self.scale.value is not None

    @property
    def truncated(self) -> bool:
        return self.lower.value != -math.inf or self.upper.value != math.inf

    @property
    def discrete(self) -> bool:
        return self.base.discrete if self.base else hasattr(scipy_laws.UNIVARIATE[self.family], "pmf")

    def bounds(self) -> list[Node]:
        """The truncation's lower and upper bound, for the standardised x."""
        sides = ((self.lower, -math.inf), (self.upper, math.inf))
        return [side if side.value == end else (side - self.loc) / self.scale for side, end in sides]

    def quantile(self, u: Node) -> Node:
        """The standardised quantile, through scipy at each trial."""
        if self.base:
            function = partial(_tabular_quantile, self.base)
            return call(Call(function, self.family, 100, self.discrete), u, *self.bounds())
        what = Call(partial(_on_scipy, scipy_laws.quantile, self.family), self.family, self._cost(), self.discrete)
        return call(what, u, *self.bounds(), *self.shapes)

    def log_density(self, x: Node) -> Node:
        """The log of the density, or of the probability, at `x`, which is in the draw's own units."""
        z = (x - self.loc) / self.scale
        if not self.base and self.family in LOG_DENSITIES:
            standard = LOG_DENSITIES[self.family](z, *self.shapes)
            if self.truncated:
                standard = apply("if", within(self.lower, x, self.upper), standard - self._log_mass(), -math.inf)
        elif self.law:
            standard = call(Call(self.law.log_density, self.family, 100), z)
        elif self.base:
            standard = call(Call(partial(_tabular_density, self.base), self.family, 100), z, *self.bounds())
        else:
            what = Call(partial(_on_scipy, scipy_laws.log_density, self.family), self.family, self._cost())
            standard = call(what, z, *self.bounds(), *self.shapes)
        return apply("if", self.scale, standard - apply("log", self.scale), -math.inf)

    def _log_mass(self) -> Node:
        """The log of the probability that the truncation keeps."""
        low, high = self.bounds()
        if self.family == "norm" and (low.value == -math.inf or high.value == math.inf):
            return call(Call(special.log_ndtr, self.family, 20), -low if high.value == math.inf else high)
        return call(Call(partial(_scipy_log_mass, self.family), self.family, self._cost()), low, high, *self.shapes)

    def _cost(self) -> float:
        return scipy_laws.cost(self.family)

    def node(self, more: Source) -> Node:
        """Builds the node that draws it, or a plainer one if it has only one value. It works out `law` anew.

        Fixed shapes look up a table of the law's quantiles. Random ones use a recipe, which may take `more` uniforms,
        or else call scipy in every trial.
        """
        if apply("lt", self.upper, self.lower).value:
            raise InvalidValue(f"lower ({self.lower.value:g}) is above upper ({self.upper.value:g}).")
        if self.scale.value == 0:
            return point(self.loc, self.lower, self.upper)
        if self.scale.value is not None and self.scale.value < 0:
            raise InvalidValue(f"scale must not be negative, but is {self.scale.value:g}.")
        if self.lower.value is not None and self.lower.value == self.upper.value and not self.discrete:
            if self._replace(lower=BOTTOM, upper=TOP).log_density(self.lower).value == -math.inf:
                raise InvalidValue(
                    f"It never takes the value {self.lower.value:g}, which is all that the bounds allow."
                )
            return self.lower
        law = self._law()
        if law and law.discrete and law.moments[1] == 0:
            return self.loc + law.moments[0]
        recipe = None if self.truncated else RECIPES.get(self.family)
        if law is None and not (recipe and recipe.always) and (inverse := self._inverse_by_formula(more)):
            standard = inverse
        elif recipe and (recipe.always or law is None):
            standard = recipe.build(self.u, more, *self.shapes)
        elif law:
            standard = apply("table", self.u, data=law)
        else:
            standard = self._cut_normal() if self.family in ("norm", "lognorm") else self.quantile(self.u)
        value = self.loc + require(apply("le", 0, self.scale), self.scale) * standard
        for op, bound, end in (("max", self.lower, -math.inf), ("min", self.upper, math.inf)):
            if bound.value != end:  # Scaling back must not round a value across its bound.
                value = apply(op, value, bound)
        if self.truncated:
            value = self._with_zero_width(value)
        args = (value, self.u, self.loc, self.scale, self.lower, self.upper, *self.shapes)
        return Node("draw", args, DrawData(self.family, law, self.base, self.discrete))

    def _inverse_by_formula(self, more: Source) -> Node | None:
        """The standardised draw where the shapes are the same in every trial, but depend on an index or a parameter.

        Written out, each would have a table. To keep the same trials, only an exact inverse CDF can take its place.
        None leaves the draw to the ways for random shapes.
        """
        shapes = [*self.shapes, *self.bounds()]
        if self.base or not all(shape.fixed for shape in shapes):
            return None
        recipe = None if self.truncated else RECIPES.get(self.family)
        if self.family == "beta" and recipe:
            a, b = self.shapes
            if holds_throughout(is_pert := apply("and", apply("eq", a + b, 6), within(1, a, 5))):
                return apply("pert", self.u, require(is_pert, (a - 1) / 4))
        if self.family in ("norm", "lognorm") or (recipe and _along_a_named_axis(shapes)):
            return None
        if recipe and recipe.inverse and holds_throughout(exact := node_of(recipe.inverse(*self.shapes))):
            return recipe.build(require(exact, self.u), more, *self.shapes)
        raise NeedsValues(*shapes)

    def _with_zero_width(self, value: Node) -> Node:
        """The truncated value, but the single possible one in trials of zero width, where bounds cannot be scaled."""
        widths = [(self.scale, self.loc)]
        if self.family == "lognorm":
            widths.append((self.shapes[0], self.loc + self.scale))
        for width, single in widths:
            if width.value is None:
                value = apply("if", width, value, require(within(self.lower, single, self.upper), single))
        return value

    def _cut_normal(self) -> Node:
        """A normal or lognormal between random bounds, through tables. Only trials far in a tail need scipy."""
        low, high = self.bounds()
        if self.shapes:
            low, high = (apply("log", apply("max", bound, 0)) / self.shapes[0] for bound in (low, high))
        below = ZERO if low.value == -math.inf else apply("normal_cdf", low)
        mass = (ONE if high.value == math.inf else apply("normal_cdf", high)) - below
        quick = require(apply("lt", _LEAST_TABLED_MASS, mass), normal_score(below + self.u * mass))
        score = call(Call(_patched_normal, self.family, 2), quick, self.u, low, high)
        return apply("exp", self.shapes[0] * score) if self.shapes else score

    def _law(self) -> Law | None:
        """The standardised law, if its shapes and bounds are constants."""
        shapes = tuple(shape.value for shape in self.shapes if shape.value is not None)
        if len(shapes) < len(self.shapes):
            return None
        low, high = (bound.value for bound in self.bounds())
        if low is None or high is None:
            if not self.base:
                ScipyLaw(self.family, shapes)  # Refuses bad shapes now.
            return None
        if self.base:
            return Truncated(self.base, low, high) if self.truncated else self.base
        return scipy_law(self.family, shapes, low, high)


def holds_throughout(condition: Node) -> bool:
    """Whether a fixed condition is false at no step of its loops. One on parameters is left to a guard."""
    values = evaluate_everywhere(condition)
    return bool(NeedsValues(condition).parameters) if values is None else not (values == 0).any()


def require_values(node: Node) -> None:
    """Asks for a plain vector to be written out, so that it draws exactly as a short one does."""
    if node.value is None and not _along_a_named_axis([node]):
        raise NeedsValues(node)


def _along_a_named_axis(nodes: Sequence[Node]) -> bool:
    return any(index.data.name for node in nodes for index in indices(node))


def point(value: Node, lower: Node, upper: Node) -> Node:
    """A distribution of zero width: the value itself, which must lie within the bounds."""
    inside = within(lower, value, upper)
    if inside.value == 0:
        raise InvalidValue(f"It has zero width at {value.value:g}, which lower and upper exclude.")
    return value if lower.value == -math.inf and upper.value == math.inf else require(inside, value)


def _on_scipy(
    function: Callable[..., Floats], name: str, x: Floats, low: Floats, high: Floats, *shapes: Floats
) -> Floats:
    return function(name, x, shapes, low, high)


def _scipy_log_mass(name: str, low: Floats, high: Floats, *shapes: Floats) -> Floats:
    """NaN where the bounds hold no probability."""
    found = scipy_laws.log_mass(name, shapes, low, high)
    return np.where(found > -np.inf, found, np.nan)


def _patched_normal(quick: Floats, *rest: Floats) -> Floats:
    """The scores from the tables, with scipy's truncated normal in the trials where those are NaN."""
    if not (far := np.isnan(quick)).any():
        return quick
    u, low, high = (np.broadcast_to(column, quick.shape)[far] for column in rest)
    patched = quick.copy()
    patched[far] = scipy_laws.quantile("norm", u, (), low, high)
    return patched


def _mass(law: Law, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The probability below `low`, and from there to `high`: NaN if there is none."""
    below = law.cdf(np.nextafter(low, -np.inf))
    mass = law.cdf(high) - below
    return below, np.where(mass > 0, mass, np.nan)


def _tabular_quantile(law: Law, u: Floats, low: Floats, high: Floats) -> Floats:
    below, mass = _mass(law, low, high)
    return np.where(mass > 0, law.ppf(np.nan_to_num(below + u * mass, nan=0.5)), np.nan)


def _tabular_density(law: Law, x: Floats, low: Floats, high: Floats) -> Floats:
    return np.where((low <= x) & (x <= high), law.log_density(x), -np.inf) - np.log(_mass(law, low, high)[1])

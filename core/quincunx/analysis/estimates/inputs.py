"""Echoes each distribution as it was resolved, with the exact figures that it implies."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from quincunx.distributions.draws import Draw
from quincunx.distributions.families import BOUNDS
from quincunx.distributions.parameters import scipy_names
from quincunx.graph.arrays import NamedArray
from quincunx.graph.laws import Law
from quincunx.graph.long_vectors import LongVector
from quincunx.graph.loops import indices
from quincunx.graph.nodes import Node, Value, bodies, constant, leaves, named_leaves, shape
from quincunx.graph.rewriting import Rewrite
from quincunx.language.model import LoweredModel, is_written_out
from quincunx.language.scopes import Drawn
from quincunx.numerics.arrays import Flags, Floats
from quincunx.numerics.roots import bisect
from quincunx.schemas.errors import InvalidValue
from quincunx.schemas.results import Input

_MOST_PER_VARIABLE = 12
_LONGEST_PARAMETER = 1000


def label(number: float) -> str:
    """A percentile or a discrete value as a key: 5, 2.5, 1e-07."""
    return repr(float(number)).removesuffix(".0")


def resolved_inputs(lowered: LoweredModel) -> dict[str, Input]:
    """A variable that is a distribution goes by its name, and a call inside an expression by `name#k`."""
    percentiles = tuple(lowered.request.settings.percentiles)
    found = {}
    for name, definition in lowered.definitions.items():
        for k, call in enumerate([*definition.calls, *definition.inner_calls], 1):
            if k > _MOST_PER_VARIABLE and call.value is not definition.value:
                continue
            key = name if call.value is definition.value else f"{name}#{k}"
            if call.family in ("multivariate_normal", "dirichlet", "multinomial", "mixture", "categorical") and not (
                isinstance(call.value, Node) and call.value.op == "draw"
            ):
                found[key] = _composite(call, percentiles)
                continue
            for element, node in _first_elements(key, call.value):
                found[element] = (
                    _draw(call, node, percentiles)
                    if node.op == "draw"
                    else _composite(call._replace(value=node), percentiles)
                )
    return found


def _first_elements(name: str, value: Value) -> Iterator[tuple[str, Node]]:
    """Of a vector of draws. Those in a loop are made again from its body, with the constants of their step."""
    if is_written_out(value):
        return islice(named_leaves(name, value), _MOST_PER_VARIABLE)
    (body, *others), own = bodies(value), indices(next(bodies(value)))
    if others or len(own) != 1 or len(shape(value)) > 1 or body.op != "draw" or body.args[1].op != "indexed":
        return iter([(name, body)])

    def at(step: int) -> Node:
        draw = Draw.of(Rewrite({own[0]: constant(step)})(body))
        try:
            return draw._replace(law=None, u=Node("uniform")).node(lambda: Node("uniform"))
        except InvalidValue:  # A row that `if` leaves out may hold anything.
            return constant(math.nan)

    axis = own[0].data
    return (
        (f"{name}[{axis.label(k) if axis.name else k}]", at(k)) for k in range(min(_MOST_PER_VARIABLE, axis.length))
    )


def _finite(x: float | None) -> float | None:
    return x if x is not None and math.isfinite(x) else None


def _fixed(value: Value) -> Any:
    if isinstance(value, Node):
        return _finite(value.value)
    if math.prod(shape(value)) > _LONGEST_PARAMETER:
        return None
    vector = value.vectors(value.axes[0]) if isinstance(value, NamedArray) and len(value.axes) == 1 else value
    if isinstance(vector, LongVector) and vector.numbers is not None:
        return list(map(_finite, vector.numbers.tolist()))
    return [_fixed(item) for item in value]


@lru_cache(maxsize=4096)
def _figures(law: Law, percentiles: tuple[float, ...]) -> tuple[float, ...]:
    """Mean, std, least, greatest, and the percentiles."""
    levels = np.array(percentiles) / 100
    inner = law.ppf(np.where((levels > 0) & (levels < 1), levels, 0.5))
    values = np.where(levels == 0, law.support[0], np.where(levels == 1, law.support[1], inner))
    return (*law.moments, *law.support, *values.tolist())


def _placed(node: Node, percentiles: tuple[float, ...]) -> list[float] | None:
    """`_figures` in the node's own units, if it is a constant or a draw with fixed parameters."""
    if node.value is not None:
        return [node.value, 0.0, *[node.value] * (2 + len(percentiles))]
    if node.op != "draw" or not (draw := Draw.of(node)).fixed:
        return None
    assert draw.law and draw.loc.value is not None and draw.scale.value is not None
    loc, scale = draw.loc.value, draw.scale.value
    mean, std, *values = _figures(draw.law, percentiles)
    assert draw.lower.value is not None and draw.upper.value is not None
    return [
        loc + scale * mean,
        scale * std,
        *(min(max(loc + scale * x, draw.lower.value), draw.upper.value) for x in values),
    ]


def _input(dist: str, params: dict[str, Any], figures: list[float] | None, percentiles: tuple[float, ...]) -> Input:
    if figures is None:
        return Input(dist=dist, params=params)
    mean, std, low, high, *values = map(_finite, figures)
    named = dict(zip(map(label, percentiles), values, strict=True))
    return Input(dist=dist, params=params, mean=mean, std=std, min=low, max=high, percentiles=named)


def _given(call: Drawn) -> dict[str, Any]:
    return {key: _fixed(value) for key, value in sorted(call.arguments.items())}


def _draw(call: Drawn, node: Node, percentiles: tuple[float, ...]) -> Input:
    draw = Draw.of(node)
    if draw.base or draw.family == "poisson_binom":
        return _input(call.family, _given(call), _placed(node, percentiles), percentiles)
    params = dict(zip(scipy_names(draw.family), (*draw.shapes, draw.loc, draw.scale), strict=False))
    params |= {
        key: b for key, b in (("lower", draw.lower), ("upper", draw.upper)) if b.value not in (math.inf, -math.inf)
    }
    return _input(draw.family, {k: _fixed(v) for k, v in params.items()}, _placed(node, percentiles), percentiles)


def _composite(call: Drawn, percentiles: tuple[float, ...]) -> Input:
    figures = None
    if isinstance(node := call.value, Node):
        figures = _mixture(call, node, percentiles) if node.op == "pick" else _placed(node, percentiles)
    return _input(call.family, _given(call), figures, percentiles)


def _mixture(call: Drawn, pick: Node, percentiles: tuple[float, ...]) -> list[float] | None:
    choice, *components = pick.args
    if (
        call.arguments.keys() & BOUNDS
    ):  # Each component is then kept if it is inside, or else drawn from its truncation.
        components = [node.args[2] if node.op == "if" else node for node in components]
    parts = [_placed(node, percentiles) for node in components]
    if choice.op != "draw" or None in parts or not (law := Draw.of(choice).law):
        return None
    weights = np.exp(law.log_density(np.arange(float(len(components)))))
    table, kept = (
        np.array(parts)[weights > 0],
        [node for node, w in zip(leaves(tuple(components)), weights, strict=True) if w],
    )
    weights = weights[weights > 0]
    levels, low, high = np.array(percentiles) / 100, table[:, 4:].min(axis=0), table[:, 4:].max(axis=0)
    with np.errstate(invalid="ignore"):
        mean = weights @ table[:, 0]
        std = math.sqrt(weights @ (table[:, 1] ** 2 + (table[:, 0] - mean) ** 2))
        values, rows = np.where(levels == 0, low, high), np.flatnonzero((levels > 0) & (levels < 1))

    def reached(x: Floats) -> Flags:
        return np.dot(np.stack([_cdf(node, x) for node in kept], axis=-1), weights) >= levels[rows, None] - 1e-15

    low, high = low[rows], high[rows]
    _, found = bisect(reached, low, high, bits=40, bits_per_round=5)
    values[rows] = np.where(reached(low[:, None])[:, 0], low, found)  # The lowest candidate may be an atom.
    return [float(mean), std, float(table[:, 2].min()), float(table[:, 3].max()), *values.tolist()]


def _cdf(node: Node, x: Floats) -> Floats:
    if node.value is not None:
        return (x >= node.value).astype(float)
    draw = Draw.of(node)
    assert draw.law and draw.loc.value is not None and draw.scale.value is not None
    return draw.law.cdf(((x - draw.loc.value) / draw.scale.value).ravel()).reshape(x.shape)

"""What can be told of a node's values from the graph alone."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from quincunx.graph.laws import Law
from quincunx.graph.nodes import BINDERS, Node, operands, unguarded, walk
from quincunx.graph.operations import OPERATIONS, Growth, Result


class Spread(IntEnum):
    """How a value varies from trial to trial."""

    FIXED = 0
    DISCRETE = 1
    MIXED = 2
    """Continuous, but some single values may have a probability of their own, as 0 has in `max(x, 0)`."""
    CONTINUOUS = 3


class Trait(NamedTuple):
    """What is certain of a node's distribution before any trial is run. Intervals and conditions rely on it."""

    spread: Spread
    truth: bool = False
    """Always 0 or 1."""
    jumps: bool = False
    """May change by a finite step when a uniform changes by a little."""
    light: bool = True
    """Certainly has all four moments. If not, the draws must tell."""
    moments: int = 4
    """Certainly has no more than this many of the first four moments."""
    bounded: bool = False
    gaussian: bool = False
    """Certainly has tails no heavier than a normal's, so that its exponential has every moment."""
    rarest: float = 1.0
    """The chance of the rarest outcome that a discrete input behind it was written to have."""


_TRUTH = Trait(Spread.DISCRETE, truth=True, jumps=True, bounded=True, gaussian=True)
_UNIFORM = Trait(Spread.CONTINUOUS, bounded=True, gaussian=True)
_FIXED = Trait(Spread.FIXED, bounded=True, gaussian=True)
_FIXED_TRUTH = _FIXED._replace(truth=True)
_FEW_VALUES = 20
_UNKNOWN = Trait(Spread.MIXED, jumps=True, light=False)
_MOST_ROUNDS = 4
_MOST_REMEMBERED_ARGUMENTS = 3

Lookup = Callable[[Node], Trait]


class Traits:
    """Gives any node's `Trait`. Each is worked out once, and kept on the node."""

    def __getitem__(self, root: Node) -> Trait:
        if root.trait is None:
            for node in walk([root], lambda node: operands(node) if node.trait is None else ()):
                if node.trait is None:
                    node.trait = _of(node, self.__getitem__)
        return root.trait


def _of(node: Node, known: Lookup) -> Trait:
    op = node.op
    if node.value is not None:
        return _FIXED_TRUTH if node.value in (0, 1) else _FIXED
    if op in _SPECIAL:
        return _SPECIAL[op](node, known)
    if (value := unguarded(node)) is not node:
        return known(value)
    return _combined(op, node.args, [known(arg) for arg in node.args], node.data)


class _Particulars(NamedTuple):
    """What matters to a trait of an operation's arguments and data, besides the arguments' own traits."""

    positive_power: bool = False
    mixture: bool = False
    times_zero: bool = False
    discrete_call: bool = False
    has_terms: bool = False


def _combined(op: str, nodes: Sequence[Node], args: list[Trait], data: Any = None) -> Trait:
    """The trait of an operation's result, from its entry in the table and the traits of its arguments."""
    particulars = _Particulars(
        op == "pow" and (nodes[1].value or -1) > 0,
        op == "pick" and nodes[0].op == "draw",
        op == "mul" and 0 in (nodes[0].value, nodes[1].value),
        op == "call" and data.discrete,
        op in ("sum_of", "max_of") and bool(nodes[1].args[0].value),
    )
    return (_derived if len(args) <= _MOST_REMEMBERED_ARGUMENTS else _derived.__wrapped__)(op, particulars, *args)


@lru_cache(maxsize=4096)
def _derived(op: str, particulars: _Particulars, *args: Trait) -> Trait:
    """A large model has few distinct combinations, so they are remembered."""
    operation, rarest = OPERATIONS[op], min((a.rarest for a in args), default=1.0)
    result, growth = operation.result, operation.growth
    if result is Result.TRUTH:
        return _TRUTH._replace(rarest=rarest) if any(a.spread for a in args) else _FIXED_TRUTH
    values = args[1:] if result is Result.SWITCHED else args
    selects = result in (Result.SELECTED, Result.SWITCHED)
    random = [trait for trait in values if trait.spread]
    scaled = op in ("mul", "div") and len(random) == 1 and (op == "mul" or not args[1].spread)
    additive = scaled or growth is Growth.ADDITIVE
    polynomial = additive or growth is Growth.POLYNOMIAL
    gaussian = all(a.gaussian for a in values)
    bounded = growth is Growth.BOUNDED or ((polynomial or op == "exp") and all(a.bounded for a in values))
    tame = polynomial or growth is Growth.TAME or particulars.positive_power
    tame |= op in ("exp", "expm1") and gaussian
    heavy = [trait.moments for trait in values if trait.moments < 4]
    # Two heavy terms may cancel, as in x - x, and a light factor may be 0 where it matters.
    inherits = (additive or op == "abs") and len(heavy) == 1 and all(a.light for a in values if a.moments == 4)
    inherits |= particulars.mixture and bool(heavy)
    trait = Trait(
        _spread(op, particulars, args, values),
        truth=(selects or op == "mul") and op != "median" and all(a.truth for a in values),
        jumps=result in (Result.STEPPED, Result.WRAPPED) or any(a.jumps for a in args),
        light=bounded or (tame and all(a.light for a in values)),
        moments=min(heavy) if inherits and not particulars.times_zero else 4,
        bounded=bounded,
        rarest=rarest,
        gaussian=bounded or (gaussian and (additive or selects)),
    )
    if not trait.spread:
        return _FIXED._replace(truth=trait.truth)
    return trait._replace(jumps=True) if result is Result.SWITCHED and args[0].spread else trait


def _of_table(node: Node, known: Lookup) -> Trait:
    return _of_law(node.data)


def _of_draw(node: Node, known: Lookup) -> Trait:
    """The family knows better than the formula, whose branches and clipping make no steps or atoms."""
    draw, formula, loc, scale = node.data, known(node.args[0]), node.args[2], node.args[3]
    if draw.law and not known(loc).spread and not known(scale).spread:
        return _of_law(draw.law)._replace(truth=formula.truth)
    jumps = draw.discrete or any(known(parameter).jumps for parameter in node.args[2:])
    spread = max(Spread.DISCRETE, known(loc).spread) if draw.discrete else Spread.CONTINUOUS
    return formula._replace(spread=spread, jumps=jumps)


def _of_reduction(node: Node, known: Lookup) -> Trait:
    body, _, _, k = node.args
    each = known(body)
    if node.data.op in OPERATIONS:
        combined = _combined(node.data.op, (body, body), [each, each])
        return combined._replace(moments=each.moments) if node.data.op == "add" else combined
    return _combined("pick", (k, body), [known(k), each]) if known(k).spread else each


def _of_state(node: Node, known: Lookup) -> Trait:
    """Assumes that the states are like their starts, and revises that from the next states until it holds."""
    (recurrence,) = node.args
    carried, following = recurrence.args[: len(recurrence.args) // 2], recurrence.args[len(recurrence.args) // 2 :]
    moving = set(carried)
    inner = [each for each in walk(following) if not moving.isdisjoint(each.free) and each not in moving]
    found = {state: known(state.args[0]) for state in carried}

    def assumed(each: Node) -> Trait:
        return found.get(each) or known(each)

    for _ in range(_MOST_ROUNDS):
        for each in inner:
            found[each] = _of(each, assumed)
        revised = {state: assumed(after) for state, after in zip(carried, following, strict=True)}
        if all(found[state] == trait for state, trait in revised.items()):
            break
        found |= revised
    else:
        return _UNKNOWN
    chosen = recurrence.args[node.data]
    if chosen in moving:  # Its first value is the start.
        return _combined("if", (chosen, chosen, chosen), [_FIXED, known(chosen.args[0]), found[chosen]])
    return assumed(chosen)


_SPECIAL: dict[str, Callable[[Node, Lookup], Trait]] = {
    **dict.fromkeys(("parameter", "index"), lambda node, known: _FIXED),
    **dict.fromkeys(("uniform", "fresh", "indexed"), lambda node, known: _UNIFORM),
    **dict.fromkeys(("carried", "recurrence", "placeholder"), lambda node, known: _UNKNOWN),
    "table": _of_table,
    "draw": _of_draw,
    "reduce": _of_reduction,
    "state": _of_state,
}
"""The operations whose traits do not follow from their entry in the table."""


@lru_cache(maxsize=1024)
def _of_law(law: Law) -> Trait:
    bounded = all(map(math.isfinite, law.support))
    moments = 4 if bounded else law.finite_moments
    spread = Spread.DISCRETE if law.discrete else Spread.CONTINUOUS
    return Trait(
        spread,
        jumps=law.discrete,
        light=moments == 4,
        moments=moments,
        bounded=bounded,
        gaussian=bounded or law.name == "norm",
        rarest=_rarest(law) if law.discrete else 1.0,
    )


def _rarest(law: Law) -> float:
    """An event such as a risk's, or one of a few listed values. The far tail of a count is no such outcome."""
    if law.atoms is not None and len(law.atoms) <= _FEW_VALUES:
        return float(np.exp(law.log_density(law.atoms).min()))
    other = -math.expm1(law.log_density(law.ppf(np.array([0.5])))[0])
    return other if other > 0 else 1.0


def _spread(op: str, particulars: _Particulars, args: Sequence[Trait], values: Sequence[Trait]) -> Spread:
    result = OPERATIONS[op].result
    if op not in BINDERS and not any(trait.spread for trait in args):
        return Spread.FIXED
    if result is Result.STEPPED:
        return Spread.DISCRETE
    if op == "call":
        return Spread.DISCRETE if particulars.discrete_call else Spread.CONTINUOUS
    if op in ("solve", "unknown"):
        return Spread.CONTINUOUS
    spreads = {trait.spread for trait in values}
    if max(spreads) <= Spread.DISCRETE:
        return Spread.DISCRETE
    if result in (Result.SELECTED, Result.SWITCHED):
        return Spread.CONTINUOUS if spreads == {Spread.CONTINUOUS} else Spread.MIXED
    if op in ("sum_of", "max_of"):
        return args[0].spread if particulars.has_terms else Spread.MIXED
    if op == "mul" and spreads & {Spread.DISCRETE, Spread.MIXED}:
        return Spread.MIXED
    if op == "div" and args[0].spread in (Spread.DISCRETE, Spread.MIXED):
        return Spread.MIXED
    return max(spreads)

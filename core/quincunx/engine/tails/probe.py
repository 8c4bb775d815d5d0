"""Probes the tails of all of a run's quantities."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from quincunx.distributions.draws import ONE
from quincunx.engine.blocks import replicate_sums
from quincunx.engine.context import Context
from quincunx.engine.machine.program import ONE_CASE, case_rows
from quincunx.engine.plan import PILOT_TRIALS, Plan
from quincunx.engine.sampling.design import REPLICATES
from quincunx.engine.statistics.accumulator import Accumulator, Quantity
from quincunx.engine.statistics.intervals import FEW
from quincunx.engine.statistics.sample import Sample
from quincunx.engine.statistics.unseen import Correction, Observed, Risk, Tails
from quincunx.engine.tails.excess import Excess, Tail, copula_stand_ins
from quincunx.engine.tails.kinks import common_kinks
from quincunx.engine.tails.measurement import Careful, Measured, roughly
from quincunx.engine.tails.naming import Causes
from quincunx.engine.tails.search import Found, search
from quincunx.engine.tails.steering import Leaning, Switches
from quincunx.graph.nodes import Node, apply
from quincunx.graph.traits import Trait
from quincunx.numerics.arrays import Flags, Floats

Mode = Literal["skip", "screen", "probe", "estimate"]
"""`probe` widens intervals by the risks that no trial met. `estimate` also corrects the means that rest on rare
outcomes, met or not. `settings.rare_events` turns the first into the second. `screen` leaves out the cases of which
`probe` might have something to say."""

_FIRST_SEARCH, _FIRST_LARGE_SEARCH, _MANY_DRAWS = 256, 128, 256
"""The particles of the first search: in a small model, and in one of more than so many draws."""
_MATERIAL = 0.7
"""In units of the trials' range over their number, which is what one more trial at an extreme would change."""
_COMPARABLE, _SHARED = 30, 0.25
"""One search serves the tails within this factor of its largest, if each has this share of its particles."""
_NO_RANGE = 1e-100
"""Stands for the range of trials that were all 0, so that any other value counts."""
_BULK = 0.99
"""Corrections leave this central share of the values, and half its range again on each side, to the trials."""
_FEWEST_IN_PILOT = 30
_HANDFUL, _GREAT_LUCK = 5, 100
"""A mean that rests on fewer trials than this gets a warning, if one run in so many would meet the like of them."""
_LEAST_EXTREME = 5
"""In standard deviations. However few the trials are, one that lies nearer to the mean is no rare outcome."""
_CERTAIN_HITS = {True: 2000, False: 300}
"""With `rare_events` and without: an outcome that the graph promises so many trials needs no probe."""
_ENOUGH_HITS = {True: 2000, False: 30}
"""Likewise: a mean that rests on so many extreme trials needs no correction."""


class _Examined(NamedTuple):
    """A measurement of the tail at `place` among all that were examined, which is row `row` of `excess`."""

    place: int
    row: int
    excess: Excess
    measured: Measured


class Probed(NamedTuple):
    """What is known of a quantity: its trait, and its place among those whose trials an accumulator sums up."""

    trait: Trait
    accumulator: Accumulator
    row: int


class _Doubted(NamedTuple):
    """The quantities, in each case, that the graph does not show to be safe."""

    observed: list[tuple[Quantity, Observed]]
    stand_ins: list[Observed]
    """The same, as they are to be evaluated. They differ where a copula must stand in for reordering."""
    leanings: Mapping[Node, Leaning]
    reordered: bool


def _doubted(plan: Plan, probed: Mapping[Quantity, Probed], cases: Floats) -> _Doubted | None:
    if not probed or plan.design.samples < REPLICATES:
        return None
    roots = [quantity.nodes[0] for quantity in probed]
    switches = Switches(roots, plan.lowered.traits, common_kinks(plan, roots, cases))
    certain = min(_CERTAIN_HITS[plan.lowered.request.settings.rare_events] / plan.design.samples, 1)
    # Conditions and reordering change the chances that the graph shows.
    least = {quantity: 1.0 if quantity.weight or plan.coupling.supplied else certain for quantity in probed}
    doubted = {
        quantity: probed[quantity] for quantity in probed if switches.rarity[quantity.nodes[0]] < least[quantity]
    }
    if not (observed := _observed(doubted, cases.shape[1])):
        return None
    quantities = [each for _, each in observed]
    leanings = switches.leanings((quantity.nodes[0], least[quantity]) for quantity in dict(observed))
    if reordered := not leanings.keys().isdisjoint(plan.coupling.supplied):
        for rewrite in copula_stand_ins(plan):
            quantities = [q._replace(node=rewrite(q.node), weight=q.weight and rewrite(q.weight)) for q in quantities]
        nodes = [each.node for each in quantities]
        leanings = Switches(nodes, plan.lowered.traits).leanings((node, 1.0) for node in nodes)
    return _Doubted(observed, quantities, leanings, reordered) if leanings else None


def suspect_cases(plan: Plan, probed: Mapping[Quantity, Probed], cases: Floats, context: Context) -> Flags:
    """For each case of a plan with parameters: whether `probe_tails` might have something to say of it.

    A large risk can mask a smaller one, so the search is repeated without the cases that it has found.
    """
    plan, suspect = replace(plan, context=context), np.zeros(cases.shape[1], bool)
    if not (doubted := _doubted(plan, probed, cases)):
        return suspect
    few_met = [_without_extremes(each) for each in doubted.stand_ins if _rests_on_fewer(each, _HANDFUL)]
    for quantities in (doubted.stand_ins, few_met):
        tails = [tail for each in quantities for tail in _both_tails(plan, each, each.low, each.high)]
        while tails := [tail for tail in tails if not suspect[tail.case]]:
            with np.errstate(all="ignore"):
                excess = Excess(plan, tails, doubted.leanings, cases)
                if (first := _first_search(excess, np.random.default_rng(plan.design.key("#tails")))) is None:
                    break
            suspect[[tails[k].case for k in np.flatnonzero(~(first[0].means / excess.units < _MATERIAL))]] = True
    return suspect


def probe_tails(
    plan: Plan, probed: Mapping[Quantity, Probed], context: Context, mode: Mode, cases: Floats = ONE_CASE
) -> dict[tuple[Quantity, int], Tails]:
    """By quantity and case, what its tails hide from the trials. Those that the graph shows to be safe are left out.

    A plan with parameters takes no corrections.
    """
    plan, asked = replace(plan, context=context), plan.lowered.request.settings.rare_events
    if mode in ("skip", "screen") or not (doubted := _doubted(plan, probed, cases)):
        return {}
    observed, quantities, leanings, reordered = doubted
    with np.errstate(all="ignore"):
        risks, corrections = _risks(plan, quantities, leanings, cases), {}
        if (asked or mode == "estimate") and not reordered:
            rare = {k: q for k, q in enumerate(quantities) if k in risks or _rests_on_fewer(q, _ENOUGH_HITS[asked])}
            corrections = _corrections(plan, rare, leanings) if rare else {}
        few = [k for k, q in enumerate(quantities) if k not in corrections and _rests_on_fewer(q, _HANDFUL)]
        met = _risks(plan, [_without_extremes(quantities[k]) for k in few], leanings, cases) if few else {}
    seldom = {few[place]: tuple(own) for place, own in met.items()}
    return {
        (quantity, own.case): Tails(own, tuple(risks.get(k, ())), tuple(corrections.get(k, ())), seldom.get(k, ()))
        for k, (quantity, own) in enumerate(observed)
    }


def _observed(probed: Mapping[Quantity, Probed], cases: int) -> list[tuple[Quantity, Observed]]:
    """What the trials showed of each quantity in each case, if it has enough of them and its range is finite."""
    observed = []
    for _, group in groupby(probed, lambda quantity: quantity.layout):
        quantities = list(group)
        _, accumulators, rows = zip(*map(probed.__getitem__, quantities), strict=True)
        owners = [(quantity, probed[quantity].trait, case) for quantity in quantities for case in range(cases)]
        with np.errstate(all="ignore"):
            sample = Sample(accumulators[0].take(case_rows(rows, cases)), [each[1] for each in owners], False)
        figures = np.array([sample.low, sample.high, sample.mean, sample.std, sample.effective, sample.total]).T
        for (quantity, trait, case), (low, high, mean, std, effective, total) in zip(
            owners, figures.tolist(), strict=True
        ):
            if effective >= FEW and high - low < np.inf:
                found = Observed(
                    quantity.nodes[0], quantity.weight, low, high, mean, std, effective, total, trait, case
                )
                observed.append((quantity, found))
    return observed


def _both_tails(plan: Plan, quantity: Observed, low: float, high: float) -> list[Tail]:
    """The fences stand half the range beyond `low` and `high`. The trials' interval allows for what is nearer."""
    span = high - low or max(abs(high) * 1e-9, _NO_RANGE)
    unit = span / quantity.effective * quantity.total_weight / plan.design.samples
    return [
        Tail(quantity.node, quantity.weight, side, fence, span, max(unit, _NO_RANGE**3), quantity.case)
        for side, fence in ((-1, low - span / 2), (1, high + span / 2))
    ]


def _first_search(excess: Excess, rng: Generator) -> tuple[Found, Flags] | None:
    """What a search for all the tails at once finds, and which it reached. None if none of it matters."""
    if not excess.at.steered:
        return None
    size = _FIRST_LARGE_SEARCH if len(excess.at.draws) > _MANY_DRAWS else _FIRST_SEARCH
    found, reached = search(excess, excess.units, size, 1, rng)
    return None if found is None or (found.means / excess.units).max() < _MATERIAL else (found, reached)


def _examined(
    plan: Plan,
    tails: Sequence[Tail],
    leanings: Mapping[Node, Leaning],
    measure: Callable[[Excess, Floats, Found, Generator], Measured],
    cases: Floats = ONE_CASE,
) -> Iterator[_Examined]:
    """Measures each of the tails whose mean excess matters.

    One search serves them all if it finds nothing, or if they share one risk. But a large risk draws the particles away
    from a smaller one. So the quantities that share the largest risk are searched again on their own, and the others
    in two halves. `tails` has the two of each quantity side by side.
    """
    waiting = [np.arange(len(tails))]
    while waiting:
        places, rng = waiting.pop(), np.random.default_rng(plan.design.key("#tails"))
        excess = Excess(plan, [tails[k] for k in places.tolist()], leanings, cases)
        if (first := _first_search(excess, rng)) is None:
            continue
        found, reached = first
        sizes = found.means / excess.units
        reached |= sizes > 0
        large = sizes >= max(_MATERIAL, sizes.max() / _COMPARABLE)
        served = large & ((found.effective >= _SHARED * len(found.weights)) | (reached.sum() == 1))
        owners = places // 2
        if (sharing := np.isin(owners, owners[served])).all():
            measured = measure(excess, np.where(served, found.means, np.inf), found, rng)
            yield from (_Examined(int(places[row]), row, excess, measured) for row in np.flatnonzero(served).tolist())
            parts = [places[reached & ~served]]
        elif len(set(owners.tolist())) == 1:
            parts = [places[:1], places[1:]]
        else:
            halves = np.array_split(np.unique(owners[reached & ~sharing]), 2)
            parts = [places[sharing], *(places[np.isin(owners, half)] for half in halves)]
        waiting += [part for part in parts if part.size]


def _risks(
    plan: Plan, quantities: Sequence[Observed], leanings: Mapping[Node, Leaning], cases: Floats
) -> dict[int, list[Risk]]:
    """By each quantity's place, the risks beyond all its trials."""
    tails = [tail for each in quantities for tail in _both_tails(plan, each, each.low, each.high)]
    risks, causes = dict[int, list[Risk]](), Causes(plan.lowered)
    for index, row, excess, (found, margin, _) in _examined(plan, tails, leanings, roughly, cases):
        tail, quantity, mean_excess = tails[index], quantities[index // 2], float(found.means[row])
        if not mean_excess:
            continue
        mean_weight = quantity.total_weight / plan.design.samples
        shares = found.excesses[row] * found.weights / mean_excess
        chance = float(found.weights @ (found.excesses[row] > 0))
        typical = tail.fence + tail.side * mean_excess / chance
        description = (
            f"rare values of {causes(excess, found.scores, shares)} take a trial to about {typical:.2g}, "
            f"with a chance of roughly {min(chance / mean_weight, 1):.1g}"
        )
        effect, size = mean_excess / mean_weight, abs(tail.fence - quantity.mean) + float(found.excesses[row] @ shares)
        reach = margin * effect + tail.unit / mean_weight
        risks.setdefault(index // 2, []).append(Risk(tail.side, effect, reach, size, description))
    return risks


def _rests_on_fewer(quantity: Observed, trials: int) -> bool:
    """Whether so many trials like the most extreme one would make up more than the whole variance."""
    farthest = max(quantity.high - quantity.mean, quantity.mean - quantity.low)
    return farthest > quantity.std * max((quantity.effective / trials) ** 0.5, _LEAST_EXTREME)


def _without_extremes(quantity: Observed) -> Observed:
    """As if the trials had missed their most extreme values, so that the probe finds and names what causes those.

    The trials may have met that by great luck, so a much smaller effect than usual must count.
    """
    reach = max(quantity.high - quantity.mean, quantity.mean - quantity.low) / 8
    low, high = max(quantity.low, quantity.mean - reach), min(quantity.high, quantity.mean + reach)
    return quantity._replace(low=low, high=high, effective=quantity.effective * _GREAT_LUCK)


def _corrections(
    plan: Plan, quantities: Mapping[int, Observed], leanings: Mapping[Node, Leaning]
) -> dict[int, list[Correction]]:
    """By each quantity's place, what replaces the trials' own excess beyond its bulk by a careful measurement."""
    pilot = plan.head([node for each in quantities.values() for node in (each.node, each.weight or ONE)], PILOT_TRIALS)
    tails, owners = list[Tail](), list[int]()
    for (k, quantity), values, weights in zip(quantities.items(), pilot[::2], pilot[1::2], strict=True):
        if np.count_nonzero(kept := weights > 0) >= _FEWEST_IN_PILOT:
            ends = [(1 - _BULK) / 2, (1 + _BULK) / 2]
            low, high = np.quantile(values[kept], ends, weights=weights[kept], method="inverted_cdf").tolist()
            tails += _both_tails(plan, quantity, low, high)
            owners += [k, k]
    careful = Careful(plan.design.samples, plan.context.limits.max_work)
    measured = {
        index: by_replicate[row]
        for index, row, _, (_, _, by_replicate) in (_examined(plan, tails, leanings, careful) if tails else ())
        if by_replicate is not None and by_replicate[row].any()
    }
    corrections = dict[int, list[Correction]]()
    if not measured:
        return corrections
    nodes = [node for index in measured for node in (_weighted_excess(tails[index]), tails[index].weight or ONE)]
    sums = replicate_sums(plan, nodes, plan.context.part(0, 0)).T
    trials = np.array([plan.design.size(r) for r in range(REPLICATES)])
    for (index, means), own, weights in zip(measured.items(), sums[::2], sums[1::2], strict=True):
        tail = tails[index]
        changes = tail.side * (means * trials - own)
        shift = float(changes.sum() / weights.sum())
        deviations = (changes - shift * weights) / weights.mean()
        corrections.setdefault(owners[index], []).append(Correction(tail.side, tail.fence, shift, deviations))
    return corrections


def _weighted_excess(tail: Tail) -> Node:
    excess = apply("max", tail.side * (tail.node - tail.fence), 0)
    return apply("if", tail.weight, tail.weight * excess, 0) if tail.weight else excess

"""Measures the effects of chosen inputs on the outputs that are to list them.

An input that is tied to others, by a correlation or a condition, cannot be drawn again alone without leaving the
model's distribution. So tied inputs are drawn again together, and share that total effect in proportion to what drawing
each one alone does. An idle input then still scores 0, however closely it is tied to a cause.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from quincunx.analysis.common.probe import Probe
from quincunx.analysis.drivers.inputs import Inputs
from quincunx.analysis.drivers.pairs import Change, Pairs
from quincunx.analysis.drivers.tenths import describe
from quincunx.engine.plan import Plan
from quincunx.numerics.arrays import Flags, Floats, Indices
from quincunx.schemas.results import Driver

_MOST_PASSES = 128


@dataclass
class _Pass:
    """Inputs that one evaluation can draw again together, because no output that lists one depends on another."""

    members: list[int] = field(default_factory=list)
    listing: int = 0
    """A bit for each output that lists a member."""
    reached: int = 0
    """A bit for each output that depends on a member."""


def packed(wanted: Flags, behind: Flags) -> list[list[int]]:
    """Packs the wanted inputs into passes. An output whose inputs do not all fit is cleared from `wanted`."""
    passes: list[_Pass] = []
    for k in dict.fromkeys(np.nonzero(wanted)[1].tolist()):
        listing, reached = (int.from_bytes(np.packbits(flags[:, k]).tobytes()) for flags in (wanted, behind))
        home = next((each for each in passes if not (each.listing & reached or each.reached & listing)), None)
        if home is None and len(passes) == _MOST_PASSES:
            wanted[wanted[:, k].copy()] = False
        elif listing:
            if home is None:
                passes.append(home := _Pass())
            home.members.append(k)
            home.listing, home.reached = home.listing | listing, home.reached | reached
    return [each.members for each in passes]


class Effects:
    """`wanted` marks, by output and input, the effects to measure. `means` are the outputs' in the run."""

    def __init__(self, plan: Plan, inputs: Inputs, pairs: Pairs, wanted: Flags, means: Floats, cases: Floats) -> None:
        self._inputs, self._pairs, self._wanted, self._means = inputs, pairs, wanted, means
        listed = np.flatnonzero(wanted.any(axis=0)).tolist()
        nodes = {k: node for k in listed if (node := inputs.values[k])}
        self._value_rows = {k: row for row, k in enumerate(nodes)}
        self._values, self._cases = Probe(plan, list(nodes.values()), inputs.coordinates, cases=cases), cases.shape[1]
        self._plain_values = self._values(np.hstack([pairs.first, pairs.second]))
        sizes = np.bincount(inputs.ties)
        self._tied = {
            tie: pairs.redraw(inputs.rows(np.flatnonzero(inputs.ties == tie)))
            for tie in dict.fromkeys(inputs.ties[listed].tolist())
            if sizes[tie] > 1
        }

    def measured(self, passes: list[list[int]], rng: np.random.Generator) -> dict[int, list[Driver]]:
        """Each output's drivers, in no order."""
        inputs, importance = self._inputs, np.zeros(self._wanted.shape)
        tables: dict[int, Floats] = {}
        for members in passes:
            rows = inputs.rows(members)
            alone = self._pairs.redraw(rows)
            importance[:, members] = alone.effects.sum(axis=1, keepdims=True) * self._wanted[:, members]
            for k, x in self._input_values(members, rows, alone).items():
                tables[k] = self._described(k, x, self._tied.get(inputs.ties[k], alone))
        for tie, together in self._tied.items():
            self._share(importance, np.flatnonzero(inputs.ties == tie), together, rng)
        found = defaultdict[int, list[Driver]](list)
        for k, table in sorted(tables.items()):
            outputs, has_value = np.flatnonzero(self._wanted[:, k]), k in self._value_rows
            table = np.column_stack([outputs, importance[outputs, k].clip(0, 1), table])
            for output, share, correlation, sign, low, high, swing in table[np.isfinite(table).all(axis=1)].tolist():
                driver = Driver(
                    input=inputs.names[k],
                    importance=share,
                    rank_correlation=correlation,
                    sign=int(sign) if has_value else 0,
                    low=low,
                    high=high,
                    swing=swing,
                    ordered_by="value" if has_value else "effect",
                )
                found[int(output)].append(driver)
        return found

    def _input_values(self, members: list[int], rows: Flags, alone: Change) -> dict[int, Floats]:
        """What to sort each input's draws by, in the trials and then their partners.

        That is the input's value, or else each output's. Other inputs are held still, so only its own draws count.
        """
        pairs, values, outputs = self._pairs, self._plain_values, np.empty(0)
        if rows.all():
            outputs = np.hstack([pairs.before.values, alone.after.values])
        elif self._inputs.is_derived[members].any():
            held = pairs.held(rows, alone)
            has_value = [k in self._value_rows for k in members]
            values = self._values(held) if any(has_value) else values
            outputs = outputs if all(has_value) else pairs.probe(held)
        return {k: self._own(k, values) if k in self._value_rows else outputs[self._wanted[:, k]] for k in members}

    def _own(self, k: int, values: Floats) -> Floats:
        """One input's values: a single row, or one for each output that lists it if they differ by case."""
        by_case = values[self._value_rows[k] * self._cases :][: self._cases]
        alike = self._cases == 1 or (by_case == by_case[0]).all()
        return by_case[:1] if alike else by_case[np.flatnonzero(self._wanted[:, k]) % self._cases]

    def _described(self, k: int, x: Floats, change: Change) -> Floats:
        outputs, ends = self._wanted[:, k], (self._pairs.before, change.after)
        values = np.hstack([end.values[outputs] for end in ends])
        ranks = np.hstack([end.ranks[outputs] for end in ends])
        # The best coefficient for the control is the correlation of the two ends, which is 1 less the total effect.
        controls = (1 - change.effects[outputs].sum(axis=1)).clip(0, 1)
        weights = np.concatenate([change.weights, change.weights])
        return np.asarray(describe(x, x.argsort(), weights, values, ranks, self._means[outputs], controls))

    def _share(self, importance: Floats, members: Indices, together: Change, rng: np.random.Generator) -> None:
        """Scales the effects of tied inputs so that they add up to their joint effect."""
        total = importance[:, members].sum(axis=1)
        if (unlisted := self._inputs.behind & ~self._wanted)[:, members].any():
            # Each pair tries one member, which estimates the sum over those that were not measured.
            tried = rng.permutation(np.resize(rng.permutation(members), self._pairs.count))
            effects = self._pairs.redraw_each(self._inputs.owners[:, None] == tried).effects
            total += len(members) * (effects * unlisted[:, tried]).sum(axis=1)
        importance[:, members] *= np.where(total > 0, together.effects.sum(axis=1) / total, 0)[:, None]

"""Answers many questions about a plan's trials from one pass over them, in one process or in shards."""

import io
import json
import zipfile
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from quincunx.engine.context import Context
from quincunx.engine.diagnosis import diagnose_nonfinite
from quincunx.engine.evidence import ConditionedGraph
from quincunx.engine.machine.program import ONE_CASE, case_rows
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.design import BLOCK
from quincunx.engine.statistics.accumulator import Accumulator, Quantity
from quincunx.engine.statistics.sample import Sample
from quincunx.engine.statistics.unseen import Tails
from quincunx.engine.tails.probe import Mode, Probed, probe_tails, suspect_cases
from quincunx.engine.trials import UndefinedValue, by_layout, passes, run_trials
from quincunx.graph.nodes import Node
from quincunx.graph.traits import Spread, Trait
from quincunx.numerics.arrays import Floats

Key = Hashable
"""Names a question. Shards are matched by a key's `repr`, so make it of strings, numbers and tuples."""
Answers = Mapping[Key, Any]
Reader = Callable[..., Sequence[Any]]
"""Takes a `Sample`, and an array by quantity for each of the questions' `arguments`. Gives each quantity's answer."""
Groups = Sequence[Sequence[Quantity]]
"""The quantities of one pass, as `by_layout` gives them."""

_READ_AT_ONCE = 256
"""Quantities are read this many at a time: enough to repay NumPy's overhead, and few enough to stay in the cache."""


class Question(NamedTuple):
    """Something to read from the trials of one or more nodes."""

    read: Reader
    """Questions that have the same function here are answered together, so do not make a new one for each."""
    arguments: tuple[float, ...]
    quantity: Quantity
    trait: Trait
    probed: bool = False
    """Whether the answer rests on a moment, so that outcomes which no trial met can matter to it."""

    @classmethod
    def about(
        cls,
        plan: Plan,
        nodes: Sequence[Node],
        read: Reader,
        arguments: tuple[float, ...] = (),
        conditioned: ConditionedGraph | None = None,
        ranked: bool = False,
        excesses: bool = False,
        staged: bool = False,
        probed: bool = False,
    ) -> "Question":
        """A question about nodes of the plan's model. Unless `conditioned` says otherwise, `given` applies."""
        conditioned = conditioned or plan.conditioned
        run = tuple(map(conditioned, nodes))
        traits = [plan.lowered.traits[node] for node in nodes]
        if len(traits) > 1:
            trait = Trait(Spread.MIXED, jumps=any(t.jumps for t in traits), moments=min(t.moments for t in traits))
        else:
            trait = traits[0] if run[0].value is None else traits[0]._replace(spread=Spread.FIXED)
            ranked |= not trait.gaussian  # Its quantiles must show whether its tails are too heavy for a mean.
        quantity = Quantity(run, conditioned.weight, conditioned.weighted, ranked, excesses, staged)
        return cls(read, arguments, quantity, trait, probed and not trait.truth)


def roots(questions: Mapping[Key, Question]) -> list[Node]:
    """The nodes that a run must evaluate to answer these questions."""
    quantities = (question.quantity for question in questions.values())
    return [node for quantity in quantities for node in (*quantity.nodes, quantity.weight) if node]


class StatisticsCollector:
    """Runs a plan's trials to answer named questions.

    Questions about the same nodes share what is accumulated. Alike quantities are accumulated and read together, as
    arrays, so a question among thousands costs little more than the pass over its values. No answer depends on which
    other questions are asked, except for what the probe of the tails adds: quantities share its search. `tails` says
    how far that goes.
    """

    def __init__(self, plan: Plan, questions: Mapping[Key, Question], tails: Mode = "probe") -> None:
        self._plan, self._questions, self._mode = plan, questions, tails
        sharing: dict[Hashable, list[Key]] = {}
        for key, question in questions.items():
            sharing.setdefault((question.quantity.nodes, question.quantity.weight), []).append(key)
        self._keys = {_covering([questions[key].quantity for key in keys]): keys for keys in sharing.values()}
        self.quantities = list(self._keys)

    @property
    def divisible(self) -> bool:
        """Whether what each replicate leaves behind is small enough to be passed between workers."""
        return self._plan.design.size(0) > BLOCK and len(list(passes(self._plan, self.quantities))) == 1

    def run(self, context: Context) -> Answers:
        """The answer to each question, by its key. An undefined value raises a `RunError`."""
        answers: dict[Key, Any] = {}
        for groups, step in self._passes(context):
            answers |= self._answers(groups, self._accumulated(groups, step), step)
        return answers

    def run_cases(self, cases: Floats, context: Context) -> tuple[list[int], dict[Key, list[Any]]]:
        """For a plan with parameters: the places of some cases, and each question's answers in those.

        `cases` is as for a `Program`. One is left out if it meets an undefined value or, with `screen`, if its tails
        may hide a risk.
        """
        places, found = np.arange(cases.shape[1]), {key: dict[int, Any]() for key in self._questions}
        for groups, step in self._passes(context, cases.shape[1]):
            while places.size:
                try:
                    accumulators = run_trials(self._plan, groups, step, cases=cases[:, places])
                    break
                except UndefinedValue as undefined:
                    places = places[~undefined.spoilt]
            if not places.size:
                break
            for key, by_case in self._read(groups, accumulators, step, cases[:, places]).items():
                found[key] = dict(zip(places.tolist(), by_case, strict=True))
            if self._mode == "screen":
                probed = self._probed(groups, accumulators)
                places = places[~suspect_cases(self._plan, probed, cases[:, places], step)]
        kept = places.tolist()
        return kept, {key: [own[place] for place in kept] for key, own in found.items()}

    def _passes(self, context: Context, cases: int = 1) -> Iterator[tuple[Groups, Context]]:
        parts = list(passes(self._plan, self.quantities, cases))
        for k, quantities in enumerate(parts):
            yield by_layout(quantities), context.part(k / len(parts), (k + 1) / len(parts))

    def _accumulated(self, groups: Groups, context: Context, replicate: int | None = None) -> list[Accumulator]:
        try:
            return run_trials(self._plan, groups, context, replicate)
        except UndefinedValue as undefined:
            raise diagnose_nonfinite(self._plan, undefined.quantity, undefined.block) from None

    def shard(self, replicate: int, context: Context) -> bytes:
        """What one replicate contributes, for `merge`: a ZIP file of accumulators, with the names of their rows."""
        groups, buffer = by_layout(self.quantities), io.BytesIO()
        accumulators = self._accumulated(groups, context, replicate)
        with zipfile.ZipFile(buffer, "w") as shard:
            for group, accumulator in zip(groups, accumulators, strict=True):
                shard.writestr(f"{accumulator.layout}.json", json.dumps([self._name(each) for each in group]))
                shard.writestr(f"{accumulator.layout}.npy", accumulator.packed())
        return buffer.getvalue()

    def merge(self, shards: Iterable[bytes], context: Context) -> Answers:
        """What `run` would give, from every replicate's shard in order."""
        groups, parts = by_layout(self.quantities), []
        for data in shards:
            with zipfile.ZipFile(io.BytesIO(data)) as shard:
                parts.append([self._unpacked(shard, group) for group in groups])
        return self._answers(groups, [Accumulator.stacked(of_group) for of_group in zip(*parts, strict=True)], context)

    def _unpacked(self, shard: zipfile.ZipFile, group: Sequence[Quantity]) -> Accumulator:
        rows = {name: row for row, name in enumerate(json.loads(shard.read(f"{group[0].layout}.json")))}
        accumulator = Accumulator.unpacked(shard.read(f"{group[0].layout}.npy"))
        return accumulator.take(np.array([rows[self._name(quantity)] for quantity in group]))

    def _name(self, quantity: Quantity) -> str:
        return min(map(repr, self._keys[quantity]))

    def _probed(self, groups: Groups, accumulators: Sequence[Accumulator]) -> dict[Quantity, Probed]:
        return {
            quantity: Probed(question.trait, accumulator, row)
            for group, accumulator in zip(groups, accumulators, strict=True)
            for row, quantity in enumerate(group)
            for key in self._keys[quantity]
            if (question := self._questions[key]).probed
        }

    def _answers(self, groups: Groups, accumulators: Sequence[Accumulator], context: Context) -> Answers:
        return {key: answer for key, (answer,) in self._read(groups, accumulators, context, ONE_CASE).items()}

    def _read(
        self, groups: Groups, accumulators: Sequence[Accumulator], context: Context, cases: Floats
    ) -> dict[Key, Sequence[Any]]:
        """Each question's answer in each case."""
        found = probe_tails(self._plan, self._probed(groups, accumulators), context, self._mode, cases)
        tails = {(key, case): each for (quantity, case), each in found.items() for key in self._keys[quantity]}
        count, answers = cases.shape[1], dict[Key, Sequence[Any]]()
        for group, accumulator in zip(groups, accumulators, strict=True):
            alike: dict[tuple[Reader, int], list[tuple[int, Key]]] = {}
            for row, quantity in enumerate(group):
                for key in self._keys[quantity]:
                    question = self._questions[key]
                    alike.setdefault((question.read, len(question.arguments)), []).append((row, key))
            for asked in alike.values():
                for start in range(0, len(asked), size := max(_READ_AT_ONCE // count, 1)):
                    rows, keys = zip(*asked[start : start + size], strict=True)
                    replies = self._read_alike(keys, accumulator.take(case_rows(rows, count)), tails)
                    answers |= {key: replies[k * count : (k + 1) * count] for k, key in enumerate(keys)}
                    context.progress(0.0)
        return answers

    def _read_alike(
        self, keys: Sequence[Key], accumulator: Accumulator, tails: Mapping[tuple[Key, int], Tails]
    ) -> Sequence[Any]:
        questions, cases = [self._questions[key] for key in keys], len(accumulator) // len(keys)
        independent = self._plan.design.sampler == "random" and not self._plan.coupling.supplied
        traits = [question.trait for question in questions for _ in range(cases)]
        arguments = np.array([question.arguments for question in questions], float).repeat(cases, axis=0)
        own = [*map(tails.get, product(keys, range(cases)))] if tails else []
        with np.errstate(all="ignore"):
            return questions[0].read(Sample(accumulator, traits, independent, own), *arguments.T)


def _covering(quantities: Sequence[Quantity]) -> Quantity:
    """A quantity that keeps all that any of these, which are of the same nodes, needs."""
    if len(quantities) == 1:
        return quantities[0]
    return quantities[0]._replace(
        ranked=any(each.ranked for each in quantities),
        excesses=any(each.excesses for each in quantities),
        staged=any(each.staged for each in quantities),
    )

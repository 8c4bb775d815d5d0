"""A model made ready to run: its design, its correlations and its evidence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from quincunx.distributions.draws import ZERO
from quincunx.engine.budget import WorkMeter
from quincunx.engine.context import Context
from quincunx.engine.correlation.groups import Coupling, couple
from quincunx.engine.correlation.supplier import Supplier
from quincunx.engine.evidence.calibration import Calibration, Sampling
from quincunx.engine.evidence.conditioning import ConditionedGraph, Unsolvable
from quincunx.engine.evidence.search import Untrusted
from quincunx.engine.machine.program import ONE_CASE, Program, Supplied
from quincunx.engine.machine.reuse import RecentCode
from quincunx.engine.sampling.design import Block, Design
from quincunx.graph.nodes import Node, walk
from quincunx.language.model import LoweredModel
from quincunx.numerics.arrays import Floats
from quincunx.schemas.errors import ErrorDetail, RequestError, RunError, pointer

PILOT_TRIALS = 4096
_USUAL_TRIALS = 2**16
_CONDITIONS_SHOWN = 5
_ROWS_FLOATS = 2**22

Evaluate = Callable[[Block], Floats]
"""Gives some nodes' values by node, replicate and trial. Several threads may call it at once."""


class Held(NamedTuple):
    """The values of some nodes in all the trials of one design."""

    design: Design
    nodes: Sequence[Node]
    replicates: Sequence[Floats]
    """Each is by node and trial."""

    def at(self, block: Block) -> Floats:
        """By node, replicate and trial."""
        trials = slice(block.start, block.start + block.trials)
        return np.stack([self.replicates[r][:, trials] for r in block.replicates], axis=1)


@dataclass(frozen=True)
class Plan:
    """A compiled model with its random numbers. A block of trials is a pure function of the plan and its place."""

    lowered: LoweredModel
    design: Design
    coupling: Coupling
    context: Context
    piloted: bool = True
    """If not, nothing is sampled, and the plan serves only to check the request."""
    adapts: bool = True
    """Whether a proposal may be fitted to the posterior. Some stored runs were made without."""
    held: Held | None = None
    """Values that need not be computed again, as long as the design is theirs."""
    _calibrated: dict[tuple, ConditionedGraph] = field(default_factory=dict)
    """The graphs whose proposals have been fitted, by their conditions. Copies of the plan share them."""
    _code: RecentCode = field(default_factory=RecentCode)

    @classmethod
    def of(
        cls,
        lowered: LoweredModel,
        context: Context,
        piloted: bool = True,
        beside: "Plan | None" = None,
        coupling: Coupling | None = None,
    ) -> "Plan":
        """A plan made `beside` another has its seed and its trials, and the same random numbers for shared draws."""
        settings, coupling = lowered.request.settings, coupling or couple(lowered, context)
        seed, samples = (beside.design.seed, beside.design.samples) if beside else (settings.seed, settings.samples)
        shared = (*beside.lowered.streams, *beside.coupling.uniforms) if beside else ()
        design = Design.of(settings.sampler, seed, samples, (*shared, *lowered.streams, *coupling.uniforms))
        return cls(lowered, design, coupling, context, piloted)

    def sized(self, samples: int) -> "Plan":
        return replace(self, design=replace(self.design, samples=samples))

    @cached_property
    def conditioned(self) -> ConditionedGraph:
        """Maps the model's nodes to those that are run, and holds the weight that `given` puts on a trial."""
        try:
            return self._with((), self.lowered.given, self._calibration.prior, "")
        except Untrusted as doubt:
            conditions = " and ".join(
                f"'{text[:200]}'" for text in self.lowered.request.model.given[:_CONDITIONS_SHOWN]
            )
            detail = f"The run is given {conditions}, but the posterior cannot be trusted: {doubt}"
            raise RunError("too_few_samples", detail) from None

    def under(self, condition: Node | None, where: str) -> ConditionedGraph:
        """The graph under one more condition, which stands at the pointer `where`."""
        if condition is None:
            return self.conditioned
        try:
            return self._with(self.lowered.given, [condition], self.conditioned, where)
        except Untrusted as doubt:  # Only its own query is lost.
            return replace(self.conditioned, holds=ZERO, weight=ZERO, doubt=str(doubt))

    def _with(
        self, earlier: Sequence[Node], added: Sequence[Node], known: ConditionedGraph, where: str
    ) -> ConditionedGraph:
        if not added:
            return known
        key = (*earlier, *added, self.piloted, self.adapts, self.design.seed)
        try:
            graph = self._calibrated.get(key) or self._calibration.graph(known, earlier, added)
        except Unsolvable as error:
            k, condition = next(each for each in enumerate([*earlier, *added]) if error.equality in walk(each[1:]))
            where = pointer("model", "given", k) if k < len(self.lowered.given) else where
            raise RequestError.of(ErrorDetail(where, f"In {self.lowered.describe(condition)}: {error}")) from None
        if graph.calibrated:
            self._calibrated[key] = graph
        return graph

    @cached_property
    def _calibration(self) -> Calibration:
        coupling = self.coupling
        prior = ConditionedGraph((coupling.rewrite,), pinned=frozenset(coupling.supplied))
        reordered = walk([*coupling.supplied, *(node for stage in coupling.stages for node in stage.nodes)])
        sampling = Sampling(
            partial(self.head, limit=PILOT_TRIALS),
            partial(self.sized(_USUAL_TRIALS).head, limit=_USUAL_TRIALS),
            lambda name: np.random.default_rng(self.design.key(f"#posterior/{name}")),
            self.context.part(0, 0),
        )
        uniforms = {node for node in reordered if node.op == "uniform"}
        return Calibration(prior, self.lowered.traits, uniforms, sampling if self.piloted else None, self.adapts)

    @cached_property
    def _supplier(self) -> Supplier | None:
        coupling = self.coupling
        return Supplier(coupling.stages, coupling.supplied, self.design, self.context) if coupling.stages else None

    def program(self, roots: Sequence[Node], supplied: Supplied) -> Program:
        """As `Program`, but with the code of an earlier one where that serves."""
        return self._code.program(roots, self.context.limits, supplied)

    def evaluator(self, nodes: Sequence[Node], cases: Floats = ONE_CASE) -> Evaluate:
        """`nodes` have been through a `ConditionedGraph`. Each has a row for each of the `cases`, as in `Program`."""
        held = self.held if self.held and self.held.design is self.design else None
        program = self.program(nodes, [*self.coupling.supplied, *(held.nodes if held else ())])
        streams, supplier = self.design.streams(program.uniforms), self._supplier

        def run(block: Block, reordered: Floats, meter: WorkMeter) -> Floats:
            supplied = reordered.reshape(-1, len(block.replicates), block.trials)
            supplied = np.concatenate([supplied, held.at(block)]) if held else supplied
            return program.run(streams, block, supplied, meter, cases)

        def evaluate(block: Block) -> Floats:
            meter = WorkMeter(self.context, block.trials * len(block.replicates) / self.design.samples)
            if supplier is None:
                return run(block, np.empty(0), meter)
            parts = [run(part, supplied, meter) for part, supplied in supplier.pieces(block)]
            return np.concatenate(parts, axis=2).reshape(len(parts[0]), len(block.replicates), block.trials)

        return evaluate

    def rows(self, nodes: Sequence[Node], limit: int | None = None, cases: Floats = ONE_CASE) -> Iterator[Floats]:
        """The run's own trials in order, a few at a time, by node and trial. `nodes` are as for `evaluator`."""
        evaluate, left = self.evaluator(nodes, cases), self.design.samples if limit is None else limit
        rows = len(nodes) * cases.shape[1]
        length = max(16, min(2**15, _ROWS_FLOATS // max(rows, 1)))
        for batch in self.design.batches(min(length, left)):
            for block in self.design.blocks(batch, length):
                if left <= 0:
                    return
                values = evaluate(block._replace(trials=min(block.trials, left))).reshape(rows, -1)
                yield values[:, :left]
                left -= values.shape[1]

    def head(self, nodes: Sequence[Node], limit: int, cases: Floats = ONE_CASE) -> Floats:
        """The first trials, by node and trial."""
        return np.concatenate(list(self.rows(nodes, limit, cases)), axis=1)

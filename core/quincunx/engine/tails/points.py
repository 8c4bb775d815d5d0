"""Evaluates nodes at points that the probe chooses, each a standard normal score for every draw."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quincunx.distributions.draws import Draw
from quincunx.engine.blocks import at_points
from quincunx.engine.budget import operations
from quincunx.engine.machine.schedule import is_uniform
from quincunx.engine.plan import Plan
from quincunx.engine.sampling.tables import look_up, normal_cdf_table
from quincunx.engine.tails.steering import LOOPED, Leaning
from quincunx.graph.laws import Law
from quincunx.graph.loops import column
from quincunx.graph.nodes import Node, apply, constant, operands, require, walk
from quincunx.graph.rewriting import Rewrite
from quincunx.numerics.arrays import Floats

_HELD_FLOATS, _FEWEST_HELD = 2**22, 128
"""So many scores are evaluated at once at most, unless that would leave fewer than so many points."""
_WORK_OF_A_SCORE = 15
_MOST_LOOPED_DRAWS = 2**15
"""So many draws in loops are steered at most. Later ones are drawn as in an ordinary trial."""
_PILOT_TRIALS = 256
_UNKNOWN_TERMS = 8
"""The terms that are steered in an inner loop whose count has random parameters."""
_LONGEST_LOOP = 30
"""As a multiple of a loop's usual count, plus 10. A point with a larger count is passed over, for its cost."""
_MOST_OUTCOMES, _RARE_IN_THE_MIDDLE = 64, 0.1
"""In a list of up to so many outcomes, one is hard to reach if its chance is below this share of those on each side."""


class AtPoints:
    """Some roots as a function of points. Arrays of points are by draw and point.

    `draws` has the node for each row of a point. The first `steered` are those in `leanings`, and a draw in a loop
    stands among these once for each step. Nodes of one stream, as the variants of a model have, share their rows.
    """

    def __init__(self, plan: Plan, roots: Sequence[Node], leanings: Mapping[Node, Leaning], cases: Floats) -> None:
        self._context, self._cases, nodes = plan.context.part(0, 0), cases, walk(roots, operands)
        steered = {stream(node): node for node in nodes if node in leanings}
        counts = _usual_counts(plan, [node for node in nodes if node.op == "term"], cases)
        room = max(_MOST_LOOPED_DRAWS // max(sum(node.op in LOOPED for node in steered.values()), 1), 1)
        self.draws: list[Node] = []
        spans: dict[str, range] = {}
        self._sizes = {name: [size for _, size in _nest(node, counts)] for name, node in steered.items()}
        self._steps = {
            node: np.flatnonzero(leanings[node])[:room] for node in nodes if isinstance(leanings.get(node), np.ndarray)
        }
        """For a draw that is steered at only some steps of its loop, those steps."""
        sides: list[float] = []
        for name, node in steered.items():
            count = min(math.prod(self._sizes[name]), room)
            own = np.take(leanings[node], self._steps[node]) if node in self._steps else np.full(count, leanings[node])
            spans[name] = range(len(self.draws), len(self.draws) + len(own))
            self.draws += [node] * len(own)
            sides += own.tolist()
        self.steered = len(self.draws)
        self.leanings = np.array(sides)
        uniforms = [node for node in nodes if node.op == "uniform"]
        rows = {name: spans[name].start for name, node in steered.items() if node.op == "uniform"}
        for node in uniforms:
            if rows.setdefault(node.data, len(self.draws)) == len(self.draws):
                self.draws.append(node)
        supplied = {node: rows[node.data] for node in uniforms}
        looped = {node: spans[stream(node)] for node in nodes if node.op in LOOPED and node in leanings}
        for node, span in list(looped.items()):
            if is_uniform(node) and len(span) == math.prod(node.data):  # A row for every step.
                supplied[node] = looped.pop(node).start
        self._exchanges = {
            spans[stream(node.args[0])]: exchange
            for node in nodes
            if node.op == "table" and node.args[0] in leanings and (exchange := _rarest_last(node.data))
        }
        self.most_points = max(_HELD_FLOATS // max(len(self.draws), len(roots) * cases.shape[1]), _FEWEST_HELD)
        self._place, self._points = Node("uniform"), Node("uniform")
        """Supplied with each point's place among those that are evaluated together, and with their number."""
        self._table: Floats | None = None
        """The points' uniforms, where loops can read them."""
        if looped or counts:
            self._table = np.empty((len(self.draws) + 2) * self.most_points)
            roots = self._with_steered_loops(roots, nodes, looped, counts)
        self._roots = roots
        self._program = plan.program(
            roots, supplied | {self._place: len(self.draws), self._points: len(self.draws) + 1}
        )

    def __call__(self, scores: Floats) -> Floats:
        """The values by row, as `Program` gives them, and point. It takes up to `most_points` points."""
        cdf, (rows, count) = normal_cdf_table(), scores.shape
        table = np.empty((rows + 2) * count) if self._table is None else self._table[: (rows + 2) * count]
        uniforms = table.reshape(rows + 2, count)
        look_up(cdf.kind, cdf.data, scores.ravel(), table[: rows * count])
        uniforms[-2], uniforms[-1] = np.arange(count), count
        for span, (ends, offsets) in self._exchanges.items():
            uniforms[span.start : span.stop] += offsets[np.searchsorted(ends, uniforms[span.start : span.stop])]
        return at_points(self._program, uniforms, self._context, 1.0, self._cases)

    @property
    def work(self) -> float:
        """The operations at one point."""
        return operations(self._roots) + _WORK_OF_A_SCORE * len(self.draws)

    def _with_steered_loops(
        self, roots: Sequence[Node], nodes: Sequence[Node], looped: Mapping[Node, range], counts: Mapping[Node, int]
    ) -> list[Node]:
        """The roots, with these draws in loops read from their rows of the point, and with a limit on random counts.

        A loop would otherwise hash all its draws from one uniform, so that no step of a search could move just one.
        """
        rewrite = Rewrite({self._place: self._place})  # The replacements follow, each made of earlier ones.
        for node in nodes:
            if node in counts and not node.args[0].fixed and not node.args[0].free:
                count = rewrite(node.args[0])
                short = apply("le", count, _LONGEST_LOOP * (counts[node] + 10))
                rewrite.images[node] = Node("term", (require(short, count),), node.data)
            elif node in looped:
                step, listed = constant(0), constant(1)
                for (position, _), size in zip(_nest(node, counts), self._sizes[stream(node)], strict=True):
                    step = step * size + rewrite(position)
                    listed = listed * apply("lt", rewrite(position), size)
                if node in self._steps:
                    places = np.full(math.prod(node.data), len(looped[node]))
                    places[self._steps[node]] = range(len(looped[node]))
                    step = column(places, step)
                listed = listed * apply("lt", step, len(looped[node]))
                entry = (looped[node].start + step * listed) * self._points + self._place
                rewrite.images[node] = apply("if", listed, apply("column", entry, data=self._table), rewrite(node))
        return [rewrite(root) for root in roots]


def stream(draw: Node) -> str:
    """The name of the random numbers behind a `uniform` node, or behind a draw in a loop."""
    return stream(draw.args[0]) if draw.op in LOOPED else str(draw.data)


def _nest(draw: Node, counts: Mapping[Node, int]) -> list[tuple[Node, int]]:
    """For each loop around a draw, from the outermost: the node that counts its steps, and how many to steer."""
    if draw.op not in LOOPED:
        return []
    source, position = draw.args
    size = math.prod(draw.data) if draw.op == "indexed" else counts.get(position, _UNKNOWN_TERMS)
    return [*_nest(source, counts), (position, size)]


def _usual_counts(plan: Plan, terms: Sequence[Node], cases: Floats) -> dict[Node, int]:
    """For each loop's `term`, a count that few trials pass."""
    found, unknown = dict[Node, float](), list[Node]()
    for term in terms:
        count = term.args[0]
        if count.value is not None:
            found[term] = count.value
        elif count.op == "draw" and (draw := Draw.of(count)).fixed and draw.law and draw.law.moments[1] < math.inf:
            found[term] = (draw.loc.value or 0) + draw.law.moments[0] + 2 * draw.law.moments[1]
        elif count.free:
            found[term] = _UNKNOWN_TERMS
        else:
            unknown.append(term)
    if unknown:
        pilot = np.nan_to_num(plan.head([term.args[0] for term in unknown], _PILOT_TRIALS, cases), posinf=0)
        found.update(
            zip(unknown, np.quantile(pilot, 0.98, axis=1).reshape(len(unknown), -1).max(axis=1).tolist(), strict=True)
        )
    return {term: max(math.ceil(count), 1) for term, count in found.items()}


def _rarest_last(law: Law) -> tuple[Floats, Floats] | None:
    """For a list of outcomes with a rare one in the middle, where no tail leads: a way to put them in order of rarity.

    The unit interval is cut into one piece for each outcome, and the pieces are moved, which keeps a uniform uniform.
    Gives the inner ends of the pieces in the new order, and how far to move each piece back.
    """
    if law.atoms is None or not 2 < len(law.atoms) <= _MOST_OUTCOMES:
        return None
    ends = law.cdf(law.atoms)
    chances = np.diff(ends, prepend=0)
    if not (chances < _RARE_IN_THE_MIDDLE * np.minimum(ends - chances, 1 - ends)).any():
        return None
    order = np.argsort(-chances, kind="stable")
    new_ends = np.cumsum(chances[order])
    return new_ends[:-1], ends[order] - new_ends

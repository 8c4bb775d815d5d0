"""Evaluates a model at points that an analysis chooses."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from quincunx.engine.blocks import at_points
from quincunx.engine.machine.program import ONE_CASE
from quincunx.engine.plan import Plan
from quincunx.graph.nodes import Node, walk
from quincunx.graph.rewriting import Rewrite
from quincunx.numerics.arrays import Floats
from quincunx.schemas.errors import ErrorDetail, RunError

_SAME = Rewrite({})


def uniforms_behind(roots: Sequence[Node]) -> list[Node]:
    """The random numbers on which the roots depend."""
    return [node for node in walk(roots) if node.op == "uniform"]


def resting_on(sources: Iterable[Node], roots: Iterable[Node]) -> set[Node]:
    """The sources, and the nodes behind the roots that depend on any of them."""
    found = set(sources)
    for node in walk(roots):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


class Probe:
    """The `roots` as a function of points that the caller chooses, in place of the sampler's trials.

    A point gives a value to each of the `coordinates`, which must be all that is random behind the roots. If the roots
    come from a rewritten graph, `image` maps the model's own nodes into it, so that an error can name variables.
    In a plan with parameters, each root has a row for each of the `cases`.
    """

    def __init__(
        self,
        plan: Plan,
        roots: Sequence[Node],
        coordinates: Sequence[Node],
        image: Callable[[Node], Node] = _SAME,
        cases: Floats = ONE_CASE,
    ) -> None:
        self._plan, self._roots, self._coordinates, self._image = plan, roots, coordinates, image
        self._program = plan.program(roots, coordinates)
        self._cases = cases

    def __call__(self, points: Floats) -> Floats:
        """From values by coordinate and point, to values by root and point."""
        share = points.shape[1] / self._plan.design.samples
        return at_points(self._program, points, self._plan.context, share, self._cases)

    def defined(self, points: Floats, analysis: str) -> Floats:
        """The values at the points. If any is not finite, the run fails with an error that names the `analysis`."""
        values = self(points)
        if not (finite := np.isfinite(values).all(axis=0)).all():
            raise self.undefined(points[:, finite.argmin()], analysis)
        return values

    def undefined(self, point: Floats, analysis: str) -> RunError:
        """The failure for a point at which a root is not finite."""
        lowered, behind = self._plan.lowered, set(walk(self._roots))
        named = {
            name: node
            for name, value in {**lowered.variables, **lowered.inputs}.items()
            if isinstance(value, Node) and value.value is None and (node := self._image(value)) in behind
        }
        found = Probe(self._plan, list(named.values()), self._coordinates)(point[:, None])[:, 0]
        values = dict(zip(named, found.tolist(), strict=True))
        origin = next((name for name in lowered.variables if not np.isfinite(values.get(name, 0))), None)
        inputs = dict([(name, values[name]) for name in lowered.inputs if np.isfinite(values.get(name, np.nan))][:12])
        shown = ", ".join(f"{name} = {value:.6g}" for name, value in inputs.items())
        detail = (
            f"An undefined or infinite value arose in {repr(origin) if origin else 'a query'}, too rarely for the "
            f"run's own trials to meet it. {analysis} did, with {shown}. "
            "Guard it with if(...), or truncate an input with lower= or upper=."
        )
        faults = [ErrorDetail(lowered.definitions[origin].where, detail)] if origin else []
        return RunError("undefined_value", detail, faults, {"variable": origin, "inputs": inputs})

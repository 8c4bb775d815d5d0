"""Lets a job's trials, its probe of the tails and its search for drivers share one compilation of the model."""

from collections import deque
from collections.abc import Sequence

from quincunx.engine.machine.compiler import Compiler
from quincunx.engine.machine.program import Program, Supplied, without_uniforms
from quincunx.graph.nodes import Node, operands, walk
from quincunx.graph.operations import ELEMENTWISE
from quincunx.schemas.limits import Limits

_KEPT = 8
_MOST_SURPLUS = 0.25
"""Code is used again if it computes no more than this share of nodes besides those that are wanted."""


class RecentCode:
    """The code that one job has compiled last. Using it again changes no value."""

    def __init__(self) -> None:
        self._kept: deque[Compiler] = deque(maxlen=_KEPT)

    def program(self, roots: Sequence[Node], limits: Limits, supplied: Supplied) -> Program:
        precomputed = without_uniforms(supplied)
        alike = [each for each in list(self._kept) if each.precomputed == precomputed]
        compiled = next((each for each in alike if _serves(each, roots)), None)
        if compiled is None:
            self._kept.appendleft(compiled := Compiler(roots, limits, precomputed))
        return Program(roots, limits, supplied, compiled)


def _serves(compiled: Compiler, roots: Sequence[Node]) -> bool:
    """Whether the code computes these roots, and little else: only some arithmetic, such as a query's comparison."""
    if list(roots) == compiled.roots:
        return True
    if compiled.interpolates_perts or not set(roots) <= set(compiled.roots):
        return False
    wanted = set(walk(roots, operands))
    behind = walk(compiled.roots, lambda node: () if node in wanted else operands(node))
    surplus = [node for node in behind if node not in wanted and node.value is None]
    stored = len(compiled.roots) - len(roots)
    return len(surplus) + stored <= _MOST_SURPLUS * len(wanted) and all(node.op in ELEMENTWISE for node in surplus)

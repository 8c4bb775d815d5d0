"""The inputs behind some outputs, as rows of the points at which the model is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quincunx.analysis.common.factors import Factors
from quincunx.analysis.common.probe import uniforms_behind
from quincunx.distributions.draws import Draw
from quincunx.engine.plan import Plan
from quincunx.graph.nodes import Node, walk
from quincunx.numerics.arrays import Flags, Indices


@dataclass(frozen=True)
class Inputs:
    """Inputs are numbered in the order of `names`. A point gives a value to each of the `coordinates`."""

    names: list[str]
    values: list[Node | None]
    """The number that stands for each input, if one does."""
    is_derived: Flags
    """Whether that number also depends on other inputs, as in `normal(mu, 1)` with a random `mu`."""
    coordinates: list[Node]
    """The inputs' uniforms, and the draws that a correlation or a measurement sets directly."""
    owners: Indices
    """The input to which each coordinate belongs."""
    behind: Flags
    """By output and input: whether the output depends on the input. Each case counts as another output."""
    ties: Indices
    """Inputs that a correlation or a condition makes dependent share a number here."""

    @classmethod
    def of(cls, plan: Plan, factors: Factors, outputs: Sequence[Node], cases: int) -> "Inputs":
        masks, used = factors.masks, list(factors.used.values())
        owner_of = {node: k for k, factor in enumerate(used) for node in factor.uniforms}
        for node, uniforms in _set_directly(plan).items():
            if node in masks and len(owners := {owner_of[uniform] for uniform in uniforms}) == 1:
                owner_of[node] = owners.pop()
        values = [factor.value if factor.value in masks else None for factor in used]
        is_derived = np.array([value is None or masks[value].bit_count() > 1 for value in values])
        behind = np.array([_flags(masks[node], len(used)) for node in outputs]).repeat(cases, axis=0)
        owned = np.array(list(owner_of.values()))
        return cls(list(factors.used), values, is_derived, list(owner_of), owned, behind, _ties(plan, owner_of))

    def rows(self, chosen: Sequence[int] | Indices) -> Flags:
        """Which coordinates belong to the chosen inputs."""
        flags = np.zeros(len(self.names), bool)
        flags[chosen] = True
        return flags[self.owners]


def _flags(mask: int, count: int) -> Flags:
    packed = np.frombuffer(mask.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").astype(bool)


def _set_directly(plan: Plan) -> dict[Node, list[Node]]:
    """The values that do not follow from their uniforms, each with those uniforms.

    `cholesky` overwrites its members, and a measurement solves for one draw.
    """
    mixed = [member for group in plan.coupling.groups if group.method == "cholesky" for member in group.members]
    found = {node: uniforms_behind([node]) for node in (member.draw or member.node for member in mixed)}
    conditioned = plan.conditioned
    for node in walk(plan.lowered.given) if conditioned.weighted else ():
        if node.op == "draw" and (uniform := Draw.of(node).u).op == "uniform":
            image = conditioned(node)
            if image.op != "draw" or Draw.of(image).u is not conditioned(uniform):
                found[node] = [uniform]
    return found


def _ties(plan: Plan, owner_of: dict[Node, int]) -> Indices:
    """Joins the inputs behind each pair of correlated members, and those behind each condition."""
    links = [uniforms_behind([condition]) for condition in plan.lowered.given]
    for group in plan.coupling.groups:
        behind = [uniforms_behind([member.node]) for member in group.members]
        is_linked = (group.target.matrix != 0) | bool(group.request.df)
        # Each row is linked as a whole, and a full matrix has only one distinct row.
        for row in {row.tobytes(): row for row in is_linked if row.sum() > 1}.values():
            links.append([uniform for k in np.flatnonzero(row) for uniform in behind[k]])
    # A uniform that no output uses can still tie two that they do, so it gets a number too.
    count, numbers = max(owner_of.values()) + 1, dict(owner_of)
    joined = [[numbers.setdefault(uniform, len(numbers)) for uniform in link] for link in links]
    ties = np.arange(len(numbers))
    for members in filter(None, joined):
        ties[np.isin(ties, ties[members])] = ties[members[0]]
    return ties[:count]

"""What is kept of the trials' values, replicate by replicate: power sums, extremes and, if wanted, sorted runs."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from quincunx.engine.sampling.design import Block
from quincunx.engine.statistics.runs import SortedRun, SortedRuns, closed, joined
from quincunx.engine.statistics.sorting import sorted_runs
from quincunx.engine.statistics.sums import CENTRE, CHECKPOINTS, HIGH, LOW, SCALE, SUM_COLUMNS, add_stages, add_sums
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Flags, Floats, Indices


class Layout(NamedTuple):
    """What an accumulator keeps for each of its quantities. Quantities with one layout share an accumulator."""

    nodes: int = 1
    conditional: bool = False
    """Whether trials have weights."""
    weighted: bool = False
    ranked: bool = False
    excesses: bool = False
    staged: bool = False


class Quantity(NamedTuple):
    """Values to estimate statistics of. With several nodes, their cross products are kept too."""

    nodes: tuple[Node, ...]
    weight: Node | None = None
    """Each trial's weight. A trial of weight 0 is left out, whatever its values."""
    weighted: bool = False
    """Whether weights can be other than 0 and 1."""
    ranked: bool = False
    """Whether to keep the values in order, for quantiles."""
    excesses: bool = False
    """Whether a long run must also keep what lies above each of its knots, for tail means."""
    staged: bool = False
    """Whether to record the mean at checkpoints along the way."""

    @property
    def layout(self) -> Layout:
        return Layout(len(self.nodes), self.weight is not None, self.weighted, self.ranked, self.excesses, self.staged)


@dataclass
class Accumulator:
    """The running totals of some quantities in some neighbouring replicates. See `sums` for frames and columns."""

    layout: Layout
    frames: Floats
    """By quantity, node, replicate and column."""
    sums: Floats
    """By quantity, node, replicate and column."""
    stages: Floats
    """By quantity, total (count, weight, first power), stage between checkpoints, and replicate."""
    products: Floats
    """By quantity, replicate and two nodes: the weighted sum of products of their scaled values. Empty for one node."""
    runs: list[SortedRuns] = field(default_factory=list)
    """The sorted values, in one piece for each batch of replicates."""
    _growing: list[SortedRun] = field(default_factory=list)
    """Each quantity's run, while a replicate of several blocks is under way."""

    @classmethod
    def empty(cls, layout: Layout, quantities: int, replicates: int) -> "Accumulator":
        frames = np.zeros((quantities, layout.nodes, replicates, 4))
        frames[..., LOW], frames[..., HIGH] = np.inf, -np.inf
        paired = layout.nodes if layout.nodes > 1 else 0
        return cls(
            layout,
            frames,
            np.zeros((quantities, layout.nodes, replicates, SUM_COLUMNS)),
            np.zeros((quantities, 3, CHECKPOINTS * layout.staged, replicates)),
            np.zeros((quantities, replicates, paired, paired)),
        )

    @classmethod
    def stacked(cls, parts: Sequence["Accumulator"]) -> "Accumulator":
        """The accumulator of all the parts' replicates, in order."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            parts[0].layout,
            np.concatenate([part.frames for part in parts], axis=2),
            np.concatenate([part.sums for part in parts], axis=2),
            np.concatenate([part.stages for part in parts], axis=3),
            np.concatenate([part.products for part in parts], axis=1),
            [runs for part in parts for runs in part.runs],
        )

    def __len__(self) -> int:
        """The number of quantities."""
        return len(self.frames)

    def take(self, rows: Indices) -> "Accumulator":
        """The accumulator of only these quantities."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        totals = (self.frames[rows], self.sums[rows], self.stages[rows], self.products[rows])
        return Accumulator(self.layout, *totals, [runs.take(rows) for runs in self.runs])

    def add(self, block: Block, size: int, values: Floats, weights: Floats, weight_rows: Indices) -> Flags:
        """Take in a block of replicates that are `size` trials long.

        `values`, by quantity, node, replicate and trial, is overwritten. Under conditions, quantity k weighs by
        `weights[weight_rows[k]]`; otherwise `weight_rows` is empty. Returns which quantities were finite in every
        trial that counts. Unless all were, the accumulator is of no further use.
        """
        finite = add_sums(values, weights, weight_rows, self.frames, self.sums)
        if not finite.all():
            return finite
        if self.layout.staged:
            ends = np.clip((size >> np.arange(CHECKPOINTS, 0, -1)) - block.start, 0, block.trials)
            add_stages(values, weights, weight_rows, ends, self.frames, self.stages)
        if self.layout.nodes > 1:
            for k, own in enumerate(values):
                self._add_products(k, own, weights[weight_rows[k]] if weight_rows.size else None)
        elif self.layout.ranked:
            self._add_runs(block, size, sorted_runs(values[:, 0], weights, weight_rows, self.layout.weighted))
        return finite

    def _add_runs(self, block: Block, size: int, runs: SortedRuns) -> None:
        if block.trials == size:
            self.runs = [runs]
            return
        excesses, new = self.layout.excesses, [runs.run(k, 0) for k in range(len(self.frames))]
        self._growing = (
            [joined(*pair, excesses) for pair in zip(self._growing, new, strict=True)] if block.start else new
        )
        if block.start + block.trials == size:
            frames = self.frames[:, 0, 0]
            whole = [closed(run, f[LOW], f[HIGH], excesses) for run, f in zip(self._growing, frames, strict=True)]
            self.runs, self._growing = [SortedRuns.of(whole)], []

    def _add_products(self, k: int, values: Floats, weights: Floats | None) -> None:
        frames = self.frames[k]
        if weights is not None:
            values[:, weights == 0] = 0
        values -= frames[:, :, CENTRE, None]
        values *= 1 / np.where(frames[:, :, SCALE, None] > 0, frames[:, :, SCALE, None], 1)
        if weights is not None:
            values *= np.sqrt(weights)
        for r, products in enumerate(self.products[k]):
            products += values[:, r] @ values[:, r].T

    def packed(self) -> bytes:
        """As plain arrays, for another process. Nothing is pickled."""
        buffer, runs = io.BytesIO(), [array for piece in self.runs for array in piece]
        for array in (np.array(self.layout), self.frames, self.sums, self.stages, self.products, *runs):
            np.save(buffer, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def unpacked(cls, data: bytes) -> "Accumulator":
        buffer, arrays = io.BytesIO(data), []
        while buffer.tell() < len(data):
            arrays.append(np.load(buffer, allow_pickle=False))
        layout, frames, sums, stages, products, *runs = arrays
        step = len(SortedRuns._fields)
        pieces = [SortedRuns(*runs[k : k + step]) for k in range(0, len(runs), step)]
        return cls(Layout(*layout.tolist()), frames, sums, stages, products, pieces)

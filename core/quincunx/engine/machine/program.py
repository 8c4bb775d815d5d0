"""A compiled graph, and the memory in which the interpreter runs it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from quincunx.engine.machine import interpreter as m
from quincunx.engine.machine.compiler import Compiler, Sort
from quincunx.engine.machine.loops import LONGEST_TILE, WORK_FLOATS
from quincunx.engine.machine.schedule import is_uniform
from quincunx.engine.sampling.design import Block, Design
from quincunx.engine.sampling.samplers import Streams, new_state
from quincunx.graph.nodes import Node
from quincunx.numerics.arrays import Floats, Indices
from quincunx.schemas.limits import Limits

_USUAL_TILE = 1024
"""Long enough to repay each instruction's dispatch, and short enough that a few registers fit the fastest cache."""
_MOST_FLOATS, _SHORTEST_TILE = 2**22, 16
_PADDING = 8
"""Keeps registers from falling on the same cache sets."""
_SORTING_COST = 10
_NOTHING = np.empty((0, 0, 0))
ONE_CASE = np.empty((0, 1))
"""The `cases` of a program without parameters."""

Supplied = Sequence[Node] | Mapping[Node, int]
"""The nodes whose values are handed in at each run: in the order of their rows, or each with its row.

An `indexed` node has a row for each step, from that one on. If only its uniform is supplied, each is hashed from that.
"""
Watch = Callable[[int], None]
"""Takes the operations done since it was last called. To stop the work, it raises."""


class _Space(NamedTuple):
    """The memory of one run. `memory` has the addresses of the other two."""

    memory: m.Memory
    registers: Floats
    scalars: Floats


class Program:
    """Computes the nodes `roots` for any block of trials. It never changes, so threads and runs can share it.

    The values of the `supplied` nodes, uniforms or any others, are handed in at each run, and so are the parameters.
    `compiled` is code that computes these roots among others, if there is some already.
    """

    def __init__(
        self, roots: Sequence[Node], limits: Limits, supplied: Supplied = (), compiled: Compiler | None = None
    ) -> None:
        self.rows = len(roots)
        self._compiled = compiled = compiled or Compiler(roots, limits, without_uniforms(supplied))
        self._wanted = _rows_of(roots, compiled)
        self.uniforms: list[Node] = []
        """Those that the sampler must fill."""
        self.steps = compiled.steps
        """About how many instructions a trial takes."""
        self._instructions = compiled.instructions.copy()
        self._connect(supplied if isinstance(supplied, Mapping) else {node: row for row, node in enumerate(supplied)})
        self._tile = _tile(compiled)
        self._idle: list[_Space] = []
        """The memory of runs that have ended, for later ones to use. Setting it up takes longer than a short run."""

    def _connect(self, supplied: Mapping[Node, int]) -> None:
        """Points each of the code's sources at a supplied row, or else at the sampler."""
        streams, settings = 0, []
        for node in self._compiled.sources.values():
            if node in supplied:
                settings.append((m.LOAD, supplied[node], False))
            elif node.args and node.args[0] in supplied:
                settings.append((m.LOAD, supplied[node.args[0]], True))
            else:
                settings.append((m.UNIFORM, streams, False))
                self.uniforms.append(node)
                streams += math.prod(node.data) if node.args else 1
        if settings:
            self._instructions[np.array(list(self._compiled.sources))[:, None], (m.OPCODE, m.P0, m.P1)] = settings

    def run(
        self,
        streams: Streams,
        block: Block,
        supplied: Floats = _NOTHING,
        watch: Watch | None = None,
        cases: Floats = ONE_CASE,
    ) -> Floats:
        """The roots' values by row, replicate and trial. `supplied` is laid out in the same way.

        `cases` has the parameters' values, by parameter and case. Each root then has a row for each case in turn.
        """
        assert self._compiled.parameters <= len(cases)
        trials = len(block.replicates) * block.trials
        cases, results = np.ascontiguousarray(cases), np.empty((len(self._compiled.roots), cases.shape[1], trials))
        supplied = np.ascontiguousarray(supplied).reshape(len(supplied), trials)
        try:
            space = self._idle.pop()
        except IndexError:
            space = self._new_space()
        (state := space.memory.state).fill(0)
        state[0, m.WIDTH] = min(self._tile, trials)
        where, reported = m.Trials(block.replicates[0], block.start, block.trials, new_state(streams)), 0
        while results.size:
            status = m.execute(self._instructions, space.memory, streams, where, supplied, cases, results)
            pc, _, width, _, spent, _ = state[0].tolist()
            if status == m.CALLING:
                spent += self._call(pc - 1, space.registers[:, :width], space.scalars)
                state[0, m.SPENT] = spent
            if watch:
                watch(spent - reported)
            reported = spent
            if status == m.FINISHED:
                break
        self._idle.append(space)
        return results[self._wanted].reshape(self.rows * cases.shape[1], len(block.replicates), block.trials)

    def _new_space(self) -> _Space:
        compiled, stride = self._compiled, self._tile + _PADDING
        scalars, floats = np.array(compiled.scalars), np.empty((compiled.registers + 1) * stride + 8)
        skipped = -floats.ctypes.data % 64 // 8  # Registers start at a cache line.
        registers = floats[skipped : skipped + floats.size - 8].reshape(-1, stride)
        slots, first = np.array(compiled.operands, np.int64), registers.ctypes.data
        places = np.empty((len(slots), 2), np.int64)
        places[:, 0] = np.where(slots >= 0, first + slots * (stride * 8), scalars.ctypes.data - 8 - slots * 8)
        places[:, 1] = (slots >= 0) * 8
        state = np.empty((compiled.varying_depth + 1, m.STATE_COLUMNS), np.int64)
        work = np.empty((compiled.varying_depth, WORK_FLOATS))
        owners = np.empty((compiled.varying_depth, stride), np.int64)
        spare = first + compiled.registers * stride * 8
        return _Space(m.Memory(places, state, work, owners, spare, self._tile, stride * 8), registers, scalars)

    def _call(self, pc: int, registers: Floats, scalars: Floats) -> int:
        """Does what the interpreter has handed back, and gives its cost in operations."""
        _, first, end, *_ = self._compiled.code[pc]
        what, (*slots, out) = self._compiled.calls[pc], self._compiled.operands[first:end]
        if isinstance(what, Sort):
            lanes = registers[out : out + what.rows].T.copy()
            lanes.sort()
            lanes[np.isnan(lanes[:, -1])] = np.nan  # Sorting must not hide an undefined value at the end.
            registers[out : out + what.rows] = lanes.T
            return _SORTING_COST * lanes.size
        with np.errstate(all="ignore"):
            registers[out] = what.function(*(registers[k] if k >= 0 else scalars[-1 - k :][:1] for k in slots))
        return int(what.cost * registers.shape[1])

    def at(self, supplied: Floats, watch: Watch | None = None, cases: Floats = ONE_CASE) -> Floats:
        """The roots' values by row and trial, for a program whose every uniform is supplied."""
        assert not self.uniforms
        block = Block(range(1), 0, supplied.shape[1])
        return self.run(_no_streams(), block, supplied[:, None, :], watch, cases)[:, 0]


def without_uniforms(supplied: Supplied) -> frozenset[Node]:
    """The supplied nodes that change a program's code. It is the same wherever its uniforms come from."""
    return frozenset(node for node in supplied if not is_uniform(node))


def case_rows(roots: Sequence[int], cases: int) -> Indices:
    """Where these roots' values stand in a program's results: a row for each case of each."""
    return np.add.outer(np.array(roots, np.int64) * cases, np.arange(cases)).ravel()


def _rows_of(roots: Sequence[Node], compiled: Compiler) -> slice | list[int]:
    """Where the roots stand among the code's results. If they are all of them, a slice saves copying those."""
    if compiled.roots == list(roots):
        return slice(None)
    rows = {root: row for row, root in enumerate(compiled.roots)}
    return [rows[root] for root in roots]


def _tile(compiled: Compiler) -> int:
    """The lanes in a tile. Calls to Python need long tiles to repay them."""
    tile = _USUAL_TILE if all(isinstance(call, Sort) for call in compiled.calls.values()) else LONGEST_TILE
    while tile > _SHORTEST_TILE and tile * compiled.registers > _MOST_FLOATS:
        tile //= 2
    return tile


@cache
def _no_streams() -> Streams:
    return Design.of("random", 0, 1, []).streams([])

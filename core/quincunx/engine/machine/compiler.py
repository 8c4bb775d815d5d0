"""Compiles graph nodes into instructions for the interpreter."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from quincunx.distributions.recipes import IN_A_DRAW
from quincunx.distributions.scipy.three_point import PertLaw
from quincunx.engine.machine import interpreter as m
from quincunx.engine.machine import lanewise
from quincunx.engine.machine.schedule import Duplicate, Order, Schedule, is_uniform
from quincunx.engine.sampling.tables import MOST_PERT_TABLES, inverse_table, normal_cdf_table, pert_grid
from quincunx.graph.laws import Law
from quincunx.graph.loops import IDENTITIES, SORT, column
from quincunx.graph.nodes import Node, captured
from quincunx.graph.operations import ELEMENTWISE, OPERATIONS
from quincunx.graph.traits import Spread, Traits
from quincunx.numerics.pointers import inner_loop
from quincunx.schemas.limits import Limits

_LISTWISE = {"pick": m.PICK, "bucket": m.BUCKET, "median": m.MEDIAN}
_ON_SCALARS = ELEMENTWISE | {"column", "pick", "bucket", "linear"}
"""These give a scalar when all their arguments are scalars."""

Slots = dict[Node, int]
"""Where each node's value is: a register's number, or -1 - k for scalar k."""
Then = Callable[[Node, int], None]
"""Is given a node and its slot."""


class Sort(NamedTuple):
    """A `CALL` that sorts a buffer of this many registers, lane by lane."""

    rows: int


class Compiler:
    """Makes the code that computes `roots` from their uniforms, and from the values of the `precomputed` nodes."""

    def __init__(self, roots: Sequence[Node], limits: Limits, precomputed: frozenset[Node]) -> None:
        self.roots, self.precomputed = list(roots), precomputed
        self.code: list[list[int]] = []
        self.operands: list[int] = []
        self.scalars: list[float] = []
        self.arrays: list[Any] = []
        """Kept alive here, because instructions hold their addresses."""
        self.calls: dict[int, Any] = {}
        """For each `CALL` instruction, its `Call` or its `Sort`."""
        self.sources: dict[int, Node] = {}
        """For each `LOAD` instruction, its `uniform`, `indexed` or precomputed node. `Program` connects them."""
        self.interpolates_perts = False
        """Whether some PERTs have no table of their own. The roots decide which, and so their last bits."""
        self.parameters = 0
        """How many parameters each run must give values for."""
        self.registers = self.varying_depth = self.steps = 0
        self._rounds = 1
        """How often the code that is being emitted runs, because of the loops of a fixed length around it."""
        self._limits, self._perts = limits, set[Law]()
        self._schedule = Schedule(precomputed)
        self._free: list[int] = []
        self._holders: dict[int, int] = {}
        """How many nodes have their value in each register: a draw shares its first argument's."""
        self._nest: list[tuple[Node, int]] = []
        """The indices of the open loops of a fixed length, from the outermost, and their slots."""
        self._states: dict[Node, tuple[int, int]] = {}
        """For each carried state, the slots of its buffer and of its present row in that."""
        self._kept: dict[Node, dict[int, int]] = {}
        """For a buffer that holds only some steps, the row of each."""
        self._zero = self._scalar(0.0)
        self._rows = {root: list[int]() for root in roots}
        for row, root in enumerate(roots):
            self._rows[root].append(row)
        self._elements: dict[Node, list[Node]] = {}
        """For a buffer, the roots that are fixed slots of it. They are stored as soon as it is filled."""
        scheduled = []
        for root in self._rows:
            if root.op == "reduce" and root.args[3].value is not None and root not in precomputed:
                self._elements.setdefault(self._schedule.inputs(root)[0], []).append(root)
            else:
                scheduled.append(root)
        self._each_case([*scheduled, *self._elements])
        self.instructions = np.array(self.code, np.int64)

    def _each_case(self, roots: Sequence[Node]) -> None:
        """Emit the code for what all cases share, and then a loop over the cases that stores the roots."""
        at: Slots = {}
        order = self._schedule.order(roots, at)
        if any(node.op == "parameter" for node in order):
            self._scope(self._schedule.shared_by_cases(roots), at, 0)
            order = self._schedule.order(roots, at)
        top = len(self.code)
        for root in roots:
            if root in at:
                self._store(root, at[root])
        self._in_order(order, at, at, 0, self._store)
        self._emit(m.NEXT_CASE, [], self._zero, top)

    def _store(self, node: Node, slot: int) -> None:
        if node in self._elements:
            for root in self._elements.pop(node):
                for row in self._rows.pop(root):
                    self._emit(m.STORE, [self._element(root, {node: slot}, {})], None, row)
        for row in self._rows.get(node, ()):
            self._emit(m.STORE, [slot], None, row)

    def _scope(self, roots: Collection[Node], at: Slots, depth: int, then: Then | None = None) -> None:
        """Emit the code for the roots. `at` has the slots of what is known outside, and gains those computed here.

        `then` is called for each node while its value is there. Without it, the roots' registers stay taken.
        """
        self._in_order(self._schedule.order(roots, at), at if then else [*at, *roots], at, depth, then)

    def _in_order(self, order: Order, held: Iterable[Node], at: Slots, depth: int, then: Then | None) -> None:
        """Emit the code for these nodes. A register is given back after its last use, unless its node is `held`."""
        uses = Counter(chain(held, *order.values()))
        for node, inputs in order.items():
            at[node] = slot = self._compile(node, inputs, at, depth)
            if then:
                then(node, slot)
            for arg in inputs:
                uses[arg] = left = uses[arg] - 1
                if not left:
                    self._release(at[arg])
            if node not in uses:
                self._release(slot)

    def _register(self) -> int:
        if self._free:
            register = self._free.pop()
        else:
            register, self.registers = self.registers, self.registers + 1
        self._holders[register] = 1
        return register

    def _buffer(self, rows: int) -> int:
        """The first of some neighbouring registers, which are never given back."""
        self.registers += rows
        return self.registers - rows

    def _scalar(self, value: float = math.nan) -> int:
        self.scalars.append(value)
        return -len(self.scalars)

    def _shared(self, slot: int) -> int:
        """The same slot, for one more node."""
        if slot in self._holders:
            self._holders[slot] += 1
        return slot

    def _release(self, slot: int) -> None:
        if slot in self._holders:
            self._holders[slot] -= 1
            if not self._holders[slot]:
                self._free.append(slot)

    def _emit(self, op: int, args: Sequence[int], out: int | None, p0: int = 0, p1: int = 0, p2: int = 0) -> None:
        first = len(self.operands)
        self.operands += args if out is None else [*args, out]
        self.steps += self._rounds
        self.code.append([op, first, len(self.operands), p0, p1, p2])

    def _emit_on_registers(self, op: int, args: Sequence[int], out: int, *parameters: int) -> None:
        """For kernels that cannot read a scalar in place, unless their result is one too."""
        filled = {arg: self._register() for arg in dict.fromkeys(args) if arg < 0 <= out}
        for scalar, register in filled.items():
            self._emit(m.COPY, [scalar], register)
        self._emit(op, [filled.get(arg, arg) for arg in args], out, *parameters)
        for register in filled.values():
            self._release(register)

    def _address(self, array: Any) -> tuple[int, int]:
        self.arrays.append(array)
        return array.ctypes.data, array.size

    def _compile(self, node: Node, inputs: Sequence[Node], at: Slots, depth: int) -> int:
        """Emit the code for one node, whose inputs are known, and give its slot."""
        op = node.op
        if node in self.precomputed or is_uniform(node):
            self.sources[len(self.code)] = node
            self._emit(m.LOAD, [at[inputs[0]] if inputs else self._zero], out := self._register())
            return out
        if node.value is not None:
            return self._scalar(node.value)
        args = [at[arg] for arg in inputs]
        if op in ("draw", "state") or isinstance(inputs, Duplicate):
            return self._shared(args[-1])
        if op in _WITH_OWN_SLOT:
            return _WITH_OWN_SLOT[op](self, node, dict(zip(inputs, args, strict=True)), at)
        out = self._scalar() if op in _ON_SCALARS and max(args) < 0 else self._register()
        if op in ELEMENTWISE:
            self._elementwise(node, args, out)
        elif op in lanewise.CODES or op == "indexed":
            self._lanewise("fresh" if op == "indexed" else op, args, out)
        elif op in ("table", "normal_cdf", "pert"):
            self._table(node, args, out)
        elif op in _LISTWISE:
            self._emit(_LISTWISE[op], args, out)
        elif op == "irr":
            self._emit_on_registers(m.IRR, args, out)
        elif op == "linear":
            self._emit_on_registers(m.LINEAR, args, out, 0, *self._address(np.array(node.data)))
        elif op == "column":
            self._emit(m.COLUMN, args, out, 0, *self._address(node.data))
        elif op == "call":
            self.calls[len(self.code)] = node.data
            self._emit(m.CALL, args, out)
        else:
            self._varying_loop(node, args, out, depth + 1)
        return out

    def _elementwise(self, node: Node, args: list[int], out: int) -> None:
        op = node.op
        if op == "pow" and node.args[1].value == 2:
            op, args = "mul", [args[0], args[0]]
        # Continuous terms all but never cancel, and a far tail such as 1 - u must not be rounded to 0.
        if op in ("add", "sub") and Traits()[node].spread == Spread.CONTINUOUS:
            op = f"plain_{op}"
        if node.data == IN_A_DRAW:
            op = f"quick_{op}"
        if op in lanewise.CODES:
            self._lanewise(op, args, out)
            return
        self._emit(m.UFUNC, args, out, *inner_loop(OPERATIONS[op].ufunc))
        if op == "pow":  # NaN ^ 0 and 1 ^ NaN are 1 to NumPy.
            for slot, other, hiding in ((args[0], node.args[1], 0), (args[1], node.args[0], 1)):
                if other.value == hiding or (other.value is None and Traits()[other].spread != Spread.CONTINUOUS):
                    self._emit(m.KEEP_UNDEFINED, [slot], out)

    def _lanewise(self, op: str, args: list[int], out: int) -> None:
        emit = self._emit if op in lanewise.READ_SCALARS else self._emit_on_registers
        emit(m.LANEWISE, args, out, lanewise.CODES[op])

    def _table(self, node: Node, args: list[int], out: int) -> None:
        if node.op == "table" and args[0] >= 0 and isinstance(node.data, PertLaw):
            if len(self._perts) < MOST_PERT_TABLES:
                self._perts.add(node.data)
            if node.data not in self._perts:
                args, self.interpolates_perts = [*args, self._scalar(node.data.mode)], True
        if len(args) == 2:
            self._emit(m.PERT, args, out, 0, *self._address(pert_grid()))
            return
        table = inverse_table(node.data, self._limits.max_setup_seconds) if node.op == "table" else normal_cdf_table()
        self._emit_on_registers(m.TABLE, args, out, table.kind, *self._address(table.data))

    def _varying_loop(self, node: Node, args: list[int], out: int, depth: int) -> None:
        """A `sum_of` or a `solve`. Its lanes work for trials as they need, so outer values are gathered for them."""
        body, variable = node.args
        kind, bounds = m.VARYING_LOOPS.index(node.op), len(variable.args)
        self.varying_depth = max(self.varying_depth, depth)
        self._emit_on_registers(m.ENTER, args[:bounds], out, kind, 0, self._limits.max_terms)
        top, at = len(self.code), {variable: self._register()}
        self._emit(m.STEP, [], at[variable], kind)
        for outer, slot in zip(captured(node), args[bounds:], strict=True):
            at[outer] = slot if slot < 0 else self._register()
            if slot >= 0:
                self._emit(m.GATHER, [slot], at[outer])
        held = dict.fromkeys([*at, body])
        self._scope([body], at, depth)
        self._emit_on_registers(m.TAKE, [at[body]], out, kind, top)
        self.code[top][m.P1] = len(self.code)
        for inner in held:
            self._release(at[inner])

    def _parameter(self, node: Node, inputs: Slots, at: Slots) -> int:
        self.parameters = max(self.parameters, node.data + 1)
        self._emit(m.PARAMETER, [], out := self._scalar(), node.data)
        return out

    def _pass(self, node: Node, inputs: Slots, at: Slots) -> int:
        """One loop of a fixed length, which fills some buffers. `at` gains their slots."""
        index, steps = node.args[0].args[1], dict[Node, Node]()
        for buffer in node.args:
            body, _, slot = buffer.args
            rows = buffer.data.slots
            if (kept := self._schedule.kept_steps(buffer)) is not None:  # The other steps go to one spare row.
                places = np.full(rows, float(len(kept)))
                places[kept] = range(len(kept))
                slot, rows = column(places, index), len(kept) + 1
                self._kept[buffer] = {step: row for row, step in enumerate(kept)}
            at[buffer] = self._buffer(rows)
            steps[Node("step", (body, slot))] = buffer
            if buffer.data.op in IDENTITIES:
                self._emit(m.CLEAR, [self._scalar(IDENTITIES[buffer.data.op])], at[buffer], rows)
        inside = {**inputs, index: self._scalar()}

        def accumulate(step: Node, _: int) -> None:
            if buffer := steps.get(step):
                loop = inner_loop(OPERATIONS[buffer.data.op].ufunc) if buffer.data.op in IDENTITIES else ()
                self._emit(m.ACCUMULATE, [inside[arg] for arg in step.args], at[buffer], *loop)

        self._emit(m.COPY, [self._zero], inside[index])
        top = len(self.code)
        self._nest.append((index, inside[index]))
        self._rounds *= index.data.length
        self._scope(steps, inside, 0, accumulate)
        self._rounds //= index.data.length
        self._nest.pop()
        self._emit(m.NEXT, [], inside[index], index.data.length, top)
        for buffer in node.args:
            if buffer.data.op == SORT:
                self.calls[len(self.code)] = Sort(buffer.data.slots)
                self._emit(m.CALL, [], at[buffer])
        return self._zero

    def _element(self, node: Node, inputs: Slots, at: Slots) -> int:
        buffer, k = next(iter(inputs)), node.args[3]
        if k.value is not None:
            return inputs[buffer] + (self._kept[buffer][int(k.value)] if buffer in self._kept else int(k.value))
        self._emit(m.ELEMENT, [inputs[k], inputs[buffer]], out := self._register(), buffer.data.slots)
        return out

    def _carried(self, node: Node, inputs: Slots, at: Slots) -> int:
        """A state has a row in its buffer for each step of the loops that run inside its own."""
        start, index = node.args[:2]
        own = max(k for k, (each, _) in enumerate(self._nest) if each is index)
        rows, row = 1, self._zero
        for inner, slot in self._nest[own + 1 :]:
            scaled, total = self._scalar(), self._scalar()
            self._emit(m.UFUNC, [slot, self._scalar(rows)], scaled, *inner_loop(np.multiply))
            self._emit(m.UFUNC, [scaled, row], total, *inner_loop(np.add))
            rows, row = rows * inner.data.length, total
        self._states[node] = (buffer := self._buffer(rows)), row
        self._emit(m.RECALL, [inputs[start], inputs[index], row, buffer], out := self._register())
        return out

    def _recurrence(self, node: Node, inputs: Slots, at: Slots) -> int:
        count = len(node.args) // 2
        for state, following in zip(node.args[:count], node.args[count:], strict=True):
            buffer, row = self._states[state]
            self._emit(m.ACCUMULATE, [inputs[following], row], buffer)
        return self._zero


_WITH_OWN_SLOT: Mapping[str, Callable[[Compiler, Node, Slots, Slots], int]] = {
    "parameter": Compiler._parameter,
    "pass": Compiler._pass,
    "buffer": lambda compiler, node, inputs, at: at[node],
    "step": lambda compiler, node, inputs, at: compiler._zero,
    "reduce": Compiler._element,
    "carried": Compiler._carried,
    "recurrence": Compiler._recurrence,
}
"""The nodes that do not simply put their result in a new register or scalar."""

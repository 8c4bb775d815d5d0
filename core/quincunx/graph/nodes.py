"""The graph that every model lowers to: immutable scalar nodes, in which a trial is a pure function of its uniforms.

A short vector is written out, as a tuple of nodes. A long one is a single node that depends on a loop's `index`: see
`loops`. Most operations are plain functions of their arguments. These are the others:

| op | args | data | value |
|---|---|---|---|
| const | | | `node.value` |
| parameter | | its row | a number that is given at each run, with a value for each case |
| index | | an `Axis` | in a loop: 0, 1, ... length - 1 |
| uniform | | its stream's name | one dimension of the sampler |
| indexed | uniform, position | the loops' lengths | another dimension for each position |
| draw | value, u, loc, scale, lower, upper, *shapes | a `DrawData` | its first argument; the rest say what it is |
| table | u | a `Law` | the law's quantile |
| pert | u, mode | | the quantile of the PERT on [0, 1] with that mode |
| normal_cdf | z | | the standard normal CDF |
| poisson, binomial, gamma | shapes, then randomness | | a variate whose shapes differ by trial |
| call | any | a `Call` | its function's result |
| linear | any | coefficients | the weighted sum |
| pick | k, *items | | item k, from 0 |
| column | k | an array | entry k, from 0 |
| bucket | x, *edges | | how many of the rising edges are at or below x |
| irr, median | any | | the internal rate of return; the median |
| sum_of, max_of | body, term | | the sum or the greatest of the body over `term` |
| term | count | | in a body: 0, 1, ... count - 1 |
| fresh | uniform, term | | in a body: another uniform for each term |
| solve | body, unknown | | the `unknown` at which the body is 0 |
| unknown | low, high | | in a body: a point in the bracket |
| reduce | body, index, slot, k | a `Reduction` | the body, combined over the steps whose slot is k |
| carried | start, index, *other indices | | in a recurrence: the state from the step before |
| recurrence | *carried, *next states | | none: it ties each carried state to its next value |
| placeholder | indices | | stands for a value until lowering has come to it |
| state | recurrence | k | the recurrence's argument k |
"""

import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from quincunx.graph.operations import ELEMENTWISE, fold

BINDERS = frozenset({"term", "unknown", "index", "carried"})
"""The variables of loops."""
LOOPS = frozenset({"sum_of", "max_of", "solve"})
"""The loops whose number of rounds differs from trial to trial."""
UNDEFINED = "undefined"
"""The `data` of a constant that came out non-finite, as `1 / 0` does and the name `inf` does not."""

_NONE: frozenset["Node"] = frozenset()
_SCOPING = BINDERS | LOOPS | {"reduce", "recurrence"}
_NEVER_FIXED = frozenset({"uniform", "term", "unknown", "placeholder"})


class Node:
    """One scalar value in a trial: an operation on other nodes. Arithmetic operators build further nodes.

    A node is equal only to itself, and what it computes never changes.
    """

    __slots__ = ("args", "data", "depth", "fixed", "free", "op", "owner", "trait", "value")

    def __init__(self, op: str, args: tuple["Node", ...] = (), data: Any = None, value: float | None = None) -> None:
        self.op, self.args, self.data, self.value = op, args, data, value
        self.owner = ""
        """The variable or query in whose definition this node stands."""
        self.trait: Any = None
        """Where `Traits` keeps what it has worked out."""
        depth, free, fixed = 0, _NONE, op not in _NEVER_FIXED
        for arg in args:
            if arg.depth > depth:
                depth = arg.depth
            if arg.free:
                free = free | arg.free
            if not arg.fixed:
                fixed = False
        self.depth: int = depth + 1
        self.fixed: bool = fixed
        """Whether it is the same in every trial. It has no `value` if it depends on an index or a parameter."""
        self.free: frozenset[Node] = self._scoped(free) if op in _SCOPING else free
        """The loop variables that it depends on."""

    def _scoped(self, free: frozenset["Node"]) -> frozenset["Node"]:
        if self.op in BINDERS:
            return free | {self}
        if self.op == "recurrence":
            return free.difference(self.args[: len(self.args) // 2])
        return free - {self.args[1]} | (self.args[3].free if self.op == "reduce" else _NONE)

    def apply(self, op: str, *others: "Operand") -> "Node":
        return apply(op, self, *others)

    def above(self, other: "Operand") -> "Node":
        return apply("lt", other, self)

    def __rpow__(self, other: float) -> "Node":
        return apply("pow", other, self)

    def __add__(self, other: "Operand") -> "Node":
        return apply("add", self, other)

    def __radd__(self, other: float) -> "Node":
        return apply("add", other, self)

    def __sub__(self, other: "Operand") -> "Node":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply("sub", other, self)

    def __mul__(self, other: "Operand") -> "Node":
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> "Node":
        return apply("mul", other, self)

    def __truediv__(self, other: "Operand") -> "Node":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return apply("div", other, self)

    def __neg__(self) -> "Node":
        return apply("neg", self)


Operand: TypeAlias = Node | float
Value: TypeAlias = Node | Sequence["Value"]
"""What an expression lowers to: a scalar, or a vector of values. A written-out vector is a tuple."""


class Array(Sequence[Value]):
    """A vector that is not a plain tuple: one that is kept as a loop, or one that has named axes."""

    @property
    @abstractmethod
    def parts(self) -> Value:
        """What it is made of: a loop's body, or an array's cells."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def mapped(self, function: Callable[[Node], Node]) -> "Array":
        """An array of the same shape, with the function applied to each node that it is made of."""

    def named_items(self, name: str) -> Iterator[tuple[str, Value]]:
        return ((f"{name}[{k}]", item) for k, item in enumerate(self))


_IDENTITIES = {"add": (0.0, 0.0), "sub": (None, 0.0), "mul": (1.0, 1.0), "div": (None, 1.0), "pow": (None, 1.0)}


def constant(value: float) -> Node:
    return Node("const", (), None, float(value))


def node_of(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


def apply(op: str, *operands: Operand, data: Any = None) -> Node:
    """A node for `op`, folded to a constant or to one of its arguments where that is exact."""
    values = [a.value if isinstance(a, Node) else float(a) for a in operands]
    foldable = None not in values and op in ELEMENTWISE
    if foldable and math.isfinite(value := fold(op, values)):  # type: ignore[arg-type]
        return Node("const", (), None, float(value))
    args = tuple([a if isinstance(a, Node) else constant(a) for a in operands])
    if op in ("lt", "le", "eq"):
        args = (_comparable(args[0]), _comparable(args[1]))
        values = [arg.value for arg in args]
    if foldable:
        return _folded(op, args, values)  # type: ignore[arg-type]
    if op in _IDENTITIES:
        left, right = _IDENTITIES[op]
        if values[1] == right:
            return args[0]
        if left is not None and values[0] == left:
            return args[1]
    elif op == "if" and values[0] is not None and math.isfinite(values[0]):
        return args[1] if values[0] else args[2]
    elif op == "pick" and values[0] is not None and values[0] in range(len(args) - 1):
        return args[1 + int(values[0] or 0)]
    elif op == "bucket" and all(value is not None and math.isfinite(value) for value in values):
        return sum((apply("le", edge, args[0]) for edge in args[1:]), constant(0))
    elif op == "column" and values[0] is not None and values[0] in range(len(data)):
        return constant(data[int(values[0] or 0)])
    return Node(op, args, data)


def _comparable(node: Node) -> Node:
    """A comparison is undefined for an infinite value, but `x < inf` as written must work."""
    if node.value is not None and math.isinf(node.value) and node.data != UNDEFINED:
        return constant(math.copysign(sys.float_info.max, node.value))
    return node


def _folded(op: str, args: tuple[Node, ...], values: list[float]) -> Node:
    value = fold(op, values)
    if math.isfinite(value):
        return Node("const", value=value)
    causes = tuple(arg for arg in args if arg.data == UNDEFINED)
    meant = math.isinf(value) and not causes and any(map(math.isinf, values))
    return constant(value) if meant else Node("const", causes, UNDEFINED, value)


def require(condition: Node, node: Operand) -> Node:
    """`node` where the condition holds, and undefined elsewhere."""
    return apply("if", condition, node, math.nan)


def _is_guard(node: Node) -> bool:
    return node.op == "if" and node.args[2].value is not None and math.isnan(node.args[2].value)


def unguarded(node: Node) -> Node:
    """What `require` was given, if this node came from it."""
    while _is_guard(node):
        node = node.args[1]
    return node


def guards(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """The conditions given to `require` that are the same in every trial, behind the roots and not behind `stop`."""
    behind = walk(roots, lambda node: () if node in stop else node.args)
    return [node.args[0] for node in behind if node not in stop and _is_guard(node) and node.args[0].fixed]


def linear(coefficients: Iterable[float], nodes: Iterable[Node]) -> Node:
    """The weighted sum, as one node."""
    terms = [(float(c), node) for c, node in zip(coefficients, nodes, strict=True) if c != 0]
    if len(terms) < 3 or all(node.value is not None for _, node in terms):
        return sum((c * node for c, node in terms), constant(0))
    return Node("linear", tuple(node for _, node in terms), tuple(c for c, _ in terms))


def nearly_whole(node: Node) -> Node:
    """The node, moved to the nearest whole number where it agrees with that to 15 digits. For counts and positions."""
    if node.op in ("draw", "index", "term", "bucket"):
        return node
    nearest = apply("round", node)
    moved = apply("if", apply("eq", node, nearest), nearest, node)
    return moved if moved.value is None or math.isfinite(moved.value) else node


def bodies(value: Value) -> Iterator[Node]:
    """The nodes that a value is made of. Unlike `leaves`, it gives a long vector's body and does not write it out."""
    if isinstance(value, Node):
        yield value
    elif isinstance(value, Array):
        yield from bodies(value.parts)
    else:
        for item in value:
            yield from bodies(item)


def leaves(value: Value) -> Iterator[Node]:
    """Every scalar element, in order."""
    if isinstance(value, Node):
        yield value
    else:
        for item in value:
            yield from leaves(item)


def named_leaves(name: str, value: Value) -> Iterator[tuple[str, Node]]:
    """A scalar under its name, or a vector's elements as `name[k]`."""
    if isinstance(value, Node):
        yield name, value
    elif isinstance(value, Array):
        for key, item in value.named_items(name):
            yield from named_leaves(key, item)
    else:
        for k, item in enumerate(value):
            yield from named_leaves(f"{name}[{k}]", item)


def shape(value: Value) -> tuple[int, ...]:
    if isinstance(value, Node):
        return ()
    return value.shape if isinstance(value, Array) else (len(value), *shape(value[0]))


def arguments(node: Node) -> Sequence[Node]:
    return node.args


def operands(node: Node) -> Sequence[Node]:
    """The arguments from which a node's value is computed."""
    return node.args[:1] if node.op == "draw" else node.args


def walk(roots: Iterable[Node], children: Callable[[Node], Sequence[Node]] = arguments) -> list[Node]:
    """Every node behind the roots, once, each after its children. Linear and iterative."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        parent, rest = stack[-1]
        for node in rest:
            if node not in seen:
                seen.add(node)
                if below := children(node):
                    stack.append((node, iter(below)))
                    break
                order.append(node)
        else:
            stack.pop()
            if parent is not None:
                order.append(parent)
    return order


def outside(
    roots: Iterable[Node], variable: Node, children: Callable[[Node], Sequence[Node]] | None = None
) -> list[Node]:
    """The nodes that the roots read and that do not depend on a loop's variable, so are computed before the loop."""

    def inside(node: Node) -> Sequence[Node]:
        return (children or prerequisites)(node) if variable in node.free and node is not variable else ()

    return [node for node in walk(roots, inside) if variable not in node.free]


def captured(loop: Node) -> list[Node]:
    """The nodes outside a loop that its body reads."""
    return outside(loop.args[:1], loop.args[1])


def prerequisites(node: Node) -> Sequence[Node]:
    """What must be known before a node is computed. A loop's body is part of the loop."""
    if node.op in LOOPS:
        return (*node.args[1].args, *captured(node))
    return (node.args[3], *captured(node)) if node.op == "reduce" else operands(node)

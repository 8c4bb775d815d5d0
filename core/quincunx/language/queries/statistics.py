"""The table of statistics, and a query as it is once lowered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from quincunx.graph.nodes import Node, Value

COMPOSED = "composed"
"""The `statistic` of a query that is more than one statistic of the model's own values."""


@dataclass(frozen=True)
class Statistic:
    """A function of the language that gives one figure over all the trials."""

    summary: str
    parameters: tuple[str, ...]
    """`c` is true or false. `q` and `share` are probabilities that are the same in every trial."""


STATISTICS: dict[str, Statistic] = {
    "P": Statistic("The probability that c is true.", ("c",)),
    "E": Statistic("The mean.", ("x",)),
    "std": Statistic("The standard deviation.", ("x",)),
    "variance": Statistic("The variance.", ("x",)),
    "quantile": Statistic("The value with probability q below it.", ("x", "q")),
    "cvar": Statistic("The mean of the top 1 - q share, for q from 0.5 up.", ("x", "q")),
    "lower_tail_mean": Statistic("The mean of the lowest share of the trials, such as 0.05.", ("x", "share")),
    "upper_tail_mean": Statistic("The mean of the highest share of the trials, such as 0.05.", ("x", "share")),
    "corr": Statistic("The Pearson correlation.", ("x", "y")),
}


class Call(NamedTuple):
    """One statistic within a query. In the graph a symbol stands for its value, which only a run can tell.

    A *formula* is a node made of symbols and constants alone, so it is the same in every trial.
    """

    statistic: str
    """A key of `STATISTICS`. Both tail means have become `cvar`."""
    values: tuple[Node, ...]
    levels: tuple[Node, ...]
    condition: Node | None
    inputs: tuple[Node, ...]
    """The largest formulas within its arguments. They must be estimated before it can be."""
    depth: int
    """0 if it has no inputs, and otherwise one more than the deepest call in them."""


@dataclass(frozen=True, eq=False)
class Calls:
    """All the statistics in the text of one query."""

    by_symbol: Mapping[Node, Call]
    """Inner calls come before the calls that use them."""
    reads: tuple[Node, ...]
    """The largest parts of their arguments that hold no symbol. A rewrite of the symbols need not look behind these."""

    @property
    def nested(self) -> bool:
        """Whether a statistic stands inside another."""
        return any(call.depth for call in self.by_symbol.values())


@dataclass(frozen=True)
class Query:
    """One number that a request asks for. A query over a vector is lowered to one of these for each element."""

    statistic: str
    """A key of `STATISTICS`, or `COMPOSED`: then `formula` and `calls` say what is asked, and `values` is empty."""
    values: tuple[Node, ...]
    levels: tuple[float, ...]
    condition: Node | None
    text: str
    where: str
    """The JSON pointer of its text in the request."""
    name: str = ""
    """Its key in the request's `queries`, which the elements of a vector share."""
    array: Value | None = None
    """For an element: the formulas of the whole vector, whose shape the answer takes."""
    formula: Node | None = None
    calls: Calls | None = None

    @classmethod
    def mean(cls, node: Node) -> "Query":
        """The query `E(node)`, for a mean that an analysis needs."""
        return cls("E", (node,), (), None, "", "")

    @property
    def nodes(self) -> list[Node]:
        """The nodes of the model that a run must evaluate to answer it."""
        if not self.calls:
            return [node for node in (*self.values, self.condition) if node]
        return list(self.calls.reads)

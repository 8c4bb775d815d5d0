"""Draws tables and small histograms, as text for a terminal and as HTML for a notebook."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from itertools import pairwise
from typing import Literal, TextIO

from quincunx.presentation.rounding import plain
from quincunx.presentation.tables.table import Column, Table
from quincunx.presentation.text import printable
from quincunx.schemas.base import Histogram

_BAR_CHARACTERS = " ▁▂▃▄▅▆▇█"
_CHART_COLUMNS = 50
_CHART_ROWS = 4
_FIRST_ROWS, _LAST_ROWS = 35, 5
"""How much of a long table is shown."""


@dataclass(frozen=True)
class SmallHistogram:
    """A table with a histogram under its title."""

    table: Table
    bars: Sequence[float]
    """Heights from 0 to 1."""
    ends: tuple[str, str]
    """The labels of the left and right end."""

    @classmethod
    def of(cls, histogram: Histogram, table: Table, is_whole: bool = False) -> "Block":
        """Only bins of the usual width are drawn, so a far tail's one wide bin is left out.

        If the values are whole, the ends are labelled with values and not with the edges of their bins.
        """
        bins = [(*edges, count) for edges, count in zip(pairwise(histogram.edges), histogram.counts, strict=True)]
        usual = sorted(high - low for low, high, _ in bins)[(len(bins) - 1) // 2]
        bins = [each for each in bins if each[1] - each[0] <= 1.5 * usual]
        group = -(-len(bins) // _CHART_COLUMNS)
        counts = [sum(count for *_, count in bins[k : k + group]) for k in range(0, len(bins), group)]
        low, high = bins[0][0] + is_whole / 2, bins[-1][1] - is_whole / 2
        ends = plain(low, 4, high - low), plain(high, 4, high - low)
        return cls(table, [count / (max(counts) or 1) for count in counts], ends) if len(counts) > 1 else table


Block = Table | SmallHistogram


def show(blocks: Iterable[Block], file: TextIO, shorten: bool = True) -> None:
    """Write blocks as text. Long lines are folded only on a terminal."""
    import rich.table
    from rich.console import Console
    from rich.padding import Padding
    from rich.text import Text

    width = None if file.isatty() else 10_000
    console = Console(file=file, width=width, force_jupyter=False, markup=False, emoji=False, highlight=False)
    for k, block in enumerate(blocks):
        table = _table_in(block, shorten)
        if k:
            console.print()
        if table.title:
            console.print(printable(table.title), style="bold")
        for line in _text_chart(block) if isinstance(block, SmallHistogram) else ():
            console.print(f"  {line}".rstrip(), style="cyan", no_wrap=True)
        grid = rich.table.Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
        for column in table.columns:
            grid.add_column(Text(printable(column.heading)), justify=_side(column), overflow="fold")
        for row in table.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        if table.items:
            console.print(grid)
        for note in table.notes:
            console.print(Padding(Text(printable(note)), (0, 0, 0, 2 * bool(table.title or table.items)), expand=False))


def _table_in(block: Block, shorten: bool = True) -> Table:
    table = block if isinstance(block, Table) else block.table
    return table.shortened(_FIRST_ROWS, _LAST_ROWS) if shorten else table


def _side(column: Column) -> Literal["left", "right"]:
    return "right" if column.kind == "number" else "left"


def _text_chart(histogram: SmallHistogram) -> list[str]:
    """Each character holds eight levels of height. A bar that is not empty gets at least one."""
    eighths = [max(round(height * 8 * _CHART_ROWS), height > 0) for height in histogram.bars]
    stretch = min(_CHART_COLUMNS // len(eighths), 8)
    gap = stretch > 3
    lines = [
        (" " * gap).join(_BAR_CHARACTERS[min(max(level - 8 * row, 0), 8)] * (stretch - gap) for level in eighths)
        for row in reversed(range(_CHART_ROWS))
    ]
    left, right = histogram.ends
    return [*lines, f"{left} {right.rjust(len(lines[0]) - len(left) - 1)}"]


def as_text(blocks: Iterable[Block], shorten: bool = True) -> str:
    show(blocks, file := io.StringIO(), shorten)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


def as_html(blocks: Iterable[Block]) -> str:
    """Blocks as HTML. Its classes keep a notebook from reading text between two dollar signs as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, blocks))}</div>'


def _html(block: Block) -> str:
    table = _table_in(block)

    def row(tag: str, cells: Iterable[str]) -> str:
        pairs = zip(map(_side, table.columns), cells, strict=True)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:{side};padding:2px 8px">{escape(c)}</{tag}>' for side, c in pairs)
            + "</tr>"
        )

    parts = [f"<h4>{escape(table.title)}</h4>"] if table.title else []
    if isinstance(block, SmallHistogram):
        bars = "".join(f"M{k} 1v{-height:.3f}h.9V1z" for k, height in enumerate(block.bars))
        left, right = map(escape, block.ends)
        parts.append(
            f'<div style="width:360px"><svg role="img" aria-label="Histogram" width="360" height="70" '
            f'viewBox="0 0 {len(block.bars)} 1" preserveAspectRatio="none"><path fill="#4c78a8" d="{bars}"/></svg>'
            f'<div style="display:flex;justify-content:space-between">'
            f"<span>{left}</span><span>{right}</span></div></div>"
        )
    if table.rows:
        head = row("th", (column.heading for column in table.columns))
        parts.append(f"<table><thead>{head}</thead><tbody>{''.join(row('td', r) for r in table.rows)}</tbody></table>")
    return "".join(parts + [f"<p>{escape(note)}</p>" for note in table.notes])

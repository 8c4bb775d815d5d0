"""What a report is made of. All text is plain, and is escaped when the page is filled in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup

from quincunx.presentation.rounding import MISSING, Shown
from quincunx.presentation.tables.table import Table
from quincunx.report.charts.vega import WIDTH, Spec, converted
from quincunx.report.run import NoChart
from quincunx.schemas.errors import QuincunxError

_NAMESPACES = re.compile(r' xmlns(:xlink)?="[^"]*"')
_LONG_POSITION = re.compile(r'(<path transform="translate\([-\d]+\.?\d?)\d*(,[-\d]+\.?\d?)\d*')


@dataclass(frozen=True)
class Card:
    """A headline number."""

    title: str
    value: str
    unit: str = ""
    notes: Sequence[str] = ()
    code: str = ""
    interval: str = ""


@dataclass(frozen=True)
class Cards:
    """A row of headline numbers."""

    cards: Sequence[Card]


@dataclass(frozen=True)
class Figure:
    """A chart, with a label for screen readers."""

    svg: Markup
    label: str
    is_wide: bool


@dataclass(frozen=True)
class Grid:
    """Blocks in two columns, where there is room."""

    items: Sequence["Block | None"]


Block = str | Cards | Table | Figure | Grid


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]
    lead: str = ""
    code: str = ""
    """A formula that the section is about."""


@dataclass(frozen=True)
class Report:
    """The content of a page, which `page.html` lays out."""

    title: str
    lead: str = ""
    sections: Sequence[Section] = ()
    facts: dict[str, str] = field(default_factory=dict)
    """What it takes to get the same numbers again."""


def estimate_card(title: str, estimate: Shown, unit: str = "", notes: Sequence[str] = (), code: str = "") -> Card:
    if estimate.interval == MISSING:
        return Card(title, estimate.value, unit, ["No interval: see the warnings.", *notes], code)
    return Card(title, estimate.value, unit, notes, code, estimate.interval)


def figure(draw: Callable[[Any, Any], Spec], subject: Any, which: Any = None) -> Figure | str | None:
    """A chart; nothing if there is nothing to draw; or a note on why it cannot be drawn."""
    try:
        spec = draw(subject, which)
        svg = converted(spec, "svg").decode()
    except NoChart:
        return None
    except QuincunxError as error:
        return f"A chart is left out. {error}"
    # An inline SVG needs no namespaces, and one decimal places a mark well enough. Both make the page smaller.
    svg = _LONG_POSITION.sub(r"\1\2", _NAMESPACES.sub("", svg, count=2))
    return Figure(Markup(svg), spec["title"]["text"], spec.get("width", 0) > WIDTH + 80)

"""Finds where each fault of a request lies in the text that it was read from."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ruamel.yaml.error import YAMLError

from quincunx.client.errors import pointer_steps
from quincunx.client.yaml_reader import yaml_nodes
from quincunx.schemas.errors import ErrorDetail
from quincunx.schemas.limits import Limits

_SYNTAX_ERROR = re.compile(r"(?:^Line|not valid JSON: .* line) (\d+),? column (\d+)")
"""A text that cannot be read has no pointers. The messages of both readers give the place instead."""
_YAML_PLACE = re.compile(r"^Line \d+, column \d+: (.)")
_WORD = re.compile(r"[\w.]+|\S")


class PlacedFault(NamedTuple):
    """A fault and the characters to mark for it. They are counted from 0, and lines from 1. Line 0 is no place."""

    detail: str
    line: int = 0
    start: int = 0
    end: int = 0


def place_faults(text: str, faults: Sequence[ErrorDetail], limits: Limits) -> list[PlacedFault]:
    """Each fault with its place in the editor's text, in the order of those places. It runs in a child process."""
    root = _tree(text, limits) if any(fault.pointer for fault in faults) else None
    placed = []
    for fault in faults:
        span = _span(root, fault, text) if root and fault.pointer else _syntax_error_span(fault.detail, text)
        detail = _YAML_PLACE.sub(lambda match: match[1].upper(), fault.detail)
        placed.append(PlacedFault(detail, text.count("\n", 0, span[0]) + 1, *span) if span else PlacedFault(detail))
    return sorted(placed, key=lambda fault: fault.start)


def _tree(text: str, limits: Limits) -> Any:
    """The text's YAML nodes, which know their places. JSON is YAML too, once it has no tabs."""
    try:
        return yaml_nodes(text.replace("\t", " "), limits)
    except YAMLError:
        return None


def _syntax_error_span(detail: str, text: str) -> tuple[int, int] | None:
    if not (match := _SYNTAX_ERROR.search(detail)):
        return None
    line, column = int(match[1]), int(match[2])
    return _word_at(text, sum(len(before) + 1 for before in text.split("\n")[: line - 1]) + column - 1, len(text))


def _span(root: Any, fault: ErrorDetail, text: str) -> tuple[int, int] | None:
    """The word at the fault's column; or else the value that it points to, or the key of a value that has parts."""
    key, node = None, root
    for step in pointer_steps(fault.pointer):
        if not (child := _child(node, step)):
            break  # What is missing is marked at its parent.
        key, node = child
    if node is root:
        return None
    if fault.column and (expression := _child(node, "expr")):
        key, node = expression
    if node.id == "scalar" and node.value and fault.column:
        return _word_at(text, _index_in_text(node, fault.column - 1, text), node.end_mark.index)
    is_about_value = node.id == "scalar" and node.value and "is not a known field" not in fault.detail
    marked = node if is_about_value or key is None else key
    return marked.start_mark.index, marked.end_mark.index


def _child(node: Any, step: str) -> tuple[Any, Any] | None:
    """A member's key and value. An item of a list has no key."""
    if node.id == "mapping":
        return next((pair for pair in reversed(node.value) if pair[0].value == step), None)
    if node.id == "sequence" and step.isdecimal() and int(step) < len(node.value):
        return None, node.value[int(step)]
    return None


def _index_in_text(scalar: Any, offset: int, text: str) -> int:
    """Where a character of a scalar's value was written. Quotes, escapes and folded lines may lie in between."""
    index = scalar.start_mark.index + bool(scalar.style)
    for character in "".join(scalar.value[:offset].split()):
        index = text.find(character, index, scalar.end_mark.index) + 1 or index
    return index


def _word_at(text: str, index: int, end: int) -> tuple[int, int]:
    """The first word from `index` on, or the last character before `end` if there is none."""
    if word := _WORD.search(text, index, end):
        return word.span()
    last = len(text[:end].rstrip())
    return max(last - 1, 0), last

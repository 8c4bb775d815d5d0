"""Reads a request that is written in YAML."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from quincunx.jobs.tables.places import items, members, table_places
from quincunx.schemas.errors import ErrorDetail, RequestError
from quincunx.schemas.limits import Limits

_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_USUAL_TAG = re.compile("tag:yaml.org,2002:(str|seq|map|int|float|bool|null|timestamp|value|merge)")
_ALIAS_ROOM = 500_000
"""How many characters YAML aliases may add. Nested aliases can make a small file stand for a huge document."""
_QUOTE = "Put the whole expression in quotes."
_HINTS = {
    r"^ *\t": "YAML is indented with spaces, not tabs.",
    "^```": "Remove the Markdown fence around the request.",
    "\xa0": "Replace the non-breaking space with a plain one.",
    r":\s+[\[{*&!%@'\"].*[-+*/^(]|: .*: ": _QUOTE,
}
"""Advice for a syntax error, by a pattern in the lines where it lies."""


def _refuse(detail: str) -> NoReturn:
    raise RequestError.of(ErrorDetail("", detail), code="malformed_yaml")


def _refuse_at(mark: Any, detail: str) -> NoReturn:
    _refuse(f"Line {mark.line + 1}, column {mark.column + 1}: {detail}")


def yaml_nodes(text: str, limits: Limits) -> Any:
    """The root of ruamel's tree for a text. Its nodes know their places, and its scalars are still text."""
    from ruamel.yaml import YAML

    yaml = YAML(typ="base", pure=True)
    yaml.max_depth, yaml.composer.warn_double_anchors = limits.max_nesting, False
    return yaml.compose(text)


class YamlReader:
    """Reads YAML as another way to write JSON. Keys are text, and so are dates, times and words such as `no`."""

    def __init__(self, text: str, limits: Limits) -> None:
        self._text, self._limits = text, limits
        self._room = _ALIAS_ROOM + 2 * len(text)

    def read(self) -> Any:
        from ruamel.yaml.composer import MaxDepthExceededError
        from ruamel.yaml.error import MarkedYAMLError, YAMLError

        try:
            root = yaml_nodes(self._text, self._limits)
        except MaxDepthExceededError as error:
            most = self._limits.max_nesting
            _refuse_at(error.problem_mark, f"nested deeper than the limit of {most} levels (max_nesting).")
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            hint = _hint(self._text.splitlines()[: mark.line + 1], (error.context_mark or mark).line)
            _refuse_at(mark, f"not valid YAML: {', '.join(filter(None, (error.context, error.problem)))}.{hint}")
        except (YAMLError, AssertionError, ValueError) as error:
            _refuse(f"The file is not valid YAML: {' '.join(str(error).split())}")
        document = self._value(root, 0, False) if root else _refuse("The request is empty.")
        _keep_labels(document, self._limits)
        return _with_numbers(document)

    def _value(self, node: Any, depth: int, in_brackets: bool) -> Any:
        self._room -= 1 + len(node.value)
        if self._room < 0:
            _refuse_at(node.start_mark, f"aliases repeat more than {_ALIAS_ROOM:,} characters. Use a variable.")
        self._limits.require("max_nesting", depth, "", "levels of nesting, with aliases written out,")
        if not _USUAL_TAG.fullmatch(node.tag):
            _refuse_at(node.start_mark, f"a request has no YAML tags, such as {node.tag[:40]}. {_QUOTE}")
        if node.id == "scalar":
            return _plain(node, in_brackets) if not node.style else node.value
        if node.id == "sequence":
            return [self._value(item, depth + 1, node.flow_style) for item in node.value]
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, item in node.value:
            if key.id != "scalar":
                _refuse_at(key.start_mark, "a key must be a name.")
            if key.value in own:
                _refuse_at(key.start_mark, f"'{key.value[:80]}' is a duplicate key: it appears more than once.")
            self._room -= len(key.value)
            own[key.value] = self._value(item, depth + 1, node.flow_style)
            if key.value == "<<":
                for source in own["<<"] if item.id == "sequence" else [own["<<"]]:
                    merged = (
                        source | merged if isinstance(source, dict) else _refuse_at(key.start_mark, "<< takes objects.")
                    )
        own.pop("<<", None)
        return merged | own


def _hint(lines: list[str], start: int) -> str:
    """Advice for a syntax error on the last of `lines`, in a construct that begins at the index `start`."""
    for sign, hint in _HINTS.items():
        if any(re.search(sign, line) for line in lines[start:][-2:]):
            return f" {hint}"
    # A colon before a non-breaking space ends no key, and the parser stumbles only on a later line.
    for number, line in enumerate(lines, 1):
        if re.match(r"[^:#]*:\xa0", line):
            return f" Line {number} has a non-breaking space after its colon. Replace it with a plain one."
    return ""


def _plain(node: Any, in_brackets: bool) -> Any:
    """The value of a scalar that has no quotes."""
    text = node.value
    if in_brackets and text.count("(") != text.count(")"):
        _refuse_at(node.start_mark, f"inside [ ] or {{ }}, YAML ends '{text[:60]}' at a comma or bracket. {_QUOTE}")
    if not _NUMBER.fullmatch(text):
        return _WORDS.get(text.lower(), text) if text in (text.lower(), text.upper(), text.title()) else text
    return _Numeral(text, node.start_mark)


@dataclass(frozen=True)
class _Numeral:
    """A number as it was written. It may yet turn out to be a label, in which 1.10 is not 1.1."""

    text: str
    mark: Any

    def number(self) -> float:
        if re.match(r"[-+]?0\d", self.text):
            advice = "Write numbers with no thousands separator or padding."
            _refuse_at(self.mark, f"'{self.text[:60]}' begins with 0. {advice}")
        return self.unchecked()

    def unchecked(self) -> float:
        return int(self.text) if re.fullmatch(r"[-+]?[\d_]{1,100}", self.text) else float(self.text)


def _with_numbers(value: Any, convert: Callable[[_Numeral], float] = _Numeral.number) -> Any:
    """A copy with a number in place of each numeral."""
    if isinstance(value, dict):
        return {key: _with_numbers(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_numbers(item, convert) for item in value]
    return convert(value) if isinstance(value, _Numeral) else value


_Cell = tuple[Any, str | int]
"""An object or a list, and a key or a position in it."""


def _keep_labels(document: Any, limits: Limits) -> None:
    """Turn the numerals that are labels, of an axis or in a table, into text."""
    for labels in map(items, members(document, "model", "axes").values()):
        numerals = {label.text: label.unchecked() for label in labels if isinstance(label, _Numeral)}
        is_padded = any(re.match(r"0\d", text) for text in numerals)
        if is_padded or len(set(numerals.values())) < len(numerals) or any(isinstance(x, str) for x in labels):
            _as_text([(labels, k) for k in range(len(labels))])
    if not (places := [place for place in table_places(document) if "file" not in members(place.value)]):
        return
    from quincunx.jobs.tables.usage import Usage  # It loads the parser, which most commands do not need.

    usage = Usage(_with_numbers(document, _Numeral.unchecked), limits)
    for place in places:
        key = members(place.value).get("key", usage.key(place.name))
        for name, cells in _columns(place.value).items():
            values = [holder[at] for holder, at in cells]
            written = [value.text for value in values if isinstance(value, _Numeral)]
            has_text = any(isinstance(value, str) and value.strip() for value in values)
            if has_text or usage.keeps_text(place.name, name, key, written):
                _as_text(cells)


def _columns(table: Any) -> dict[str, list[_Cell]]:
    """Where the cells of each column are, in a table or a list of rows."""
    lists = {name: items(cells) for name, cells in members(table, "columns").items()}
    columns: dict[str, list[_Cell]] = {name: [(cells, k) for k in range(len(cells))] for name, cells in lists.items()}
    for row in items(members(table).get("rows", table)):
        for name in members(row):
            columns.setdefault(name, []).append((row, name))
    return columns


def _as_text(cells: list[_Cell]) -> None:
    for holder, at in cells:
        if isinstance(holder[at], _Numeral):
            holder[at] = holder[at].text

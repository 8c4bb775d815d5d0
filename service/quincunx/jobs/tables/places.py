"""Finds where a request gives tables. The request may be malformed: that is left for its schema to refuse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from quincunx.schemas.errors import pointer


class Place(NamedTuple):
    """One member of an object that may be a table."""

    holder: dict[str, Any]
    name: str
    where: str
    """Its JSON pointer."""

    @property
    def value(self) -> Any:
        return self.holder[self.name]


def members(value: Any, *path: str) -> dict[str, Any]:
    """The object at a path, or an empty one if something else is there."""
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def replacements(request: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Each object whose members replace parts of the model, with its pointer."""
    yield members(request, "set"), "/set"
    for title in members(request, "scenarios"):
        yield members(request, "scenarios", title), pointer("scenarios", title)
    for k, layer in enumerate(items(members(request, "model").get("changes"))):
        yield members(layer), f"/model/changes/{k}"
    for k, row in enumerate(items(members(request).get("rows"))):
        yield members(row, "set"), f"/rows/{k}/set"


def table_places(request: Any) -> Iterator[Place]:
    """The model's tables, and then each replacement that has the form of a table or of a list of rows."""
    tables = members(request, "model", "tables")
    yield from (Place(tables, name, pointer("model", "tables", name)) for name in tables)
    for layer, where in replacements(request):
        for name, value in layer.items():
            if is_table(value):
                yield Place(layer, name, where + pointer(name))


def is_table(value: Any) -> bool:
    """Whether a replacement is a table, and not a formula."""
    if isinstance(value, dict):
        return "file" in value or "rows" in value or "columns" in value
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and not _is_formula(value[0])


def _is_formula(node: dict[str, Any]) -> bool:
    return "expr" in node or "dist" in node or "op" in node


def file_places(request: Any) -> list[Place]:
    """The tables that are given as files."""
    return [place for place in table_places(request) if "file" in members(place.value)]

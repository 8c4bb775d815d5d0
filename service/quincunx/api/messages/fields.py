"""The `fields` parameter, which cuts an answer down to some dotted paths, as in `status,result.queries`.

Paths are checked against the answer's schema, not against its content. So a misspelt one is refused before a job is
made, and a path is as good for a job that is still running as for one that has ended.
"""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel

from quincunx.api.messages.errors import parameter_error
from quincunx.schemas.errors import suggestion

Fields = Annotated[
    list[str] | None,
    Query(description="Give only these parts of a job: dotted paths, separated by commas, as `status,result.queries`."),
]
Path = tuple[str, ...]
_MAX_PATHS, _MAX_STEPS = 100, 12


def parse_fields(fields: list[str] | None, model: type[BaseModel]) -> list[Path] | None:
    """The paths in a `fields` parameter, each of which leads to something in `model`. None if it was not given."""
    if fields is None:
        return None
    paths = [tuple(path.strip().split(".")) for text in fields for path in text.split(",")]
    if len(paths) > _MAX_PATHS or max(map(len, paths)) > _MAX_STEPS:
        raise parameter_error("fields", f"It takes at most {_MAX_PATHS} paths of {_MAX_STEPS} steps each.")
    schema = _schema(model)
    for path in paths:
        known: set[str] = set()
        if not _leads_somewhere(schema, schema.get("$defs", {}), path, known):
            hint = suggestion(path[-1], known) or f" The fields there are: {', '.join(sorted(known))}." * bool(known)
            raise parameter_error("fields", f"There is no field '{'.'.join(path)[:200]}' here.{hint}")
    return paths


def select(value: Any, paths: list[Path]) -> Any:
    """The parts of a JSON value that the paths lead to. A path goes through a list into each of its items.

    What the value lacks is null.
    """
    if () in paths:
        return value
    if isinstance(value, list):
        return [select(item, paths) for item in value]
    if not isinstance(value, dict):
        return None
    below: dict[str, list[Path]] = {}
    for path in paths:
        key, rest = next(((key, rest) for key, rest in _splits(path) if key in value), (path[0], path[1:]))
        below.setdefault(key, []).append(rest)
    return {key: select(value.get(key), rests) for key, rests in below.items()}


def _splits(path: Path) -> Iterator[tuple[str, Path]]:
    """Each way to take a key from the front of a path, longest first. A key may hold dots, as the percentile 2.5."""
    return ((".".join(path[:length]), path[length:]) for length in range(len(path), 0, -1))


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()


def _leads_somewhere(schema: Any, definitions: dict[str, Any], path: Path, known: set[str]) -> bool:
    """`known` collects the names that could have stood where the path went wrong."""
    if not path or schema is True or not schema.keys() & {"$ref", "anyOf", "oneOf", "type"}:
        return True
    if "$ref" in schema:
        inner = [definitions[schema["$ref"].rpartition("/")[2]]]
    elif "properties" in schema:
        if path[0] not in schema["properties"]:
            known.update(schema["properties"])
            return schema.get("additionalProperties") is True
        return _leads_somewhere(schema["properties"][path[0]], definitions, path[1:], known)
    elif values := schema.get("additionalProperties"):
        return any(_leads_somewhere(values, definitions, rest, known) for _, rest in _splits(path))
    else:
        inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *([schema["items"]] if "items" in schema else ())]
    return any(_leads_somewhere(member, definitions, path, known) for member in inner)

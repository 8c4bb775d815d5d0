"""Turns what a caller sent into a whole request, and the title and labels that go beside it.

The fields `title`, `labels`, `from` and `set` are dealt with here, for every kind of job. The request that is left
refers to nothing outside itself, so deleting a model or a job never breaks a job that was made from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel

from quincunx.analysis.common.replacements import Moves, apply_set, pointing_back
from quincunx.jobs.documents import parse
from quincunx.jobs.schema import Derivation, Origin, Tags
from quincunx.schemas.batch import BATCH_FIELDS, BatchRequest
from quincunx.schemas.errors import RequestError
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest

M = TypeVar("M", bound=BaseModel)
R = TypeVar("R")
_TAGS, _DERIVATION = ("title", "labels"), ("from", "set")


@dataclass(frozen=True)
class Composed:
    """A request with `from` and `set` applied, and its title and labels taken off."""

    document: Any
    """The whole request, not yet checked."""
    tags: Tags
    moves: Moves = field(default_factory=dict)

    def checked(self, schema: type[M], check: Callable[[M, Limits], R], limits: Limits) -> R:
        """Parse the document and `check` it. A fault in something that `set` put there points to it under `/set`."""
        with pointing_back(self.moves):
            return check(parse(schema, self.document), limits)


def origin_of(schema: type[BaseModel], sent: Any) -> Origin | None:
    """What a document's `from` names, if it has one and its kind of job runs a model."""
    if not isinstance(sent, dict) or not issubclass(schema, SimulationRequest):
        return None
    return parse(Derivation, _only(sent, _DERIVATION)).origin


def compose(schema: type[BaseModel], sent: Any, limits: Limits, base: Mapping[str, Any] | None = None) -> Composed:
    """`sent` is a document for `schema`. `base` is the request that its `from` names, with its title and labels."""
    if not isinstance(sent, dict):
        return Composed(sent, Tags())  # The schema will refuse it.
    document = dict(sent) if base is None else merged_request(schema, base, sent)
    tags = parse(Tags, _only(document, _TAGS))
    if not issubclass(schema, SimulationRequest):
        return Composed(_without(document, _TAGS), tags)

    derivation = parse(Derivation, _only(document, _DERIVATION))
    if derivation.origin and base is None:
        raise RequestError.at("/from", "`from` names a model or a job on a server. Run it there.")
    document, moves = _without(document, _TAGS + _DERIVATION), Moves()
    if derivation.set:
        parse(SimulationRequest, _only(document, ("model",)))
        document["model"], moves = apply_set(document["model"], derivation.set, "/set", limits)
    return Composed(document, tags, moves)


def merged_request(schema: type[BaseModel], base: Mapping[str, Any], sent: dict[str, Any]) -> dict[str, Any]:
    """Fields replace the base's own, and settings merge. What this kind of job has no use for is not inherited."""
    inherited = _only(base, BATCH_FIELDS + _TAGS) if schema is BatchRequest else _without(base, ("rows",))
    settings = inherited.get("settings", {})
    if schema is BatchRequest:
        inherited["settings"] = settings = _without(settings, ("percentiles",))
    merged = inherited | sent
    if isinstance(sent.get("settings"), dict):
        merged["settings"] = settings | sent["settings"]
    return merged


def _only(document: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in document.items() if name in names}


def _without(document: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in document.items() if name not in names}

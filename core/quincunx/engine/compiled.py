"""Keeps recently compiled models, so that a request's check, run, shards, merge and report lower it only once."""

import hashlib
import json
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from cachetools import TTLCache

from quincunx.engine.context import Context
from quincunx.engine.correlation.groups import Coupling, couple
from quincunx.language.model import LoweredModel, lower
from quincunx.schemas.limits import Limits
from quincunx.schemas.request import SimulationRequest

_CACHED_NODES = 200_000
"""About 100 MB. A larger model has the cache to itself."""
_LEAST_NODES, _CHARACTERS_A_NODE = 100, 50
"""What an entry costs besides its graph: a little for any model, and more for a long request."""
_CACHED_SECONDS = 600
_DECIDING: dict[str, Any] = {"model": True, "outputs": True, "queries": True, "settings": {"exact", "rare_events"}}
"""The fields of a request on which its compiled model depends. The seed and the number of trials are not among them."""


class CompiledModel(NamedTuple):
    """A model's graph, and what its correlations change in it. It holds no seed and never changes, so runs share it."""

    lowered: LoweredModel
    coupling: Coupling


class _Entry(NamedTuple):
    model: CompiledModel
    size: int


_cache: TTLCache[tuple[bytes, Limits], _Entry] = TTLCache(_CACHED_NODES, _CACHED_SECONDS, getsizeof=lambda e: e.size)
_lock = threading.Lock()


def compile_model(
    request: SimulationRequest, context: Context, changes: Mapping[str, Any] | None = None, where: str = ""
) -> CompiledModel:
    """Raises a `RequestError`. `changes` are JSON, as for `lower`. The model's request always lists its outputs."""
    texts = [text := _content(request, changes, where)]
    with _lock:
        entry = _cache.get((_digest(text), context.limits))
    if entry:
        lowered = entry.model.lowered
        return entry.model._replace(lowered=replace(lowered, request=_listing_outputs(request, lowered)))
    lowered = lower(request, context.limits, changes, where)
    if request.outputs is None:  # The run will ask for the model with its outputs listed.
        lowered = replace(lowered, request=_listing_outputs(request, lowered))
        texts.append(_content(lowered.request, changes, where))
    model = CompiledModel(lowered, couple(lowered, context))
    size = min(_LEAST_NODES + lowered.size + len(text) // _CHARACTERS_A_NODE, _CACHED_NODES)
    with _lock:
        for each in texts:
            _cache[_digest(each), context.limits] = _Entry(model, size)
    return model


def _listing_outputs(request: SimulationRequest, lowered: LoweredModel) -> SimulationRequest:
    return request.model_copy(update={"outputs": list(lowered.outputs)}) if request.outputs is None else request


def _content(request: SimulationRequest, changes: Mapping[str, Any] | None, where: str) -> str:
    return request.model_dump_json(include=_DECIDING) + json.dumps([changes or {}, where])


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()

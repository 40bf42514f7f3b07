"""Converted connectomes in the cache."""

from collections.abc import Callable
from typing import Any

from fly_gym import cache
from fly_gym.connectome.cells import FIELDS, Labels
from fly_gym.connectome.graph import ARRAYS, Connectome

_KIND = "connectome"
_DESCRIPTION = ("name", "source", "lif_gain", "inputs", "readout")


def cached_graph(key: str, convert: Callable[[], Connectome]) -> Connectome:
    return _graph(cache.cached(_KIND, key, lambda: _entry(convert())))


def cached_graphs() -> list[Connectome]:
    """Every sound one, under the name and source that it was converted from."""
    return [_graph(entry) for folder in cache.entries(_KIND) if (entry := cache.read_entry(folder))]


def _entry(graph: Connectome) -> cache.Entry:
    header = {name: getattr(graph, name) for name in _DESCRIPTION} | {
        "labels": {field: graph.labels[field].names for field in FIELDS}
    }
    codes = {field: graph.labels[field].codes for field in FIELDS}
    return header, {name: getattr(graph, name) for name in ARRAYS} | codes


def _graph(entry: cache.Entry) -> Connectome:
    header, arrays = entry
    labels = {field: Labels(arrays[field], tuple(header["labels"][field])) for field in FIELDS}
    fields: dict[str, Any] = {name: header[name] for name in _DESCRIPTION} | {name: arrays[name] for name in ARRAYS}
    fields.update((name, tuple(header[name])) for name in ("inputs", "readout"))
    return Connectome(labels=labels, **fields)

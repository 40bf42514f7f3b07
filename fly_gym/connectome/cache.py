"""Converted connectomes on disk, as memory-mapped arrays that every process shares."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from fly_gym.connectome.cells import FIELDS, Labels
from fly_gym.connectome.graph import ARRAYS, Connectome
from fly_gym.digest import digest

FORMAT_VERSION = 1  # raise it when the layout, or what a reader makes of the same files, changes


def cache_folder() -> Path:
    """`FLY_GYM_CACHE`, or the system's cache folder for this user."""
    return Path(os.environ.get("FLY_GYM_CACHE") or user_cache_path("connectome-gym"))


def cached(key: str, convert: Callable[[], Connectome]) -> Connectome:
    """The graph stored under `key`. One that is absent, damaged or half-written is converted and stored anew."""
    folder = cache_folder() / f"v{FORMAT_VERSION}-{key[:32]}"
    if graph := _read(folder):
        return graph
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if graph := _read(folder):
                return graph
            graph = convert()
            _write(graph, folder)
            return _read(folder) or graph
    except OSError as error:
        raise OSError(f"Cannot write the cache {folder}: {error}. Set FLY_GYM_CACHE to a writable folder.") from error


def _checksum(graph: Connectome) -> str:
    return digest(graph.content_hash, graph.position_nm, graph.lif_gain)


def _write(graph: Connectome, folder: Path) -> None:
    # New files rather than overwritten ones: another process may have the old ones mapped.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in ARRAYS:
        np.save(folder / f"{name}.npy", getattr(graph, name))
    for field in FIELDS:
        np.save(folder / f"{field}.npy", graph.labels[field].codes)
    names = {field: graph.labels[field].names for field in FIELDS}
    header = {"names": names, "lif_gain": graph.lif_gain, "checksum": _checksum(graph)}
    (folder / "graph.json").write_text(json.dumps(header), encoding="utf-8")


def _read(folder: Path) -> Connectome | None:
    def mapped(name: str) -> Any:
        return np.asarray(np.lib.format.open_memmap(folder / f"{name}.npy", mode="r"))

    try:
        header = json.loads((folder / "graph.json").read_bytes())
        labels = {field: Labels(mapped(field), tuple(header["names"][field])) for field in FIELDS}
        graph = Connectome(labels=labels, lif_gain=header["lif_gain"], **{name: mapped(name) for name in ARRAYS})
        return graph if _checksum(graph) == header["checksum"] else None
    except Exception:  # damage to an array's header surfaces as nearly any error, and the cure is always the same
        return None

"""From what a user passes as `connectome=` to a graph."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path
from typing import TypeAlias

from fly_gym.connectome.cache import cached
from fly_gym.connectome.graph import Connectome
from fly_gym.connectome.synthetic import synthetic_connectome
from fly_gym.digest import digest

ConnectomeSource: TypeAlias = str | os.PathLike[str] | Connectome

_REQUIRED = ("neurons", "classification", "connections")
_OPTIONAL = ("consolidated_cell_types", "column_assignment", "coordinates")
_HOW_TO_GET = (
    f"Download {', '.join(f'{table}.csv.gz' for table in _REQUIRED + _OPTIONAL)} from https://codex.flywire.ai "
    "into one folder, and pass that folder."
)


def load_connectome(source: ConnectomeSource = "synthetic") -> Connectome:
    """Load `"synthetic"` or a folder of Codex files. A folder is converted once, then read from the cache."""
    if isinstance(source, Connectome):
        return source
    if source == "synthetic":
        return _default_synthetic()
    folder = Path(source).expanduser().resolve()
    if not folder.is_dir():
        raise FileNotFoundError(
            f"The connectome {os.fspath(source)!r} is neither 'synthetic' nor a folder. For FlyWire: {_HOW_TO_GET}"
        )
    files = {
        table: path
        for table in _REQUIRED + _OPTIONAL
        for suffix in (".csv", ".csv.gz")
        if (path := folder / f"{table}{suffix}").is_file()
    }
    if missing := [f"{table}.csv.gz" for table in _REQUIRED if table not in files]:
        raise FileNotFoundError(f"{folder} lacks {' and '.join(missing)}. {_HOW_TO_GET}")
    return _load_folder(folder, tuple(files.items()), digest({table: _sha256(path) for table, path in files.items()}))


@functools.cache
def _default_synthetic() -> Connectome:
    return dataclasses.replace(synthetic_connectome(), source="synthetic")


@functools.lru_cache(maxsize=4)
def _load_folder(folder: Path, files: tuple[tuple[str, Path], ...], key: str) -> Connectome:
    def convert() -> Connectome:
        from fly_gym.connectome.codex import read_codex  # pyarrow is slow to import, and a cached graph needs none

        return read_codex(dict(files))

    return dataclasses.replace(cached(key, convert), name=folder.name, source=str(folder))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

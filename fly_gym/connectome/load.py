"""From what a user passes as `connectome=` to a graph."""

import dataclasses
import functools
import os
import re
import sys
from pathlib import Path
from typing import TypeAlias

import numpy as np

from fly_gym.connectome.cache import cached_graph
from fly_gym.connectome.graph import Connectome
from fly_gym.connectome.releases import RELEASES, check
from fly_gym.connectome.synthetic import synthetic_connectome
from fly_gym.digest import digest
from fly_gym.download import fetch, sha256_of
from fly_gym.names import did_you_mean

ConnectomeSource: TypeAlias = str | os.PathLike[str] | Connectome

MALECNS_MIN_SYNAPSES = 3
_TABLE = r"\.((csv|tsv|txt)(\.gz)?|parquet|feather|arrow)"
_CODEX = ("neurons", "classification", "connections", "consolidated_cell_types", "column_assignment", "coordinates")
_FILE_NAMES = {
    **{table: table + _TABLE for table in (*_CODEX, "connections_princeton", "edges")},
    "annotations": r"body-annotations.*\.feather",
    "transmitters": r"body-neurotransmitters.*\.feather",
    "weights": r"connectome-weights.*\.feather",
    "choices": r"connectome\.json",
}
# The tables that each reader needs, and those that it can use.
_LAYOUTS = {
    "malecns": (("annotations", "transmitters", "weights"), ()),
    "codex": (_CODEX[:3], _CODEX[3:]),
    "own": (("neurons", "edges"), ("choices",)),
}
_QUICK_TO_HASH_BYTES = 2**27


def load_connectome(source: ConnectomeSource = "synthetic", min_synapses: int | None = None) -> Connectome:
    """Load `"synthetic"`, a release by name or a folder. Files are downloaded and converted once, and then cached.

    `min_synapses` drops weaker edges. The default is 3 for MaleCNS, and otherwise what the files hold.
    """
    if min_synapses is not None and not (isinstance(min_synapses, int | np.integer) and min_synapses >= 1):
        raise ValueError(f"min_synapses must be a whole number from 1, not {min_synapses!r}.")
    if isinstance(source, Connectome):
        return _thinned(source, min_synapses)
    if source == "synthetic":
        return _thinned(_default_synthetic(), min_synapses)
    folder = Path(source).expanduser().resolve()
    files = _tables_in(folder) if folder.is_dir() else {}
    if isinstance(source, str) and source in RELEASES and not files:
        name, files = source, download(source)
    elif folder.is_dir():
        name = str(folder)
    else:
        raise FileNotFoundError(
            f"The connectome {os.fspath(source)!r} is not a folder, nor one of: synthetic, {', '.join(RELEASES)}."
            + did_you_mean(os.fspath(source), ["synthetic", *RELEASES])
        )
    layout, files = _layout(folder, files)
    threshold = int(min_synapses or MALECNS_MIN_SYNAPSES) if layout == "malecns" else None
    key = digest(layout, threshold, name in RELEASES, {table: _stamp(path) for table, path in files.items()})
    graph = _converted(name, layout, tuple(files.items()), threshold, key)
    return graph if layout == "malecns" else _thinned(graph, min_synapses)


def download(name: str) -> dict[str, Path]:
    """Fetch whatever a release's folder lacks, and return its files."""
    release = RELEASES[name]
    files = {table: release.folder / remote.name for table, remote in release.files.items()}
    if not all(path.exists() for path in files.values()):
        print(f"{release.credit}\nDownloading to {release.folder}", file=sys.stderr)
        fetch(list(release.files.values()), release.folder)
    return files


def can_be_found(source: str) -> bool:
    return source in ("synthetic", *RELEASES) or Path(source).is_dir()


def _tables_in(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        for table, pattern in _FILE_NAMES.items():
            if re.fullmatch(pattern, path.name, re.IGNORECASE) and path.is_file():
                # An unzipped copy beside its download is the same table.
                if table in files and path.name != f"{files[table].name}.gz":
                    raise ValueError(f"{folder} has both {files[table].name} and {path.name}. Keep one of them.")
                files[table] = path
    if "connections_princeton" in files:
        files.setdefault("connections", files["connections_princeton"])
    return files


def _layout(folder: Path, files: dict[str, Path]) -> tuple[str, dict[str, Path]]:
    def lacking(layout: str) -> list[str]:
        return [table for table in _LAYOUTS[layout][0] if table not in files]

    layout = min(
        _LAYOUTS, key=lambda one: (bool(lacking(one)), len(lacking(one)) - len(_LAYOUTS[one][0]), len(lacking(one)))
    )
    if lacking(layout):
        names = {"malecns": "its {} file", "codex": "{}.csv.gz", "own": "{}.csv"}[layout]
        raise FileNotFoundError(
            f"{folder} lacks {' and '.join(map(names.format, lacking(layout)))}. A folder holds your own neurons and "
            "edges tables, or the files of FlyWire's Codex or of MaleCNS under their own names."
        )
    return layout, {table: files[table] for part in _LAYOUTS[layout] for table in part if table in files}


def _stamp(path: Path) -> object:
    """What tells this file from any other. Hashing a large one at every load would take seconds."""
    stat = path.stat()
    if stat.st_size <= _QUICK_TO_HASH_BYTES:
        return sha256_of(path)
    return str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@functools.cache
def _default_synthetic() -> Connectome:
    return dataclasses.replace(synthetic_connectome(), source="synthetic")


def _thinned(graph: Connectome, min_synapses: int | None) -> Connectome:
    return graph if min_synapses is None else _without_weak_edges(graph, min_synapses)


@functools.lru_cache(maxsize=4)
def _without_weak_edges(graph: Connectome, min_synapses: int) -> Connectome:
    matrix = graph.matrix()
    matrix.data[matrix.data < min_synapses] = 0
    matrix.eliminate_zeros()
    return dataclasses.replace(graph.with_edges(matrix), source=graph.source)


@functools.lru_cache(maxsize=4)
def _converted(
    source: str, layout: str, files: tuple[tuple[str, Path], ...], threshold: int | None, key: str
) -> Connectome:
    described: dict = {"name": Path(source).name, "source": source}
    release = RELEASES.get(source)

    def convert() -> Connectome:
        if release:
            _verify(source, dict(files))
        graph = dataclasses.replace(_read(layout, dict(files), threshold), **described)
        if release or layout == "malecns":
            counts = (release or RELEASES["malecns"]).counts
            counts = counts if threshold in (None, MALECNS_MIN_SYNAPSES) else {"neurons": counts["neurons"]}
            print(f"Converted {graph.name}.", *check(graph, counts), sep="\n  ", file=sys.stderr)
        return graph

    return dataclasses.replace(cached_graph(key, convert), **described)


def _verify(name: str, files: dict[str, Path]) -> None:
    """Files may have been put there by hand. The hashes are recorded, since some tables are revised in place."""
    release, seen = RELEASES[name], {table: sha256_of(path) for table, path in files.items()}
    for table, path in files.items():
        if release.files[table].sha256 not in (None, seen[table]):
            raise ValueError(
                f"{path} does not have the published checksum. Delete it, and it will be downloaded again."
            )
    (release.folder / f"{name}.sha256").write_text(
        "".join(f"{seen[table]}  {path.name}\n" for table, path in files.items())
    )


def _read(layout: str, files: dict[str, Path], threshold: int | None) -> Connectome:
    # pyarrow is slow to import, and a cached graph needs none.
    from fly_gym.connectome import codex, malecns, own_tables

    if threshold is not None:
        return malecns.read_malecns(files, threshold)
    return codex.read_codex(files) if layout == "codex" else own_tables.read_own_files(files)

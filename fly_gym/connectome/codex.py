"""The reader for a folder downloaded from FlyWire's Codex site."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fly_gym.connectome.graph import Connectome

_TRANSMITTERS = {
    "ACH": "acetylcholine",
    "GABA": "gaba",
    "GLUT": "glutamate",
    "DA": "dopamine",
    "OCT": "octopamine",
    "SER": "serotonin",
    "": "",
}
_SIDES = {"left": "left", "right": "right", "center": "center", "": ""}
_REMEDY = "Download it again from Codex, and do not save it from a spreadsheet, which rounds the ids."

# The eye is a hexagonal lattice of facets 5.4 degrees apart, spanning about -10 to 150 degrees of azimuth.
# In both eyes p + q grows upward and q - p grows toward the front.
_AZIMUTH_STEP_DEG, _AZIMUTH_CENTRE_DEG, _ELEVATION_STEP_DEG = 4.7, 65.3, 2.7


def read_codex(files: dict[str, Path]) -> Connectome:
    """Convert Codex tables, given by name. Rows of one pair, which Codex splits by neuropil, are summed."""
    neurons = _Table(files["neurons"], root_id=pa.int64(), nt_type=pa.string())
    ids = neurons.integers("root_id")
    text = pa.string()
    classes = _Table(
        files["classification"], root_id=pa.int64(), super_class=text, sub_class=text, side=text, **{"class": text}
    )
    rows = classes.rows_of(ids)
    if (rows < 0).any():
        raise ValueError(f"{classes.path} has no row for the neuron {ids[np.argmin(rows)]}. {_REMEDY}")
    labels = {
        "superclass": classes.strings("super_class")[rows],
        "cell_class": classes.strings("class")[rows],
        "sub_class": classes.strings("sub_class")[rows],
        "side": classes.translated("side", _SIDES)[rows],
        "cell_type": np.full(len(ids), "", object),
    }
    if path := files.get("consolidated_cell_types"):
        types = _Table(path, root_id=pa.int64(), primary_type=text)
        labels["cell_type"] = np.append(types.strings("primary_type"), "")[types.rows_of(ids)]
    labels["transmitter"] = _transmitters(neurons.translated("nt_type", _TRANSMITTERS), labels)

    edges = _Table(files["connections"], pre_root_id=pa.int64(), post_root_id=pa.int64(), syn_count=pa.int64())
    pre, post, synapses = (edges.integers(name) for name in ("pre_root_id", "post_root_id", "syn_count"))
    gaze = _gaze(files["column_assignment"], ids) if "column_assignment" in files else None
    position = _positions(files["coordinates"], ids) if "coordinates" in files else None
    try:
        return Connectome.from_edges(ids, pre, post, synapses, labels, gaze_deg=gaze, position_nm=position)
    except ValueError as error:
        raise ValueError(f"{neurons.path} and {edges.path.name} do not form a graph. {error}") from None


def _transmitters(predicted: np.ndarray, labels: dict[str, np.ndarray]) -> np.ndarray:
    """Single-cell predictions are noisy, so a typed cell takes its type's majority."""
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell_type, transmitter in zip(labels["cell_type"], predicted, strict=True):
        if cell_type and transmitter:
            votes[cell_type][transmitter] += 1
    majority = {cell_type: max(sorted(count), key=count.__getitem__) for cell_type, count in votes.items()}
    result = np.array([majority.get(*cell) for cell in zip(labels["cell_type"], predicted, strict=True)], object)
    # Known from physiology: the classifier has no histamine class, and calls many smell receptors serotonergic.
    sensory = labels["superclass"] == "sensory"
    result[sensory & (labels["cell_class"] == "visual") | np.isin(labels["cell_type"], ["R1-6", "R7", "R8"])] = (
        "histamine"
    )
    result[sensory & (labels["cell_class"] == "olfactory")] = "acetylcholine"
    return result


def _gaze(path: Path, ids: np.ndarray) -> np.ndarray:
    table = _Table(path, root_id=pa.int64(), hemisphere=pa.string(), p=pa.int64(), q=pa.int64())
    p, q = table.integers("p"), table.integers("q")
    leftward = table.translated("hemisphere", {"left": 1, "right": -1}).astype(float)
    gaze = np.stack([leftward * (_AZIMUTH_CENTRE_DEG - _AZIMUTH_STEP_DEG * (q - p)), _ELEVATION_STEP_DEG * (p + q)], 1)
    return np.vstack([gaze, [np.nan] * 2])[table.rows_of(ids)]


def _positions(path: Path, ids: np.ndarray) -> np.ndarray:
    table = _Table(path, root_id=pa.int64(), position=pa.string())
    try:
        points = [[float(part) for part in point.strip("[]").split()] for point in table.strings("position")]
        return np.array([*points, [np.nan] * 3])[table.rows_of(ids)]
    except ValueError:
        raise ValueError(f"{path} has a position that is not of the form [x y z]. {_REMEDY}") from None


class _Table:
    """Some columns of one CSV file, with errors that name the file."""

    def __init__(self, path: Path, **columns: pa.DataType) -> None:
        self.path = path
        try:
            with csv.open_csv(path, parse_options=csv.ParseOptions(invalid_row_handler=lambda _: "skip")) as reader:
                header = [name.strip().lower() for name in reader.schema.names]
            if missing := [name for name in columns if name not in header]:
                raise ValueError(
                    f"{path} has no column {missing[0]}. Its first line must name the columns, with commas between "
                    f"them, but reads {','.join(header)[:120]!r}. {_REMEDY}"
                )
            layout = csv.ReadOptions(column_names=header, skip_rows=1)
            kinds = csv.ConvertOptions(column_types=columns, include_columns=list(columns))
            self._table = csv.read_csv(path, read_options=layout, convert_options=kinds)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ValueError(f"Cannot read {path} as UTF-8 CSV: {error}. {_REMEDY}") from None
        if not self._table.num_rows:
            raise ValueError(f"{path} has no rows. {_REMEDY}")

    def integers(self, name: str) -> np.ndarray:
        column = self._table[name]
        if column.null_count:
            row = pc.index(column.is_null(), True).as_py() + 1
            raise ValueError(f"{self.path} has no {name} in data row {row}. {_REMEDY}")
        return column.to_numpy()

    def strings(self, name: str) -> np.ndarray:
        return np.array([normalize("NFC", text.strip()) for text in self._table[name].to_pylist()], object)

    def translated(self, name: str, meanings: dict[str, Any]) -> np.ndarray:
        any_case = {word.lower(): meaning for word, meaning in meanings.items()}
        try:
            return np.array([any_case[word.lower()] for word in self.strings(name)], object)
        except KeyError as error:
            known = ", ".join(filter(None, meanings))
            raise ValueError(f"{self.path} has the {name} {error}, where one of {known} belongs. {_REMEDY}") from None

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        """Each cell's first row, or -1."""
        listed = self.integers("root_id")
        if (strangers := listed[~np.isin(listed, ids)]).size:
            raise ValueError(f"{self.path} names the cell {strangers[0]}, which is not among the neurons. {_REMEDY}")
        return pc.index_in(pa.array(ids), pa.array(listed)).fill_null(-1).to_numpy()

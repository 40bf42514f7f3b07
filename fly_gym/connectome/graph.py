"""The connectome: an immutable graph of annotated neurons."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import sparse

from fly_gym.connectome.cells import FIELDS, Labels, Selector, select
from fly_gym.digest import digest
from fly_gym.names import choose

SIGNS = {
    "acetylcholine": 1,
    "gaba": -1,
    "glutamate": -1,
    "histamine": -1,
    "dopamine": 0,
    "octopamine": 0,
    "serotonin": 0,
    "": 0,
}
ARRAYS = ("ids", "gaze_deg", "position_nm", "indptr", "post", "synapses")


@dataclass(frozen=True, eq=False, repr=False)
class Connectome:
    """Neurons in order of id, and the edges that each one sends. Make one with `load_connectome` or `from_edges`."""

    ids: np.ndarray
    """(neurons,) int64, ascending."""
    labels: Mapping[str, Labels]
    """Superclass, class, sub-class, type, side and transmitter."""
    gaze_deg: np.ndarray
    """(neurons, 2) azimuth (left is positive) and elevation of a columnar cell's facet; NaN for other cells."""
    position_nm: np.ndarray
    """(neurons, 3); NaN where none was measured."""
    indptr: np.ndarray
    """(neurons + 1,) cell `i` sends the edges `indptr[i]:indptr[i + 1]`."""
    post: np.ndarray
    """(edges,) the receiving cell's index, ascending within each sender."""
    synapses: np.ndarray
    """(edges,) synapse counts."""
    name: str = "custom"
    source: str | None = None
    """What `load_connectome` needs to find this graph again, if anything can."""
    synthetic: bool = False
    lif_gain: float = 0.006
    """The voltage that one synapse adds in the LIF. It belongs to the data set, as releases detect more or fewer."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", MappingProxyType(dict(self.labels)))
        for array in [getattr(self, name) for name in ARRAYS] + [labels.codes for labels in self.labels.values()]:
            array.flags.writeable = False

    @classmethod
    def from_edges(
        cls,
        ids: Any,
        pre: Any,
        post: Any,
        synapses: Any,
        labels: Mapping[str, Iterable[str]],
        *,
        gaze_deg: np.ndarray | None = None,
        position_nm: np.ndarray | None = None,
        **description: Any,
    ) -> "Connectome":
        """Build a graph from rows in any order. `pre` and `post` hold ids, and rows of the same pair are summed."""
        ids, pre, post, synapses = (
            _integers(name, values)
            for name, values in (("ids", ids), ("pre", pre), ("post", post), ("synapses", synapses))
        )
        n = len(ids)
        order = np.argsort(ids)
        ids = ids[order]
        if n == 0:
            raise ValueError("There are no neurons. A connectome needs at least one.")
        if (repeated := ids[1:][ids[1:] == ids[:-1]]).size:
            raise ValueError(f"The id {repeated[0]} appears twice. List each neuron once.")
        if (synapses < 1).any():
            raise ValueError(
                f"Edge {np.argmax(synapses < 1) + 1} has {synapses[synapses < 1][0]} synapses. "
                "Counts must be positive: the sign comes from the sender's transmitter."
            )
        matrix = sparse.csr_array((synapses, (_positions(ids, pre), _positions(ids, post))), shape=(n, n))
        if matrix.nnz and matrix.data.max() > 1_000_000:
            raise ValueError(f"One pair has {matrix.data.max()} synapses; the limit is 1,000,000. Check that column.")
        coded = {field: Labels(np.zeros(n, np.int32), ("",)) for field in FIELDS}
        for field, values in labels.items():
            choose("annotation", field, coded)
            coded[field] = Labels.of(values)
            if len(coded[field].codes) != n:
                raise ValueError(f"{field} has {len(coded[field].codes)} labels for {n} neurons. Give one each.")
        for transmitter in coded["transmitter"].names:
            choose("transmitter", transmitter, SIGNS)
        return cls(
            ids=ids,
            labels={field: values.take(order) for field, values in coded.items()},
            gaze_deg=np.asarray(np.full((n, 2), np.nan) if gaze_deg is None else gaze_deg, np.float32)[order],
            position_nm=np.asarray(np.full((n, 3), np.nan) if position_nm is None else position_nm, np.float32)[order],
            **_edge_arrays(matrix),
            **description,
        )

    @property
    def n_neurons(self) -> int:
        return len(self.ids)

    @property
    def n_edges(self) -> int:
        return len(self.post)

    @property
    def n_synapses(self) -> int:
        return int(self.synapses.sum(dtype=np.int64))

    @property
    def pre(self) -> np.ndarray:
        """(edges,) the sending cell's index."""
        return np.repeat(np.arange(self.n_neurons, dtype=np.int32), np.diff(self.indptr))

    @property
    def signs(self) -> np.ndarray:
        """(neurons,) +1, -1, or 0 for a cell whose transmitter is a modulator or unknown."""
        transmitter = self.labels["transmitter"]
        return np.array([SIGNS[name] for name in transmitter.names], np.int8)[transmitter.codes]

    @cached_property
    def content_hash(self) -> str:
        """SHA-256 of all that a simulation depends on. Names, positions and the order of a file's rows are left out."""
        labels = [part for field in FIELDS for part in (self.labels[field].names, self.labels[field].codes)]
        return digest(self.ids, *labels, np.nan_to_num(self.gaze_deg, nan=999), self.indptr, self.post, self.synapses)

    def matrix(self) -> sparse.csr_array:
        """Synapse counts as a new (pre, post) matrix."""
        return sparse.csr_array((self.synapses, self.post, self.indptr), shape=(self.n_neurons,) * 2, copy=True)

    def indices(self, cells: Selector = "*", **annotations: str | Iterable[str]) -> np.ndarray:
        """Where a population's cells sit in this graph's arrays, ascending."""
        found = np.flatnonzero(select(self.ids, self.labels, cells) & select(self.ids, self.labels, annotations))
        if not found.size:
            asked = f"{cells!r} with {annotations}" if annotations else repr(cells)
            raise ValueError(f"The population {asked} is empty in {self.name}. Loosen or drop one of its conditions.")
        return found

    def select(self, cells: Selector = "*", **annotations: str | Iterable[str]) -> np.ndarray:
        """The ids of a population, as in `select("LC4", side="left")`. They are themselves a `Selector`."""
        return self.ids[self.indices(cells, **annotations)]

    def subcircuit(self, cells: Selector) -> "Connectome":
        """These cells and the edges among them."""
        keep = self.indices(cells)
        if len(keep) == self.n_neurons:
            return self
        return dataclasses.replace(
            self,
            ids=self.ids[keep],
            labels={field: labels.take(keep) for field, labels in self.labels.items()},
            gaze_deg=self.gaze_deg[keep],
            position_nm=self.position_nm[keep],
            source=None,
            **_edge_arrays(self.matrix()[keep][:, keep]),
        )

    def with_edges(self, matrix: sparse.csr_array) -> "Connectome":
        """The same neurons, joined by a (pre, post) matrix of synapse counts."""
        return dataclasses.replace(self, source=None, **_edge_arrays(matrix))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Connectome) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self.content_hash)

    def _identity(self) -> tuple[Any, ...]:
        return self.content_hash, self.name, self.source, self.synthetic, self.lif_gain

    def __deepcopy__(self, memo: dict[int, Any]) -> "Connectome":
        return self  # gymnasium.make deep-copies its arguments

    def __reduce__(self) -> tuple[Any, ...]:
        # Through __init__, so that the arrays come back read-only.
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return type(self), tuple((values | {"labels": dict(self.labels)}).values())

    def __repr__(self) -> str:
        return f"<Connectome {self.name}: {self.n_neurons:,} neurons, {self.n_edges:,} edges>"


def _integers(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}. A float cannot hold an 18-digit id.")
    return array.astype(np.int64, copy=False)


def _positions(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    if (unknown := ids[found] != wanted).any():
        edge = np.argmax(unknown)
        raise ValueError(
            f"Edge {edge + 1} names the cell {wanted[edge]}, which is not among the neurons. "
            "Take the neurons and the edges from the same release."
        )
    return found.astype(np.int32)


def _edge_arrays(matrix: sparse.csr_array) -> dict[str, Any]:
    matrix.sum_duplicates()
    return {
        "indptr": matrix.indptr.astype(np.int64),
        "post": matrix.indices.astype(np.int32),
        "synapses": matrix.data.astype(np.int32),
    }

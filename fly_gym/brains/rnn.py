"""Rate neurons.

    h <- (1 - leak) * h + leak * f(W h + bias + input)

The kernel holds up to sixteen flies side by side, so that one edge serves them all with one multiply-add, and takes
four cells at a time, so that their sums do not wait on one another.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numba import njit
from scipy import sparse

from fly_gym import simd
from fly_gym.brains.brain import Brain, SharedTables, memory_order
from fly_gym.connectome import Connectome, Selector
from fly_gym.names import choose
from fly_gym.threads import for_each, get_threads

SETTLE_UPDATES = 100
_WIDTHS = (1, 4, 8, 16)  # flies side by side
_GROUP = 4  # cells at a time
_LOOK_AHEAD = 96  # edges between fetching a rate and using it
_WINDOW = 1024  # cells are sorted by in-degree within windows this long, so that a group's cells finish together
_FLOOR = 1e-20  # where an idle rate settles, clear of the denormal numbers that some processors crawl through
_TRACE_RANGES = {"saturating_relu": (0.0, 1.0), "tanh": (-1.0, 1.0)}
_EDGE = np.dtype([("pre", "u4"), ("weight", "f4")])
_CELL = np.dtype([("bias", "f4"), ("keep", "f4"), ("leak", "f4"), ("input", "u4")])


@dataclass(frozen=True)
class RNN:
    """Settings of the rate model. It has no noise, and its trace is the rate itself."""

    gain: float = 2.0
    """With `scaling="inputs"`, the sum of each cell's absolute weights; otherwise the spectral radius."""
    scaling: Literal["inputs", "spectral"] = "inputs"
    """One dense cluster sets the spectral radius, so `"spectral"` leaves most of a real brain quiet."""
    activation: Literal["saturating_relu", "tanh"] = "saturating_relu"
    """`saturating_relu` is `relu(u) / (1 + relu(u))`."""
    bias: float = 0.1
    leak: float = 0.6
    cell_leak: Mapping[str, float] = field(default_factory=dict)
    """Other leaks by population, as in `{"T4*": 0.9}`. Later entries win."""

    def __post_init__(self) -> None:
        choose("RNN scaling", self.scaling, dict.fromkeys(("inputs", "spectral")))
        choose("RNN activation", self.activation, _TRACE_RANGES)
        if not (0 <= self.gain < math.inf and math.isfinite(self.bias)):
            raise ValueError(f"The RNN needs a finite gain from 0 and a finite bias, not {self.gain} and {self.bias}.")
        for leak in (self.leak, *self.cell_leak.values()):
            if not 0 < leak <= 1:
                raise ValueError(f"An RNN leak must be above 0 and at most 1, not {leak}.")

    def weights(self, graph: Connectome) -> sparse.csr_array:
        """W, as a (post, pre) matrix. Every graph, rewired or not, is scaled on its own totals."""
        counts = graph.matrix().T.tocsr().astype(np.float64)
        signed = counts @ sparse.diags_array(graph.signs.astype(np.float64))
        if self.scaling == "inputs":
            scaled = sparse.diags_array(self.gain / np.maximum(counts.sum(axis=1), 1)) @ signed
        else:
            scaled = signed * (self.gain / _spectral_radius(signed))
        return scaled.astype(np.float32).tocsr().sorted_indices()

    def build(
        self, graph: Connectome, flies: int = 1, inputs: Selector | None = None, readout: Selector = "descending"
    ) -> "RNNBrain":
        return RNNBrain(self, graph, flies, inputs, readout)


def _spectral_radius(matrix: sparse.csr_array) -> float:
    from scipy.sparse import csgraph, linalg  # slow to import, and rarely needed

    if csgraph.connected_components(matrix, connection="strong")[0] == matrix.shape[0] and not matrix.diagonal().any():
        raise ValueError("This graph has no loop, so its spectral radius is 0. Use scaling='inputs'.")
    if matrix.shape[0] <= 500:
        return float(np.abs(np.linalg.eigvals(matrix.toarray())).max())
    return float(np.abs(linalg.eigs(matrix, k=6, v0=np.ones(matrix.shape[0]), return_eigenvectors=False)).max())


class _Edges(SharedTables):
    """Incoming edges. Group `g` owns `edges[start[g]:start[g + 1]]`, its four cells taking turns, padded with zeros."""

    def __init__(self, graph: Connectome, gain: float, scaling: Any) -> None:
        weights = RNN(gain, scaling).weights(graph)
        order = memory_order(graph)
        degree = np.diff(weights.indptr)
        cell = order[np.lexsort([degree[order], np.arange(len(order)) // _WINDOW])]
        self.slot = np.argsort(cell).astype(np.uint32)
        self.size = -(-len(cell) // _GROUP) * _GROUP
        longest = np.pad(degree[cell], (0, self.size - len(cell))).reshape(-1, _GROUP).max(axis=1)
        self.start = np.append(0, np.cumsum(longest * _GROUP)).astype(np.uint64)
        slot = np.repeat(self.slot, degree)
        rank = np.arange(weights.nnz) - np.repeat(weights.indptr[:-1], degree)
        place = self.start[slot // _GROUP].astype(np.int64) + rank * _GROUP + slot % _GROUP
        self.edges = np.zeros(int(self.start[-1]) + _LOOK_AHEAD, _EDGE)
        self.edges["pre"][place] = self.slot[weights.indices]
        self.edges["weight"][place] = weights.data


_edges_of = functools.lru_cache(maxsize=2)(_Edges)


@functools.lru_cache(maxsize=4)
def _settled(edges: _Edges, cells: bytes, tanh: bool) -> np.ndarray:
    """The rates that `SETTLE_UPDATES` updates without input lead to."""
    table = np.frombuffer(cells, _CELL).copy()
    rates, spare = np.zeros((2, edges.size, 1), np.float32)
    nowhere, nothing = np.empty(0, np.intp), np.empty((0, 0), np.float32)
    ends = (nowhere, nowhere, nothing, np.empty(0, np.uint32), nothing)
    _run(edges.start, edges.edges, table, tanh, rates, spare, np.empty((1, 1), np.float32), SETTLE_UPDATES, *ends, (0,))
    return rates[:, 0]


class RNNBrain(Brain):
    """A batch of rate flies. Episodes start from the settled resting state."""

    model: RNN

    def __init__(self, model: RNN, graph: Connectome, flies: int, inputs: Selector | None, readout: Selector) -> None:
        super().__init__(graph, flies, inputs, readout)
        self.model = model
        self.trace_range = _TRACE_RANGES[model.activation]
        self._tanh = model.activation == "tanh"
        self._edges = _edges_of(graph, model.gain, model.scaling)
        self._readout_slots = self._edges.slot[self.readout]
        self._width = next((width for width in _WIDTHS if width * get_threads() >= flies), _WIDTHS[-1])
        # A block is (cells, flies side by side).
        self._spares: dict[tuple[int, ...], list[np.ndarray]] = {}
        self._blocks = [self._borrow(self._edges.size, self._width) for _ in range(-(-flies // self._width))]
        self._intervene()
        self.reset()

    def _borrow(self, *shape: int) -> np.ndarray:
        """Working memory is reused, because fresh pages are slow to get, above all on several threads at once."""
        try:
            return self._spares.setdefault(shape, []).pop()
        except IndexError:
            return simd.aligned(np.zeros(shape, np.float32))

    def _give_back(self, *arrays: np.ndarray) -> None:
        for array in arrays:
            self._spares.setdefault(array.shape, []).append(array)

    def _reset(self, flies: np.ndarray, seeds: np.ndarray) -> None:
        for fly in flies:
            self._blocks[fly // self._width][:, fly % self._width] = self._rest

    def _step(self, flies: np.ndarray, currents: np.ndarray, updates: int, traces: np.ndarray) -> None:
        block_of, lane_of = np.divmod(flies, self._width)
        touched = list(set(block_of.tolist()))

        def advance(rates: np.ndarray, lanes: np.ndarray, rows: np.ndarray) -> np.ndarray:
            width = rates.shape[1]
            spare, drive = self._borrow(*rates.shape), self._borrow(len(self.inputs) + 1, width)
            tables = (self._edges.start, self._edges.edges, self._cells, self._tanh)
            ends = (lanes, rows, currents, self._readout_slots, traces)
            _run(*tables, rates, spare, drive, updates, *ends, (0,) * width)
            if updates % 2:
                rates, spare = spare, rates
            self._give_back(spare, drive)
            return rates

        def run(job: int) -> None:
            block = touched[job]
            rows = np.flatnonzero(block_of == block)
            lanes = lane_of[rows]
            if len(rows) == min(self._width, self.n_flies - block * self._width):
                self._blocks[block] = advance(self._blocks[block], lanes, rows)
                return
            # Some of this block's flies must wait, so the others run in a narrower block of their own.
            few = self._borrow(self._edges.size, next(width for width in _WIDTHS if width >= len(rows)))
            first = np.arange(len(rows))
            _copy_lanes(self._blocks[block], lanes, few, first)
            few = advance(few, first, rows)
            _copy_lanes(few, first, self._blocks[block], lanes)
            self._give_back(few)

        for_each(run, len(touched))

    def _traces(self, cells: np.ndarray) -> np.ndarray:
        return np.vstack([block[self._edges.slot[cells]].T for block in self._blocks])[: self.n_flies]

    def _intervene(self) -> None:
        slot = self._edges.slot
        leak = np.full(self.graph.n_neurons, self.model.leak, np.float32)
        for cells, value in self.model.cell_leak.items():
            leak[self.graph.indices(cells)] = value
        self._cells = np.zeros(self._edges.size, _CELL)
        self._cells["bias"] = self.model.bias
        self._cells["keep"][slot] = (1 - leak) * ~self._silenced
        self._cells["leak"][slot] = leak * ~self._silenced
        # A lesion moves the resting state, whereas a stimulus, like any input, starts from it.
        self._rest = _settled(self._edges, self._cells.tobytes(), self._tanh)
        self._cells["bias"][slot] += self._stimulus
        self._cells["input"][slot[self.inputs]] = np.arange(1, len(self.inputs) + 1)
        for block in self._blocks:
            block[slot[self._silenced]] = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spares": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _blocks=[simd.aligned(block) for block in state["_blocks"]])


@njit(cache=True, nogil=True)
def _copy_lanes(source: np.ndarray, source_lanes: np.ndarray, target: np.ndarray, target_lanes: np.ndarray) -> None:
    for lane in range(len(source_lanes)):
        read, write = source[:, source_lanes[lane]], target[:, target_lanes[lane]]
        for cell in range(len(read)):
            write[cell] = read[cell]


@njit(cache=True, nogil=True, inline="always")
def _saturating_relu(u: Any) -> Any:
    rectified = simd.minimum(simd.maximum(u, _FLOOR), 1e30)
    return rectified / (rectified + 1)


@njit(cache=True, nogil=True, inline="always")
def _tanh(u: Any) -> Any:
    """Lambert's continued fraction for tanh(u / 4), then the double-angle formula twice. Good to 3e-7."""
    x = simd.minimum(simd.maximum(u, -10), 10) * 0.25
    square = x * x
    t = x * (135135 + square * (17325 + square * (378 + square)))
    t = t / (135135 + square * (62370 + square * (3150 + square * 28)))
    for _ in range(2):
        t = (t + t) / (t * t + 1)
    return t


@njit(cache=True, nogil=True)
def _finish(cell: Any, u: Any, old: Any, tanh: bool) -> Any:
    return simd.multiply_add(old, cell.keep, (_tanh(u) if tanh else _saturating_relu(u)) * cell.leak)


@njit(cache=True, nogil=True)
def _update(
    start: np.ndarray,
    edges: np.ndarray,
    cells: np.ndarray,
    tanh: bool,
    drive: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    like: tuple[int, ...],
) -> None:
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for group in range(np.uint64(len(start) - 1)):
        row = group * np.uint64(_GROUP)
        a, b, c, d = cells[row], cells[row + one], cells[row + two], cells[row + three]
        sum_a = simd.load(drive, a.input, like) + a.bias
        sum_b = simd.load(drive, b.input, like) + b.bias
        sum_c = simd.load(drive, c.input, like) + c.bias
        sum_d = simd.load(drive, d.input, like) + d.bias
        at, stop = start[group], start[group + one]
        while at < stop:
            simd.prefetch(edges, at + np.uint64(256))
            if len(like) >= 8:
                for k in range(_GROUP):
                    simd.prefetch(old, edges[at + np.uint64(_LOOK_AHEAD - _GROUP + k)].pre * np.uint64(len(like)))
            sum_a = simd.multiply_add(simd.load(old, edges[at].pre, like), edges[at].weight, sum_a)
            sum_b = simd.multiply_add(simd.load(old, edges[at + one].pre, like), edges[at + one].weight, sum_b)
            sum_c = simd.multiply_add(simd.load(old, edges[at + two].pre, like), edges[at + two].weight, sum_c)
            sum_d = simd.multiply_add(simd.load(old, edges[at + three].pre, like), edges[at + three].weight, sum_d)
            at += np.uint64(_GROUP)
        simd.store(new, row, _finish(a, sum_a, simd.load(old, row, like), tanh))
        simd.store(new, row + one, _finish(b, sum_b, simd.load(old, row + one, like), tanh))
        simd.store(new, row + two, _finish(c, sum_c, simd.load(old, row + two, like), tanh))
        simd.store(new, row + three, _finish(d, sum_d, simd.load(old, row + three, like), tanh))


@njit(cache=True, nogil=True)
def _run(
    start: np.ndarray,
    edges: np.ndarray,
    cells: np.ndarray,
    tanh: bool,
    rates: np.ndarray,
    spare: np.ndarray,
    drive: np.ndarray,
    updates: int,
    lanes: np.ndarray,
    rows: np.ndarray,
    currents: np.ndarray,
    readout_slots: np.ndarray,
    traces: np.ndarray,
    like: tuple[int, ...],
) -> None:
    """Advance one block, whose `lanes` belong to `rows` of currents and traces. An odd count ends in `spare`."""
    drive[0] = 0  # this row serves the cells that take no input
    for i in range(len(lanes)):
        drive_lane, given = drive[1:, lanes[i]], currents[rows[i]]
        for cell in range(len(given)):
            drive_lane[cell] = given[cell]
    for _ in range(updates):
        _update(start, edges, cells, tanh, drive, rates, spare, like)
        rates, spare = spare, rates
    for i in range(len(lanes)):
        for k, slot in enumerate(readout_slots):
            traces[rows[i], k] = min(max(rates[slot, lanes[i]], np.float32(-1)), np.float32(1))

"""Rate neurons, for a batch of flies. `rnn_kernel` has the equation."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import sparse

from fly_gym import simd
from fly_gym.brains import rnn_kernel
from fly_gym.brains.brain import Brain, memory_order
from fly_gym.brains.rnn_cone import MOST_UPDATES, Cone
from fly_gym.brains.rnn_kernel import WIDTHS, Edges, Spares, copy_lanes, fill_lanes, width_for
from fly_gym.connectome import Connectome, Selector
from fly_gym.digest import digest
from fly_gym.names import choose
from fly_gym.threads import for_each, get_threads

_TRACE_RANGES = {"saturating_relu": (0.0, 1.0), "tanh": (-1.0, 1.0)}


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

    def edges(self, graph: Connectome) -> Edges:
        """`weights`, laid out for the kernel."""
        return _edges_of(graph, self.gain, self.scaling)

    def cell_constants(self, graph: Connectome) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's bias and leak."""
        leak = np.full(graph.n_neurons, self.leak, np.float32)
        for cells, value in self.cell_leak.items():
            leak[graph.indices(cells)] = value
        return np.full(graph.n_neurons, self.bias, np.float32), leak

    def build(
        self, graph: Connectome, flies: int = 1, inputs: Selector | None = None, readout: Selector = "descending"
    ) -> "RNNBrain":
        return RNNBrain(self, graph, flies, inputs, readout, self.edges(graph), *self.cell_constants(graph))


@dataclass(frozen=True, eq=False)
class TrainedRNN:
    """An RNN with learned numbers, for the one graph and the input cells that it was trained on."""

    base: RNN
    graph_hash: str
    strengths: np.ndarray
    """A positive factor for each entry of `base.weights(graph)`."""
    bias: np.ndarray
    """(neurons,)"""
    leak: np.ndarray
    """(neurons,)"""
    input_gain: np.ndarray
    """(input cells,)"""

    @functools.cached_property
    def content_hash(self) -> str:
        return digest(self.graph_hash, self.strengths, self.bias, self.leak, self.input_gain)

    def weights(self, graph: Connectome) -> sparse.csr_array:
        weights = self.base.weights(graph)
        weights.data *= self.strengths
        return weights

    def build(
        self, graph: Connectome, flies: int = 1, inputs: Selector | None = None, readout: Selector = "descending"
    ) -> "RNNBrain":
        if (
            graph.content_hash != self.graph_hash
            or inputs is None
            or len(graph.indices(inputs)) != len(self.input_gain)
        ):
            raise ValueError(
                "This brain was trained on another graph or with other input cells. Use the same connectome, circuit, "
                "wiring and inputs."
            )
        edges = self.base.edges(graph)
        return RNNBrain(
            self,
            graph,
            flies,
            inputs,
            readout,
            edges.with_weights(edges.weights * self.strengths),
            self.bias,
            self.leak,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "TrainedRNN":
        return self


def _spectral_radius(matrix: sparse.csr_array) -> float:
    from scipy.sparse import csgraph, linalg  # slow to import, and rarely needed

    if csgraph.connected_components(matrix, connection="strong")[0] == matrix.shape[0] and not matrix.diagonal().any():
        raise ValueError("This graph has no loop, so its spectral radius is 0. Use scaling='inputs'.")
    if matrix.shape[0] <= 500:
        return float(np.abs(np.linalg.eigvals(matrix.toarray())).max())
    return float(np.abs(linalg.eigs(matrix, k=6, v0=np.ones(matrix.shape[0]), return_eigenvectors=False)).max())


@functools.lru_cache(maxsize=2)
def _edges_of(graph: Connectome, gain: float, scaling: Any) -> Edges:
    return Edges(RNN(gain, scaling).weights(graph), memory_order(graph))


@functools.lru_cache(maxsize=2)
def _settled(edges: Edges, cells: bytes, dtype: np.dtype, tanh: bool) -> np.ndarray:
    return rnn_kernel.settled(edges, np.frombuffer(cells, dtype).copy(), tanh)


@functools.lru_cache(maxsize=16)
def _by_block(flies: bytes, width: int) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Each block that has some of these flies, with their places among them and their lanes."""
    block_of, lane_of = np.divmod(np.frombuffer(flies, np.intp), width)
    rows = {block: np.flatnonzero(block_of == block) for block in set(block_of.tolist())}
    return [(block, own, lane_of[own]) for block, own in rows.items()]


class RNNBrain(Brain):
    """A batch of rate flies. Episodes start from the settled resting state."""

    model: RNN | TrainedRNN

    def __init__(
        self,
        model: RNN | TrainedRNN,
        graph: Connectome,
        flies: int,
        inputs: Selector | None,
        readout: Selector,
        edges: Edges,
        bias: np.ndarray,
        leak: np.ndarray,
    ) -> None:
        super().__init__(graph, flies, inputs, readout)
        self.model = model
        self._base = model.base if isinstance(model, TrainedRNN) else model
        self.trace_range = _TRACE_RANGES[self._base.activation]
        self._tanh = self._base.activation == "tanh"
        self._edges = self._intact_edges = edges
        self._bias, self._leak = bias, leak
        self._readout_slots = edges.slot[self.readout]
        self._width = width_for(flies, get_threads())
        self._spares = Spares()
        # A fly at rest is only marked so. Its lane is written when it next runs, or not at all if its whole block does.
        self._resting = np.ones(flies, bool)
        # A step that is likely a fly's last computes only the readout. The rest is owed, until someone needs it.
        self._owed = np.zeros(flies, int)
        self._owed_currents = np.empty((flies, len(self.inputs)), np.float32)
        self._blocks = [self._spares.borrow(edges.size, self._width) for _ in range(-(-flies // self._width))]
        self._intervene()

    def _reset(self, flies: np.ndarray, seeds: np.ndarray) -> None:
        self._resting[flies], self._owed[flies] = True, 0

    def _wake(self, block: int) -> None:
        resting = self._resting[block * self._width :][: self._width]
        if not np.count_nonzero(resting):
            return
        if resting.all():
            fill_lanes(self._rest, self._blocks[block], (0,) * self._width)
        else:
            lanes = np.flatnonzero(resting)
            copy_lanes(self._rest[:, None], 0 * lanes, self._blocks[block], lanes)
        resting[:] = False

    def _step(self, flies: np.ndarray, currents: np.ndarray, updates: int, traces: np.ndarray) -> None:
        if isinstance(self.model, TrainedRNN):
            currents = currents * self.model.input_gain
        if updates == self.lifetime <= MOST_UPDATES and (self._resting[flies] > self._owed[flies]).all():
            self._owed[flies], self._owed_currents[flies] = updates, currents
            self._respond(currents, updates, traces)
        else:
            self._catch_up()
            self._advance(flies, currents, updates, traces)

    def _respond(self, currents: np.ndarray, updates: int, traces: np.ndarray) -> None:
        if updates not in self._cones:
            self._cones[updates] = Cone(self._edges, self._cells, self._tanh, self._rest, self._readout_slots, updates)
        cone, rows, width = self._cones[updates], np.arange(len(currents)), WIDTHS[-1]
        for_each(lambda job: cone.respond(currents, rows[job * width :][:width], traces), -(-len(rows) // width))

    def _catch_up(self) -> None:
        while updates := int(self._owed.max()):
            flies = np.flatnonzero(self._owed == updates)
            self._owed[flies] = 0
            unused = np.empty((len(flies), len(self.readout)), np.float32)
            self._advance(flies, self._owed_currents[flies], updates, unused)

    def _advance(self, flies: np.ndarray, currents: np.ndarray, updates: int, traces: np.ndarray) -> None:
        jobs = _by_block(flies.tobytes(), self._width)
        spares = self._spares

        def advance(rates: np.ndarray, lanes: np.ndarray, rows: np.ndarray) -> np.ndarray:
            width = rates.shape[1]
            spare, drive = spares.borrow(*rates.shape), spares.borrow(len(self.inputs) + 1, width)
            tables = (self._edges.start, self._edges.edges, self._cells, self._tanh)
            ends = (lanes, rows, currents, self._readout_slots, traces)
            rnn_kernel.run(*tables, rates, spare, drive, updates, *ends, (0,) * width)
            if updates % 2:
                rates, spare = spare, rates
            spares.give_back(spare, drive)
            return rates

        def run(job: int) -> None:
            block, rows, lanes = jobs[job]
            self._wake(block)
            if len(rows) == min(self._width, self.n_flies - block * self._width):
                self._blocks[block] = advance(self._blocks[block], lanes, rows)
                return
            # Some of this block's flies must wait, so the others run in a narrower block of their own.
            few = spares.borrow(self._edges.size, width_for(len(rows)))
            first = np.arange(len(rows))
            copy_lanes(self._blocks[block], lanes, few, first)
            few = advance(few, first, rows)
            copy_lanes(few, first, self._blocks[block], lanes)
            spares.give_back(few)

        for_each(run, len(jobs))

    def traces_at(self, cells: np.ndarray) -> np.ndarray:
        self._catch_up()
        slots = self._edges.slot[cells]
        traces = np.vstack([block[slots].T for block in self._blocks])[: self.n_flies]
        traces[self._resting] = self._rest[slots]
        return traces

    def _rewire(self) -> None:
        self._catch_up()
        self._edges = self._intact_edges
        if self._cut is not None:
            graph, entries = self.graph, self._base.weights(self.graph).tocoo()
            cut = graph.post[self._cut] * np.int64(graph.n_neurons) + graph.pre[self._cut]
            kept = ~np.isin(entries.row * np.int64(graph.n_neurons) + entries.col, cut)
            self._edges = self._edges.with_weights(self._edges.weights * kept)

    def _intervene(self) -> None:
        self._catch_up()
        self._cones: dict[int, Cone] = {}
        for block in range(len(self._blocks)) if hasattr(self, "_rest") else ():
            self._wake(block)  # into the rest that held when they were reset
        self._cells = self._edges.cells(self._bias, self._leak, self.inputs, self._silenced)
        # A lesion moves the resting state, whereas a stimulus, like any input, starts from it.
        self._rest = _settled(self._edges, self._cells.tobytes(), self._cells.dtype, self._tanh)
        self._cells["bias"][self._edges.slot] += self._stimulus
        for rates in self._blocks:
            rates[self._edges.slot[self._silenced]] = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _blocks=[simd.aligned(block) for block in state["_blocks"]])

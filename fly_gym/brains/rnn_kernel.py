"""The rate model's kernel, and the tables that it reads.

    h <- (1 - leak) * h + leak * f(W h + bias + input)

It holds up to 32 flies side by side, so that one edge serves them all with one multiply-add, and takes four cells
at a time, so that their sums do not wait on one another. A block of rates is (slots, flies side by side).
"""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit
from scipy import sparse

from fly_gym import simd
from fly_gym.brains.brain import SharedTables
from fly_gym.threads import for_each

SETTLE_UPDATES = 100
LINE = 16  # flies whose rates fill a cache line
WIDTHS = (1, 4, 8, LINE, 2 * LINE)  # flies side by side
GROUP = 4  # cells at a time
LOOK_AHEAD = 96  # edges between fetching a rate and using it
_WINDOW = 1024  # cells are sorted by degree within windows this long, so that a group's cells finish together
_EDGES_A_CELL = 4  # what finishing a cell costs
_LEAST_PART = 300_000  # edges that pay for waking a thread
_FLOAT32 = np.dtype(np.float32)
_FLOOR = 1e-20  # where an idle rate settles, clear of the denormal numbers that some processors crawl through


class Edges(SharedTables):
    """A matrix by rows. Group `g` owns `edges[start[g]:start[g + 1]]`, its four rows taking turns, zero-padded."""

    def __init__(self, matrix: sparse.csr_array, order: np.ndarray, column_slots: np.ndarray | None = None) -> None:
        """Rows are laid out roughly in `order`. Columns refer to the rows' own slots, or else to `column_slots`."""
        degree = np.diff(matrix.indptr)
        row = order[np.lexsort([degree[order], np.arange(len(order)) // _WINDOW])]
        self.slot, self._indptr = np.argsort(row).astype(np.uint32), matrix.indptr
        self.size = -(-len(row) // GROUP) * GROUP
        longest = np.pad(degree[row], (0, self.size - len(row))).reshape(-1, GROUP).max(axis=1)
        self.start = np.append(0, np.cumsum(longest * GROUP)).astype(np.uint64)
        slot = np.repeat(self.slot, degree)
        rank = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], degree)
        self.place = self.start[slot // GROUP].astype(np.int64) + rank * GROUP + slot % GROUP
        """Where each of the matrix's entries lies among the edges."""
        self.edges = np.zeros(int(self.start[-1]) + LOOK_AHEAD, [("other", "u4"), ("weight", "f4")])
        self.edges["other"][self.place] = (self.slot if column_slots is None else column_slots)[matrix.indices]
        self.edges["weight"][self.place] = matrix.data
        self._parts: dict[int, list[tuple[int, int]]] = {}

    @property
    def weights(self) -> np.ndarray:
        return self.edges["weight"][self.place]

    def parts(self, most: int) -> list[tuple[int, int]]:
        """Ranges of groups, as (first, stop), with about equal work."""
        if most not in self._parts:
            work = self.start + GROUP * _EDGES_A_CELL * np.arange(len(self.start))
            count = max(min(most, int(work[-1]) // _LEAST_PART), 1)
            ends = np.searchsorted(work, np.linspace(0, work[-1], count + 1))
            self._parts[most] = list(itertools.pairwise(ends.tolist()))
        return self._parts[most]

    def by_slot(self) -> sparse.csr_array:
        """The square matrix again, with slots for rows and columns. Each row keeps the order in which it is summed."""
        entries = self.edges[self.place]
        indptr = np.pad(self._indptr, (0, self.size - len(self.slot)), mode="edge")
        by_cell = sparse.csr_array(
            (entries["weight"].copy(), entries["other"].astype(np.int64), indptr), (self.size,) * 2
        )
        return by_cell[np.append(np.argsort(self.slot), np.arange(len(self.slot), self.size))]

    def with_weights(self, weights: np.ndarray) -> "Edges":
        """The same layout for other entries, of float32 or float64."""
        other = copy.copy(self)
        other.edges = np.empty(len(self.edges), [("other", "u4"), ("weight", weights.dtype)])
        _reweigh(self.edges, self.place, weights, other.edges)
        return other

    def cells(self, bias: np.ndarray, leak: np.ndarray, inputs: np.ndarray, silenced: Any = False) -> np.ndarray:
        """The kernel's table of cells. `input` is a cell's row of the drive, whose row 0 is all zeros."""
        table = np.zeros(self.size, [*((name, bias.dtype) for name in ("bias", "keep", "leak")), ("input", "u4")])
        table["bias"][self.slot] = bias
        table["keep"][self.slot] = np.where(silenced, 0, 1 - leak)
        table["leak"][self.slot] = np.where(silenced, 0, leak)
        table["input"][self.slot[inputs]] = np.arange(1, len(inputs) + 1)
        return table


def width_for(flies: int, threads: int = 1) -> int:
    """The narrowest block that holds a thread's flies. If they need several, the widest that wastes no whole line."""
    each = -(-flies // threads)
    return next((width for width in WIDTHS if width >= each), LINE if -(-each // LINE) % 2 else 2 * LINE)


class Spares:
    """Working memory is reused, because fresh pages are slow to get, above all on several threads at once."""

    def __init__(self) -> None:
        self._free: dict[tuple[Any, ...], list[np.ndarray]] = {}

    def borrow(self, *shape: int, dtype: np.dtype = _FLOAT32) -> np.ndarray:
        try:
            return self._free.setdefault((shape, dtype), []).pop()
        except IndexError:
            return simd.aligned(np.zeros(shape, dtype))

    def give_back(self, *arrays: np.ndarray) -> None:
        for array in arrays:
            self._free.setdefault((array.shape, array.dtype), []).append(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spares, ()


def settled(edges: Edges, cells: np.ndarray, tanh: bool) -> np.ndarray:
    """(slots,) the rates that `SETTLE_UPDATES` updates without input lead to."""
    return undriven(edges, cells, tanh, np.zeros(edges.size, cells["bias"].dtype), SETTLE_UPDATES)


def undriven(edges: Edges, cells: np.ndarray, tanh: bool, first: np.ndarray, updates: int) -> np.ndarray:
    """(slots,) the rates after some updates without input."""
    rates, spare = np.stack([first, first])[..., None]
    drive = np.zeros((cells["input"].max() + 1, 1), rates.dtype)
    return run(edges, cells, tanh, drive, rates, spare, updates)[0][:, 0]


def run(
    edges: Edges,
    cells: np.ndarray,
    tanh: bool,
    drive: np.ndarray,
    rates: np.ndarray,
    spare: np.ndarray,
    updates: int = 1,
    parts: Sequence[tuple[int, int]] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Advance a block, with a thread for each of `edges.parts`. Returns the new rates, and the block that is spare."""
    tables, like = (edges.start, edges.edges, cells, tanh, drive), (0,) * rates.shape[1]
    blocks = [rates, spare]
    if len(parts) < 2:
        _updates(*tables, rates, spare, updates, 0, len(edges.start) - 1, like)
        return (spare, rates) if updates % 2 else (rates, spare)
    for _ in range(updates):
        for_each(lambda part: _updates(*tables, blocks[0], blocks[1], 1, *parts[part], like), len(parts))
        blocks.reverse()
    return blocks[0], blocks[1]


@njit(cache=True, nogil=True)
def _reweigh(edges: np.ndarray, place: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    for i in range(len(edges)):
        result[i].other, result[i].weight = edges[i].other, 0
    for i in range(len(place)):
        result[np.uint64(place[i])].weight = weights[i]


@njit(cache=True, nogil=True)
def copy_lanes(source: np.ndarray, source_lanes: np.ndarray, target: np.ndarray, target_lanes: np.ndarray) -> None:
    for slot in range(len(source)):
        for lane in range(len(source_lanes)):
            target[slot, np.uint64(target_lanes[lane])] = source[slot, np.uint64(source_lanes[lane])]


@njit(cache=True, nogil=True)
def fill_lanes(rates: np.ndarray, target: np.ndarray, like: tuple[int, ...]) -> None:
    """Give every fly of a block the same rates."""
    for slot in range(len(rates)):
        simd.store(target, slot, simd.spread(rates[slot], like))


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
def _updates(
    start: np.ndarray,
    edges: np.ndarray,
    cells: np.ndarray,
    tanh: bool,
    drive: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    updates: int,
    first_group: int,
    stop_group: int,
    like: tuple[int, ...],
) -> None:
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    lines = (len(like) + LINE // 2) // LINE  # of each sender to fetch ahead; a narrow block stays in the cache
    for _ in range(updates):
        for group in range(np.uint64(first_group), np.uint64(stop_group)):
            row = group * np.uint64(GROUP)
            a, b, c, d = cells[row], cells[row + one], cells[row + two], cells[row + three]
            sum_a = simd.load(drive, a.input, like) + a.bias
            sum_b = simd.load(drive, b.input, like) + b.bias
            sum_c = simd.load(drive, c.input, like) + c.bias
            sum_d = simd.load(drive, d.input, like) + d.bias
            at, stop = start[group], start[group + one]
            while at < stop:
                simd.prefetch(edges, at + np.uint64(256))
                for line in range(lines):
                    for k in range(GROUP):
                        sender = edges[at + np.uint64(LOOK_AHEAD // lines - GROUP + k)].other
                        simd.prefetch(old, sender * np.uint64(len(like)) + np.uint64(line * LINE))
                sum_a = simd.multiply_add(simd.load(old, edges[at].other, like), edges[at].weight, sum_a)
                sum_b = simd.multiply_add(simd.load(old, edges[at + one].other, like), edges[at + one].weight, sum_b)
                sum_c = simd.multiply_add(simd.load(old, edges[at + two].other, like), edges[at + two].weight, sum_c)
                sum_d = simd.multiply_add(
                    simd.load(old, edges[at + three].other, like), edges[at + three].weight, sum_d
                )
                at += np.uint64(GROUP)
            simd.store(new, row, _finish(a, sum_a, simd.load(old, row, like), tanh))
            simd.store(new, row + one, _finish(b, sum_b, simd.load(old, row + one, like), tanh))
            simd.store(new, row + two, _finish(c, sum_c, simd.load(old, row + two, like), tanh))
            simd.store(new, row + three, _finish(d, sum_d, simd.load(old, row + three, like), tanh))
        old, new = new, old


@njit(cache=True, nogil=True)
def fill_drive(drive: np.ndarray, lanes: np.ndarray, rows: np.ndarray, currents: np.ndarray) -> None:
    """A block's `lanes` belong to these `rows` of the currents, and likewise of the traces."""
    drive[0] = 0
    for cell in range(currents.shape[1]):
        for i in range(len(lanes)):
            drive[cell + 1, lanes[i]] = currents[rows[i], cell]


@njit(cache=True, nogil=True)
def read(rates: np.ndarray, lanes: np.ndarray, rows: np.ndarray, slots: np.ndarray, traces: np.ndarray) -> None:
    for i in range(len(lanes)):
        for k, slot in enumerate(slots):
            traces[rows[i], k] = min(max(rates[slot, lanes[i]], np.float32(-1)), np.float32(1))

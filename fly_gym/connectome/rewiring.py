"""Null models: the same neurons, other partners."""

from collections.abc import Callable

import numpy as np
from numba import njit
from scipy import sparse

from fly_gym import simd
from fly_gym.connectome.cells import Selector
from fly_gym.connectome.graph import Connectome
from fly_gym.keyed_random import GOLDEN, scramble, uniform
from fly_gym.names import choose

SWAPS_PER_EDGE = 10
_CHUNK = 32


def _sides(graph: Connectome) -> np.ndarray:
    return graph.labels["side"].codes


def _regions(graph: Connectome) -> np.ndarray:
    return _sides(graph) * len(graph.labels["superclass"].names) + graph.labels["superclass"].codes


# Each shuffle puts the cells in groups, and every edge goes on joining the same two groups.
SHUFFLES: dict[str, Callable[[Connectome], np.ndarray]] = {
    "shuffled": _sides,
    "shuffled-global": lambda graph: np.zeros(graph.n_neurons, np.int32),
    "shuffled-interior": _sides,
    "shuffled-within": _regions,
}
# Each of these draws new targets: this share of them uniformly, and the rest among a cell's neighbours on a ring.
RANDOM_GRAPHS = {"smallworld": 0.1, "erdos-renyi": 1.0}
WIRINGS = dict.fromkeys(["real", *SHUFFLES, *RANDOM_GRAPHS])


def rewire(
    graph: Connectome,
    wiring: str,
    seed: int = 0,
    *,
    inputs: Selector | None = None,
    readout: Selector | None = None,
    layers: str | None = None,
) -> Connectome:
    """Give edges new targets. Every cell keeps its out-degree and sign, and every weight stays with its sender.

    No duplicate edge and no new self-edge appears. The shuffles swap the targets of pairs of edges (Maslov and Sneppen
    2002), so they keep in-degrees too. `"shuffled-interior"` leaves alone the edges from `inputs` and those into
    `readout`. With `layers`, the name of an annotation, a shuffled edge goes on joining the same two of its labels.
    """
    choose("wiring", wiring, WIRINGS)
    if wiring == "real":
        return graph
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
        raise ValueError(f"The wiring seed must be a whole number from 0, not {seed!r}.")
    if wiring in RANDOM_GRAPHS:
        post = _draw_targets(graph.indptr, RANDOM_GRAPHS[wiring], np.uint64(seed))
    else:
        groups = SHUFFLES[wiring](graph).astype(np.int64)
        if layers is not None:
            groups = groups * len(graph.labels[layers].names) + graph.labels[layers].codes
        post = _shuffled_targets(graph, wiring, seed, groups, inputs, readout)
    shape = (graph.n_neurons, graph.n_neurons)
    return graph.with_edges(sparse.csr_array((graph.synapses, post, graph.indptr), shape=shape, copy=True))


def _shuffled_targets(
    graph: Connectome, wiring: str, seed: int, groups: np.ndarray, inputs: Selector | None, readout: Selector | None
) -> np.ndarray:
    pre = graph.pre
    movable = np.arange(graph.n_edges)
    if wiring == "shuffled-interior":
        if inputs is None or readout is None:
            raise ValueError(
                "shuffled-interior keeps the edges of the input and readout cells: pass inputs and readout."
            )
        movable = np.flatnonzero(~np.isin(pre, graph.indices(inputs)) & ~np.isin(graph.post, graph.indices(readout)))
    pools = groups[pre[movable]] * (groups.max() + 1) + groups[graph.post[movable]]
    order = np.argsort(pools, kind="stable")
    bounds = np.append(np.flatnonzero(np.diff(pools[order], prepend=-1)), len(order))
    edges = movable[order].astype(np.uint32)
    post = graph.post.astype(np.uint32)
    _swap_targets(graph.indptr, post, np.column_stack([edges, pre[edges].astype(np.uint32)]), bounds, np.uint64(seed))
    return post


def surviving_share(graph: Connectome, rewired: Connectome) -> float:
    """The share of the edges of `graph` that `rewired` has too."""
    return graph.matrix().astype(bool).multiply(rewired.matrix().astype(bool)).nnz / max(graph.n_edges, 1)


@njit(cache=True, nogil=True)
def _draw_targets(indptr: np.ndarray, random_share: float, seed: np.uint64) -> np.ndarray:
    """Watts and Strogatz (1998), directed, on a ring that holds the cells in random order."""
    size, key = len(indptr) - 1, scramble(seed + GOLDEN)
    ring = np.argsort(np.array([scramble(key + np.uint64(cell) * GOLDEN) for cell in range(size)]))
    key, post, taken_by = scramble(key), np.empty(indptr[-1], np.uint32), np.full(size, -1)
    for place, pre in enumerate(ring):
        degree = indptr[pre + 1] - indptr[pre]
        taken_by[pre] = pre if degree < size else -1  # a cell that reaches every cell already has a self-edge
        for rank in range(degree):
            target = ring[(place + (rank // 2 + 1) * (1 - 2 * (rank % 2))) % size]
            key += GOLDEN
            redraw = uniform(scramble(key)) <= random_share
            while redraw or taken_by[target] == pre:
                key += GOLDEN
                target, redraw = min(int(uniform(scramble(key)) * size), size - 1), False
            post[indptr[pre] + rank], taken_by[target] = target, pre
    return post


@njit(cache=True, nogil=True)
def _contains(targets: np.ndarray, target: np.uint32) -> bool:
    found = np.uint32(0)
    for i in range(len(targets)):  # no early exit, so that the scan is vectorised
        found |= np.uint32(targets[i] == target)
    return found != 0


@njit(cache=True, nogil=True)
def _swap_targets(indptr: np.ndarray, post: np.ndarray, edges: np.ndarray, bounds: np.ndarray, seed: np.uint64) -> None:
    """Offer each edge a swap with a random one of its pool. `edges` has rows of (edge, sender), pool after pool."""
    key = scramble(seed + GOLDEN)
    marked = 0  # the sender whose targets `is_target` marks
    is_target = np.zeros(len(indptr), np.bool_)
    is_target[post[: indptr[1]]] = True
    partners = np.empty((_CHUNK, 4), np.int64)  # edge, sender, and the span of the sender's edges
    for pool in range(len(bounds) - 1):
        start, stop = bounds[pool], bounds[pool + 1]
        for _ in range(SWAPS_PER_EDGE):
            for first in range(start, stop, _CHUNK):
                count = min(_CHUNK, stop - first)
                # Partners are drawn ahead of their use, so that the cache misses overlap.
                for i in range(count):
                    key += GOLDEN
                    partners[i, 0] = min(start + int(uniform(scramble(key)) * (stop - start)), stop - 1)
                    simd.prefetch(edges, 2 * partners[i, 0])
                for i in range(count):
                    b, pre_b = edges[partners[i, 0], 0], edges[partners[i, 0], 1]
                    partners[i] = np.int64(b), np.int64(pre_b), indptr[pre_b], indptr[pre_b + 1]
                    simd.prefetch(post, b)
                    for line in range(4):
                        simd.prefetch(post, partners[i, 2] + 16 * line)
                for i in range(count):
                    a, pre_a, b, pre_b = edges[first + i, 0], edges[first + i, 1], partners[i, 0], partners[i, 1]
                    if pre_a != marked:
                        for edge in range(indptr[marked], indptr[marked + 1]):
                            is_target[post[edge]] = False
                        for edge in range(indptr[pre_a], indptr[pre_a + 1]):
                            is_target[post[edge]] = True
                        marked = pre_a
                    post_a, post_b = post[a], post[b]
                    if pre_a == post_b or pre_b == post_a or is_target[post_b]:
                        continue
                    if not _contains(post[partners[i, 2] : partners[i, 3]], post_a):
                        post[a], post[b] = post_b, post_a
                        is_target[post_a], is_target[post_b] = False, True

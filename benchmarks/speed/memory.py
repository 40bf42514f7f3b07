"""What a fly costs in memory, and whether steps leak any."""

import gc
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.speed.environments import vector
from benchmarks.speed.timing import Row
from fly_gym import LIF, RNN, Connectome, synthetic_connectome

_FLIES = 32
_RUNS: list[tuple[str, int, dict[str, Any]]] = [
    ("FlyPong-v0", 1_000_000, {"brain": "rnn"}),
    ("FlyPong-v0", 1_000_000, {"brain": "lif", "updates": 2}),
    ("TwoCamNav-v0", 200_000, {"eye_pixels": 8}),
    ("FlyDrone-v0", 100_000, {"eye_shape": (8, 8)}),
    ("Scrabble-v0", 30_000, {"candidates": 4}),
]


def memory(graph: Connectome) -> Iterator[Row]:
    """The state that each further fly of a batch holds."""
    for neurons in (LIF(), RNN()):
        neurons.build(graph).step()
        held = []
        for flies in (_FLIES, 2 * _FLIES):
            tracemalloc.start()
            brain = neurons.build(graph, flies)
            brain.step()
            held.append(tracemalloc.get_traced_memory()[0])
            del brain
            tracemalloc.stop()
        yield Row(type(neurons).__name__, f"{(held[1] - held[0]) / _FLIES / 1e6:.1f} MB")


def leaks(graph: Connectome) -> Iterator[Row]:
    """The growth of the process in each quarter of a long run with a small brain, after a warm-up."""
    import psutil

    small = synthetic_connectome(1000)
    for env_id, steps, settings in _RUNS:
        step, sizes = vector(env_id, _FLIES, connectome=small, **settings), []
        for count in (steps // 10, *[steps // 4] * 4):
            for _ in range(count // _FLIES):
                step()
            gc.collect()
            sizes.append((psutil.Process().memory_info().rss, len(gc.get_objects())))
        grown, objects = np.diff(sizes, axis=0).T
        quarters = ", ".join(f"{one / 1e6:+.2f}" for one in grown)
        yield Row(f"{env_id}, {settings}, {steps:,} steps", f"{quarters} MB", note=f"{objects.sum():+,} Python objects")

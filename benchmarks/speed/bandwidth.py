"""How fast one core can read main memory, as a yardstick for the kernels."""

import functools

import numpy as np

from benchmarks.speed.timing import race

_BYTES = 2**29  # far more than any cache


@functools.cache
def bytes_a_second() -> float:
    block = np.ones(_BYTES // 8, np.int64)
    return _BYTES / race(block.max, rounds=5)[0]


def against_bandwidth(moved: float, seconds: float) -> str:
    """Above 1, the kernel is living on the caches."""
    ours, memory = moved / seconds / 1e9, bytes_a_second() / 1e9
    return f"{ours:.0f} GB/s, {ours / memory:.2f} of memory's {memory:.0f}"

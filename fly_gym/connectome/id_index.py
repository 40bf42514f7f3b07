"""Finding ids among the neurons in constant time. A binary search would make conversion slower than linear."""

import numpy as np
from numba import njit

from fly_gym import simd
from fly_gym.keyed_random import scramble

_LOOK_AHEAD = 16


class IdIndex:
    def __init__(self, ids: np.ndarray) -> None:
        self._slots = np.full((1 << (2 * len(ids)).bit_length(), 2), -1, np.int64)  # id and position
        _insert(self._slots, np.array(ids, np.int64))

    def __call__(self, wanted: np.ndarray) -> np.ndarray:
        """Each one's position among the ids (its first, if it repeats), or -1."""
        return _find(self._slots, np.array(wanted, np.int64))


@njit(cache=True, nogil=True, inline="always")
def _home(slots: np.ndarray, key: int) -> np.int64:
    return np.int64(scramble(np.uint64(key)) & np.uint64(len(slots) - 1))


@njit(cache=True, nogil=True, inline="always")
def _slot(slots: np.ndarray, key: int) -> np.int64:
    at = _home(slots, key)
    while slots[at, 1] >= 0 and slots[at, 0] != key:
        at = (at + 1) & (len(slots) - 1)
    return at


@njit(cache=True, nogil=True)
def _insert(slots: np.ndarray, ids: np.ndarray) -> None:
    for position in range(len(ids) - 1, -1, -1):
        at = _slot(slots, ids[position])
        slots[at, 0], slots[at, 1] = ids[position], position


@njit(cache=True, nogil=True)
def _find(slots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.empty(len(wanted), np.int32)
    for i in range(len(wanted)):
        simd.prefetch(slots, 2 * _home(slots, wanted[min(i + _LOOK_AHEAD, len(wanted) - 1)]))
        found[i] = slots[_slot(slots, wanted[i]), 1]
    return found

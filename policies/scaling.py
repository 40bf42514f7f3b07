"""The decoder's input scaling. Traces vary by thousandths around large means, which no network learns from as is."""

from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.spaces import Box
from scipy import linalg
from threadpoolctl import threadpool_limits

LIMIT = 10.0  # standard deviations
_QUIET = 0.05  # of the typical deviation: a cell that barely moved in the sample is not blown up when it does
_WEAK = 0.01  # of one cell's variance: likewise for a principal component


@dataclass(frozen=True, eq=False)
class Scaling:
    """Standardises each number of an observation, then optionally whitens the leading principal components."""

    mean: np.ndarray
    gain: np.ndarray
    rotation: np.ndarray | None = None
    """(numbers, components)."""
    rows: int | None = None
    """If set, an observation has this many rows of those numbers, and all are scaled alike."""

    @classmethod
    def fit(cls, observations: np.ndarray, components: int | None = None, rows: int | None = None) -> "Scaling":
        """With `rows`, `observations` holds single rows."""
        flat = observations.reshape(len(observations), -1).astype(np.float64)
        mean, deviation = flat.mean(axis=0), flat.std(axis=0)
        varying = deviation[deviation > 1e-7]
        gain = 1 / (deviation + (_QUIET * np.median(varying) if varying.size else 1))
        rotation = None
        if components is not None and components < len(mean):
            standard = (flat - mean) * gain
            leading = (len(mean) - components, len(mean) - 1)
            with threadpool_limits(1):  # so that the result does not depend on the number of cores
                variances, directions = linalg.eigh(standard.T @ standard / len(flat), subset_by_index=leading)
            rotation = (directions / np.sqrt(variances + _WEAK)).astype(np.float32, order="C")
        return cls(mean.astype(np.float32), gain.astype(np.float32), rotation, rows)

    @property
    def space(self) -> Box:
        size = len(self.mean) if self.rotation is None else self.rotation.shape[1]
        return Box(-LIMIT, LIMIT, (size,) if self.rows is None else (self.rows, size), np.float32)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """(batch, ...) to (batch, size), or to (batch, rows, size)."""
        shape = (len(observations), -1) if self.rows is None else (len(observations), self.rows, -1)
        scaled = (observations.reshape(shape).astype(np.float32, copy=False) - self.mean) * self.gain
        if self.rotation is not None:
            # In torch, because the threads of NumPy's BLAS would go on spinning while the brain needs the cores.
            scaled = (torch.from_numpy(scaled) @ torch.from_numpy(self.rotation)).numpy()
        return scaled.clip(-LIMIT, LIMIT)

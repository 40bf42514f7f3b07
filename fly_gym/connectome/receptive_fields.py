"""Where each visual cell looks, worked out from the wiring."""

import functools

import numpy as np

from fly_gym.connectome.graph import Connectome

_HOPS = 2


@functools.lru_cache(maxsize=4)
def receptive_fields(graph: Connectome) -> np.ndarray:
    """(neurons, 2) azimuth (left is positive) and elevation in degrees; NaN for a cell that cannot be placed.

    A columnar cell looks along its facet. Any other visual cell looks at the synapse-weighted mean of where its
    placed inputs look, up to two hops from the columns. Call this before cutting the optic lobes away.
    """
    superclass = graph.labels["superclass"]
    visual = superclass.matching("optic") | superclass.matching("visual_projection")
    inputs = graph.matrix().T
    gaze = graph.gaze_deg.astype(np.float64)
    for _ in range(_HOPS):
        placed = ~np.isnan(gaze[:, 0])
        sums = inputs @ np.column_stack([np.nan_to_num(gaze), placed])
        reached = visual & ~placed & (sums[:, 2] > 0)
        gaze[reached] = sums[reached, :2] / sums[reached, 2:]
    gaze = np.round(gaze * 1024) / 1024  # so that rounding differences between machines cannot reach a hash
    gaze.flags.writeable = False
    return gaze

"""A brain as points that light up, for the videos and the page."""

import numpy as np

from fly_gym.brains import Brain
from fly_gym.connectome import Connectome

_FAINTEST, _BRIGHTEST = 3e-4, 0.3
_BANDS = 96
_FORGETTING = 0.02
# A schematic's blobs: the distance from the midline, the height (down is positive), the width and the height.
_BLOBS = {
    "sensory": (0.36, 0.34, 0.1, 0.05),
    "optic": (0.8, 0.0, 0.17, 0.34),
    "visual_projection": (0.52, 0.0, 0.07, 0.22),
    "descending": (0.07, 0.43, 0.05, 0.09),
}
_CENTRAL_BLOB = (0.22, -0.06, 0.19, 0.28)
_LABELS = (
    ("optic", 0.8, -0.39),
    ("central", 0.22, -0.39),
    ("projection", 0.52, -0.33),
    ("sensory", 0.38, 0.44),
    ("descending", -0.3, 0.48),
)


class BrainView:
    def __init__(self, brain: Brain) -> None:
        """Make it while the brain is at rest. Only cells with a measured position are drawn, unless it is synthetic."""
        self.brain, graph = brain, brain.graph
        self.cells = (
            np.arange(graph.n_neurons) if graph.synthetic else np.flatnonzero(~np.isnan(graph.position_nm[:, 0]))
        )
        self.points = _schematic(graph) if graph.synthetic else _normalised(graph.position_nm[self.cells])
        """(cells, 3) within about -1 to 1: across, down and depth."""
        self.labels = _LABELS if graph.synthetic else ()
        self.caption = (
            "SYNTHETIC brain: a schematic, not anatomy"
            if graph.synthetic
            else f"{len(self.cells):,} cells drawn; {graph.n_neurons - len(self.cells):,} have no measured position"
        )
        self._rest = brain.traces_at(self.cells)[0]
        self._by_side = np.argsort(graph.labels["side"].codes[brain.readout], kind="stable")
        self._moments: np.ndarray | None = None
        self._seen = 0

    def levels(self, row: int = 0, against_other_rows: int = 0) -> np.ndarray:
        """(cells,) uint8: log distance from rest, or from the mean of that many rows. A silent cell is 0."""
        traces = self.brain.traces_at(self.cells)
        change = (
            10 * (traces[row] - traces[:against_other_rows].mean(axis=0))
            if against_other_rows
            else traces[row] - self._rest
        )
        change[traces[row] == 0] = 0
        return (
            255 / np.log(_BRIGHTEST / _FAINTEST) * np.log(np.abs(change).clip(_FAINTEST, _BRIGHTEST) / _FAINTEST)
        ).astype(np.uint8)

    def readout_bands(self) -> np.ndarray:
        """(bands,) uint8, with 128 for no change: the readout by side, each cell against its own recent range."""
        traces = self.brain.traces_at(self.brain.readout)[0, self._by_side].astype(np.float64)
        self._moments = np.stack([traces, 0 * traces]) if self._moments is None else self._moments
        change = traces - self._moments[0]
        self._seen += 1
        self._moments += max(_FORGETTING, 1 / self._seen) * np.stack([change, change**2 - self._moments[1]])
        scores, variance = change / (np.sqrt(self._moments[1]) + 1e-5), self._moments[1]
        # Each band shows its liveliest cell, since most of a spiking readout is silent.
        bands = np.array_split(np.arange(len(scores)), min(_BANDS, len(scores)))
        return (128 + 50 * scores[[band[variance[band].argmax()] for band in bands]]).clip(0, 255).astype(np.uint8)


def _normalised(positions: np.ndarray) -> np.ndarray:
    if not len(positions):
        return positions
    low, high = np.percentile(positions, (0.2, 99.8), axis=0)
    return ((positions - (low + high) / 2) / max((high - low).max() / 2, 1)).astype(np.float32)


def _schematic(graph: Connectome) -> np.ndarray:
    rng = np.random.default_rng(0)
    x, y, width, height = np.array([_BLOBS.get(name, _CENTRAL_BLOB) for name in graph.labels["superclass"].strings()]).T
    ball = rng.standard_normal((3, graph.n_neurons))
    ball *= rng.random(graph.n_neurons) ** (1 / 3) / np.linalg.norm(ball, axis=0)
    side = np.where(graph.labels["side"].matching("left"), -1, 1)
    return np.column_stack([side * (x + width * ball[0]), y + height * ball[1], width * ball[2]]).astype(np.float32)

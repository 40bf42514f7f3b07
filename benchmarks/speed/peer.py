"""The `flybrain` package, set up to do the same work as our LIF."""

import importlib.util
import tempfile
from pathlib import Path
from typing import Any

import numba
import numpy as np
from scipy import sparse

from fly_gym import LIF, Connectome

MISSING = 'flybrain is missing: pip install ".[speed]"'


def flybrain_like(graph: Connectome) -> Any:
    """A one-thread `FlyBrain` with our weights, tick and membrane constant, or `None` if it is not installed.

    It keeps its own noise, which is rare kicks and cheaper to draw than a Gaussian for every cell.
    """
    if importlib.util.find_spec("flybrain") is None:
        return None
    from flybrain import FlyBrain

    model = LIF()
    settings = {"tau": model.membrane_ms / 1000, "gain": graph.lif_gain, "tonic": 0.0}
    weights = (sparse.diags_array(graph.signs.astype(np.float32)) @ graph.matrix().astype(np.float32)).T
    weights.eliminate_zeros()
    numba.set_num_threads(1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # With both files there, it downloads nothing.
        sparse.save_npz(Path(folder) / "weights.npz", sparse.csc_matrix(weights), compressed=False)
        unused = np.empty(0, np.int64)
        np.savez(Path(folder) / "brain.npz", visual=unused, azimuth=unused, cell_type=unused, side=unused)
        return type("Matched", (FlyBrain,), settings)(folder, device="cpu", dt=model.tick_ms / 1000)

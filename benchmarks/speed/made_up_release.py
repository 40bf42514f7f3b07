"""Synthetic graphs with MaleCNS's size, schema and vocabulary."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from fly_gym import Connectome, synthetic_connectome
from fly_gym.connectome.releases import RELEASES

MALECNS_NEURONS, MALECNS_EDGES = 166_700, 10_500_000
_OTHER_AXES = np.array([[1, 0.5], [0, -1]])  # from backward and up to the lattice's coordinates
_SUPERCLASSES = {
    "optic": "ol_intrinsic",
    "central": "cb_intrinsic",
    "sensory": "cb_sensory",
    "ascending": "ascending_neuron",
    "descending": "descending_neuron",
    "motor": "vnc_motor",
    "visual_projection": "visual_projection",
}
_TYPES = {"R1-6": "R1-R6", "JO-C": "JO-CA1", "JO-E": "JO-ED1", "synMN": "DLMn a, b"}


@functools.cache
def malecns_sized(times: int = 1) -> Connectome:
    return synthetic_connectome(times * MALECNS_NEURONS, times * MALECNS_EDGES)


def write_malecns(
    folder: Path, graph: Connectome, fragments: int = 500, other_rows: int = 20_000, transmitter_rows: int = 0
) -> np.ndarray:
    """Returns each neuron's body id. `other_rows` of the weights join a neuron to a fragment."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, names = np.random.default_rng(0), {table: remote.name for table, remote in RELEASES["malecns"].files.items()}
    n, label = graph.n_neurons, {field: labels.strings() for field, labels in graph.labels.items()}
    bodies = 10_000 + 3 * rng.permutation(n + fragments)
    sensory = label["superclass"] == "sensory"
    superclass = np.array([_SUPERCLASSES[name] for name in label["superclass"]], object)
    superclass[label["cell_type"] == "R1-6"] = "ol_sensory"
    sides = np.where(label["side"] == "left", "L", "R")
    lattice = np.column_stack([np.abs(graph.gaze_deg[:, 0]), graph.gaze_deg[:, 1]]) @ _OTHER_AXES / 5.4 + 20

    def padded(values: Any) -> Any:
        return pa.array([*values, *[None] * fragments], from_pandas=True)

    annotations = {
        "bodyId": bodies,
        "superclass": padded(superclass),
        "class": padded(
            [name if name in ("Kenyon_Cell", "ALPN", "MBON", "DAN") else None for name in label["cell_class"]]
        ),
        "subclass": pa.nulls(n + fragments, pa.string()),
        "type": padded([_TYPES.get(name, name) for name in label["cell_type"]]),
        "somaSide": padded(np.where(sensory, np.array(None), sides)),
        "rootSide": padded(np.where(sensory, sides, "unknown")),
        "status": padded(["Traced"] * n).dictionary_encode(),
        "somaLocation": padded([None if blind else [cell, 2, 3] for cell, blind in enumerate(sensory)]),
        "assignedOlHex1": padded(lattice[:, 0]),
        "assignedOlHex2": padded(lattice[:, 1]),
    }
    feather.write_feather(pa.table(annotations), folder / names["annotations"])
    extra = max(transmitter_rows - n, 10)
    known = {
        "body": np.append(bodies[1:n], 10_001 + 3 * np.arange(extra)),
        "consensus_nt": [*label["transmitter"][1:], *["unclear"] * extra],
    }
    feather.write_feather(pa.table(known), folder / names["transmitters"])
    schema = pa.schema(dict.fromkeys(("body_pre", "body_post", "weight"), pa.int64()))
    order, pre = rng.permutation(graph.n_edges), graph.pre
    with pa.ipc.new_file(folder / names["weights"], schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as file:
        for some in np.array_split(order, -(-graph.n_edges // 65_536)):
            file.write(
                pa.record_batch(
                    [bodies[pre[some]], bodies[graph.post[some]], graph.synapses[some].astype(np.int64)], schema
                )
            )
        for done in range(0, other_rows, 65_536):
            count = min(65_536, other_rows - done)
            ends = [bodies[rng.integers(n, size=count)], 10_001 + 3 * rng.integers(10**7, size=count)]
            file.write(pa.record_batch([*ends[:: rng.choice([1, -1])], rng.geometric(0.6, count)], schema))
    return bodies[:n]

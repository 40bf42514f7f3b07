"""The reader for MaleCNS: the brain and nerve cord of a male fly."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fly_gym.connectome import vocabulary
from fly_gym.connectome.edge_table import read_edges
from fly_gym.connectome.eye_orientation import OrientationError, gaze_from_lattice
from fly_gym.connectome.graph import Connectome
from fly_gym.connectome.id_index import IdIndex
from fly_gym.connectome.tables import Rows, Table

_LIF_GAIN = 0.003
_VOXEL_NM = 8
_REMEDY = "Delete it and download it again."
_ANNOTATIONS = ("bodyId", "superclass", "class", "type", "somaSide", "rootSide")
_OPTIONAL = ("subclass", "flywireType", "somaLocation", "assignedOlHex1", "assignedOlHex2")
_HEX = _OPTIONAL[-2:]


def read_malecns(files: dict[str, Path], min_synapses: int) -> Connectome:
    """A neuron is a body with a superclass. The weights file is streamed, since most of it joins fragments."""
    columns = ({name: [name] for name in names} for names in (_ANNOTATIONS, _OPTIONAL))
    bodies = Table(files["annotations"], next(columns), next(columns), remedy=_REMEDY).read()
    neurons = bodies.where(bodies.strings("superclass") != "")
    ids, labels = neurons.ids("bodyId"), _labels(neurons)

    known = Table(files["transmitters"], {"body": ["body"], "nt": ["consensus_nt"]}, remedy=_REMEDY).read()
    known = known.where(IdIndex(ids)(known.integers("body")) >= 0)
    own = np.append(known.translated("nt", vocabulary.TRANSMITTERS), "")[IdIndex(known.integers("body"))(ids)]
    labels["transmitter"] = np.where(own != "", own, vocabulary.majority_by_type(own, labels["cell_type"]))

    weights = Table(
        files["weights"], {"pre": ["body_pre"], "post": ["body_post"], "synapses": ["weight"]}, remedy=_REMEDY
    )
    matrix = read_edges(weights, ids, among_fragments=min_synapses)
    graph = Connectome.from_matrix(matrix, ids, labels, unknown_sign=0, position_nm=_somas(neurons), lif_gain=_LIF_GAIN)
    lattice = np.full((len(ids), 2), np.nan)
    if all(name in neurons.columns for name in _HEX):
        lattice = np.column_stack(
            [neurons.columns[name].cast(pa.float64()).to_numpy(zero_copy_only=False) for name in _HEX]
        )
    try:
        return dataclasses.replace(
            graph, gaze_deg=gaze_from_lattice(graph, lattice[np.argsort(ids)]).astype(np.float32)
        )
    except OrientationError as error:
        warnings.warn(
            f"Cannot tell which way the eyes look: {error}. Retinotopic encoders will refuse this graph.", stacklevel=2
        )
        return graph


def _labels(neurons: Rows) -> dict[str, np.ndarray]:
    given = neurons.strings("superclass")
    soma, root = (neurons.translated(name, vocabulary.SIDES) for name in ("somaSide", "rootSide"))
    sensory = np.array(["sensory" in name for name in given], bool)
    types = np.where(neurons.strings("type") != "", neurons.strings("type"), neurons.strings("flywireType"))
    types[types == "R1-R6"] = "R1-6"
    classes, sub_classes = vocabulary.classes(neurons.strings("class")), neurons.strings("subclass")
    classes[given == "ol_sensory"] = "visual"
    sub_classes[[name == "BM" or name.startswith("BM_") for name in types]] = "head_bristle"
    sub_classes[types == "BM_InOm"] = "eye_bristle"
    return {
        "superclass": vocabulary.superclasses(given),
        "cell_class": classes,
        "sub_class": sub_classes,
        "cell_type": types,
        "side": np.where((sensory & (root != "")) | (soma == ""), root, soma),
    }


def _somas(neurons: Rows) -> np.ndarray:
    positions = np.full((len(neurons), 3), np.nan)
    if (column := neurons.columns.get("somaLocation")) is not None:
        whole = pc.equal(pc.list_value_length(column), 3).fill_null(False)
        voxels = column.filter(whole).flatten().to_numpy(zero_copy_only=False).reshape(-1, 3)
        positions[whole.to_numpy(zero_copy_only=False)] = _VOXEL_NM * voxels
    return positions

"""Made-up files with the official releases' schemas, and a server on loopback that can misbehave."""

import contextlib
import dataclasses
import hashlib
import http.server
import threading
import time

import numpy as np
import pyarrow as pa
from pyarrow import csv, feather

import fly_gym
from fly_gym.connectome.releases import RELEASES

FIRST_ID = 720575940600000001
CODEX_TRANSMITTERS = {"acetylcholine": "ACH", "gaba": "GABA", "glutamate": "GLUT", "dopamine": "DA", "histamine": ""}
MALE_SUPERCLASSES = {
    "optic": "ol_intrinsic",
    "central": "cb_intrinsic",
    "sensory": "cb_sensory",
    "ascending": "ascending_neuron",
    "descending": "descending_neuron",
    "motor": "vnc_motor",
    "visual_projection": "visual_projection",
}
MALE_TYPES = {"R1-6": "R1-R6", "JO-C": "JO-CA1", "JO-E": "JO-ED1", "synMN": "DLMn a, b"}


def write_flywire(folder, graph):
    """Each pair's synapses are split between two neuropils, and the Princeton table has one more for each pair."""
    folder.mkdir(parents=True, exist_ok=True)
    ids, label = graph.ids + FIRST_ID, {field: labels.strings() for field, labels in graph.labels.items()}
    placed = ~np.isnan(graph.gaze_deg[:, 0])
    up, front = graph.gaze_deg[placed, 1] / 2.7, (65.3 - np.abs(graph.gaze_deg[placed, 0])) / 4.7

    def connections(synapses):
        parts = np.concatenate([synapses // 2, synapses - synapses // 2])
        ends = {"pre_root_id": np.tile(ids[graph.pre], 2), "post_root_id": np.tile(ids[graph.post], 2)}
        columns = ends | {"neuropil": np.repeat(["LO_L", "PLP_L"], graph.n_edges), "syn_count": parts}
        return {name: values[parts > 0] for name, values in columns.items()}

    tables = {
        "neurons": {"root_id": ids, "nt_type": [CODEX_TRANSMITTERS[name] for name in label["transmitter"]]},
        "classification": {
            "root_id": ids,
            "super_class": label["superclass"],
            "class": label["cell_class"],
            "sub_class": label["sub_class"],
            "side": label["side"],
        },
        "consolidated_cell_types": {"root_id": ids, "primary_type": label["cell_type"]},
        "column_assignment": {
            "root_id": ids[placed],
            "hemisphere": label["side"][placed],
            "p": np.round((up - front) / 2).astype(int),
            "q": np.round((up + front) / 2).astype(int),
        },
        "coordinates": {
            "root_id": ids[::3],
            "position": [f"[{cell % 97}  {cell % 31} {cell % 7}]" for cell in graph.ids[::3]],
        },
        "connections": connections(graph.synapses),
        "connections_princeton": connections(graph.synapses + 1),
    }
    for name, columns in tables.items():
        with pa.output_stream(folder / f"{name}.csv.gz") as stream:
            csv.write_csv(pa.table(columns), stream)
    return folder


def with_motion_detectors(graph):
    """Adds Mi4 and T4c cells, and wires both kinds of T4 with the fly's offsets in place of T4a's inputs."""
    label = {field: list(labels.strings()) for field, labels in graph.labels.items()}
    kept = ~graph.labels["cell_type"].matching("T4a")[graph.post] | graph.labels["cell_type"].matching("Mi1")[graph.pre]
    edges, gaze = [np.stack([graph.pre, graph.post, graph.synapses])[:, kept]], list(graph.gaze_deg)
    for side, backward in (("left", 1), ("right", -1)):
        mi9 = graph.indices("Mi9", side=side)
        new = {}
        for name in ("Mi4", "T4c"):
            new[name] = np.arange(len(gaze), len(gaze) + len(mi9))
            gaze += list(graph.gaze_deg[mi9])
            for field, values in label.items():
                values += [name if field == "cell_type" else values[mi9[0]]] * len(mi9)
        for t4, offset in ((graph.indices("T4a", side=side), (20 * backward, 0)), (new["T4c"], (0, 20))):
            nearest = np.linalg.norm(graph.gaze_deg[mi9] - (graph.gaze_deg[mi9] + offset)[:, None], axis=2).argmin(
                axis=1
            )
            edges += [np.stack([senders, t4, np.full(len(t4), 9)]) for senders in (mi9, new["Mi4"][nearest])]
    return fly_gym.Connectome.from_edges(np.arange(len(gaze)), *np.hstack(edges), label, gaze_deg=np.array(gaze))


def write_malecns(folder, graph, axes=((1, 0.5), (0, -1)), fragments=500, other_rows=20_000, transmitter_rows=0):
    """`axes` turns (backward, up) into the lattice's coordinates. Most rows of the weights join fragments."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, names = np.random.default_rng(0), {table: remote.name for table, remote in RELEASES["malecns"].files.items()}
    n, label = graph.n_neurons, {field: labels.strings() for field, labels in graph.labels.items()}
    bodies = 10_000 + 3 * rng.permutation(n + fragments)
    sensory = label["superclass"] == "sensory"
    superclass = np.array([MALE_SUPERCLASSES[name] for name in label["superclass"]], object)
    superclass[label["cell_type"] == "R1-6"] = "ol_sensory"
    sides = np.where(label["side"] == "left", "L", "R")
    lattice = np.column_stack([np.abs(graph.gaze_deg[:, 0]), graph.gaze_deg[:, 1]]) @ np.array(axes) / 5.4 + 20

    def padded(values):
        return pa.array([*values, *[None] * fragments], from_pandas=True)

    annotations = {
        "bodyId": bodies,
        "superclass": padded(superclass),
        "class": padded(
            [name if name in ("Kenyon_Cell", "ALPN", "MBON", "DAN") else None for name in label["cell_class"]]
        ),
        "subclass": pa.nulls(n + fragments, pa.string()),
        "type": padded([MALE_TYPES.get(name, name) for name in label["cell_type"]]),
        "somaSide": padded(np.where(sensory, None, sides)),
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


class Server(http.server.ThreadingHTTPServer):
    """`faults` are used up one a request: stall, truncate, wrong, page, endless, no-range or missing."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.faults, self.requests = folder, [], []

    def url(self, name):
        return f"http://127.0.0.1:{self.server_port}/{name}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = 0 if fault == "no-range" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path[1:], start))
        if fault == "missing":
            return self.send_error(404)
        body = (self.server.folder / self.path[1:]).read_bytes()[start:]
        body = {"wrong": body[::-1], "endless": body * 3}.get(fault, body)
        self.send_response(206 if start else 200)
        self.send_header("Content-Type", "text/html" if fault == "page" else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body[: len(body) // 2] if fault in ("stall", "truncate") else body)
        if fault == "stall":
            time.sleep(1)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def point_at(server, monkeypatch, name, **counts):
    """Make a release's name mean the files that this server has."""

    def local(remote):
        content = (server.folder / remote.name).read_bytes()
        checks = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()} if remote.sha256 else {}
        return dataclasses.replace(remote, url=server.url(remote.name), **checks)

    release = RELEASES[name]
    files = {table: local(remote) for table, remote in release.files.items()}
    monkeypatch.setitem(RELEASES, name, dataclasses.replace(release, files=files, counts=release.counts | counts))

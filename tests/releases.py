"""Made-up files with the FlyWire release's schema, and a server on loopback that can misbehave."""

import contextlib
import dataclasses
import hashlib
import http.server
import threading
import time

import numpy as np
import pyarrow as pa
from pyarrow import csv

import fly_gym
from fly_gym.connectome.releases import RELEASES

FIRST_ID = 720575940600000001
CODEX_TRANSMITTERS = {"acetylcholine": "ACH", "gaba": "GABA", "glutamate": "GLUT", "dopamine": "DA", "histamine": ""}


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

"""Writes brian2_spikes.json: a small circuit, and the spikes that Brian2 makes of it.

Brian2 needs an environment of its own:

    python -m venv .venv-brian2 && .venv-brian2/bin/pip install brian2 "numpy<2.4"
    .venv-brian2/bin/python tests/data/make_brian2_spikes.py
"""

import json
from pathlib import Path

import brian2 as b2
import numpy as np

CELLS, EDGES, TICKS, GAIN = 30, 180, 200, 0.006

rng = np.random.default_rng(7)
pre, post = np.divmod(rng.choice(CELLS * CELLS, EDGES, replace=False), CELLS)
synapses = rng.integers(5, 160, EDGES)
signs = rng.choice([1, 1, -1], CELLS)
currents = np.round(np.where(np.arange(CELLS) < 10, rng.uniform(0.2, 0.5, CELLS), 0), 3)


def simulate(refractory_ticks):
    b2.start_scope()
    b2.prefs.codegen.target = "numpy"
    b2.defaultclock.dt = 5 * b2.ms
    cells = b2.NeuronGroup(
        CELLS,
        "dv/dt = -v / (20 * ms) : 1 (unless refractory)\ninjected : 1",
        threshold="v >= 1",
        reset="v = 0",
        refractory=(refractory_ticks + 1) * b2.defaultclock.dt,  # Brian2 counts the tick of the spike
        method="exact",
    )
    cells.injected = currents
    cells.run_regularly("v += injected * int(not_refractory)", when="after_groups")
    edges = b2.Synapses(cells, cells, "w : 1", on_pre="v_post += w * int(not_refractory_post)")
    edges.connect(i=pre, j=post)
    edges.w = GAIN * synapses * signs[pre]
    monitor = b2.SpikeMonitor(cells)
    network = b2.Network(cells, edges, monitor)
    # Synapses before thresholds, so that a spike acts on the next tick, after that tick's leak.
    network.schedule = ["start", "groups", "synapses", "thresholds", "resets", "end"]
    network.run(TICKS * b2.defaultclock.dt)
    ticks = np.round(monitor.t / b2.defaultclock.dt).astype(int)
    return [np.asarray(monitor.i)[ticks == tick].tolist() for tick in range(TICKS)]


circuit = {"pre": pre, "post": post, "synapses": synapses, "signs": signs, "currents": currents}
record = {"brian2": b2.__version__, "gain": GAIN} | {name: values.tolist() for name, values in circuit.items()}
record["spikes_by_refractory_ticks"] = {ticks: simulate(ticks) for ticks in (0, 2)}
Path(__file__).with_name("brian2_spikes.json").write_text(json.dumps(record, separators=(",", ":")) + "\n")

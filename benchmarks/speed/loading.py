"""Start-up, rewiring and memory."""

import subprocess
import sys
import tracemalloc
from collections.abc import Iterator

from benchmarks.speed.timing import Row, once
from fly_gym import LIF, RNN, Connectome, rewire

_START_UP = """
import sys, time
started = time.perf_counter()
import fly_gym
imported = time.perf_counter()
model = {"lif": fly_gym.LIF, "rnn": fly_gym.RNN}[sys.argv[2]]()
model.build(fly_gym.load_connectome(sys.argv[1])).step()
print(imported - started, time.perf_counter() - started)
"""
_FURTHER_FLIES = 32


def loading(graph: Connectome) -> Iterator[Row]:
    """Start-up is timed in a new process, with warm caches."""
    for model in ("lif", "rnn"):
        command = [sys.executable, "-c", _START_UP, str(graph.source), model]
        runs = [subprocess.run(command, capture_output=True, check=True, text=True).stdout for _ in range(4)]
        imported, ready = sorted((tuple(map(float, run.split())) for run in runs[1:]), key=lambda run: run[1])[1]
        yield Row(
            f"New process to first {model.upper()} update, {graph.name}", f"{ready:.2f} s", f"import {imported:.2f} s"
        )
    rewire(graph.subcircuit("superclass=descending"), "shuffled")  # compiles
    yield Row(f"Shuffle of {graph.n_edges:,} edges", f"{once(lambda: rewire(graph, 'shuffled')):.2f} s")
    for neurons in (LIF(), RNN()):
        neurons.build(graph).step()
        held = []
        for flies in (_FURTHER_FLIES, 2 * _FURTHER_FLIES):
            tracemalloc.start()
            brain = neurons.build(graph, flies)
            brain.step()
            held.append(tracemalloc.get_traced_memory()[0])
            del brain
            tracemalloc.stop()
        yield Row(f"Each further fly, {type(neurons).__name__}", f"{(held[1] - held[0]) / _FURTHER_FLIES / 1e6:.1f} MB")

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import circuit, random_circuit, signed_matrix
from numba import njit
from scipy import stats

from fly_gym import LIF
from fly_gym.keyed_random import GOLDEN, normal


def reference(graph, model, currents, rng=None):
    """The equations as written. `currents` is (ticks, flies, cells); gives spikes of that shape and the last traces."""
    weights = model.gain * signed_matrix(graph)
    v, trace, spikes, wait = np.zeros((4, *currents.shape[1:]))
    raster = []
    for injected in currents:
        noise = rng.normal(0, model.noise, v.shape) if model.noise else 0
        v = np.where(wait > 0, 0, model.decay * v + spikes @ weights.T + injected + model.bias + noise)
        spikes = v >= 1
        v[spikes] = 0
        wait = np.where(spikes, model.refractory_ticks, wait - 1)
        trace += (spikes - trace) / model.trace_ticks
        raster.append(spikes)
    return np.array(raster), trace


def simulate(graph, model, currents):
    brain = model.build(graph, currents.shape[1], "*", "*")
    raster = np.zeros(currents.shape, bool)
    for tick, injected in enumerate(currents):
        traces = brain.step(injected)
        for fly in range(brain.n_flies):
            raster[tick, fly, brain.spikes(fly)] = True
    np.testing.assert_array_equal(brain.spike_counts, raster.sum(axis=(0, 2)))
    return raster, traces


@pytest.mark.parametrize("seed", range(12))
def test_spike_for_spike_without_noise(seed):
    graph, rng = random_circuit(seed), np.random.default_rng(seed)
    model = LIF(
        gain=0.0061, noise=0, refractory_ticks=seed % 3, bias=0.03 * (seed % 2), membrane_ms=20 + 5 * (seed % 4)
    )
    currents = rng.uniform(-0.2, 0.6, (120, 3, graph.n_neurons)).astype(np.float32)
    expected, expected_traces = reference(graph, model, currents)
    raster, traces = simulate(graph, model, currents)
    assert 0.01 < expected.mean() < 0.6
    np.testing.assert_array_equal(raster, expected)
    np.testing.assert_allclose(traces, expected_traces, atol=1e-5)


@pytest.mark.parametrize("synapses", [1, 130, 3000])
def test_cells_with_very_many_edges_reach_every_target_once(synapses):
    pre, post = np.nonzero(np.triu(np.ones((300, 300)), 1))  # every number of targets from 0 to 299
    graph, rng = circuit([1, -1, 1] * 100, pre, post, np.full(len(pre), synapses)), np.random.default_rng(0)
    model = LIF(gain=0.011 / synapses, noise=0)
    currents = rng.uniform(-0.2, 0.7, (20, 1, 300)).astype(np.float32)
    np.testing.assert_array_equal(simulate(graph, model, currents)[0], reference(graph, model, currents)[0])


@pytest.mark.parametrize("refractory_ticks", [0, 2])
def test_against_brian2(refractory_ticks):
    record = json.loads((Path(__file__).parent / "data" / "brian2_spikes.json").read_text())
    graph = circuit(*(record[name] for name in ("signs", "pre", "post", "synapses")))
    expected = record["spikes_by_refractory_ticks"][str(refractory_ticks)]
    model = LIF(gain=record["gain"], noise=0, refractory_ticks=refractory_ticks)
    raster, _ = simulate(graph, model, np.tile(record["currents"], (len(expected), 1, 1)))
    assert raster[:, 0, 10:].sum() > 50  # cells that only synapses drive
    assert [np.flatnonzero(spikes).tolist() for spikes in raster[:, 0]] == expected


def intervals(raster):
    cell, tick = np.nonzero(raster.reshape(len(raster), -1).T)
    return np.diff(tick)[np.diff(cell) == 0]


@pytest.mark.parametrize(
    ("drive", "refractory_ticks"),
    [
        (lambda tick: 0.208, 0),  # settles below threshold, so only noise fires it
        (lambda tick: 0.23, 0),
        (lambda tick: 0.5, 2),
        (lambda tick: 0.77 * (tick % 6 == 0), 0),  # comes near threshold only now and then, so draws are far apart
    ],
)
def test_intervals_with_noise_match_the_reference(drive, refractory_ticks):
    graph, model = (
        circuit([1] * 1500, [], [], []),
        LIF(gain=0, noise=0.02 * (1 + 4 * bool(refractory_ticks)), refractory_ticks=refractory_ticks),
    )
    currents = np.ones((300, 1, 1500)) * np.array([drive(tick) for tick in range(300)])[:, None, None]
    ours = intervals(simulate(graph, model, currents)[0])
    theirs = intervals(reference(graph, model, currents, np.random.default_rng(0))[0])
    assert len(theirs) > 3000
    assert theirs.std() > 0.3
    assert len(ours) == pytest.approx(len(theirs), abs=5 * len(theirs) ** 0.5)
    assert stats.ks_2samp(ours, theirs).pvalue > 0.001


def test_network_rates_with_noise_match_the_reference():
    graph, model = random_circuit(0, cells=60, most_synapses=60), LIF(gain=0.006)
    currents = np.ones((150, 200, 1)) * np.random.default_rng(0).uniform(0.15, 0.25, 60)
    ours = simulate(graph, model, currents)[0].sum(axis=0)
    theirs = reference(graph, model, currents, np.random.default_rng(1))[0].sum(axis=0)
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0) + 0.01) / 200)
    assert (theirs.var(axis=0) > 0).sum() > 20
    assert np.abs((ours.mean(axis=0) - theirs.mean(axis=0)) / error).max() < 4


def test_noise_is_independent_between_cells_and_flies():
    currents = np.full((1500, 2, 40), 0.215)
    raster = simulate(circuit([1] * 40, [], [], []), LIF(), currents)[0][100:].reshape(1400, -1)
    assert np.abs(np.corrcoef(raster.T) - np.eye(80)).max() < 0.2


@njit
def draw(count):
    return np.array([normal(np.uint64(i) * GOLDEN) for i in range(count)])


def test_keyed_normals_are_normal_into_the_tails():
    draws = draw(4_000_000)
    edges = np.array([-np.inf, *np.arange(-4.25, 4.3, 0.125), np.inf])
    assert stats.chisquare(np.histogram(draws, edges)[0], len(draws) * np.diff(stats.norm.cdf(edges))).pvalue > 0.001


def test_a_bias_of_0_85_fires_every_second_tick():
    graph = circuit([1, 1], [], [], [], cell_type=["wing", "other"])
    raster, traces = simulate(graph, LIF(cell_bias={"wing": 0.85}), np.zeros((600, 1, 2)))
    assert raster[:, 0, 0].tolist() == [False, True] * 300
    assert not raster[:, 0, 1].any()
    assert traces[0, 0] == pytest.approx(0.5, abs=0.01)


def test_a_spike_runs_down_a_chain_one_tick_a_step_and_never_back():
    chain = circuit([1] * 4, [0, 1, 2], [1, 2, 3], [200] * 3)
    currents = np.zeros((5, 1, 4))
    currents[0, 0, 1] = 1.0
    raster, _ = simulate(chain, LIF(noise=0), currents)
    assert [np.flatnonzero(spikes).tolist() for spikes in raster[:, 0]] == [[1], [2], [3], [], []]


def test_the_default_decay():
    assert LIF().decay == pytest.approx(0.7788, abs=1e-4)

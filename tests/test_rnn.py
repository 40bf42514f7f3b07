import numpy as np
import pytest
from conftest import circuit, random_circuit, signed_matrix

from fly_gym import RNN
from fly_gym.brains import rnn_kernel
from fly_gym.brains.rnn_kernel import SETTLE_UPDATES
from fly_gym.threads import thread_limit


def reference(graph, model, currents, leak):
    """The equations as written. `currents` is (updates, flies, cells)."""
    weights = signed_matrix(graph)
    if model.scaling == "inputs":
        weights *= model.gain / np.maximum(graph.matrix().sum(axis=0), 1)[:, None]
    else:
        weights *= model.gain / np.abs(np.linalg.eigvals(weights)).max()
    h = np.zeros(currents.shape[1:])
    for injected in [0] * SETTLE_UPDATES + list(currents):
        u = h @ weights.T + model.bias + injected
        h = (1 - leak) * h + leak * (np.tanh(u) if model.activation == "tanh" else u.clip(0) / (1 + u.clip(0)))
    return h


@pytest.mark.parametrize(("seed", "flies"), list(enumerate([1, 2, 3, 7, 13, 16, 33, 40])))
@pytest.mark.parametrize("options", [{}, {"activation": "tanh", "scaling": "spectral", "gain": 0.9, "bias": -0.05}])
def test_against_the_equations(seed, flies, options):
    graph = random_circuit(seed, cells=601 if flies == 7 else None)
    model = RNN(cell_leak={"a|b": 0.9}, **options)
    leak = np.where(np.isin(graph.labels["cell_type"].strings(), ["a", "b"]), 0.9, model.leak)
    brain = model.build(graph, flies, "sensory", "*")
    history = []
    for updates in (1, 2, 3):
        currents = np.zeros((flies, graph.n_neurons))
        currents[:, brain.inputs] = np.random.default_rng(updates).normal(0, 2, (flies, len(brain.inputs)))
        traces = brain.step(currents[:, brain.inputs], updates)
        history += [currents] * updates
    np.testing.assert_allclose(traces, reference(graph, model, np.array(history), leak), atol=3e-5)


def test_tanh_is_accurate_everywhere():
    inputs = np.concatenate([np.linspace(-12, 12, 4001), [-1e30, 1e30]]).astype(np.float32)
    brain = RNN(activation="tanh", bias=0, leak=1).build(circuit([1] * len(inputs), [], [], []), 1, "*", "*")
    np.testing.assert_allclose(brain.step(inputs[None])[0], np.tanh(inputs.astype(float)), atol=3e-7, rtol=0)


def test_activity_runs_down_a_chain_one_update_a_step_and_never_back():
    brain = RNN().build(circuit([1, 1, -1, 1], [0, 1, 2], [1, 2, 3], [5] * 3), 1, [1], "*")
    brain.stimulate([3], 3.0)
    rest = brain.step(None, 60)
    changes = [np.sign((brain.step([[1.0]]) - rest).round(5))[0].tolist() for _ in range(3)]
    assert changes == [[0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 1, -1]]


def test_episodes_start_from_a_settled_state(synthetic):
    brain = RNN().build(synthetic, readout="*")
    rest = brain.traces()
    assert rest.mean() > 0.05
    np.testing.assert_allclose(brain.step(None, 20), rest, atol=1e-4)


def test_a_graph_without_loops_has_no_spectral_radius():
    with pytest.raises(ValueError, match="no loop"):
        RNN(scaling="spectral").build(circuit([1, 1], [0], [1], [5]), readout="*")


@pytest.mark.parametrize("seed", range(12))
def test_a_lifetime_changes_no_trace_whatever_happens_next(seed):
    rng, graph = np.random.default_rng(seed), random_circuit(seed, cells=150 + seed)
    model = RNN(activation="tanh", gain=3) if seed % 3 else RNN()  # the first never comes to rest
    inputs, readout = rng.choice(graph.ids, 1 + seed), rng.choice(graph.ids, 1 + seed % 5)
    brief, whole = (model.build(graph, 21, inputs, readout) for _ in range(2))
    brief.lifetime = updates = 1 + seed % 6
    cut = rng.random(graph.n_edges) < 0.2
    events = [
        lambda brain: brain.traces(),
        lambda brain: brain.step(None, updates),
        lambda brain: brain.silence(graph.ids[::7]),
        lambda brain: brain.stimulate(graph.ids[::5], 0.4),
        lambda brain: brain.cut(cut),
        lambda brain: brain.restore(),
    ]
    for event in rng.permutation(events):
        for _ in range(2):
            flies = rng.permutation(21)[: rng.integers(1, 22)]
            currents = rng.normal(0, 2, (len(flies), len(brief.inputs)))
            brief.reset(0, flies), whole.reset(0, flies)
            np.testing.assert_array_equal(brief.step(currents, updates, flies), whole.step(currents, updates, flies))
        np.testing.assert_array_equal(event(brief), event(whole))
        np.testing.assert_array_equal(brief.traces(), whole.traces())


def test_a_lifetime_spares_the_cells_that_cannot_matter(monkeypatch):
    brain = RNN().build(circuit([1] * 400, range(399), range(1, 400), [5] * 399), 1, [0], [2])
    brain.lifetime, computed, run = 3, [], rnn_kernel.run
    undriven = brain.step(None, 3)
    brain.reset()
    monkeypatch.setattr(rnn_kernel, "run", lambda *given: computed.append(len(given[1])) or run(*given))
    assert brain.step([[1.0]], 3) > undriven
    assert computed == [rnn_kernel.GROUP] * 3


@pytest.mark.parametrize(("flies", "threads"), [(1, 2), (1, 7), (3, 3)])
def test_threads_that_share_one_block_change_no_trace(flies, threads, monkeypatch):
    monkeypatch.setattr(rnn_kernel, "_LEAST_PART", 50)
    graph, traces = random_circuit(100 + threads, cells=203), []
    currents = np.random.default_rng(0).normal(0, 2, (flies, len(graph.indices("sensory"))))
    assert len(RNN().edges(graph).parts(threads)) == threads
    for count in (1, threads):
        with thread_limit(1):
            brain = RNN().build(graph, flies, "sensory", "*")
        with thread_limit(count):
            traces.append([brain.step(currents, updates) for updates in (1, 2, 3)])
    np.testing.assert_array_equal(*traces)

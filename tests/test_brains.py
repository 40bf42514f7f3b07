"""What both neuron models promise."""

import copy

import numpy as np
import pytest
from conftest import circuit, random_circuit

from fly_gym import LIF, RNN
from fly_gym.threads import for_each, thread_limit

models = pytest.mark.parametrize("model", [LIF(), LIF(refractory_ticks=2), RNN(), RNN(activation="tanh")], ids=repr)


@models
@pytest.mark.parametrize(("flies", "threads"), [(3, 1), (5, 2), (16, 2), (21, 1), (37, 3), (50, 1)])
def test_a_fly_is_the_same_alone_as_in_any_batch_stepped_and_reset_by_mask(model, flies, threads):
    graph, rng = random_circuit(flies), np.random.default_rng(flies)
    with thread_limit(threads):
        batch = model.build(graph, flies, "sensory", "*")
        alone = [model.build(graph, 1, "sensory", "*") for _ in range(flies)]
        restarting = np.ones(flies, bool)
        for step in range(12):
            seeds = rng.integers(2**62, size=restarting.sum())
            batch.reset(seeds, restarting)
            for fly, seed in zip(np.flatnonzero(restarting), seeds, strict=True):
                alone[fly].reset([seed])
            moving = rng.permutation(flies)[: flies if step % 3 == 0 else rng.integers(flies)]
            currents = rng.uniform(0, 0.7, (len(moving), len(batch.inputs)))
            traces = batch.step(currents, 1 + step % 4, moving)
            for row, fly in enumerate(moving):
                np.testing.assert_array_equal(traces[row], alone[fly].step(currents[row, None], 1 + step % 4)[0])
            if step % 2:
                np.testing.assert_array_equal(batch.traces(), np.vstack([brain.traces() for brain in alone]))
            restarting = rng.random(flies) < rng.choice([0.1, 0.9])
    assert batch.step(np.ones((flies, len(batch.inputs))), 3).max() > 0
    last = [brain.step(np.ones((1, len(batch.inputs))), 3) for brain in alone]
    np.testing.assert_array_equal(batch.traces(), np.vstack(last))


@models
def test_silencing_and_stimulation_switch_mid_run(model):
    graph = circuit([1] * 3, [0, 1], [1, 2], [300, 300])
    brain = model.build(graph, 2, readout="*")
    rest = brain.step(None, 50)
    brain.stimulate([0], 1.5)
    driven = brain.step(None, 200)
    assert (driven > rest + 1e-4).all()

    brain.silence([1])
    assert not brain.traces([1]).any()
    cut = brain.step(None, 400)
    assert not cut[:, 1].any()
    np.testing.assert_allclose(cut[:, 0], driven[:, 0], atol=0.03)
    assert (cut[:, 2] < rest[:, 2] + 1e-4).all()
    brain.reset()
    assert not brain.step(None, 20)[:, 1].any()

    brain.restore([1])
    np.testing.assert_allclose(brain.step(None, 200), driven, atol=0.03)
    brain.restore()
    np.testing.assert_allclose(brain.step(None, 600), rest, atol=1e-4)
    assert brain.graph is graph


@models
def test_a_stimulus_is_the_same_as_an_input_current(model):
    graph = random_circuit(3)
    fed, stimulated = (model.build(graph, 1, "sensory", "*") for _ in range(2))
    stimulated.stimulate("sensory", 0.5)
    np.testing.assert_allclose(stimulated.step(None, 30), fed.step(np.full((1, len(fed.inputs)), 0.5), 30), atol=1e-5)


@models
def test_a_copy_has_its_own_state_and_lesions(model):
    brain = model.build(random_circuit(1), 2, "sensory", "*")
    currents = np.full((2, len(brain.inputs)), 0.4)
    brain.step(currents, 5)
    twin, lesioned = copy.deepcopy(brain), copy.deepcopy(brain)
    lesioned.silence("*")
    assert not lesioned.step(currents, 5).any()
    np.testing.assert_array_equal(brain.step(currents, 5), twin.step(currents, 5))
    assert brain.traces().any()


@models
def test_bad_calls_name_the_cause(model):
    brain = model.build(circuit([1, 1], [0], [1], [5]), 2, [0], [1])
    for call, message in [
        (lambda: brain.step(np.zeros((1, 1))), r"give \(flies, input cells\) = \(2, 1\)"),
        (lambda: brain.step(np.full((2, 1), np.nan)), "NaN"),
        (lambda: brain.step(None, 0), "at least one update"),
        (lambda: brain.step(None, 1, [0, 0]), "appears twice"),
        (lambda: brain.reset([1, 2, 3]), "3 seeds for 2 flies"),
        (lambda: brain.stimulate([0], float("nan")), "finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (LIF, {"noise": -1}),
        (LIF, {"gain": np.nan}),
        (LIF, {"refractory_ticks": 0.5}),
        (RNN, {"leak": 0}),
        (RNN, {"activation": "relu"}),
    ],
)
def test_bad_settings_are_refused(model, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        model(**options)


def test_an_error_on_any_thread_reaches_the_caller():
    for failing in range(4):
        with thread_limit(2), pytest.raises(ZeroDivisionError):
            for_each(lambda item, failing=failing: 1 / (item - failing), 4)

import math

import numpy as np
import pytest

from fly_gym.envs.drone import DroneWorld
from fly_gym.envs.drone.arena import AWAY, START
from fly_gym.envs.drone.cues import Cues
from fly_gym.envs.drone.retinotopic import GRID, LOOM, Retinotopic

BEARINGS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.25, 1.5]


def wired(encoder, graph, task="steer", seed=0):
    world = DroneWorld(task)
    world.reset(seed=seed)
    cells = graph.indices(encoder.default_inputs)
    return world, encoder.wire(graph, cells, world), cells


def toward(bearing, distance):
    return START + distance * np.array([math.cos(bearing), math.sin(bearing), 0])


@pytest.mark.parametrize("graph", ["synthetic", "flywire"])
@pytest.mark.parametrize("distance", [1.5, 2.2])
@pytest.mark.parametrize("encoder", [Cues(), Retinotopic()], ids=repr)
def test_left_minus_right_has_the_sign_of_the_bearing(encoder, distance, graph, request):
    graph = request.getfixturevalue(graph)
    world, pathway, cells = wired(encoder, graph)
    world.arena.dark[:] = AWAY
    left, right = (graph.labels["side"].matching(side)[cells] for side in ("left", "right"))
    for bearing in [*BEARINGS, *(-np.array(BEARINGS))]:
        world.arena.bright[:] = toward(bearing, distance)
        currents = pathway.currents(pathway.sense(world.sense(), None)[0][None].astype(np.float32))[0]
        pool = np.max if isinstance(encoder, Cues) else np.sum  # every cell of an eye gets the same cue
        assert np.sign(pool(currents[left]) - pool(currents[right])) == np.sign(bearing), bearing


def test_the_cues_follow_their_formulas(synthetic):
    _, pathway, cells = wired(Cues(), synthetic)
    eyes = np.full((48, 128, 3), 100, np.uint8)
    _, memory = pathway.sense({"eyes": eyes}, None)
    eyes[0, :3], eyes[1, 64:74] = 255, 0
    cues, memory = pathway.sense({"eyes": eyes}, memory)
    bright = 400 * 0.45 * 3 / 3072
    np.testing.assert_allclose(cues, [7.5 * bright, 0, 0, 150 * 10 / 3072], rtol=1e-4)
    np.testing.assert_allclose(pathway.sense({"eyes": eyes}, memory)[0], [1.5 * bright, 0, 0, 0], rtol=1e-4)
    driven = cells[pathway.currents(cues[None].astype(np.float32))[0] > 0]
    np.testing.assert_array_equal(driven, synthetic.indices(["Mi1|Tm3 & side=left", "LC4|LPLC2 & side=right"]))


def loom_maps(world, pathway, actions):
    memory, maps = None, []
    for action in actions:
        senses, _, terminated, _, _ = world.step(action)
        features, memory = pathway.sense(senses, memory)
        maps.append(features.reshape(3, *GRID)[LOOM, 0] if features.size > 4 else features[2:])
        if terminated:
            break
    return np.array(maps)


@pytest.mark.parametrize("task", ["steer", "roam"])
@pytest.mark.parametrize("seed", range(4))
def test_self_motion_sets_off_the_loom_cue_but_not_the_looming_map(synthetic, task, seed):
    rng = np.random.default_rng(seed)
    straight_at_it = [[1, 0, 0, 0]] * 50
    actions = straight_at_it + list(rng.choice([-1, 0, 1], (8, 4)).repeat(15, axis=0))

    def peak(encoder):
        world, pathway, _ = wired(encoder, synthetic, task, seed)
        world.arena.dark[:] = toward(0.1 * seed, 2.5)
        return loom_maps(world, pathway, actions).max()

    assert peak(Retinotopic()) < 0.1  # the LIF's threshold is a current of 0.22
    assert peak(Cues()) > 0.5


@pytest.mark.parametrize("action", [[0, 0, 0, 0], [1, 0, 0, 0], [-0.5, 0.5, 0, 0.2]])
@pytest.mark.parametrize("bearing", [-0.9, -0.3, -0.05, 0.05, 0.3, 0.9])
def test_a_thrown_ball_looms_on_its_own_side_whatever_the_drone_does(synthetic, bearing, action):
    world, pathway, _ = wired(Retinotopic(), synthetic)
    arena = world.arena
    arena.bright[:], arena.dark[:] = AWAY, toward(bearing, 2.5)
    arena.throw(0.8)
    last = loom_maps(world, pathway, [action] * 25)[-1]
    assert last.max() > 0.7
    assert np.sign(last[:12].sum() - last[12:].sum()) == np.sign(arena.bearing_to(arena.dark))

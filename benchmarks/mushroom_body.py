"""What a mushroom body's code is like, on states that a hand-written controller visits."""

from typing import Any

import numpy as np

from benchmarks.probe import probe
from policies import held_out_seeds

CODE_DETAILS = {
    "unused_cells": "unused Kenyon cells",
    "code_overlap": "code overlap",
    "probe_raw": "probe, raw input",
    "probe_code": "probe, this code",
    "probe_random": "probe, random projection",
}
_STATES, _STATES_AN_EPISODE, _EXPLORATION = 4000, 200, 0.3


def _controller(env_id: str, world: Any, state: np.ndarray) -> int:
    if env_id.startswith("CartPole"):
        return int(state @ (0.02, 0.08, 1.0, 0.3) > 0)
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(world, state)


def measure_code(experiment: Any, arm: str, seed: int) -> dict[str, float]:
    flock = experiment.flock(arm, seed, 1)
    pipeline, world, rng = flock.pipeline, flock.worlds[0], np.random.default_rng(seed)
    if pipeline.settings["brain"] == "direct" or pipeline.settings["brain"]["name"] != "mushroom_body":
        return {}
    rows = []
    for episode, episode_seed in enumerate(held_out_seeds(_STATES, "development")):
        state = world.reset(seed=episode_seed)[0]
        for _ in range(_STATES_AN_EPISODE):
            action = _controller(experiment.task.env_id, world, state)
            rows.append((state, pipeline.observe([0], [state])[0], pipeline.features[0, 0], action, episode % 4 == 0))
            state, _, *ends, _ = world.step(
                rng.integers(world.action_space.n) if rng.random() < _EXPLORATION else action
            )
            if any(ends):
                break
        if len(rows) >= _STATES:
            break
    states, codes, features, labels, held_out = map(np.array, zip(*rows, strict=True))

    active = round(float(codes.sum(axis=1).mean()))
    drive = (features - features.mean()) @ rng.standard_normal((features.shape[1], codes.shape[1]), np.float32)
    control = (drive >= np.partition(drive, -active, axis=1)[:, [-active]]).astype(np.float32)
    counts = codes.sum(axis=0, dtype=np.float64)
    return {
        "unused_cells": float((counts == 0).sum()),
        "code_overlap": float(counts @ (counts - 1) / (len(codes) * (len(codes) - 1)) / active),
        "probe_raw": probe((states - states.mean(axis=0)) / (states.std(axis=0) + 1e-6), labels, held_out),
        "probe_code": probe(codes, labels, held_out),
        "probe_random": probe(control, labels, held_out),
    }

"""Whole steps, through each interface that users call."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

import policies
from benchmarks.speed.timing import Row, race
from fly_gym import Connectome
from fly_gym.registry import WORLDS


def environments(graph: Connectome) -> Iterator[Row]:
    """Default settings, every core, and the teacher playing, so resets are included at their usual rate."""
    for env_id in WORLDS:
        for interface, flies, stepper in (
            ("make", 1, _single),
            ("make_vec", 8, _vector),
            ("make_vec", 32, _vector),
            ("make_vec_env", 32, _stable_baselines),
        ):
            (seconds,) = race(stepper(env_id, flies, graph))
            yield Row(f"{env_id}, {interface}, batch {flies}", f"{flies / seconds:,.0f} steps/s")


def _single(env_id: str, flies: int, graph: Connectome) -> Callable[[], Any]:
    env = gymnasium.make(env_id, connectome=graph)
    env.reset(seed=0)
    teach = env.get_wrapper_attr("teacher_action")
    return lambda: any(env.step(teach())[2:4]) and env.reset()


def _vector(env_id: str, flies: int, graph: Connectome) -> Callable[[], Any]:
    envs: Any = gymnasium.make_vec(env_id, flies, connectome=graph)
    envs.reset(seed=0)
    return lambda: envs.step(np.array(envs.call("teacher_action")))


def _stable_baselines(env_id: str, flies: int, graph: Connectome) -> Callable[[], Any]:
    envs = policies.make_vec_env(env_id, flies, seed=0, connectome=graph)
    envs.reset()
    return lambda: envs.step(np.array(envs.env_method("teacher_action")))

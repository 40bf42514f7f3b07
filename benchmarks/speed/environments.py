"""Whole steps, through each interface that users call."""

import cProfile
import functools
import pstats
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np
from numba.core.dispatcher import Dispatcher

import policies
from benchmarks.speed.timing import Row, milliseconds, once, race, versus
from fly_gym import Connectome, load_connectome
from fly_gym.registry import WORLDS
from fly_gym.threads import thread_limit

_BRAINS = ("rnn", "lif", "mushroom_body")
_FIRST_SEED = 6_000_000_000  # apart from any that the tasks were tuned on
_BATCHES = (1, 8, 32, 256)


def environments(graph: Connectome) -> Iterator[Row]:
    """Steps a second on every core, with the teacher playing. The baseline is one `make` environment after another."""
    interfaces = {"make_vec": vector, "make_vec_env": stable_baselines}
    for env_id in WORLDS:
        for one, brain in [*((graph, brain) for brain in _BRAINS), (load_connectome(), None)]:
            settings = {"connectome": one} | ({"brain": brain} if brain else {})
            step, reset = single(env_id, **settings)
            vectors = [stepper(env_id, flies, **settings) for stepper in interfaces.values() for flies in _BATCHES]
            alone, *seconds = race(step, *vectors, rounds=5)
            resetting = race(reset, rounds=3)[0]
            name = f"{env_id}, {brain or one.name}"
            yield Row(f"{name}, make", f"{1 / alone:,.0f}", note=f"reset {milliseconds(resetting)}")
            for interface, rates in zip(interfaces, _BATCHES / np.reshape(seconds, (-1, len(_BATCHES))), strict=True):
                listed = " / ".join(f"{rate:,.0f}" for rate in rates)
                yield Row(
                    f"  {interface}, batches of {' / '.join(map(str, _BATCHES))}",
                    listed,
                    f"make {1 / alone:,.0f}",
                    f"{max(rates) * alone:.2f}x",
                )


def batches(graph: Connectome) -> Iterator[Row]:
    """The cost of a fly's step in a batch of 256 and in one of 32, which play the starts of the very same episodes."""
    for env_id in WORLDS:
        steps = 2 if env_id == "Scrabble-v0" else 6

        def play(envs: Any, steps: int = steps) -> None:
            for first in range(0, _BATCHES[-1], envs.num_envs):
                envs.reset(seed=_FIRST_SEED + first)
                for _ in range(steps):
                    envs.step(np.array(envs.call("teacher_action")))

        made = (gymnasium.make_vec(env_id, flies, connectome=graph) for flies in _BATCHES[-2:])
        seconds = race(*(functools.partial(play, envs) for envs in made), rounds=7, patience_s=30)
        small, large = np.divide(seconds, _BATCHES[-1] * (steps + 1))
        yield versus(f"{env_id}, a reset and {steps} steps", large, "batch of 32", small)


def overhead(graph: Connectome) -> Iterator[Row]:
    """The share of a `make_vec` step of 32, on one thread, that is spent outside numba's and MuJoCo's code."""
    for env_id in WORLDS:
        with thread_limit(1):
            step = vector(env_id, 32, connectome=graph)
            count = max(round(0.15 / race(step, rounds=3)[0]), 1)

            def steps(step: Callable[[], Any] = step, count: int = count) -> None:
                for _ in range(count):
                    step()

            rounds = [(once(steps), _native_seconds(steps)) for _ in range(15)]
        whole, share = (
            statistics.median(one for one, _ in rounds),
            statistics.median(1 - part / one for one, part in rounds),
        )
        yield Row(env_id, f"{share:.0%}", note=f"of {milliseconds(whole / count)}, the teacher included")


def _native_seconds(work: Callable[[], Any]) -> float:
    """The profiler slows Python, so it supplies only this, and the whole is timed without it."""
    modules = [module for name, module in sys.modules.items() if name.startswith("fly_gym")]
    kernels = [
        value.py_func.__code__ for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)
    ]
    places = {(code.co_filename, code.co_firstlineno) for code in kernels}
    with cProfile.Profile() as profile:
        work()
    entries = pstats.Stats(profile).stats.items()  # type: ignore[attr-defined]
    return sum(
        own for (file, line, name), (_, _, own, *_) in entries if (file, line) in places or "mujoco._functions" in name
    )


def single(env_id: str, **settings: Any) -> tuple[Callable[[], Any], Callable[[], Any]]:
    env = gymnasium.make(env_id, **settings)
    env.reset(seed=_FIRST_SEED)
    teach = env.get_wrapper_attr("teacher_action")
    return lambda: any(env.step(teach())[2:4]) and env.reset(), env.reset


def vector(env_id: str, flies: int, **settings: Any) -> Callable[[], Any]:
    envs: Any = gymnasium.make_vec(env_id, flies, **settings)
    envs.reset(seed=_FIRST_SEED)
    return lambda: envs.step(np.array(envs.call("teacher_action")))


def stable_baselines(env_id: str, flies: int, **settings: Any) -> Callable[[], Any]:
    envs = policies.make_vec_env(env_id, flies, seed=_FIRST_SEED, **settings)
    envs.reset()
    return lambda: envs.step(np.array(envs.env_method("teacher_action")))

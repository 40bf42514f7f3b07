"""Training a decoder with an unmodified stable-baselines3 algorithm."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from fly_gym.flock import Flock
from policies.curves import Curves
from policies.decoder import ALGORITHMS, Architecture, Decoder
from policies.scaling import Scaling
from policies.vec_env import ConnectomeVecEnv

_MOST_TO_FIT_SCALING = 8192
_POINTS_ON_CURVE = 50
_NEEDS = {"dqn": Discrete, "sac": Box, "td3": Box, "ddpg": Box}


def check_actions(algorithm: str, actions: Any) -> None:
    if not isinstance(actions, _NEEDS.get(algorithm, object)):
        needed = _NEEDS[algorithm].__name__
        raise ValueError(f"{algorithm} needs {needed} actions, and this task has {actions}. Use ppo or dagger.")


def run_algorithm(
    flock: Flock,
    steps: int,
    algorithm: str,
    keywords: Mapping[str, Any],
    architecture: Architecture,
    first_seed: int,
    curves: Curves,
    start: Decoder | None = None,
) -> Decoder:
    """Train on at most `steps` frames, which include the random play that the input scaling is fitted on."""
    env = ConnectomeVecEnv(flock)
    budget = curves.frames + steps
    if start is None:
        sample = _random_play(env, min(steps // 10, _MOST_TO_FIT_SCALING), first_seed, curves)
        scaling = Scaling.fit(sample, architecture.components)
    else:
        scaling = start.scaling

    algorithm_class: Any = ALGORITHMS[algorithm]
    keywords = dict(keywords)
    on_policy = issubclass(algorithm_class, OnPolicyAlgorithm)
    remaining = budget - curves.frames
    if "n_steps" in keywords and on_policy:  # a small budget still gets one rollout
        keywords["n_steps"] = min(keywords["n_steps"], remaining // len(flock))
        if "batch_size" in keywords:
            keywords["batch_size"] = min(keywords["batch_size"], keywords["n_steps"] * len(flock))
    if not on_policy:
        keywords.setdefault("buffer_size", min(steps, 200_000))
    if keywords.pop("anneal", False):
        keywords["learning_rate"] = lambda left, first=keywords["learning_rate"]: first * left
    policy_keywords = architecture.policy_keywords | keywords.pop("policy_kwargs", {})
    model = algorithm_class(
        "MlpPolicy",
        _Scaled(env, scaling),
        policy_kwargs=policy_keywords,
        seed=first_seed + len(flock),
        device="cpu",
        **keywords,
    )
    if start is not None:
        weights = start.policy.state_dict()
        model.policy.load_state_dict({name: weights[name] for name in weights if name != "log_std"}, strict=False)
    model.set_logger(curves.logger)
    # stable-baselines3 would finish its last rollout past the budget.
    rollout = len(flock) * (model.n_steps if on_policy else model.train_freq.frequency)
    total = remaining // rollout * rollout
    model.learn(total, callback=_Report(curves, total // _POINTS_ON_CURVE), log_interval=None)
    curves.write()
    return Decoder(scaling, model.policy, algorithm, architecture)


def _random_play(env: VecEnv, frames: int, seed: int, curves: Curves) -> np.ndarray:
    env.seed(seed)
    env.action_space.seed(seed)
    seen: list[Any] = [env.reset()]
    for _ in range(frames // env.num_envs):
        seen.append(env.step(np.array([env.action_space.sample() for _ in range(env.num_envs)]))[0])
        curves.count(env.num_envs)
    return np.concatenate(seen)


class _Scaled(VecEnvWrapper):
    """Scales each observation once, rather than in every epoch."""

    def __init__(self, env: VecEnv, scaling: Scaling) -> None:
        super().__init__(env, observation_space=scaling.space)
        self._scaling = scaling

    def reset(self) -> np.ndarray:
        return self._scaling(np.asarray(self.venv.reset()))

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for fly in np.flatnonzero(dones):
            infos[fly]["terminal_observation"] = self._scaling(np.asarray(infos[fly]["terminal_observation"])[None])[0]
        return self._scaling(np.asarray(observations)), rewards, dones, infos


class _Report(BaseCallback):
    def __init__(self, curves: Curves, interval: int) -> None:
        super().__init__()
        self._curves, self._interval, self._written = curves, interval, 0

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        self._curves.count(len(infos))
        for fly in np.flatnonzero(self.locals["dones"]):
            self._curves.episode(infos[fly]["episode"]["r"], infos[fly])
        if self.num_timesteps - self._written >= self._interval:
            self._written = self.num_timesteps
            self._curves.write()
        return True

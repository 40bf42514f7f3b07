"""Training a decoder, or a whole network, with an unmodified stable-baselines3 algorithm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack

from fly_gym.flock import Flock
from policies.curves import Curves
from policies.decoder import ALGORITHMS, Architecture, Decoder, policy_class
from policies.network import Network, StackedExtractor
from policies.scaling import Scaling
from policies.vec_env import ConnectomeVecEnv

_MOST_TO_FIT_SCALING = 8192
_POINTS_ON_CURVE = 50
_NEEDS = {"dqn": Discrete, "sac": Box, "td3": Box, "ddpg": Box}


def check_algorithm(algorithm: str, flock: Flock) -> None:
    if not isinstance(flock.action_space, _NEEDS.get(algorithm, object)):
        needed = _NEEDS[algorithm].__name__
        raise ValueError(
            f"{algorithm} needs {needed} actions, and this task has {flock.action_space}. Use ppo or dagger."
        )
    if algorithm == "maskable-ppo" and not flock.has("action_masks"):
        raise ValueError("maskable-ppo needs an action_masks() method, which this environment lacks. Use ppo.")


@dataclass(frozen=True)
class Reinforcement:
    """One run of an algorithm. `steps` includes the random play that the input scaling is fitted on."""

    flock: Flock
    steps: int
    algorithm: str
    keywords: Mapping[str, Any]
    first_seed: int
    curves: Curves
    device: torch.device

    def decoder(self, architecture: Architecture, start: Decoder | None = None) -> Decoder:
        env, budget = ConnectomeVecEnv(self.flock), self.curves.frames + self.steps
        if start is None:
            sample, rows = self._random_play(env), self.flock.action_rows
            scaling = Scaling.fit(
                sample.reshape(-1, sample.shape[-1]) if rows else sample,
                architecture.components,
                rows,
                self.flock.pipeline.reach,
            )
        else:
            scaling = start.scaling
        policy = policy_class(self.algorithm, scaling.rows)
        model = self._model(_Mapped(env, scaling, scaling.space), policy, architecture.policy_keywords, budget)
        if start is not None:
            weights = start.policy.state_dict()
            model.policy.load_state_dict({name: weights[name] for name in weights if name != "log_std"}, strict=False)
        self._learn(model, budget)
        return Decoder(scaling, model.policy.cpu(), self.algorithm, architecture)

    def network(self, network: Network) -> None:
        budget = self.curves.frames + self.steps
        space = Box(-np.inf, np.inf, (network.rows, network.size) if network.rows else (network.size,), np.float32)
        env = VecFrameStack(_Mapped(ConnectomeVecEnv(self.flock), network.pack, space), network.frames)
        extractor = {"body": network.body, "frames": network.frames}
        sample = torch.from_numpy(self._random_play(env))
        network.body.calibrate(StackedExtractor(space, **extractor).unstacked(sample))
        keywords = {"features_extractor_class": StackedExtractor, "features_extractor_kwargs": extractor}
        keywords |= network.architecture.policy_keywords | {"ortho_init": False}
        model = self._model(env, policy_class(self.algorithm, network.rows), keywords, budget)
        self._learn(model, budget)
        policy = model.policy.cpu()
        trained = [*policy.mlp_extractor.policy_net.parameters(), *policy.action_net.parameters()]
        for ours, theirs in zip(network.head.parameters(), trained, strict=True):
            ours.data.copy_(theirs)

    def _random_play(self, env: VecEnv) -> np.ndarray:
        env.seed(self.first_seed)
        env.action_space.seed(self.first_seed)
        seen: list[Any] = [np.array(env.reset())]
        for _ in range(min(self.steps // 10, _MOST_TO_FIT_SCALING // (self.flock.action_rows or 1)) // env.num_envs):
            seen.append(np.array(env.step(np.array([env.action_space.sample() for _ in range(env.num_envs)]))[0]))
            self.curves.count(env.num_envs)
        return np.concatenate(seen)

    def _model(self, env: VecEnv, policy: Any, policy_keywords: dict[str, Any], budget: int) -> Any:
        algorithm: Any = ALGORITHMS[self.algorithm]
        keywords, flies = dict(self.keywords), len(self.flock)
        if not issubclass(algorithm, OnPolicyAlgorithm):
            keywords.setdefault("buffer_size", min(self.steps, 200_000))
        elif "n_steps" in keywords:  # a small budget still gets one rollout
            shortened = keywords["n_steps"] * flies > budget - self.curves.frames
            keywords["n_steps"] = min(keywords["n_steps"], (budget - self.curves.frames) // flies)
            if "batch_size" in keywords:
                rollout = keywords["n_steps"] * flies
                keywords["batch_size"] = rollout if shortened else min(keywords["batch_size"], rollout)
        if keywords.pop("anneal", False):
            keywords["learning_rate"] = lambda left, first=keywords["learning_rate"]: first * left
        keywords["policy_kwargs"] = policy_keywords | keywords.get("policy_kwargs", {})
        return algorithm(policy, env, seed=self.first_seed + flies, device=self.device, **keywords)

    def _learn(self, model: Any, budget: int) -> None:
        model.set_logger(self.curves.logger)
        # stable-baselines3 would finish its last rollout past the budget.
        on_policy = isinstance(model, OnPolicyAlgorithm)
        rollout = len(self.flock) * (model.n_steps if on_policy else model.train_freq.frequency)
        total = (budget - self.curves.frames) // rollout * rollout
        model.learn(total, callback=_Report(self.curves, total // _POINTS_ON_CURVE), log_interval=None)
        self.curves.write()


class _Mapped(VecEnvWrapper):
    """Converts each observation once, rather than in every epoch."""

    def __init__(self, env: VecEnv, convert: Callable[[Any], np.ndarray], space: gymnasium.Space) -> None:
        super().__init__(env, observation_space=space)
        self._convert = convert

    def reset(self) -> np.ndarray:
        return self._convert(self.venv.reset())

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        space = self.venv.observation_space
        for fly in np.flatnonzero(dones):
            batch: Any = create_empty_array(space)
            final = concatenate(space, [infos[fly]["terminal_observation"]], batch)
            infos[fly]["terminal_observation"] = self._convert(final)[0]
        return self._convert(observations), rewards, dones, infos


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

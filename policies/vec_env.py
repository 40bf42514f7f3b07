"""stable-baselines3's vector interface over one batched brain."""

import copy
import time
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space, iterate
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from fly_gym.brains import Brain
from fly_gym.flock import Flock
from fly_gym.registry import make_flock
from fly_gym.vector import put_rows


def make_vec_env(env_id: str, n_envs: int = 1, seed: int | None = None, **keywords: Any) -> "ConnectomeVecEnv":
    """A `VecEnv` of any Gymnasium id with a brain. Keywords are `fly_gym.Settings`, or else the world's own."""
    env = ConnectomeVecEnv(make_flock(env_id, n_envs, **keywords))
    if seed is not None:
        env.seed(seed)
    return env


class ConnectomeVecEnv(VecEnv):
    """Resets on the step that ends an episode, and reports finished episodes in `info` as `Monitor` does."""

    def __init__(self, flock: Flock) -> None:
        self.flock = flock
        super().__init__(len(flock), flock.observation_space, flock.action_space)
        self._batch_space = batch_space(flock.observation_space, len(flock))
        self._returns = np.zeros(len(flock))
        self._lengths = np.zeros(len(flock), int)
        self._started = time.time()

    @property
    def brain(self) -> Brain | None:
        """For `silence`, `stimulate`, `restore` and `traces`."""
        return self.flock.pipeline.brain

    def reset(self) -> Any:
        flies = range(self.num_envs)
        if any(self._options):
            batches = [self._restart({fly: self._seeds[fly]}, self._options[fly] or None) for fly in flies]
            observations = gymnasium.vector.utils.create_empty_array(self.observation_space, self.num_envs)
            for fly, batch in enumerate(batches):
                put_rows(observations, [fly], batch)
        else:
            observations = self._restart(dict(enumerate(self._seeds)))
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, infos = self.flock.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        dones = terminated | truncated
        for fly, info in enumerate(infos):
            info["TimeLimit.truncated"] = bool(truncated[fly] and not terminated[fly])
        if ended := np.flatnonzero(dones).tolist():
            finals = list(iterate(self._batch_space, observations))
            for fly in ended:
                infos[fly]["terminal_observation"] = copy.deepcopy(finals[fly])
                elapsed = time.time() - self._started
                infos[fly]["episode"] = {"r": float(self._returns[fly]), "l": int(self._lengths[fly]), "t": elapsed}
            put_rows(observations, ended, self._restart(dict.fromkeys(ended)))
        return observations, rewards.astype(np.float32), dones, infos

    def _restart(self, seeds: dict[int, Any], options: dict[str, Any] | None = None) -> Any:
        steps = self.flock.reset(seeds, options)
        for fly, info in zip(seeds, steps.infos, strict=True):
            self.reset_infos[fly], self._returns[fly], self._lengths[fly] = info, 0, 0
        return steps.observations

    def close(self) -> None:
        self.flock.close()

    def get_images(self) -> Sequence[Any]:
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [world.get_wrapper_attr(attr_name) for world in self._worlds(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for world in self._worlds(indices):
            world.set_wrapper_attr(attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor or is_wrapped(world, wrapper_class) for world in self._worlds(indices)]

    def _worlds(self, indices: VecEnvIndices) -> list[gymnasium.Env]:
        return [self.flock.worlds[index] for index in self._get_indices(indices)]

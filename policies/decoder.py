"""The decoder: input scaling and a small stable-baselines3 policy, whichever trainer made it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from fly_gym.names import choose
from policies.scaling import Scaling

ALGORITHMS: dict[str, type[BaseAlgorithm]] = {"ppo": PPO, "a2c": A2C, "dqn": DQN, "sac": SAC, "td3": TD3, "ddpg": DDPG}
_ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[int, ...] = (128, 64)
    activation: str = "relu"
    components: int | None = 128
    """Principal components kept by the input scaling; `None` only standardises."""

    @property
    def policy_keywords(self) -> dict[str, Any]:
        return {"net_arch": list(self.hidden), "activation_fn": choose("activation", self.activation, _ACTIVATIONS)}


@dataclass(frozen=True, eq=False)
class Decoder:
    scaling: Scaling
    policy: BasePolicy
    algorithm: str
    """Whose `MlpPolicy` the policy is. DAgger trains PPO's, so that PPO can go on from it."""
    architecture: Architecture

    @classmethod
    def untrained(
        cls, scaling: Scaling, actions: gymnasium.Space, algorithm: str, architecture: Architecture
    ) -> "Decoder":
        policy_class: Any = choose("algorithm", algorithm, ALGORITHMS).policy_aliases["MlpPolicy"]
        keywords = architecture.policy_keywords | ({"n_critics": 1} if algorithm == "ddpg" else {})
        policy = policy_class(scaling.space, actions, lambda _: 0.0, **keywords)
        return cls(scaling, policy, algorithm, architecture)

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.policy.parameters())

    def act(self, observations: np.ndarray, deterministic: bool = True, masks: np.ndarray | None = None) -> np.ndarray:
        """An action for each of a batch of observations. `masks` (batch, actions) marks the allowed ones."""
        scaled = self.scaling(observations)
        with torch_threads(1):
            if masks is None:
                return self.policy.predict(scaled, deterministic=deterministic)[0]
            space = self.policy.action_space
            if not isinstance(space, gymnasium.spaces.Discrete) or masks.shape != (len(scaled), space.n):
                raise ValueError(f"action_masks needs Discrete actions and an entry for each; the space is {space}.")
            if not masks.any(axis=1).all():
                raise ValueError("An action mask allows nothing. Leave at least one entry True.")
            with torch.no_grad():
                scores = self._scores(torch.from_numpy(scaled)).masked_fill(torch.from_numpy(~masks), -torch.inf)
            greedy = deterministic or not isinstance(self.policy, ActorCriticPolicy)
            return (scores.argmax(1) if greedy else torch.distributions.Categorical(logits=scores).sample()).numpy()

    def _scores(self, scaled: torch.Tensor) -> torch.Tensor:
        policy: Any = self.policy
        if isinstance(policy, ActorCriticPolicy):
            return policy.action_net(policy.mlp_extractor.forward_actor(scaled))
        return policy.q_net(scaled)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """A decoder is too small to gain from threads, and torch's idle ones spin on the cores that the brain needs."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

"""The decoder: input scaling and a small stable-baselines3 policy, whichever trainer made it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from fly_gym.names import choose
from policies.rows import MaskableRowPolicy, RowPolicy
from policies.scaling import Scaling

ALGORITHMS: dict[str, type[BaseAlgorithm]] = {
    "ppo": PPO,
    "maskable-ppo": MaskablePPO,
    "a2c": A2C,
    "dqn": DQN,
    "sac": SAC,
    "td3": TD3,
    "ddpg": DDPG,
}
_ROW_POLICIES = {"ppo": RowPolicy, "a2c": RowPolicy, "maskable-ppo": MaskableRowPolicy}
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
        keywords = architecture.policy_keywords | ({"n_critics": 1} if algorithm == "ddpg" else {})
        policy = policy_class(algorithm, scaling.rows)(scaling.space, actions, lambda _: 0.0, **keywords)
        return cls(scaling, policy, algorithm, architecture)

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.policy.parameters())

    @property
    def actor(self) -> torch.nn.Module:
        """From scaled observations to each action's score, or to a Box action's mean."""
        policy: Any = self.policy
        if self.algorithm == "dqn":
            return policy.q_net
        return torch.nn.Sequential(torch.nn.Flatten(), policy.mlp_extractor.policy_net, policy.action_net)

    def act(self, observations: np.ndarray, deterministic: bool = True, masks: np.ndarray | None = None) -> np.ndarray:
        """An action for each of a batch of observations. `masks` (batch, actions) marks the allowed ones."""
        with torch_threads(1):
            return self.choose(self.scaling(observations), deterministic, masks)

    def choose(self, scaled: np.ndarray, deterministic: bool = True, masks: np.ndarray | None = None) -> np.ndarray:
        """`act`, for observations that are already scaled."""
        if masks is None:
            return self.policy.predict(scaled, deterministic=deterministic)[0]
        check_masks(self.policy.action_space, masks, len(scaled))
        with torch.no_grad():
            return pick(self.actor(torch.from_numpy(scaled)), deterministic or self.algorithm == "dqn", masks)


def policy_class(algorithm: str, rows: int | None) -> Any:
    if rows is not None and algorithm in _ROW_POLICIES:
        return _ROW_POLICIES[algorithm]
    return choose("algorithm", algorithm, ALGORITHMS).policy_aliases["MlpPolicy"]


def check_masks(space: gymnasium.Space, masks: np.ndarray, batch: int) -> None:
    if not isinstance(space, gymnasium.spaces.Discrete) or masks.shape != (batch, space.n):
        raise ValueError(f"action_masks needs Discrete actions and an entry for each; the space is {space}.")
    if not masks.any(axis=1).all():
        raise ValueError("An action mask allows nothing. Leave at least one entry True.")


def pick(scores: torch.Tensor, greedy: bool, masks: np.ndarray | None) -> np.ndarray:
    """The best allowed action of each row of logits, or a draw among them."""
    if masks is not None:
        scores = scores.masked_fill(torch.from_numpy(~masks), -torch.inf)
    return (scores.argmax(1) if greedy else torch.distributions.Categorical(logits=scores).sample()).numpy()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """A decoder is too small to gain from threads, and torch's idle ones spin on the cores that the brain needs."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)

"""The search for the best constant action."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from policies.agent import Agent, ConstantAgent, Environment

_MIXTURES, _HEAT_EPISODES, _FINALISTS, _FINAL_EPISODES = 32, 8, 4, 40


def best_constant(environment: Environment, space: Any, merit: Callable[[Agent, int], Any]) -> Agent:
    """Every candidate plays a few episodes, and the best of them play more. `merit(agent, episodes)` ranks them."""
    agents: list[Agent] = [ConstantAgent(environment, action) for action in _single_actions(space)]
    if len(agents) > _FINALISTS:
        agents = sorted(agents, key=lambda agent: merit(agent, _HEAT_EPISODES))[-_FINALISTS:]
    return max(agents, key=lambda agent: merit(agent, _FINAL_EPISODES))


def _single_actions(space: Any) -> list[Any]:
    """Every discrete action. For a Box: its middle, half and full deflection on each axis, and some mixtures."""
    if isinstance(space, Discrete):
        return list(range(space.start, space.start + space.n))
    if not (isinstance(space, Box) and space.is_bounded()):
        space.seed(0)
        return [space.sample() for _ in range(_MIXTURES)]
    axes = np.eye(space.low.size)
    mixtures = np.random.default_rng(0).uniform(-1, 1, (_MIXTURES, len(axes))) ** 3  # mostly gentle
    deflections = np.vstack([0 * axes[0], *(size * axes for size in (-1, -0.5, 0.5, 1)), mixtures])
    return list((space.high + space.low + deflections.reshape(-1, *space.shape) * (space.high - space.low)) / 2)

"""Several worlds around one batched brain. The vector interfaces, the trainers and evaluation all step this."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from fly_gym.envs.world import World, checked_action
from fly_gym.pipeline import Pipeline
from fly_gym.settings import Settings
from fly_gym.threads import for_each


class Steps(NamedTuple):
    """One entry for each fly that was stepped."""

    observations: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: list[dict[str, Any]]


class Flock:
    """Nothing restarts by itself: the caller says which flies do, and with what seeds."""

    def __init__(self, worlds: Sequence[gymnasium.Env], settings: Settings) -> None:
        if not worlds:
            raise ValueError("A batch needs at least one environment.")
        if len({id(world.unwrapped) for world in worlds}) < len(worlds):
            raise ValueError("The same environment appears twice in the batch. Make a new one for each fly.")
        spaces = [(world.observation_space, world.action_space) for world in worlds]
        if any(pair != spaces[0] for pair in spaces[1:]):
            raise ValueError("The environments of a batch must all have the same observation and action spaces.")
        self.worlds = list(worlds)
        self._parallel = all(isinstance(world, World) and world.steps_in_parallel for world in worlds)
        self.pipeline = Pipeline(worlds[0], len(worlds), settings)
        self.observation_space = self.pipeline.observation_space
        self.action_space = worlds[0].action_space

    def __len__(self) -> int:
        return len(self.worlds)

    def reset(self, seeds: Mapping[int, int | None], options: dict[str, Any] | None = None) -> Steps:
        """Restart the flies that `seeds` names. The others wait."""
        return self.step([None] * len(seeds), seeds, list(seeds), options)

    def step(
        self,
        actions: Sequence[Any] | np.ndarray,
        restart: Mapping[int, int | None] | None = None,
        flies: Sequence[int] | None = None,
        options: dict[str, Any] | None = None,
    ) -> Steps:
        """Step `flies` (by default all), each with its action. Those in `restart` are reset with that seed instead."""
        flies = range(len(self)) if flies is None else flies
        seeds = restart or {}
        if np.isscalar(actions) or getattr(actions, "ndim", 1) == 0 or len(actions) != len(flies):
            raise ValueError(f"Give one action for each of the {len(flies)} environments, not {actions!r}.")
        # All are checked first, so that a bad one leaves no world half a step ahead.
        checked = [
            None if fly in seeds else checked_action(self.action_space, action)
            for fly, action in zip(flies, actions, strict=True)
        ]

        def advance(row: int) -> tuple[Any, ...]:
            fly = flies[row]
            if fly not in seeds:
                return self.worlds[fly].step(checked[row])
            senses, info = self.worlds[fly].reset(seed=seeds[fly], options=options)
            return senses, 0.0, False, False, info

        results = for_each(advance, len(flies)) if self._parallel else map(advance, range(len(flies)))
        senses, rewards, terminated, truncated, infos = zip(*results, strict=True)
        for fly, seed in seeds.items():
            self.pipeline.restart(fly, seed)
        observations = self.pipeline.observe(flies, senses)
        return Steps(
            observations, np.array(rewards, float), np.array(terminated, bool), np.array(truncated, bool), [*infos]
        )

    @property
    def action_rows(self) -> int | None:
        """The number of actions, if observations have a row for each, so that one scorer can serve them all."""
        rows = self.pipeline.pathway and self.pipeline.pathway.rows
        return (
            rows if rows and self.has("action_masks") and self.action_space == gymnasium.spaces.Discrete(rows) else None
        )

    def has(self, method: str) -> bool:
        return self.worlds[0].has_wrapper_attr(method)

    def methods(self, name: str, flies: Sequence[int] | None = None) -> list[Any]:
        return [self.worlds[fly].get_wrapper_attr(name) for fly in (range(len(self)) if flies is None else flies)]

    def ask(self, method: str, flies: Sequence[int] | None = None) -> np.ndarray:
        """What each world's method returns, as a batch."""
        return np.array([call() for call in self.methods(method, flies)])

    def teacher_actions(self, flies: Sequence[int] | None = None) -> np.ndarray:
        return self.ask("teacher_action", flies)

    def action_masks(self, flies: Sequence[int] | None = None) -> np.ndarray | None:
        """`None` where every action is always allowed."""
        return self.ask("action_masks", flies).astype(bool) if self.has("action_masks") else None

    def close(self) -> None:
        for world in self.worlds:
            world.close()

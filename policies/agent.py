"""An agent: a way of choosing actions, together with the environment that it was made for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

import fly_gym
from fly_gym.flock import Flock
from fly_gym.pipeline import Pipeline
from fly_gym.registry import make_flock
from fly_gym.settings import split_settings
from policies.decoder import Decoder

_PARTS = {
    "connectome": "the connectome's neurons or edges",
    "encoder": "the encoder or its input cells",
    "wired graph": "the simulated graph (circuit, wiring or wiring seed)",
    "readout": "the readout cells",
}


class MismatchError(ValueError):
    """An environment is not the one that a decoder was trained in."""


@dataclass(frozen=True)
class Environment:
    """How to make an environment again, and how to tell that it is the same."""

    env_id: str
    world: dict[str, Any]
    settings: dict[str, Any]
    fingerprint: dict[str, str]
    supplied: dict[str, Any] = field(default_factory=dict)
    """Objects that stand in for settings, such as a graph that exists only in memory. They are never saved."""

    @classmethod
    def of(cls, env_id: str, keywords: Mapping[str, Any], pipeline: Pipeline) -> "Environment":
        given, world = split_settings(keywords)
        supplied = {name: given[name] for name in ("connectome", "brain", "encoder") if name in given}
        objects = {name: value for name, value in supplied.items() if hasattr(value, "__dict__")}
        return cls(env_id, world, pipeline.settings, pipeline.fingerprint, objects)

    def keywords(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        keywords = self.world | self.settings | self.supplied | dict(overrides)
        if keywords.get("connectome", "") is None:
            raise ValueError("This run's connectome existed only in memory. Pass the same one as connectome=...")
        return keywords

    def make_flock(self, flies: int, **overrides: Any) -> Flock:
        """A batch of this environment, checked. Keywords override the world's settings."""
        flock = make_flock(self.env_id, flies, **self.keywords(overrides))
        self.check(flock.pipeline)
        return flock

    def check(self, pipeline: Pipeline) -> None:
        """Raise `MismatchError`, saying what differs, unless `pipeline` shows the decoder what it was trained on."""
        differences = [
            f"{name} was {self.settings.get(name)} and is {pipeline.settings.get(name)}"
            for name in ("brain", "updates", "settle", "wiring", "wiring_seed")
            if self.settings.get(name) != pipeline.settings.get(name)
        ] + [
            f"{meaning} had the hash {self.fingerprint[part][:12]}, now {pipeline.fingerprint.get(part, 'none')[:12]}"
            for part, meaning in _PARTS.items()
            if part in self.fingerprint and self.fingerprint[part] != pipeline.fingerprint.get(part)
        ]
        if differences:
            raise MismatchError(
                f"This is not the environment that the decoder was trained in: {'; '.join(differences)}. "
                "Use the connectome and settings that it was trained with, or train a new decoder."
            )


class Agent(ABC):
    """What `policies.train` and `policies.load` return."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        made = environment.make_flock(1)
        self.observation_space, self.action_space = made.observation_space, made.action_space
        self._env: gymnasium.Env | None = None

    def make_env(self, **overrides: Any) -> gymnasium.Env:
        """The environment as trained. Keywords override the world's settings."""
        env = fly_gym.make(self.environment.env_id, **self.environment.keywords(overrides))
        if self.environment.fingerprint:
            if not env.has_wrapper_attr("pipeline"):
                raise MismatchError("The decoder was trained with a brain or an encoder, so brain cannot be None.")
            self.environment.check(env.get_wrapper_attr("pipeline"))
        self._env = env
        return env

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """As in stable-baselines3: one observation or a batch in, and the actions and the next state out."""
        space = self.observation_space
        shape = space.shape
        if shape is None:  # a Dict of senses, which only agents that ignore their observations get
            key = next(iter(observation))
            observation, shape = observation[key], space[key].shape  # type: ignore[index]
        observations = np.asarray(observation)
        single = observations.shape == shape
        if not single and observations.shape[1:] != shape:
            raise ValueError(f"The observation has the shape {observations.shape}, not {shape}. Use make_env().")
        if not np.isfinite(observations).all():
            raise ValueError("The observation is NaN or infinite. Pass what the environment returned.")
        masks = None if action_masks is None else np.atleast_2d(np.asarray(action_masks, bool))
        actions = self.act(observations[None] if single else observations, self._teach, deterministic, masks)
        return actions[0] if single else actions, state

    @abstractmethod
    def act(
        self, observations: Any, teach: Callable[[], np.ndarray], deterministic: bool = True, masks: Any = None
    ) -> np.ndarray:
        """An action for each of a batch of observations. `teach` is for the teacher alone."""

    def _teach(self) -> np.ndarray:
        if self._env is None:
            raise ValueError("The teacher looks into the world itself. Call make_env() first, and play in that.")
        return np.array([self._env.get_wrapper_attr("teacher_action")()])


class DecoderAgent(Agent):
    def __init__(self, environment: Environment, decoder: Decoder) -> None:
        super().__init__(environment)
        self.decoder = decoder

    def act(self, observations: Any, teach: Any, deterministic: bool = True, masks: Any = None) -> np.ndarray:
        return self.decoder.act(observations, deterministic, masks)


class TeacherAgent(Agent):
    """The ceiling. `predict` answers for the environment that `make_env` returned last."""

    def act(self, observations: Any, teach: Any, deterministic: bool = True, masks: Any = None) -> np.ndarray:
        return teach()


class ConstantAgent(Agent):
    """A floor: always the same action."""

    def __init__(self, environment: Environment, action: Any) -> None:
        super().__init__(environment)
        self.action = np.asarray(action, self.action_space.dtype)

    def act(self, observations: Any, teach: Any, deterministic: bool = True, masks: Any = None) -> np.ndarray:
        actions = np.stack([self.action] * _count(observations))
        return actions if masks is None else np.where(masks[:, self.action], actions, masks.argmax(axis=1))


class RandomAgent(Agent):
    """A floor: any allowed action."""

    def __init__(self, environment: Environment, seed: int) -> None:
        super().__init__(environment)
        self.seed = seed
        self.action_space.seed(seed)

    def act(self, observations: Any, teach: Any, deterministic: bool = True, masks: Any = None) -> np.ndarray:
        allowed = [None] * _count(observations) if masks is None else masks.astype(np.int8)
        return np.array([self.action_space.sample(mask) for mask in allowed])


def _count(observations: Any) -> int:
    return len(next(iter(observations.values())) if isinstance(observations, dict) else observations)

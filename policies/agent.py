"""An agent: a way of choosing actions, together with the environment that it was made for."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch

import fly_gym
from fly_gym import TrainedRNN
from fly_gym.flock import Flock
from fly_gym.pipeline import Pipeline
from fly_gym.registry import make_flock
from fly_gym.settings import split_settings
from policies.decoder import Decoder, torch_threads
from policies.network import Network

_PARTS = {
    "connectome": "the connectome's neurons or edges",
    "encoder": "the encoder or its input cells",
    "wired graph": "the simulated graph (circuit, wiring or wiring seed)",
    "readout": "the readout cells",
    "trained brain": "the trained brain",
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


class Turn(NamedTuple):
    """What an agent gets at one step of a batch of episodes."""

    observations: Any
    teach: Callable[[], np.ndarray]
    """For the teacher alone."""
    masks: np.ndarray | None = None
    deterministic: bool = True
    state: np.ndarray | None = None
    """(batch, state_size). Zeros, or none, begin an episode."""


class Agent(ABC):
    """What `policies.train` and `policies.load` return."""

    state_size = 0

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
        observations, single = _as_batch(self.observation_space, observation)
        masks = None if action_masks is None else np.atleast_2d(np.asarray(action_masks, bool))
        if state is not None and episode_start is not None and self.state_size:
            state = state * ~np.reshape(episode_start, (-1, 1)).astype(bool)
        actions, after = self.act(Turn(observations, self._teach, masks, deterministic, state))
        return actions[0] if single else actions, after if self.state_size else state

    @abstractmethod
    def act(self, turn: Turn) -> tuple[np.ndarray, Any]:
        """An action for each observation, and the next state."""

    def _teach(self) -> np.ndarray:
        if self._env is None:
            raise ValueError("The teacher looks into the world itself. Call make_env() first, and play in that.")
        return np.array([self._env.get_wrapper_attr("teacher_action")()])


def _as_batch(space: gymnasium.Space, observation: Any) -> tuple[Any, bool]:
    if isinstance(space, gymnasium.spaces.Dict):
        parts = {name: _as_batch(part, observation[name]) for name, part in space.items()}
        return {name: batch for name, (batch, _) in parts.items()}, all(single for _, single in parts.values())
    observations = np.asarray(observation)
    single = observations.shape == space.shape
    if not single and observations.shape[1:] != space.shape:
        raise ValueError(f"The observation has the shape {observations.shape}, not {space.shape}. Use make_env().")
    if not np.isfinite(observations).all():
        raise ValueError("The observation is NaN or infinite. Pass what the environment returned.")
    return observations[None] if single else observations, single


class DecoderAgent(Agent):
    def __init__(self, environment: Environment, decoder: Decoder, brain_parameters: int = 0) -> None:
        super().__init__(environment)
        self.decoder, self.brain_parameters = decoder, brain_parameters

    def act(self, turn: Turn) -> tuple[np.ndarray, Any]:
        return self.decoder.act(turn.observations, turn.deterministic, turn.masks), None

    @property
    def trained_brain(self) -> TrainedRNN | None:
        """For a plastic run, the brain to pass as `brain=`."""
        brain = self.environment.supplied.get("brain")
        return brain if isinstance(brain, TrainedRNN) else None

    @property
    def n_parameters(self) -> int:
        return self.decoder.n_parameters + self.brain_parameters

    def untrained(self, seed: int) -> "DecoderAgent":
        """With the decoder's weights drawn anew."""
        old = self.decoder
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return DecoderAgent(
                self.environment, Decoder.untrained(old.scaling, self.action_space, old.algorithm, old.architecture)
            )


class NetworkAgent(Agent):
    """A GRU, a CNN, or a connectome that runs inside the policy. Pass `predict` the state that it last returned."""

    def __init__(self, environment: Environment, network: Network, brain: Environment | None = None) -> None:
        """`brain` is the environment whose RNN the network holds, if it holds one."""
        super().__init__(environment)
        self.network, self.brain, self.state_size = network, brain, network.state_size

    def act(self, turn: Turn) -> tuple[np.ndarray, Any]:
        with torch_threads(1):
            return self.network.act(self.network.pack(turn.observations), turn.state, turn.deterministic, turn.masks)

    @property
    def n_parameters(self) -> int:
        return self.network.n_parameters

    def untrained(self, seed: int) -> "NetworkAgent":
        """With every layer's weights drawn anew."""
        network = copy.deepcopy(self.network)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network.apply(lambda layer: getattr(layer, "reset_parameters", lambda: None)())
        return NetworkAgent(self.environment, network, self.brain)


class TeacherAgent(Agent):
    """The ceiling. `predict` answers for the environment that `make_env` returned last."""

    def act(self, turn: Turn) -> tuple[np.ndarray, Any]:
        return turn.teach(), None


class ConstantAgent(Agent):
    """A floor: always the same action."""

    def __init__(self, environment: Environment, action: Any) -> None:
        super().__init__(environment)
        self.action = np.asarray(action, self.action_space.dtype)

    def act(self, turn: Turn) -> tuple[np.ndarray, Any]:
        actions, masks = np.stack([self.action] * _count(turn.observations)), turn.masks
        return actions if masks is None else np.where(masks[:, self.action], actions, masks.argmax(axis=1)), None


class RandomAgent(Agent):
    """A floor: any allowed action."""

    def __init__(self, environment: Environment, seed: int) -> None:
        super().__init__(environment)
        self.seed = seed
        self.action_space.seed(seed)

    def act(self, turn: Turn) -> tuple[np.ndarray, Any]:
        allowed = [None] * _count(turn.observations) if turn.masks is None else turn.masks.astype(np.int8)
        return np.array([self.action_space.sample(mask) for mask in allowed]), None


def _count(observations: Any) -> int:
    return len(next(iter(observations.values())) if isinstance(observations, dict) else observations)

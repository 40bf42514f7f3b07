"""DAgger (Ross, Gordon and Bagnell 2011): the learner plays, and the teacher labels the states that it gets into."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Box, Discrete

from fly_gym.flock import Flock
from policies.curves import Curves


@dataclass(frozen=True)
class DAgger:
    rounds: int = 10
    teacher_share: tuple[float, ...] = (1.0, 0.5)
    """For each of the first rounds, the share of time that the teacher steers. Later the learner steers alone."""
    noise: float = 0.2
    """The share of time spent on random actions while the teacher has a share, so that it shows how to recover."""
    hold_steps: int = 4
    """Steps for which the choice of who steers, and any random action, is held."""
    epochs: int = 12
    """Passes over all stored frames after each round."""
    batch_size: int = 256
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    memory_frames: int = 400_000
    """Beyond this, new frames replace old ones."""
    jitter: tuple[float, ...] = ()
    """For Box actions: the deviation, on each axis, of held noise that is added in every round, whoever steers."""
    balanced: bool = False
    """Draw equally from each kind of `situation()` that the world names."""


class Lesson(NamedTuple):
    """One step of every fly."""

    observations: Any
    targets: np.ndarray
    """The teacher's actions or, if it rates every action, its probabilities."""
    situations: np.ndarray
    starts: np.ndarray
    """Whether this is an episode's first observation."""
    live: np.ndarray
    """False for an episode's last observation, on which nothing is done."""
    masks: np.ndarray | None


class Learner(Protocol):
    def attend(self, lesson: Lesson) -> np.ndarray | None:
        """Remember a lesson, and return the learner's own actions: `None` before the first `fit`."""

    def fit(self) -> float:
        """Learn from what it remembers, and return the loss."""


def check_teacher(flock: Flock) -> None:
    if not isinstance(flock.action_space, Discrete | Box):
        raise ValueError(f"DAgger needs Discrete or Box actions, not {flock.action_space}. Use trainer='ppo'.")
    if not flock.has("teacher_action"):
        raise ValueError("DAgger needs a teacher_action() method, which this environment lacks. Use trainer='ppo'.")


def run_dagger(flock: Flock, steps: int, settings: DAgger, learner: Learner, first_seed: int, curves: Curves) -> None:
    """Teach `learner` on `steps` frames, rounded down to a whole number for each fly."""
    check_teacher(flock)
    if settings.jitter and flock.action_space.shape != (len(settings.jitter),):
        raise ValueError(f"jitter needs Box actions, and a deviation for each axis of {flock.action_space}.")
    length = steps // len(flock)
    player = _Player(flock, first_seed, settings, curves)
    for index, span in enumerate(np.array_split(np.arange(length), min(settings.rounds, length))):
        share = settings.teacher_share[index] if index < len(settings.teacher_share) else 0.0
        player.play(len(span), learner, share if index else 1.0)
        curves.logger.record("train/loss", learner.fit())
        curves.logger.record("train/teacher_share", share)
        curves.write()


class _Player:
    """Plays on from round to round. Only episodes that the learner steered alone go into the curves."""

    def __init__(self, flock: Flock, first_seed: int, settings: DAgger, curves: Curves) -> None:
        self._flock, self._settings, self._curves = flock, settings, curves
        self._rng = np.random.default_rng(first_seed)
        flock.action_space.seed(first_seed)
        self._observations = flock.reset({fly: first_seed + fly for fly in range(len(flock))}).observations
        self._starts = np.ones(len(flock), bool)
        self._ended = np.zeros(len(flock), bool)
        self._helped = np.zeros(len(flock), bool)
        self._rewards = np.zeros(len(flock))

    def play(self, steps: int, learner: Learner, teacher_share: float) -> None:
        flock, settings = self._flock, self._settings
        space: Any = flock.action_space
        for step in range(steps):
            if step % settings.hold_steps == 0:
                taught = self._rng.random(len(flock)) < teacher_share
                noisy = self._rng.random(len(flock)) < settings.noise * (teacher_share > 0)
                jitter = self._rng.normal(0, settings.jitter, (len(flock), len(settings.jitter)))
            actions, masks = flock.teacher_actions(), flock.action_masks()
            if step % settings.hold_steps == 0 or masks is not None:
                allowed = [None] * noisy.sum() if masks is None else masks[noisy].astype(np.int8)
                noise = np.array([space.sample(mask) for mask in allowed])
            own = learner.attend(self._lesson(actions.copy(), masks))
            if own is not None:
                actions[~taught] = own[~taught]
            if settings.jitter:
                actions = (actions + jitter).clip(space.low, space.high)
            if noisy.any():
                actions[noisy] = noise
            self._helped = (self._helped | taught | noisy) & ~self._ended
            result = flock.step(actions, dict.fromkeys(np.flatnonzero(self._ended).tolist()))
            self._rewards = (self._rewards + result.rewards) * ~self._ended
            self._starts, self._ended = self._ended, result.terminated | result.truncated
            self._observations = result.observations
            for fly in np.flatnonzero(self._ended & ~self._helped):
                self._curves.episode(self._rewards[fly], result.infos[fly])
            self._curves.count(len(flock))

    def _lesson(self, advice: np.ndarray, masks: np.ndarray | None) -> Lesson:
        flock = self._flock
        situations = np.zeros(len(flock), np.int64)
        if self._settings.balanced and flock.has("situation"):
            situations[:] = [ask(action) for ask, action in zip(flock.methods("situation"), advice, strict=True)]
        targets = flock.ask("teacher_probabilities") if flock.has("teacher_probabilities") else advice
        return Lesson(self._observations, targets, situations, self._starts, ~self._ended, masks)

"""DAgger (Ross, Gordon and Bagnell 2011): the learner plays, and the teacher labels the states that it gets into."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

from fly_gym.flock import Flock
from policies.curves import Curves
from policies.decoder import Architecture, Decoder
from policies.scaling import Scaling

_MOST_TO_FIT_SCALING = 20_000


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
    """Beyond this, new frames replace random old ones."""


def run_dagger(
    flock: Flock, steps: int, settings: DAgger, architecture: Architecture, first_seed: int, curves: Curves
) -> Decoder:
    """Train on `steps` frames, rounded down to a whole number for each fly."""
    if not isinstance(flock.action_space, Discrete | Box):
        raise ValueError(f"DAgger needs Discrete or Box actions, not {flock.action_space}. Use trainer='ppo'.")
    if not flock.worlds[0].has_wrapper_attr("teacher_action"):
        raise ValueError("DAgger needs a teacher_action() method, which this environment lacks. Use trainer='ppo'.")
    length = steps // len(flock)
    rng = np.random.default_rng(first_seed)
    player = _Player(flock, first_seed, settings, rng, curves)
    decoder: Decoder | None = None
    memory: _Memory | None = None
    for index, span in enumerate(np.array_split(np.arange(length), min(settings.rounds, length))):
        share = settings.teacher_share[index] if index < len(settings.teacher_share) else 0.0
        observations, labels = player.play(len(span), decoder, share)
        if decoder is None or memory is None:
            sample = observations[:: -(-len(observations) // _MOST_TO_FIT_SCALING)]
            scaling = Scaling.fit(sample, architecture.components)
            decoder = Decoder.untrained(scaling, flock.action_space, "ppo", architecture)
            memory = _Memory(min(steps, settings.memory_frames), rng)
        memory.add(decoder.scaling(observations), labels)
        curves.logger.record("train/loss", _imitate(decoder, memory, settings))
        curves.logger.record("train/teacher_share", share)
        curves.write()
    assert decoder is not None
    return decoder


class _Player:
    """Plays on from round to round. Only episodes that the learner steered alone go into the curves."""

    def __init__(
        self, flock: Flock, first_seed: int, settings: DAgger, rng: np.random.Generator, curves: Curves
    ) -> None:
        self._flock, self._settings, self._rng, self._curves = flock, settings, rng, curves
        flock.action_space.seed(first_seed)
        self._observations = flock.reset({fly: first_seed + fly for fly in range(len(flock))}).observations
        self._ended = np.zeros(len(flock), bool)
        self._helped = np.zeros(len(flock), bool)
        self._rewards = np.zeros(len(flock))

    def play(self, steps: int, decoder: Decoder | None, teacher_share: float) -> tuple[np.ndarray, np.ndarray]:
        flock = self._flock
        seen, labels = [], []
        for step in range(steps):
            if step % self._settings.hold_steps == 0:
                taught = self._rng.random(len(flock)) < (1 if decoder is None else teacher_share)
                noisy = self._rng.random(len(flock)) < self._settings.noise * (decoder is None or teacher_share > 0)
                noise = np.array([flock.action_space.sample() for _ in range(noisy.sum())])
            advice = flock.teacher_actions()
            seen.append(self._observations[~self._ended])
            labels.append(advice[~self._ended])
            actions = advice.copy()
            if decoder is not None:
                actions[~taught] = decoder.act(self._observations)[~taught]
            if noisy.any():
                actions[noisy] = noise
            self._helped = (self._helped | taught | noisy) & ~self._ended
            result = flock.step(actions, dict.fromkeys(np.flatnonzero(self._ended).tolist()))
            self._rewards = (self._rewards + result.rewards) * ~self._ended
            self._observations, self._ended = result.observations, result.terminated | result.truncated
            for fly in np.flatnonzero(self._ended & ~self._helped):
                self._curves.episode(self._rewards[fly], result.infos[fly])
            self._curves.count(len(flock))
        return np.concatenate(seen), np.concatenate(labels)


class _Memory:
    def __init__(self, capacity: int, rng: np.random.Generator) -> None:
        self._capacity, self._rng = capacity, rng
        self._columns: list[np.ndarray] = []
        self._size = 0

    def add(self, *columns: np.ndarray) -> None:
        self._columns = self._columns or [np.empty((self._capacity, *new.shape[1:]), new.dtype) for new in columns]
        places = np.arange(self._size, self._size + len(columns[0]))
        beyond = places >= self._capacity
        places[beyond] = self._rng.integers(self._capacity, size=beyond.sum())
        for stored, new in zip(self._columns, columns, strict=True):
            stored[places] = new
        self._size = min(self._size + len(places), self._capacity)

    def contents(self) -> list[torch.Tensor]:
        return [torch.from_numpy(stored[: self._size]) for stored in self._columns]


def _imitate(decoder: Decoder, memory: _Memory, settings: DAgger) -> float:
    """Fit the actor to the labels, and return the last epoch's loss."""
    inputs, labels = memory.contents()
    policy: Any = decoder.policy
    actor = torch.nn.Sequential(policy.mlp_extractor.policy_net, policy.action_net)
    discrete = isinstance(policy.action_space, Discrete)
    loss_of = torch.nn.CrossEntropyLoss() if discrete else torch.nn.MSELoss()
    labels = labels.long() if discrete else labels.float().flatten(1)
    optimiser = torch.optim.AdamW(
        actor.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    batches = math.ceil(len(inputs) / settings.batch_size)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.epochs * batches)
    for _ in range(settings.epochs):
        total = 0.0
        for batch in torch.randperm(len(inputs)).split(settings.batch_size):
            loss = loss_of(actor(inputs[batch]), labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item()
    return total / batches

"""Fitting a decoder to a teacher's labels, one frame at a time."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Discrete

from fly_gym.flock import Flock
from policies.dagger import DAgger, Lesson
from policies.decoder import Architecture, Decoder
from policies.scaling import Scaling

_MOST_NUMBERS_UNSCALED = 2**26  # held raw until the scaling is fitted
_MOST_TO_FIT_SCALING = 20_000


class DecoderLearner:
    """The input scaling is fitted once, on the first round, or on as much of it as fits in 256 MB."""

    def __init__(
        self, flock: Flock, settings: DAgger, architecture: Architecture, frames: int, device: torch.device
    ) -> None:
        self.actions, self.settings, self.architecture = flock.action_space, settings, architecture
        self._rows, self._reach, self._device = flock.action_rows, flock.pipeline.reach, device
        self.memory = Memory(frames)
        self.decoder: Decoder | None = None
        self._waiting: list[Lesson] = []
        self._fitted = False

    def attend(self, lesson: Lesson) -> np.ndarray | None:
        if self.decoder is None:
            self._waiting.append(lesson)
            if len(self._waiting) * lesson.observations.size >= _MOST_NUMBERS_UNSCALED:
                self._begin()
            return None
        scaled = self.remember(lesson)
        return self.decoder.choose(scaled, masks=lesson.masks) if self._fitted else None

    def remember(self, lesson: Lesson) -> np.ndarray:
        assert self.decoder is not None
        scaled = self.decoder.scaling(lesson.observations)
        self.memory.add(*(column[lesson.live] for column in (scaled, lesson.targets, lesson.situations)))
        return scaled

    def remember_instead(self, lessons: Iterator[Lesson]) -> None:
        """Replace the memory with the lessons as a changed brain shows them. The scaling follows the change."""
        assert self.decoder is not None
        first = [next(lessons)]
        first += itertools.islice(lessons, _MOST_NUMBERS_UNSCALED // first[0].observations.size)
        self.decoder.scaling.follow(self._sample(first))
        self.memory.clear()
        for lesson in itertools.chain(first, lessons):
            self.remember(lesson)

    def _sample(self, lessons: list[Lesson]) -> np.ndarray:
        seen = np.concatenate([lesson.observations[lesson.masks if self._rows else lesson.live] for lesson in lessons])
        return seen[:: -(-len(seen) // _MOST_TO_FIT_SCALING)]

    def _begin(self) -> Decoder:
        lessons, self._waiting = self._waiting, []
        scaling = Scaling.fit(self._sample(lessons), self.architecture.components, self._rows, self._reach)
        self.decoder = Decoder.untrained(scaling, self.actions, "ppo", self.architecture)
        for lesson in lessons:
            self.remember(lesson)
        return self.decoder

    def fit(self) -> float:
        settings, actor = self.settings, (self.decoder or self._begin()).actor.to(self._device)
        self._fitted = True
        inputs, targets, situations = self.memory.contents()
        inputs, targets = inputs.to(self._device), targets.to(self._device)
        loss = descend(
            [{"params": actor.parameters(), "lr": settings.learning_rate, "weight_decay": settings.weight_decay}],
            [batch for _ in range(settings.epochs) for batch in draw(situations).split(settings.batch_size)],
            lambda batch: imitation_loss(self.actions, actor(inputs[batch]), targets[batch]),
        )
        actor.cpu()
        return loss


class Memory:
    """Columns of rows. Once it is full, a new row replaces a random old one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._columns: list[np.ndarray] = []
        self._size = 0

    def add(self, *columns: np.ndarray) -> None:
        self._columns = self._columns or [np.empty((self._capacity, *new.shape[1:]), new.dtype) for new in columns]
        places = np.arange(self._size, self._size + len(columns[0]))
        beyond = places >= self._capacity
        places[beyond] = torch.randint(self._capacity, (int(beyond.sum()),)).numpy()
        for stored, new in zip(self._columns, columns, strict=True):
            stored[places] = new
        self._size = min(self._size + len(places), self._capacity)

    def contents(self) -> list[torch.Tensor]:
        return [torch.from_numpy(stored[: self._size]) for stored in self._columns]

    def clear(self) -> None:
        self._size = 0


def draw(situations: torch.Tensor) -> torch.Tensor:
    """One epoch's positions, shuffled, with an equal share for each situation that occurs."""
    groups = [torch.nonzero(situations == kind)[:, 0] for kind in situations.unique()]
    share = math.ceil(len(situations) / len(groups))
    drawn = torch.cat([group[torch.randperm(max(share, len(group)))[:share] % len(group)] for group in groups])
    return drawn[torch.randperm(len(drawn))]


def imitation_loss(actions: gymnasium.Space, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if not isinstance(actions, Discrete):
        return torch.nn.functional.mse_loss(outputs, targets.float().flatten(1))
    if targets.ndim == 1:
        return torch.nn.functional.cross_entropy(outputs, targets.long())
    # A teacher gives no probability at all to a masked action.
    return torch.nn.functional.cross_entropy(outputs.masked_fill(targets == 0, -1e9), targets)


def descend(
    groups: Iterable[dict[str, Any]], batches: Sequence[Any], loss_of: Callable[[Any], torch.Tensor], clip: float = 0
) -> float:
    """AdamW through the batches, with a cosine schedule. Returns the mean loss of the last tenth."""
    optimiser = torch.optim.AdamW(groups, fused=True)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    losses = []
    for batch in batches:
        loss = loss_of(batch)
        optimiser.zero_grad()
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(parameters, clip)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return float(np.mean(losses[-math.ceil(len(losses) / 10) :]))

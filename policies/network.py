"""A network that is trained whole: a body with state, such as a GRU, and a decoder's layers on top."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp

from fly_gym.flock import Flock
from fly_gym.pipeline import Pipeline
from policies.baselines import Baseline, CNNBody, GRUBody
from policies.dagger import Lesson
from policies.decoder import Architecture, check_masks, pick
from policies.imitation import descend, imitation_loss
from policies.packing import Packer
from policies.plastic import ConnectomeBody, Plastic
from policies.windows import History

_MOST_TO_CALIBRATE = 4096


class Network(torch.nn.Module):
    """It carries its body's state from step to step or, if `stacked`, runs from rest over the last few frames."""

    def __init__(
        self,
        flock: Flock,
        settings: Baseline | Plastic,
        architecture: Architecture,
        stacked: bool,
        brain: Pipeline | None = None,
    ) -> None:
        """`flock` shows the features or, for a CNN, the senses. `brain` is the pipeline whose RNN is to train."""
        super().__init__()
        self.settings, self.architecture, self.stacked = settings, architecture, stacked
        self.actions, pathway = flock.action_space, flock.pipeline.pathway
        if not isinstance(self.actions, Box | Discrete):
            raise ValueError(f"These networks need Discrete or Box actions, not {self.actions}.")
        self.pack: Any = np.asarray
        self.body: Any
        if pathway is None:
            assert isinstance(settings, Baseline)
            self.pack = Packer(flock.observation_space, getattr(flock.worlds[0].unwrapped, "row_senses", ()))
            self.rows, self.size, self.has_time = self.pack.rows, self.pack.size, not self.pack.rows
            self.body = CNNBody(settings, self.pack.picture_shape, self.size, self.has_time)
        else:
            self.rows, self.size, self.has_time = pathway.rows, pathway.n_features, pathway.carries_state
            if isinstance(settings, Plastic):
                assert brain is not None
                self.body = ConnectomeBody(brain, settings.train, architecture.components)
            else:
                assert settings.units is not None
                self.body = GRUBody(self.size, settings.units, architecture.components, pathway.reach)
        if self.rows and (self.has_time or self.actions != Discrete(self.rows)):
            raise ValueError("These networks take rows only where each is run from rest and stands for one action.")
        self.frames = settings.frames if stacked and self.has_time else 1
        outputs = 1 if self.rows else gymnasium.spaces.flatdim(self.actions)
        layers = architecture.policy_keywords
        self.head = torch.nn.Sequential(
            *create_mlp(self.body.size, outputs, layers["net_arch"], layers["activation_fn"])
        )

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)

    @property
    def state_size(self) -> int:
        return (self.frames - 1) * self.size if self.stacked else self.body.state_size * self.has_time

    def forward(self, frames: torch.Tensor, state: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """(steps, batch, [rows,] size) to each action's score or mean, and the last state."""
        flat = frames.flatten(1, -2)
        if state is None or not self.has_time:
            state = flat.new_zeros(flat.shape[1], self.body.state_size)
        outputs, last = self.body(flat, state)
        return self.head(outputs).reshape(len(outputs), frames.shape[1], -1), last

    @torch.no_grad()
    def act(
        self, packed: np.ndarray, state: np.ndarray | None, deterministic: bool = True, masks: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One step. A state of zeros, or none, begins an episode."""
        self.eval()
        device = next(self.head.parameters()).device
        state = np.zeros((len(packed), self.state_size), np.float32) if state is None else state
        frame, before = (torch.as_tensor(part, dtype=torch.float32, device=device) for part in (packed, state))
        if self.frames > 1:
            stack = torch.cat([before, frame], dim=1)
            outputs, after = self(stack.unflatten(1, (self.frames, -1)).transpose(0, 1))[0], stack[:, self.size :]
        else:
            outputs, after = self(frame[None], None if self.stacked else before)
            after = after if self.state_size else before
        if masks is not None:
            check_masks(self.actions, masks, len(packed))
        if isinstance(self.actions, Box):
            means = outputs[-1].cpu().numpy().reshape(-1, *self.actions.shape)
            return means.clip(self.actions.low, self.actions.high), after.cpu().numpy()
        return pick(outputs[-1].cpu(), deterministic, masks), after.cpu().numpy()


class StackedExtractor(BaseFeaturesExtractor):
    """A body as a stable-baselines3 features extractor, for observations that `VecFrameStack` has joined."""

    def __init__(self, observation_space: Box, body: Any, frames: int) -> None:
        rows = observation_space.shape[0] if len(observation_space.shape) == 2 else 1
        super().__init__(observation_space, rows * body.size)
        self.body, self._frames = body, frames

    def unstacked(self, observations: torch.Tensor) -> torch.Tensor:
        """(frames, batch * rows, size)."""
        return observations.flatten(0, -2).unflatten(1, (self._frames, -1)).transpose(0, 1)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        frames = self.unstacked(observations)
        outputs = self.body(frames, frames.new_zeros(frames.shape[1], self.body.state_size))[0]
        return outputs[-1].reshape(len(observations), -1)


class NetworkLearner:
    """DAgger's learner for a baseline: backpropagation through windows of stored play."""

    def __init__(self, network: Network, frames: int, device: torch.device) -> None:
        assert isinstance(network.settings, Baseline)
        self._network, self._settings, self._device = network.to(device), network.settings, device
        self._history = History(frames)
        self._state: np.ndarray | None = None
        self._fitted = False
        windows = self._settings.windows
        self._windows = windows if network.has_time else dataclasses.replace(windows, burn_in=0, length=1)

    def attend(self, lesson: Lesson) -> np.ndarray | None:
        packed = self._network.pack(lesson.observations)
        self._history.add(packed, lesson)
        if not self._fitted:
            return None
        state = None if self._state is None else self._state * ~lesson.starts[:, None]
        actions, self._state = self._network.act(packed, state, True, lesson.masks)
        return actions

    def fit(self) -> float:
        network, settings = self._network.train(), self._settings
        if not self._fitted:
            network.body.calibrate(self._history.sample(_MOST_TO_CALIBRATE).to(self._device))
        self._fitted = True

        def loss_of(where: tuple[np.ndarray, np.ndarray]) -> torch.Tensor:
            batch = self._history.batch(self._windows, *where, self._device)
            frames, split, state = torch.cat([batch.burn_in, batch.frames]), len(batch.burn_in), None
            if settings.camera_dropout:
                frames = network.body.with_dropout(frames, settings.camera_dropout)
            if split:
                with torch.no_grad():
                    state = network(frames[:split])[1] * ~batch.fresh[:, None]
            outputs = network(frames[split:], state)[0]
            return imitation_loss(network.actions, outputs[batch.counted], batch.targets[batch.counted])

        group = {"params": list(network.parameters()), "lr": settings.learning_rate}
        return descend([group], self._history.plan(self._windows, settings.epochs), loss_of, clip=1.0)

"""Training the connectome itself: through time under DAgger, and from rest as a features extractor."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from fly_gym import RNN
from fly_gym.pipeline import Pipeline
from policies.dagger import Lesson
from policies.imitation import DecoderLearner, descend, imitation_loss
from policies.scaling import ScalingLayer
from policies.trainable import PARTS, TrainableConnectome
from policies.windows import Batch, History, Windows

_CALIBRATION_BATCH = 256


@dataclass(frozen=True)
class Plastic:
    train: tuple[str, ...] = PARTS
    learning_rate: float = 3e-3
    """For strengths, leaks and input gains, which are logarithms. Biases get a hundredth of it."""
    epochs: float = 0.5
    """Under DAgger, passes through time over the stored frames, each time that the brain trains."""
    every: int = 3
    """The brain trains after every this many rounds. The decoder trains after all of them."""
    windows: Windows = field(default_factory=lambda: Windows(batch=32))
    frames: int = 3
    """Stacked frames, under stable-baselines3."""


def connectome_of(pipeline: Pipeline, train: tuple[str, ...] = PARTS) -> TrainableConnectome:
    """A trainable twin of a pipeline's RNN."""
    brain = pipeline.brain
    if brain is None or not isinstance(brain.model, RNN):
        raise ValueError("Only the RNN can be trained; the other models stay frozen. Use brain='rnn'.")
    if "lesion" in pipeline.settings:
        raise ValueError("A lesioned brain cannot be trained. Train it whole, and then retrain its decoder.")
    ids = brain.graph.ids
    return TrainableConnectome(brain.graph, ids[brain.inputs], ids[brain.readout], brain.model, train)


class _Centred(torch.nn.Module):
    """Traces less those of a reference fly, which is shown the mean features, and then scaled.

    Traces vary by thousandths, so any change to the brain would shift their means by many deviations. The reference
    shifts with them, and its gradient tells the optimiser that such a shift is no loss.
    """

    reference: torch.Tensor

    def __init__(self, pipeline: Pipeline, train: tuple[str, ...] = PARTS, components: int | None = 128) -> None:
        super().__init__()
        assert pipeline.pathway is not None
        self.brain, self._pathway, self.updates = connectome_of(pipeline, train), pipeline.pathway, pipeline.updates
        self.scaling = ScalingLayer(len(self.brain.readout), components)
        self.size = self.scaling.size
        self.register_buffer("reference", torch.zeros(self._pathway.n_features))

    def currents(self, frames: torch.Tensor) -> torch.Tensor:
        """(steps, batch, features) to (steps, batch + 1, inputs), with the reference last."""
        frames = torch.cat([frames, self.reference.expand(len(frames), 1, -1)], dim=1)
        currents = self._pathway.currents(frames.flatten(0, 1).cpu().numpy())
        return torch.from_numpy(currents).to(frames.device).unflatten(0, frames.shape[:2])

    def scaled(self, traces: torch.Tensor) -> torch.Tensor:
        return self.scaling(traces[..., :-1, :] - traces[-1, -1])


class ConnectomeBody(_Centred):
    """The body of a `Network` that has no state: it runs from rest over its frames."""

    state_size = 0

    @torch.no_grad()
    def calibrate(self, stacks: torch.Tensor) -> None:
        self.reference.copy_(stacks[-1].mean(dim=0))
        runs = [
            self.brain(self.currents(part), None, self.updates)[0][-1] for part in stacks.split(_CALIBRATION_BATCH, 1)
        ]
        self.scaling.calibrate(torch.cat([run[:-1] - run[-1] for run in runs]))

    def forward(self, frames: torch.Tensor, state: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.scaled(self.brain(self.currents(frames), None, self.updates)[0][-1:]), state


class PlasticLearner:
    """The flies play with a frozen copy of the brain, and a decoder learns from its traces as usual.

    Every few rounds the brain and the decoder learn together through time. Then the stored features are played into the
    new brain, so that the decoder's memory holds that brain's traces.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        inner: DecoderLearner,
        settings: Plastic,
        frames: int,
        rounds: int,
        device: torch.device,
    ) -> None:
        self._pipeline, self._inner, self._settings, self._device = pipeline, inner, settings, device
        self._net = _Centred(pipeline, settings.train, inner.architecture.components).to(device)
        self._history, self._round, self._every = History(frames), 0, min(settings.every, rounds)
        stateless = pipeline.pathway is not None and not pipeline.pathway.carries_state
        self._rows = pipeline.pathway.rows if pipeline.pathway else None
        windows = replace(settings.windows, burn_in=0, length=1) if stateless else settings.windows
        # With the reference, a batch fills the kernel's blocks.
        self._windows = replace(windows, batch=max((windows.batch - 1) // (self._rows or 1), 2))

    def attend(self, lesson: Lesson) -> np.ndarray | None:
        self._history.add(self._pipeline.features, lesson)
        return self._inner.attend(lesson)

    def fit(self) -> float:
        self._round += 1
        loss = self._inner.fit()
        if self._round % self._every:
            return loss
        self._train_brain()
        self._pipeline.replace_model(self._net.brain.freeze())
        self._inner.remember_instead(map(self._replayed, self._history.lessons()))
        return self._inner.fit()

    def _replayed(self, lesson: Lesson) -> Lesson:
        self._pipeline.rest(np.flatnonzero(lesson.starts).tolist())
        return lesson._replace(observations=self._pipeline.respond(range(self._pipeline.n_flies), lesson.observations))

    def _train_brain(self) -> None:
        net, decoder, settings, windows = self._net, self._inner.decoder, self._settings, self._windows
        assert decoder is not None
        actor = decoder.actor.to(self._device)
        net.scaling.adopt(decoder.scaling)
        net.reference.copy_(self._history.sample(4096).flatten(0, -2).mean(dim=0))
        net.scaling.mean -= self._reference_traces()

        def loss_of(where: tuple[np.ndarray, np.ndarray]) -> torch.Tensor:
            batch = self._history.batch(windows, *where, self._device)
            scaled = net.scaled(self._traces(batch)).unflatten(1, (windows.batch, -1))
            return imitation_loss(self._inner.actions, actor(scaled[batch.counted]), batch.targets[batch.counted])

        groups: list[dict[str, Any]] = [
            {"params": list(actor.parameters()), "lr": self._inner.settings.learning_rate / 10}
        ]
        for name in settings.train:
            rate = settings.learning_rate / (100 if name == "biases" else 1)
            groups.append({"params": [getattr(net.brain, name)], "lr": rate, "weight_decay": 0, "eps": 1e-10})
        descend(groups, self._history.plan(windows, settings.epochs), loss_of, clip=1.0)
        actor.cpu()

    @torch.no_grad()
    def _reference_traces(self) -> torch.Tensor:
        nobody = self._net.reference.expand(self._windows.burn_in + self._windows.length, 0, -1)
        return self._net.brain(self._net.currents(nobody), None, self._net.updates)[0][-1, -1]

    def _traces(self, batch: Batch) -> torch.Tensor:
        net, brain = self._net, self._net.brain
        currents = net.currents(batch.frames.flatten(1, 2))
        fresh = torch.cat([batch.fresh.repeat_interleave(self._rows or 1), batch.fresh.new_zeros(1)])
        with torch.no_grad():
            state = brain.rest().repeat(len(fresh), 1)
            if len(batch.burn_in):
                state = brain(net.currents(batch.burn_in.flatten(1, 2)), state, net.updates)[1]
                state[fresh] = brain.rest()
            if self._pipeline.settle and fresh.any():
                state[fresh] = brain(currents[:1, fresh], None, self._pipeline.settle)[1]
        return brain(currents, state, net.updates)[0]

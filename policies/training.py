"""One entry point for every trainer and every kind of network."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import Progress

from fly_gym import get_threads
from fly_gym.flock import Flock
from fly_gym.names import choose
from fly_gym.registry import WORLDS, make_flock
from fly_gym.settings import DIRECT, plain, split_settings
from policies.agent import DecoderAgent, Environment, NetworkAgent
from policies.baselines import KINDS, Baseline, units_for
from policies.checkpoint import FILE_NAME, save
from policies.clip import log_clip
from policies.curves import Curves
from policies.dagger import DAgger, check_teacher, run_dagger
from policies.decoder import ALGORITHMS, Architecture, Decoder, torch_threads
from policies.dopamine import Dopamine, check_dopamine, run_dopamine
from policies.imitation import DecoderLearner
from policies.network import Network, NetworkLearner
from policies.plastic import Plastic, PlasticLearner, connectome_of
from policies.reinforcement import Reinforcement, check_algorithm
from policies.seeds import training_seed
from policies.trainable import PARTS

_FEWEST_STEPS_A_FLY = 10
WARM_START = "dagger+ppo"
TRAINERS = dict.fromkeys(["dagger", WARM_START, "dopamine", *ALGORITHMS])
NETWORKS: dict[str, Baseline | Plastic] = {
    "plastic": Plastic(),
    "excitability": Plastic(train=PARTS[1:]),
    **{kind: Baseline(kind) for kind in KINDS},
}
_NETWORK_TRAINERS = ("dagger", "ppo", "maskable-ppo", "a2c")

# Where stable-baselines3's defaults, made for a single environment, do not suit a batch of 32.
_BATCH_DEFAULTS: dict[str, dict[str, Any]] = {
    **{name: {"n_steps": 64, "batch_size": 256} for name in ("ppo", "maskable-ppo")},
    WARM_START: {
        "n_steps": 64,
        "batch_size": 512,
        "learning_rate": 3e-5,
        "target_kl": 0.02,
        "policy_kwargs": {"log_std_init": -2.0},
    },
    "dqn": {"train_freq": 1, "gradient_steps": 4, "batch_size": 128, "target_update_interval": 2000},
    **{name: {"gradient_steps": 4} for name in ("sac", "td3", "ddpg")},
}


@dataclass(frozen=True)
class Training:
    """Settings that every arm of a comparison shares."""

    flies: int = 32
    architecture: Architecture = field(default_factory=Architecture)
    dagger: DAgger = field(default_factory=DAgger)
    warm_start_share: float = 0.75
    """The part of the budget that `"dagger+ppo"` gives to DAgger."""
    algorithms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Constructor keywords by trainer. `"anneal": True` lowers the given `learning_rate` linearly to 0."""
    world: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of the world that hold only in training, such as `eye_dropout`."""


def train(
    env_id: str,
    trainer: str = "dagger",
    steps: int = 100_000,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    training: Training | None = None,
    on_frames: Callable[[int], object] | None = None,
    *,
    network: str | Baseline | Plastic | None = None,
    device: str = "cpu",
    **keywords: Any,
) -> DecoderAgent | NetworkAgent:
    """Train on at most `steps` frames. Other keywords are `fly_gym.Settings`, or else the world's own.

    Only a decoder trains, unless `network` names more. The folder `out` gets the checkpoint and the curves.
    `on_frames(count)` takes the place of the progress bar.
    """
    folder = None if out is None else Path(out)
    if folder is not None:
        if (folder / FILE_NAME).exists():
            raise FileExistsError(f"{folder} already holds a trained agent. Choose another folder, or delete that one.")
        plain(split_settings(keywords)[1])  # what cannot be saved should fail before the training, not after it
    with torch.random.fork_rng(devices=[]):
        training_seed(seed)
        torch.manual_seed(seed)
        job = Job(env_id, trainer, steps, training or Training(), network, device, keywords)
        with Progress(console=Console(stderr=True), transient=True, disable=on_frames is not None) as bar:
            task = bar.add_task(trainer, total=steps)
            curves = Curves(folder, on_frames or (lambda frames: bar.advance(task, frames)))
            try:
                agent = job.run(training_seed(seed), curves)
            finally:
                curves.logger.close()
    if folder is not None:
        save(agent, folder)
        if env_id in WORLDS:
            log_clip(agent, folder, curves.frames)
    return agent


class Job:
    """A training run, ready to start. Making one refuses any pairing that makes no sense."""

    def __init__(
        self,
        env_id: str,
        trainer: str,
        steps: int,
        training: Training,
        network: str | Baseline | Plastic | None,
        device: str,
        keywords: dict[str, Any],
    ) -> None:
        choose("trainer", trainer, TRAINERS)
        if steps < _FEWEST_STEPS_A_FLY * training.flies:
            raise ValueError(
                f"{training.flies} flies need at least {_FEWEST_STEPS_A_FLY * training.flies} steps, not {steps}."
            )
        self._env_id, self._trainer, self._steps, self._training = env_id, trainer, steps, training
        self._device = _checked_device(device)
        self._settings = choose("network", network, NETWORKS) if isinstance(network, str) else network
        self._keywords = keywords
        self._network: Network | None = None
        self._brain: Environment | None = None
        self._brain_parameters = 0
        if self._settings is not None and trainer not in _NETWORK_TRAINERS:
            name = self._settings.kind if isinstance(self._settings, Baseline) else "A trainable connectome"
            raise ValueError(f"{name} cannot be trained by {trainer}. Use one of: {', '.join(_NETWORK_TRAINERS)}.")
        if isinstance(self._settings, Baseline):
            self._prepare_baseline(self._settings)
        elif isinstance(self._settings, Plastic):
            self._prepare_plastic(self._settings)
        else:
            self._open_flock()
        flock = self._flock
        if self._network is None and flock.observation_space.shape is None:
            raise ValueError(
                "A decoder reads one array, and these senses are several. Choose a brain, or brain='direct'."
            )
        check_algorithm(trainer, flock)
        if trainer in ("dagger", WARM_START):
            check_teacher(flock)
        if trainer == "dopamine":
            check_dopamine(flock)

    def _open_flock(self, **changes: Any) -> None:
        self._keywords = self._keywords | changes
        self._flock = make_flock(self._env_id, self._training.flies, **self._keywords | dict(self._training.world))

    def _prepare_baseline(self, settings: Baseline) -> None:
        self._open_flock(brain=DIRECT if settings.kind == "gru" else None)
        if (pathway := self._flock.pipeline.pathway) is not None and settings.units is None:
            twin = make_flock(self._env_id, 1, **self._keywords | {"brain": "rnn"}).pipeline
            inputs = min(self._training.architecture.components or pathway.n_features, pathway.n_features)
            settings = replace(settings, units=units_for(connectome_of(twin).n_parameters, inputs))
        self._network = Network(self._flock, settings, self._training.architecture, self._trainer != "dagger")

    def _prepare_plastic(self, settings: Plastic) -> None:
        """Under DAgger the brain stays in the environment. Otherwise it moves into the policy."""
        keywords = self._keywords | {"brain": self._keywords.get("brain") or "rnn"}
        twin = make_flock(self._env_id, 1, **keywords).pipeline
        self._brain_parameters = connectome_of(twin, settings.train).n_parameters
        self._open_flock(brain=keywords["brain"] if self._trainer == "dagger" else DIRECT)
        if self._trainer != "dagger":
            self._brain = Environment.of(self._env_id, keywords, twin)
            self._network = Network(self._flock, settings, self._training.architecture, True, twin)

    def run(self, first_seed: int, curves: Curves) -> DecoderAgent | NetworkAgent:
        flock, network = self._flock, self._network
        try:
            with torch_threads(get_threads() if isinstance(self._settings, Baseline) else 1):
                if network is None:
                    decoder = self._decoder(flock, first_seed, curves)
                elif self._trainer == "dagger":
                    learner = NetworkLearner(network, self._memory_frames, self._device)
                    run_dagger(flock, self._steps, self._training.dagger, learner, first_seed, curves)
                else:
                    self._reinforcement(self._steps, first_seed, curves).network(network)
        finally:
            flock.close()
        keywords, pipeline = self._keywords, flock.pipeline
        if network is not None:
            return NetworkAgent(Environment.of(self._env_id, keywords, pipeline), network.cpu(), self._brain)
        if self._settings is not None and pipeline.brain is not None:
            keywords = keywords | {"brain": pipeline.brain.model}
            pipeline = make_flock(self._env_id, 1, **keywords).pipeline
        return DecoderAgent(Environment.of(self._env_id, keywords, pipeline), decoder, self._brain_parameters)

    @property
    def _memory_frames(self) -> int:
        return min(self._steps, self._training.dagger.memory_frames)

    def _reinforcement(self, steps: int, first_seed: int, curves: Curves) -> Reinforcement:
        options = _BATCH_DEFAULTS.get(self._trainer, {}) | dict(self._training.algorithms.get(self._trainer, {}))
        algorithm = "ppo" if self._trainer == WARM_START else self._trainer
        return Reinforcement(self._flock, steps, algorithm, options, first_seed, curves, self._device)

    def _decoder(self, flock: Flock, first_seed: int, curves: Curves) -> Decoder:
        steps, training = self._steps, self._training
        if self._trainer == "dopamine":
            return run_dopamine(flock, steps, Dopamine(**training.algorithms.get("dopamine", {})), first_seed, curves)
        if self._trainer in ALGORITHMS:
            return self._reinforcement(steps, first_seed, curves).decoder(training.architecture)
        taught = steps if self._trainer == "dagger" else round(steps * training.warm_start_share)
        inner = DecoderLearner(flock, training.dagger, training.architecture, self._memory_frames, self._device)
        learner: Any = inner
        if isinstance(self._settings, Plastic):
            rounds = min(training.dagger.rounds, steps // len(flock))
            learner = PlasticLearner(flock.pipeline, inner, self._settings, self._memory_frames, rounds, self._device)
        run_dagger(flock, taught, training.dagger, learner, first_seed, curves)
        assert inner.decoder is not None
        if self._trainer == "dagger":
            return inner.decoder
        return self._reinforcement(steps - taught, first_seed, curves).decoder(training.architecture, inner.decoder)


def _checked_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    choose("device", kind, dict.fromkeys(("cpu", "cuda")))
    if kind == "cuda" and not ((index or "0").isdecimal() and int(index or 0) < torch.cuda.device_count()):
        raise ValueError(f"torch finds no device {name!r}. Install a CUDA build of torch, or use the CPU.")
    return torch.device(name)

"""One entry point for every trainer."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import Progress

from fly_gym.flock import Flock
from fly_gym.names import choose
from fly_gym.registry import make_flock
from fly_gym.settings import plain, split_settings
from policies.agent import DecoderAgent, Environment
from policies.checkpoint import FILE_NAME, save
from policies.curves import Curves
from policies.dagger import DAgger, run_dagger
from policies.decoder import ALGORITHMS, Architecture, Decoder, torch_threads
from policies.reinforcement import check_actions, run_algorithm
from policies.seeds import training_seed

_FEWEST_STEPS_A_FLY = 10
WARM_START = "dagger+ppo"
TRAINERS = dict.fromkeys(["dagger", WARM_START, *ALGORITHMS])

# Where stable-baselines3's defaults, made for a single environment, do not suit a batch of 32.
_BATCH_DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 64, "batch_size": 256},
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


def train(
    env_id: str,
    trainer: str = "dagger",
    steps: int = 100_000,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    training: Training | None = None,
    on_frames: Callable[[int], object] | None = None,
    **keywords: Any,
) -> DecoderAgent:
    """Train a decoder on at most `steps` frames. Other keywords are `fly_gym.Settings`, or else the world's own.

    The folder `out` gets the checkpoint and the curves. `on_frames(count)` takes the place of the progress bar.
    """
    choose("trainer", trainer, TRAINERS)
    training = training or Training()
    if steps < _FEWEST_STEPS_A_FLY * training.flies:
        raise ValueError(
            f"{training.flies} flies need at least {_FEWEST_STEPS_A_FLY * training.flies} steps, not {steps}."
        )
    folder = None if out is None else Path(out)
    if folder is not None:
        if (folder / FILE_NAME).exists():
            raise FileExistsError(f"{folder} already holds a trained agent. Choose another folder, or delete that one.")
        plain(split_settings(keywords)[1])  # what cannot be saved should fail before the training, not after it
    first_seed = training_seed(seed)
    flock = make_flock(env_id, training.flies, **keywords)
    check_actions(trainer, flock.action_space)
    if flock.observation_space.shape is None:
        raise ValueError("A decoder reads one array, and these senses are several. Choose a brain, or brain='direct'.")
    with Progress(console=Console(stderr=True), transient=True, disable=on_frames is not None) as bar, torch_threads(1):
        task = bar.add_task(trainer, total=steps)
        curves = Curves(folder, on_frames or (lambda frames: bar.advance(task, frames)))
        torch.manual_seed(seed)
        try:
            decoder = _run(trainer, flock, steps, training, first_seed, curves)
        finally:
            curves.logger.close()
            flock.close()
    agent = DecoderAgent(Environment.of(env_id, keywords, flock.pipeline), decoder)
    if folder is not None:
        save(agent, folder)
    return agent


def _run(trainer: str, flock: Flock, steps: int, training: Training, first_seed: int, curves: Curves) -> Decoder:
    options = _BATCH_DEFAULTS.get(trainer, {}) | dict(training.algorithms.get(trainer, {}))
    if trainer in ALGORITHMS:
        return run_algorithm(flock, steps, trainer, options, training.architecture, first_seed, curves)
    taught = steps if trainer == "dagger" else round(steps * training.warm_start_share)
    decoder = run_dagger(flock, taught, training.dagger, training.architecture, first_seed, curves)
    if trainer == "dagger":
        return decoder
    return run_algorithm(flock, steps - taught, "ppo", options, training.architecture, first_seed, curves, decoder)

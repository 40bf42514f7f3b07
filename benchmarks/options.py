"""The comparison command's options, and the experiments that they describe."""

import dataclasses
import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.experiment import Experiment
from benchmarks.scores import score_return
from benchmarks.task import Task
from benchmarks.tasks import TASKS, find_task
from fly_gym.names import choose
from fly_gym.registry import make_flock
from policies.training import TRAINERS

_BRAIN_OPTIONS = ("connectome", "min_synapses", "brain", "encoder", "inputs", "readout", "circuit", "updates")


@dataclass(frozen=True)
class Options:
    """Train each arm on a task, and print a table that compares them. Run it again to resume."""

    task: str = "pong"
    """pong, drone, nav, scrabble; drone-dodge, drone-both, drone-roam; reflex, winner, cartpole, lunarlander; any
    Gymnasium id, as in module:Env-v0; or module:NAME for a benchmarks.Task of your own."""
    connectome: str = "synthetic"
    """synthetic, flywire, flywire-princeton, malecns, or a folder."""
    min_synapses: int | None = None
    """Drop the edges that have fewer."""
    env_kwargs: str | None = None
    """The environment's own keywords, as JSON."""
    brain: str | None = None
    """lif, rnn or mushroom_body, or JSON such as '{"name": "lif", "gain": 0.01}'."""
    encoder: str | None = None
    """An encoder's name, or JSON as for --brain."""
    inputs: tuple[str, ...] | None = None
    """Input cells, by pattern or id, as in 'LC4|LPLC2 & side=left'."""
    readout: tuple[str, ...] | None = None
    """Readout cells, as in 'DNg02*' DNa02."""
    circuit: tuple[str, ...] | None = None
    """The cells to simulate; '*' is all of them."""
    updates: int | None = None
    """Brain updates in each step."""
    arms: tuple[str, ...] | None = None
    """Any of: frozen; shuffled, shuffled-global, shuffled-interior, shuffled-within, smallworld, erdos-renyi; plastic,
    plastic-shuffled, plastic-smallworld, excitability; direct, gru, cnn, mobilenet, efficientnet; no-vision; or
    module:NAME for a benchmarks.Arm of your own. The default is frozen shuffled direct. The random, constant and
    teacher rows are always there."""
    seeds: int = 1
    """How many training seeds each arm gets. A verdict needs at least 6."""
    trainer: str | None = None
    """dagger, dagger+ppo, ppo, maskable-ppo, a2c, dqn, sac, td3, ddpg or dopamine. The default is the task's."""
    steps: int | None = None
    """The training budget, in frames. The default depends on the task and the trainer."""
    episodes: int | None = None
    """Held-out episodes for each run."""
    ablated_episodes: int | None = None
    """How many of those are played again under each ablation, and by the untrained network."""
    out: Path | None = None
    """The default is a folder under runs/ named after the settings."""
    compare: tuple[str, ...] = ()
    """Further comparisons to test, as in frozen,gru. Each one raises the seeds that a verdict needs."""
    metric: str | None = None
    """The primary metric. For a Gymnasium id: return (the default), success, or a key of the last info."""
    margin: float | None = None
    """The difference in it below which two arms count as equivalent."""
    vary_gain: tuple[float, ...] = ()
    """Repeat the comparison with the brain's gain at each of these."""
    vary_encoder_seed: tuple[int, ...] = ()
    """Likewise for the encoder's seed."""
    vary_min_synapses: tuple[int, ...] = ()
    """Likewise for the synapse threshold."""
    workers: int | None = None
    """Runs at a time on this machine. The default is one for each core, up to 4."""
    scheduler: str | None = None
    """The address of a dask scheduler, to run on its workers instead."""
    device: str = "cpu"
    """cpu or cuda, for everything that torch trains."""
    eye_dropout: float | None = None
    """In nav's training, the chance that each eye is covered for an episode."""
    pretrained: bool = False
    """Start mobilenet and efficientnet from ImageNet weights."""
    camera_dropout: float = 0.0
    """For the CNNs, the chance that a half of the picture is black for a training window."""
    records: str | None = None
    """For winner: selfplay (the default), scrabblr to download its games, or a folder or archive of GCG files."""


def plan(options: Options) -> Experiment:
    for name in ("seeds", "steps", "episodes", "ablated_episodes", "workers"):
        if (count := getattr(options, name)) is not None and count < 1:
            raise ValueError(f"--{name.replace('_', '-')} must be at least 1, not {count}.")
    if options.margin is not None and not options.margin > 0:
        raise ValueError(f"--margin must be above 0, not {options.margin}.")
    settings: dict[str, Any] = {name: value for name in _BRAIN_OPTIONS if (value := getattr(options, name)) is not None}
    for name in ("brain", "encoder"):
        if settings.get(name, "").lstrip().startswith("{"):
            settings[name] = _json(name, settings[name])
    if settings.get("brain") == "direct":
        raise ValueError("direct is an arm here, not a brain. Use --arms direct.")
    task = _adjusted(find_task(options.task), options)
    trainer = options.trainer or task.trainer
    choose("trainer", trainer, TRAINERS)
    steps = options.steps or task.steps.get(trainer, task.steps["*"])
    baseline = {name: value for name in ("pretrained", "camera_dropout") if (value := getattr(options, name))}
    episodes = options.episodes or task.episodes
    ablated = None if options.ablated_episodes == task.ablated_episodes else options.ablated_episodes
    return Experiment(options.task, task, trainer, steps, episodes, settings, options.device, baseline, ablated)


def _json(option: str, text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
        raise ValueError("it is not an object")
    except ValueError as error:
        raise ValueError(f"--{option} is not valid JSON ({error}). Put names in double quotes.") from None


def _adjusted(task: Task, options: Options) -> Task:
    changes: dict[str, Any] = {"world": {**task.world, **_json("env-kwargs", options.env_kwargs or "{}")}}
    if options.records is not None:
        if "records" not in task.world:
            raise ValueError("--records is for --task winner.")
        changes["world"]["records"] = options.records
    if options.eye_dropout is not None:
        if "eye_dropout" not in task.training.world:
            raise ValueError("--eye-dropout is for --task nav.")
        changes["training"] = dataclasses.replace(task.training, world={"eye_dropout": options.eye_dropout})
    foreign = options.task not in TASKS and task.env_id == options.task
    if task.env_id is not None:
        try:
            flock = make_flock(task.env_id, 1, **changes["world"] | {"brain": None})
        except TypeError as error:
            raise ValueError(f"{task.env_id} does not take those --env-kwargs: {error}") from None
        if foreign and flock.has("teacher_action"):
            changes["trainer"] = "dagger"
    metric = "reward" if options.metric == "return" else options.metric
    if metric and metric != task.primary:
        if not foreign:
            choose("metric", metric, task.columns)
        elif metric != "success" and isinstance(task.score, functools.partial):
            changes["score"] = functools.partial(score_return, **task.score.keywords, key=metric)
        changes |= {"columns": {metric: task.columns.get(metric, metric), **task.columns}, "margin": None}
    if options.margin:
        changes["margin"] = options.margin
    return dataclasses.replace(task, **changes)


def with_gain(experiment: Experiment, gain: float) -> Experiment:
    brain = experiment.describe()["brain"]
    if "gain" not in brain:
        raise ValueError(f"The brain {brain['name']} has no gain to vary.")
    return _with(experiment, brain=brain | {"gain": gain})


def variations(experiment: Experiment, options: Options) -> dict[str, Experiment]:
    """One setting at a time is changed, alike for all arms."""
    varied = {f"gain={gain:g}": with_gain(experiment, gain) for gain in options.vary_gain}
    for seed in options.vary_encoder_seed:
        if "encoder" not in (description := experiment.describe()):
            raise ValueError(f"{experiment.task_name} has no encoder to vary.")
        varied[f"encoder-seed={seed}"] = _with(experiment, encoder=description["encoder"] | {"seed": seed})
    return varied | {
        f"min-synapses={count}": _with(experiment, min_synapses=count) for count in options.vary_min_synapses
    }


def _with(experiment: Experiment, **settings: Any) -> Experiment:
    return dataclasses.replace(experiment, settings={**experiment.settings, **settings})

"""One run: an arm and a seed, from the gate to its metrics."""

import csv
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import policies
from benchmarks.arms import find_arm
from benchmarks.experiment import Experiment
from benchmarks.floors import best_constant
from benchmarks.results import machine
from benchmarks.statistics import mean
from benchmarks.task import Task
from fly_gym.brains import Brain
from fly_gym.connectome import surviving_share
from fly_gym.digest import digest
from policies.agent import Agent, DecoderAgent, Environment, NetworkAgent, RandomAgent, TeacherAgent
from policies.evaluation import ABLATIONS

_TRAINING_SHARE = 0.6  # of a run's progress
# The teacher and the best constant do not depend on the seed.
_seedless: dict[str, tuple[Agent, dict[str, float]]] = {}


def score(
    task: Task,
    agent: Agent,
    seeds: Sequence[int],
    ablation: str | None = None,
    on_episode: Callable[[], object] = lambda: None,
    **world: Any,
) -> dict[str, float]:
    cheaper = {} if isinstance(agent, DecoderAgent | NetworkAgent) else task.blind
    episodes = [
        episode
        for condition in task.conditions
        for episode in policies.evaluate(agent, seeds, ablation, on_episode, **{**condition, **world, **cheaper})
    ]
    return task.score(episodes) | mean("reward", [episode.reward for episode in episodes])


class Trial:
    def __init__(
        self, experiment: Experiment, arm: str, seed: int, folder: Path, report: Callable[[float], object]
    ) -> None:
        """`report` is told the share of the work that is done."""
        self._experiment, self._task, self._name, self._arm = experiment, experiment.task, arm, find_arm(arm)
        self._seed, self._folder, self._report, self._done = seed, folder, report, 0.0
        self._seeds = policies.held_out_seeds(experiment.episodes)

    def run(self) -> dict[str, Any]:
        experiment, task = self._experiment, self._task
        result: dict[str, Any] = {"metrics": {}, "gate_failures": [], "curve": []}
        if task.env_id is not None and not self._arm.trains:
            result["metrics"] = self._reference()
        elif task.env_id is not None:
            result = self._trained(task.env_id)
        if task.measure and self._arm.trains:
            result["metrics"] |= task.measure(experiment, self._name, self._seed)
        result["metrics"] = {name: value for name, value in result["metrics"].items() if math.isfinite(value)}
        return result | {"machine": machine() | {"device": experiment.device}}

    def _advance(self, share: float) -> None:
        self._done += share
        self._report(self._done)

    def _trained(self, env_id: str) -> dict[str, Any]:
        experiment, task, name, seed = self._experiment, self._task, self._name, self._seed
        metrics: dict[str, float] = {}
        failures: list[str] = []
        if self._arm.kind == "brain":
            gate = experiment.gate(name, seed)
            failures = gate.failures
            metrics |= gate.metrics | {"gate_passed": float(not failures)} | self._wiring_metrics()
        started = time.perf_counter()
        agent = policies.train(
            env_id,
            experiment.trainer,
            experiment.steps,
            seed,
            self._folder,
            task.training,
            lambda frames: self._advance(_TRAINING_SHARE * frames / experiment.steps),
            network=experiment.network(name),
            device=experiment.device,
            **experiment.keywords(name, seed),
        )
        metrics |= {"train_seconds": time.perf_counter() - started, "parameters": agent.n_parameters}
        metrics |= self._scores(agent)
        few = self._seeds[: experiment.ablated_episodes or task.ablated_episodes]
        metrics[f"{task.primary}_untrained"] = score(task, agent.untrained(seed), few)[task.primary]
        if self._arm.kind == "brain" and isinstance(agent, DecoderAgent):
            for ablation in ABLATIONS:
                ablated = score(task, agent, few, ablation)
                metrics |= {f"{metric}_{ablation}": ablated[metric] for metric in ("success", task.primary)}
            metrics |= _change_of(agent)
        curve = _curve(self._folder)
        if len(curve) > 1:
            frames, returns = np.array(curve).T
            metrics["curve_area"] = float(np.trapezoid(returns, frames) / max(np.ptp(frames), 1))
        return {"metrics": metrics, "gate_failures": failures, "curve": curve}

    def _scores(self, agent: Agent) -> dict[str, float]:
        task = self._task
        # A variant is skipped if it could change nothing for this arm.
        fixed = self._arm.settings if self._arm.trains else task.blind
        variants = task.variants if not any(set(one.world) & set(fixed) for one in task.variants.values()) else {}
        each = (
            (1 - _TRAINING_SHARE)
            / len(self._seeds)
            / len(task.conditions)
            / (1 + sum(one.share for one in variants.values()))
        )
        metrics = score(task, agent, self._seeds, None, lambda: self._advance(each))
        for label, variant in variants.items():
            seeds = self._seeds[: math.ceil(variant.share * len(self._seeds))]
            scores = score(task, agent, seeds, None, lambda: self._advance(each), **variant.world)
            metrics |= {f"{label}/{metric}": value for metric, value in scores.items()}
        return metrics

    def _wiring_metrics(self) -> dict[str, float]:
        flock = self._experiment.flock(self._name, self._seed, 1)
        real, wired = flock.pipeline.graph, flock.pipeline.brain
        assert real is not None and wired is not None
        surviving = surviving_share(real.subcircuit(wired.graph.ids), wired.graph)
        return {"edges_surviving": surviving, "shortcut_share": _shortcut_share(wired)}

    def _reference(self) -> dict[str, float]:
        experiment, task, name = self._experiment, self._task, self._name
        flock = experiment.flock(name, self._seed, 1)
        environment = Environment.of(str(task.env_id), experiment.keywords(name, self._seed), flock.pipeline)

        def merit(agent: Agent, episodes: int) -> tuple[float, float]:
            metrics = score(task, agent, policies.held_out_seeds(min(episodes, experiment.episodes), "development"))
            return metrics[task.primary], metrics["reward"]

        key = digest(repr(experiment), name, self._seed * (self._arm.kind == "random"))
        if key not in _seedless:
            if self._arm.kind == "constant":
                agent = best_constant(environment, flock.action_space, merit)
            else:
                agent = (
                    TeacherAgent(environment) if self._arm.kind == "teacher" else RandomAgent(environment, self._seed)
                )
            _seedless[key] = agent, self._scores(agent)
        policies.save(_seedless[key][0], self._folder)
        return dict(_seedless[key][1])


def _curve(folder: Path) -> list[tuple[float, float]]:
    """Frames, and the mean return of recent training episodes."""
    with (folder / "progress.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row.get("rollout/ep_rew_mean")]
    return [(float(row["time/total_timesteps"]), round(float(row["rollout/ep_rew_mean"]), 4)) for row in rows]


def _change_of(agent: DecoderAgent) -> dict[str, float]:
    """How far a trained brain's synapses moved, and whether they kept their signs."""
    if agent.trained_brain is None:
        return {}
    brain = agent.environment.make_flock(1).pipeline.brain
    assert brain is not None
    before, after = (model.weights(brain.graph).data for model in (agent.trained_brain.base, agent.trained_brain))
    return {
        "signs_intact": float((np.sign(before) == np.sign(after)).mean()),
        "strength_change": float(np.abs(after / before - 1).mean()),
    }


def _shortcut_share(brain: Brain) -> float:
    """The share of the readout's synapses that come straight from input cells."""
    onto_readout = brain.graph.matrix()[:, brain.readout]
    return float(onto_readout[brain.inputs].sum() / max(onto_readout.sum(), 1))

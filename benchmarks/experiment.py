"""One run: a task, an arm and a seed, from the gate to its metrics."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

import policies
from benchmarks.arms import ARMS
from benchmarks.gate import Gate, causal_gate
from benchmarks.tasks import TASKS, Task
from fly_gym import load_connectome
from fly_gym.brains import Brain
from fly_gym.connectome import surviving_share
from fly_gym.flock import Flock
from fly_gym.registry import make_flock
from fly_gym.settings import plain
from policies.agent import Agent, ConstantAgent, Environment, RandomAgent, TeacherAgent
from policies.evaluation import ABLATIONS

_EPISODES_TO_CHOOSE_CONSTANT = 60
_MOST_ABLATED_EPISODES = 100


@dataclass(frozen=True)
class Experiment:
    """What all the arms and seeds of a comparison share."""

    task_name: str
    trainer: str
    steps: int
    episodes: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    """`fly_gym.Settings` that differ from the world's defaults."""

    @property
    def task(self) -> Task:
        return TASKS[self.task_name]

    def keywords(self, arm: str, seed: int) -> dict[str, Any]:
        return {**self.task.world, **self.settings, **ARMS[arm].keywords(seed)}

    def flock(self, arm: str, seed: int, flies: int) -> Flock:
        return make_flock(self.task.env_id, flies, **self.keywords(arm, seed))

    def gate(self, arm: str, seed: int) -> Gate:
        return causal_gate(self.flock(arm, seed, 4))

    def describe(self) -> dict[str, Any]:
        """Everything that results depend on. Two runs belong in one table only if this is the same for both."""
        pipeline = self.flock("frozen", 0, 1).pipeline
        settings = {name: pipeline.settings[name] for name in ("brain", "updates", "inputs", "readout", "circuit")}
        return plain(
            {
                "task": self.task_name,
                "world": dict(self.task.world),
                "trainer": self.trainer,
                "steps": self.steps,
                "episodes": self.episodes,
                "training": dataclasses.asdict(self.task.training),
                **settings,
                "encoder": pipeline.settings["encoder"],
                **{f"{part} hash": value for part, value in pipeline.fingerprint.items()},
            }
        )

    def describe_connectome(self) -> dict[str, Any]:
        """What a reader of the results must know about the graph."""
        graph = load_connectome(self.settings.get("connectome", "synthetic"))
        left, right = (graph.labels["side"].matching(side) for side in ("left", "right"))
        crossing = left[graph.pre] & right[graph.post] | right[graph.pre] & left[graph.post]
        return {
            "name": graph.name,
            "synthetic": graph.synthetic,
            "neurons": graph.n_neurons,
            "edges": graph.n_edges,
            "crossing_share": float(crossing.mean()) if left.any() and right.any() else None,
        }

    def run(
        self, arm: str, seed: int, folder: Path, show: Callable[[str, int], Callable[..., object]]
    ) -> dict[str, Any]:
        """Train, evaluate and ablate. `show(stage, total)` starts a progress bar, and returns what advances it."""
        kind = ARMS[arm].kind
        metrics: dict[str, float] = {}
        failures: list[str] = []
        if kind == "brain":
            gate = self.gate(arm, seed)
            failures = gate.failures
            metrics |= gate.metrics | {"gate_passed": float(not failures)} | self._wiring_metrics(arm, seed)
        if kind in ("brain", "direct"):
            started = time.perf_counter()
            arguments = (self.task.env_id, self.trainer, self.steps, seed, folder, self.task.training)
            trained = policies.train(*arguments, show("training", self.steps), **self.keywords(arm, seed))
            metrics |= {"train_seconds": time.perf_counter() - started, "parameters": trained.decoder.n_parameters}
            agent: Agent = trained
        else:
            agent = self._reference(arm, seed)
            policies.save(agent, folder)

        seeds = policies.held_out_seeds(self.episodes)
        episodes = policies.evaluate(agent, seeds, on_episode=show("evaluating", len(seeds)))
        metrics |= self.task.score(episodes) | {"reward": float(np.mean([episode.reward for episode in episodes]))}
        seeds = seeds[:_MOST_ABLATED_EPISODES]
        for ablation in ABLATIONS if kind == "brain" else ():
            episodes = policies.evaluate(agent, seeds, ablation, show(ablation, len(seeds)))
            metrics[f"success_{ablation}"] = self.task.score(episodes)["success"]
        return {"metrics": metrics, "gate_failures": failures}

    def _wiring_metrics(self, arm: str, seed: int) -> dict[str, float]:
        real, wired = (self.flock(*which, 1).pipeline.brain for which in (("frozen", 0), (arm, seed)))
        assert real is not None and wired is not None
        return {"edges_surviving": surviving_share(real.graph, wired.graph), "shortcut_share": _shortcut_share(wired)}

    def _reference(self, arm: str, seed: int) -> Agent:
        flock = self.flock(arm, seed, 1)
        environment = Environment.of(self.task.env_id, self.keywords(arm, seed), flock.pipeline)
        if arm == "teacher":
            return TeacherAgent(environment)
        if arm == "random":
            return RandomAgent(environment, seed)

        def merit(agent: Agent) -> tuple[float, float]:
            episodes = policies.evaluate(agent, policies.held_out_seeds(_EPISODES_TO_CHOOSE_CONSTANT, "development"))
            return self.task.score(episodes)["success"], sum(episode.reward for episode in episodes)

        return max((ConstantAgent(environment, action) for action in _single_actions(flock.action_space)), key=merit)


def _single_actions(space: Any) -> list[Any]:
    """Every discrete action; for a Box, its middle, and half and full deflection either way on each axis."""
    if isinstance(space, Discrete):
        return list(range(space.start, space.start + space.n))
    assert isinstance(space, Box)
    middle, reach = (space.high + space.low) / 2, np.diag((space.high - space.low) / 2)
    return [middle, *(middle + size * axis for axis, size in itertools.product(reach, (-1, -0.5, 0.5, 1)))]


def _shortcut_share(brain: Brain) -> float:
    """The share of the readout's synapses that come straight from input cells."""
    onto_readout = brain.graph.matrix()[:, brain.readout]
    return float(onto_readout[brain.inputs].sum() / max(onto_readout.sum(), 1))

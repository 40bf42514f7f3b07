"""One run: a task, an arm and a seed, from the gate to its metrics."""

import dataclasses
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
from policies.agent import Agent, ConstantAgent, DecoderAgent, Environment, RandomAgent, TeacherAgent
from policies.evaluation import ABLATIONS

Show = Callable[[str, int], Callable[..., object]]
"""`show(stage, total)` starts a progress bar, and returns what advances it."""

_MIXTURES, _HEAT_EPISODES, _FINALISTS, _FINAL_EPISODES = 32, 8, 4, 40  # the search for the best constant action


@dataclass(frozen=True)
class Experiment:
    """What all the arms and seeds of a comparison share."""

    task_name: str
    trainer: str
    steps: int
    episodes: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    """`fly_gym.Settings` that differ from the world's defaults."""
    _chosen: dict[str, Agent] = field(default_factory=dict, init=False)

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
        settings = {
            name: pipeline.settings[name] for name in ("brain", "updates", "settle", "inputs", "readout", "circuit")
        }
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
        pre, post = graph.pre, graph.post
        crossing = left[pre] & right[post] | right[pre] & left[post]
        return {
            "name": graph.name,
            "synthetic": graph.synthetic,
            "neurons": graph.n_neurons,
            "edges": graph.n_edges,
            "crossing_share": float(crossing.mean()) if left.any() and right.any() else None,
        }

    def run(self, arm: str, seed: int, folder: Path, show: Show) -> dict[str, Any]:
        """Train, evaluate and ablate."""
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
            agent = self._reference(arm, seed, show)
            policies.save(agent, folder)

        seeds = policies.held_out_seeds(self.episodes)
        metrics |= self._score(agent, seeds, show)
        for ablation in ABLATIONS if kind == "brain" else ():
            ablated = self._score(agent, seeds[: self.task.ablated_episodes], show, ablation)
            metrics[f"success_{ablation}"] = ablated["success"]
        return {"metrics": metrics, "gate_failures": failures}

    def _score(self, agent: Agent, seeds: range, show: Show, ablation: str | None = None) -> dict[str, float]:
        advance = show(ablation or "evaluating", len(seeds) * len(self.task.conditions))
        cheaper = {} if isinstance(agent, DecoderAgent) else self.task.blind
        episodes = [
            episode
            for condition in self.task.conditions
            for episode in policies.evaluate(agent, seeds, ablation, advance, **condition, **cheaper)
        ]
        return self.task.score(episodes) | {"reward": float(np.mean([episode.reward for episode in episodes]))}

    def _wiring_metrics(self, arm: str, seed: int) -> dict[str, float]:
        real, wired = (self.flock(*which, 1).pipeline.brain for which in (("frozen", 0), (arm, seed)))
        assert real is not None and wired is not None
        return {"edges_surviving": surviving_share(real.graph, wired.graph), "shortcut_share": _shortcut_share(wired)}

    def _reference(self, arm: str, seed: int, show: Show) -> Agent:
        flock = self.flock(arm, seed, 1)
        environment = Environment.of(self.task.env_id, self.keywords(arm, seed), flock.pipeline)
        if arm == "teacher":
            return TeacherAgent(environment)
        if arm == "random":
            return RandomAgent(environment, seed)

        if "constant" not in self._chosen:
            self._chosen["constant"] = self._best_constant(environment, _single_actions(flock.action_space), show)
        return self._chosen["constant"]

    def _best_constant(self, environment: Environment, actions: list[Any], show: Show) -> Agent:
        """Every candidate plays a few development episodes, and the best of them play more."""

        def merit(agent: Agent, episodes: int) -> tuple[float, float]:
            metrics = self._score(agent, policies.held_out_seeds(min(episodes, self.episodes), "development"), show)
            return metrics["success"], metrics["reward"]

        agents = [ConstantAgent(environment, action) for action in actions]
        if len(agents) > _FINALISTS:
            agents = sorted(agents, key=lambda agent: merit(agent, _HEAT_EPISODES))[-_FINALISTS:]
        return max(agents, key=lambda agent: merit(agent, _FINAL_EPISODES))


def _single_actions(space: Any) -> list[Any]:
    """Every discrete action. For a Box: its middle, half and full deflection on each axis, and some mixtures."""
    if isinstance(space, Discrete):
        return list(range(space.start, space.start + space.n))
    assert isinstance(space, Box)
    axes = np.eye(len(space.low))
    mixtures = np.random.default_rng(0).uniform(-1, 1, (_MIXTURES, len(axes))) ** 3  # mostly gentle
    deflections = np.vstack([0 * axes[0], *(size * axes for size in (-1, -0.5, 0.5, 1)), mixtures])
    return list((space.high + space.low + deflections * (space.high - space.low)) / 2)


def _shortcut_share(brain: Brain) -> float:
    """The share of the readout's synapses that come straight from input cells."""
    onto_readout = brain.graph.matrix()[:, brain.readout]
    return float(onto_readout[brain.inputs].sum() / max(onto_readout.sum(), 1))

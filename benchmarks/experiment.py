"""What all the arms and seeds of a comparison share. It is plain data, so that it can go to another machine."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.arms import REFERENCES, Arm, find_arm
from benchmarks.gate import Gate, causal_gate
from benchmarks.records import load_games
from benchmarks.task import Task
from fly_gym import Connectome, load_connectome
from fly_gym.brains import MODELS
from fly_gym.digest import digest
from fly_gym.flock import Flock
from fly_gym.registry import make_flock
from fly_gym.settings import build_model, describe, plain
from policies import Baseline, Plastic
from policies.training import NETWORKS, Job

_SHARED = ("brain", "updates", "settle", "inputs", "readout", "circuit", "encoder")


@dataclass(frozen=True)
class Experiment:
    task_name: str
    task: Task
    trainer: str
    steps: int
    episodes: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    """`fly_gym.Settings` that differ from the task's."""
    device: str = "cpu"
    baseline: Mapping[str, Any] = field(default_factory=dict)
    """Changes to the CNNs, such as `pretrained`."""
    ablated_episodes: int | None = None
    """If it is not the task's."""

    @property
    def graph(self) -> Connectome:
        return load_connectome(self.settings.get("connectome", "synthetic"), self.settings.get("min_synapses"))

    def keywords(self, arm: str, seed: int) -> dict[str, Any]:
        shared = {**self.task.world, **self.task.settings, **self.settings}
        own = find_arm(arm).keywords(seed)
        if own.get("brain") == "rnn" and "brain" in self.settings:  # the user's own, which training checks is an RNN
            del own["brain"]
        return shared | own

    def flock(self, arm: str, seed: int, flies: int) -> Flock:
        assert self.task.env_id is not None
        return make_flock(self.task.env_id, flies, **self.keywords(arm, seed))

    def gate(self, arm: str, seed: int) -> Gate:
        return causal_gate(self.flock(arm, seed, 4))

    def network(self, arm: str) -> Plastic | Baseline | None:
        network = find_arm(arm).network
        if not isinstance(network, str):
            return network
        changes = dict(self.task.networks.get("plastic" if network == "excitability" else network, {}))
        if network in ("cnn", "mobilenet", "efficientnet"):
            changes |= {
                name: value for name, value in self.baseline.items() if (name, network) != ("pretrained", "cnn")
            }
        return dataclasses.replace(NETWORKS[network], **changes)

    def references(self) -> list[str]:
        if self.task.env_id is None:
            return []
        return [arm for arm in REFERENCES if arm != "teacher" or self.flock(arm, 0, 1).has("teacher_action")]

    def check(self, arm: str) -> None:
        """Refuse an arm that makes no sense here, by name."""
        found = find_arm(arm)
        try:
            if self.task.env_id is None:
                if found.network or found.settings or found.kind not in ("brain", "direct"):
                    raise ValueError("it has no environment, so it takes only wirings and direct.")
            elif found.trains:
                keywords = self.keywords(arm, 0) | {"wiring": "real"}
                Job(
                    self.task.env_id,
                    self.trainer,
                    self.steps,
                    self.task.training,
                    self.network(arm),
                    self.device,
                    keywords,
                )
            elif arm not in self.references():
                raise ValueError("this environment has no teacher_action().")
        except (ValueError, TypeError) as error:
            raise ValueError(f"The arm {arm} cannot run on {self.task_name}: {error}") from None

    def describe(self) -> dict[str, Any]:
        """Everything that results depend on. Two runs belong in one table only if this is the same for both."""
        shared: dict[str, Any] = {"task": self.task_name, "world": dict(self.task.world)}
        if self.task.env_id is None:
            settings = {
                name: value for name, value in {**self.task.settings, **self.settings}.items() if name in _SHARED
            }
            if records := self.task.world.get("records"):  # by content, since the same games may lie anywhere
                shared["world"] = {"records hash": digest([(game.board, game.totals) for game in load_games(records)])}
            settings["brain"] = describe(build_model(settings["brain"]), MODELS)
            return plain(shared | settings | {"connectome hash": self.graph.content_hash})
        if key := getattr(self.task.score, "keywords", {}).get("key"):  # earlier runs would not have measured it
            shared["metric"] = key
        if self.ablated_episodes:
            shared["ablated episodes"] = self.ablated_episodes
        pipeline = self.flock("frozen", 0, 1).pipeline
        # Settings that are switched off are left out, so that adding one does not set new runs apart from old ones.
        training = dataclasses.asdict(self.task.training, dict_factory=lambda items: {k: v for k, v in items if v})
        return plain(
            shared
            | {"trainer": self.trainer, "steps": self.steps, "episodes": self.episodes, "training": training}
            | {name: pipeline.settings[name] for name in _SHARED}
            | {f"{part} hash": value for part, value in pipeline.fingerprint.items()}
        )

    def describe_arm(self, arm: str) -> dict[str, Any]:
        """What an arm's results depend on beyond its name and `describe`."""
        found: Arm = find_arm(arm)
        network = self.network(arm)
        own = {
            "network": network and dataclasses.asdict(network),
            "settings": found.settings and repr(dict(found.settings)),
        }
        custom = {"kind": found.kind, "wiring": found.wiring} if ":" in arm else {}
        return plain({name: value for name, value in own.items() if value} | custom)

    def describe_connectome(self) -> dict[str, Any]:
        """What a reader of the results must know about the graph."""
        graph = self.graph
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

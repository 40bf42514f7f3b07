"""The tasks: environment, budget, trainer settings and metrics."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.statistics import rate
from policies import Architecture, DAgger, Episode, Training


@dataclass(frozen=True)
class Task:
    env_id: str
    score: Callable[[Sequence[Episode]], dict[str, float]]
    """Metrics from held-out episodes. `success` is the primary one."""
    columns: Mapping[str, str]
    """The metrics that the table shows, and their headings."""
    trainer: str
    """The default."""
    steps: Mapping[str, int]
    """The default budget, by trainer; `"*"` stands for the rest."""
    episodes: int
    training: Training
    world: Mapping[str, Any] = field(default_factory=dict)
    ablated_episodes: int = 100
    conditions: Sequence[Mapping[str, Any]] = ({},)
    """Changes to the world. Every held-out seed is played under each, and all are scored together."""
    blind: Mapping[str, Any] = field(default_factory=dict)
    """Changes that only make the senses cheaper, for scoring the floors and the teacher, which ignore them."""


def _score_pong(episodes: Sequence[Episode]) -> dict[str, float]:
    won = sum(episode.info["is_success"] for episode in episodes)
    returned = sum(episode.info["returns"] for episode in episodes)
    return rate("success", won, len(episodes)) | rate("returned", returned, returned + len(episodes) - won)


def _score_balanced(episodes: Sequence[Episode]) -> dict[str, float]:
    """Success on the worse side, and with several tasks on the worst, since a fixed turn wins half the layouts."""
    metrics: dict[str, float] = {}
    groups = defaultdict(list)
    for episode in episodes:
        groups[episode.info["task"], episode.info["side"]].append(episode.info["is_success"])
    tasks = sorted({task for task, _ in groups})
    for name, among in [("success", tasks), *((f"success_{task}", [task]) for task in tasks if len(tasks) > 1)]:
        sides = [groups[task, side] for task in among for side in (1, -1)]
        worst = min(sides, key=lambda outcomes: sum(outcomes) / len(outcomes) if outcomes else math.inf)
        metrics |= rate(name, sum(worst), len(worst))
    if errors := [episode.info["bearing_error_rad"] for episode in episodes if "bearing_error_rad" in episode.info]:
        metrics["bearing_error_rad"] = statistics.median(errors)
    return metrics


def _score_roam(episodes: Sequence[Episode]) -> dict[str, float]:
    """A crash forfeits the rest of the two minutes, and a ball that is in the air then counts as not dodged."""
    survived, beacons, thrown, dodged = (
        sum(episode.info[name] for episode in episodes) for name in ("is_success", "beacons", "thrown", "dodged")
    )
    hits = sum(episode.info["ending"] == "ball" for episode in episodes)
    counts = {"beacons_per_minute": beacons / len(episodes) / 2, "ball_hits": hits}
    return rate("success", survived, len(episodes)) | rate("dodged", dodged, thrown) | counts


_STEER = Task(
    "FlyDrone-v0",
    _score_balanced,
    columns={"success": "balanced success", "bearing_error_rad": "median error, rad"},
    trainer="dagger+ppo",
    steps={"dagger": 45_000, "dagger+ppo": 60_000, "*": 300_000},
    episodes=100,
    training=Training(
        architecture=Architecture(components=64),
        dagger=DAgger(rounds=6, hold_steps=10),
        algorithms={
            "ppo": {"learning_rate": 5e-4, "anneal": True, "gamma": 0.98, "policy_kwargs": {"log_std_init": -0.7}},
            "sac": {"gamma": 0.98, "gradient_steps": 8},
        },
    ),
    world={"task": "steer"},
    blind={"eye_shape": (1, 1)},
)

TASKS = {
    "drone": _STEER,
    "drone-dodge": replace(_STEER, world={"task": "dodge"}, columns={"success": "balanced success"}),
    "drone-both": replace(
        _STEER,
        world={"task": "both"},
        conditions=({"task": "steer"}, {"task": "dodge"}),
        columns={"success": "balanced success", "success_steer": "steer", "success_dodge": "dodge"},
    ),
    "drone-roam": replace(
        _STEER,
        world={"task": "roam"},
        score=_score_roam,
        ablated_episodes=20,
        columns={"success": "survived", "beacons_per_minute": "beacons a minute", "dodged": "balls dodged"},
        trainer="dagger",
        steps={"dagger": 150_000, "dagger+ppo": 280_000, "*": 600_000},
        training=replace(
            _STEER.training, architecture=Architecture(), dagger=DAgger(rounds=8, hold_steps=10), warm_start_share=0.9
        ),
    ),
    "pong": Task(
        "FlyPong-v0",
        _score_pong,
        columns={"success": "points won", "returned": "balls returned"},
        trainer="dagger",
        steps={"dagger": 100_000, "*": 600_000},
        episodes=300,
        training=Training(
            algorithms={
                "ppo": {
                    "n_steps": 128,
                    "batch_size": 256,
                    "n_epochs": 4,
                    "learning_rate": 1e-3,
                    "anneal": True,
                    "gamma": 0.96,
                    "gae_lambda": 0.9,
                    "ent_coef": 0.003,
                }
            },
        ),
    ),
}

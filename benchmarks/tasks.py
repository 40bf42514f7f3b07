"""The tasks: environment, budget, trainer settings and metrics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.statistics import rate
from policies import Episode, Training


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


def _score_pong(episodes: Sequence[Episode]) -> dict[str, float]:
    won = sum(episode.info["is_success"] for episode in episodes)
    returned = sum(episode.info["returns"] for episode in episodes)
    return rate("success", won, len(episodes)) | rate("returned", returned, returned + len(episodes) - won)


TASKS = {
    "pong": Task(
        "FlyPong-v0",
        _score_pong,
        columns={"success": "points won", "returned": "balls returned"},
        trainer="dagger",
        steps={"dagger": 100_000, "*": 600_000},
        episodes=300,
        training=Training(),
    ),
}

"""What a task is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.scores import score_return
from policies import Episode, Training

Measure = Callable[[Any, str, int], dict[str, float]]
"""`measure(experiment, arm, seed)` gives metrics."""


class Variant(NamedTuple):
    """A change to the world that is never trained on, and is scored apart."""

    world: Mapping[str, Any]
    share: float = 1.0
    """Of the held-out episodes."""


@dataclass(frozen=True)
class Task:
    env_id: str | None
    """`None` for an experiment without an environment, which is only `measure`."""
    score: Callable[[Sequence[Episode]], dict[str, float]] = score_return
    """Metrics from held-out episodes. They must include `success`."""
    columns: Mapping[str, str] = field(default_factory=lambda: {"reward": "return"})
    """The metrics that the table shows, and their headings. The first is the primary one; higher is better."""
    margin: float | None = None
    """A smaller difference in the primary metric does not matter. Without one, no two arms count as equivalent."""
    trainer: str = "ppo"
    steps: Mapping[str, int] = field(default_factory=lambda: {"*": 100_000})
    """The default budget, by trainer; `"*"` stands for the rest."""
    episodes: int = 100
    training: Training = field(default_factory=Training)
    world: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """`fly_gym.Settings` that differ from the world's defaults."""
    networks: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Changes to `policies.Plastic` or `policies.Baseline`, by the network's name."""
    arms: tuple[str, ...] = ("frozen", "shuffled", "direct")
    """The default."""
    ablated_episodes: int = 100
    conditions: Sequence[Mapping[str, Any]] = ({},)
    """Changes to the world. Every held-out seed is played under each, and all are scored together."""
    variants: Mapping[str, Variant] = field(default_factory=dict)
    blind: Mapping[str, Any] = field(default_factory=dict)
    """Changes that only make the senses cheaper, for scoring the floors and the teacher, which ignore them."""
    measure: Measure | None = None
    """Further metrics, for each trained arm."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Those of them that get a table, and their headings."""

    @property
    def primary(self) -> str:
        return next(iter(self.columns))

    def presentation(self) -> dict[str, Any]:
        """What a report needs, so that it can be built from the run folders alone."""
        shown = {"columns": dict(self.columns), "details": dict(self.details), "variants": list(self.variants)}
        return shown | {"margin": self.margin, "has_floors": self.env_id is not None}

"""Getting an agent to look at: from its folder, or by training one and keeping it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import policies
from benchmarks.task import Task
from benchmarks.tasks import TASKS, task_of
from fly_gym import TrainedRNN, load_connectome
from fly_gym.digest import digest
from fly_gym.names import choose
from fly_gym.registry import WORLDS
from fly_gym_app.analysis_commands import moved
from policies.checkpoint import FILE_NAME


@dataclass(frozen=True)
class Recipe:
    folder: Path
    task: Task
    keywords: dict[str, Any]
    steps: int
    keep: Path

    @classmethod
    def for_task(cls, name: str, connectome: str, steps: int | None, keep: Path) -> "Recipe":
        task = choose("task", name, {name: task for name, task in TASKS.items() if task.env_id in WORLDS})
        graph, steps = load_connectome(connectome), steps or task.steps["dagger"] // 2
        folder = keep / f"{name}-{digest(graph.content_hash, steps)[:8]}" / "frozen" / "0"
        return cls(folder, task, {**task.world, "connectome": connectome}, steps, keep)

    @classmethod
    def find(cls, run_or_task: str, connectome: str | None, steps: int | None, keep: Path) -> "Recipe":
        folder = Path(run_or_task)
        if run_or_task in TASKS and not (folder / FILE_NAME).exists():
            return cls.for_task(run_or_task, connectome or "synthetic", steps, keep)
        environment = policies.load(folder, **moved(connectome or None)).environment
        task = task_of(environment)
        return cls(
            folder, task, environment.keywords({}), steps or task.steps.get("dagger", task.steps["*"]) // 2, keep
        )

    def shuffled(self) -> "Recipe":
        """The run beside this one, if the comparison made it. Otherwise a frozen one that is still to be trained."""
        place = self.folder.resolve()
        folder = (
            place.parent.with_name("plastic-shuffled" if place.parent.name == "plastic" else "shuffled") / place.name
        )
        if not (folder / FILE_NAME).exists():
            folder = self.keep / f"shuffled-{digest(str(place), self.steps)[:8]}" / "shuffled" / "0"
        keywords: dict[str, Any] = self.keywords | {"wiring": "shuffled"}
        if isinstance(keywords.get("brain"), TrainedRNN):
            keywords["brain"] = keywords["brain"].base
        return replace(self, folder=folder, keywords=keywords)

    def agent(self, on_frames: Callable[[int], object] | None = None) -> policies.Agent:
        if self.folder.is_file() or (self.folder / FILE_NAME).exists():
            return policies.load(self.folder, **moved(self.keywords.get("connectome")))
        trainer = "dagger" if "dagger" in self.task.steps else self.task.trainer
        return policies.train(
            str(self.task.env_id), trainer, self.steps, 0, self.folder, self.task.training, on_frames, **self.keywords
        )

"""Train each arm on a task, and print a table that compares them."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro
from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import Progress

from benchmarks import results
from benchmarks.arms import ARMS, REFERENCES
from benchmarks.experiment import Experiment
from benchmarks.report import write_report
from benchmarks.tasks import TASKS
from fly_gym.digest import digest
from fly_gym.names import choose
from policies.reinforcement import check_actions
from policies.training import TRAINERS

_BRAIN_OPTIONS = ("connectome", "brain", "encoder", "inputs", "readout", "circuit", "updates")


@dataclass(frozen=True)
class Options:
    """Train each arm on a task, and print a table that compares them. Run it again to resume."""

    task: str = "pong"
    """pong, drone (steering), drone-dodge, drone-both or drone-roam."""
    arms: tuple[str, ...] = ("frozen", "shuffled", "direct")
    """Any of: frozen, shuffled, shuffled-global, shuffled-interior, shuffled-within, direct. The random, constant
    and teacher rows are always there."""
    seeds: int = 1
    """How many training seeds each arm gets."""
    connectome: str = "synthetic"
    """'synthetic', or a folder of FlyWire Codex files."""
    trainer: str | None = None
    """dagger, dagger+ppo, ppo, a2c, dqn, sac, td3 or ddpg. The default is the task's."""
    steps: int | None = None
    """The training budget, in frames. The default depends on the task and the trainer."""
    episodes: int | None = None
    """Held-out episodes for each run."""
    out: Path | None = None
    """The default is a folder under runs/ named after the settings."""
    brain: str | None = None
    """lif or rnn, or JSON such as '{"name": "lif", "gain": 0.01}'."""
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


def plan(options: Options) -> Experiment:
    """Check every option, before any work starts."""
    task = choose("task", options.task, TASKS)
    trainer = options.trainer or task.trainer
    choose("trainer", trainer, TRAINERS)
    for arm in options.arms:
        choose("arm", arm, ARMS)
    for name in ("seeds", "steps", "episodes"):
        if (count := getattr(options, name)) is not None and count < 1:
            raise ValueError(f"--{name} must be at least 1, not {count}.")
    settings: dict[str, Any] = {name: value for name in _BRAIN_OPTIONS if (value := getattr(options, name)) is not None}
    for name in ("brain", "encoder"):
        if settings.get(name, "").lstrip().startswith("{"):
            try:
                settings[name] = json.loads(settings[name])
            except ValueError as error:
                raise ValueError(f"--{name} is not valid JSON ({error}). Put names in double quotes.") from None
    if settings.get("brain") == "direct":
        raise ValueError("direct is an arm here, not a brain. Use --arms direct.")
    steps = options.steps or task.steps.get(trainer, task.steps["*"])
    experiment = Experiment(options.task, trainer, steps, options.episodes or task.episodes, settings)
    check_actions(trainer, experiment.flock("random", 0, 1).action_space)
    return experiment


def compare(options: Options) -> Path:
    """Do every run that is not yet finished, write the report, and return its folder."""
    console = Console(stderr=True, markup=False, highlight=False)
    experiment = plan(options)
    description = experiment.describe()
    out = options.out or Path("runs") / f"{options.task}-{experiment.trainer}-{digest(description)[:8]}"
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / f".{options.task}.lock", timeout=0):
            results.refuse_to_mix(out, description)
            arms = dict.fromkeys([*options.arms, *REFERENCES])
            runs = {(arm, seed): out / options.task / arm / str(seed) for seed in range(options.seeds) for arm in arms}
            waiting = {run: folder for run, folder in runs.items() if not (folder / results.RESULT).exists()}
            if len(waiting) < len(runs):
                console.print(f"{len(runs) - len(waiting)} of {len(runs)} runs are already finished in {out}.")
            if any(ARMS[arm].kind == "brain" for arm, _ in waiting) and (
                failures := experiment.gate("frozen", 0).failures
            ):
                raise ValueError(
                    f"The real brain fails the causal gate, so there is nothing to train on: {'; '.join(failures)}. "
                    "Choose --inputs nearer the --readout, more --updates, or another gain with --brain."
                )
            _run_all(experiment, description, waiting, console)
    except Timeout:
        raise ValueError(
            f"Another command is running {options.task} in {out}. Wait, or choose another --out."
        ) from None
    write_report(out, Console(markup=False, highlight=False))
    console.print(f"Results are in {out}. For the curves: tensorboard --logdir {out}")
    return out


def _run_all(
    experiment: Experiment, description: dict[str, Any], waiting: dict[tuple[str, int], Path], console: Console
) -> None:
    connectome = experiment.describe_connectome()
    trained_left = sum(arm not in REFERENCES for arm, _ in waiting)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        overall, current = bar.add_task("runs", total=len(waiting)), bar.add_task("", total=None)
        for (arm, seed), folder in waiting.items():
            started = time.perf_counter()

            def show(stage: str, total: int, run: str = f"{arm} {seed}") -> Callable[..., object]:
                bar.reset(current, total=total, description=f"{run}: {stage}")
                return lambda count=1: bar.advance(current, count)

            results.begin(folder)
            result = experiment.run(arm, seed, folder, show)
            results.finish(
                folder, {"experiment": description, "connectome": connectome, "arm": arm, "seed": seed} | result
            )
            bar.advance(overall)
            if arm not in REFERENCES:
                trained_left -= 1
                seconds = time.perf_counter() - started
                rest = f" At this pace the rest take {trained_left * seconds / 60:.0f} min." if trained_left else ""
                console.print(
                    f"{arm}, seed {seed}: success {result['metrics']['success']:.1%} in {seconds:.0f} s.{rest}"
                )


def main(arguments: Sequence[str] | None = None) -> None:
    options = tyro.cli(Options, args=arguments, prog="python -m benchmarks.run")
    try:
        compare(options)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Finished runs are kept, and the same command resumes.")


if __name__ == "__main__":
    main()

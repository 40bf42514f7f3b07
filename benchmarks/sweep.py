"""Doing every run that is not yet finished, and keeping each as it comes."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from benchmarks import results, workers
from benchmarks.arms import find_arm
from benchmarks.experiment import Experiment
from benchmarks.workers import Run

ESTIMATE_AFTER_S = 15.0
_REFERENCE_WEIGHT = 0.02  # of a trained run's time


def waiting_runs(
    experiments: Mapping[Path, Experiment], arms: Sequence[str], seeds: int, console: Console
) -> list[Run]:
    """Seed by seed, so that a sweep which is stopped has whole pairs. It refuses what would mix or could not train."""
    waiting = []
    for out, experiment in experiments.items():
        results.refuse_to_mix(out, experiment.describe(), {arm: experiment.describe_arm(arm) for arm in arms})
        folder = out / results.folder_name(experiment.task_name)
        runs = [
            Run(experiment, arm, seed, folder / results.folder_name(arm) / str(seed))
            for seed in range(seeds)
            for arm in arms
        ]
        unfinished = [run for run in runs if not (run.folder / results.RESULT).exists()]
        if len(unfinished) < len(runs):
            console.print(f"{len(runs) - len(unfinished)} of {len(runs)} runs are already finished in {out}.")
        for run in unfinished:
            results.refuse_to_clear(run.folder)
        brains = [find_arm(run.arm) for run in unfinished if find_arm(run.arm).kind == "brain"]
        for real in {"plastic" if arm.network else "frozen" for arm in brains} if experiment.task.env_id else ():
            if failures := experiment.gate(real, 0).failures:
                raise ValueError(
                    f"The real brain fails the causal gate, so there is nothing to train on in {out}: "
                    f"{'; '.join(failures)}. `fly-gym calibrate` finds the gains that pass. Or choose --inputs nearer "
                    "the --readout, or more --updates."
                )
        waiting += unfinished
    return waiting


def sweep(runs: Sequence[Run], processes: int, scheduler: str | None, console: Console) -> list[Run]:
    """Returns the runs that failed."""
    weights = [1.0 if find_arm(run.arm).trains else _REFERENCE_WEIGHT for run in runs]
    shares, failed = [0.0] * len(runs), []
    started: float | None = None
    estimated = False

    def done() -> float:
        return sum(share * weight for share, weight in zip(shares, weights, strict=True)) / sum(weights)

    def remaining() -> str:
        minutes = (time.monotonic() - (started or time.monotonic())) * (1 - done()) / max(done(), 1e-9) / 60
        return f"At this pace the rest take about {max(minutes, 1):.0f} min." if started and done() < 0.999 else ""

    def report(position: int, share: float) -> None:
        nonlocal started, estimated
        started = started or time.monotonic()
        shares[position] = max(shares[position], min(share, 1))
        bar.update(overall, completed=done())
        if not estimated and time.monotonic() - started >= ESTIMATE_AFTER_S:
            estimated = True
            console.print(f"{len(runs)} runs. {remaining()}")

    processes = min(processes, weights.count(1.0))
    if scheduler:
        outcomes = workers.on_cluster(runs, report, scheduler)
    elif processes > 1:
        outcomes = workers.on_local_cores(runs, report, processes)
    else:
        outcomes = workers.in_this_process(runs, report)
    with (
        Progress(console=console, transient=True, disable=not console.is_terminal) as bar,
        contextlib.closing(outcomes),
    ):
        overall = bar.add_task("runs", total=1)
        shared: dict[int, dict] = {}
        for position, outcome in outcomes:
            experiment, arm, seed, folder = runs[position]
            shares[position] = 1
            if isinstance(outcome, str):
                failed.append(runs[position])
                results.note_failure(folder, outcome)
                console.print(f"{arm}, seed {seed}, FAILED: {outcome.strip().splitlines()[-1]}")
                continue
            if id(experiment) not in shared:
                shared[id(experiment)] = {
                    "experiment": experiment.describe(),
                    "connectome": experiment.describe_connectome(),
                    "presentation": experiment.task.presentation(),
                }
            own = {"arm": arm, "arm_settings": experiment.describe_arm(arm), "seed": seed}
            results.finish(folder, shared[id(experiment)] | own | outcome)
            if weights[position] == 1:
                metric, heading = next(iter(experiment.task.columns.items()))
                console.print(f"{arm}, seed {seed}: {heading} {outcome['metrics'][metric]:.3g}. {remaining()}")
    return failed

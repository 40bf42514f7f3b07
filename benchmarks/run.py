"""Train each arm on a task, and print a table that compares them."""

import sys
from collections.abc import Sequence
from pathlib import Path

import gymnasium
import tyro
from filelock import FileLock, Timeout

from benchmarks import results
from benchmarks.options import Options, plan, variations
from benchmarks.report import write_report
from benchmarks.sweep import sweep, waiting_runs
from fly_gym import get_threads
from fly_gym.digest import digest
from fly_gym.terminal import plain_console

_MOST_DEFAULT_WORKERS = 4  # each can need 2 GB


def compare(options: Options) -> int:
    """Check everything, do every run that is not yet finished, and write the report. Returns the number of failures."""
    console = plain_console(stderr=True)
    experiment = plan(options)
    description = experiment.describe()
    arms = list(dict.fromkeys([*(options.arms or experiment.task.arms), *experiment.references()]))
    for arm in arms:
        experiment.check(arm)
    pairs = [pair.split(",") for pair in options.compare]
    if any(len(set(pair)) != 2 or len(pair) != 2 or not set(pair) <= set(arms) for pair in pairs):
        raise ValueError("--compare takes two of the --arms joined by a comma, as in frozen,gru.")
    task = results.folder_name(options.task)
    out = options.out or Path("runs") / f"{task}-{description.get('trainer', 'untrained')}-{digest(description)[:8]}"
    varied = {out / results.VARIED / label: one for label, one in variations(experiment, options).items()}
    out.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / f".{task}.lock", timeout=0):
            runs = waiting_runs({out: experiment} | varied, arms, options.seeds, console)
            results.note_questions(out / task, pairs, experiment.task.presentation())
            processes = options.workers or min(get_threads(), _MOST_DEFAULT_WORKERS)
            failed = sweep(runs, processes, options.scheduler, console)
    except Timeout:
        raise ValueError(
            f"Another command is running {options.task} in {out}. Wait, or choose another --out."
        ) from None
    write_report(out, plain_console())
    console.print(f"Results are in {out}: open report.html. For the curves: tensorboard --logdir {out}")
    return len(failed)


def main(arguments: Sequence[str] | None = None) -> None:
    options = tyro.cli(Options, args=arguments, prog="python -m benchmarks.run")
    try:
        failures = compare(options)
    except (ValueError, OSError, gymnasium.error.Error) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Finished runs are kept, and the same command resumes.")
    if failures:
        sys.exit(
            f"error: {failures} runs failed. Each left {results.FAILURE} in its folder; the same command retries them."
        )


if __name__ == "__main__":
    main()

"""Where runs execute: in this process, in a process for each core, or on a dask cluster."""

import functools
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import results
from benchmarks.experiment import Experiment
from benchmarks.trial import Trial
from fly_gym import get_threads, set_threads

_POLL_S = 0.5
_one_at_a_time = threading.Lock()  # runs in one process would share torch's random numbers
_progress: Any = None  # in a local worker, the queue to its parent


class Run(NamedTuple):
    experiment: Experiment
    arm: str
    seed: int
    folder: Path


Outcome = dict[str, Any] | str
"""A result, or the traceback of a failure."""
Outcomes = Generator[tuple[int, Outcome], None, None]
Report = Callable[[int, float], object]
"""`report(position, share done)`. Each function here yields `(position, outcome)` as runs finish."""


def _attempt(run: Run, report: Callable[[float], object]) -> Outcome:
    last = -_POLL_S

    def now_and_then(share: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _POLL_S:
            last = time.monotonic()
            report(share)

    try:
        with _one_at_a_time:
            return Trial(*run, now_and_then).run()
    except Exception:
        return traceback.format_exc()


def in_this_process(runs: Sequence[Run], report: Report) -> Outcomes:
    for position, run in enumerate(runs):
        results.begin(run.folder)
        yield position, _attempt(run, functools.partial(report, position))


def on_local_cores(runs: Sequence[Run], report: Report, workers: int) -> Outcomes:
    """Each worker has a pool of its own, so that one that dies takes only its own run along."""
    context = multiprocessing.get_context("spawn")
    progress, threads = context.Queue(), max(get_threads() // workers, 1)
    waiting, idle = list(enumerate(runs))[::-1], list[ProcessPoolExecutor]()
    running: dict[Future[Outcome], tuple[int, ProcessPoolExecutor]] = {}
    others = set(multiprocessing.active_children())
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                position, run = waiting.pop()
                results.begin(run.folder)
                pool = idle.pop() if idle else ProcessPoolExecutor(1, context, _start_worker, (progress, threads))
                running[pool.submit(_in_local_worker, position, run)] = position, pool
            finished = wait(running, _POLL_S, FIRST_COMPLETED).done
            while not progress.empty():
                report(*progress.get())
            for future in finished:
                position, pool = running.pop(future)
                try:
                    outcome = future.result()
                    idle.append(pool)
                except BrokenExecutor:
                    outcome = "Its process died. If memory ran out, lower --workers."
                except (pickle.PicklingError, AttributeError) as error:
                    outcome = f"It cannot be sent to a process ({error}). Use a named function, or --workers 1."
                    idle.append(pool)
                yield position, outcome
    finally:
        for child in set(multiprocessing.active_children()) - others:
            child.terminate()
        for pool in [*idle, *(pool for _, pool in running.values())]:
            pool.shutdown()


def _start_worker(progress: Any, threads: int) -> None:
    global _progress
    _progress = progress
    set_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides

    def die_with_parent() -> None:
        """An orphan would go on writing into a folder that the next command is using."""
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()


def _in_local_worker(position: int, run: Run) -> Outcome:
    return _attempt(run, lambda share: _progress.put((position, share)))


def on_cluster(runs: Sequence[Run], report: Report, address: str) -> Outcomes:
    """Files come back over the connection. Dask starts a run again if its worker dies."""
    try:
        import distributed
    except ImportError:
        raise ValueError("--scheduler needs dask.distributed. Install the 'cluster' extra.") from None
    with distributed.Client(address, timeout=30, set_as_default=False) as client:
        progress = distributed.Queue(client=client)
        running = {
            client.submit(
                _in_cluster_worker,
                position,
                run._replace(folder=Path()),
                run.experiment.describe(),
                progress,
                pure=False,
                priority=-position,
            ): position
            for position, run in enumerate(runs)
        }
        while running:
            time.sleep(_POLL_S)
            for _ in range(progress.qsize()):
                report(*progress.get())
            for future in [future for future in running if future.done()]:
                position = running.pop(future)
                try:
                    outcome, files = future.result()
                except Exception as error:  # such as a run that killed every worker it went to
                    outcome, files = f"{type(error).__name__}: {error}", {}
                results.begin(runs[position].folder)
                for name, content in files.items():
                    (runs[position].folder / Path(name).name).write_bytes(content)
                yield position, outcome


def _in_cluster_worker(
    position: int, run: Run, description: dict[str, Any], progress: Any
) -> tuple[Outcome, dict[str, bytes]]:
    if run.experiment.describe() != description:
        raise ValueError("This worker has another connectome or another version under the same name.")
    with tempfile.TemporaryDirectory() as folder:
        outcome = _attempt(run._replace(folder=Path(folder)), lambda share: progress.put((position, share)))
        return outcome, {path.name: path.read_bytes() for path in Path(folder).iterdir()}

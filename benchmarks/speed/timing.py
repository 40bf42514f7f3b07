"""Fair timing on a machine that others share."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_SECONDS_A_ROUND = 0.06


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    note: str = ""


def race(*contenders: Callable[[], object], rounds: int = 15, patience_s: float = 4.0) -> list[float]:
    """Each contender's median seconds for one call. They take turns, so that a slow spell hits them alike.

    After `patience_s`, three rounds will do.
    """
    calls = []
    for contender in contenders:
        contender()  # compiles
        calls.append(round(_SECONDS_A_ROUND / once(contender)))
    timed: list[list[float]] = [[] for _ in contenders]
    started = time.perf_counter()
    while len(timed[0]) < (rounds if time.perf_counter() - started < patience_s else min(rounds, 3)):
        for contender, count, seconds in zip(contenders, calls, timed, strict=True):
            if count and len(contenders) > 1:
                contender()  # refills the cache
            before = time.perf_counter()
            for _ in range(max(count, 1)):
                contender()
            seconds.append((time.perf_counter() - before) / max(count, 1))
    return [statistics.median(seconds) for seconds in timed]


class Stopwatch:
    """Replaces a method of one object, and adds up the time spent in it."""

    def __init__(self, owner: object, method: str) -> None:
        self.seconds = 0.0
        self._method = getattr(owner, method)
        setattr(owner, method, self)

    def __call__(self, *args: object) -> object:
        started = time.perf_counter()
        result = self._method(*args)
        self.seconds += time.perf_counter() - started
        return result


def once(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def versus(work: str, ours: float, peer_name: str, peer: float) -> Row:
    return Row(work, milliseconds(ours), f"{peer_name} {milliseconds(peer)}", f"{peer / ours:.2f}x")

"""Fair timing on a machine that others share."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_ROUNDS = 15
_SECONDS_A_ROUND = 0.06


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""


def race(*contenders: Callable[[], object]) -> list[float]:
    """Each contender's median seconds for one call. They take turns, so that a slow spell hits them alike."""
    calls = []
    for contender in contenders:
        contender()  # compiles
        calls.append(max(2, round(_SECONDS_A_ROUND / once(contender))))
    rounds: list[list[float]] = [[] for _ in contenders]
    for _ in range(_ROUNDS):
        for contender, count, seconds in zip(contenders, calls, rounds, strict=True):
            contender()  # refills the cache
            started = time.perf_counter()
            for _ in range(count):
                contender()
            seconds.append((time.perf_counter() - started) / count)
    return [statistics.median(seconds) for seconds in rounds]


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
    return f"{seconds * 1e3:.3g} ms"


def versus(work: str, ours: float, peer_name: str, peer: float) -> Row:
    return Row(work, milliseconds(ours), f"{peer_name} {milliseconds(peer)}", f"{peer / ours:.2f}x")

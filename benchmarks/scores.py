"""From held-out episodes to metrics."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence

from benchmarks.statistics import mean, rate
from policies import Episode


def score_return(
    episodes: Sequence[Episode], threshold: float | None = None, key: str | None = None
) -> dict[str, float]:
    """For any environment. Success is its own `is_success`, else a return of at least `threshold`, else above 0.

    `key` names a further number in the last `info`.
    """
    won = [
        episode.info.get("is_success", episode.reward > 0 if threshold is None else episode.reward >= threshold)
        for episode in episodes
    ]
    if key and any(key not in episode.info for episode in episodes):
        raise ValueError(f"An episode's last info has no {key!r}. It has: {', '.join(episodes[0].info) or 'nothing'}.")
    extra = mean(key, [episode.info[key] for episode in episodes]) if key else {}
    return rate("success", sum(map(bool, won)), len(won)) | extra


def score_nav(episodes: Sequence[Episode]) -> dict[str, float]:
    metrics = score_return(episodes)
    for name in ("spl", "collisions", "speed_m_s"):
        metrics |= mean(name, [episode.info[name] for episode in episodes])
    return metrics


def score_scrabble(episodes: Sequence[Episode]) -> dict[str, float]:
    """A tie is not a win."""
    return score_return(episodes, key="spread")


def score_pong(episodes: Sequence[Episode]) -> dict[str, float]:
    won = sum(episode.info["is_success"] for episode in episodes)
    returned = sum(episode.info["returns"] for episode in episodes)
    missed = [episode.info["ball_x"] < 0.5 for episode in episodes if not episode.info["is_success"]]
    rates = rate("success", won, len(episodes)) | rate("returned", returned, returned + len(missed))
    return rates | (rate("missed_left", sum(missed), len(missed)) if missed else {})


def score_balanced(episodes: Sequence[Episode]) -> dict[str, float]:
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


def score_roam(episodes: Sequence[Episode]) -> dict[str, float]:
    """A crash forfeits the rest of the two minutes, and a ball that is in the air then counts as not dodged."""
    survived, beacons, thrown, dodged = (
        sum(episode.info[name] for episode in episodes) for name in ("is_success", "beacons", "thrown", "dodged")
    )
    hits = sum(episode.info["ending"] == "ball" for episode in episodes)
    counts = {"beacons_per_minute": beacons / len(episodes) / 2, "ball_hits": hits}
    return rate("success", survived, len(episodes)) | rate("dodged", dodged, thrown) | counts

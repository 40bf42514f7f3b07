"""Intervals."""

import math

_Z = 1.959963984540054  # 95%


def wilson(successes: float, trials: float) -> tuple[float, float]:
    """The 95% Wilson score interval of a rate."""
    if trials == 0:
        return 0.0, 1.0
    centre = (successes + _Z**2 / 2) / (trials + _Z**2)
    half = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def rate(name: str, successes: float, trials: float) -> dict[str, float]:
    """A rate and its interval, as the metrics `name`, `name_low` and `name_high`."""
    low, high = wilson(successes, trials)
    return {name: successes / trials if trials else math.nan, f"{name}_low": low, f"{name}_high": high}

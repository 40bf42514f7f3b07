"""Intervals and tests."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

ALPHA = 0.05
_MOST_EXACT = 40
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


def mean(name: str, values: Sequence[float]) -> dict[str, float]:
    """A mean and, given two values or more, its 95% t interval, named as in `rate`."""
    if len(values) < 2:
        return {name: float(values[0])}
    low, high = interval(np.asarray(values, float))
    return {name: float(np.mean(values)), f"{name}_low": low, f"{name}_high": high}


def interval(values: np.ndarray, alpha: float = ALPHA) -> tuple[float, float]:
    """Student's t interval of a mean."""
    if len(values) < 2:
        return -math.inf, math.inf
    half = special.stdtrit(len(values) - 1, 1 - alpha / 2) * values.std(ddof=1) / math.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def sign_flip_p(differences: np.ndarray) -> float:
    """The exact two-sided paired permutation test: the share of sign patterns with a sum at least this far from 0.

    Each half's sums are listed and then matched by bisection. Past 40 pairs, a million random patterns stand in.
    """
    reach = abs(differences.sum()) - 1e-9 * np.abs(differences).sum()
    if reach <= 0:
        return 1.0
    if len(differences) > _MOST_EXACT:
        rng = np.random.default_rng(0)
        sums = sum(rng.choice([-value, value], 10**6) for value in differences)
        return float(((np.abs(sums) >= reach).sum() + 1) / (10**6 + 1))
    first, second = (
        np.sort(functools.reduce(lambda sums, value: np.append(sums + value, sums - value), half, np.zeros(1)))
        for half in np.array_split(differences, 2)
    )
    return float(2 * (len(second) - np.searchsorted(second, reach - first)).sum() / 2 ** len(differences))


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected for the number of comparisons (Holm 1979)."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()


def seeds_needed(comparisons: int) -> int:
    """The fewest with which the smallest possible p, 2 / 2^seeds, survives the correction."""
    return math.ceil(math.log2(2 * comparisons / ALPHA))

"""Paired comparisons between arms, and whether a conclusion may be drawn from each. The training seed is the unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.statistics import ALPHA, holm, interval, seeds_needed, sign_flip_p

PRIMARY = ("frozen", "shuffled")
Runs = Mapping[str, Mapping[int, dict[str, Any]]]
"""One task's results, by arm and seed."""
_REFERENCES = ("random", "constant", "teacher")
_OWN_CONTROL = {"plastic-shuffled": "plastic", "plastic-smallworld": "plastic", "shuffled-again": "shuffled"}


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    metric: str
    differences: list[float]
    """First less second, for each seed that both have."""
    low: float
    high: float
    p: float
    """Corrected for the number of tested comparisons, if this is one."""
    tested: bool
    """Otherwise it is descriptive."""
    reasons: list[str]
    """Why no conclusion is permitted."""
    margin: float | None
    curve: tuple[float, float, float] | None
    """The paired difference in area under the learning curve, and its interval."""

    @property
    def conclusion_permitted(self) -> bool:
        return not self.reasons

    @property
    def difference(self) -> float:
        return float(np.mean(self.differences))

    @property
    def verdict(self) -> str | None:
        if self.reasons:
            return None
        if self.margin is not None and -self.margin < self.low and self.high < self.margin:
            return "equivalent"
        return "undecided" if self.p >= ALPHA else "better" if self.difference > 0 else "worse"

    def sentence(self, heading: str) -> str:
        first, second = self.first, self.second
        if self.verdict is None:
            return f"No verdict on {first} against {second}: {'; '.join(self.reasons)}."
        if self.verdict == "equivalent":
            ahead = first if self.difference > 0 else second
            lead = f" Within that, {ahead} is ahead by {abs(self.difference):.3g} (p = {self.p:.2g})."
            tie = f"{first} and {second} are equivalent in {heading}: they differ by less than {self.margin:g}."
            return tie + lead if self.p < ALPHA else tie
        if self.verdict == "undecided":
            return f"It is undecided whether {first} and {second} differ in {heading}. More seeds could tell."
        return (
            f"{first} is {self.verdict} than {second} in {heading}, by {abs(self.difference):.3g} (p = {self.p:.2g})."
        )


def compare(runs: Runs, named: Sequence[Sequence[str]] = ()) -> list[Comparison]:
    """The primary comparison and any `named` ones are tested. Each other arm is described against its control."""

    def paired(pair: Sequence[str]) -> list[int]:
        return sorted(set(runs.get(pair[0], ())) & set(runs.get(pair[1], ())))

    tested = [pair for pair in dict.fromkeys([PRIMARY, *map(tuple, named)]) if paired(pair)]
    others = [(_OWN_CONTROL.get(arm, "frozen"), arm) for arm in runs if arm not in ("frozen", *_REFERENCES)]
    pairs = tested + [pair for pair in others if paired(pair) and pair not in tested and pair[::-1] not in tested]
    if not pairs:
        return []
    shown = next(iter(runs[pairs[0][0]].values()))["presentation"]
    metric = next(iter(shown["columns"]))

    def differences(pair: Sequence[str], name: str) -> np.ndarray:
        first, second = ([runs[arm][seed]["metrics"].get(name, np.nan) for seed in paired(pair)] for arm in pair)
        return np.subtract(first, second)

    p_values = [sign_flip_p(differences(pair, metric)) for pair in pairs]
    p_values[: len(tested)] = holm(p_values[: len(tested)])
    comparisons = []
    for pair, p in zip(pairs, p_values, strict=True):
        found, areas = differences(pair, metric), differences(pair, "curve_area")
        family = len(tested) if pair in tested else 1
        reasons = _reasons(runs, pair, paired(pair), metric, shown, family)
        if pair not in tested:
            reasons.append("it is descriptive, since --compare did not name it")
        curve = (float(areas.mean()), *interval(areas)) if np.isfinite(areas).all() else None
        ends = interval(found, ALPHA / family)
        comparisons.append(
            Comparison(
                pair[0], pair[1], metric, found.tolist(), *ends, p, pair in tested, reasons, shown["margin"], curve
            )
        )
    return comparisons


def _reasons(
    runs: Runs, pair: Sequence[str], seeds: list[int], metric: str, shown: dict[str, Any], family: int
) -> list[str]:
    def level(arm: str, among: Any = None) -> float:
        return float(np.mean([runs[arm][seed]["metrics"][metric] for seed in among or runs[arm]]))

    margin, levels = shown["margin"] or 0, [level(arm, seeds) for arm in pair]
    floors = [level(arm) for arm in ("random", "constant") if arm in runs]
    objections = {
        "the connectome is synthetic": runs[pair[0]][seeds[0]]["connectome"]["synthetic"],
        **{f"{arm} failed the causal gate": any(runs[arm][seed]["gate_failures"] for seed in seeds) for arm in pair},
        f"it needs {seeds_needed(family)} paired seeds and has {len(seeds)}": len(seeds) < seeds_needed(family),
        "no floor has been measured": shown["has_floors"] and not floors,
        "neither arm beats the floor": bool(floors) and max(levels) <= max(floors) + margin,
        "both sit at the ceiling": "teacher" in runs and min(levels) >= level("teacher") - margin,
    }
    return [reason for reason, holds in objections.items() if holds]

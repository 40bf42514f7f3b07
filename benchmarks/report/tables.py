"""What a report says about one task, as rows of text."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import results
from benchmarks.arms import ARMS
from benchmarks.comparisons import Comparison, Runs, compare
from policies.evaluation import ABLATIONS

_WIRING_COLUMNS = {
    "activity": ("mean trace", "{:.4f}"),
    "inputs_varying": ("inputs in use", "{:.0%}"),
    "readout_varying": ("readout in use", "{:.0%}"),
    "edges_surviving": ("edges kept", "{:.1%}"),
    "shortcut_share": ("input to readout", "{:.1%}"),
}
_RATES = (
    "success",
    "returned",
    "dodged",
    "missed_left",
    "earlier",
    "majority",
    "probe",
    "signs_intact",
    "strength_change",
)
_PLASTIC_DETAILS = {"signs_intact": "signs intact", "strength_change": "mean change in strength"}
_FEW_CROSSING = 0.01  # in a whole fly brain, over a tenth of connected pairs cross the midline
Metrics = dict[str, float]


class Table(NamedTuple):
    caption: str
    rows: list[list[str]]
    """The headings come first."""


@dataclass(frozen=True)
class Section:
    task: str
    title: str
    verdicts: list[str]
    tables: list[Table]
    notes: list[str]
    runs: Runs
    comparisons: list[Comparison]


def sections(out: Path) -> list[Section]:
    varied = {folder.name: results.read_all(folder) for folder in sorted((out / results.VARIED).glob("*=*"))}
    found = results.read_all(out)
    return [_section(out, task, found, varied) for task in dict.fromkeys(run["experiment"]["task"] for run in found)]


def _by_arm(found: list[dict[str, Any]], task: str, asked: dict[str, Any]) -> Runs:
    runs: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    order = {arm: place for place, arm in enumerate(ARMS)}
    ours = [run for run in found if run["experiment"]["task"] == task]
    measured = "presentation" in asked and all(
        next(iter(asked["presentation"]["columns"])) in run["metrics"] for run in ours
    )
    for run in sorted(ours, key=lambda run: (order.get(run["arm"], order["random"] - 0.5), run["seed"])):
        runs[run["arm"]][run["seed"]] = run | ({"presentation": asked["presentation"]} if measured else {})
    return dict(runs)


def _section(out: Path, task: str, found: list[dict[str, Any]], varied: dict[str, list[dict[str, Any]]]) -> Section:
    asked = results.questions(out, task)
    runs = _by_arm(found, task, asked)
    everyone = [run for seeds in runs.values() for run in seeds.values()]
    experiment, graph, shown = (everyone[0][part] for part in ("experiment", "connectome", "presentation"))
    groups = {arm: [run["metrics"] for run in seeds.values()] for arm, seeds in runs.items()}
    heading = next(iter(shown["columns"].values()))
    comparisons = compare(runs, asked.get("compare", ()))
    verdicts = [one.sentence(heading) for one in comparisons if one.tested]
    others = {label: compare(_by_arm(some, task, asked), asked.get("compare", ())) for label, some in varied.items()}
    robustness, holding = _robustness(comparisons, others)
    tables = [
        *_scores(groups, shown),
        _differences(comparisons, heading),
        robustness,
        *_checks(groups, shown),
        *(lesion_table(run["lesions"], f"{run['arm']}, seed {run['seed']}") for run in everyone if run["lesions"]),
    ]

    notes = ["Scores are means over seeds. Brackets hold the range over seeds, or a single run's 95% interval."]
    if "episodes" in experiment:
        notes[0] += f" Each run played {experiment['episodes']:,} held-out episodes."
    if graph["synthetic"]:
        notes.append("The connectome is SYNTHETIC: these numbers say nothing about flies.")
    elif graph["crossing_share"] is not None and graph["crossing_share"] < _FEW_CROSSING:
        notes.append("This connectome lacks the edges that cross the midline: its hemispheres are separate graphs.")
    notes += [
        f"{run['arm']}, seed {run['seed']}, failed the causal gate: {'; '.join(run['gate_failures'])}."
        for run in everyone
        if run["gate_failures"]
    ]
    notes += [
        f"{folder.parent.name}, seed {folder.name}, failed and is left out. See its {results.FAILURE}."
        for folder in results.failures(out)
        if folder.parent.parent.name == results.folder_name(task)
    ]
    title = f"{task} on {graph['name']} ({graph['neurons']:,} neurons): {experiment['brain']['name']}"
    if "trainer" in experiment:
        title += f", {experiment['trainer']}, {experiment['steps']:,} steps"
    return Section(
        task, title, verdicts + holding, [table for table in tables if len(table.rows) > 1], notes, runs, comparisons
    )


def _without_empty_columns(caption: str, rows: list[list[str]]) -> Table:
    rows = rows[:1] + [row for row in rows[1:] if any(row[1:])]
    used = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return Table(caption, [[row[column] for column in used] for row in rows])


def _scores(groups: dict[str, list[Metrics]], shown: dict[str, Any]) -> list[Table]:
    columns = shown["columns"]
    primary = next(iter(columns))
    scores = [["arm", "seeds", *columns.values()]]
    training = [["arm", f"gain in {columns[primary]} over untrained", "parameters", "time"]]
    for arm, group in groups.items():
        gains = [
            {primary: one[primary] - one[f"{primary}_untrained"]} for one in group if f"{primary}_untrained" in one
        ]
        cells = [
            _mean(gains, primary),
            _mean(group, "parameters", "{:,.0f}"),
            _mean(group, "train_seconds", "{:.0f} s"),
        ]
        scores.append([arm, str(len(group)), *(spread(group, metric) for metric in columns)])
        training.append([arm, *cells])
    variants = [["arm", "condition", *columns.values()]] + [
        [arm, label, *(spread(group, f"{label}/{metric}") for metric in columns)]
        for arm, group in groups.items()
        for label in shown["variants"]
        if f"{label}/{primary}" in group[0]
    ]
    details = shown["details"] | _PLASTIC_DETAILS
    more = [["arm", *details.values()]] + [
        [arm, *(_mean(group, name) for name in details)] for arm, group in groups.items()
    ]
    return [
        _without_empty_columns("Scores", scores),
        Table("Other conditions", variants),
        _without_empty_columns("Training", training),
        _without_empty_columns("Details", more),
    ]


def _checks(groups: dict[str, list[Metrics]], shown: dict[str, Any]) -> list[Table]:
    primary, heading = next(iter(shown["columns"].items()))
    brains = {arm: group for arm, group in groups.items() if "gate_passed" in group[0]}
    ablations = [["arm", *ABLATIONS]] + [
        [arm, *(_mean(group, f"{primary}_{ablation}") for ablation in ABLATIONS)] for arm, group in brains.items()
    ]
    wiring = [["arm", "gate passed", *(name for name, _ in _WIRING_COLUMNS.values())]] + [
        [
            arm,
            f"{sum(metrics['gate_passed'] for metrics in group):.0f}/{len(group)}",
            *(_mean(group, metric, form) for metric, (_, form) in _WIRING_COLUMNS.items()),
        ]
        for arm, group in brains.items()
    ]
    return [_without_empty_columns(f"Ablations: {heading}", ablations), _without_empty_columns("Wiring", wiring)]


def _signed(middle: float, low: float, high: float) -> str:
    return f"{middle:+.3g}" + (f" ({low:+.3g} to {high:+.3g})" if np.isfinite(low) else "")


def _differences(comparisons: list[Comparison], heading: str) -> Table:
    rows = [["arms", "seeds", "difference", "p", "area under the curve", "verdict"]] + [
        [
            f"{one.first} - {one.second}",
            str(len(one.differences)),
            _signed(one.difference, one.low, one.high),
            f"{one.p:.2g}",
            _signed(*one.curve) if one.curve else "",
            one.verdict or ("none" if one.tested else "descriptive"),
        ]
        for one in comparisons
    ]
    return _without_empty_columns(f"Paired differences in {heading}, with 95% intervals", rows)


def _robustness(base: list[Comparison], varied: dict[str, list[Comparison]]) -> tuple[Table, list[str]]:
    rows, sentences = [["arms", "setting", "difference", "verdict"]], []
    for one in (one for one in base if one.tested):
        same = {
            label: other
            for label, some in varied.items()
            for other in some
            if (other.first, other.second) == (one.first, one.second)
        }
        rows += [
            [
                f"{one.first} - {one.second}",
                label,
                _signed(other.difference, other.low, other.high),
                other.verdict or "none",
            ]
            for label, other in same.items()
        ]
        changed = [
            f"{other.verdict or 'none'} at {label}" for label, other in same.items() if other.verdict != one.verdict
        ]
        if same and one.verdict:
            outcome = (
                f"does not hold throughout: it is {', '.join(changed)}" if changed else f"holds at {', '.join(same)}"
            )
            sentences.append(f"The verdict on {one.first} against {one.second} {outcome}.")
    return Table("The same comparison under other settings", rows), sentences


def lesion_table(rows: list[dict[str, Any]], run: str) -> Table:
    columns = rows[0]["columns"]
    primary = next(iter(columns))
    lines = [["lesion", "size", *columns.values(), f"random lesions: {columns[primary]}", "retrained", "note"]] + [
        [
            row["lesion"],
            row["size"],
            *(spread([row["metrics"]], metric) for metric in columns),
            spread(row["random"], primary),
            spread([row["retrained"]], primary),
            row["note"],
        ]
        for row in rows
    ]
    return _without_empty_columns(f"Lesions of {run}, on {rows[0]['episodes']:,} episodes", lines)


def _form(metric: str) -> tuple[int, str, str]:
    return (100, ".1f", "%") if metric.rpartition("/")[2].startswith(_RATES) else (1, ".3g", "")


def _mean(group: list[Metrics], metric: str, form: str | None = None) -> str:
    if not (values := [metrics[metric] for metrics in group if metric in metrics]):
        return ""
    scale, digits, unit = _form(metric)
    value = scale * float(np.mean(values))
    return form.format(value) if form else f"{value:{',.0f' if abs(value) >= 1000 else digits}}{unit}"


def spread(group: list[Metrics], metric: str) -> str:
    values = [metrics[metric] for metrics in group if metric in metrics]
    if len(values) > 1:
        low, high = min(values), max(values)
    elif values and f"{metric}_low" in group[0]:
        low, high = group[0][f"{metric}_low"], group[0][f"{metric}_high"]
    else:
        return _mean(group, metric)
    scale, digits, _ = _form(metric)
    return f"{_mean(group, metric)} ({scale * low:{digits}}{' to ' if low < 0 else '-'}{scale * high:{digits}})"

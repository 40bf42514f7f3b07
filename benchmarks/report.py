"""The comparison table, from finished runs alone: in the terminal, in `report.md` and in `results.csv`."""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks.arms import ARMS
from benchmarks.results import read_all
from benchmarks.tasks import TASKS
from policies.evaluation import ABLATIONS

_WIRING_COLUMNS = {
    "activity": ("mean trace", "{:.4f}"),
    "readout_varying": ("readout in use", "{:.0%}"),
    "edges_surviving": ("edges kept", "{:.1%}"),
    "shortcut_share": ("input to readout", "{:.1%}"),
}
_FEW_CROSSING = 0.01  # in a whole fly brain, over a tenth of connected pairs cross the midline


@dataclass(frozen=True)
class Section:
    """One task's part of the report. Each table is a row of headings and then its rows."""

    title: str
    tables: list[list[list[str]]]
    notes: list[str]


def write_report(out: Path, console: Console) -> None:
    results = read_all(out)
    with (out / "results.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["task", "arm", "seed", "metric", "value"])
        for result in results:
            run = (result["experiment"]["task"], result["arm"], result["seed"])
            writer.writerows([*run, metric, value] for metric, value in result["metrics"].items())

    by_task = defaultdict(list)
    for result in results:
        by_task[result["experiment"]["task"]].append(result)
    sections = [_section(runs) for runs in by_task.values()]
    (out / "report.md").write_text("\n".join(map(_markdown, sections)), encoding="utf-8")
    for section in sections:
        console.print(Text(section.title, "bold"))
        for rows in section.tables:
            console.print(terminal_table(rows))
        for note in section.notes:
            console.print(Text(note))


def terminal_table(rows: list[list[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False, show_edge=False)
    for position, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if position else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table


def _section(runs: list[dict[str, Any]]) -> Section:
    experiment, graph = runs[0]["experiment"], runs[0]["connectome"]
    columns = TASKS[experiment["task"]].columns
    by_arm = {arm: group for arm in ARMS if (group := [run["metrics"] for run in runs if run["arm"] == arm])}

    def mean(group: list[dict[str, float]], metric: str, form: str) -> str:
        return form.format(np.mean([metrics[metric] for metrics in group])) if metric in group[0] else ""

    scores = [["arm", "seeds", *columns.values(), "training"]] + [
        [
            arm,
            str(len(group)),
            *(_spread(group, metric) for metric in columns),
            mean(group, "train_seconds", "{:.0f} s"),
        ]
        for arm, group in by_arm.items()
    ]
    checks = [["arm", "gate", *ABLATIONS, *(heading for heading, _ in _WIRING_COLUMNS.values())]] + [
        [
            arm,
            f"{sum(metrics['gate_passed'] for metrics in group):.0f}/{len(group)}",
            *(mean(group, f"success_{ablation}", "{:.1%}") for ablation in ABLATIONS),
            *(mean(group, metric, form) for metric, (_, form) in _WIRING_COLUMNS.items()),
        ]
        for arm, group in by_arm.items()
        if "gate_passed" in group[0]
    ]
    notes = [
        f"Scores are means over seeds, on {experiment['episodes']} held-out episodes each. Brackets hold the range "
        "over seeds, or a single run's 95% Wilson interval. No test is applied, so the table gives no verdict."
    ]
    if len(checks) > 1:
        notes.append(f"The {', '.join(ABLATIONS)} columns give {columns['success']} under each ablation.")
    if graph["synthetic"]:
        notes.append("The connectome is SYNTHETIC: these numbers say nothing about flies.")
    elif graph["crossing_share"] is not None and graph["crossing_share"] < _FEW_CROSSING:
        notes.append("This connectome lacks the edges that cross the midline: its hemispheres are separate graphs.")
    notes += [
        f"{run['arm']}, seed {run['seed']}, failed the causal gate: {'; '.join(run['gate_failures'])}."
        for run in runs
        if run["gate_failures"]
    ]
    title = (
        f"{experiment['task']} on {graph['name']} ({graph['neurons']:,} neurons): {experiment['brain']['name']}, "
        f"{experiment['trainer']}, {experiment['steps']:,} steps"
    )
    return Section(title, [scores, checks] if len(checks) > 1 else [scores], notes)


def _spread(group: list[dict[str, float]], metric: str) -> str:
    values = [metrics[metric] for metrics in group]
    is_rate = f"{metric}_low" in group[0]
    scale, form = (100, ".1f") if is_rate else (1, ".3g")
    text = f"{scale * np.mean(values):{form}}{'%' * is_rate}"
    if len(group) == 1 and not is_rate:
        return text
    low, high = (
        (min(values), max(values)) if len(group) > 1 else (group[0][f"{metric}_{end}"] for end in ("low", "high"))
    )
    return f"{text} ({scale * low:{form}}-{scale * high:{form}})"


def _markdown(section: Section) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#&~])", r"\\\1", " ".join(text.split()))

    lines = [f"## {escaped(section.title)}", ""]
    for heading, *rows in section.tables:
        rule = ["---"] + ["---:"] * (len(heading) - 1)
        lines += [f"| {' | '.join(map(escaped, row))} |" for row in (heading, rule, *rows)] + [""]
    return "\n".join([*lines, *(f"{escaped(note)}\n" for note in section.notes)])

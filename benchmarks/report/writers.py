"""The report in each of its forms. In all of them, a name that a user chose stays text."""

import base64
import csv
import dataclasses
import json
import math
import re
from html import escape
from pathlib import Path
from typing import Any

from filelock import FileLock
from rich.console import Console
from rich.text import Text

from benchmarks.report.plots import svgs
from benchmarks.report.tables import Section, sections
from fly_gym.terminal import printable, terminal_table

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>connectome-gym report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; color: #1d232b }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd }
img { width: 25rem; max-width: 100% }
table { border-collapse: collapse; margin: 1.5rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; white-space: nowrap }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #e3e6ea }
th { color: #556; font-weight: 500 } tr > :first-child { text-align: left; padding-left: 0 }
.verdict { background: #eef4fb; border-left: 4px solid #3a76b8; padding: .6rem 1rem } .note { color: #556 }
</style>
<h1>Does the wiring matter?</h1>
"""


def write_report(out: Path, console: Console) -> None:
    with FileLock(out / ".report.lock"):  # commands for different tasks may share the folder
        found = sections(out)
        with (out / "results.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["task", "arm", "seed", "metric", "value"])
            writer.writerows(
                [_inert(section.task), _inert(arm), seed, _inert(metric), value]
                for section in found
                for arm, seeds in section.runs.items()
                for seed, run in seeds.items()
                for metric, value in run["metrics"].items()
            )
        (out / "comparisons.json").write_text(json.dumps(_comparisons(found), indent=1), encoding="utf-8")
        (out / "report.md").write_text("\n".join(map(markdown, found)), encoding="utf-8")
        (out / "report.html").write_text(_PAGE + "\n".join(map(_html, found)), encoding="utf-8")
    for section in found:
        console.print(Text(printable(section.title), "bold"))
        for table in section.tables:
            console.print(Text(f"\n{printable(table.caption)}", "italic"), terminal_table(table.rows))
        console.print()
        for line in section.verdicts + section.notes:
            console.print(Text(printable(line)))


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[-+=@]", text) else text


def _comparisons(found: list[Section]) -> list[dict[str, Any]]:
    return [
        {"task": section.task}
        | {name: None if value in (-math.inf, math.inf) else value for name, value in dataclasses.asdict(one).items()}
        | {"curve": one.curve and one.curve[0]}
        | {name: getattr(one, name) for name in ("difference", "conclusion_permitted", "verdict")}
        for section in found
        for one in section.comparisons
    ]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&~$])", r"\\\1", printable(text))


def markdown_table(rows: list[list[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(rows[0]) - 1)
    return "".join(f"| {' | '.join(map(_escaped, row))} |\n" for row in (rows[0], rule, *rows[1:]))


def markdown(section: Section) -> str:
    parts = [f"## {_escaped(section.title)}\n", *(f"**{_escaped(verdict)}**\n" for verdict in section.verdicts)]
    parts += [f"{_escaped(table.caption)}:\n\n{markdown_table(table.rows)}" for table in section.tables]
    return "\n".join([*parts, *(f"{_escaped(note)}\n" for note in section.notes)])


def _html(section: Section) -> str:
    parts = [
        f"<h2>{escape(section.title)}</h2>",
        *(f'<p class="verdict">{escape(one)}</p>' for one in section.verdicts),
    ]
    parts += [
        f'<img alt="{name}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
        for name, svg in svgs(section)
    ]
    for caption, (headings, *rows) in section.tables:
        parts.append(f"<table><caption>{escape(caption)}</caption>")
        for tag, row in [("th", headings), *(("td", row) for row in rows)]:
            parts.append(f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>")
        parts.append("</table>")
    return "\n".join(parts + [f'<p class="note">{escape(note)}</p>' for note in section.notes])

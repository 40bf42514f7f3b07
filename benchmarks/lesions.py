"""A trained run under a list of lesions, each beside random lesions of the same size."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import policies
from benchmarks import results
from benchmarks.task import Task
from benchmarks.tasks import task_of
from benchmarks.trial import score
from fly_gym.brains import Brain
from fly_gym.lesions import Lesion, parse_lesions, reachable
from policies.agent import DecoderAgent

INTACT = "none"
_WATCHED_EPISODES, _WATCHED_STEPS = 2, 300
_SILENT = 1e-6


def study(
    folder: Path,
    lesions: Sequence[str],
    episodes: int | None = None,
    draws: int = 3,
    retrain: bool = False,
    on_row: Callable[[dict[str, Any]], object] = lambda row: None,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Rows for the intact brain and each lesion. They are added to the run's `lesions.json`, which reports show."""
    agent = policies.load(folder, **settings)
    brain = agent.environment.make_flock(1).pipeline.brain
    if brain is None or not isinstance(agent, DecoderAgent):
        raise ValueError(f"Lesions need a decoder that reads a brain in its environment, and {folder} has none.")
    if draws < 0 or (episodes is not None and episodes < 1):
        raise ValueError("There must be at least one episode, and draws cannot be negative.")
    parsed = parse_lesions(lesions)
    targets = [lesion.targets(brain) for lesion in parsed]
    task, run = task_of(agent.environment), results.read_json(folder / results.RESULT)
    seeds = policies.held_out_seeds(episodes or min(task.episodes, 300))
    stored = results.read_json(folder / results.LESIONS).get("rows", [])
    if stored and stored[0]["episodes"] != len(seeds):
        raise FileExistsError(
            f"{folder / results.LESIONS} was measured on {stored[0]['episodes']} episodes. Use as many, or delete it."
        )
    rows = {row["lesion"]: row for row in stored}
    columns = dict(task.columns) | ({"missed_left": "misses on the left"} if task.env_id == "FlyPong-v0" else {})
    already = agent.environment.settings.get("lesion", [])
    peak = _peak_traces(agent)

    def under(*more: Lesion) -> dict[str, float]:
        return score(task, agent, seeds, lesion=[*already, *map(str, more)])

    for lesion, chosen in [(None, np.empty(0)), *zip(parsed, targets, strict=True)]:
        name = INTACT if lesion is None else str(lesion)
        row: Any = rows.get(name) or {
            "lesion": name,
            "episodes": len(seeds),
            "columns": columns,
            "size": "",
            "note": "",
        }
        row = {"random": [], "retrained": {}} | row
        row["metrics"] = row.get("metrics") or (under() if lesion is None else under(lesion))
        if lesion is not None:
            row["size"] = f"{len(chosen):,} {'edges' if lesion.kind == 'cut-inhibition' else 'cells'}"
            row["note"] = caveat(lesion, chosen, brain, peak)
            row["random"] += [under(lesion.at_random(draw)) for draw in range(len(row["random"]), draws)]
            if retrain and not row["retrained"]:
                place = folder / "retrained" / results.folder_name(name)
                row["retrained"] = score(task, _retrained(agent, task, run, [*already, name], place, settings), seeds)
        rows[name] = row
        results.write_json(folder / results.LESIONS, {"rows": list(rows.values())})
        on_row(row)
    return [rows[name] for name in dict.fromkeys([INTACT, *map(str, parsed)])]


def caveat(lesion: Lesion, targets: np.ndarray, brain: Brain, peak: np.ndarray) -> str:
    """Why "no effect" would mean nothing here, if there is such a reason."""
    graph = brain.graph
    senders, receivers = (
        (graph.pre[targets], graph.post[targets]) if lesion.kind == "cut-inhibition" else (targets,) * 2
    )
    on_path = reachable(graph, brain.readout, backward=True)[receivers]
    if lesion.kind != "stimulate":
        if not (peak[senders] > _SILENT).any():
            return "these cells were silent anyway"
        on_path &= reachable(graph, brain.inputs)[senders]
    return "" if on_path.any() else "these cells lie on no path from input to readout"


def _peak_traces(agent: DecoderAgent) -> np.ndarray:
    """(neurons,) each cell's largest trace while the intact agent plays."""
    env = agent.make_env()
    brain = env.get_wrapper_attr("brain")
    everyone, peak = np.arange(brain.graph.n_neurons), np.zeros(brain.graph.n_neurons)
    for seed in policies.held_out_seeds(_WATCHED_EPISODES, "development"):
        for _ in policies.play(agent, env, seed, _WATCHED_STEPS):
            peak = np.maximum(peak, np.abs(brain.traces_at(everyone)).max(axis=0))
    return peak


def _retrained(
    agent: DecoderAgent, task: Task, run: dict[str, Any], lesions: list[str], out: Path, settings: dict[str, Any]
) -> policies.Agent:
    """A new decoder on the lesioned brain, with the run's own trainer, budget and seed where it recorded them."""
    if (out / results.FILE_NAME).exists():
        return policies.load(out, **settings)
    given = run.get("experiment", {})
    trainer = given.get("trainer", task.trainer)
    steps = given.get("steps", task.steps.get(trainer, task.steps["*"]))
    keywords = agent.environment.keywords({"lesion": lesions})
    return policies.train(agent.environment.env_id, trainer, steps, run.get("seed", 0), out, task.training, **keywords)

"""Run folders. A run is finished once its `result.json` exists, and reports read nothing but these small files."""

import json
import os
import platform
import re
import shutil
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import fly_gym
from benchmarks.tasks import TASKS
from fly_gym.digest import digest
from policies.checkpoint import FILE_NAME

FORMAT_VERSION = 2
RESULT, FAILURE, LESIONS, VARIED = "result.json", "failure.txt", "lesions.json", "varied"
_STARTED, _QUESTIONS = "unfinished", "questions.json"
_LIBRARIES = ("numpy", "numba", "torch", "gymnasium", "stable-baselines3")


def machine() -> dict[str, Any]:
    """Versions and hardware."""
    processor = platform.processor() or platform.machine()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        names = [line for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(":")[2].strip() if names else processor
    return {
        "processor": processor,
        "threads": fly_gym.get_threads(),
        "system": platform.system(),
        "python": platform.python_version(),
        "connectome-gym": fly_gym.__version__,
        **{library: version(library) for library in _LIBRARIES},
    }


def folder_name(name: str) -> str:
    """A task's or an arm's name, made safe on every system. One that had to change gets a hash, to stay distinct."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
    return name if safe == name else f"{safe}-{digest(name)[:6]}"


def refuse_to_clear(folder: Path) -> None:
    if (folder / _STARTED).exists():
        return
    if (folder / FILE_NAME).exists():
        raise FileExistsError(f"{folder} holds an agent that this command did not train. Choose another --out.")
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} holds files that this command did not write. Choose another --out.")


def begin(folder: Path) -> None:
    """Make an empty run folder. What an interrupted run left there is cleared, and nothing else ever is."""
    refuse_to_clear(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STARTED).touch()
    for path in folder.iterdir():  # the mark stays throughout, in case this is interrupted too
        if path.name != _STARTED:
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Whole or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        json.dump({"format_version": FORMAT_VERSION, **content}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def finish(folder: Path, result: dict[str, Any]) -> None:
    write_json(folder / RESULT, result)
    (folder / _STARTED).unlink()


def note_failure(folder: Path, text: str) -> None:
    (folder / FAILURE).write_text(text, "utf-8")


def note_questions(folder: Path, pairs: Sequence[Sequence[str]], presentation: dict[str, Any]) -> None:
    """The metric, the margin and the comparisons to test. Those add up: dropping one would weaken the correction."""
    folder.mkdir(exist_ok=True)
    earlier = read_json(folder / _QUESTIONS).get("compare", [])
    named = earlier + [pair for pair in pairs if pair not in earlier and pair[::-1] not in earlier]
    write_json(folder / _QUESTIONS, {"compare": named, "presentation": presentation})


def questions(out: Path, task: str) -> dict[str, Any]:
    return read_json(out / folder_name(task) / _QUESTIONS)


def read_all(out: Path) -> list[dict[str, Any]]:
    """Every finished run under `out`."""
    return [read_run(path.parent) for path in sorted(out.glob(f"*/*/*/{RESULT}"))]


def read_run(folder: Path) -> dict[str, Any]:
    """In the present format, with any lesion study."""
    result = read_json(folder / RESULT)
    if result["format_version"] == 1:
        result |= {"presentation": TASKS[result["experiment"]["task"]].presentation(), "arm_settings": {}, "curve": []}
    return result | {"lesions": read_json(folder / LESIONS).get("rows", [])}


def failures(out: Path) -> list[Path]:
    return sorted(path.parent for path in out.glob(f"*/*/*/{FAILURE}") if not (path.parent / RESULT).exists())


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
        newer = content["format_version"] > FORMAT_VERSION
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError) as error:
        remedy = "Delete its folder to run it again." if path.name == RESULT else "Delete it."
        raise ValueError(f"{path} is damaged ({error}). {remedy}") from None
    if newer:
        raise ValueError(f"{path} was written by a later version. Upgrade connectome-gym.")
    return content


def refuse_to_mix(out: Path, experiment: dict[str, Any], arms: Mapping[str, dict[str, Any]]) -> None:
    """Raise if `out` already has results for this task, or for one of these arms, from other settings."""
    for result in read_all(out):
        if result["experiment"]["task"] != experiment["task"]:
            continue
        earlier = result["experiment"] | {result["arm"]: result["arm_settings"]}
        now = experiment | {result["arm"]: arms.get(result["arm"], result["arm_settings"])}
        if earlier != now:
            raise FileExistsError(
                f"{out / folder_name(experiment['task'])} holds results from other settings "
                f"({'; '.join(_differences(earlier, now))}). "
                "Choose another --out, so that the two are neither mixed nor overwritten."
            )


def _differences(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    found = []
    for name in earlier | now:
        old, new = earlier.get(name), now.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            found += [f"{name} {difference}" for difference in _differences(old, new)]
        elif old != new:
            found.append(f"{name}: {str(old)[:60]} then, {str(new)[:60]} now")
    return found

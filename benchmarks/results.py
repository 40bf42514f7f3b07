"""Run folders. A run is finished once its `result.json` exists, and reports read nothing else."""

import json
import platform
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import fly_gym
from policies.checkpoint import FILE_NAME

FORMAT_VERSION = 1
RESULT = "result.json"
_STARTED = "unfinished"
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


def begin(folder: Path) -> None:
    """Make an empty run folder. What an interrupted run left there is cleared, and nothing else ever is."""
    if (folder / _STARTED).exists():
        shutil.rmtree(folder)
    elif (folder / FILE_NAME).exists():
        raise FileExistsError(f"{folder} holds an agent that this command did not train. Choose another --out.")
    elif folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} holds files that this command did not write. Choose another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STARTED).touch()


def finish(folder: Path, result: dict[str, Any]) -> None:
    partial = folder / f"{RESULT}.partial"
    partial.write_text(
        json.dumps({"format_version": FORMAT_VERSION, **result, "machine": machine()}, indent=1), "utf-8"
    )
    partial.replace(folder / RESULT)
    (folder / _STARTED).unlink()


def read_all(out: Path) -> list[dict[str, Any]]:
    """Every finished run under `out`."""
    return [_read(path) for path in sorted(out.glob(f"*/*/*/{RESULT}"))]


def _read(path: Path) -> dict[str, Any]:
    try:
        result = json.loads(path.read_bytes())
        newer = result["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged ({error}). Delete its folder to run it again.") from None
    if newer:
        raise ValueError(f"{path} was written by a later version. Upgrade connectome-gym.")
    return result


def refuse_to_mix(out: Path, experiment: dict[str, Any]) -> None:
    """Raise if `out` already has results for this task from other settings."""
    for result in read_all(out):
        earlier = result["experiment"]
        if earlier["task"] == experiment["task"] and earlier != experiment:
            differences = [
                f"{name}: {str(earlier.get(name))[:60]} then, {str(experiment.get(name))[:60]} now"
                for name in earlier | experiment
                if earlier.get(name) != experiment.get(name)
            ]
            raise FileExistsError(
                f"{out / earlier['task']} holds results from other settings ({'; '.join(differences)}). "
                "Choose another --out, so that the two are neither mixed nor overwritten."
            )

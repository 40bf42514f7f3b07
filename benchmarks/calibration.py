"""Finding the gains at which the real brain passes the causal gate."""

import itertools
from collections.abc import Iterator

from benchmarks.experiment import Experiment
from benchmarks.options import with_gain

_CENTRES = {"lif": None, "rnn": 2.0}
_HALF_OCTAVES = range(-8, 9)


def calibrate(experiment: Experiment) -> Iterator[tuple[float, list[str]]]:
    """Each gain from a sixteenth of the usual one to sixteen times it, and why it fails. No task score is involved."""
    if experiment.task.env_id is None:
        raise ValueError(f"{experiment.task_name} has no environment, and so no gate.")
    usual = _CENTRES.get(experiment.describe()["brain"]["name"]) or experiment.graph.lif_gain
    for step in _HALF_OCTAVES:
        gain = float(f"{usual * 2 ** (step / 2):.2g}")
        yield gain, with_gain(experiment, gain).gate("frozen", 0).failures


def passing_ranges(outcomes: list[tuple[float, list[str]]]) -> list[tuple[float, float]]:
    runs = [
        [gain for gain, _ in group]
        for failed, group in itertools.groupby(outcomes, lambda one: bool(one[1]))
        if not failed
    ]
    return [(gains[0], gains[-1]) for gains in runs]

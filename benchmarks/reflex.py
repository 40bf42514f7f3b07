"""The positive control: nothing trains, and real wiring should show reflexes that shuffles lose."""

from typing import Any

import numpy as np

from fly_gym import rewire
from fly_gym.reflexes import REFLEXES, reflex_responses
from fly_gym.settings import build_model


def measure_reflexes(experiment: Any, arm: str, seed: int) -> dict[str, float]:
    keywords = experiment.keywords(arm, seed)
    if keywords["brain"] == "direct":
        raise ValueError("A reflex needs a brain, and direct has none.")
    ends: dict[str, Any] = {
        "inputs": [pair[0] for pair in REFLEXES.values()],
        "readout": [pair[1] for pair in REFLEXES.values()],
    }
    graph = rewire(experiment.graph, keywords["wiring"], keywords["wiring_seed"], **ends)
    responses = reflex_responses(graph, build_model(keywords["brain"]), seed)
    if not all(response.driven > 0 for response in responses):
        raise ValueError("The stimulus did not move the cells that it drives, so their targets' silence says nothing.")
    metrics = {
        "success": np.mean([response.holds for response in responses]),
        "driven": np.mean([response.driven for response in responses]),
        **{
            name: np.mean([one.same_side - one.other_side for one in responses if one.reflex == name])
            for name in REFLEXES
        },
    }
    return {name: float(value) for name, value in metrics.items()}

"""Two reflexes that real wiring has without any training: the positive control, and a check on a converted release."""

from typing import NamedTuple

import numpy as np

from fly_gym.brains import LIF, NeuronModel
from fly_gym.connectome import Connectome

REFLEXES = {"escape": ("LC4|LPLC2", "DNp01"), "turning": ("LC10a", "DNa02")}
_SIDES = ("left", "right")
_CURRENT, _UPDATES = 0.5, 200
_LEAST_RESPONSE = 0.02  # four spikes a second, in the LIF


class Response(NamedTuple):
    """How far mean traces rose over those of an unstimulated fly."""

    reflex: str
    side: str
    driven: float
    same_side: float
    other_side: float

    @property
    def holds(self) -> bool:
        return self.same_side >= max(_LEAST_RESPONSE, 2 * self.other_side)


def reflex_responses(graph: Connectome, model: NeuronModel | None = None, seed: int = 0) -> list[Response]:
    """Drive each reflex's visual cells on one side, for one second of the LIF, and read its descending neurons."""
    responses = []
    for reflex, (senders, receivers) in REFLEXES.items():
        brain = (model or LIF()).build(graph, 3, senders, receivers)
        brain.reset([seed] * 3)
        driven = np.array([graph.labels["side"].matching(side)[brain.inputs] for side in _SIDES])
        brain.step(_CURRENT * np.vstack([driven, 0 * driven[0]]), _UPDATES)
        for fly, (side, other) in enumerate((_SIDES, _SIDES[::-1])):
            groups = ((senders, side), (receivers, side), (receivers, other))
            means = [brain.traces(f"{cells} & side={where}").mean(axis=1) for cells, where in groups]
            responses.append(Response(reflex, side, *(float(mean[fly] - mean[2]) for mean in means)))
    return responses

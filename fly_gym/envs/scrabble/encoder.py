"""Each candidate move as a smell: a pattern of current in the antennal lobe's projection neurons."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from fly_gym.connectome import Connectome
from fly_gym.envs.scrabble.tiles import CONSONANTS, COUNTS, RACK_SIZE, VALUES, VOWELS
from fly_gym.senses.encoder import Pathway
from fly_gym.senses.random_projection import sparse_mixture

_FULL_SCORE, _LATE_BAG, _LIMIT = 40, 14, 8.0
_PAIRS = COUNTS > 1
_TURN_FEATURES = 6
_TURN_COPIES = 4  # these matter in every move, so more cells carry them
_FEATURES = _TURN_FEATURES + 27 + _PAIRS.sum() + 2 * 5


@dataclass(frozen=True)
class Candidates:
    """One row for each candidate, run from rest. Features are its score, the tiles that it keeps, and the bag's state.

    They say what a move is, and nothing of what any tile is worth later. A padded row gets no current.
    """

    seed: int = 0
    gain: float = 0.5
    fan_in: int = 1
    """Features for each cell."""

    default_inputs = "ALPN"

    def wire(self, graph: Connectome, cells: np.ndarray, world: gymnasium.Env) -> Pathway:
        senses: Any = world.observation_space
        copies = np.where(np.arange(_FEATURES) < _TURN_FEATURES, _TURN_COPIES, 1)
        mixture = sparse_mixture(len(cells), copies.sum(), self.fan_in, self.seed)
        projection = self.gain * mixture @ np.eye(_FEATURES).repeat(copies, axis=0)
        return Pathway(self, _sense, projection, (0.0, _LIMIT), rows=senses["scores"].shape[0], carries_state=False)


def _sense(senses: dict[str, np.ndarray], memory: None) -> tuple[np.ndarray, None]:
    leaves, listed, bag = senses["leaves"].astype(np.int64), senses["listed"], senses["bag"][0]
    scores, kept = senses["scores"] / _FULL_SCORE, leaves.sum(axis=1)
    turn = [
        np.ones(len(listed)),
        np.log1p(scores),
        (scores - scores.max() + 1).clip(0),  # against the best on offer, which keeps close calls apart at any score
        np.full(len(listed), max(1 - bag / _LATE_BAG, 0)),
        (bag == 0) * (leaves @ VALUES[:27]) / 10,
        (bag == 0) * (kept > 0),
    ]
    balance = [(leaves @ kind)[:, None] > np.arange(RACK_SIZE - 2) for kind in (VOWELS, CONSONANTS)]
    tiles = np.column_stack([leaves > 0, (leaves[:, _PAIRS] - 1).clip(0, 2), *balance]) * (bag > 0)
    return np.minimum(np.column_stack([*turn, tiles]) * listed[:, None], _LIMIT), None

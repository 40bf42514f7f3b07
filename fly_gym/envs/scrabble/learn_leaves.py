"""`python -m fly_gym.envs.scrabble.learn_leaves` learns the teacher's leave values by self-play, and rewrites them.

It is policy iteration with least-squares temporal differences: a leave is worth the next turn's score, less an average
turn's, plus the worth of the leave after that.
"""

import json

import numpy as np

from fly_gym.envs.scrabble.choices import Choices
from fly_gym.envs.scrabble.game import Game
from fly_gym.envs.scrabble.lexicon import Lexicon, load_lexicon
from fly_gym.envs.scrabble.players import LEAVE_TERMS, WEIGHTS_FILE, equities, leave_terms, self_play
from fly_gym.envs.scrabble.tiles import RACK_SIZE

_FIRST_SEED = 4_000_000_000  # apart from the seeds of training, development and evaluation
_EXPLORATION_POINTS = 4.0
_RIDGE = 8.0


def learn(lexicon: Lexicon, games: tuple[int, ...] = (1000, 1500, 5000)) -> np.ndarray:
    """One weight for each of `LEAVE_TERMS`, after a round of each number of games. Keeping nothing is worth 0."""
    weights = np.zeros(len(LEAVE_TERMS))
    for index in range(len(games)):
        seeds = range(_FIRST_SEED + sum(games[:index]), _FIRST_SEED + sum(games[: index + 1]))
        kept, scores, kept_next = map(
            np.concatenate, zip(*(_turns(lexicon, seed, weights) for seed in seeds), strict=True)
        )
        now = np.column_stack([leave_terms(kept), np.ones(len(kept))])  # the last weight is the average turn
        later = np.column_stack([leave_terms(kept_next), np.zeros(len(kept))])
        weights = np.linalg.solve(now.T @ (now - later) + _RIDGE * np.eye(now.shape[1]), now.T @ scores)[:-1]
        weights[-sum("vowels" in term for term in LEAVE_TERMS) :] -= leave_terms(np.zeros_like(kept[:1])) @ weights
    return weights


def _turns(lexicon: Lexicon, seed: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each leave of one game while the bag lasts, with the same player's next score and next leave."""
    leaves, scores = [], []

    def player(game: Game, choices: Choices, rng: np.random.Generator) -> int:
        chosen = int((equities(game, choices, weights) + rng.normal(0, _EXPLORATION_POINTS, len(choices))).argmax())
        if len(game.bag) >= RACK_SIZE:
            leaves.append(choices.leaves[chosen])
            scores.append(choices.scores[chosen])
        return chosen

    self_play(lexicon, seed, player)
    return np.array(leaves)[:-2], np.array(scores)[2:], np.array(leaves)[2:]


if __name__ == "__main__":
    learned = dict(zip(LEAVE_TERMS, learn(load_lexicon()).round(2).tolist(), strict=True))
    WEIGHTS_FILE.write_text(json.dumps(learned, indent=1) + "\n", encoding="utf-8")

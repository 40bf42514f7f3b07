"""Predicting who wins a game of Scrabble from one position, through the Kenyon cells or from the raw input."""

import functools
from typing import Any

import numpy as np
from scipy import sparse, special

from benchmarks.probe import fit
from benchmarks.records import load_games
from fly_gym import MushroomBody, rewire
from fly_gym.envs.scrabble import BOARDS, Board, tiles
from fly_gym.settings import build_model

_TEST_SHARE = 0.2
_STRENGTHS = (10_000.0, 1000.0, 100.0)
_CHUNK = 1024


@functools.lru_cache(maxsize=1)
def _dataset(records: str) -> tuple[dict[str, list[np.ndarray]], np.ndarray, np.ndarray]:
    """Each encoding's blocks of features, whether the mover won, and the game, for each placement. Ties are dropped."""
    games = [game for game in load_games(records) if game.totals[0] != game.totals[1] and game.positions]
    if len(games) < 20:
        raise ValueError(f"Only {len(games)} of those games have a winner. The experiment needs at least 20.")
    rows = [(number, game, position) for number, game in enumerate(games) for position in game.positions]
    squares = np.array([position.squares.ravel() for *_, position in rows])
    premium = {name: Board(name).premiums.prod(axis=2).ravel() > 1 for name in BOARDS}
    open_premiums = np.array([premium[game.board] for _, game, _ in rows]) & (squares == 0)
    grade = np.digitize(tiles.VALUES, (1, 2, 5)).astype(np.uint8)[squares]  # two bits
    leave = np.array([np.bincount(tiles.codes(position.leave), minlength=27) for *_, position in rows])
    remaining = tiles.COUNTS.sum() - (squares > 0).sum(axis=1, keepdims=True)
    spread = np.array([[position.spread] for *_, position in rows])
    lead = np.hstack([spread, spread / np.sqrt(remaining + 1)])  # a lead is safer with fewer tiles to come
    encodings = {
        "earlier": [np.hstack([squares > 0, grade & 1, grade >> 1, open_premiums]), leave, remaining],
        "success": [lead[:, :1], lead[:, 1:], leave, remaining],
    }
    won = np.array([game.totals[position.player] > game.totals[1 - position.player] for _, game, position in rows])
    return encodings, won, np.array([number for number, *_ in rows])


def measure_winner(experiment: Any, arm: str, seed: int) -> dict[str, float]:
    """The seed draws the split by game, the projection into the ALPNs and any shuffle."""
    keywords = experiment.keywords(arm, seed)
    encodings, won, game = _dataset(keywords["records"])
    rank = np.random.default_rng(seed).permutation(game.max() + 1)[game] / (game.max() + 1)
    test, validation = rank < _TEST_SHARE, (rank >= _TEST_SHARE) & (rank < 2 * _TEST_SHARE)
    majority = (won[test] == (won[~test].mean() > 0.5)).mean()
    metrics = {"games": float(game.max() + 1), "positions": float(len(won)), "majority": float(majority)}
    for name, blocks in encodings.items():
        features: Any = np.hstack([_standardised(block, ~test) for block in blocks])
        if keywords["brain"] != "direct":
            features = _kenyon_code(experiment, keywords, features, seed)
        rest = ~test & ~validation
        scores = [
            fit(features[rest], won[rest], one).score(features[validation], won[validation]) for one in _STRENGTHS
        ]
        metrics[name] = float(
            fit(features[~test], won[~test], _STRENGTHS[np.argmax(scores)]).score(features[test], won[test])
        )
    return metrics


def _standardised(block: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Each block gets the same total variance, or 900 squares would drown the rack."""
    values = block.astype(np.float32)
    values -= values[training].mean(axis=0)
    return values / max(np.sqrt(values[training].var(axis=0).sum()), 1e-6)


def _kenyon_code(experiment: Any, keywords: dict[str, Any], features: np.ndarray, seed: int) -> sparse.csr_array:
    """For the Kenyon cells that contact an MBON, since a readout's coefficient is shared out among those."""
    model = build_model(keywords["brain"])
    if not isinstance(model, MushroomBody):
        raise ValueError("The winner is predicted through brain='mushroom_body'.")
    cells = {name: keywords.get(name, model.needs[name]) for name in ("inputs", "readout")}
    circuit = experiment.graph.subcircuit(keywords.get("circuit", model.needs["circuit"]))
    graph = rewire(circuit, keywords["wiring"], keywords["wiring_seed"], layers=model.layers, **cells)
    brain = model.build(graph, _CHUNK, **cells)
    heard = graph.matrix()[brain.readout][:, graph.indices("MBON")].sum(axis=1) > 0
    projection = np.random.default_rng([seed, 1]).standard_normal((features.shape[1], len(brain.inputs)), np.float32)
    currents = special.expit(features @ projection)
    chunks = np.split(currents, range(_CHUNK, len(currents), _CHUNK))
    return sparse.vstack(
        [sparse.csr_array(brain.step(chunk, 1, range(len(chunk)))[:, heard]) for chunk in chunks]
    ).tocsr()

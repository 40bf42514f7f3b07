"""Scrabble-v0, and the game under it."""

from fly_gym.envs.scrabble.board import BOARDS, Board, Play
from fly_gym.envs.scrabble.game import Game, IllegalMoveError, Move
from fly_gym.envs.scrabble.gcg import Record, read_gcg, replay, write_gcg
from fly_gym.envs.scrabble.lexicon import Lexicon, load_lexicon
from fly_gym.envs.scrabble.world import ScrabbleWorld

__all__ = [
    "BOARDS",
    "Board",
    "Game",
    "IllegalMoveError",
    "Lexicon",
    "Move",
    "Play",
    "Record",
    "ScrabbleWorld",
    "load_lexicon",
    "read_gcg",
    "replay",
    "write_gcg",
]

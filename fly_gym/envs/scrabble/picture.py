"""The board as a picture, for people to watch."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fly_gym.envs.scrabble import tiles
from fly_gym.envs.scrabble.game import Game

_WIDTH, _FOOTER = 420, 36
_SQUARES = {".": "#e7e2d3", "d": "#b5d8ec", "t": "#5b9fd0", "q": "#2f6690", "D": "#f1b9b0", "T": "#dd6a58", "Q": "#a33"}
_font = functools.cache(ImageFont.load_default)


def draw(game: Game, seat: int) -> np.ndarray:
    step = _WIDTH / game.board.size
    picture = Image.new("RGB", (_WIDTH, _WIDTH + _FOOTER), "white")
    pen = ImageDraw.Draw(picture)
    for row, (marks, letters) in enumerate(zip(game.board.layout, map(tiles.spelled, game.board.squares), strict=True)):
        for column, (mark, letter) in enumerate(zip(marks, letters, strict=True)):
            x, y = column * step, row * step
            pen.rounded_rectangle(
                (x + 1, y + 1, x + step - 2, y + step - 2), 3, _SQUARES[mark] if letter == "?" else "#f3c969"
            )
            if letter != "?":
                ink = "#b3261e" if letter.islower() else "black"
                pen.text((x + step / 2, y + step / 2), letter.upper(), ink, _font(step * 0.65), "mm")
    footer = f"{' '.join(game.racks[seat])}      {game.scores[seat]} - {game.scores[1 - seat]}      bag {len(game.bag)}"
    pen.text((_WIDTH / 2, _WIDTH + _FOOTER / 2), footer, "black", _font(18), "mm")
    return np.array(picture)

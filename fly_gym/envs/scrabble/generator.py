"""Every legal placement, by the method of Appel and Jacobson (1988).

The beginnings of words that the rack can spell are listed once. Each is then tried before each anchor, an empty square
beside a tile, and extended rightward through letters that the cross-words allow.
"""

import numpy as np
from numba import njit

from fly_gym import simd
from fly_gym.envs.scrabble import tiles
from fly_gym.envs.scrabble.board import Board, Play, cross_scores, score
from fly_gym.envs.scrabble.lexicon import Lexicon
from fly_gym.envs.scrabble.tiles import AS_BLANK, RACK_SIZE

# The columns of a table of placements. USED has a bit for each place in the rack, and PLACED a byte for each tile.
SCORE, USED, DOWN, LINE, START, PLACED = range(6)
_ANY = (1 << 27) - 2
_ROOT = 1
_STACK = 64 * (RACK_SIZE + 1)


def placements(board: Board, rack: str, lexicon: Lexicon) -> np.ndarray:
    """(placements, 6), each once. Of equal tiles, the first in the rack are used."""
    return _generate(board.squares, board.premiums, tiles.codes(rack), lexicon.children, lexicon.letters)


def as_play(board: Board, placement: np.ndarray) -> Play:
    _, _, down, line, start, placed = placement.tolist()
    new, word = list(placed.to_bytes(RACK_SIZE, "big").lstrip(b"\0")), ""
    for there in (board.squares[start:, line] if down else board.squares[line, start:]).tolist():
        if not (there or new):
            break
        word += "." if there else chr(ord("@") + new.pop())
    return Play(start, line, True, word) if down else Play(line, start, False, word)


@njit(cache=True, nogil=True)
def _grown(table: np.ndarray) -> np.ndarray:
    return np.concatenate((table, np.empty_like(table)))


@njit(cache=True, nogil=True)
def _rack_tables(rack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places that hold each kind of tile, and the letters that are left to play after each set of places."""
    places, playable = np.zeros(27, np.int64), np.zeros(1 << RACK_SIZE, np.int64)
    for place, tile in enumerate(rack):
        places[tile] |= 1 << place
        for used in range(len(playable)):
            if not used >> place & 1:
                playable[used] |= 1 << tile if tile else _ANY
    return places, playable


@njit(cache=True, nogil=True, inline="always")
def _branch(table: np.ndarray, top: int, state: tuple, options: int, places: np.ndarray, children: np.ndarray) -> int:
    """Add a row for each way to play a letter of `options` next. A state is (node, used, placed, count, at)."""
    node, used, placed, count, at = state
    while options:
        letter = np.int64(simd.lowest_bit(np.uint64(options)))
        options &= options - 1
        for kind, code in ((letter, letter), (0, letter + AS_BLANK)):
            free = places[kind] & ~used
            if free:
                table[top, 0], table[top, 1] = children[node, letter], used | (free & -free)
                table[top, 2], table[top, 3], table[top, 4] = placed | code << 8 * count, count + 1, at + 1
                top += 1
    return top


@njit(cache=True, nogil=True)
def _beginnings(
    places: np.ndarray, playable: np.ndarray, children: np.ndarray, letters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """States, shortest first and starting with the empty one, and the letters with which each could go on."""
    states = np.zeros((1024, 5), np.int64)
    states[0, 0], done, top = _ROOT, 0, 1
    while done < top:
        if top + 64 > len(states):
            states = _grown(states)
        node, used, placed, count = states[done, 0], states[done, 1], states[done, 2], states[done, 3]
        if count < RACK_SIZE - 1:
            top = _branch(states, top, (node, used, placed, count, 0), letters[node] & playable[used], places, children)
        done += 1
    onward = np.array([letters[states[i, 0]] & playable[states[i, 1]] for i in range(top)])
    return states[:top][onward != 0], onward[onward != 0]


@njit(cache=True, nogil=True)
def _cross_checks(
    squares: np.ndarray, row: int, crossing: np.ndarray, children: np.ndarray, letters: np.ndarray
) -> np.ndarray:
    """The letters that make a word with what lies above and below each square. One more entry marks the edge."""
    size = len(squares)
    allowed = np.zeros(size + 1, np.int64)
    for column in range(size):
        if crossing[column] < 0:
            allowed[column] = _ANY
        elif not squares[row, column]:
            first, above = row, _ROOT
            while first and squares[first - 1, column]:
                first -= 1
            for at in range(first, row):
                above = children[above, squares[at, column] % AS_BLANK]
            for letter in range(1, 27):
                node, at = children[above, letter], row + 1
                while node and at < size and squares[at, column]:
                    node, at = children[node, squares[at, column] % AS_BLANK], at + 1
                allowed[column] |= (letters[node] & 1) << letter
    return allowed


@njit(cache=True, nogil=True)
def _generate(
    squares: np.ndarray, premiums: np.ndarray, rack: np.ndarray, children: np.ndarray, letters: np.ndarray
) -> np.ndarray:
    size, opening = len(squares), not squares.any()
    places, playable = _rack_tables(rack)
    beginnings, onward = _beginnings(places, playable, children, letters)
    rack_tables = (places, playable, beginnings, onward)
    found, count, stack = np.empty((2048, 6), np.int64), 0, np.empty((_STACK, 5), np.int64)
    for down in range(2):
        for row in range(size):
            line, crossing = squares[row], cross_scores(squares, row)
            along = (line, premiums[row], crossing, _cross_checks(squares, row, crossing, children, letters))
            room = 0  # empty squares to the left that are not anchors
            for anchor in range(size):
                after_tile = anchor > 0 and line[anchor - 1] > 0
                beside = after_tile or crossing[anchor] >= 0 or (anchor + 1 < size and line[anchor + 1] > 0)
                if line[anchor] or not (beside or (opening and row == anchor == size // 2)):
                    room = 0 if line[anchor] else room + 1
                    continue
                first, fixed = anchor, _ROOT
                while first and line[first - 1]:
                    first -= 1
                for at in range(first, anchor):
                    fixed = children[fixed, line[at] % AS_BLANK]
                place = (down, row, first, anchor, room, fixed)
                before, count, room = count, -1, 0
                while count < 0:
                    count = _extend(place, along, rack_tables, children, letters, stack, found, before)
                    if count < 0:
                        found = _grown(found)
        squares, premiums = squares.T.copy(), premiums.transpose(1, 0, 2).copy()
    return found[:count]


@njit(cache=True, nogil=True)
def _extend(
    place: tuple[int, ...],
    along: tuple[np.ndarray, ...],
    rack_tables: tuple[np.ndarray, ...],
    children: np.ndarray,
    letters: np.ndarray,
    stack: np.ndarray,
    found: np.ndarray,
    count: int,
) -> int:
    """Add one anchor's placements to `found`. Returns the new count, or -1 if they do not fit.

    Growing the table in here would make numba count references in every loop.
    """
    down, row, first, anchor, room, fixed = place
    line, bonus, crossing, allowed = along
    places, playable, beginnings, onward = rack_tables
    for i in range(len(beginnings)):
        length = beginnings[i, 3]
        if length > room:
            break
        options = (letters[fixed] & playable[0] if first < anchor else onward[i]) & allowed[anchor]
        if not options:
            continue
        state = (fixed if first < anchor else beginnings[i, 0], beginnings[i, 1], beginnings[i, 2], length, anchor)
        top, start = _branch(stack, 0, state, options, places, children), first - length
        while top:
            top -= 1
            node, used, placed, tiles, at = stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3], stack[top, 4]
            while node and at < len(line) and line[at]:
                node, at = np.int64(children[node, line[at] % AS_BLANK]), at + 1
            # One tile that makes a word each way is listed as across.
            if letters[node] & 1 and not (down and tiles == 1 and crossing[anchor] >= 0):
                if count == len(found):
                    return -1
                points = score(line, bonus, crossing, start, placed)
                for column, value in enumerate((points, used, down, row, start, placed)):
                    found[count, column] = value
                count += 1
            options = letters[node] & playable[used] & allowed[at]
            top = _branch(stack, top, (node, used, placed, tiles, at), options, places, children)
    return count

"""`python -m fly_gym.envs.scrabble.build_lexicon FOLDER` rewrites the built-in word list from SCOWL's files.

FOLDER is where Debian's `scowl` package puts its lists. SCOWL keeps names and most abbreviations in files of their own.
"""

import lzma
import re
import sys
from pathlib import Path

from fly_gym.envs.scrabble.lexicon import BUILT_IN

_SIZE = 70  # SCOWL's "large" dictionary; beyond it come words that few dictionaries hold
# Model-labelled, from reading SCOWL's short entries: abbreviations, symbols, plurals of letters, names and fragments.
_NOT_WORDS = """cs gs kb ks lm ln ls lx mb mf ms ps rs ss ts aeq csc dkl hhd ssh csch kcal psia psid sech tanh hoc moi
oui quo situ coli mkay york cesar dixie dumbo intel lurex muzak taser vedic versa bueno abies"""
_TWO_LETTER_WORDS = "ag ba da ef fe fy io ko ky na ny ou oy po te ug un ur yu za zo"  # from size 80


def words(folder: Path) -> list[str]:
    found = set(_TWO_LETTER_WORDS.split())
    for spelling in ("english", "american", "british"):
        for path in folder.glob(f"{spelling}-words.*"):
            if int(path.suffix[1:]) <= _SIZE:
                found.update(re.findall(r"^[a-z]{2,15}$", path.read_text("latin-1"), re.MULTILINE))
    if len(found) < 100_000:
        raise ValueError(f"{folder} does not hold SCOWL's lists, such as english-words.10.")
    return sorted(found - set(_NOT_WORDS.split()))


if __name__ == "__main__":
    BUILT_IN.write_bytes(lzma.compress("\n".join(words(Path(sys.argv[1]))).encode()))

"""Looking things up by name, with errors that say what the choices are."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest known names, or nothing if none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower(), by_lower, n=3)
    return f" Did you mean {' or '.join(repr(by_lower[match]) for match in near)}?" if near else ""


def choose(kind: str, name: str, choices: Mapping[str, T]) -> T:
    """`choices[name]`, or a `ValueError` that lists the choices."""
    if not isinstance(name, str) or name not in choices:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")
    return choices[name]

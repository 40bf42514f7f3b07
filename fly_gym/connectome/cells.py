"""Choosing cells by annotation or by id."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fly_gym.names import choose, did_you_mean

FIELDS = ("superclass", "cell_class", "sub_class", "cell_type", "side", "transmitter")
_BARE_FIELDS = ("cell_type", "cell_class", "superclass", "sub_class")
_FIELD_NAMES = {field: field for field in FIELDS} | {"class": "cell_class", "type": "cell_type"}

Selector: TypeAlias = str | int | Mapping[str, Any] | Iterable[Any]
"""A population.

- `"DNg02*"`, `"descending"`: a pattern, for the first of type, class, superclass and sub-class that it matches.
- `"LC4|LPLC2 & side=left"`, `"superclass!=optic"`: `|` joins patterns, and every `&` term must hold.
- `{"cell_type": ["LC4", "LPLC2"], "side": "left"}`: the same as a mapping.
- An id, as an integer or a string of digits.
- A list of any of these: their union.
"""


@dataclass(frozen=True, eq=False)
class Labels:
    """One annotation: each cell's index into the sorted `names`. An unlabelled cell has the name `""`."""

    codes: np.ndarray
    names: tuple[str, ...]

    @classmethod
    def of(cls, values: Iterable[str]) -> "Labels":
        values = [str(value) for value in values]
        names = sorted(set(values))
        code = {name: position for position, name in enumerate(names)}
        return cls(np.array([code[value] for value in values], np.int32), tuple(names))

    def take(self, cells: np.ndarray) -> "Labels":
        used, codes = np.unique(self.codes[cells], return_inverse=True)
        return Labels(codes.astype(np.int32), tuple(self.names[code] for code in used))

    def strings(self) -> np.ndarray:
        """Each cell's label."""
        return np.array(self.names, object)[self.codes]

    def matching(self, pattern: str) -> np.ndarray:
        """Mask of the cells whose label is `pattern`, or fits it with `*` and `?` as wildcards."""
        fits = re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match
        return np.array([fits(name) is not None for name in self.names])[self.codes]


def select(ids: np.ndarray, labels: Mapping[str, Labels], selector: Selector) -> np.ndarray:
    """Mask of the selected cells. A pattern or id that matches nothing is an error, since it is usually a typo."""
    if isinstance(selector, Mapping):
        terms = [
            _matching(labels, field, [value] if isinstance(value, str) else value) for field, value in selector.items()
        ]
        return np.logical_and.reduce([np.ones(len(ids), bool), *terms])
    if isinstance(selector, str) and not _is_id(selector):
        return np.logical_and.reduce([_term(labels, term) for term in selector.split("&")])
    if isinstance(selector, np.ndarray) and selector.dtype.kind == "i":
        return _with_ids(ids, selector)
    items = list(selector) if isinstance(selector, Iterable) and not isinstance(selector, str) else [selector]
    mask = _with_ids(ids, np.array([min(int(item), 2**63 - 1) for item in items if _is_id(item)], np.int64))
    for item in items:
        if _is_id(item):
            continue
        if not isinstance(item, Iterable):
            raise TypeError(
                f"{item!r} does not name cells. Give a pattern, or an id as an integer or a string: "
                "a float cannot hold an 18-digit id."
            )
        mask |= select(ids, labels, item)
    return mask


def selector_to_json(selector: Selector) -> Any:
    """The same selector as plain data, with ids as strings so that no JSON reader rounds them."""
    if isinstance(selector, Mapping):
        return {field: selector_to_json(value) for field, value in selector.items()}
    if isinstance(selector, Iterable) and not isinstance(selector, str):
        return [selector_to_json(item) for item in selector]
    return str(selector)


def _is_id(item: Any) -> bool:
    return item.isdecimal() if isinstance(item, str) else np.issubdtype(type(item), np.integer)


def positions(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted id is among the sorted `ids`. An unknown one gets a neighbour's place."""
    return np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)


def _with_ids(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = positions(ids, wanted)
    if (missing := wanted[ids[found] != wanted]).size:
        raise ValueError(
            f"No cell has the id {missing[0]} ({len(missing)} unknown in all). "
            "Ids change between releases: use those of this connectome, or choose cells by type."
        )
    return np.bincount(found.ravel(), minlength=len(ids)) > 0


def _term(labels: Mapping[str, Labels], term: str) -> np.ndarray:
    field, equals, patterns = term.rpartition("=")
    negated = field.endswith("!")
    name = field.removesuffix("!").strip() if equals else None
    choices = [pattern.strip() for pattern in patterns.split("|")]
    return ~_matching(labels, name, choices, required=False) if negated else _matching(labels, name, choices)


def _matching(
    labels: Mapping[str, Labels], field: str | None, patterns: Iterable[str], required: bool = True
) -> np.ndarray:
    fields = _BARE_FIELDS if field is None else (choose("annotation", field, _FIELD_NAMES),)
    mask = np.zeros(len(labels["side"].codes), bool)
    for pattern in patterns:
        if field is None and not pattern:
            raise ValueError("A cell pattern is empty. Write one such as 'LC4', or 'LC4|LPLC2 & side=left'.")
        for name in fields:
            if (found := labels[name].matching(pattern)).any():
                break
        else:
            hint = did_you_mean(pattern, (label for name in fields for label in labels[name].names))
            # Excluding what is absent is harmless, unless it looks like a misspelling of what is present.
            if required or hint:
                raise ValueError(
                    f"No cell's {' or '.join(fields)} matches {pattern!r}."
                    + (hint or " Patterns are case-sensitive and take * and ? as wildcards.")
                )
        mask |= found
    return mask

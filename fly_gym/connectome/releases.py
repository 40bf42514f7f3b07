"""The official releases: where their files are, whose they are, and what a sound conversion must come to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fly_gym.cache import cache_folder
from fly_gym.connectome.graph import Connectome
from fly_gym.download import Remote


@dataclass(frozen=True)
class Release:
    folder_name: str
    files: Mapping[str, Remote]
    """By the reader's name for each table."""
    credit: str
    counts: Mapping[str, int]
    """As published, at the default threshold."""

    @property
    def folder(self) -> Path:
        return cache_folder() / "downloads" / self.folder_name


def _at(base: str, name: str, size: int | None = None, sha256: str | None = None) -> Remote:
    return Remote(name, f"https://storage.googleapis.com/{base}/{name}", size, sha256)


_FLYWIRE, _MALECNS = "flywire-data/codex/data/fafb/783", "flyem-male-cns/v1.0/connectome-data/flat-connectome"
_CODEX = {
    "neurons": _at(
        _FLYWIRE, "neurons.csv.gz", 1679884, "6a6b3759e635f0f35a677d169052362131ec61d95f55919298b55c43fce4e719"
    ),
    "classification": _at(
        _FLYWIRE, "classification.csv.gz", 934402, "e946b552f4056dfc977707be0674609832c3f64332a22d69dc0d9615e7aae663"
    ),
    **{
        table: _at(_FLYWIRE, f"{table}.csv.gz")
        for table in ("consolidated_cell_types", "column_assignment", "coordinates")
    },
}
_FLYWIRE_CREDIT = (
    "FlyWire v783, an adult female brain. Treat it as CC BY-NC 4.0, and cite Dorkenwald et al. 2024, Schlegel et al. "
    "2024, Eckstein et al. 2024 (transmitters) and Matsliah et al. 2024 (eye columns)."
)
RELEASES = {
    "flywire": Release(
        "flywire",
        _CODEX
        | {
            "connections": _at(
                _FLYWIRE,
                "connections.csv.gz",
                50289304,
                "d49dd692e59e153aa3c83f5257bfc0eff51247b86d7bb183386c6d1622c70fc9",
            )
        },
        _FLYWIRE_CREDIT,
        {"neurons": 139_255, "edges": 2_700_513, "synapses": 34_153_566},
    ),
    "flywire-princeton": Release(
        "flywire",
        _CODEX
        | {
            "connections": _at(
                _FLYWIRE,
                "connections_princeton.csv.gz",
                68456801,
                "445f996bf6c4b1803b9ba186189138a3061ff8623aa94c0abcf38af30a5bd48b",
            )
        },
        _FLYWIRE_CREDIT,
        {"neurons": 139_255},
    ),
    "malecns": Release(
        "malecns",
        {
            "annotations": _at(
                _MALECNS,
                "body-annotations-male-cns-v1.0-minconf-0.5.feather",
                14483314,
                "2177e246113e4cfbf1e7772ec37c6da1955ff22e8063d0b1f833101f99a9a3b2",
            ),
            "transmitters": _at(
                _MALECNS,
                "body-neurotransmitters-male-cns-v1.0.feather",
                43282834,
                "95c9289220663abeb3409f3ad9e5a7f8a53f8093f5139d15502cd08da8879621",
            ),
            "weights": _at(
                _MALECNS,
                "connectome-weights-male-cns-v1.0-minconf-0.5.feather",
                1051241946,
                "e35da783d1c686b2b58b3b87cd6a403ae43bfcfba8bff28e08ef752c1a56afc1",
            ),
        },
        "MaleCNS v1.0, an adult male's brain and nerve cord. It is under CC BY 4.0; cite Berg et al. 2026.",
        {"neurons": 166_700, "edges": 10_520_431},
    ),
}


def check(graph: Connectome, counts: Mapping[str, int]) -> Iterator[str]:
    """A line for each published count, and for each reflex on each side."""
    from fly_gym.reflexes import reflex_responses  # the brains import this package

    for name, published in counts.items():
        found = getattr(graph, f"n_{name}")
        yield f"{found:,} {name}: " + (
            "as published." if found == published else f"MISMATCH, {published:,} were published."
        )
    try:
        for one in reflex_responses(graph):
            traces = f"traces of {one.same_side:.2f} on that side and {one.other_side:.2f} on the other"
            outcome = "holds" if one.holds else "FAILS"
            yield f"The {one.side} {one.reflex} reflex {outcome}: {traces}."
    except ValueError as error:
        yield f"The reflexes cannot be checked: {error}"

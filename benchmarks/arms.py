"""The arms of a comparison, as plain data."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fly_gym.connectome.rewiring import WIRINGS
from fly_gym.names import choose
from policies import Baseline, Plastic
from policies.baselines import KINDS

_INTERFACE = ("connectome", "min_synapses", "inputs", "readout", "encoder", "wiring", "wiring_seed")
_OTHER_SHUFFLES = 1_000_000


@dataclass(frozen=True)
class Arm:
    kind: Literal["brain", "direct", "baseline", "random", "constant", "teacher"] = "brain"
    wiring: str = "real"
    network: str | Plastic | Baseline | None = None
    """What trains beside the decoder, as in `policies.train`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Keywords of the wrapper or the world that this arm changes, such as a `lesion`."""
    first_wiring_seed: int = 0

    def __post_init__(self) -> None:
        choose("wiring", self.wiring, WIRINGS)
        if shared := [name for name in _INTERFACE if name in self.settings]:
            raise ValueError(f"An arm cannot set {shared[0]}: all arms share one interface, taken from the real graph.")

    @property
    def trains(self) -> bool:
        return self.kind in ("brain", "direct", "baseline")

    def keywords(self, seed: int) -> dict[str, Any]:
        """What this arm changes in the environment. Each seed draws a new shuffle."""
        if self.kind == "brain":
            wiring_seed = 0 if self.wiring == "real" else self.first_wiring_seed + seed
            rnn = {"brain": "rnn"} if self.network else {}
            return {"wiring": self.wiring, "wiring_seed": wiring_seed, **rnn, **self.settings}
        return {"brain": "direct" if self.trains else None, **self.settings}


REFERENCES = {"random": Arm("random"), "constant": Arm("constant"), "teacher": Arm("teacher")}
"""The floors and the ceiling, which every table has."""

ARMS = {
    "frozen": Arm(),
    **{wiring: Arm(wiring=wiring) for wiring in WIRINGS if wiring != "real"},
    "shuffled-again": Arm(wiring="shuffled", first_wiring_seed=_OTHER_SHUFFLES),
    "no-vision": Arm(settings={"eyes": "none"}),
    "plastic": Arm(network="plastic"),
    **{f"plastic-{wiring}": Arm(wiring=wiring, network="plastic") for wiring in ("shuffled", "smallworld")},
    "excitability": Arm(network="excitability"),
    "direct": Arm("direct"),
    **{kind: Arm("baseline", network=kind) for kind in KINDS},
    **REFERENCES,
}


def find_arm(name: str) -> Arm:
    """A built-in arm, or `module:NAME` for an `Arm` of your own."""
    if ":" not in name:
        return choose("arm", name, ARMS)
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"Cannot import the arm {name!r}: {error}.") from None
    if not isinstance(found, Arm):
        raise ValueError(f"{name} is a {type(found).__name__}, not a benchmarks.Arm.")
    return found

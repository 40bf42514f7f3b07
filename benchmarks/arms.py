"""The arms of a comparison, as plain data."""

from dataclasses import dataclass
from typing import Any, Literal

from fly_gym.connectome.rewiring import SHUFFLES


@dataclass(frozen=True)
class Arm:
    kind: Literal["brain", "direct", "random", "constant", "teacher"]
    wiring: str = "real"

    def keywords(self, seed: int) -> dict[str, Any]:
        """What this arm changes in the environment. Each seed draws a new shuffle."""
        if self.kind == "brain":
            return {"wiring": self.wiring, "wiring_seed": 0 if self.wiring == "real" else seed}
        return {"brain": "direct" if self.kind == "direct" else None}


REFERENCES = {"random": Arm("random"), "constant": Arm("constant"), "teacher": Arm("teacher")}
"""The floors and the ceiling, which every table has."""

ARMS = {
    "frozen": Arm("brain"),
    **{wiring: Arm("brain", wiring) for wiring in SHUFFLES},
    "direct": Arm("direct"),
    **REFERENCES,
}

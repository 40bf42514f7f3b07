"""Where the cylinders, the start and the goal are, and the shortest way between the last two."""

import math
from dataclasses import dataclass

import numpy as np

HALF_WIDTH_M = 7.0
CYLINDERS = 20
CYLINDER_RADIUS_M = 0.4
ROBOT_RADIUS_M = 0.2
TOUCHING_M = CYLINDER_RADIUS_M + ROBOT_RADIUS_M  # between centres
GOAL_REACH_M = 0.8
_CYLINDER_RANGE_M, _CYLINDER_SPACING_M = 6.4, 1.5
_END_RANGE_M, _END_CLEARANCE_M, _SHORTEST_TRIP_M = 5.5, 1.2, 4.67


@dataclass(frozen=True, eq=False)
class Layout:
    cylinders: np.ndarray
    """(cylinders, 2) centres."""
    start: np.ndarray
    goal: np.ndarray
    heading_rad: float

    @classmethod
    def draw(cls, rng: np.random.Generator, blocked_only: bool = True) -> "Layout":
        while True:
            centres: list[list[float]] = []
            while len(centres) < CYLINDERS:
                centre = rng.uniform(-_CYLINDER_RANGE_M, _CYLINDER_RANGE_M, 2).tolist()
                if all(math.dist(centre, other) >= _CYLINDER_SPACING_M for other in centres):
                    centres.append(centre)
            while True:
                ends = rng.uniform(-_END_RANGE_M, _END_RANGE_M, (2, 2))
                clearance = np.linalg.norm(ends[:, None] - centres, axis=2).min()
                if clearance >= _END_CLEARANCE_M and math.dist(*ends) > _SHORTEST_TRIP_M:
                    break
            layout = cls(np.array(centres), ends[0], ends[1], rng.uniform(-math.pi, math.pi))
            if layout.blocked or not blocked_only:
                return layout

    @property
    def blocked(self) -> bool:
        """Whether a robot that drove straight at the goal would hit a cylinder."""
        return bool(_clearance(_complex(self.start), _complex(self.goal), _complex(self.cylinders)) < TOUCHING_M)

    def shortest_path_m(self) -> float:
        """The length of the shortest path of the robot's centre to the goal's: tangents, joined by arcs.

        Cylinders stand too far apart for one to block an arc around another.
        """
        cylinders = _complex(self.cylinders)
        # A circle for each way round each cylinder, with a positive radius for anticlockwise. The ends are points.
        centre = np.concatenate([[_complex(self.start), _complex(self.goal)], cylinders, cylinders])
        radius = np.concatenate([[0, 0], np.repeat([TOUCHING_M, -TOUCHING_M], len(cylinders))])
        # Each of these is (from, to).
        offset, widening = centre - centre[:, None], radius - radius[:, None]
        length = np.sqrt(np.maximum(np.abs(offset) ** 2 - widening**2, 0))
        heading = np.angle(offset) - np.arctan2(widening, length)
        rightward = -1j * np.exp(1j * heading)
        free = _clearance(centre[:, None] + radius[:, None] * rightward, centre + radius * rightward, cylinders)
        length[(offset == 0) | (free < TOUCHING_M - 1e-9)] = np.inf

        turn = np.sign(radius)[:, None] * (heading - heading[:, :, None])  # (from, around, to)
        onward = np.abs(radius)[:, None] * ((turn + 1e-9) % math.tau) + length
        best = np.where(np.arange(len(centre))[:, None] == 0, length, np.inf)
        while ((further := (best[:, :, None] + onward).min(axis=0)) < best).any():
            best = np.minimum(best, further)
        return float(best[:, 1].min())


def _complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def _clearance(start: np.ndarray, end: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How near each segment comes to any of the points."""
    along, toward = np.asarray(end - start)[..., None], points - np.asarray(start)[..., None]
    share = (toward * along.conj()).real / np.maximum(np.abs(along) ** 2, 1e-12)
    return np.abs(toward - share.clip(0, 1) * along).min(axis=-1)

"""The drone's two cameras, and the chase view."""

import math

import numpy as np

from fly_gym.envs.drone.arena import Arena
from fly_gym.senses.camera import Camera, pinhole

EYE_SHAPE = (48, 64)
VERTICAL_FIELD_RAD = math.radians(75)
SPLAY_RAD = 0.75  # at 0.45 the views overlap so much that left minus right has the wrong sign near straight ahead
_CHASE_SHAPE = (360, 480)
_CHASE_BEHIND_M, _CHASE_ABOVE_M = 0.4, 0.16
_INSET_ZOOM, _INSET_MARGIN = 2, 6


def eye_rays(shape: tuple[int, int]) -> np.ndarray:
    """(height, 2 * width, 3): the left eye's rays, and the right eye's beside them."""
    return np.hstack([pinhole(shape, VERTICAL_FIELD_RAD, side * SPLAY_RAD) for side in (1, -1)])


def chase_camera(arena: Arena) -> Camera:
    return Camera(arena.model, pinhole(_CHASE_SHAPE, math.radians(65), pitch_rad=-0.1))


def chase_view(camera: Camera, arena: Arena, eyes: np.ndarray) -> np.ndarray:
    """The drone from behind, with each eye's picture inset in a top corner."""
    cos, sin = math.cos(arena.yaw_rad), math.sin(arena.yaw_rad)
    heading = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    position = arena.position + heading @ [-_CHASE_BEHIND_M, 0, _CHASE_ABOVE_M]
    frame = camera.look(arena.model, arena.data, position, heading)
    rows, columns = (np.arange(size * _INSET_ZOOM) / (size * _INSET_ZOOM) for size in EYE_SHAPE)
    for eye, view in zip(np.hsplit(eyes, 2), (frame, frame[:, ::-1]), strict=True):
        inset = eye[(rows * eye.shape[0]).astype(int)][:, (columns * eye.shape[1]).astype(int)]
        inset = np.pad(inset if view is frame else inset[:, ::-1], ((1, 1), (1, 1), (0, 0)), constant_values=255)
        view[_INSET_MARGIN:, _INSET_MARGIN:][: inset.shape[0], : inset.shape[1]] = inset
    return frame

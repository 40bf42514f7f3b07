"""The drone's two cameras."""

import math

import numpy as np

from fly_gym.senses.camera import pinhole

EYE_SHAPE = (48, 64)
VERTICAL_FIELD_RAD = math.radians(75)
SPLAY_RAD = 0.75  # at 0.45 the views overlap so much that left minus right has the wrong sign near straight ahead


def eye_rays(shape: tuple[int, int]) -> np.ndarray:
    """(height, 2 * width, 3): the left eye's rays, and the right eye's beside them."""
    return np.hstack([pinhole(shape, VERTICAL_FIELD_RAD, side * SPLAY_RAD) for side in (1, -1)])

"""A picture of a body from behind, for people to watch."""

import math

import mujoco
import numpy as np

from fly_gym.senses.camera import Camera, pinhole

_SHAPE = (360, 480)
_PARTS = 16
_FIELD_RAD = math.radians(65)
_INSET_SHARE, _INSET_MARGIN = 4 / 15, 6


class ChaseView:
    def __init__(self, model: mujoco.MjModel, behind_m: float, above_m: float, pitch_rad: float) -> None:
        rays = pinhole(_SHAPE, _FIELD_RAD, pitch_rad=pitch_rad)
        self.camera = Camera(model, rays, spread_rad=_FIELD_RAD / _SHAPE[0])
        self._offset = np.array([-behind_m, 0, above_m])

    def look(self, data: mujoco.MjData, position: np.ndarray, yaw_rad: float, eyes: np.ndarray) -> np.ndarray:
        """`eyes` holds the two eyes' pictures side by side. Each is inset in a top corner."""
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        heading = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        frame = self.camera.look(data, position + heading @ self._offset, heading, _PARTS)
        height = round(_INSET_SHARE * len(frame))
        width = min(height * eyes.shape[1] // 2 // eyes.shape[0], frame.shape[1] // 3)
        rows, columns = (np.arange(size) / size for size in (height, width))
        for eye, view in zip(np.hsplit(eyes, 2), (frame, frame[:, ::-1]), strict=True):
            inset = eye[(rows * eye.shape[0]).astype(int)][:, (columns * eye.shape[1]).astype(int)]
            inset = np.pad(inset if view is frame else inset[:, ::-1], ((1, 1), (1, 1), (0, 0)), constant_values=255)
            view[_INSET_MARGIN:, _INSET_MARGIN:][: inset.shape[0], : inset.shape[1]] = inset
        return frame

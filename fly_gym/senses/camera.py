"""A camera that needs no OpenGL: MuJoCo casts the rays, and we shade what they hit.

Shading follows the model's own colours, 2D textures, emission, ambient light and directional lights, as MuJoCo's
renderer does. There are no shadows, highlights or reflections, and a ray that hits nothing is black.
"""

import math

import mujoco
import numpy as np
from numba import njit

_VISIBLE_GROUPS = np.array([1, 1, 1, 0, 0, 0], np.uint8)  # as in MuJoCo's viewer
_FAR_M = 100.0
_SURFACE = np.dtype(
    [
        ("colour", "f4", 3),
        ("emission", "f4"),
        ("texture", "i8"),  # where its texels start, or -1
        ("width", "i8"),
        ("height", "i8"),
        ("repeats_per_m", "f8", 2),
    ]
)


def pinhole(shape: tuple[int, int], vertical_field_rad: float, yaw_rad: float = 0, pitch_rad: float = 0) -> np.ndarray:
    """(height, width, 3) unit rays through the pixels' centres, in a frame with x forward, y left and z up.

    A positive yaw looks left, and a positive pitch up.
    """
    height, width = shape
    focal = height / 2 / math.tan(vertical_field_rad / 2)
    up, left = np.meshgrid((height - 1) / 2 - np.arange(height), (width - 1) / 2 - np.arange(width), indexing="ij")
    ahead = focal * math.cos(pitch_rad) - up * math.sin(pitch_rad)
    up = focal * math.sin(pitch_rad) + up * math.cos(pitch_rad)
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    rays = np.stack([ahead * cos - left * sin, ahead * sin + left * cos, up], axis=-1)
    return rays / np.linalg.norm(rays, axis=-1, keepdims=True)


class Camera:
    """Any set of rays from one point. It reads the model's materials and lights once, when it is made."""

    def __init__(self, model: mujoco.MjModel, rays: np.ndarray, hidden_body: int = -1) -> None:
        """`rays` is (..., 3) unit vectors in the camera's frame, and pictures have the same shape."""
        self.shape = rays.shape
        self._rays = np.ascontiguousarray(rays, np.float64).reshape(-1, 3)
        self._hidden_body = hidden_body
        self._surfaces = _surfaces(model)
        self._texels = np.asarray(model.tex_data, np.float32) / 255
        directional = model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        self._toward_lights = -model.light_dir[directional]
        self._light_colours = model.light_diffuse[directional].astype(np.float64)
        self._ambient = model.light_ambient.sum(axis=0, dtype=np.float64)

    def look(
        self, model: mujoco.MjModel, data: mujoco.MjData, position: np.ndarray, rotation: np.ndarray
    ) -> np.ndarray:
        """uint8 RGB for each ray. `rotation` (3, 3) takes the camera's frame to the world's."""
        count = len(self._rays)
        position = np.array(position, np.float64)
        rays = _rotated(self._rays, np.ascontiguousarray(rotation, np.float64))
        geoms, distances, normals = np.empty(count, np.int32), np.empty(count), np.empty((count, 3))
        hits = (geoms, distances, normals.ravel())
        mujoco.mj_multiRay(
            model, data, position, rays.ravel(), _VISIBLE_GROUPS, True, self._hidden_body, *hits, count, _FAR_M
        )
        scene = (data.geom_xpos, data.geom_xmat, self._surfaces, self._texels)
        lights = (self._ambient, self._toward_lights, self._light_colours)
        return _shade(position, rays, geoms, distances, normals, *scene, *lights).reshape(self.shape)


def _surfaces(model: mujoco.MjModel) -> np.ndarray:
    surfaces = np.zeros(model.ngeom, _SURFACE)
    surfaces["colour"], surfaces["texture"] = model.geom_rgba[:, :3], -1
    for surface, material in zip(surfaces, model.geom_matid, strict=True):
        if material < 0:
            continue
        surface["colour"], surface["emission"] = model.mat_rgba[material, :3], model.mat_emission[material]
        if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
            flat = model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D
            if not (flat and model.tex_nchannel[texture] == 3 and model.mat_texuniform[material]):
                raise ValueError(
                    'The camera takes only RGB textures of type="2d", in materials with texuniform="true".'
                )
            surface["texture"], surface["repeats_per_m"] = model.tex_adr[texture], model.mat_texrepeat[material] / 2
            surface["width"], surface["height"] = model.tex_width[texture], model.tex_height[texture]
    return surfaces


@njit(cache=True, nogil=True)
def _rotated(rays: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    turned = np.empty_like(rays)
    for i in range(len(rays)):
        for k in range(3):
            turned[i, k] = rotation[k, 0] * rays[i, 0] + rotation[k, 1] * rays[i, 1] + rotation[k, 2] * rays[i, 2]
    return turned


@njit(cache=True, nogil=True)
def _shade(
    origin: np.ndarray,
    rays: np.ndarray,
    geoms: np.ndarray,
    distances: np.ndarray,
    normals: np.ndarray,
    geom_positions: np.ndarray,
    geom_frames: np.ndarray,
    surfaces: np.ndarray,
    texels: np.ndarray,
    ambient: np.ndarray,
    toward_lights: np.ndarray,
    light_colours: np.ndarray,
) -> np.ndarray:
    picture = np.zeros((len(rays), 3), np.uint8)
    for i, geom in enumerate(geoms):
        if geom < 0:
            continue
        surface = surfaces[geom]
        texel = surface.texture
        if texel >= 0:  # projected along the geom's own z axis, as MuJoCo does
            u = v = 0.0
            for k in range(3):
                offset = origin[k] + distances[i] * rays[i, k] - geom_positions[geom, k]
                u += offset * geom_frames[geom, 3 * k]
                v -= offset * geom_frames[geom, 3 * k + 1]
            u, v = u * surface.repeats_per_m[0] - 0.5, v * surface.repeats_per_m[1] - 0.5
            column = min(int((u - np.floor(u)) * surface.width), surface.width - 1)
            row = min(int((v - np.floor(v)) * surface.height), surface.height - 1)
            texel += 3 * (row * surface.width + column)
        for channel in range(3):
            light = ambient[channel] + surface.emission
            for lamp in range(len(toward_lights)):
                facing = 0.0
                for k in range(3):
                    facing += normals[i, k] * toward_lights[lamp, k]
                light += max(facing, 0.0) * light_colours[lamp, channel]
            value = min(light * surface.colour[channel], 1.0) * (texels[texel + channel] if texel >= 0 else 1.0)
            picture[i, channel] = int(255 * value + 0.5)
    return picture

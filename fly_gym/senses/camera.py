"""A camera that needs no OpenGL: MuJoCo casts the rays, and we shade what they hit.

Shading follows the model's own colours, 2D textures, emission, ambient light and directional lights, as MuJoCo's
renderer does. There are no shadows, highlights or reflections. Two things differ: a texture wraps around a cylinder's
side, and a ray that hits nothing shows the texture named "sky" as a panorama, or else black.
"""

import functools
import math
from typing import Any

import mujoco
import numpy as np
from numba import njit

_VISIBLE_GROUPS = np.array([1, 1, 1, 0, 0, 0], np.uint8)  # as in MuJoCo's viewer
_FAR_M = 100.0
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1)
_SURFACE = np.dtype(
    [
        ("colour", "f4", 3),
        ("emission", "f4"),
        ("texture", "i8"),  # where its texels start, or -1
        ("width", "i8"),
        ("height", "i8"),
        ("repeats_per_m", "f8", 2),
        ("radius_m", "f8"),
        ("wraps", "?"),
        ("black", "?"),
    ],
    align=True,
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

    def __init__(
        self,
        model: mujoco.MjModel,
        rays: np.ndarray,
        hidden_body: int = -1,
        hidden_group: int = 5,
        spread_rad: float = 0.0,
    ) -> None:
        """`rays` is (..., 3) unit vectors in the camera's frame, and pictures have the same shape.

        Textures are averaged over a ray's `spread_rad`, so that distant ones do not flicker.
        """
        self.shape = rays.shape
        self._rays = np.ascontiguousarray(rays, np.float64).reshape(-1, 3)
        self._hidden_body, self._spread_rad = hidden_body, spread_rad
        self._groups = _VISIBLE_GROUPS * (np.arange(len(_VISIBLE_GROUPS)) != hidden_group)
        self._texels, starts = _pyramids(model.tex_data.tobytes(), *map(tuple, (model.tex_height, model.tex_width)))
        self._surfaces = _surfaces(model, starts)
        self.recolour(model)
        directional = model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        self._toward_lights = -model.light_dir[directional]
        self._light_colours = model.light_diffuse[directional].astype(np.float64)
        self._ambient = model.light_ambient.sum(axis=0, dtype=np.float64)

    def recolour(self, model: mujoco.MjModel) -> None:
        """Read the colours again. As in MuJoCo, a geom's own wins over its material's unless it is the default."""
        colours = model.geom_rgba.copy()
        inherits = (model.geom_matid >= 0) & (colours == _DEFAULT_RGBA).all(axis=1)
        colours[inherits] = model.mat_rgba[model.geom_matid[inherits]]
        self._surfaces["colour"][:-1] = colours[:, :3]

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
            model, data, position, rays.ravel(), self._groups, True, self._hidden_body, *hits, count, _FAR_M
        )
        scene = (data.geom_xpos, data.geom_xmat, self._surfaces, self._texels, self._spread_rad)
        lights = (self._ambient, self._toward_lights, self._light_colours)
        return _shade(position, rays, geoms, distances, normals, *scene, *lights).reshape(self.shape)


@functools.lru_cache(maxsize=4)
def _pyramids(textures: bytes, heights: tuple[int, ...], widths: tuple[int, ...]) -> tuple[np.ndarray, list[int]]:
    """Each texture and then its halvings, end to end, and where each starts: -1 for one that is all black."""
    if len(textures) != 3 * np.dot(heights, widths):
        raise ValueError("The camera takes only RGB textures.")
    levels: list[np.ndarray] = [np.empty(0, np.float32)]
    starts, rest = [], np.frombuffer(textures, np.uint8).astype(np.float32) / 255
    for height, width in zip(heights, widths, strict=True):
        level, rest = np.split(rest, [3 * height * width])
        starts.append(sum(map(len, levels)) if level.any() else -1)
        levels.append(level)
        while height % 2 == width % 2 == 0:
            height, width = height // 2, width // 2
            levels.append(levels[-1].reshape(height, 2, width, 2, 3).mean(axis=(1, 3)).ravel())
    return np.concatenate(levels), starts


def _surfaces(model: mujoco.MjModel, starts: list[int]) -> np.ndarray:
    """One for each geom, and then the sky."""
    surfaces = np.zeros(model.ngeom + 1, _SURFACE)
    surfaces["texture"] = -1
    surfaces["wraps"][:-1] = model.geom_type == mujoco.mjtGeom.mjGEOM_CYLINDER

    def cover(surface: np.void, texture: int) -> None:
        surface["texture"], surface["black"] = starts[texture], starts[texture] < 0
        surface["width"], surface["height"] = model.tex_width[texture], model.tex_height[texture]

    for surface, material, size in zip(surfaces, model.geom_matid, model.geom_size, strict=False):
        if material < 0:
            continue
        surface["emission"], surface["radius_m"] = model.mat_emission[material], size[0]
        if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
            if not (model.tex_type[texture] == mujoco.mjtTexture.mjTEXTURE_2D and model.mat_texuniform[material]):
                raise ValueError('The camera takes only textures of type="2d", in materials with texuniform="true".')
            cover(surface, texture)
            surface["repeats_per_m"] = model.mat_texrepeat[material] / 2
    surfaces[-1]["black"] = True
    if (sky := mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TEXTURE, "sky")) >= 0:
        cover(surfaces[-1], sky)
    return surfaces


@njit(cache=True, nogil=True)
def _rotated(rays: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    turned = np.empty_like(rays)
    for i in range(len(rays)):
        for k in range(3):
            turned[i, k] = rotation[k, 0] * rays[i, 0] + rotation[k, 1] * rays[i, 1] + rotation[k, 2] * rays[i, 2]
    return turned


@njit(cache=True, nogil=True, inline="always")
def _texel(surface: Any, u: float, v: float, footprint: float) -> int:
    """Where to read a texture at (u, v), in the halving whose texels are about `footprint` of its width."""
    start, width, height = surface.texture, surface.width, surface.height
    while footprint * width > 1.4 and (width | height) & 1 == 0:
        start, width, height = start + 3 * width * height, width >> 1, height >> 1
    column = min(int((u - np.floor(u)) * width), width - 1)
    row = min(int((v - np.floor(v)) * height), height - 1)
    return start + 3 * (row * width + column)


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
    spread_rad: float,
    ambient: np.ndarray,
    toward_lights: np.ndarray,
    light_colours: np.ndarray,
) -> np.ndarray:
    picture = np.zeros((len(rays), 3), np.uint8)
    for i, geom in enumerate(geoms):
        surface = surfaces[geom]
        if surface.black:
            continue
        if geom < 0:
            around, down = -math.atan2(rays[i, 1], rays[i, 0]) / math.tau, math.acos(min(rays[i, 2], 1)) / math.pi
            texel = _texel(surface, around, down, spread_rad / math.tau)
            for channel in range(3):
                picture[i, channel] = int(255 * texels[texel + channel] + 0.5)
            continue
        texel = surface.texture
        if texel >= 0:
            x = y = z = slant = 0.0
            for k in range(3):
                offset = origin[k] + distances[i] * rays[i, k] - geom_positions[geom, k]
                x += offset * geom_frames[geom, 3 * k]
                y += offset * geom_frames[geom, 3 * k + 1]
                z += offset * geom_frames[geom, 3 * k + 2]
                slant -= normals[i, k] * rays[i, k]
            if surface.wraps and x * x + y * y > 0.999 * surface.radius_m**2:
                x, y = math.atan2(y, x) * surface.radius_m, z
            across, up = surface.repeats_per_m[0], surface.repeats_per_m[1]
            footprint = distances[i] * spread_rad * across / math.sqrt(max(slant, 1e-3))
            texel = _texel(surface, x * across - 0.5, -y * up - 0.5, footprint)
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

import math

import mujoco
import numpy as np
import pytest

from benchmarks.speed.software_gl import SoftwareGL
from fly_gym.envs.drone import DroneWorld, eyes
from fly_gym.senses.camera import Camera, pinhole


def test_pinhole_rays_span_the_field_and_turn_left_with_yaw():
    rays = pinhole((48, 64), math.radians(75), yaw_rad=0.75)
    np.testing.assert_allclose(np.linalg.norm(rays, axis=-1), 1)
    centre = rays[23:25, 31:33].mean(axis=(0, 1))
    assert math.atan2(centre[1], centre[0]) == pytest.approx(0.75)
    assert math.degrees(math.asin(rays[0, 32, 2])) == pytest.approx(37.5, abs=0.7)
    assert rays[24, 0, 1] > rays[24, -1, 1]


def test_shading_is_ambient_plus_lambert_and_the_sky_is_black():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody>
      <light type="directional" dir="1 0 -1" ambient="0.2 0.2 0.2" diffuse="0.6 0.6 0.6"/>
      <geom pos="3 0 0" size="1" rgba="1 0.5 0 1"/></worldbody></mujoco>""")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    picture = Camera(model, np.array([[1, 0, 0], [0, 1, 0]])).look(data, np.zeros(3), np.eye(3))
    np.testing.assert_allclose(picture, [255 * (0.2 + 0.6 / math.sqrt(2)) * np.array([1, 0.5, 0]), [0, 0, 0]], atol=0.5)


@pytest.mark.parametrize(("task", "seed"), [("steer", 0), ("dodge", 1), ("roam", 2), ("roam", 3)])
def test_the_picture_matches_mujocos_renderer(task, seed):
    shape = (192, 256)  # large, so that the renderer's texture filtering touches few pixels
    world = DroneWorld(task, eye_shape=shape)
    try:
        renderer = SoftwareGL(world.arena.model, shape, eyes.VERTICAL_FIELD_RAD)
    except ImportError as error:
        pytest.skip(str(error))
    world.reset(seed=seed)
    ours = [world.step([1, -1, 1, 0.5])[0]["eyes"] for _ in range(8)][-1]
    arena = world.arena
    assert arena.rotation[2, 2] < 0.999
    theirs = np.hstack([renderer.look(arena.data, arena.position, arena.rotation, s * eyes.SPLAY_RAD) for s in (1, -1)])
    renderer.close()
    error = np.abs(ours.astype(int) - theirs).max(axis=2)
    assert error.mean() < 2  # of 255; the checker squares differ by 17
    assert (error > 12).mean() < 0.01


@pytest.mark.parametrize("seed", range(8))
def test_rays_hit_what_mujocos_own_do_with_the_same_normals(seed):
    rng = np.random.default_rng(seed)

    def numbers(values):
        return " ".join(map(str, values))

    geoms = "".join(
        f'<geom type="{kind}" pos="{numbers(rng.uniform(-3, 3, 3))}" quat="{numbers(rng.normal(size=4))}"'
        f' size="{numbers(rng.uniform(0.1, 1.2, 3))}" rgba="{(number + 1) / 25} 1 0 1"/>'
        for number, kind in enumerate(["plane", "sphere", "ellipsoid", "cylinder", "box"] * 5)
    )
    light = (
        '<light type="directional" dir="0 0 -1" ambient="1 0 0" diffuse="0 1 0"/>'  # red names a geom, green a normal
    )
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{light}{geoms}</worldbody></mujoco>")
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    rays = np.hstack([pinhole((37, 41), 2.0, yaw) for yaw in (0, 2.1, -2.1)])
    position, rotation = rng.uniform(-2, 2, 3), data.geom_xmat[0].reshape(3, 3).copy()
    picture = Camera(model, rays).look(data, position, rotation, parts=1 + seed).reshape(-1, 3)
    count = len(picture)
    hit, distances, normals = np.empty(count, np.int32), np.empty(count), np.empty((count, 3))
    turned = (rays @ rotation.T).ravel()
    mujoco.mj_multiRay(model, data, position, turned, None, True, -1, hit, distances, normals.ravel(), count, 100)
    expected = 255 * np.column_stack([(hit + 1) / 25, normals[:, 2].clip(0) * (hit >= 0)])
    assert (hit >= 0).mean() > 0.1
    assert (np.abs(picture[:, :2] - expected).max(axis=1) > 1.5).mean() < 0.002

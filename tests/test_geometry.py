import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.matrices import matrix_of, moved
from mdmcorpus.geometry.pose import Pose, Rotation, angles_of, degrees_between, from_angles, kabsch, usual_rotation
from mdmcorpus.geometry.squares import all_square_poses, body_pose, corners_of
from mdmcorpus.geometry.surface import Surface
from mdmcorpus.geometry.vectors import advance
from mdmcorpus.store.clocks import Clock, Stretch
from mdmcorpus.sync.fit import fit_lags
from mdmcorpus.tags import edges, solver

rngs = st.integers(0, 10**6).map(np.random.default_rng)


@given(rng=rngs, fisheye=st.booleans())
def test_lenses_equal_opencv_s_and_invert(rng, fisheye):
    terms = rng.uniform(-1, 1, 5) * [0.15, 0.02, 0.002, 0.002, 0.002]
    lens = Lens((1920, 1080), 1000, 1010, 955, 545, tuple(terms[:4] if fisheye else terms), fisheye)
    points = rng.uniform(-0.5, 0.5, (20, 3)) + (0, 0, 1.4)
    matrix = np.array([[1000.0, 0, 955], [0, 1010, 545], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    wanted = project(points[None], np.zeros(3), np.zeros(3), matrix, np.array(lens.distortion))[0].reshape(-1, 2)
    pixels, jacobians = lens.linearised(points)
    np.testing.assert_allclose(pixels, wanted, atol=1e-3)
    np.testing.assert_allclose(lens.rays(pixels), points / points[:, 2:], atol=1e-6)
    step = rng.normal(0, 1e-6, 3)
    np.testing.assert_allclose(lens.project(points + step) - pixels, jacobians @ step, atol=1e-6)


def test_a_point_far_outside_the_view_does_not_fold_into_the_picture():
    lens = Lens((1920, 1080), 1000, 1000, 960, 540, (-0.3,))
    points = np.array([[1.8, 0, 1], [0, 0, -1], [0.1, 0, 1]])
    assert 0 < lens.project(points)[0, 0] < 1920
    assert np.isnan(lens.visible_pixels(points)[:, 0]).tolist() == [True, True, False]


@given(rng=rngs, flat=st.booleans())
def test_kabsch_recovers_a_pose_and_never_a_reflection(rng, flat):
    pose = Pose.from_components(rng.normal(size=3), Rotation.random(rng=rng))
    points = rng.normal(size=(6, 3)) * (1, 1, 0 if flat else 1)
    np.testing.assert_allclose(kabsch(pose.apply(points), points).as_matrix(), pose.as_matrix(), atol=1e-8)


@given(rng=rngs)
def test_a_body_s_pose_survives_one_wrong_tag(rng):
    tags = Pose.from_components(rng.uniform(-0.1, 0.1, (5, 3)), from_angles(rng.uniform(-30, 30, (5, 3)))).as_matrix()
    true = Pose.from_components([0, 0, 0.6], from_angles(rng.uniform(-20, 20, 3) + (0, 0, 180))).as_matrix()
    sizes = np.full(5, 0.03)
    rays = moved(true, corners_of(tags, sizes))
    rays /= rays[..., 2:]
    rays[0, :, :2] += 0.1
    found = body_pose(rays, all_square_poses(rays, sizes), tags, sizes)
    np.testing.assert_allclose(found, true, atol=1e-4)


@given(rng=rngs)
def test_a_pose_advances_by_a_turn_about_its_own_origin(rng):
    start = matrix_of(rng.normal(size=3), rng.normal(size=3))
    spin, motion = rng.normal(size=(2, 3))
    pose = start.copy()
    advance(pose, np.concatenate([spin, motion]), 0.5)
    np.testing.assert_allclose(pose[:3, :3], Rotation.from_rotvec(0.5 * spin).as_matrix() @ start[:3, :3], atol=1e-9)
    np.testing.assert_allclose(pose[:3, 3], start[:3, 3] + 0.5 * motion)


def test_the_columns_of_stored_edges_keep_their_order():
    names = "TAG X Y Z U V NORMAL_U NORMAL_V HALF_CELL DELAY UPRIGHT THIN CODED MATCH FIELDS"
    assert [getattr(edges, name) for name in names.split()] == list(range(15))


def test_the_solver_tells_a_pose_from_the_biases_of_its_edges_and_from_outliers():
    rng = np.random.default_rng(0)
    lens = Lens((1920, 1080), 1000, 1000, 960, 540, (-0.1,))
    true = matrix_of(np.array([0.3, -0.2, 0.1]), np.array([0.05, 0, 0.5]))
    count, bias = 400, 0.3
    points = rng.uniform(-0.05, 0.05, (count, 3))
    normals = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])[np.arange(count) % 4]
    offsets = bias + rng.normal(0, 0.03, count)
    offsets[::21] += 3
    rows = np.zeros((count, edges.FIELDS))
    rows[:, edges.TAG] = np.repeat([0, 2], count // 2)  # the tag between them is hidden
    rows[:, [edges.X, edges.Y, edges.Z]] = points
    rows[:, [edges.U, edges.V]] = lens.project(moved(true, points)) + offsets[:, None] * normals
    rows[:, [edges.NORMAL_U, edges.NORMAL_V]] = normals
    rows[:, edges.UPRIGHT] = normals[:, 1] == 0
    rows[:, edges.HALF_CELL] = 3
    state = np.zeros((3, solver.STATE))
    state[:, solver.NOISE] = 1
    pose = true @ matrix_of(np.full(3, 0.01), np.full(3, 0.001))

    _, _, verdict = solver.solve(rows, lens.packed, np.zeros(3), 12, pose, state)
    np.testing.assert_allclose(pose, true, atol=3e-4)
    np.testing.assert_allclose(state[:, solver.UPRIGHT_BIAS], [bias, 0, bias], atol=0.02)
    assert (verdict.n_tags, verdict.agreeing_share) == (2, 0.95)


def test_yaw_is_to_the_left_and_pitch_is_down():
    assert from_angles([30, 0, 0]).apply([1, 0, 0])[1] > 0
    assert from_angles([0, 30, 0]).apply([1, 0, 0])[2] < 0
    np.testing.assert_allclose(angles_of(from_angles([100, -40, 10])), [100, -40, 10])


@given(rng=rngs)
def test_the_usual_rotation_ignores_glances(rng):
    angles = rng.normal(0, 1.5, (400, 3))
    angles[:150, 0] -= rng.uniform(15, 70, 150)
    assert degrees_between(usual_rotation(from_angles(angles)), Rotation.identity()) < 0.6


@given(rng=rngs)
def test_a_clock_with_pauses_inverts_and_has_no_time_inside_them(rng):
    offsets = np.cumsum(rng.uniform(1, 5, 3))
    clock = Clock(Stretch("d", 100 * n, offset, 1 + rng.normal(0, 1e-4)) for n, offset in enumerate(offsets))
    device_times = rng.uniform(0, 300, 50)
    np.testing.assert_allclose(clock.to_device(clock.to_session(device_times)), device_times, atol=1e-9)
    assert np.isnan(clock.to_device(clock.to_session(100.0) - 0.5))


@given(rng=rngs, seconds=st.sampled_from([40, 400, 3600]))
def test_a_clock_fit_survives_two_talkers_outliers_and_a_drop(rng, seconds):
    times = np.linspace(0, seconds, min(seconds, 200))
    true = 3 + rng.uniform(-150e-6, 150e-6) * times + 0.05 * (times > 0.6 * seconds)
    lags = true + rng.normal(0, 3e-5, len(times)) + 0.001 * (np.arange(len(times)) // 4 % 2)
    lags[5::13] += rng.uniform(0.1, 0.4, len(lags[5::13]))
    errors = Clock(fit_lags(times, lags).stretches(Stretch("d", 0, error=0), seconds)).to_session(times) - times - true
    assert np.isfinite(errors).mean() > 0.8
    assert np.nanmax(np.abs(errors)) < 0.002


def test_what_passes_before_a_hole_in_a_face_does_not_fill_it():
    face = np.column_stack([np.zeros(60_000), np.random.default_rng(0).uniform(-0.03, 0.03, (60_000, 2))])
    hand = face[:6000] + (0.07, 0, 0)
    surface = Surface.fused(np.vstack([face[face[:, 1] < 0], hand]))
    assert np.nanmax(surface.height[:59]) == 0
    assert np.isnan(surface.height[62:]).all()

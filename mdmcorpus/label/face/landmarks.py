"""Landmarks on a face surface whose x points roughly out of the face, and z roughly up."""

import numpy as np

from mdmcorpus.geometry.icp import AXIS, CELL
from mdmcorpus.geometry.pose import Pose, Rotation
from mdmcorpus.geometry.surface import Surface, smoothed

Y, Z = np.meshgrid(AXIS, AXIS, indexing="ij")  # of each cell of a surface

# Lengths are in metres. All are rules of thumb for an average adult, and none is fitted to measured faces.
EYES_FROM_NOSE = np.array([-0.03, 0, 0.038])  # from its tip to the point between the fronts of the eyes
HALF_EYE_DISTANCE = 0.032
MOST_HEIGHT = 0.07  # before or behind the origin, of anything that is part of the face

# The nose stands out from the cheeks beside it and the bridge above it.
NOSE_SMOOTHING = 0.003
NOSE_TO_CHEEK, NOSE_TO_BRIDGE, NOSE_TO_BROW = 0.026, 0.03, 0.05
LEAST_PROMINENCE, MOST_PROMINENCE = 0.006, 0.04  # what stands out further is a hand, or the cap's peak
NOSE_FROM_MIDDLE = 0.06  # the most, to either side
TIP_RADIUS = 0.01  # around the most prominent cell, in which the tip is the foremost one

# The part of the face that is kept is a superellipse.
FACE_HALF_WIDTH, FACE_HALF_HEIGHT = 0.068, 0.062
FACE_CENTRE_Z = -0.005

# Symmetry.
MIRROR_REACH = 0.03  # within which points of the mirror image count at first
FEWEST_CELLS = 500  # of a face: 20 cm²
MOST_TILT_DEGREES = 20  # of a frontal face's plane of symmetry from y = 0 ...
MOST_SHIFT = 0.015  # ... and its distance from the origin

# The eyes lie in the hollow between brow and cheek.
SKIN_SMOOTHING, HOLLOW_SMOOTHING = 0.002, 0.01  # a hollow is where the first leaves a surface behind the second
SOCKET_FROM_MIDDLE, SOCKET_HALF_WIDTH = 0.028, 0.01  # the upright strips in which it is looked for
LEAST_KNOWN_STRIP = 0.6  # share of the cells across those strips
EYE_RADIUS = 0.005
LEAST_KNOWN_EYE = 0.5  # share of the cells within that radius
EYE_SEARCH_X, EYE_SEARCH_Z = 0.018, 0.016  # the most that the eyes lie from where the nose puts them
SEEN_EYE_SD, ASSUMED_EYE_SD = 0.005, 0.01  # the errors that are stated


def nose_tip(surface: Surface) -> np.ndarray | None:
    """(3,) the point that stands out most from its surroundings, near the front of the head."""
    height = smoothed(surface.height, NOSE_SMOOTHING)
    left_cheek = _height_beside(height, y=NOSE_TO_CHEEK)
    right_cheek = _height_beside(height, y=-NOSE_TO_CHEEK)
    bridge = _height_beside(height, z=NOSE_TO_BRIDGE)
    brow = _height_beside(height, z=NOSE_TO_BROW)
    prominence = height - np.fmax(np.fmax(left_cheek, right_cheek), bridge)

    is_surrounded = np.isfinite(left_cheek) & np.isfinite(right_cheek) & np.isfinite(brow)
    is_in_front = (np.abs(height) < MOST_HEIGHT) & (np.abs(Y) <= NOSE_FROM_MIDDLE)
    may_be_nose = is_surrounded & is_in_front & (prominence > LEAST_PROMINENCE) & (prominence < MOST_PROMINENCE)
    if not may_be_nose.any():
        return None
    nose = _highest_cell(prominence, may_be_nose)
    tip = _highest_cell(height, np.hypot(Y - Y[nose], Z - Z[nose]) < TIP_RADIUS)
    return np.array([height[tip], Y[tip], Z[tip]])


def _height_beside(height: np.ndarray, y: float = 0, z: float = 0) -> np.ndarray:
    """For each cell, the height of the one that lies so many metres further along y and z. The grid wraps around."""
    return np.roll(height, (-round(y / CELL), -round(z / CELL)), axis=(0, 1))


def _highest_cell(values: np.ndarray, among: np.ndarray) -> tuple[np.intp, ...]:
    return np.unravel_index(np.nanargmax(np.where(among, values, np.nan)), values.shape)


def face_only(surface: Surface) -> Surface:
    """Brow to upper lip, with the origin near the eyes. The jaw moves in speech, and hair moves with the cap."""
    is_inside = (Y / FACE_HALF_WIDTH) ** 4 + ((Z - FACE_CENTRE_Z) / FACE_HALF_HEIGHT) ** 4 < 1
    return surface.cropped(is_inside & (np.abs(surface.height) < MOST_HEIGHT))


def upright_from_surface(surface: Surface) -> Pose:
    """The smallest motion that puts the face's plane of symmetry at y = 0.

    Mirroring the face in y = 0 and registering it back on itself is, in all, a reflection in that plane. With the
    plane `normal · p = distance`, that is `p -> (I - 2 normal normalᵀ) p + 2 distance normal`.
    """
    mirror = np.diag([1.0, -1, 1, 1])
    fit = surface.register(surface.points() @ mirror[:3, :3], Pose.identity(), reach=MIRROR_REACH)
    reflection = fit.surface_from_cloud.as_matrix() @ mirror
    linear, translation = reflection[:3, :3], reflection[:3, 3]
    normal = np.linalg.eigh(linear + linear.T).eigenvectors[:, 0]  # the direction that it reverses
    normal *= np.sign(normal[1])
    distance = normal @ translation / 2
    return Pose.from_components([0, -distance, 0], Rotation.align_vectors([0, 1, 0], normal)[0])


def is_frontal_face(surface: Surface) -> bool:
    """Whether a surface is symmetric about a plane near y = 0, as a face is if its nose was rightly found."""
    if np.isfinite(surface.height).sum() < FEWEST_CELLS:
        return False
    upright = upright_from_surface(surface)
    tilt = np.degrees(upright.rotation.magnitude())
    return bool(tilt < MOST_TILT_DEGREES and abs(upright.translation[1]) < MOST_SHIFT)


def eye_point(surface: Surface) -> tuple[np.ndarray, float]:
    """(3,) the point between the fronts of the eyes, and its expected error.

    Where dark glasses hide the eyes, an average face's distance from the nose stands in.
    """
    upright_from_face = upright_from_surface(surface)
    upright = surface.moved(upright_from_face)
    nose = nose_tip(upright)
    assumed = np.zeros(3) if nose is None else np.array([nose[0], 0, nose[2]]) + EYES_FROM_NOSE
    seen = _seen_eye_point(upright, assumed)
    if seen is None:
        return upright_from_face.inv().apply(assumed), ASSUMED_EYE_SD
    return upright_from_face.inv().apply(seen), SEEN_EYE_SD


def _seen_eye_point(upright: Surface, assumed: np.ndarray) -> np.ndarray | None:
    skin = smoothed(upright.height, SKIN_SMOOTHING)
    z = _deepest_hollow(skin - smoothed(upright.height, HOLLOW_SMOOTHING), assumed[2])
    if z is None:
        return None
    eye_heights = skin[np.hypot(np.abs(Y) - HALF_EYE_DISTANCE, Z - z) < EYE_RADIUS]
    if np.isfinite(eye_heights).mean() <= LEAST_KNOWN_EYE:
        return None
    x = np.nanmedian(eye_heights)
    return np.array([x, 0, z]) if abs(x - assumed[0]) < EYE_SEARCH_X else None


def _deepest_hollow(relief: np.ndarray, assumed_z: float) -> float | None:
    """The z near `assumed_z` at which a grid of relief is lowest across both eye sockets; None if that is not clear."""
    strips = relief[np.abs(np.abs(AXIS) - SOCKET_FROM_MIDDLE) <= SOCKET_HALF_WIDTH]
    known = np.isfinite(strips)
    means = np.nansum(strips, axis=0) / known.sum(axis=0).clip(1)
    is_searched = np.abs(AXIS - assumed_z) <= EYE_SEARCH_Z
    if (known.mean(axis=0)[is_searched] <= LEAST_KNOWN_STRIP).any():
        return None
    profile = means[is_searched]
    lowest = profile.argmin()
    if lowest in (0, len(profile) - 1):
        return None
    before, at, after = profile[lowest - 1 : lowest + 2]
    fraction = 0.5 * (before - after) / (before - 2 * at + after)  # the vertex of their parabola
    return AXIS[is_searched][lowest] + CELL * fraction

"""Landmarks on a face surface whose x points roughly out of the face, and z roughly up."""

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from mdmcorpus.geometry.pose import Pose, Rotation, as_step, from_step
from mdmcorpus.geometry.surface import AXIS, CELL, Surface, smoothed

Y, Z = np.meshgrid(AXIS, AXIS, indexing="ij")
EYES_FROM_NOSE = np.array([-0.03, 0, 0.038])  # for an average adult
HALF_EYE_DISTANCE = 0.032
SEEN_EYE_SD, ASSUMED_EYE_SD = 0.005, 0.01
# How two faces differ: in proportion, and by features that stand out so far and are so wide.
PROPORTION_SD, FEATURE_SD, FEATURE_WIDTH, SKIN_SD = 0.07, 0.002, 0.015, 0.0004


def nose_tip(surface: Surface) -> np.ndarray | None:
    """The point that stands out most from its surroundings, near the front of the head."""
    height = smoothed(surface.height, 0.003)
    sides = np.fmax(np.roll(height, 13, axis=0), np.roll(height, -13, axis=0))
    surrounded = np.isfinite(np.roll(height, 13, axis=0) + np.roll(height, -13, axis=0) + np.roll(height, -25, axis=1))
    prominence = np.where(surrounded, height - np.fmax(sides, np.roll(height, -15, axis=1)), np.nan)
    prominence[~(np.abs(height) < 0.07) | (np.abs(Y) > 0.06) | ~(prominence < 0.04)] = np.nan
    if not (prominence > 0.006).any():
        return None
    cell = np.unravel_index(np.nanargmax(prominence), height.shape)
    near = np.hypot(Y - Y[cell], Z - Z[cell]) < 0.01
    cell = np.unravel_index(np.nanargmax(np.where(near, height, np.nan)), height.shape)
    return np.array([height[cell], Y[cell], Z[cell]])


def face_only(surface: Surface) -> Surface:
    """Brow to upper lip, with the origin near the eyes. The jaw moves in speech, and hair moves with the cap."""
    return surface.cropped(((Y / 0.068) ** 4 + ((Z + 0.005) / 0.062) ** 4 < 1) & (np.abs(surface.height) < 0.07))


def upright_from_surface(surface: Surface) -> Pose:
    """The smallest motion that puts the face's plane of symmetry at y = 0."""
    mirror = np.diag([1.0, -1, 1, 1])
    fit = surface.register(surface.points() @ mirror[:3, :3], Pose.identity(), reach=0.03)
    reflection = fit.surface_from_cloud.as_matrix() @ mirror
    normal = np.linalg.eigh(reflection[:3, :3] + reflection[:3, :3].T)[1][:, 0]
    normal *= np.sign(normal[1])
    return Pose.from_components([0, -normal @ reflection[:3, 3] / 2, 0], Rotation.align_vectors([0, 1, 0], normal)[0])


def is_frontal_face(surface: Surface) -> bool:
    """Whether a surface is symmetric about a plane near y = 0, as a face is if its nose was rightly found."""
    if np.isfinite(surface.height).sum() < 500:
        return False
    upright = upright_from_surface(surface)
    return bool(np.degrees(upright.rotation.magnitude()) < 20 and abs(upright.translation[1]) < 0.015)


def eye_point(surface: Surface) -> tuple[np.ndarray, float]:
    """The point between the fronts of the eyes, and its expected error. The eyes lie in the hollow between brow
    and cheek. Where dark glasses hide that, an average face's distance from the nose stands in."""
    upright_from_face = upright_from_surface(surface)
    upright = surface.moved(upright_from_face)
    nose = nose_tip(upright)
    assumed = np.zeros(3) if nose is None else nose * (1, 0, 1) + EYES_FROM_NOSE
    height = smoothed(upright.height, 0.002)
    hollows = (height - smoothed(upright.height, 0.01))[np.abs(np.abs(AXIS) - 0.028) <= 0.01]
    known = np.isfinite(hollows)
    profile = np.where(known.mean(0) > 0.6, np.nansum(hollows, 0) / known.sum(0).clip(1), np.nan)
    near = np.flatnonzero(np.abs(AXIS - assumed[2]) <= 0.016)
    if np.isfinite(profile[near]).all() and 0 < (lowest := profile[near].argmin()) < len(near) - 1:
        before, at, after = profile[near[lowest - 1 : lowest + 2]]
        z = AXIS[near[lowest]] + (AXIS[1] - AXIS[0]) * (before - after) / (2 * (before - 2 * at + after))
        eyes = height[np.hypot(np.abs(Y) - HALF_EYE_DISTANCE, Z - z) < 0.005]
        if np.isfinite(eyes).mean() > 0.5 and abs(np.nanmedian(eyes) - assumed[0]) < 0.018:
            return upright_from_face.inv().apply([np.nanmedian(eyes), 0, z]), SEEN_EYE_SD
    return upright_from_face.inv().apply(assumed), ASSUMED_EYE_SD


def reference_from_face(reference: Surface, face: Surface) -> tuple[Rotation, float]:
    """How a face is turned against the reference, and the expected error of that in degrees.

    Symmetry gives yaw and roll whatever the two look like. ICP gives a first pitch, in which a fuller lip or a longer
    face passes for a tilt. So the pitch is fitted again, allowing for the ways in which faces differ.
    """
    reference, face = _without_glasses(reference), _without_glasses(face)
    uprights = [upright_from_surface(surface) for surface in (reference, face)]
    target, own = reference.moved(uprights[0]), face.moved(uprights[1])
    step = as_step(target.register(own.points(), Pose.identity()).surface_from_cloud) * (0, 1, 0, 1, 0, 1)
    stretch = np.zeros(3)
    for _ in range(3):
        change, sd = _difference(target, own.moved(from_step(step), 1 + stretch), stretch)
        step[[1, 3, 5]] += change[:3]
        stretch += change[3:]
    return uprights[0].rotation.inv() * from_step(step).rotation * uprights[1].rotation, float(np.degrees(sd))


def _without_glasses(surface: Surface) -> Surface:
    """A face without thin things that stand out from it, nor its ragged rim."""
    relief = np.nan_to_num(surface.height - smoothed(surface.height, 0.004))
    frames = ndimage.binary_dilation(ndimage.white_tophat(relief, 4) > 0.001)
    return surface.cropped(ndimage.binary_erosion(np.isfinite(surface.height), iterations=2) & ~frames)


def _difference(target: Surface, own: Surface, stretch: np.ndarray) -> tuple[np.ndarray, float]:
    """The pitch, shifts along x and z, and further stretches that take one upright face to another; and the pitch's sd.

    This is generalised least squares on the mean of both sides, with the differing features as a Gaussian process.
    """
    first, second = (
        (np.fmax(one.height, one.height[::-1]) + np.fmin(one.height, one.height[::-1])) / 2 for one in (target, own)
    )
    difference, x = first - second, (first + second) / 2
    by_y, by_z = np.gradient(smoothed(x, 0.0015), CELL)
    used = (Y >= 0) & (np.abs(difference) < 0.01) & (np.hypot(by_y, by_z) < 2)
    x, y, z, by_y, by_z, difference = (grid[used] for grid in (x, Y, Z, by_y, by_z, difference))
    effects = np.column_stack([z + by_z * x, np.ones(len(x)), -by_z, x, -by_y * y, -by_z * z])
    places = np.column_stack([y, z])
    covariance = FEATURE_SD**2 * np.exp(-cdist(places, places, "sqeuclidean") / (2 * FEATURE_WIDTH**2))
    weighted = np.linalg.solve(covariance + np.diag(SKIN_SD**2 * (1 + by_y**2 + by_z**2)), effects)
    prior = np.repeat([1, PROPORTION_SD**-2], 3)
    doubt = np.linalg.inv(effects.T @ weighted + np.diag(prior))
    return doubt @ (weighted.T @ difference - prior * [0, 0, 0, *stretch]), float(np.sqrt(doubt[0, 0]))
